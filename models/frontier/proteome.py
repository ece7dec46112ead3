"""A proteome like a real one. The cast has the same basal levels as the rest, and only its levels differ."""

from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import numpyro.distributions as dist

from causalworld.base.arrays import Array
from causalworld.core.plan.roles import ModelStage, Protein, Visit
from causalworld.core.plan.stage import Stage
from causalworld.models.frontier.network import HIDDEN_CAUSES, INJURY, INJURY_FORMS
from causalworld.models.frontier.tier import Frontier
from causalworld.models.genetics.genome import block_site, dosages_of
from causalworld.models.omics import Effects, Forced, Levels, ProteinBatch, Proteome

# No slope is beyond this many times the mean size, or a few proteins would be little but age or injury.
_MOST_SIZES = 5
# Of the proteins that follow another, those that may follow one which itself follows.
_SECOND_GENERATION = 0.4
_RESPONDER_SIZE_IN_WEIGHTS = 0.6
_NONE = -1
_CATEGORIES = ("centre", "ancestry", "smoking")


class Setpoints(NamedTuple):
    """The part of a basal level that stays with a person, beyond what every tier has."""

    further: Any
    """The weights of the further cis signals."""
    by_centre: Any
    by_ancestry: Any
    by_smoking: Any
    """It also holds the intercept."""
    noise_sd: Any


class Responses(NamedTuple):
    """A background protein's level is the sum of these weights times what they name."""

    basal: Array
    injury: Array
    basal_times_injury: Array
    liability: Array
    hidden_cause: Array
    regulator: Array


@dataclass(eq=False, repr=False)
class RealisticProteome(Proteome):
    tier: Frontier

    def __post_init__(self) -> None:
        tier, genome, count = self.tier, self.genome, self.count
        self.settings = tier.over(self.settings)
        super().__post_init__()
        self.reads = (*self.reads, *_CATEGORIES, self.visits[0]["liability"], INJURY, HIDDEN_CAUSES)
        rng = self.streams.rng("proteome/realism")
        self.assay_noise_sd = rng.uniform(*tier.realism.assay_noise_sd, count).astype(np.float32)
        further = [genome.pick(rng, genome.block_of[self.cis_variant]) for _ in tier.realism.further_signals]
        self.variants = np.column_stack([self.cis_variant, *further])
        self.setpoints, self.effects = self._draw_setpoints(rng)
        self.regulator = self._draw_regulators(rng)
        self._hidden_cause = np.full(count, _NONE)
        confounded = rng.permutation(count)[: tier.preset.hidden_causes]
        self._hidden_cause[confounded] = np.arange(len(confounded))
        self._injury_form = rng.choice(len(INJURY_FORMS), count, p=INJURY_FORMS)
        self.responses = self._draw_responses(rng)
        signals = np.c_[self.effects.cis, self.setpoints.further] * self.responses.basal[:, None]
        self._untranscribed = signals * (rng.random_sample(signals.shape) < tier.realism.untranscribed_share)

    def cast(self, stage: ModelStage, protein: str) -> Protein:
        member, row = super().cast(stage, protein), self.row[protein]
        setpoint = stage.site(
            _setpoint_site(protein),
            _setpoint,
            weights=Setpoints(*(each[row] for each in self.setpoints)),
            alleles=np.array([self.genome.alleles(each) for each in self.variants[row, 1:]]),
            picks=block_site(self.genome.block_of[self.cis_variant[row]]),
            **{site: site for site in _CATEGORIES},
        )
        for visit in stage.visits:
            cast(Stage, stage).add(member.basal(visit), setpoint, 1)
        return member

    def batches(self, size: int) -> list[Array]:
        """A protein goes with those above it, or they would be drawn twice."""
        top = np.arange(self.count)
        while (above := self.regulator[top] != _NONE).any():
            top = np.where(above, self.regulator[top], top)
        return np.split(np.argsort(top, kind="stable"), range(size, len(top), size))

    def transcribed(self, batch: ProteinBatch, levels: Levels) -> Array:
        """All that moves the protein, or each would be a free instrument; but for some of its cis signals."""
        values, weights = levels.level.copy(), self._untranscribed[batch.rows]
        means = self.genome.mean[self.variants[batch.rows]].astype(np.float32)
        for signal in zip(*np.nonzero(weights), strict=True):
            values[signal[0]] -= weights[signal] * (batch.genotypes[signal] - means[signal])
        return values

    def _basal_and_level(self, batch: ProteinBatch, visit: Visit, forced: Forced) -> tuple[Array, Array]:
        rows, genotypes, sites, people = batch
        # The regulators of these proteins, and theirs, are drawn with them.
        asked = len(rows)
        while len(absent := np.setdiff1d(self.regulator[rows], [*rows, _NONE])):
            rows = np.r_[rows, absent]
        if len(rows) > asked:
            genotypes = np.concatenate([genotypes, self.batch(rows[asked:], sites, people).genotypes])

        setpoints = Setpoints(*(each[rows] for each in self.setpoints))
        basal = self._basal(ProteinBatch(rows, genotypes, sites, people), visit)
        basal += _expected_setpoint(setpoints, genotypes[:, 1:], *(sites[each] for each in _CATEGORIES))
        noise = self.streams.normal([_setpoint_site(self.ids[row]) for row in rows], people)
        basal += setpoints.noise_sd[:, None] * noise

        place_of, level = {row: place for place, row in enumerate(rows)}, np.empty_like(basal)
        for place in np.argsort(self._generation[rows], kind="stable"):
            row, site = rows[place], self.ids[rows[place]] + visit.suffix
            if site in sites:
                level[place] = sites[site]
                continue
            weights = Responses(*(each[row] for each in self.responses))
            level[place] = weights.basal * basal[place]
            if weights.injury:
                level[place] += weights.injury * sites[INJURY + visit.suffix][:, self._injury_form[row]]
            if weights.basal_times_injury:
                level[place] += weights.basal_times_injury * basal[place] * sites[INJURY + visit.suffix][:, 0]
            if weights.liability:
                level[place] += weights.liability * sites[visit["liability"]]
            if weights.hidden_cause:
                level[place] += weights.hidden_cause * sites[HIDDEN_CAUSES][:, self._hidden_cause[row]]
            if weights.regulator:
                level[place] += weights.regulator * level[place_of[self.regulator[row]]]
            if site in forced:
                level[place] = forced[site](level[place])
        return basal[:asked], level[:asked]

    def _draw_slopes(self, rng: np.random.RandomState) -> Array:
        realism, count, masters = self.tier.realism, self.count, self.genome.groups["master_variants"]
        moved = rng.random_sample((count, len(masters))) < realism.trans_share / 2 ** np.arange(len(masters))
        trans = moved * _sizes(rng, realism.trans_size, moved.shape) / self.genome.sd[masters]
        sds = self.population.age_moments[1], self.population.male_sd, self.population.bmi_sd
        covariates = _sizes(rng, np.array([realism.age_size, realism.sex_size, realism.bmi_size]), (count, 3))
        return np.hstack([trans, covariates / sds])

    def _draw_setpoints(self, rng: np.random.RandomState) -> tuple[Setpoints, Effects]:
        """They take over some of each protein's noise, and the whole is scaled back to an SD near 1."""
        realism, genome, count, variants = self.tier.realism, self.genome, self.count, self.variants[:, 1:]
        centres, ancestries = self.population.centres, np.array(self.population.ancestry_shares)
        has_signal = (rng.random_sample((count, 1)) < realism.further_signals) & (
            variants != self.cis_variant[:, None]
        )
        explained = (
            has_signal * self.cis_variance[:, None] * rng.uniform(*realism.further_variance, variants.shape)
        )
        further = rng.choice([-1, 1], variants.shape) * np.sqrt(explained) / genome.sd[variants]
        shared = self.effects.shared.copy()
        shared[:, 0] += (rng.random_sample(count) < realism.inflammation_share) * _sizes(
            rng, realism.inflammation_size, (count,)
        )
        variance, tables = 1 + explained.sum(1) + shared[:, 0] ** 2 - self.effects.shared[:, 0] ** 2, []
        for shares, offsets in (
            (np.full(centres, 1 / centres), _sizes(rng, realism.centre_size, (count, centres))),
            (ancestries, _sizes(rng, realism.ancestry_size, (count, len(ancestries)))),
            (self.population.smoking_shares, _sizes(rng, realism.smoking_size, (count, 1)) * np.arange(3)),
        ):
            tables.append(offsets - (offsets @ shares)[:, None])
            variance += tables[-1] ** 2 @ shares
        tables[-1] -= (further * genome.mean[variants]).sum(1, keepdims=True)

        scale, stable = variance**-0.5, rng.uniform(*realism.stable_share, count)
        noise_sd = scale * self.effects.noise_sd
        setpoints = *(scale[:, None] * each for each in (further, *tables)), noise_sd * np.sqrt(stable)
        effects = Effects(
            (scale * self.effects.cis).astype(np.float32),
            scale[:, None] * shared,
            (noise_sd * np.sqrt(1 - stable)).astype(np.float32),
        )
        return Setpoints(*(each.astype(np.float32) for each in setpoints)), effects

    def _draw_regulators(self, rng: np.random.RandomState) -> Array:
        """Each protein's regulator, if it has one. Like the cast, all regulators have a strong cis variant."""
        count, share = self.count, self.tier.realism.regulated_share
        shares = 1 - share, share * (1 - _SECOND_GENERATION), share * _SECOND_GENERATION
        self._generation = rng.choice(len(shares), count, p=shares)
        strong = self.cis_variance > self.cis_scale * self.settings.strong_cis_variance
        regulator = np.full(count, _NONE)
        for generation in range(1, len(shares)):
            rows = np.flatnonzero(self._generation == generation)
            if len(above := np.flatnonzero(strong & (self._generation < generation))):
                regulator[rows] = rng.choice(above, len(rows))
        return regulator

    def _draw_responses(self, rng: np.random.RandomState) -> Responses:
        realism, count = self.tier.realism, self.count
        responder_size = _RESPONDER_SIZE_IN_WEIGHTS * np.sqrt(np.prod(self.tier.weight_range))
        links = rng.choice([-1, 1], (2, count)) * rng.uniform(*realism.link_range, (2, count))

        def some(share: float, size: float) -> Array:
            return np.asarray((rng.random_sample(count) < share) * _sizes(rng, size, (count,)))

        weights = np.array(
            [
                np.ones(count),
                some(realism.injury_share, realism.injury_size),
                some(realism.unsteady_share, realism.unsteady_size),
                some(realism.responder_share, responder_size),
                (self._hidden_cause != _NONE) * links[0],
                (self.regulator != _NONE) * links[1],
            ]
        )
        # Proteins that share a variant respond alike, or two with one association would be a pair of the cast.
        one, other = self.all_pairs.T
        self._hidden_cause[one], weights[:-1, one] = self._hidden_cause[other], weights[:-1, other]
        self._injury_form[one] = self._injury_form[other]
        return Responses(*(weights / np.linalg.norm(weights, axis=0)).astype(np.float32))


def _sizes(rng: np.random.RandomState, size: Any, shape: tuple[int, ...]) -> Array:
    """Effects of either sign: mostly small, with a long tail."""
    return np.asarray(size * np.clip(rng.laplace(size=shape), -_MOST_SIZES, _MOST_SIZES))


def _setpoint_site(protein: str) -> str:
    return f"{protein}.setpoint"


def _expected_setpoint(weights: Setpoints, further: Any, centre: Any, ancestry: Any, smoking: Any) -> Any:
    """For one protein or for several. `further` has the dosages, shaped (..., signals, people)."""
    expected = weights.by_centre.take(centre, axis=-1) + weights.by_ancestry.take(ancestry, axis=-1)
    expected += weights.by_smoking.take(smoking, axis=-1)
    for signal in range(further.shape[-2]):
        expected += weights.further[..., signal, None] * further[..., signal, :]
    return expected


def _setpoint(
    weights: Setpoints, alleles: Any, picks: Any, centre: Any, ancestry: Any, smoking: Any
) -> dist.Distribution:
    further = dosages_of(alleles, ancestry, picks)
    expected = _expected_setpoint(weights, further, centre, ancestry, smoking)
    return dist.Normal(expected, weights.noise_sd)
