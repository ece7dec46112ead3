"""`causalworld study`: estimators against the truth."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from causalworld.base.errors import InputError
from causalworld.cli import studies
from causalworld.cli.terminal import JsonFlag, NewFolder, given, listed, print_json, progress, stderr, stdout

if TYPE_CHECKING:
    import pandas as pd

    from causalworld.core.plan.model import Model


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
    participants: studies.Sizes = "10000",
    replicates: Annotated[
        int | None, Option(help="Cohorts from each world. Default: 200, or 1 with --worlds.")
    ] = None,
    seed: studies.Seed = 0,
    recipe: Annotated[Path | None, Option(help="The model, as for `generate`. Default: one driver.")] = None,
    instruments: Annotated[int, Option(help="Further instruments for each protein with a role.")] = 6,
    among: Annotated[
        Literal["everyone", "selected"] | None, Option(help="Who has the outcome. Default: as the trap asks.")
    ] = None,
    oracle: Annotated[bool, Option("--oracle", help="Hand over what certificates count as known.")] = False,
    workers: studies.Workers = None,
    scheduler: studies.Cluster = None,
    export: Annotated[bool, Option("--export", help="Only write the datasets, to fit elsewhere.")] = False,
    proteome: Annotated[bool, Option("--proteome", help="Export other proteins and components too.")] = False,
    score: Annotated[
        tuple[Path, Path] | None, Option(metavar="DATASETS CSV", help="Only score estimates made elsewhere.")
    ] = None,
    as_json: JsonFlag = False,
    worlds: studies.Worlds = 1,
    grid: studies.GridEntries = None,
    model: studies.OwnModel = None,
) -> None:
    """Compare estimators with the truth. If it is killed, run it again and it goes on."""
    from causalworld import estimators as library

    studies.check_flags(out, model, recipe)
    if score and export:
        raise InputError("give --export or --score, not both")
    if proteome and not export:
        raise InputError("--proteome is for --export; here each estimator gets what it reads")
    if score:
        _show(studies.save(out, library.score_estimates(*score), {}), as_json)
        return
    found = [each if isinstance(each, list | tuple) else [each] for each in map(studies.named, listed(traps))]
    # Study reads these from text.
    lists: dict[str, Any] = {
        "estimators": studies.by_label(
            _installed() if estimators.casefold() == "all" else listed(estimators)
        ),
        "traps": [trap for each in found for trap in each],
        "strengths": () if strengths is None else listed(strengths),
        "participants": listed(participants),
        "grid": studies.read_grid(grid),
        "model": studies.named(model) if model else _model(recipe, instruments),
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
    _show(studies.run_into(out, study, workers=workers, scheduler=scheduler), as_json)


def _installed() -> list[str]:
    from causalworld.estimators import BUILT_IN, extras

    try:
        extras.require_torch("latent_confounder")
    except InputError as absent:
        stderr.print(f"Leaving one out: {absent}")
        return [name for name in BUILT_IN if name != "latent_confounder"]
    return list(BUILT_IN)


def _model(path: Path | None, instruments: int) -> "Model":
    from causalworld.core.plan.model import compose
    from causalworld.estimators import ManyInstruments
    from causalworld.formats.recipe import Recipe
    from causalworld.recipes import read_recipe

    recipe = read_recipe(path) if path else Recipe(model={"drivers": 1})
    # Traps that a recipe names are in every world of the study. Left unsaid, there are none.
    named = recipe.traps if "traps" in recipe.model_fields_set else "none"
    model = studies.model_of(recipe.replace(traps=named))
    return compose(model, ManyInstruments(count=instruments)) if instruments else model


def _show(summary: "pd.DataFrame", as_json: bool) -> None:
    from causalworld.estimators.studies.summary import CELL, OFF_TARGET, changes_sign

    if as_json:
        studies.print_summary(summary)
        return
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
            measures = ["-" if no_fit == 1 else studies.with_error(row, *each) for each in digits]
            rows.append([name, truth, *measures, f"{no_fit:.2f}"])
        title = trap if trap == "none" else f"{trap} at {strength:g}"
        studies.print_table([title, settings, f"{people:,} people"], rows)
    if not summary["on_target"].all():
        stdout.print(f"\n{OFF_TARGET}")
