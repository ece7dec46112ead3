"""Writes a world: the release, the answer key and their sums."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar, Protocol, cast

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from causalworld.core.errors import unknown
from causalworld.core.experiments import EXPERIMENTS_NOTE
from causalworld.core.output import new_path
from causalworld.core.progress import Progress, unreported
from causalworld.core.roles import Visit
from causalworld.core.streams import Array
from causalworld.core.world import World, plan_of
from causalworld.formats.genotypes import write_genotypes
from causalworld.formats.recipe import Presentation, seal_recipe
from causalworld.formats.release import Release
from causalworld.formats.sealed import AnswerKey, Manifest, Suspects
from causalworld.formats.sums import write_sums
from causalworld.formats.tables import MatrixWriter, require_space
from causalworld.models.biobank import Biobank
from causalworld.models.genetics.genome import Genome
from causalworld.models.omics import Proteome
from causalworld.models.release.assays import Assays
from causalworld.models.release.cohort import Cohort
from causalworld.models.release.declaration import DiseaseTables
from causalworld.models.release.pedigree import pedigree
from causalworld.models.release.phenotype import built_in_phenotype
from causalworld.models.release.records import Codes, record_tables
from causalworld.models.release.suspects import NaiveAnalyses
from causalworld.models.release.tables import targetability, write_small_tables

_EVALUATED_SHARE = 0.2
_PEOPLE_AT_ONCE = 8192
_CELLS_AT_ONCE = 2**25
_CALLS_AT_ONCE = 2**27
_PEOPLE_A_SCAN = 25  # a scan takes about as long as this many people's assays


class ReleasedBiobank(Biobank):
    """A biobank that can be saved. A disease adds to its equations the codes and tables that show it."""

    tables: ClassVar[DiseaseTables]
    imaging_modes: ClassVar[tuple[str, ...]] = ("none", "measurements")

    @abstractmethod
    def codes(self, facts: Mapping[str, Any]) -> Codes:
        """The diagnoses and drugs that the disease leaves in the records."""

    @abstractmethod
    def organ_tables(self, cohort: Cohort, imaging: str) -> dict[str, pd.DataFrame]:
        """The routine tests, the examination at both visits and any other table, by name."""

    def save(self, world: World, path: Path, **options: Any) -> None:
        _write_world(world, self, path, **options)


class HasPixels(Protocol):
    """A disease with "pixels" among its imaging modes."""

    def bytes_per_scan(self) -> int: ...

    def write_images(self, release: Path, cohort: Cohort) -> Iterator[None]:
        """Write every image, and yield after each scan of the imaged and of those who returned."""


def _write_world(
    world: World, disease: ReleasedBiobank, path: Path, progress: Progress = unreported, **options: Any
) -> None:
    presentation = Presentation(**options)
    if presentation.imaging not in disease.imaging_modes:
        raise unknown("imaging", presentation.imaging, disease.imaging_modes)
    proteome = cast(Proteome, plan_of(world).layout.proteome)
    scanner = cast(HasPixels, disease) if presentation.imaging == "pixels" else None
    # BLAS's own threads would only spin against the two that are busy here.
    with new_path(path) as folder, threadpool_limits(1, "blas"):
        release = folder / "release"
        release.mkdir(parents=True)
        require_space(release, presentation.participants * _bytes_per_person(disease, scanner))
        if disease.frontier:
            (release / EXPERIMENTS_NOTE).write_text(disease.frontier.trials.note, encoding="utf-8")
        cohort = Cohort.of(world, presentation.participants)
        returned = len(cohort.having("returned"))
        scans = len(cohort.having("imaged")) + returned if scanner else 0
        advance = _counter(progress, len(cohort) + returned + _PEOPLE_A_SCAN * scans)
        if scanner:
            for _ in scanner.write_images(release, cohort):
                advance(_PEOPLE_A_SCAN)

        analyses, stop = NaiveAnalyses(proteome, cohort), threading.Event()
        with ThreadPoolExecutor(1) as worker:
            calls = _calls(proteome.genome, cohort, stop)
            people = pedigree(cohort, disease.siblings).assign(male=cohort["male"])
            genotypes = worker.submit(write_genotypes, release, proteome.genome.variants, people, calls)
            try:
                tables = _tables_of(disease, world, cohort, presentation.imaging)
                write_small_tables(release, world, cohort, tables, disease.tables.fields, presentation.messy)
                _write_assays(release, world, disease, proteome, cohort, analyses, advance)
                genotypes.result()
            finally:
                stop.set()
        phenotype = built_in_phenotype(Release(release), disease.tables)
        _answer_key(world, cohort, phenotype, analyses.suspects(world)).write(folder)
        seal_recipe(folder, world, presentation)
        write_sums(folder)


def _tables_of(
    disease: ReleasedBiobank, world: World, cohort: Cohort, imaging: str
) -> dict[str, pd.DataFrame]:
    plan = plan_of(world)
    # In the frontier tier a surrogate looks like any other protein.
    marked = () if disease.frontier else world.truth.surrogates
    return {
        **record_tables(cohort, disease.codes(plan.layout.facts), disease.tables.events),
        **disease.organ_tables(cohort, imaging),
        "targetability": targetability(world.proteins, marked, plan.streams),
        **({"pedigree": pedigree(cohort, disease.siblings)} if disease.siblings else {}),
    }


def _counter(progress: Progress, total: int) -> Callable[[int], None]:
    done = 0

    def advance(work: int) -> None:
        nonlocal done
        done += work
        progress(done, total)

    return advance


def _bytes_per_person(disease: ReleasedBiobank, scanner: HasPixels | None) -> float:
    assays = disease.proteins * (2 + disease.participation.share) + disease.omics.metabolites
    images = 2 * disease.participation.share * scanner.bytes_per_scan() if scanner else 0
    return 4.2 * assays + disease.variants + images


def _calls(genome: Genome, cohort: Cohort, stop: threading.Event) -> Iterator[Array]:
    variants = np.arange(len(genome.variants.id))
    step = max(1, min(256, _CALLS_AT_ONCE // len(cohort)))
    for first in variants[::step]:
        if not stop.is_set():
            yield genome.dosages(variants[first : first + step], cohort.people, cohort["ancestry"])


def _write_assays(
    release: Path,
    world: World,
    disease: ReleasedBiobank,
    proteome: Proteome,
    cohort: Cohort,
    analyses: NaiveAnalyses,
    advance: Callable[[int], None],
) -> None:
    assays = Assays(proteome, disease.population.centres, disease.participation.share, plan_of(world).streams)
    size = _PEOPLE_AT_ONCE if disease.proteins * _PEOPLE_AT_ONCE <= _CELLS_AT_ONCE else _PEOPLE_AT_ONCE // 4

    def write(fill: Callable[..., None], people: Cohort, visit: Visit, **tables: Sequence[str]) -> None:
        with ExitStack() as files:
            writers = [
                files.enter_context(MatrixWriter(release / f"{name}.parquet", molecules, size))
                for name, molecules in tables.items()
            ]
            for first in range(0, len(people), size):
                group = people.take(slice(first, first + size))
                with ExitStack() as matrices:
                    fill(group, visit, *(matrices.enter_context(each.group(group.ids)) for each in writers))
                advance(len(group))

    def fill_baseline(group: Cohort, visit: Visit, proteins: Array, *others: Array) -> None:
        assays.baseline(group, visit, proteins, *others)
        analyses.watch(proteins)

    baseline, follow_up = world.visits
    write(
        fill_baseline,
        cohort,
        baseline,
        proteomics=proteome.ids,
        transcriptomics=assays.transcripts,
        metabolomics=assays.metabolites,
    )
    write(assays.follow_up, cohort.having("returned"), follow_up, proteomics_visit2=proteome.ids)


def _answer_key(world: World, cohort: Cohort, phenotype: pd.Series, suspects: Suspects) -> AnswerKey:
    evaluated = cohort.uniform("evaluated") < _EVALUATED_SHARE
    liability = pd.Series(cohort["liability"], cohort.ids)[evaluated]
    both = pd.concat([phenotype, liability], axis="columns", join="inner")
    correlation = abs(both.corr(min_periods=3).iloc[0, 1])
    manifest = Manifest(**dict(world.truth), participants=len(cohort), proteins=len(world.proteins))
    return AnswerKey(
        manifest,
        cohort["liability"],
        evaluated,
        None if np.isnan(correlation) else float(correlation),
        suspects,
    )
