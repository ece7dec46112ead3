from typing import Any, Self

import jax.numpy as jnp
import numpyro.distributions as dist
from pydantic import model_validator

from causalworld import Stage
from causalworld.traps.on_sites import ObservationTrap

_FAR = 1e30


class DetectionLimit(ObservationTrap):
    """A value beyond a limit is read as the limit. In a normal outcome that scales a slope by the share within it.

    Args:
        site: The site that is measured.
        least, most: The limits, in the site's units. Give either or both.
        exposure, outcome: The question that it asks. Without them it asks none, so compose it with an `Ask`.
        strength: Below 1 it is the share of people to whom the limits apply.
        name: Its label, which a second trap of this kind needs.
    """

    id = "DetectionLimit"

    least: float | None = None
    most: float | None = None

    @model_validator(mode="after")
    def _has_limits(self) -> Self:
        limits = [each for each in (self.least, self.most) if each is not None]
        if not limits or (len(limits) == 2 and limits[0] >= limits[1]):
            raise ValueError("give `least`, `most`, or both with `least` the lower")
        return self

    def plant(self, stage: Stage) -> None:
        limits: dict[str, Any] = {"least": self.least, "most": self.most}
        if self.strength < 1:
            applies = stage.site("applies", _applies, share=self.strength)
            for name, far in ("least", -_FAR), ("most", _FAR):
                if limits[name] is not None:
                    limits[name] = stage.site(name, _limit, applies=applies, limit=limits[name], far=far)
        stage.observe(self.site, **limits)
        self._ask(stage)


def _applies(share: Any) -> dist.Distribution:
    return dist.Bernoulli(share)


def _limit(applies: Any, limit: Any, far: Any) -> dist.Distribution:
    return dist.Delta(jnp.where(applies, limit, far))
