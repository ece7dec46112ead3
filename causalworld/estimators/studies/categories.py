"""Which of a world's sites hold labels: those drawn from a `Categorical`, and those by which it looks things up."""

from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import numpyro.distributions as dist
from jax.extend.core import Literal

from causalworld.base.arrays import Array
from causalworld.core.engine.faults import CALLS
from causalworld.core.engine.program import natural, value
from causalworld.core.engine.trace import Key
from causalworld.core.noise.people_first import unwrapped
from causalworld.core.truth.effects import FIRST_RESERVED_PERSON
from causalworld.core.world import World, plan_of, simulator_of

_PEOPLE_TO_SEE_LEVELS = 4096
# A count may be compared with 0. A label is compared with a good share of its levels.
_LEVELS_FOR_A_COMPARISON = 4
_ANY = 2**31
_LOOK_UPS = {"gather": slice(1, 2), "dynamic_slice": slice(1, None), "select_n": slice(1), "cond": slice(1)}
_MOVES = ("copy", "broadcast_in_dim", "reshape", "squeeze", "slice", "concatenate", "convert_element_type")
_RENUMBERS = ("add", "sub", "mul", "min", "max", "clamp", "select_n")
_CATEGORICAL = {dist.CategoricalProbs: "probs", dist.CategoricalLogits: "logits"}
_COUNTS = (dist.Poisson, dist.BinomialProbs, dist.BinomialLogits, dist.GammaPoisson, dist.GeometricProbs)


def categories_of(world: World, sites: Sequence[str]) -> dict[str, Array]:
    """The levels of each column of these sites that has over two. A reading is of the same kind as its site."""
    simulator, plan = simulator_of(world), plan_of(world)
    program, data, uses = simulator.runner.program, plan.layout.columns, Counter[Any]()
    made: dict[Key, set[str]] = {value(row): {name} for row, name in enumerate(simulator.sites)}
    for key in filter(program.makes, program.ancestors(made if sites else ())):
        piece = program.piece(key)
        results = _follow(piece.computation, [made.get(each, set()) for each in piece.reads], uses)
        made.update(zip(piece.makes, results, strict=False))
    renumbered = {
        name: set() if program.sites[row].noise else made.get(natural(row), set())
        for row, name in enumerate(simulator.sites)
    }
    for name in reversed(renumbered):
        uses.update(dict.fromkeys(renumbered[name], uses[name]))
    counts = {}
    for name, sources in renumbered.items():
        site = simulator.site(name)
        kind = unwrapped(site.template) if site.is_sample else None
        if type(kind) in _CATEGORICAL:
            uses[name], counts[name] = _ANY, vars(kind)[_CATEGORICAL[type(kind)]].shape[-1]
        elif isinstance(kind, _COUNTS) or (site.dtype.kind == "f" and site.noise):
            uses[name] = 0
        elif len(sources) == 1:
            uses[name] = uses[min(sources)]
    for name, recovery in plan.recoverable.items():
        uses[recovery.through] = max(uses[name], uses[recovery.uncut], uses[recovery.through])
    if not (used := [name for name in sites if uses[name]]):
        return {}
    drawn, found = world.draw(_PEOPLE_TO_SEE_LEVELS, start=FIRST_RESERVED_PERSON, sites=used), {}
    for name in used:
        values = np.asarray(data.get(name, drawn[name]))
        for place, column in enumerate(values.reshape(len(values), -1).T):
            levels = np.unique(column[~np.isnan(column)])
            if name in counts:  # A level that this world makes rare may be common in the next.
                levels = np.arange(levels[0], counts[name])
            if 2 < len(levels) <= _LEVELS_FOR_A_COMPARISON * uses[name] and (levels % 1 == 0).all():
                found[f"{name}[{place}]" if values.ndim > 1 else name] = levels.astype(int)
    return found


def _follow(computation: Any, inputs: Sequence[set[str]], uses: Counter[Any]) -> list[set[str]]:
    """The sites that each result merely renumbers. `uses` counts how many values each site is told apart from."""
    jaxpr = getattr(computation, "jaxpr", computation)
    sources: dict[Any, set[str]] = dict(zip(jaxpr.invars, inputs, strict=True))

    def read(atoms: Sequence[Any]) -> list[set[str]]:
        return [set() if isinstance(atom, Literal) else sources.get(atom, set()) for atom in atoms]

    for equation in jaxpr.eqns:
        name, params, given = equation.primitive.name, equation.params, read(equation.invars)
        if name in CALLS or name == "scan":
            made = _follow(params.get("jaxpr") or params["call_jaxpr"], given, uses)
            sources.update(zip(equation.outvars, made, strict=True))
        elif name in ("eq", "ne"):
            uses.update(dict.fromkeys(set().union(*given), prod(equation.outvars[0].aval.shape)))
        elif name in _MOVES or (name in _RENUMBERS and equation.outvars[0].aval.dtype.kind != "f"):
            sources[equation.outvars[0]] = set().union(*given)
        uses.update(dict.fromkeys(set().union(*given[_LOOK_UPS.get(name, slice(0))]), _ANY))
    return read(jaxpr.outvars)
