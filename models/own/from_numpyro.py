"""Any NumPyro model of independent people, as a family of worlds."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import cloudpickle
import jax
import numpy as np
from pydantic import ConfigDict, Field, field_serializer

from causalworld.base.errors import InputError
from causalworld.core.compiling import tracing
from causalworld.core.plan.model import Disease
from causalworld.models.own.arrays import Arrays, check_lengths, digest_of, posterior_samples, split_data
from causalworld.models.own.calls import Call
from causalworld.models.own.other_libraries import refuse_other_libraries
from causalworld.models.own.own_model import OwnModel
from causalworld.models.own.parameters import posterior_of
from causalworld.models.own.structure import structure_of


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
        if not isinstance(other, FromNumpyro) or (other.function, other.double) != (
            self.function,
            self.double,
        ):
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

    @property
    def _call(self) -> Call:
        return Call(self.function, self.size, self.arguments, self.data, self.posterior, self.genotypes)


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
        settings: `roles`, `readings`, `traits`, `facts`, `drivers`, `weight_range`, `markers` and `double`, as in
            `custom`.
            With roles the model gains proteins, and takes the built-in traps.

    >>> import causalworld as cw, numpyro, numpyro.distributions as dist
    >>> def model(x, y=None):
    ...     slope = numpyro.sample("slope", dist.Normal())
    ...     numpyro.sample("y", dist.Normal(slope * x), obs=y)
    >>> world = cw.World(cw.models.from_numpyro(model, {"x": [0.5, 1.0, 2.5]}), seed=1)
    >>> bool(abs(world.effect(cw.Ask("x", "y")).value - world.parameters["slope"]) < 1e-5)
    True
    """
    refuse_other_libraries(function)
    if not callable(function):
        raise InputError(f"from_numpyro takes the model's function, not {function!r:.40}")
    columns, single = split_data(function, data)
    with tracing(bool(settings.get("double", jax.config.jax_enable_x64))):  # type: ignore[attr-defined]
        call = Call(function, size, single | dict(arguments or {}), Arrays(columns, are_columns=True))
        check_lengths(call.data)
        draws = (
            Arrays() if posterior is None else posterior_of(structure_of(call), posterior_samples(posterior))
        )
    return FromNumpyro(
        function=function,
        data=call.data,
        size=size,
        arguments=call.arguments,
        observed=None if observed is None else _names(observed),
        genotypes=_names(genotypes),
        posterior=draws,
        **settings,
    )


def _names(sites: Iterable[str]) -> tuple[str, ...]:
    return (sites,) if isinstance(sites, str) else tuple(sites)


def _brief(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "dtype"):
        return digest_of(np.asarray(value))
    return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()[:16]
