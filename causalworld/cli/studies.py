"""What `study` and `discover` share: their flags, and the folder that they write."""

import math
import runpy
import shutil
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from causalworld.base.errors import InputError
from causalworld.base.output import new_path
from causalworld.cli.terminal import listed, print_json, progress, stderr, stdout

if TYPE_CHECKING:
    import pandas as pd

    from causalworld.core.plan.model import Model
    from causalworld.estimators import DiscoveryStudy, Study
    from causalworld.formats.recipe import Recipe

Sizes = Annotated[str, Option(help="A list such as 2000,10000.")]
Worlds = Annotated[int, Option(help="How many times to draw the model's parameters.")]
Seed = Annotated[int, Option(help="Fixes the worlds.")]
GridEntries = Annotated[
    list[str] | None, Option(metavar="KEY=VALUES", help="Such as model.drivers=1,3. Repeat it for more keys.")
]
OwnModel = Annotated[
    str | None, Option(metavar="FILE.py:NAME", help="A model of your own, in place of a recipe.")
]
Workers = Annotated[int | None, Option(help="Local processes. Default: one a core.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]


def check_flags(out: Path, model: str | None, recipe: Path | None) -> None:
    if out.exists():  # Said now, and not after hours of fitting.
        raise InputError(f"{out} already exists; choose another name, or remove it first")
    if model and recipe:
        raise InputError("give --model or --recipe, not both")


def named(name: str) -> Any:
    """What FILE.py:NAME stands for. Any other name is a built-in one."""
    file, variable = name.rpartition(":")[0], _label(name)
    if not file:
        return name
    if variable not in (found := _run(file)):
        raise InputError(f"{file} has nothing called {variable!r}")
    return found[variable]


def by_label(names: Sequence[str]) -> dict[str, Any]:
    from causalworld.estimators.studies.choices import refuse_repeats

    labels = list(map(_label, names))
    refuse_repeats("estimator", labels)
    return dict(zip(labels, map(named, names), strict=True))


def _label(name: str) -> str:
    """A Python file is in UTF-8, whatever the locale made of the command line."""
    return name.rpartition(":")[2].encode(errors="surrogateescape").decode(errors="replace")


@cache
def _run(file: str) -> dict[str, Any]:
    try:
        return runpy.run_path(file)
    except Exception as error:
        raise InputError(f"cannot run {file}: {type(error).__name__}: {error}") from None


def read_grid(entries: list[str] | None) -> dict[str, list[Any]] | None:
    """Values are written as in a recipe, but words need no quotes."""
    grid: dict[str, list[Any]] = {}
    for entry in entries or []:
        key, _, values = (part.strip() for part in entry.partition("="))
        if not values or key in grid:
            raise InputError(
                f"--grid takes each key once, with its values, as in model.drivers=1,3; not {entry!r}"
            )
        try:
            grid[key] = tomllib.loads(f"values = [{values}]")["values"]
        except tomllib.TOMLDecodeError:
            grid[key] = listed(values)
    return grid or None


def model_of(recipe: "Recipe") -> "Model":
    from causalworld.core.plan.model import compose
    from causalworld.estimators.studies.grid import RecipeTraps
    from causalworld.recipes import build

    world = build(recipe.replace(seed=0))
    entries = recipe.traps.split(",") if isinstance(recipe.traps, str) else recipe.traps
    if getattr(world.disease, "frontier", None) and any(
        str(each).strip().casefold() == "all" for each in entries
    ):
        return compose(world.disease, RecipeTraps(recipe=recipe))
    return compose(world.disease, *world.traps)


def run_into(out: Path, study: "Study | DiscoveryStudy", **where: Any) -> "pd.DataFrame":
    """Write the results, and give their summary. Until then the finished batches wait beside `out`."""
    from causalworld.estimators.studies.stored import design_of

    journal, design = out.with_name(f"{out.name}.unfinished"), design_of(study)
    with progress("Fitting") as advance:
        fits = study.fits(journal, progress=advance, **where)
    summary = save(out, fits, design)
    shutil.rmtree(journal)
    return summary


def save(out: Path, fits: "pd.DataFrame", design: dict[str, Any]) -> "pd.DataFrame":
    from causalworld.estimators import curves, heat_map, summarise
    from causalworld.estimators.studies.exporting import as_text
    from causalworld.estimators.studies.stored import RESULTS, write_design

    summary = summarise(fits)
    with new_path(out) as draft:
        write_design(draft, design)
        fits.to_parquet(draft / RESULTS)
        summary.map(as_text).rename(columns=as_text).to_csv(draft / "summary.csv", index=False)
        metrics = ("false_discovery_rate", "power") if "protein" in fits else ("coverage", "bias")
        for draw, metric in zip((heat_map, curves), metrics, strict=True):
            draw(summary, metric).savefig(draft / f"{metric}.png", dpi=150)
    for name, failed in fits[fits["status"] == "failed"].groupby("estimator", sort=False):
        # A screen that fails has a row for each cause that it missed.
        count = len(
            failed.drop_duplicates(["settings", "participants", "world"]) if "protein" in fits else failed
        )
        stderr.print(f"{name} failed {count} times, first with: {failed['message'].iloc[0]}")
    return summary


def print_summary(summary: "pd.DataFrame") -> None:
    known = summary.notna() & ~summary.isin([math.inf, -math.inf])
    print_json(summary.astype(object).where(known, None).to_dict("records"))


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Rich's tables would cut a name or a number short to fit the terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    stdout.print("", ", ".join(filter(None, heading)), *lines, sep="\n", soft_wrap=True)


def with_error(row: dict[str, Any], measure: str, digits: int = 2) -> str:
    if math.isnan(row[measure]):
        return "-"
    return f"{row[measure]:.{digits}f}±{row[f'{measure}_mcse']:.{digits}f}".removesuffix("±nan")
