"""`study` and `discover`: estimators, and screens of the whole proteome, against the truth."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from causalworld.base.errors import InputError
from causalworld.cli.terminal import JsonFlag, NewFolder, given, listed, print_json, progress, stdout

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


def _check_flags(out: Path, model: str | None, recipe: Path | None) -> None:
    if out.exists():  # Said now, and not after hours of fitting.
        raise InputError(f"{out} already exists; choose another name, or remove it first")
    if model and recipe:
        raise InputError("give --model or --recipe, not both")


def study(
    out: NewFolder,
    estimators: Annotated[
        str, Option(help="all, or a list of built-in names and FILE.py:FUNCTION.")
    ] = "association,covariate_adjustment,wald_ratio",
    traps: Annotated[
        str,
        Option(help="all, or a list such as none,T1,T7. FILE.py:NAME is a trap, an Ask or a list of them."),
    ] = "none",
    strengths: Annotated[str | None, Option(help="A list such as 0,0.5,1. Default: each trap's own.")] = None,
    participants: Sizes = "10000",
    replicates: Annotated[
        int | None, Option(help="Cohorts from each world. Default: 200, or 1 with --worlds.")
    ] = None,
    seed: Seed = 0,
    recipe: Annotated[Path | None, Option(help="The model, as for `generate`. Default: one driver.")] = None,
    instruments: Annotated[int, Option(help="Further instruments for each protein with a role.")] = 6,
    among: Annotated[
        Literal["everyone", "selected"] | None, Option(help="Who has the outcome. Default: as the trap asks.")
    ] = None,
    oracle: Annotated[bool, Option("--oracle", help="Hand over what certificates count as known.")] = False,
    workers: Workers = None,
    scheduler: Cluster = None,
    export: Annotated[bool, Option("--export", help="Only write the datasets, to fit elsewhere.")] = False,
    proteome: Annotated[bool, Option("--proteome", help="Export other proteins and components too.")] = False,
    score: Annotated[
        tuple[Path, Path] | None, Option(metavar="DATASETS CSV", help="Only score estimates made elsewhere.")
    ] = None,
    as_json: JsonFlag = False,
    worlds: Worlds = 1,
    grid: GridEntries = None,
    model: OwnModel = None,
) -> None:
    """Compare estimators with the truth. If it is killed, run it again and it goes on."""
    _check_flags(out, model, recipe)
    if score and export:
        raise InputError("give --export or --score, not both")
    if proteome and not export:
        raise InputError("--proteome is for --export; here each estimator gets what it reads")
    from causalworld import estimators as library
    from causalworld.cli import studies

    show = studies.print_summary if as_json else studies.print_study
    if score:
        show(studies.save(out, library.score_estimates(*score), {}))
        return
    found = [each if isinstance(each, list | tuple) else [each] for each in map(studies.named, listed(traps))]
    # Study reads these from text.
    lists: dict[str, Any] = {
        "estimators": studies.by_label(
            studies.installed() if estimators.casefold() == "all" else listed(estimators)
        ),
        "traps": [trap for each in found for trap in each],
        "strengths": () if strengths is None else listed(strengths),
        "participants": listed(participants),
        "grid": studies.read_grid(grid),
        "model": studies.named(model) if model else studies.model_to_study(recipe, instruments),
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
    show(studies.run_into(out, study, workers=workers, scheduler=scheduler))


def discover(
    out: NewFolder,
    methods: Annotated[
        str, Option(help="A list of built-in names and FILE.py:FUNCTION.")
    ] = "association,cis_mr,cis_mr_coloc",
    recipe: Annotated[Path | None, Option(help="The model and its traps, as for `generate`.")] = None,
    traps: Annotated[
        str | None, Option(help="all, none or a list such as T1,T7: all are in each world.")
    ] = None,
    model: OwnModel = None,
    participants: Sizes = "10000",
    worlds: Worlds = 20,
    seed: Seed = 0,
    grid: GridEntries = None,
    fdr: Annotated[float, Option(help="The level at which p-values become discoveries.")] = 0.05,
    workers: Workers = None,
    scheduler: Cluster = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure how well methods find the causal proteins. If it is killed, run it again and it goes on."""
    from causalworld.cli import studies
    from causalworld.estimators import DiscoveryStudy, read_fits
    from causalworld.formats.recipe import Recipe
    from causalworld.recipes import read_recipe

    _check_flags(out, model, recipe)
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
    else:
        studies.print_discoveries(summary, read_fits(out))
