"""What only the keyed report shows: the settings, the truth, the graph and the certificates."""

from dataclasses import dataclass
from inspect import getdoc
from pathlib import Path
from typing import Self, cast

from causalworld.core.plan.trap import Trap
from causalworld.core.world import World, plan_of
from causalworld.formats.recipe import RECIPE, Recipe
from causalworld.formats.sealed import AnswerKey, read_json
from causalworld.identification import Certificates, certify
from causalworld.models.biobank import Biobank
from causalworld.report.figures import svg
from causalworld.report.graph import outline
from causalworld.report.roles import Role, roles_of


@dataclass(frozen=True)
class TrapKind:
    """The world's traps of one class."""

    name: str
    summary: str
    labels: list[str]


@dataclass(frozen=True)
class Key:
    name: str
    settings: dict[str, object]
    roles: list[Role]
    traps: list[TrapKind]
    graph: str
    certificates: Certificates

    @classmethod
    def of(cls, world: World, folder: Path) -> Self:
        roles, recipe = roles_of(world), read_json(folder / RECIPE, Recipe)
        graph = svg(outline(world, roles).draw())
        return cls(
            folder.resolve().name,
            _settings(world, folder, recipe),
            roles,
            _trap_kinds(world),
            graph,
            certify(world, imaging=recipe.imaging),
        )


def _settings(world: World, folder: Path, recipe: Recipe) -> dict[str, object]:
    correlation = AnswerKey.read(folder).built_in_correlation
    frontier = cast(Biobank, world.disease).frontier
    settings = {
        "Archetype": plan_of(world).layout.facts.get("archetype"),
        "Tier": cast(Biobank, world.disease).tier.name,
        "Difficulty": frontier.difficulty if frontier else None,
        "Presentation": "messy" if recipe.messy else "clean",
        "Built-in phenotype against the liability": None if correlation is None else f"r = {correlation:.2f}",
        "Seed": world.seed,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _trap_kinds(world: World) -> list[TrapKind]:
    labels: dict[type[Trap], list[str]] = {}
    for trap in world.traps:
        if trap.strength:
            labels.setdefault(type(trap), []).append(trap.label)
    return [
        TrapKind(kind.__name__, (getdoc(kind) or "").partition("\n")[0], each)
        for kind, each in labels.items()
    ]
