"""A user's own NumPyro program as a disease model."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, field_serializer, model_validator

from causalworld.core.errors import unknown
from causalworld.core.model import Disease
from causalworld.core.roles import Layout, Recovery, Visit
from causalworld.core.stage import Stage
from causalworld.core.streams import Streams
from causalworld.models.liability import DriverCount, Tier, draw_weights, plant_drivers
from causalworld.models.own.markers import MarkerPanel, Markers
from causalworld.models.own.program import checked_sites


class Custom(Disease):
    """A NumPyro program for one person, with no arguments, and the roles of its sites. Proteins are added to it.

    Its sites are left on their own scale, so drivers' weights and traps' settings are in their units.
    """

    id = "custom"

    function: Callable[[], object]
    roles: Mapping[str, str]
    """The site that has each role. Only `liability` is required."""
    observed: tuple[str, ...]
    """The sites that an analyst is given. The others are hidden."""
    readings: Mapping[str, str] = Field(default_factory=dict)
    """Hidden sites that an analyst is taken to know, each with the observed site that measures it in its units."""
    traits: Mapping[str, float] = Field(default_factory=dict)
    """Signs of the disease, each with its slope on the liability. Experiments report them, or else the liability."""
    facts: Mapping[str, tuple[float, ...]] = Field(default_factory=dict)
    """Numbers that a trap asks for, such as `centre_effects`."""
    drivers: DriverCount = 1
    weight_range: tuple[PositiveFloat, PositiveFloat] = (0.2, 0.4)
    markers: Markers = Markers()

    def __hash__(self) -> int:
        return hash(self.function)

    @field_serializer("function", when_used="json")
    def _by_name(self, function: Callable[[], object]) -> str:
        return getattr(function, "__qualname__", type(function).__name__)

    @model_validator(mode="after")
    def _fits_its_program(self) -> Self:
        if "liability" not in self.roles:
            raise ValueError('roles must name the disease\'s site, such as {"liability": "severity"}')
        sites = checked_sites(self.function)
        named = [*self.roles.values(), *self.observed, *self.readings, *self.readings.values(), *self.traits]
        for site in named:
            if site not in sites:
                raise unknown("site", site, sites)
        for site in [*self.roles.values(), *self.readings, *self.readings.values(), *self.traits]:
            if not sites[site].is_scalar:
                raise ValueError(
                    f"{site!r} has a role, a reading or a slope, so it must be one number a person"
                )
        for site, reading in self.readings.items():
            if reading not in self.observed:
                raise ValueError(f"{reading!r} is the reading of {site!r}, so it must be observed")
        if sites[liability := self.roles["liability"]].kind != "sample":
            raise ValueError(
                f"drivers shift {liability!r}, so it must be a sample site; dist.Delta adds no noise"
            )
        return self

    def lay_out(self, streams: Streams) -> Layout:
        liability, panel = self.roles["liability"], MarkerPanel(self.markers, streams)
        readouts = {site: site for site in self.traits or [liability]}
        facts = {name: np.array(values) for name, values in self.facts.items()}
        return Layout(
            (Visit({"drive": liability, **self.roles}, self.traits, readouts),),
            panel,
            released=self.observed,
            recoverable={
                site: Recovery(f"{site} is known through {reading}", reading)
                for site, reading in self.readings.items()
            },
            weight_range=self.weight_range,
            facts=facts | {"driver_weights": draw_weights(self.drivers, self._tier, streams)},
            loci=panel,
        )

    def plant(self, stage: Stage) -> None:
        plant_drivers(stage, stage.fact("driver_weights"), self._tier)

    def program(self, parameters: Any) -> None:
        self.function()

    @property
    def _tier(self) -> Tier:
        return Tier(weight_range=self.weight_range)
