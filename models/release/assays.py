"""The wide tables: proteins, transcripts and metabolites, made a group of people at a time."""

from functools import partial

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.threads import in_order
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.roles import Visit
from causalworld.formats.ids import molecule_ids
from causalworld.models.omics import Levels, ProteinBatch, Proteome
from causalworld.models.release.cohort import Cohort

_PROTEINS_AT_ONCE = 64


class Assays:
    """Fills matrices shaped (molecules, people), with NaN for a missing value."""

    def __init__(self, proteome: Proteome, centres: int, imaged_share: float, streams: Streams) -> None:
        self._proteome, self._streams = proteome, streams
        self._batches = proteome.batches(_PROTEINS_AT_ONCE)
        self._settings = settings = proteome.settings
        proteins = len(proteome.ids)
        self.transcripts = molecule_ids(proteins, "TRANS")
        self.metabolites = molecule_ids(settings.metabolites, "METAB")

        rng = streams.rng("assays")
        self._transcript_r = rng.uniform(*settings.transcript_correlation, (proteins, 1)).astype(np.float32)
        self._sources = rng.randint(proteins, size=(settings.metabolites, settings.proteins_per_metabolite))
        from_proteins, from_factors = settings.metabolite_variance
        self._source_weights = _directions(rng, self._sources.shape, from_proteins)
        self._factor_weights = _directions(rng, (settings.metabolites, settings.factors), from_factors)
        self._metabolite_noise_sd = max(1 - from_proteins - from_factors, 0) ** 0.5

        by_centre = np.exp(rng.permutation(np.linspace(0, settings.missing_centre_spread, centres)))
        mean_of_the_rest = np.exp(
            (settings.missing_per_liability**2 + settings.missing_quality_sd**2) / 2
        ) * (1 + imaged_share * np.expm1(settings.missing_if_imaged))
        self._missing_by_centre = by_centre / by_centre.mean() / mean_of_the_rest

    def baseline(
        self, cohort: Cohort, visit: Visit, proteins: Array, transcripts: Array, metabolites: Array
    ) -> None:
        settings, gaps = self._settings, self._proneness_to_gaps(cohort, visit)
        sources = np.empty((*self._sources.shape, len(cohort)), np.float32)

        def fill(rows: Array) -> None:
            batch, levels = self._fill(proteins, gaps, cohort, visit, rows)
            names, r = [self.transcripts[row] for row in rows], self._transcript_r[rows]
            values = np.sqrt(1 - r**2) * self._streams.normal(names, cohort.people)
            values += r * self._proteome.transcribed(batch, levels)
            transcripts[rows] = self._with_missing(values, names, settings.transcripts_missing * gaps, cohort)
            metabolite, source, place = np.nonzero(self._sources[..., None] == rows)
            sources[metabolite, source] = levels.level[place]

        in_order(fill, self._batches)
        metabolites[:] = self._metabolome(sources, cohort)
        self._with_missing(metabolites, self.metabolites, settings.metabolites_missing * gaps, cohort)

    def follow_up(self, cohort: Cohort, visit: Visit, proteins: Array) -> None:
        in_order(
            partial(self._fill, proteins, self._proneness_to_gaps(cohort, visit), cohort, visit),
            self._batches,
        )

    def _fill(
        self, proteins: Array, gaps: Array, cohort: Cohort, visit: Visit, rows: Array
    ) -> tuple[ProteinBatch, Levels]:
        """Some rows of `proteins`. No draw depends on the order, so several threads may fill them."""
        batch = self._proteome.batch(rows, cohort.sites, cohort.people)
        levels = self._proteome.levels(batch, visit, {})
        names = [self._proteome.ids[row] + visit.suffix for row in rows]
        proteins[rows] = self._with_missing(
            levels.assay, names, self._settings.proteins_missing * gaps, cohort
        )
        return batch, levels

    def _metabolome(self, sources: Array, cohort: Cohort) -> Array:
        values = (
            (self._source_weights[..., None] * sources).sum(1)
            + self._factor_weights @ cohort["factors"].T
            + self._metabolite_noise_sd * self._streams.normal(self.metabolites, cohort.people)
        )
        return np.asarray(values, np.float32)

    def _proneness_to_gaps(self, cohort: Cohort, visit: Visit) -> Array:
        """Each person's rate of missing values, relative to the mean."""
        settings = self._settings
        quality = self._streams.normal([f"sample_quality{visit.suffix}"], cohort.people)[0]
        proneness: Array = self._missing_by_centre[cohort["centre"]] * np.exp(
            settings.missing_per_liability * cohort["liability"]
            + settings.missing_if_imaged * cohort["imaged"]
            - settings.missing_quality_sd * quality
        )
        return proneness.astype(np.float32)

    def _with_missing(self, values: Array, names: list[str], rates: Array, cohort: Cohort) -> Array:
        draws = self._streams.uniform([f"{name}.missing" for name in names], cohort.people)
        values[draws < rates] = np.nan
        return values


def _directions(rng: np.random.RandomState, shape: tuple[int, ...], variance: float) -> Array:
    """Random rows whose squares add up to `variance`."""
    weights = rng.standard_normal(shape)
    scaled: Array = weights * np.sqrt(variance / (weights**2).sum(1, keepdims=True))
    return scaled
