"""Writes a network world. Its assays are one site of the program, so the release is what the program draws."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from causalworld.base.arrays import Array
from causalworld.base.progress import Progress
from causalworld.core.experiments.kinds import EXPERIMENTS_NOTE
from causalworld.core.world import World, plan_of, simulator_of
from causalworld.formats.recipe import Presentation
from causalworld.formats.release import Release
from causalworld.formats.sealed import AnswerKey, Manifest
from causalworld.formats.tables import MatrixWriter
from causalworld.models.genetics.genes import gene_table
from causalworld.models.heart.disease import Cardiac
from causalworld.models.network.equations import Proteins
from causalworld.models.network.experiments import NOTE
from causalworld.models.release.cohort import Cohort
from causalworld.models.release.phenotype import built_in_correlation, built_in_phenotype, is_evaluated
from causalworld.models.release.tables import write_small_tables
from causalworld.models.release.writing import write_genomes
from causalworld.models.renal.disease import Kidney

_ORGANS = {"heart.": Cardiac(real_anatomy=False), "kidney.": Kidney()}
_PEOPLE_AT_ONCE = 8192
_ASSAY_NOTE = """\
`proteomics` has a column for each protein, in relative units with a mean near 0 and an SD near 1. A value under an
assay's limit of detection is given as that limit. `genes` says where each protein's gene lies."""


def write_release(
    release: Path, world: World, presentation: Presentation, aside: Executor, progress: Progress
) -> Callable[[], AnswerKey]:
    plan, count = plan_of(world), presentation.participants
    network = cast(Proteins, plan.layout.proteome).network
    (release / EXPERIMENTS_NOTE).write_text(NOTE, encoding="utf-8")
    cohort = Cohort.of(world, count, ["ancestry", "male"])
    genomes = aside.submit(write_genomes, release, network.genome, cohort)
    parts = []
    for part in _write_assays(release, world, cohort.ids, cohort.people):
        parts.append(part)
        progress(min(len(parts) * _PEOPLE_AT_ONCE, count), count)
    cohort = replace(
        cohort, sites={site: np.concatenate([part[site] for part in parts]) for site in parts[0]}
    )
    genes, nodes = network.genes, network.node_of
    table = gene_table(world.proteins, network.genome, genes.variants[nodes, 0], genes.position[nodes])
    write_small_tables(release, world, cohort, presentation, _ORGANS, {"genes": table}, _ASSAY_NOTE)
    key = _answer_key(Release(release), world, cohort)
    genomes.result()
    return lambda: key


def _write_assays(release: Path, world: World, ids: pd.Index, people: Array) -> Iterator[dict[str, Array]]:
    """Yields the sites that the small tables need, for each group of people."""
    simulator, plan = simulator_of(world), plan_of(world)
    sites = [site for site in world.sites if not simulator.site(site).shape and site not in plan.private]
    sites = list(dict.fromkeys([*sites, *plan.tabulated, "assays"]))
    with MatrixWriter(release / "proteomics.parquet", world.proteins, _PEOPLE_AT_ONCE) as writer:
        for first in range(0, len(people), _PEOPLE_AT_ONCE):
            group = people[first : first + _PEOPLE_AT_ONCE]
            drawn = world.draw(int(group[-1] - group[0]) + 1, start=int(group[0]), sites=sites)
            if world.enrolment:
                drawn = {site: values[group - group[0]] for site, values in drawn.items()}
            assays = drawn.pop("assays")
            with writer.group(ids[first : first + _PEOPLE_AT_ONCE]) as matrix:
                # In strips, which stay in the processor's cache.
                for left in range(0, len(group), 128):
                    matrix[:, left : left + 128] = assays[left : left + 128].T
            yield drawn


def _answer_key(release: Release, world: World, cohort: Cohort) -> AnswerKey:
    manifest = Manifest(
        **dict(world.truth), format_version=3, participants=len(cohort), proteins=len(world.proteins)
    )
    correlations = tuple(
        built_in_correlation(built_in_phenotype(release, organ.tables), cohort, f"{prefix}liability")
        for prefix, organ in _ORGANS.items()
    )
    liabilities = np.column_stack([cohort[f"{prefix}liability"] for prefix in _ORGANS])
    return AnswerKey(manifest, liabilities, is_evaluated(cohort), correlations)
