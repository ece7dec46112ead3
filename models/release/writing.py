"""Writes a world: the release, the answer key and their sums."""

from abc import abstractmethod
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from causalworld.base.arrays import Array
from causalworld.base.errors import unknown
from causalworld.base.output import new_path
from causalworld.base.progress import Progress
from causalworld.base.threads import spare_threads
from causalworld.core.experiments.kinds import EXPERIMENTS_NOTE
from causalworld.core.noise.streams import compile_tiles
from causalworld.core.plan.claims import Truth
from causalworld.core.plan.model import Disease, users_traps
from causalworld.core.plan.roles import Visit
from causalworld.core.truth.drivers import check_stored
from causalworld.core.world import World, plan_of, simulator_of
from causalworld.formats.genotypes import WrittenDosages, write_genotypes
from causalworld.formats.recipe import Presentation, seal_recipe
from causalworld.formats.release import Release
from causalworld.formats.sealed import AnswerKey, Manifest, Suspects
from causalworld.formats.sums import file_sums, write_sums
from causalworld.formats.tables import MatrixWriter, require_space
from causalworld.models.biobank import Biobank
from causalworld.models.genetics.genome import Genome
from causalworld.models.genetics.proteome import RegionalProteome
from causalworld.models.omics import Proteome
from causalworld.models.release.assays import Assays
from causalworld.models.release.cohort import Cohort
from causalworld.models.release.declaration import DiseaseTables
from causalworld.models.release.phenotype import built_in_correlation, built_in_phenotype, is_evaluated
from causalworld.models.release.records import Codes
from causalworld.models.release.suspects import NaiveAnalyses
from causalworld.models.release.tables import (
    pedigree,
    require_readings_fit,
    targetability,
    write_small_tables,
)
from causalworld.models.trait_sites import MOST_SDS

_PEOPLE_AT_ONCE = 8192
_CELLS_AT_ONCE = 2**25
_PEOPLE_A_SCAN = 25  # a scan takes about as long as this many people's assays


class SavedModel(Disease):
    """A model whose worlds can be saved, and are checked when they are loaded."""

    liabilities: ClassVar[tuple[str, ...]] = ("liability",)
    imaging_modes: ClassVar[tuple[str, ...]] = ("none", "measurements")

    @abstractmethod
    def bytes_per_person(self, imaging: str) -> float: ...

    @abstractmethod
    def write_release(
        self, release: Path, world: World, presentation: Presentation, aside: Executor, progress: Progress
    ) -> Callable[[], AnswerKey]:
        """Returns what gives the key, whose work may still be going on `aside`."""

    def save(self, world: World, path: Path, **options: Any) -> None:
        progress, presentation = options.pop("progress"), Presentation(**options)
        if presentation.imaging not in self.imaging_modes:
            raise unknown("imaging", presentation.imaging, self.imaging_modes)
        require_readings_fit(world)
        # BLAS's own threads would only spin against those that are busy here.
        with new_path(path, public=True) as folder, threadpool_limits(1, "blas"), spare_threads(1) as aside:
            release = folder / "release"
            release.mkdir(parents=True)
            require_space(release, presentation.participants * self.bytes_per_person(presentation.imaging))
            answer_key = self.write_release(release, world, presentation, aside, progress)
            sums = file_sums(folder, ["release"])
            (folder / "sealed").mkdir(mode=0o700)
            seal_recipe(folder, world, presentation)
            answer_key().write(folder)
            write_sums(folder, sums)

    def check_truth(self, world: World, stored: Truth) -> None:
        check_stored(simulator_of(world), stored)

    def at_a_bound(self, sites: Mapping[str, Array], visit: Visit) -> Array:
        """Who has a readout at this visit that is held at a bound, and may have been stored without one."""
        return np.asarray(False)


class ReleasedBiobank(Biobank, SavedModel):
    """A biobank that can be saved. A disease adds to its equations the codes and tables that show it."""

    tables: ClassVar[DiseaseTables]

    @abstractmethod
    def codes(self, facts: Mapping[str, Any]) -> Codes:
        """The diagnoses and drugs that the disease leaves in the records."""

    @abstractmethod
    def organ_tables(self, cohort: Cohort, imaging: str) -> dict[str, pd.DataFrame]:
        """The routine tests, the examination at both visits and any other table, by name."""

    def write_images(self, release: Path, cohort: Cohort, after_each: Callable[[], None]) -> pd.DataFrame:
        """For a disease with pixels. Returns what `DiseaseTables.read_scans` would measure at the first visit.

        `after_each` is called for each scan of the imaged and of those who returned.
        """
        raise NotImplementedError

    def at_a_bound(self, sites: Mapping[str, Array], visit: Visit) -> Array:
        return np.asarray(np.any([np.abs(sites[trait]) > MOST_SDS for trait in visit.traits], axis=0))

    def bytes_per_person(self, imaging: str) -> float:
        return 4.2 * (self.proteins * (2 + self.participation.share) + self.omics.metabolites) + self.variants

    def write_release(
        self, release: Path, world: World, presentation: Presentation, aside: Executor, progress: Progress
    ) -> Callable[[], AnswerKey]:
        proteome, has_pixels = (
            cast(Proteome, plan_of(world).layout.proteome),
            presentation.imaging == "pixels",
        )
        if self.frontier:
            (release / EXPERIMENTS_NOTE).write_text(self.frontier.trials.note, encoding="utf-8")
        aside.submit(compile_tiles)
        proteome.genome.prepare(aside)
        cohort = Cohort.of(world, presentation.participants)
        returned = len(cohort.having("returned"))
        scans = len(cohort.having("imaged")) + returned if has_pixels else 0
        advance = _counter(progress, len(cohort) // 2 + len(cohort) + returned + _PEOPLE_A_SCAN * scans)
        # In the frontier tier a surrogate looks like any other protein.
        marked = () if self.frontier else world.truth.surrogates
        measured = (
            self.write_images(release, cohort, partial(advance, _PEOPLE_A_SCAN)) if has_pixels else None
        )

        def write_tables() -> None:
            others = {"targetability": targetability(world.proteins, marked, cohort.streams)}
            if self.siblings:
                others["pedigree"] = pedigree(cohort, self.siblings)
            if isinstance(proteome, RegionalProteome):
                others["genes"] = proteome.gene_table()
            write_small_tables(release, world, cohort, presentation, {"": self}, others)

        # What is short and mostly Python's own work goes aside, since what is long leaves the interpreter free.
        small_tables = aside.submit(write_tables)
        write_genomes(release, proteome.genome, cohort, self.siblings)
        small_tables.result()
        advance(len(cohort) // 2)
        phenotype = aside.submit(built_in_phenotype, Release(release), self.tables, measured)
        suspects = _write_assays(release, world, cohort, aside, advance)
        return lambda: _answer_key(world, cohort, phenotype.result(), suspects.result())


def _counter(progress: Progress, total: int) -> Callable[[int], None]:
    done = 0

    def advance(work: int) -> None:
        nonlocal done
        done += work
        progress(done, total)

    return advance


def write_genomes(release: Path, genome: Genome, cohort: Cohort, siblings: float = 0) -> None:
    people = pedigree(cohort, siblings).assign(male=cohort["male"])
    write_genotypes(
        release, genome.variants, people, lambda some: genome.dosages(some, cohort.people, cohort["ancestry"])
    )


def _write_assays(
    release: Path, world: World, cohort: Cohort, aside: Executor, advance: Callable[[int], None]
) -> Future[Suspects]:
    """The genotypes must have been written: they are read back, which is quicker than drawing them again."""
    disease, proteome = cast(Biobank, world.disease), cast(Proteome, plan_of(world).layout.proteome)
    assays = Assays(proteome, disease.population.centres, disease.participation.share, cohort.streams)
    size = _PEOPLE_AT_ONCE if disease.proteins * _PEOPLE_AT_ONCE <= _CELLS_AT_ONCE else _PEOPLE_AT_ONCE // 4
    places = {variant: place for place, variant in enumerate(proteome.genome.variants.id.tolist())}

    def write(
        fill: Callable[..., None], people: Cohort, visit: Visit, tables: Mapping[str, Sequence[str]]
    ) -> Iterator[Array]:
        """Yields each group's first table while it is being written."""
        with ExitStack() as files:
            bed = files.enter_context((release / "genotypes.bed").open("rb", buffering=0))
            writers = [
                files.enter_context(MatrixWriter(release / f"{name}.parquet", molecules, size))
                for name, molecules in tables.items()
            ]
            for first in range(0, len(people), size):
                group = people.take(slice(first, first + size))
                dosages = WrittenDosages(
                    bed, places, len(cohort), np.searchsorted(cohort.people, group.people)
                )
                group = replace(group, sites=ChainMap(group.sites, dosages))  # type: ignore[arg-type]
                with ExitStack() as groups:
                    matrices = [groups.enter_context(each.group(group.ids)) for each in writers]
                    fill(group, visit, *matrices)
                yield matrices[0]
                advance(len(group))

    (baseline, follow_up), analyses = world.visits, NaiveAnalyses(proteome, cohort)
    molecules = {
        "proteomics": proteome.ids,
        "transcriptomics": assays.transcripts,
        "metabolomics": assays.metabolites,
    }
    for proteins in write(assays.baseline, cohort, baseline, molecules):
        analyses.watch(proteins)
    suspects = aside.submit(analyses.suspects, world)
    for _ in write(
        assays.follow_up, cohort.having("returned"), follow_up, {"proteomics_visit2": proteome.ids}
    ):
        pass
    return suspects


def _answer_key(world: World, cohort: Cohort, phenotype: pd.Series, suspects: Suspects) -> AnswerKey:
    # Earlier releases would draw some of a user's sites otherwise.
    version = 3 if users_traps(world.traps) and not plan_of(world).is_of_format_2 else 1
    manifest = Manifest(
        **dict(world.truth), format_version=version, participants=len(cohort), proteins=len(world.proteins)
    )
    correlation = built_in_correlation(phenotype, cohort)
    return AnswerKey(manifest, cohort["liability"], is_evaluated(cohort), correlation, suspects)
