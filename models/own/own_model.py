"""A user's NumPyro program as a disease model: its parameters, its people, and proteins for traps to cast."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, Self

import jax
import numpy as np
from pydantic import Field, PositiveFloat, field_serializer, model_validator

from causalworld.base.errors import InputError, unknown
from causalworld.core.compiling import Memo, on_device, tracing
from causalworld.core.engine.capture import retraced, tracing_once
from causalworld.core.engine.program import Site
from causalworld.core.engine.runner import Runner
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.model import Disease
from causalworld.core.plan.planting import unplanted
from causalworld.core.plan.roles import DATA_ROW, Layout, NotApplicable, Recovery, Visit
from causalworld.core.plan.stage import Stage
from causalworld.models.liability import DriverCount, Tier, draw_weights, plant_drivers
from causalworld.models.own.arrays import column_sites
from causalworld.models.own.calls import Call
from causalworld.models.own.derived import derived_columns
from causalworld.models.own.markers import MarkerPanel, Markers
from causalworld.models.own.parameters import ParameterDrawer
from causalworld.models.own.people import ModelInputs, draw_people
from causalworld.models.own.structure import structure_of

_derived: Memo[dict[str, dict[tuple[str, ...], str]]] = Memo()


class _NoProteins:
    ids: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotApplicable('the model has no roles, and so no proteins; give it roles={"liability": site}')

    singles = pairs = property(_refuse)
    cast = background = _refuse


class OwnModel(Disease):
    """Its sites are left on their own scale, so what drivers and traps add to them is in their units."""

    function: Callable[..., object]
    roles: Mapping[str, str] = Field(default_factory=dict)
    observed: tuple[str, ...] | None = None
    readings: Mapping[str, str] = Field(default_factory=dict)
    traits: Mapping[str, float] = Field(default_factory=dict)
    facts: Mapping[str, tuple[float, ...]] = Field(default_factory=dict)
    drivers: DriverCount = 0
    weight_range: tuple[PositiveFloat, PositiveFloat] = (0.2, 0.4)
    markers: Markers = Markers()
    double: bool = Field(default_factory=lambda: jax.config.jax_enable_x64, exclude=True)  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash(self.function)

    @field_serializer("function", when_used="json")
    def _by_name(self, function: Callable[..., object]) -> str:
        return getattr(function, "__qualname__", type(function).__name__)

    @model_validator(mode="after")
    def _fits_its_program(self) -> Self:
        if (self.roles or self.drivers) and "liability" not in self.roles:
            raise ValueError('roles must name the disease\'s site, such as {"liability": "severity"}')
        with tracing_once():
            runner = Runner(unplanted(self))
            runner.check()
        sites = dict(zip(runner.names, runner.program.sites, strict=True))
        self._check_roles(sites, runner.plan.released)
        return self

    @property
    @abstractmethod
    def _call(self) -> Call: ...

    def lay_out(self, streams: Streams) -> Layout:
        shared, drawer = retraced(self, self._traced)
        inputs, parameters = shared.parameters, drawer(streams)
        facts = {name: np.array(values) for name, values in self.facts.items()}
        drawn = partial(
            replace, shared, parameters=replace(inputs, parameters=parameters), named_parameters=parameters
        )
        if not self.roles:
            return drawn(
                facts=facts, parameters_of=lambda seeds: replace(inputs, parameters=drawer.of_seeds(seeds))
            )
        liability, panel = self.roles["liability"], MarkerPanel(self.markers, streams)
        readouts = {site: site for site in self.traits or [liability]}
        return drawn(
            visits=(Visit({"drive": liability, **self.roles}, self.traits, readouts),),
            proteome=panel,
            weight_range=self.weight_range,
            facts=facts | {"driver_weights": draw_weights(self.drivers, self._tier, streams)},
            loci=panel,
            has_own_units=True,
        )

    def program(self, parameters: Any) -> None:
        draw_people(self._call, parameters)

    def plant(self, stage: Stage) -> None:
        if self.roles:
            plant_drivers(stage, stage.fact("driver_weights"), self._tier)

    def _check_roles(self, sites: Mapping[str, Site], observed: Sequence[str]) -> None:
        scalars = [*self.roles.values(), *self.readings, *self.readings.values(), *self.traits]
        if missing := [site for site in [*scalars, *observed] if site not in sites]:
            raise unknown("site", missing[0], sites)
        if vectors := [site for site in scalars if sites[site].shape]:
            raise ValueError(
                f"{vectors[0]!r} has a role, a reading or a slope, so it must be one number a person"
            )
        for site, reading in self.readings.items():
            if reading not in observed:
                raise ValueError(f"{reading!r} is the reading of {site!r}, so it must be observed")
        if self.roles and not sites[liability := self.roles["liability"]].is_sample:
            raise ValueError(
                f"drivers shift {liability!r}, so it must be a sample site; dist.Delta adds no noise"
            )

    def _traced(self) -> tuple[Layout, ParameterDrawer]:
        """What the worlds of one model share, as long as its code stays as it is."""
        call = self._call
        with tracing(self.double):
            structure = structure_of(call)
            drawer = ParameterDrawer(call, structure)
        columns = {name: column_sites(name, call.data[name]) for name in structure.covariates}
        rows = {site: values for sites in columns.values() for site, values in sites.items()}
        if both := [
            site for site in [DATA_ROW, *rows] if site in structure.people or site in structure.parameters
        ]:
            raise InputError(
                f"{both[0]!r} is the name of both a column and a site; rename the site or the argument"
            )
        named = tuple((name, tuple(sites)) for name, sites in columns.items())
        observed = (*rows, *structure.observed)
        if self.observed is not None:
            observed = tuple(
                site for name in self.observed for site in _parts(name, [*rows, *structure.people])
            )
        simulated = {site: call.data[name] for name, site in structure.simulated.items()}
        key = named, *simulated, *call.data.digests.values()
        layout = Layout(
            (Visit({}),),
            _NoProteins(),
            ModelInputs({}, on_device(rows, self.double), structure, named),
            released=tuple(dict.fromkeys([*observed, *call.genotypes])),
            recoverable={
                site: Recovery(f"{site} is known through {reading}", reading)
                for site, reading in self.readings.items()
            },
            genotypes=call.genotypes,
            double=self.double,
            coded=tuple(
                site for site, each in rows.items() if each.dtype.kind != "f" or np.isin(each, (0, 1)).all()
            ),
            columns=rows,
            derived=_derived.get(key, lambda: derived_columns(rows, simulated)),
        )
        return layout, drawer

    @property
    def _tier(self) -> Tier:
        return Tier(weight_range=self.weight_range)


def _parts(name: str, sites: Sequence[str]) -> list[str]:
    """The bare name of a site in a `scan`, or of a table of columns, stands for each of its sites."""
    parts = [site for site in sites if site.startswith(f"{name}[")]
    return parts if parts and name not in sites else [name]
