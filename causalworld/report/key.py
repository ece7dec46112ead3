"""What only the keyed report shows: the settings, the truth, the graph and the certificates."""

from collections.abc import Sequence
from dataclasses import dataclass
from inspect import getdoc
from pathlib import Path
from typing import Self

import networkx as nx

from causalworld.core.plan.claims import NETWORK_DISEASES
from causalworld.core.plan.trap import Trap
from causalworld.core.world import World, plan_of
from causalworld.formats.recipe import RECIPE, Recipe
from causalworld.formats.sealed import AnswerKey, read_json, read_tier
from causalworld.identification import CausalGraph, Certificates, certify, world_graph
from causalworld.identification.graphs.walks import first_beyond
from causalworld.report.effects import Effects
from causalworld.report.figures import svg
from causalworld.report.roles import Role, roles_of

_ROLES_SHOWN = ("liability", "risk_factor", "centre", "selected", "hazard")


@dataclass(frozen=True)
class Key:
    """The network tier has `effects`, and is too large for a graph or certificates."""

    name: str
    settings: dict[str, object]
    traps: list[dict[str, object]]
    roles: Sequence[Role] = ()
    graph: str | None = None
    certificates: Certificates | None = None
    effects: Effects | None = None

    @classmethod
    def of(cls, world: World, folder: Path) -> Self:
        recipe = read_json(folder / RECIPE, Recipe)
        common = folder.resolve().name, _settings(world, folder, recipe), _trap_kinds(world)
        if world.truth.effects:
            return cls(*common, effects=Effects.of(world.truth))
        roles = roles_of(world)
        return cls(*common, roles, svg(outline(world, roles).draw()), certify(world, imaging=recipe.imaging))

    def marks(self, disease: int) -> Sequence[Role]:
        """The proteins to mark in a disease's scans."""
        return self.effects.marks(NETWORK_DISEASES[disease]) if self.effects else self.roles


def _settings(world: World, folder: Path, recipe: Recipe) -> dict[str, object]:
    correlations = [f"r = {r:.2f}" for r in AnswerKey.read(folder).built_in_correlations if r is not None]
    frontier = getattr(world.disease, "frontier", None)
    settings = {
        "Archetype": plan_of(world).layout.facts.get("archetype"),
        "Tier": read_tier(folder),
        "Difficulty": frontier.difficulty if frontier else None,
        "Presentation": "messy" if recipe.messy else "clean",
        "Built-in phenotype against the liability": " and ".join(correlations) or None,
        "Seed": world.seed,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _trap_kinds(world: World) -> list[dict[str, object]]:
    labels: dict[type[Trap], list[str]] = {}
    for trap in world.traps:
        if trap.strength:
            labels.setdefault(type(trap), []).append(trap.label)
    return [
        {"name": kind.__name__, "summary": (getdoc(kind) or "").partition("\n")[0], "labels": each}
        for kind, each in labels.items()
    ]


def outline(world: World, roles: Sequence[Role]) -> CausalGraph:
    """The true graph at baseline, cut down to what its questions are about.

    An arrow is a path of it through nothing else that is shown. Proteins bear their trap's name.
    """
    whole, (baseline, follow_up), cast = world_graph(world), world.visits, world.cast.values()
    graph = whole.to_networkx()
    graph.remove_nodes_from([site for site in graph if follow_up.suffix in site])
    # Age, sex, BMI and the factors reach every basal level alike, and their arrows would hide the traps'.
    graph.remove_edges_from(
        [
            (cause, each.basal())
            for each in cast
            for cause in graph.pred[each.basal()]
            if cause != each.variant
        ]
    )

    shown = {baseline[role] for role in _ROLES_SHOWN}
    shown |= {site for question in world.questions for site in (question.exposure, question.outcome)}
    shown |= {site for each in cast for site in (each.level(), each.variant)}
    by_traps = [term for term in plan_of(world).terms if term.owner]
    shown |= {term.site for term in by_traps if term.verb != "define"} & {each.assay() for each in cast}
    shown |= {read.site for term in by_traps if term.site in shown for read in term.inputs.values()}
    shown &= set(graph)

    rest = set(graph) - shown
    cut = nx.DiGraph()
    cut.add_nodes_from((site, graph.nodes[site]) for site in shown)
    cut.add_edges_from((cause, site) for site in shown for cause in first_beyond(graph.pred, site, rest))
    labels = {role.protein: f"{role.protein} {role.trap or role.kind}" for role in roles}
    return CausalGraph.from_networkx(nx.relabel_nodes(cut, labels))
