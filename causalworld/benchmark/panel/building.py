"""Builds a panel's worlds. Run again, it builds those that are missing."""

import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_serializer

from causalworld import recipes
from causalworld.base.errors import InputError, unknown
from causalworld.base.output import new_path
from causalworld.base.progress import Progress, unreported
from causalworld.base.settings import Settings
from causalworld.benchmark.formats import FORMAT_VERSION, read_stored
from causalworld.benchmark.panel.composition import compose_panel
from causalworld.benchmark.panel.layout import INDEX, Index, Panel, working_on
from causalworld.estimators.pool import run_tasks
from causalworld.formats.recipe import Recipe

SECRET = "secret.json"


class Order(Settings):
    """`secret.json`: all that it takes to make the panel again, answers included."""

    format_version: int = FORMAT_VERSION
    seed: Annotated[int, Field(ge=0, le=2**256)]
    worlds: Annotated[int, Field(ge=1, le=100_000)] | None = None
    recipe: dict[str, Any] = Field(default_factory=dict)

    @field_serializer("seed")
    def _as_text(self, seed: int) -> str:
        return str(seed)


def build(
    path: str | Path,
    *,
    seed: int | None = None,
    worlds: int | None = None,
    recipe: Mapping[str, Any] | None = None,
    workers: int = 1,
    scheduler: str | None = None,
    progress: Progress = unreported,
) -> Panel:
    """Build a panel of worlds, or finish one that was begun.

    On an existing panel, the `seed`, `worlds` and `recipe` that are left out are taken from it.

    Args:
        path: The panel's folder.
        seed: The master seed, which fixes every world. By default 128 random bits.
        worlds: How many random worlds. By default it has the paper's 20.
        recipe: Fields of a recipe for every world, such as `{"participants": 5000}`.
        workers: How many local processes to use. With 1 it runs in this process.
        scheduler: The address of a Dask cluster to run on instead.
        progress: Called with the worlds done and their total.
    """
    path = Path(path)
    given = {"seed": seed, "worlds": worlds, "recipe": dict(recipe) if recipe else None}
    order = _order(path, {name: value for name, value in given.items() if value is not None})
    members = compose_panel(order.seed, order.worlds, order.recipe)
    if not path.exists():
        # Bad settings should fail before they are written down.
        _try(max((each for _, each in members), key=lambda each: len(each.traps)))
        with new_path(path) as draft:
            draft.mkdir()
            (draft / SECRET).touch(mode=0o600)
            (draft / SECRET).write_text(order.model_dump_json(indent=2), "utf-8")
            index = Index(worlds=tuple(each for each, _ in members))
            (draft / INDEX).write_text(index.model_dump_json(indent=2), "utf-8")
    panel = Panel(path.absolute())
    with working_on(panel):
        tasks = [(member.folder(panel.path), each) for member, each in members]
        missing = [task for task in tasks if not task[0].exists()]
        finished = run_tasks(_write_world, missing, workers=workers, scheduler=scheduler)
        progress(len(tasks) - len(missing), len(tasks))
        for done, _ in enumerate(finished, start=len(tasks) - len(missing) + 1):
            progress(done, len(tasks))
    return panel


def _order(path: Path, given: dict[str, Any]) -> Order:
    if "seed" in given.get("recipe", ()):
        raise InputError("a panel's recipe has no seed, since each world's comes from the master seed")
    if not path.exists():
        return Order(**{"seed": secrets.randbits(128), **given})
    if not (path / SECRET).is_file():
        raise InputError(f"{path} already exists, and has no {SECRET} to resume from; choose another name")
    stored = read_stored(path / SECRET, Order)
    for name in given:
        if stored.replace(**given).model_dump(mode="json")[name] != stored.model_dump(mode="json")[name]:
            what = {"seed": "another seed", "worlds": "another number of worlds", "recipe": "other settings"}
            raise InputError(f"{path} was begun with {what[name]}; leave that out, or choose another name")
    return stored


def _try(recipe: Recipe) -> None:
    recipes.build(recipe)
    if recipe.imaging not in (modes := recipes.disease_of(recipe).imaging_modes):
        raise unknown("imaging", recipe.imaging, modes)


def _write_world(task: tuple[Path, Recipe]) -> None:
    folder, recipe = task
    recipes.build(recipe).save(folder, **recipe.presentation)
