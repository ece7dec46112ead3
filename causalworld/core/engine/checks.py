"""Refuses code that a world cannot run as NumPyro would: users' models, their traps, and functions given to `do`.

A world runs each person alone, so code is right only if a person alone gets what they would get in a crowd.
Indexes and parameters depend on the people, and `faults` checks those as they are drawn.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal, jaxprs_in_params

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.compiling import Memo, compile_aside, tracing
from causalworld.core.engine.capture import STRAY_KEY, Capture, checked_sites, explained, is_users, types_of
from causalworld.core.engine.dependence.primitives import ELEMENTWISE, has_rule
from causalworld.core.engine.faults import CALLS
from causalworld.core.engine.fingerprints import as_numpy
from causalworld.core.engine.program import Program, Run, natural
from causalworld.core.engine.trace import Key, Piece, equations_of
from causalworld.core.plan.plan import Plan

# A prime, and so unlike the length of a user's vectors.
CROWD = 2003
_ROUNDING = 1e-4
_CHANGING = "its numbers change from run to run, as those of NumPy's or Python's generators do"

_BY_PERSON = {*ELEMENTWISE, *CALLS, "mul", "div", "pow", "and", "or", "select_n", "reduce_sum", "dot_general"}
_BY_PERSON |= {"broadcast_in_dim", "reshape", "squeeze", "slice", "concatenate", "stack"}

_passed: Memo[None] = Memo(256)


def check_operations(site: str, piece: Piece) -> None:
    if STRAY_KEY in piece.reads:
        raise stray_noise(
            site,
            "it needs a key from numpyro.prng_key(), as a site under handlers.block or a network's untrained "
            "weights do",
        )
    for equation in equations_of(piece.computation):
        if not has_rule(name := equation.primitive.name):
            raise InputError(
                f"{site!r} is computed by an operation that a world has no rule for, {name!r}; use plain functions "
                "of jnp or jax.pure_callback, and x.at[i].set in place of a reference"
            )


def check_program(plan: Plan, program: Program, names: Sequence[str], people: Callable[[Key], Any]) -> None:
    """`people` gives an argument, or a site's values in two crowds."""
    terms = [term for term in plan.terms if is_users(term)]
    changed = {term.site for term in terms}
    own = set(names) - set(plan.defined) if checked_sites(plan) is None else set()
    rows = [row for row, site in enumerate(names) if site in own | changed]

    def passes() -> None:
        checked = set(rows)
        for key in program.ancestors(map(natural, rows)):
            if program.makes(key) and (row := program.row_of(key)) in checked:
                check_operations(names[row], program.piece(key))
        _check_crowd(plan, program, names, rows, people)

    # Our own traps around the same code add no fault, so a new stack of them is not checked again.
    key: Hashable = (
        (plan.model.disease, types_of(plan.layout.parameters)),
        tuple((term.function.__code__, *term.inputs, types_of(term.numbers)) for term in terms),
        tuple(program.piece(natural(row)).fingerprint for row in rows if names[row] in changed),
    )
    _passed.get(key, passes)


def check_function(
    site: str, function: Callable[[Mapping[str, Array]], Any], inputs: Mapping[str, Array]
) -> None:
    """A function for `do` may use NumPy, so it is run and not traced."""

    def results(people: slice) -> Array:
        some = {name: values[people].copy() for name, values in inputs.items()}
        with np.errstate(all="ignore"):
            return np.broadcast_to(np.asarray(function(some), float), len(next(iter(some.values()))))

    together = results(slice(None))
    if not _same(together, results(slice(None))):
        raise InputError(
            f"the function for {site!r} draws noise of its own, so the same call would give other people; "
            "draw an array with a value for each person first, and give that"
        )
    people = np.unique(
        [*np.linspace(0, len(together) - 1, 8, dtype=int), together.argmin(), together.argmax()]
    )
    parts = [slice(person, person + 1) for person in people] + [slice(len(together) // 2, None)]
    if not all(_same(together[part], results(part), together) for part in parts):
        raise InputError(
            f"the function for {site!r} reads across people, as x.mean() does, or their places, and must treat each "
            "alone; work such a number out first, from `world.sample`"
        )


def stray_noise(site: str, cause: str = _CHANGING) -> InputError:
    return InputError(
        f"{site!r} depends on noise outside any site: {cause}; draw each person's noise with numpyro.sample or "
        "stage.site, and make fixed random numbers beforehand"
    )


def _check_crowd(
    plan: Plan, program: Program, names: Sequence[str], rows: Sequence[int], people: Callable[[Key], Any]
) -> None:
    """Each site's parameters, given the same parents, for people alone and in a crowd."""
    with explained():
        crowd = (capture := Capture(plan, CROWD)).program()
    if list(capture.sites) != list(names):
        raise _reads_others(next(iter(set(capture.sites) ^ set(names)), names[0]))

    @cache
    def is_plain(key: Key) -> bool:
        shared = (each for each in crowd.piece(key).reads if each.kind == "shared")
        return _keeps_people_apart(program.piece(key), crowd.piece(key)) and all(map(is_plain, shared))

    @cache
    def mixes(key: Key) -> bool:
        shared = (each for each in crowd.piece(key).reads if each.kind == "shared")
        return _mixes_people(crowd.piece(key).computation) or any(map(mixes, shared))

    rows = [row for row in rows if not is_plain(Key("parameters", row))]
    # Some people may all agree by chance, as on a rare disease, so this is judged by the operations.
    if not any(
        CROWD in each.aval.shape
        for equation in equations_of(program.trace.computation)
        for each in equation.outvars
    ):
        for row in rows:
            if mixes(Key("parameters", row)):
                raise _reads_others(names[row])
    if not (wanted := [Key("parameters", row) for row in rows]):
        return
    given = [key for each in (program, crowd) for key in _inputs(each, wanted)]
    values = {key: people(key) for key in dict.fromkeys(given)}

    def both(*inputs: Any) -> Any:
        alone = dict(zip(values, inputs, strict=True))
        some = {key: each if key.kind == "argument" else each[:CROWD] for key, each in alone.items()}
        runs = (
            Run(program, alone, lambda piece, read: piece.mapped(2 * CROWD, *read)),
            Run(crowd, some, lambda piece, read: piece(*read)),
        )
        return [[run[key] for run in runs] for key in wanted]

    with tracing(program.trace.double), explained():
        found = jax.device_get(compile_aside(both, "once", *values.values()).result()(*values.values()))
    for row, key, parameters in zip(rows, wanted, found, strict=True):
        alone, together = (
            {path.replace(".base_dist", ""): x for path, x in each.items()} for each in parameters
        )
        if not all(_agree(alone[path], together[path]) for path in alone.keys() & together.keys()):
            raise _diagnosed(
                names[row], *(each.piece(key) for each in (crowd, Capture(plan, CROWD).program()))
            )


def _keeps_people_apart(alone: Piece, crowd: Piece) -> bool:
    """Whether the crowd takes the same steps, and each keeps its axis of people. Then nothing need be compiled."""
    if alone.reads != crowd.reads or _steps(alone) != _steps(crowd):
        return False
    for equation in equations_of(crowd.computation):
        name, atoms = equation.primitive.name, [*equation.invars, *equation.outvars]
        if any(not length % CROWD for atom in atoms for length in atom.aval.shape):
            keeps = name in _BY_PERSON or (name == "gather" and CROWD not in atoms[0].aval.shape)
            if (
                not keeps
                or any(atom.aval.shape[:1] != (CROWD,) for atom in equation.outvars)
                or any(not length % CROWD for atom in atoms for length in atom.aval.shape[1:])
            ):
                return False
    return True


def _mixes_people(computation: Any) -> bool:
    """Whether it sums, sorts or gathers people into groups. When a loop stops is no matter, and is tried in numbers."""
    for equation in getattr(computation, "jaxpr", computation).eqns:
        name, params = equation.primitive.name, equation.params
        shapes, axes = [atom.aval.shape for atom in equation.invars], []
        if name.startswith(("reduce_", "arg", "cum")) or name == "sort":
            axes = [
                *params.get("axes", ()),
                *(params[each] for each in ("axis", "dimension") if each in params),
            ]
        elif name == "dot_general":
            axes = params["dimension_numbers"][0][0]
        elif name.startswith("scatter") and math.prod(shapes[0]) % CROWD and not math.prod(shapes[1]) % CROWD:
            return True
        inner = [params["body_jaxpr"]] if name == "while" else jaxprs_in_params(params)
        if any(shapes[0][axis] and not shapes[0][axis] % CROWD for axis in axes) or any(
            map(_mixes_people, inner)
        ):
            return True
    return False


def _steps(piece: Piece) -> list[Any]:
    """Its operations and its constants, without what only follows from the number of people."""
    steps: list[Any] = []
    for equation in equations_of(piece.computation):
        if (name := equation.primitive.name) not in ("broadcast_in_dim", "reshape", "squeeze"):
            steps.append((name, equation.params.get("y")))
        steps += [np.asarray(atom.val).tobytes() for atom in equation.invars if isinstance(atom, Literal)]
    results = [atom.val for atom in piece.computation.jaxpr.outvars if isinstance(atom, Literal)]
    return [*steps, {as_numpy(each).tobytes() for each in (*piece.computation.consts, *results)}]


def _inputs(program: Program, wanted: Sequence[Key]) -> list[Key]:
    found, pending = [], list(wanted)
    while pending:
        for key in program.piece(pending.pop()).reads:
            if key not in found:
                found.append(key)
                pending += [key] * (key.kind == "shared")
    return [key for key in found if key.kind != "shared"]


def _agree(alone: Array, together: Array) -> bool:
    alone = alone.reshape(2 * CROWD, -1)[:CROWD]
    if together.size == alone.shape[1]:
        return _same(alone, together.ravel())
    axes = [
        axis for axis, length in enumerate(together.shape) if length == CROWD and together.size == alone.size
    ]
    return any(_same(alone, np.moveaxis(together, axis, 0).reshape(alone.shape)) for axis in axes)


def _same(one: Array, other: Array, scale: Array | None = None) -> bool:
    """But for rounding, which is judged by how much people differ, and by the last digits."""
    one, other = np.asarray(one, float), np.asarray(other, float)
    finite = (scale := one if scale is None else scale)[np.isfinite(scale)]
    room = _ROUNDING * finite.std() if finite.size else 0
    return np.allclose(one, other, rtol=4e-6, atol=room, equal_nan=True)


def _diagnosed(site: str, crowd: Piece, again: Piece) -> InputError:
    if crowd.fingerprint.digest != again.fingerprint.digest:
        return stray_noise(site)
    equations = list(equations_of(crowd.computation))
    if any(each.primitive.name.startswith("random_") for each in equations):
        return stray_noise(site, "it samples from a JAX key of its own")
    literals = [atom.val for each in equations for atom in each.invars if isinstance(atom, Literal)]
    for constant in (*crowd.computation.consts, *literals):
        if CROWD in np.shape(constant) and np.any(np.asarray(constant) % 1):
            return stray_noise(
                site, "it makes an array with other numbers for each person, as NumPy's generators do"
            )
    return _reads_others(site)


def _reads_others(site: str) -> InputError:
    return InputError(
        f"{site!r} depends on other people, on their number, or on a person's place among them; standardise with "
        "constants, or in a trap with `stage.z`, and sum within a person, as in x.sum(-1)"
    )
