"""A small proteome for a model that has none: independent proteins, each with a cis variant and an assay."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from pydantic import Field, PositiveFloat

from causalworld.base.arrays import Array
from causalworld.base.settings import Settings
from causalworld.core.noise.streams import Streams, component_streams
from causalworld.core.plan.roles import Locus, ModelStage, Protein, Visit
from causalworld.formats.ids import molecule_ids
from causalworld.models.genetics.genome import two_picks
from causalworld.models.omics import Forced, level_of
from causalworld.models.population import Share

_PAIRS = 4
_NEIGHBOURS = {"linked": 0.7, "unlinked": 0.0}


class Markers(Settings):
    """Eight of the proteins are in pairs that share their variant. Each level has mean 0 and SD 1."""

    count: Annotated[int, Field(ge=2 * _PAIRS, le=10_000)] = 40
    cis_variance: Share = 0.15
    allele_frequency: Annotated[float, Field(gt=0, le=0.5)] = 0.3
    assay_noise_sd: PositiveFloat = 0.15


class MarkerPanel:
    """One world's markers. It is both the model's `Proteome` and its `Loci`."""

    def __init__(self, settings: Markers, streams: Streams) -> None:
        self._settings, self._streams = settings, streams
        self.ids = molecule_ids(settings.count)
        order = [str(protein) for protein in streams.rng("markers").permutation(self.ids)]
        self.pairs = list(zip(order[:_PAIRS], order[_PAIRS : 2 * _PAIRS], strict=True))
        self.reads = ()
        self.singles = order[2 * _PAIRS :]
        variants = dict(zip(self.ids, molecule_ids(settings.count, "VAR"), strict=True))
        self._variant = variants | {second: variants[first] for first, second in self.pairs}

    def cast(self, stage: ModelStage, protein: str) -> Protein:
        member, settings = Protein(protein, self.cast_variant(stage, self._variant[protein])), self._settings
        numbers = {"frequency": settings.allele_frequency, "share": settings.cis_variance}
        stage.site(member.basal(), _basal, dosage=member.variant, **numbers)
        stage.site(member.level(), level_of, basal=member.basal())
        stage.site(member.assay(), _assay, level=member.level(), noise_sd=settings.assay_noise_sd)
        return member

    def background(
        self,
        proteins: Sequence[str],
        sites: Mapping[str, Array],
        people: Array,
        forced: Forced,
        visits: Sequence[Visit] = (),
    ) -> dict[str, Array]:
        settings, columns = self._settings, {}
        for protein in proteins:
            member = Protein(protein, self._variant[protein])
            dosage = self._dosage(member.variant, people)
            with jax.enable_x64(False):
                basal = _basal(dosage, settings.allele_frequency, settings.cis_variance)
            own_noise, assay_noise = self._streams.normal([member.basal(), member.assay()], people)
            columns[member.variant] = dosage
            columns[member.basal()] = level = np.asarray(basal.loc + basal.scale * own_noise)
            columns[member.level()] = level = forced[protein](level) if protein in forced else level
            columns[member.assay()] = level + settings.assay_noise_sd * assay_noise
        return columns

    def locus(self, protein: str) -> Locus:
        neighbours = {f"{self._variant[protein]}.{kind}": r for kind, r in _NEIGHBOURS.items()}
        return Locus((self._settings.allele_frequency,), neighbours)

    def cis_dosages(
        self, proteins: Sequence[str], sites: Mapping[str, Array], people: Array
    ) -> dict[str, tuple[str, Array]]:
        return {each: (self._variant[each], self._dosage(self._variant[each], people)) for each in proteins}

    def cast_variant(self, stage: ModelStage, variant: str) -> str:
        cis_variant, _, kind = variant.partition(".")
        picks, frequency = _haplotypes(cis_variant), self._settings.allele_frequency
        if not stage.has_site(picks):
            stage.site(picks, two_picks)
        if not stage.has_site(variant):
            # Carriers are an arc of a circle. Turning the arc leaves just the overlap that gives this correlation.
            turn = (1 - _NEIGHBOURS.get(kind, 1.0)) * frequency * (1 - frequency)
            stage.release(stage.site(variant, _variant, picks=picks, frequency=frequency, turn=turn))
        return variant

    def _dosage(self, variant: str, people: Array) -> Array:
        picks = self._streams.uniform(component_streams(_haplotypes(variant), 2), people).T
        return np.asarray(_count_alleles(picks, self._settings.allele_frequency, 0.0))


def _haplotypes(variant: str) -> str:
    return f"{variant}.haplotypes"


def _count_alleles(picks: Any, frequency: Any, turn: Any) -> Any:
    return jnp.sum((picks + turn) % 1 < frequency, -1, jnp.int32)


def _variant(picks: Any, frequency: Any, turn: Any) -> dist.Distribution:
    return dist.Delta(_count_alleles(picks, frequency, turn))


def _basal(dosage: Any, frequency: Any, share: Any) -> dist.Distribution:
    standardised = (dosage - 2 * frequency) / jnp.sqrt(2 * frequency * (1 - frequency))
    return dist.Normal(jnp.sqrt(share) * standardised, jnp.sqrt(1 - share))


def _assay(level: Any, noise_sd: Any) -> dist.Distribution:
    return dist.Normal(level, noise_sd)
