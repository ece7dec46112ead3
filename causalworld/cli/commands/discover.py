"""`causalworld discover`: screens of the whole proteome against the truth."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from causalworld.base.errors import InputError
from causalworld.cli import studies
from causalworld.cli.terminal import JsonFlag, NewFolder, given, listed, stdout

_COLUMNS = {
    "Discoveries": "discoveries",
    "False share": "false_discovery_rate",
    "Power": "power",
    "AUC": "auc",
}


def command(
    out: NewFolder,
    methods: Annotated[
        str, Option(help="A list of built-in names and FILE.py:FUNCTION.")
    ] = "association,cis_mr,cis_mr_coloc",
    recipe: Annotated[Path | None, Option(help="The model and its traps, as for `generate`.")] = None,
    traps: Annotated[
        str | None, Option(help="all, none or a list such as T1,T7: all are in each world.")
    ] = None,
    model: studies.OwnModel = None,
    participants: studies.Sizes = "10000",
    worlds: studies.Worlds = 20,
    seed: studies.Seed = 0,
    grid: studies.GridEntries = None,
    fdr: Annotated[float, Option(help="The level at which p-values become discoveries.")] = 0.05,
    workers: studies.Workers = None,
    scheduler: studies.Cluster = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure how well methods find the causal proteins. If it is killed, run it again and it goes on."""
    from causalworld.estimators import DiscoveryStudy, read_fits
    from causalworld.formats.recipe import Recipe
    from causalworld.recipes import read_recipe

    studies.check_flags(out, model, recipe)
    if model and traps:
        raise InputError("--traps is for a recipe; compose a model of your own with its traps")
    described = (read_recipe(recipe) if recipe else Recipe()).replace(**given(traps=traps))
    # The study reads these from text.
    lists: dict[str, Any] = {
        "methods": studies.by_label(listed(methods)),
        "participants": listed(participants),
        "model": studies.named(model) if model else studies.model_of(described),
        "grid": studies.read_grid(grid),
    }
    study = DiscoveryStudy(worlds=worlds, seed=seed, fdr=fdr, **lists)
    summary = studies.run_into(out, study, workers=workers, scheduler=scheduler)
    if as_json:
        studies.print_summary(summary)
        return
    for (people, settings), cell in summary.groupby(["participants", "settings"], sort=False):
        rows = [
            [row["estimator"], *(studies.with_error(row, name) for name in _COLUMNS.values())]
            for row in cell.to_dict("records")
        ]
        studies.print_table([settings, f"{people:,} people"], [["", *_COLUMNS], *rows])
    for name, false in read_fits(out).query("mechanism != ''").groupby("estimator", sort=False):
        counts = ", ".join(
            f"{count} {why.replace('_', ' ')}" for why, count in false["mechanism"].value_counts().items()
        )
        stdout.print(f"\nFalse discoveries of {name}: {counts}")
