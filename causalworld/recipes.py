"""From a recipe to a world: by the command line, a TOML file, or a world's sealed half."""

import secrets
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import numpy as np

from causalworld.base.errors import InputError, unknown
from causalworld.core.enrolment import draw_enrolled
from causalworld.core.plan.ask import Ask
from causalworld.core.plan.difficulty import HARDEST, difficulty_of
from causalworld.core.plan.expectations import UnmetSetting
from causalworld.core.plan.model import compose, users_traps
from causalworld.core.plan.planting import applicable
from causalworld.core.plan.trap import Trap
from causalworld.core.plan.twin import FoundTwin
from causalworld.core.world import World
from causalworld.formats.recipe import PROBE, PROBED_PEOPLE, RECIPE, Probe, Recipe, is_network
from causalworld.formats.sealed import AnswerKey, read_json
from causalworld.models import DISEASES
from causalworld.models.biobank import Biobank
from causalworld.models.network.disease import NetworkBiobank
from causalworld.models.release.writing import SavedModel
from causalworld.traps import UnitMixing, find, stack
from causalworld.traps.registry import BUILT_IN

_LONGEST_RECIPE = 1_000_000
# Processors round differently, by far less than this. A change of the equations moves values by far more.
_TOLERANCE = 1e-3
# Proteins, variants and people.
_NETWORK_SIZES = {
    1: (60, 256, 5_000),
    2: (200, 768, 12_000),
    3: (800, 2_560, 27_000),
    4: (2_941, 8_192, 54_000),
}
# A stored recipe lists every setting, so one that it lacks is newer, and takes the value that it then had.
_FORMER_SETTINGS: dict[str, dict[str, Any]] = {
    "many_instruments": {"whole_cast": False},
    "X3": {"tolerance": None},
}


def read_recipe(path: Path) -> Recipe:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LONGEST_RECIPE + 1)
        if len(text) > _LONGEST_RECIPE:
            raise InputError(f"it is longer than the limit of {_LONGEST_RECIPE:,} characters")
        return Recipe(**tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot read the recipe {path} (TOML, in UTF-8): {error}") from None


def frontier(difficulty: int = HARDEST, base: Recipe | None = None) -> Recipe:
    """The recipe of a frontier world, with the sizes that suit its difficulty. What `base` sets stands."""
    preset, given = difficulty_of(difficulty), base.model_dump(exclude_unset=True) if base else {}
    model = {"proteins": preset.proteins, "variants": preset.variants, **given.get("model", {})}
    tier = model.get("tier", {})
    tier = {"name": "frontier", **tier} if isinstance(tier, dict) else {"name": tier}
    if tier["name"] != "frontier":
        raise InputError(
            f"only the frontier and network tiers have a difficulty, and the recipe's tier is {tier['name']!r}"
        )
    model["tier"] = tier | {"difficulty": difficulty}
    return Recipe(**{"participants": preset.participants, **given, "model": model})


def network(size: int = len(_NETWORK_SIZES), base: Recipe | None = None) -> Recipe:
    """The recipe of a network world. Sizes 1 to 3 are for training, and 4 is the full one. What `base` sets stands."""
    if size not in _NETWORK_SIZES:
        raise unknown("size of the network tier", size, map(str, _NETWORK_SIZES))
    proteins, variants, people = _NETWORK_SIZES[size]
    given = base.model_dump(exclude_unset=True) if base else {}
    model = {"proteins": proteins, "variants": variants, **given.get("model", {})}
    return Recipe(**{"disease": "network", "participants": people, **given, "model": model})


def preset(difficulty: int, base: Recipe) -> Recipe:
    """Of the network tier if `base` is, and otherwise of the frontier tier."""
    return (network if is_network(base) else frontier)(difficulty, base)


def disease_of(recipe: Recipe) -> SavedModel:
    settings = dict(recipe.model)
    if not is_network(recipe):
        if recipe.disease not in DISEASES:
            raise unknown("disease", recipe.disease, DISEASES)
        return DISEASES[recipe.disease](**settings)
    if recipe.disease not in ("network", Recipe().disease):
        raise InputError(f"the network tier has both diseases, so leave out {recipe.disease!r:.40}")
    if settings.get("tier") in ("network", {"name": "network"}):
        del settings["tier"]
    return NetworkBiobank(**settings)


def build(recipe: Recipe, traps: Iterable[type[Trap]] = (), *, format_version: int | None = None) -> World:
    """The world of a recipe. `traps` adds classes that are not installed. A stored one has a format."""
    disease = disease_of(recipe)
    if recipe.seed is None:
        recipe = recipe.replace(seed=secrets.randbits(128))
    entries = recipe.traps.split(",") if isinstance(recipe.traps, str) else recipe.traps
    classes: tuple[type[Trap], ...] = (*traps, FoundTwin)
    is_stored, is_early = format_version is not None, format_version in (1, 2)
    planted = [trap for entry in entries for trap in _traps_of(entry, disease, recipe, classes, is_stored)]
    if not is_early or not users_traps(planted):
        with suppress(*[UnmetSetting] * is_early):
            return World(compose(disease, *planted), recipe.seed)
    disease._stored_seed = recipe.seed
    return World(compose(disease, *planted), recipe.seed)


def load(path: str | Path, traps: Iterable[type[Trap]] = ()) -> World:
    """Open a world that was saved.

    No code is run from its files. A few people are drawn again, and must be those of the release.

    Args:
        path: The world's folder, with `release/` and `sealed/`.
        traps: The classes of its traps that are neither built in nor installed.

    >>> import causalworld as cw
    >>> world = cw.World(cw.models.cardiac(drivers=1, proteins=100, variants=512), seed=1)
    >>> world.save("w1", participants=300)
    >>> cw.load("w1").truth == world.truth
    True
    """
    path = Path(path)
    key = AnswerKey.read(path)
    recipe, probe = read_json(path / RECIPE, Recipe), read_json(path / PROBE, Probe).root
    try:
        world = build(recipe, traps, format_version=key.manifest.format_version)
        disease = cast(SavedModel, world.disease)
        redrawn = world.draw(PROBED_PEOPLE, sites=dict.fromkeys([*probe, *world.sites]))
        redrawn |= draw_enrolled(world, PROBED_PEOPLE, disease.liabilities)[1]
    except InputError as error:
        raise InputError(f"cannot rebuild {path}: {error}") from None
    liabilities = key.liability[:PROBED_PEOPLE].reshape(-1, len(disease.liabilities)).T
    stored: dict[str, Any] = probe | dict(zip(disease.liabilities, liabilities, strict=True))
    for visit in world.visits:
        # A world may have been stored with impossible values where a bound now holds them.
        bounded = disease.at_a_bound(redrawn, visit)
        for site in visit.readouts.values():
            if len(stored.get(site, ())) == PROBED_PEOPLE:
                stored[site] = np.where(bounded, redrawn[site], stored[site])
    for site, values in stored.items():
        if not _close(values, redrawn[site][: len(values)]):
            raise InputError(
                f"{path} is damaged, or was made by other equations: {site} is not what was stored"
            )
    try:
        disease.check_truth(world, key.manifest)
    except InputError as error:
        raise InputError(
            f"{path} is damaged: its manifest is not the truth of its recipe, for {error}"
        ) from None
    return world


def _traps_of(
    entry: str | dict[str, Any],
    disease: SavedModel,
    recipe: Recipe,
    classes: tuple[type[Trap], ...],
    is_stored: bool,
) -> list[Trap]:
    if isinstance(entry, dict):
        settings = dict(entry)
        if "trap" not in settings:
            raise InputError('each of a recipe\'s traps needs its id, such as trap = "T1"')
        kind = find(str(settings.pop("trap")), classes)
        for base in kind.__mro__ if is_stored else ():
            settings = _FORMER_SETTINGS.get(getattr(base, "id", ""), {}) | settings
        return [_made(kind, settings)]
    if entry.strip().casefold() in ("none", ""):
        return []
    if entry.strip().casefold() == "all":
        return _stack_of(disease, recipe)
    return [_made(find(entry, classes), {})]


def _made(kind: type[Trap], settings: dict[str, Any]) -> Trap:
    required = [name for name, field in kind.model_fields.items() if field.is_required()]
    if missing := [name for name in required if name not in settings]:
        raise InputError(f"{kind.__name__} needs {' and '.join(missing)}; give its settings in a recipe file")
    if kind is Ask and isinstance(among := settings.get("among"), dict):  # A file has no tuples.
        settings["among"] = {
            site: tuple(each) if isinstance(each, list) else each for site, each in among.items()
        }
    return kind(**settings)


def _stack_of(disease: SavedModel, recipe: Recipe) -> list[Trap]:
    if not isinstance(disease, Biobank):  # It is a tier of its own.
        return list(stack(disease.id))
    if not disease.frontier:
        return list(_all_that_apply(disease, recipe.messy))
    drawn = stack(disease.tier.name, seed=recipe.seed, difficulty=disease.frontier.difficulty)
    kinds = set(map(type, _all_that_apply(disease, recipe.messy)))
    return [trap for trap in drawn if type(trap) in kinds]


@lru_cache(maxsize=64)
def _all_that_apply(disease: Biobank, messy: bool) -> tuple[Trap, ...]:
    """Of the tier's traps or, where each seed draws its own, of one of every kind."""
    traps = [kind() for kind in BUILT_IN] if disease.frontier else stack(disease.tier.name)
    return applicable(disease, [trap for trap in traps if messy or not isinstance(trap, UnitMixing)])


def _close(stored: Any, redrawn: Any) -> bool:
    return np.shape(stored) == np.shape(redrawn) and np.allclose(stored, redrawn, _TOLERANCE, _TOLERANCE)
