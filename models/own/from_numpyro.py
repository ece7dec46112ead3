"""Any NumPyro model of independent people, as a family of worlds."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import cloudpickle
import jax
import numpy as np
from pydantic import ConfigDict, Field, field_serializer, model_validator

from causalworld.base.errors import InputError
from causalworld.core.engine.structures import afresh
from causalworld.core.engine.tracing import tracing
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.model import Disease
from causalworld.core.plan.roles import DATA_ROW, Layout
from causalworld.models.own.arrays import (
    Arrays,
    check_lengths,
    column_sites,
    digest_of,
    posterior_samples,
    split_data,
)
from causalworld.models.own.calls import Call
from causalworld.models.own.derived import warn_of_derived
from causalworld.models.own.indexes import check_indexes
from causalworld.models.own.own_model import OwnModel
from causalworld.models.own.parameters import parameter_drawer, posterior_of
from causalworld.models.own.people import Givens, draw_people
from causalworld.models.own.program import checked_sites
from causalworld.models.own.survey import survey_of


class _Prepared(NamedTuple):
    """What the worlds of one model share."""

    givens: Givens
    draw: Callable[[Streams], dict[str, Any]]
    observed: tuple[str, ...]


class FromNumpyro(OwnModel):
    """What `from_numpyro` returns."""

    model_config = ConfigDict(arbitrary_types_allowed=True)
    id = "from_numpyro"

    data: Arrays
    size: str | None = None
    arguments: Mapping[str, Any] = Field(default_factory=dict)
    observed: tuple[str, ...] | None = None
    genotypes: tuple[str, ...] = ()
    posterior: Arrays

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FromNumpyro) or other.function != self.function:
            return False
        return other.model_dump_json() == self.model_dump_json()

    def __hash__(self) -> int:
        return hash(self.function)

    @field_serializer("data", "posterior", when_used="json")
    def _by_digest(self, arrays: Arrays) -> dict[str, str]:
        return arrays.digests

    @field_serializer("arguments", when_used="json")
    def _briefly(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _brief(value) for name, value in arguments.items()}

    @model_validator(mode="after")
    def _fits_its_program(self) -> Self:
        layout = self.lay_out(Streams(0))
        self._check_roles(checked_sites(self.program, layout.parameters), layout.released)
        return self

    def lay_out(self, streams: Streams) -> Layout:
        givens, draw, observed = afresh(self, self._prepared)
        parameters = draw(streams)
        return self._layout(
            streams,
            observed,
            parameters=replace(givens, parameters=parameters),
            named_parameters=parameters,
            genotypes=self.genotypes,
        )

    def program(self, parameters: Any) -> None:
        draw_people(self._call, parameters)

    @property
    def _call(self) -> Call:
        return Call(self.function, self.data, self.size, self.arguments)

    def _prepared(self) -> _Prepared:
        survey = survey_of(self._call)
        columns = {name: column_sites(name, self.data[name]) for name in survey.covariates}
        rows = {site: values for sites in columns.values() for site, values in sites.items()}
        if both := [site for site in [DATA_ROW, *rows] if site in survey.people or site in survey.parameters]:
            raise InputError(
                f"{both[0]!r} is the name of both a column and a site; rename the site or the argument"
            )
        givens = Givens(
            {}, jax.device_put(rows), survey, tuple((name, tuple(columns[name])) for name in columns)
        )
        observed = (*rows, *survey.observed) if self.observed is None else self.observed
        released = tuple(dict.fromkeys([*observed, *self.genotypes]))
        return _Prepared(givens, parameter_drawer(self._call, survey, self.posterior), released)


def from_numpyro(
    function: Callable[..., object],
    data: Any = None,
    *,
    size: str | None = None,
    observed: Iterable[str] | None = None,
    genotypes: Iterable[str] = (),
    posterior: Any = None,
    arguments: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Disease:
    """A NumPyro model, as people write one, made a family of worlds.

    Sites that do not grow with the people are parameters, which each seed draws once. The others are drawn for each
    person, those with `obs` too.

    Args:
        function: The model. Its people must be independent, given its parameters.
        data: A dict or a data frame, with a column for each argument that has a row for each person. People are
            resampled rows, and each column that does not go to `obs` is a site that `do` can set.
        size: The name of the argument that counts people, if there is one.
        observed: The sites that an analyst is given. By default the columns and the sites with `obs`; in a model
            without `obs`, every sample site.
        genotypes: The sites that count alleles, which Mendelian randomisation may use. They are observed.
        posterior: A dict of draws, an MCMC that has run, or an InferenceData. Each seed picks one whole draw.
            Without it the parameters come from their priors.
        arguments: The model's other arguments, which are the same for everyone.
        settings: `roles`, `readings`, `traits`, `facts`, `drivers`, `weight_range` and `markers`, as in `custom`.
            With roles the model gains proteins, and takes the built-in traps.

    >>> import causalworld as cw, numpyro, numpyro.distributions as dist
    >>> def model(x, y=None):
    ...     slope = numpyro.sample("slope", dist.Normal())
    ...     numpyro.sample("y", dist.Normal(slope * x), obs=y)
    >>> world = cw.World(cw.models.from_numpyro(model, {"x": [0.5, 1.0, 2.5]}), seed=1)
    >>> bool(abs(world.effect(cw.Ask("x", "y")).value - world.parameters["slope"]) < 1e-5)
    True
    """
    if not callable(function):
        raise InputError(f"from_numpyro takes the model's function, not {function!r:.40}")
    columns, single = split_data(function, data)
    call = Call(function, Arrays(columns), size, single | dict(arguments or {}))
    check_lengths(call.data)
    draws = Arrays({})
    if posterior is not None:
        with tracing():
            draws = posterior_of(survey_of(call), posterior_samples(posterior))
    model = FromNumpyro(
        function=function,
        data=call.data,
        size=size,
        arguments=call.arguments,
        observed=None if observed is None else _names(observed),
        genotypes=_names(genotypes),
        posterior=draws,
        **settings,
    )
    with tracing():
        check_indexes(call)
        covariates = survey_of(call).covariates
    warn_of_derived(
        {site: part for name in covariates for site, part in column_sites(name, call.data[name]).items()}
    )
    return model


def _names(sites: Iterable[str]) -> tuple[str, ...]:
    return (sites,) if isinstance(sites, str) else tuple(sites)


def _brief(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "dtype"):
        return digest_of(np.asarray(value))
    return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()[:16]
