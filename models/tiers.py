"""The tiers by name."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from causalworld.base.errors import unknown
from causalworld.models.frontier.tier import Frontier
from causalworld.models.liability import Tier

_HARDER = Tier(noise_sd=0.70, saturation=1.6, interaction=0.5, polygenic_sd=0.25, cis_scale=0.5)
TIERS = {
    "standard": Tier(),
    "hard": _HARDER.replace(name="hard", weight_range=(0.12, 0.3)),
    "expert": _HARDER.replace(name="expert", weight_range=(0.042, 0.050), driver_counts=(7, 8, 9)),
    "frontier": Frontier(),
}


def _tier_by_name(tier: Any) -> Any:
    if isinstance(tier, dict) and (named := TIERS.get(str(tier.get("name")))):
        return Frontier(**tier) if isinstance(named, Frontier) else dict(named) | tier
    if tier == "network":
        raise ValueError("the network tier has both diseases, so it is a model of its own: models.network()")
    if isinstance(tier, str) and tier not in TIERS:
        raise unknown("tier", tier, [*TIERS, "network"])
    return TIERS[tier] if isinstance(tier, str) else tier


TierOrName = Annotated[SerializeAsAny[Tier], BeforeValidator(_tier_by_name)]
