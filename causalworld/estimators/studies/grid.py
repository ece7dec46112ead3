"""The variations of a model that a study runs: each trap, at each strength, at each point of a grid."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any
from uuid import uuid4

from causalworld.base.errors import InputError, unknown
from causalworld.base.settings import Settings
from causalworld.core.plan.ask import Ask
from causalworld.core.plan.model import Model, compose
from causalworld.core.plan.stage import Stage
from causalworld.core.plan.trap import Trap
from causalworld.core.world import World
from causalworld.estimators.studies.digests import digest
from causalworld.formats.recipe import Recipe
from causalworld.recipes import build

NO_TRAP = "none"
_MODEL = "model"
_MOST_VARIATIONS = 10_000


@dataclass(frozen=True)
class Variation:
    """A model, and the trap that is added to it. Two are equal if they are known to give the same worlds."""

    identity: str
    model: Model = field(compare=False)
    trap: Trap | None = field(compare=False)
    settings: Mapping[str, float | str] = field(compare=False)
    """What tells it from the other variations of its trap and strength."""

    @property
    def keys(self) -> dict[str, Any]:
        label, strength = (self.trap.label, self.trap.strength) if self.trap else (NO_TRAP, 0.0)
        return {"trap": label, "strength": strength, "settings": in_words(self.settings), **self.settings}


class RecipeTraps(Trap):
    """Stands in a model for the traps of a frontier recipe, which each world draws from its own seed."""

    id = "recipe_traps"

    recipe: Recipe

    def plant(self, stage: Stage) -> None:
        raise InputError("only a study draws a recipe's traps")


def world_of(model: Model, seed: int, added: Trap | None = None) -> World:
    """An added trap takes the place of one of its label that the world drew."""
    traps = [trap for trap in (*model.traps, added) if trap and not isinstance(trap, RecipeTraps)]
    for each in model.traps:
        if isinstance(each, RecipeTraps):
            drawn = build(each.recipe.replace(seed=seed, model=model.disease.model_dump(mode="json"))).traps
            traps += [trap for trap in drawn if trap.label not in {own.label for own in traps}]
    return World(compose(model.disease, *traps), seed)


def in_words(settings: Mapping[str, float | str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def variations(
    model: Model, traps: Sequence[Trap | None], strengths: Sequence[float], grid: Mapping[str, Sequence[Any]]
) -> list[Variation]:
    """A key of the grid multiplies only the variations that have its trap."""
    owners = [_MODEL, *(trap.label for trap in (*model.traps, *traps) if trap)]
    for key in grid:
        if "." not in key or key.partition(".")[0] not in owners:
            raise unknown("start of a key in the grid", key, (f"{each}." for each in dict.fromkeys(owners)))
        if strengths and any(key == f"{trap.label}.strength" for trap in traps if trap):
            raise InputError(f"give `strengths` or {key} in the grid, not both")
    count, counted = 0, []
    for trap in traps:
        parts: dict[str, Any] = {each.label: each for each in (*model.traps, trap) if each}
        parts[_MODEL] = model.disease
        keys = [key for key in grid if key.partition(".")[0] in parts]
        own: list[Any] = list(strengths) if trap and not isinstance(trap, Ask) else []
        axes = [own or [None], *(grid[key] for key in keys)]
        if (count := count + prod(map(len, axes))) > _MOST_VARIATIONS:
            raise InputError(f"a study has at most {_MOST_VARIATIONS:,} variations; make the grid smaller")
        counted.append((trap, parts, keys, axes))
    found = []
    for trap, parts, keys, axes in counted:
        differences, texts = _differences(trap, traps), {key: not _are_numbers(grid[key]) for key in keys}
        for strength, *point in product(*axes):
            varied, settings = dict(parts), dict(differences)
            for key, value in zip(keys, point, strict=True):
                owner, *path = key.split(".")
                varied[owner] = _with(varied[owner], path, value, key)
                settings[key] = _as_text(value) if texts[key] else value
            added = varied.pop(trap.label) if trap else None
            if added is not None and strength is not None:
                added = added.replace(strength=strength)
            compose(model, *filter(None, [added]))  # It refuses a trap that the model has already.
            shared = compose(varied.pop(_MODEL), *varied.values())
            found.append(Variation(_identity(shared, added), shared, added, settings))
    return found


def _with(owner: Any, path: Sequence[str], value: Any, key: str) -> Any:
    """A copy of some settings, with the one at the end of the path changed."""
    if not path:
        return value
    known = dict(owner) if isinstance(owner, Settings | Mapping) else {}
    # A dict, such as a model's `arguments`, may gain a key. The model checks it.
    if path[0] not in known and not (isinstance(owner, Mapping) and len(path) == 1):
        raise InputError(f"{key} in the grid: {unknown('setting', path[0], known)}")
    changed = {path[0]: _with(known.get(path[0]), path[1:], value, key)}
    return owner.replace(**changed) if isinstance(owner, Settings) else known | changed


def _differences(trap: Trap | None, traps: Sequence[Trap | None]) -> dict[str, float | str]:
    """Of a trap that is given more than once, the settings that differ."""
    if trap is None:
        return {}
    alike = [dict(each) for each in traps if each and each.label == trap.label]
    given = {name: [each.get(name) for each in alike] for name, _ in trap if name != "strength"}
    return {
        f"{trap.label}.{name}": getattr(trap, name) if _are_numbers(values) else _as_text(getattr(trap, name))
        for name, values in given.items()
        if len(alike) > 1 and len(set(map(digest, values))) > 1
    }


def _are_numbers(values: Sequence[Any]) -> bool:
    """A column of results holds numbers or text, and never both."""
    return all(isinstance(each, int | float) and not isinstance(each, bool) for each in values)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=_plain)


def is_shown_as(value: Any, shown: object) -> bool:
    return bool(shown == value or shown == _as_text(value))


def _plain(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.model_dump(mode="json", exclude_defaults=True)
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "__name__", digest(value))


def _identity(model: Model, trap: Trap | None) -> str:
    """A user's code may read what has changed since the last call, so its worlds are never taken for older ones."""
    parts: list[Settings] = [model.disease, *model.traps, *filter(None, [trap])]
    is_ours = all(type(part).__module__.startswith("causalworld.") for part in parts)
    runs_code = any(callable(setting) for part in parts for _, setting in part)
    return digest([parts, trap is None]) if is_ours and not runs_code else uuid4().hex
