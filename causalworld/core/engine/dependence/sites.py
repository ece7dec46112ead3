"""Traces a world's program with a mark on each site and on its noise, and follows the marks."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import numpyro
from jax.ad_checkpoint import checkpoint_name
from numpyro.primitives import Messenger

from causalworld.base.errors import InputError
from causalworld.core.engine.dependence.following import Follower
from causalworld.core.engine.dependence.values import Value
from causalworld.core.engine.simulator import Simulator
from causalworld.core.engine.structures import once_per_structure, structure_of, unedited
from causalworld.core.engine.weaving import Message, run_plan
from causalworld.core.noise.handler import FromNoise, Kind
from causalworld.core.plan.plan import Plan, SiteKey

# Everyone has the same equations. One person would do, but an axis of length 1 is easily squeezed away.
_PEOPLE = 2


class Origin(NamedTuple):
    """One of a person's numbers at a site, or one of those that the site takes as its noise."""

    site: str
    component: int
    is_noise: bool


@dataclass(frozen=True)
class Dependence:
    """For each site in the order drawn, what each of its components is computed from.

    A source may be named that has no effect, as in `x - x`. One that has an effect is never left out.
    """

    sources: Mapping[str, tuple[frozenset[Origin], ...]]

    @cached_property
    def graph(self) -> nx.DiGraph:
        """Whole sites, with an edge wherever one is computed from another."""
        graph = nx.DiGraph()
        graph.add_nodes_from(self.sources)
        for site, components in self.sources.items():
            parents = {source.site for sources in components for source in sources if not source.is_noise}
            graph.add_edges_from((parent, site) for parent in sorted(parents))
        return nx.freeze(graph)


class Simulated(Protocol):
    """What is needed here of a `World`."""

    @property
    def _plan(self) -> Plan: ...

    def _simulator(self) -> Simulator: ...


_known: WeakKeyDictionary[Simulated, Dependence] = WeakKeyDictionary()


def dependence_of(world: Simulated) -> Dependence:
    """Of the world left alone. Its numbers count, so a weight that this seed makes exactly 0 is no edge."""
    if world not in _known:
        with unedited():
            drawn_by, now = world._simulator().structure, structure_of(world._plan)
            if now is not drawn_by and now.identity != drawn_by.identity:
                raise InputError("the program has changed since this world first ran; make the World again")
            _known[world] = _read(world._plan, tuple(world._simulator().sites))
    return _known[world]


def _read(plan: Plan, sites: tuple[str, ...]) -> Dependence:
    traced, marks = _marked_program(plan)
    name = plan.site_names(key for key, _ in marks.values())
    # A source's place here is its bit. The first is `UNKNOWN`.
    sources: list[Origin | None] = [None]
    found: dict[str, tuple[frozenset[Origin], ...]] = {}

    def named(bits: int) -> frozenset[Origin]:
        places = (place for place, bit in enumerate(f"{bits:b}"[::-1]) if bit == "1")
        return frozenset(filter(None, map(sources.__getitem__, places)))

    def at_mark(mark: str, value: Value) -> Value:
        if mark not in marks:
            return value
        key, is_noise = marks[mark]
        site = name[key]
        if not is_noise:
            if site not in sites:  # It is the same for everyone.
                return value
            found[site] = tuple(map(named, np.bitwise_or.reduce(value.reads.reshape(_PEOPLE, -1))))
        first, size = len(sources), value.number.size // _PEOPLE
        sources.extend(Origin(site, component, is_noise) for component in range(size))
        bits = np.array([[1 << first + component for component in range(size)]] * _PEOPLE, object)
        return Value.reading(bits.T if is_noise else bits.reshape(value.number.shape), value.number.dtype)

    *numbers, moments = traced.in_avals
    leaves = zip(jax.tree.leaves(plan.numbers), numbers, strict=True)
    arguments = [*(Value.constant(leaf, aval) for leaf, aval in leaves), Value.unknown(moments)]
    Follower(at_mark).follow(traced, arguments)
    return Dependence({site: found[site] for site in sites})


class _SiteMarks(Messenger):  # type: ignore[misc]
    """Marks each site's value before anything reads it. The marks leave all values as they are."""

    def __init__(self) -> None:
        super().__init__()
        self.marks: dict[str, tuple[str, bool]] = {}

    def postprocess_message(self, msg: Message) -> None:
        if msg["type"] in ("sample", "deterministic"):
            # Whatever reads a site's natural value reads its causes, and not the site.
            msg.setdefault("natural", msg["value"])
            msg["value"] = self._marked(msg["value"], msg["name"], is_noise=False)

    def noise(self, site: str, kind: Kind, size: int) -> Any:
        return self._marked(jnp.zeros((size, _PEOPLE), np.float32), site, is_noise=True)

    def _marked(self, value: Any, site: str, is_noise: bool) -> Any:
        mark = f"causalworld/{len(self.marks)}"
        self.marks[mark] = site, is_noise
        return checkpoint_name(value, mark)


@once_per_structure
def _marked_program(plan: Plan) -> tuple[Any, dict[str, tuple[SiteKey, bool]]]:
    """The traced program, and for each mark its site and whether it is on the noise."""
    marking = _SiteMarks()

    def run(numbers: Any, moments: Any) -> None:
        with numpyro.validation_enabled(False), marking, FromNoise(marking.noise):
            run_plan(plan, numbers, moments, {}, _PEOPLE)

    traced = jax.make_jaxpr(run)(plan.numbers, plan.unit_moments)
    key = plan.site_keys(site for site, _ in marking.marks.values())
    return traced, {mark: (key[site], is_noise) for mark, (site, is_noise) in marking.marks.items()}
