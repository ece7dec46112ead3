"""Many weak instruments, some of them invalid: the designs of the literature on Mendelian randomisation."""

from typing import Annotated, Any, Literal

import numpy as np
import numpyro.distributions as dist
from pydantic import Field

from causalworld import Stage, Trap


class Polygenic(Trap):
    """Independent variants that move an exposure, and of which a share also move the outcome. It fits any model.

    Each world draws their effects afresh. The defaults are after Bowden and others (2016).

    Args:
        exposure: A site. By default it is a new protein, which has no effect.
        outcome: A site. By default it is the liability.
        count: How many variants.
        frequency: The frequency of each one's effect allele.
        effects: The range of an allele's effect on the exposure.
        invalid: Each variant's chance of being pleiotropic.
        pleiotropy: "directional" adds to the outcome, and "balanced" does so with a random sign. "correlated" adds
            to a hidden cause of both exposure and outcome, which breaks MR-Egger's InSIDE assumption.
        pleiotropic_effects: The range of what an invalid allele adds.
        binary: Which of "exposure" and "outcome" are Bernoulli sites. Their effects are on the log odds.
        strength: Multiplies the pleiotropic effects.
        name: Its label, which a second trap of this kind needs.

    >>> from causalworld.estimators import Polygenic
    >>> Polygenic(exposure="bmi", invalid=0.3, pleiotropy="balanced").label
    'Polygenic'
    """

    id = "Polygenic"

    exposure: str | None = None
    outcome: str | None = None
    count: Annotated[int, Field(ge=1, le=1000)] = 25
    frequency: Annotated[float, Field(gt=0, lt=1)] = 0.3
    effects: tuple[float, float] = (0.03, 0.1)
    invalid: Annotated[float, Field(ge=0, le=1)] = 0.0
    pleiotropy: Literal["balanced", "directional", "correlated"] = "directional"
    pleiotropic_effects: tuple[float, float] = (0.0, 0.2)
    binary: tuple[Literal["exposure", "outcome"], ...] = ()

    def plant(self, stage: Stage) -> None:
        """Add the variants, and ask for the exposure's effect."""
        exposure, outcome = self.exposure or self._decoy(stage), self.outcome or stage["liability"]
        variants = stage.variants("variants", np.full(self.count, self.frequency))
        # All drawn whatever the settings, so that the cells of a grid have matched worlds.
        on_exposure = stage.rng.uniform(*self.effects, self.count)
        is_invalid = stage.rng.random_sample(self.count) < self.invalid
        on_outcome = self.strength * is_invalid * stage.rng.uniform(*self.pleiotropic_effects, self.count)
        if self.pleiotropy == "balanced":
            on_outcome *= stage.rng.choice([-1, 1], self.count)
        if self.pleiotropy == "correlated":
            on_exposure += on_outcome
        for role, site, weights in (("exposure", exposure, on_exposure), ("outcome", outcome, on_outcome)):
            score = stage.site(
                f"on_{role}", _score, counts=variants, weights=weights, mean=2 * self.frequency
            )
            (stage.add_log_odds if role in self.binary else stage.add)(site, score, 1)
        stage.ask(exposure, outcome)

    @staticmethod
    def _decoy(stage: Stage) -> str:
        protein = stage.protein()
        stage.decoy(protein, "pleiotropy")
        return protein.level()


def _score(counts: Any, weights: Any, mean: Any) -> dist.Distribution:
    return dist.Delta(counts @ weights - mean * weights.sum())
