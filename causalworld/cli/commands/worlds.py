"""The commands that write a world, or read one."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from causalworld.base.errors import InputError
from causalworld.cli.terminal import (
    JsonFlag,
    NewFolder,
    Page,
    Rubric,
    WorldFolder,
    given,
    listed,
    print_json,
    progress,
    say,
    stdout,
    warn,
)


def generate(
    out: NewFolder,
    seed: Annotated[int | None, Option(help="Default: 128 random bits, kept only in sealed/.")] = None,
    participants: Annotated[int | None, Option(help="Default: 54,000.")] = None,
    proteins: Annotated[int | None, Option(help="Default: 2,941.")] = None,
    variants: Annotated[int | None, Option(help="Default: 8,192.")] = None,
    drivers: Annotated[
        int | None, Option(help="The ordinary ones; each pair adds one. Default: 2 to 4.")
    ] = None,
    traps: Annotated[str | None, Option(help="all (the default), none, or a list such as T1,T4.")] = None,
    archetype: Annotated[
        str | None, Option(help="dcm, hcm, ischemic or hfpef. Default: the seed picks.")
    ] = None,
    tier: Annotated[
        str | None, Option(help="standard (the default), hard, expert, frontier or network.")
    ] = None,
    null: Annotated[bool | None, Option("--null", help="No protein drives the disease.")] = None,
    messy: Annotated[
        bool | None, Option("--messy", help="Sentinel codes, gaps, repeated and coarse diagnoses, and T9.")
    ] = None,
    imaging: Annotated[str | None, Option(help="none, measurements (the default) or pixels.")] = None,
    disease: Annotated[str | None, Option(help="cardiac (the default) or kidney.")] = None,
    haplotypes: Annotated[str | None, Option(help="A phased VCF to draw genomes from, or simulated.")] = None,
    populations: Annotated[Path | None, Option(help="A table of that VCF's samples and populations.")] = None,
    siblings: Annotated[float | None, Option(help="The share of people with a sibling. Default: 0.")] = None,
    recipe: Annotated[Path | None, Option(help="A TOML file of settings. Flags override it.")] = None,
    as_json: JsonFlag = False,
    difficulty: Annotated[
        int | None, Option(help="Sets the default sizes: 1 to 5 in the frontier tier, and 1 to 4 in network.")
    ] = None,
) -> None:
    """Write a world: release/ for the analyst, and sealed/ with the answer key."""
    from causalworld.formats.recipe import Recipe
    from causalworld.formats.sums import world_id
    from causalworld.recipes import build, preset, read_recipe

    base = read_recipe(recipe) if recipe else Recipe()
    model = given(
        proteins=proteins, variants=variants, drivers=drivers, archetype=archetype, tier=tier, null=null
    ) | given(haplotypes=haplotypes, populations=populations, siblings=siblings)
    if difficulty is not None:
        if tier == "network":
            base = base.replace(model=base.model | {"tier": tier})
        elif model.pop("tier", "frontier") != "frontier":
            raise InputError(
                f"--difficulty is for --tier frontier or network, and {tier} has none; leave one of them out"
            )
        base = preset(difficulty, base.replace(**given(disease=disease)))
    chosen = base.replace(
        model=base.model | model,
        **given(
            seed=seed, participants=participants, traps=traps, messy=messy, imaging=imaging, disease=disease
        ),
    )
    world = build(chosen)
    if not as_json and (kept := getattr(world.disease, "haplotypes", None)):
        say(kept.summary)
    with progress("Writing") as advance:
        world.save(out, progress=advance, **chosen.presentation)
    if as_json:
        print_json({"path": str(out), "id": world_id(out)})
    else:
        say(f"Wrote world {world_id(out)} to {out}. Give analysts release/ and keep sealed/.")


def verify(world: WorldFolder, as_json: JsonFlag = False) -> None:
    """Check a world's files against their sums, and name each that differs."""
    from causalworld.formats.sealed import read_manifest
    from causalworld.formats.sums import ID, differences, world_id

    found = differences(world)
    if not found:
        read_manifest(world)  # a whole world may still be of a newer format
    if as_json:
        lost_id = any(line.startswith(ID) for line in found)
        print_json({"id": None if lost_id else world_id(world), "ok": not found, "differences": found})
    elif not found:
        stdout.print(f"World {world_id(world)} is whole.")
    if found:
        warn(*(f"error: {line}" for line in found))
        raise Exit(1)


def experiment(
    world: WorldFolder,
    protein: Annotated[list[str], Option(help="Such as PROT_0123. A screen takes a list, or all.")],
    kind: Annotated[
        str, Option(help="knockdown, cell_perturbation, or the network tier's screen.")
    ] = "knockdown",
    as_json: JsonFlag = True,
) -> None:
    """Run an experiment as the organiser, with no budget, and print its payload as JSON."""
    from causalworld.recipes import load

    loaded, kind, named = load(world), kind.strip().lower(), ",".join(protein).strip().upper()
    pool = loaded.proteins if named == "ALL" else listed(named)
    print_json(loaded.experiment(kind, pool if kind == "screen" else named))


def score(
    world: WorldFolder,
    submission: Annotated[
        Path,
        # An unreadable submission is scored as invalid, not refused as a bad argument.
        Argument(metavar="SUBMISSION", readable=False, help="The analyst's JSON file."),
    ],
    audit: Annotated[
        Path | None,
        Option(metavar="LOG", help="The oracle's audit log. Under 0.9, no experiment counts without it."),
    ] = None,
    as_json: JsonFlag = False,
    rubric: Rubric = None,
) -> None:
    """Score a submission against a world's answer key."""
    from causalworld.benchmark.rubric import score
    from causalworld.cli.results import print_score

    result = score(world, submission, audit, rubric=rubric)
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        print_score(result)


def report(
    world: WorldFolder,
    out: Page = Path("report.html"),
    release_only: Annotated[
        bool, Option("--release-only", help="Read release/ alone, and leave the answer key out.")
    ] = False,
) -> None:
    """Write one HTML page about a world: cohort, scans, genetics, realism and the answer key."""
    from causalworld.report import write_report

    with progress("Reporting") as advance:
        write_report(world, out, release_only=release_only, progress=advance)
    caution = "It shows the release alone." if release_only else "It reveals the key: keep it from analysts."
    say(f"Wrote {out}. {caution}")


def export_nifti(
    world: WorldFolder,
    out: NewFolder,
    subject: Annotated[
        list[str] | None, Option(help="A subject id; give it again for more. Default: all the imaged.")
    ] = None,
    visit: Annotated[int, Option(help="1 or 2.")] = 1,
) -> None:
    """Write a release's cine stacks and T1 maps as NIfTI, with true voxel sizes."""
    from causalworld.models.heart.imaging import export_nifti

    with progress("Exporting") as advance:
        count = export_nifti(world, out, subject, visit, advance)
    say(f"Wrote the scans of {count:,} {'person' if count == 1 else 'people'} to {out}.")
