"""`causalworld study`: estimators against the truth."""

import math
import runpy
import shutil
import tomllib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from rich.table import Table
from typer import Option

from causalworld.cli.terminal import JsonFlag, NewFolder, given, listed, print_json, progress, stderr, stdout
from causalworld.core.errors import InputError
from causalworld.core.output import new_path

if TYPE_CHECKING:
    import pandas as pd

    from causalworld.core.model import Model


def command(
    out: NewFolder,
    estimators: Annotated[
        str, Option(help="all, or a list of built-in names and FILE.py:FUNCTION.")
    ] = "association,covariate_adjustment,wald_ratio",
    traps: Annotated[
        str,
        Option(help="all, or a list such as none,T1,T7. FILE.py:NAME is a trap, an Ask or a list of them."),
    ] = "none",
    strengths: Annotated[str | None, Option(help="A list such as 0,0.5,1. Default: each trap's own.")] = None,
    participants: Annotated[str, Option(help="A list such as 2000,10000.")] = "10000",
    replicates: Annotated[
        int | None, Option(help="Cohorts from each world. Default: 200, or 1 with --worlds.")
    ] = None,
    seed: Annotated[int, Option(help="Fixes the worlds.")] = 0,
    recipe: Annotated[Path | None, Option(help="The model, as for `generate`. Default: one driver.")] = None,
    instruments: Annotated[int, Option(help="Further instruments for each protein with a role.")] = 6,
    among: Annotated[
        Literal["everyone", "selected"] | None, Option(help="Who has the outcome. Default: as the trap asks.")
    ] = None,
    oracle: Annotated[bool, Option("--oracle", help="Hand over what certificates count as known.")] = False,
    workers: Annotated[int | None, Option(help="Local processes. Default: one a core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    export: Annotated[bool, Option("--export", help="Only write the datasets, to fit elsewhere.")] = False,
    proteome: Annotated[bool, Option("--proteome", help="Export other proteins and components too.")] = False,
    score: Annotated[
        tuple[Path, Path] | None, Option(metavar="DATASETS CSV", help="Only score estimates made elsewhere.")
    ] = None,
    as_json: JsonFlag = False,
    worlds: Annotated[int, Option(help="How many times to draw the model's parameters.")] = 1,
    grid: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUES", help="Such as model.drivers=1,3. Repeat it for more keys."),
    ] = None,
    model: Annotated[str | None, Option(metavar="FILE.py:NAME", help="A model of your own.")] = None,
) -> None:
    """Compare estimators with the truth. If it is killed, run it again and it goes on."""
    from causalworld import estimators as library
    from causalworld.estimators.studies.choices import refuse_repeats
    from causalworld.estimators.studies.stored import design_of

    if out.exists():  # Said now, and not after hours of fitting.
        raise InputError(f"{out} already exists; choose another name, or remove it first")
    if score and export:
        raise InputError("give --export or --score, not both")
    if proteome and not export:
        raise InputError("--proteome is for --export; here each estimator gets what it reads")
    if model and recipe:
        raise InputError("give --model or --recipe, not both")
    if score:
        _show(_save(out, library.score_estimates(*score), {}), as_json)
        return
    names = _installed() if estimators.casefold() == "all" else listed(estimators)
    labels = [name.rpartition(":")[2] for name in names]
    refuse_repeats("estimator", labels)
    # Study reads these from text.
    lists: dict[str, Any] = {
        "estimators": dict(zip(labels, map(_named, names), strict=True)),
        "traps": [
            each
            for found in map(_named, listed(traps))
            for each in (found if isinstance(found, list | tuple) else [found])
        ],
        "strengths": () if strengths is None else listed(strengths),
        "participants": listed(participants),
        "grid": _grid(grid or []),
        "model": _named(model) if model else _model(recipe, instruments),
    }
    study = library.Study(
        seed=seed, among=among, oracle=oracle, worlds=worlds, **given(replicates=replicates), **lists
    )
    if export:
        with progress("Writing") as advance:
            study.export(out, proteome=proteome, progress=advance)
        if as_json:
            print_json({"path": str(out)})
        else:
            stdout.print(f"Wrote the datasets to {out / 'data'}. Score your estimates with --score.")
        return
    journal = out.with_name(f"{out.name}.unfinished")
    with progress("Fitting") as advance:
        fits = study.fits(journal, workers=workers, scheduler=scheduler, progress=advance)
    summary = _save(out, fits, design_of(study))
    shutil.rmtree(journal)
    _show(summary, as_json)


def _installed() -> list[str]:
    from causalworld.estimators import BUILT_IN, extras

    try:
        extras.require_torch("latent_confounder")
    except InputError as absent:
        stderr.print(f"Leaving one out: {absent}")
        return [name for name in BUILT_IN if name != "latent_confounder"]
    return list(BUILT_IN)


def _named(name: str) -> Any:
    """What FILE.py:NAME stands for. Any other name is a built-in one."""
    file, _, variable = name.rpartition(":")
    if not file:
        return name
    if variable not in (found := _run(file)):
        raise InputError(f"{file} has nothing called {variable!r}")
    return found[variable]


@cache
def _run(file: str) -> dict[str, Any]:
    try:
        return runpy.run_path(file)
    except Exception as error:
        raise InputError(f"cannot run {file}: {type(error).__name__}: {error}") from None


def _grid(entries: list[str]) -> dict[str, list[Any]] | None:
    """Values are written as in a recipe, but words need no quotes."""
    grid: dict[str, list[Any]] = {}
    for entry in entries:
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


def _model(path: Path | None, instruments: int) -> "Model":
    from causalworld.core.model import compose
    from causalworld.core.world import plan_of
    from causalworld.estimators import ManyInstruments
    from causalworld.formats.recipe import Recipe
    from causalworld.recipes import build, read_recipe

    recipe = read_recipe(path) if path else Recipe(model={"drivers": 1})
    # Traps that a recipe names are in every world of the study. Left unsaid, there are none.
    named = recipe.traps if "traps" in recipe.model_fields_set else "none"
    model = plan_of(build(recipe.replace(traps=named, seed=0))).model
    return compose(model, ManyInstruments(count=instruments)) if instruments else model


def _save(out: Path, fits: "pd.DataFrame", design: dict[str, Any]) -> "pd.DataFrame":
    from causalworld.estimators import curves, heat_map, summarise
    from causalworld.estimators.studies.stored import RESULTS, write_design

    summary = summarise(fits)
    with new_path(out) as draft:
        write_design(draft, design)
        fits.to_parquet(draft / RESULTS)
        # So that a spreadsheet reads a user's names as text, and never as a formula.
        summary.replace(r"^(?=[=+\-@\t\r])", "'", regex=True).to_csv(draft / "summary.csv", index=False)
        heat_map(summary).savefig(draft / "coverage.png", dpi=150)
        curves(summary).savefig(draft / "bias.png", dpi=150)
    for name, failed in fits[fits["status"] == "failed"].groupby("estimator", sort=False):
        stderr.print(f"{name} failed {len(failed)} times, first with: {failed['message'].iloc[0]}")
    return summary


def _show(summary: "pd.DataFrame", as_json: bool) -> None:
    if as_json:
        print_json(summary.astype(object).where(summary.notna(), None).to_dict("records"))
        return
    from causalworld.estimators.studies.summary import CELL, OFF_TARGET

    for (trap, strength, people, settings), cell in summary.groupby(CELL, sort=False):
        heading = [trap if trap == "none" else f"{trap} at {strength:g}", settings, f"{people:,} people"]
        stdout.print(f"\n{', '.join(filter(None, heading))}")
        table = Table("", "Truth", "Bias", "Coverage", "Rejects 0", "No fit", box=None, pad_edge=False)
        for row in cell.to_dict("records"):
            rejects = "power" if row["truth"] else "false_discoveries"
            table.add_row(
                row["estimator"] + " (oracle)" * row["oracle"] + " †" * (not row["on_target"]),
                f"{row['truth']:.3f}".replace("nan", "-"),
                *(
                    _with_error(row, name, digits)
                    for name, digits in [("bias", 3), ("coverage", 2), (rejects, 2)]
                ),
                f"{row['failures'] + row['not_applicable']:.2f}",
            )
        stdout.print(table)
    if not summary["on_target"].all():
        stdout.print(f"\n{OFF_TARGET}")


def _with_error(row: dict[str, Any], measure: str, digits: int) -> str:
    if math.isnan(row[measure]) or row["failures"] + row["not_applicable"] == 1:
        return "-"
    return f"{row[measure]:.{digits}f}±{row[f'{measure}_mcse']:.{digits}f}"
