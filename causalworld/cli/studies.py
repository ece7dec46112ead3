"""How `study` and `discover` read their flags, write their folder and print their summary."""

import math
import runpy
import shutil
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from causalworld import estimators
from causalworld.base.errors import InputError
from causalworld.base.output import new_path
from causalworld.cli.terminal import listed, print_json, progress, say, stderr, stdout
from causalworld.core.plan.model import Model, compose
from causalworld.estimators import BUILT_IN, DiscoveryStudy, ManyInstruments, Study, extras
from causalworld.estimators.studies.choices import refuse_repeats
from causalworld.estimators.studies.exporting import as_text
from causalworld.estimators.studies.grid import RecipeTraps
from causalworld.estimators.studies.stored import RESULTS, design_of, write_design
from causalworld.estimators.studies.summary import CELL, OFF_TARGET, changes_sign, summarise
from causalworld.formats.recipe import Recipe
from causalworld.recipes import build, read_recipe

_COLUMNS = {
    "Discoveries": "discoveries",
    "False share": "false_discovery_rate",
    "Power": "power",
    "AUC": "auc",
}


def named(name: str) -> Any:
    """What FILE.py:NAME stands for. Any other name is a built-in one."""
    file, variable = name.rpartition(":")[0], _label(name)
    if not file:
        return name
    if variable not in (found := _run(file)):
        raise InputError(f"{file} has nothing called {variable!r}")
    return found[variable]


def by_label(names: Sequence[str]) -> dict[str, Any]:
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


def model_of(recipe: Recipe) -> Model:
    world = build(recipe.replace(seed=0))
    entries = recipe.traps.split(",") if isinstance(recipe.traps, str) else recipe.traps
    if getattr(world.disease, "frontier", None) and any(
        str(each).strip().casefold() == "all" for each in entries
    ):
        return compose(world.disease, RecipeTraps(recipe=recipe))
    return compose(world.disease, *world.traps)


def installed() -> list[str]:
    try:
        extras.require_torch("latent_confounder")
    except InputError as absent:
        stderr.print(f"Leaving one out: {absent}")
        return [name for name in BUILT_IN if name != "latent_confounder"]
    return list(BUILT_IN)


def model_to_study(path: Path | None, instruments: int) -> Model:
    recipe = read_recipe(path) if path else Recipe(model={"drivers": 1})
    # Traps that a recipe names are in every world of the study. Left unsaid, there are none.
    named = recipe.traps if "traps" in recipe.model_fields_set else "none"
    model = model_of(recipe.replace(traps=named))
    return compose(model, ManyInstruments(count=instruments)) if instruments else model


def run_into(out: Path, study: Study | DiscoveryStudy, **where: Any) -> pd.DataFrame:
    """Write the results, and give their summary. Until then the finished batches wait beside `out`."""
    journal, design = out.with_name(f"{out.name}.unfinished"), design_of(study)
    with progress("Fitting") as advance:
        fits = study.fits(journal, progress=advance, **where)
    summary = save(out, fits, design)
    shutil.rmtree(journal)
    return summary


def save(out: Path, fits: pd.DataFrame, design: dict[str, Any]) -> pd.DataFrame:
    summary = summarise(fits)
    with new_path(out) as draft:
        write_design(draft, design)
        fits.to_parquet(draft / RESULTS)
        summary.map(as_text).rename(columns=as_text).to_csv(draft / "summary.csv", index=False)
        metrics = ("false_discovery_rate", "power") if "protein" in fits else ("coverage", "bias")
        for draw, metric in zip((estimators.heat_map, estimators.curves), metrics, strict=True):
            draw(summary, metric).savefig(draft / f"{metric}.png", dpi=150)
    for name, failed in fits[fits["status"] == "failed"].groupby("estimator", sort=False):
        # A screen that fails has a row for each cause that it missed.
        count = len(
            failed.drop_duplicates(["settings", "participants", "world"]) if "protein" in fits else failed
        )
        stderr.print(f"{name} failed {count} times, first with: {failed['message'].iloc[0]}")
    return summary


def print_summary(summary: pd.DataFrame) -> None:
    known = summary.notna() & ~summary.isin([math.inf, -math.inf])
    print_json(summary.astype(object).where(known, None).to_dict("records"))


def print_study(summary: pd.DataFrame) -> None:
    for (trap, strength, people, settings), cell in summary.groupby(CELL, sort=False):
        is_mixed = bool(changes_sign(cell).any())
        heads = ["|Truth|", "Bias", "Toward 0"] if is_mixed else ["Truth", "Bias"]
        rows = [["", *heads, "Coverage", "Rejects 0", "No fit"]]
        for row in cell.to_dict("records"):
            no_fit = row["failures"] + row["not_applicable"]
            rejects = "power" if row["abs_truth"] else "false_discoveries"
            digits = [("bias", 3), *[("bias_to_null", 3)] * is_mixed, ("coverage", 2), (rejects, 2)]
            name = row["estimator"] + " (oracle)" * row["oracle"] + " †" * (not row["on_target"])
            truth = f"{row['abs_truth' if is_mixed else 'truth']:.3f}".replace("nan", "-")
            measures = ["-" if no_fit == 1 else _with_error(row, *each) for each in digits]
            rows.append([name, truth, *measures, f"{no_fit:.2f}"])
        title = trap if trap == "none" else f"{trap} at {strength:g}"
        _print_table([title, settings, f"{people:,} people"], rows)
    if not summary["on_target"].all():
        stdout.print(f"\n{OFF_TARGET}")


def print_discoveries(summary: pd.DataFrame, fits: pd.DataFrame) -> None:
    for (people, settings), cell in summary.groupby(["participants", "settings"], sort=False):
        rows = [
            [row["estimator"], *(_with_error(row, name) for name in _COLUMNS.values())]
            for row in cell.to_dict("records")
        ]
        _print_table([settings, f"{people:,} people"], [["", *_COLUMNS], *rows])
    for name, false in fits.query("mechanism != ''").groupby("estimator", sort=False):
        counts = ", ".join(
            f"{count} {why.replace('_', ' ')}" for why, count in false["mechanism"].value_counts().items()
        )
        stdout.print(f"\nFalse discoveries of {name}: {counts}")


def _print_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Rich's tables would cut a name or a number short to fit the terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    say("", ", ".join(filter(None, heading)), *lines)


def _with_error(row: dict[str, Any], measure: str, digits: int = 2) -> str:
    if math.isnan(row[measure]):
        return "-"
    return f"{row[measure]:.{digits}f}±{row[f'{measure}_mcse']:.{digits}f}".removesuffix("±nan")
