"""Gathers the sections, and fills the template."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
from threadpoolctl import threadpool_limits

from causalworld.base.errors import InputError
from causalworld.base.output import new_path
from causalworld.base.progress import Progress, unreported
from causalworld.core.plan.trap import Trap
from causalworld.core.world import World
from causalworld.formats.release import Release
from causalworld.formats.sums import require_one_world
from causalworld.identification.statement import rows_of
from causalworld.models import cardiac
from causalworld.recipes import load
from causalworld.report.associations import ANCESTRY_COMPONENTS, Associations
from causalworld.report.charts import manhattan, proteome_scan, survival_curves
from causalworld.report.cohort import summarise
from causalworld.report.figures import STYLE
from causalworld.report.heart.supplement import heart_supplement
from causalworld.report.key import Key
from causalworld.report.observed import FEWEST_PEOPLE, Observed
from causalworld.report.proteome import compare_proteome
from causalworld.report.regions import RegionalLd
from causalworld.report.roles import Role
from causalworld.report.supplement import Supplement

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("causalworld.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals.update(
    fewest_people=FEWEST_PEOPLE, ancestry_components=ANCESTRY_COMPONENTS, rows_of=rows_of
)
_STEPS = 4
# By the title of the disease. One that is not here has the frame alone.
_SUPPLEMENTS = {cardiac.tables.title: heart_supplement}


def write_report(
    world: str | Path,
    out: str | Path,
    *,
    release_only: bool = False,
    traps: Iterable[type[Trap]] = (),
    progress: Progress = unreported,
) -> None:
    """Write one self-contained HTML page about a world.

    Args:
        world: The world's folder.
        out: A file that does not exist yet.
        release_only: Whether to read `release/` alone. Otherwise the page reveals the answer key.
        traps: The classes of its traps that are neither built in nor installed.
        progress: Called with the steps done and their total.
    """
    folder, release = Path(world), Release(world)
    if not release_only and not (folder / "sealed").is_dir():
        raise InputError(f"{folder} has no sealed/, so no key to show; use --release-only")
    if not release_only:
        require_one_world(folder)
    # One thread, or the scans' last bits, and so the page, would depend on the number of cores.
    with (
        new_path(out, public=release_only) as draft,
        matplotlib.style.context(["default", STYLE]),
        threadpool_limits(1, "blas"),
    ):
        progress(0, _STEPS)
        sections = _sections(folder, release, None if release_only else load(folder, traps), progress)
        page = TEMPLATES.get_template("page.html.jinja").render(sections)
        draft.write_text(page, encoding="utf-8", errors="replace")


def _sections(folder: Path, release: Release, world: World | None, progress: Progress) -> dict[str, Any]:
    diseases = Observed.each(release)
    observed, alone = diseases[0], len(diseases) == 1
    progress(1, _STEPS)
    # The scans of the genome and the proteome trace and draw nothing, so they can run on another core.
    with ThreadPoolExecutor(1) as worker:
        scanning = worker.map(Associations.of, diseases)
        key = Key.of(world, folder) if world else None
        progress(2, _STEPS)
        add = _SUPPLEMENTS.get(observed.tables.title)
        # A world of two diseases draws no images, and its genes lie in no dense regions.
        supplement = add(observed, world if alone else None) if add else Supplement()
        found = list(scanning)
    regions = RegionalLd.of(release) if alone else None
    progress(3, _STEPS)
    sections = {
        "key": key,
        "observed": observed,
        "subject": " and ".join(each.tables.title for each in diseases),
        "cohort": summarise(diseases),
        "supplement": supplement,
        "scans": [
            _scans(each, found[place], key.marks(place) if key else [], alone)
            for place, each in enumerate(diseases)
            if each.has_phenotype
        ],
        "regions": regions,
        "realism": [
            *supplement.realism,
            *compare_proteome(observed, found[0].has_cis_pqtl),
            *(regions.realism if regions else ()),
        ],
    }
    progress(_STEPS, _STEPS)
    return sections


def _scans(observed: Observed, found: Associations, roles: Sequence[Role], alone: bool) -> dict[str, Any]:
    """What is shown of one disease's built-in phenotype."""
    return {
        "of": "" if alone else f": {observed.tables.title}",
        "people": len(observed.phenotype),
        "manhattan": manhattan(found.variant_z, observed.release.variants(), roles),
        "proteome": proteome_scan(found.protein_z, roles),
        "survival": survival_curves(observed),
    }
