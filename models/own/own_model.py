"""What the two ways of bringing a NumPyro program share: roles for its sites, and proteins for traps to cast."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from pydantic import Field, PositiveFloat, field_serializer

from causalworld.base.errors import unknown
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.model import Disease
from causalworld.core.plan.roles import Layout, NotApplicable, Recovery, Visit
from causalworld.core.plan.stage import Stage
from causalworld.models.liability import DriverCount, Tier, draw_weights, plant_drivers
from causalworld.models.own.markers import MarkerPanel, Markers
from causalworld.models.own.program import Site


class _NoProteins:
    ids: tuple[str, ...] = ()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotApplicable('the model has no roles, and so no proteins; give it roles={"liability": site}')

    singles = pairs = property(_refuse)
    cast = background = _refuse


class OwnModel(Disease):
    """Its sites are left on their own scale, so drivers' weights and traps' settings are in their units."""

    function: Callable[..., object]
    roles: Mapping[str, str] = Field(default_factory=dict)
    observed: tuple[str, ...] | None = None
    readings: Mapping[str, str] = Field(default_factory=dict)
    traits: Mapping[str, float] = Field(default_factory=dict)
    facts: Mapping[str, tuple[float, ...]] = Field(default_factory=dict)
    drivers: DriverCount = 0
    weight_range: tuple[PositiveFloat, PositiveFloat] = (0.2, 0.4)
    markers: Markers = Markers()

    def __hash__(self) -> int:
        return hash(self.function)

    @field_serializer("function", when_used="json")
    def _by_name(self, function: Callable[..., object]) -> str:
        return getattr(function, "__qualname__", type(function).__name__)

    def plant(self, stage: Stage) -> None:
        if self.roles:
            plant_drivers(stage, stage.fact("driver_weights"), self._tier)

    def _check_roles(self, sites: Mapping[str, Site], observed: Sequence[str]) -> None:
        if (self.roles or self.drivers) and "liability" not in self.roles:
            raise ValueError('roles must name the disease\'s site, such as {"liability": "severity"}')
        scalars = [*self.roles.values(), *self.readings, *self.readings.values(), *self.traits]
        if missing := [site for site in [*scalars, *observed] if site not in sites]:
            raise unknown("site", missing[0], sites)
        if vectors := [site for site in scalars if not sites[site].is_scalar]:
            raise ValueError(
                f"{vectors[0]!r} has a role, a reading or a slope, so it must be one number a person"
            )
        for site, reading in self.readings.items():
            if reading not in observed:
                raise ValueError(f"{reading!r} is the reading of {site!r}, so it must be observed")
        if self.roles and sites[liability := self.roles["liability"]].kind != "sample":
            raise ValueError(
                f"drivers shift {liability!r}, so it must be a sample site; dist.Delta adds no noise"
            )

    def _layout(self, streams: Streams, observed: Iterable[str], **others: Any) -> Layout:
        facts = {name: np.array(values) for name, values in self.facts.items()}
        others |= {
            "released": tuple(observed),
            "recoverable": {
                site: Recovery(f"{site} is known through {reading}", reading)
                for site, reading in self.readings.items()
            },
        }
        if not self.roles:
            return Layout((Visit({}),), _NoProteins(), facts=facts, **others)
        liability, panel = self.roles["liability"], MarkerPanel(self.markers, streams)
        readouts = {site: site for site in self.traits or [liability]}
        return Layout(
            (Visit({"drive": liability, **self.roles}, self.traits, readouts),),
            panel,
            weight_range=self.weight_range,
            facts=facts | {"driver_weights": draw_weights(self.drivers, self._tier, streams)},
            loci=panel,
            **others,
        )

    @property
    def _tier(self) -> Tier:
        return Tier(weight_range=self.weight_range)
