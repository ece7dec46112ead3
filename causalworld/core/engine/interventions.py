"""What `do` takes, and the values that it then gives a site.

`forced_value` is the one implementation of `do`. The compiled program, `world.model` and the background proteins
differ only in where they put what it returns.
"""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from types import MappingProxyType
from typing import Any

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError, unknown
from causalworld.core.engine.checks import check_function
from causalworld.core.engine.copies import as_it_is_now

_LARGEST = float(np.finfo(np.float32).max)
_ENOUGH_TO_CHECK_ON = 256


class Rule:
    """For `do`: sets a site from each person's values of earlier sites, as a treatment policy does.

    Args:
        function: Each argument without a default reads the site of that name, after the other interventions. The
            site that is being set reads as its natural value. It gets arrays, and must treat each person alone.
        sites: For an argument that is named otherwise than its site, the site's name.

    >>> import causalworld as cw
    >>> world = cw.World(cw.models.cardiac(drivers=1, proteins=100, variants=512), seed=1)
    >>> rule = cw.Rule(lambda age, mass: (age > 60) | (mass > 30), mass="bmi")
    >>> people = world.do({"treated": rule}).sample(100)
    >>> bool(people.treated[people.age > 60].all())
    True
    """

    def __init__(self, function: Callable[..., Any], /, **sites: str) -> None:
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError) as error:
            raise InputError(
                f"a Rule takes a function with named arguments, such as lambda age: age > 60, not {function!r:.40}"
            ) from error
        required = [
            each.name
            for each in parameters
            if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        self.function = as_it_is_now(function)
        self.sites = {name: name for name in required} | sites

    def __repr__(self) -> str:
        return f"<Rule: reads {', '.join(self.sites.values()) or 'nothing'}>"

    def _of(self, sites: Mapping[str, Any]) -> Any:
        return self.function(**{name: _as_meant(sites[site]) for name, site in self.sites.items()})


class _Whole(np.ndarray):
    """A yes or no is held as 0 or 1, and nobody means by `~` that it should become -1 or -2."""

    def __invert__(self) -> Any:
        return np.asarray(self) == 0


def _as_meant(values: Any) -> Any:
    """Whole numbers get the room that NumPy's have, so that a product does not wrap round."""
    is_whole = not isinstance(values, jax.core.Tracer) and values.dtype.kind == "i"
    return np.asarray(values, np.int64).view(_Whole) if is_whole else values


def _as_written(values: Array) -> Array:
    """In double precision, with the decimals that single precision has rounded, such as 5.6."""
    if values.dtype != np.float32:
        return values
    scale = 10 ** np.floor(-np.log10(np.spacing(np.abs(values)).astype(float))).clip(0)
    return np.where(np.isfinite(values), np.round(values * scale) / scale, values)


@dataclass(frozen=True, eq=False)
class _PersonValues:
    """A value for each of the people numbered from `start`."""

    values: Array
    start: int


@dataclass(frozen=True, eq=False)
class Assignment:
    """A checked intervention whose value differs from person to person."""

    site: str
    given: Callable[[Any], Any] | Rule | _PersonValues
    categories: range | None
    _is_checked: bool = field(default=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # Plain pickle takes no lambda, and no function from a notebook.
        return _unpickled, (cloudpickle.dumps((self.site, self.given, self.categories)),)

    @property
    def reads(self) -> list[str]:
        """The other sites whose values it needs."""
        sites = self.given.sites.values() if isinstance(self.given, Rule) else ()
        return [site for site in sites if site != self.site]

    def __call__(
        self, natural: Any, sites: Mapping[str, Any] = MappingProxyType({}), people: Array | None = None
    ) -> Any:
        if isinstance(self.given, _PersonValues):
            return self._looked_up(self.given, np.arange(len(natural)) if people is None else people)
        inputs = {site: sites[site] for site in self.reads} | {self.site: natural}
        if not self._is_checked and not any(isinstance(each, jax.core.Tracer) for each in inputs.values()):
            arrays = {site: np.asarray(each) for site, each in inputs.items()}
            check_function(self.site, self._computed, arrays)
            self._check_rounding(arrays)
            vars(self)["_is_checked"] = len(natural) >= _ENOUGH_TO_CHECK_ON
        values = self._computed(inputs)
        return values if isinstance(values, jax.core.Tracer) else _allowed(self.site, values, self.categories)

    def _computed(self, inputs: Mapping[str, Any]) -> Any:
        assert not isinstance(self.given, _PersonValues)
        try:
            given = self.given
            values = given._of(inputs) if isinstance(given, Rule) else given(_as_meant(inputs[self.site]))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"the function for {self.site!r} must work on an array, as np.minimum does: {error}. "
                "To read other sites, write cw.Rule(function)"
            ) from error
        if values is None or np.shape(values) not in ((), np.shape(inputs[self.site])):
            raise InputError(f"the function for {self.site!r} must return one value for each person")
        return values

    @np.errstate(all="ignore")
    def _check_rounding(self, inputs: Mapping[str, Array]) -> None:
        """People who stand on a cut point, as a table's may, could fall on either side of it."""
        held, meant = (
            np.ravel(self._computed({site: read(each.copy()) for site, each in inputs.items()})).astype(float)
            for read in (np.asarray, _as_written)
        )
        size = np.abs([held, meant])
        if np.count_nonzero(np.abs(held - meant) > np.ptp(size) / 100 + size.max(0) / 1e4) > 1:
            raise InputError(
                f"the function for {self.site!r} gives some people another value in single precision, as at a cut "
                "point that they stand on; cut between their values, or call numpyro.enable_x64() first"
            )

    def _looked_up(self, column: _PersonValues, people: Array) -> Array:
        last = column.start + len(column.values) - 1
        if people.min() < column.start or people.max() > last:
            raise InputError(
                f"do() has values of {self.site!r} for people {column.start:,} to {last:,}, and others are asked "
                "for. Give a value for each, or a number or a function, which serves anyone"
            )
        values: Array = column.values[people - column.start]
        return values


Intervention = float | Assignment


def checked(site: str, value: Any, categories: range | None = None) -> Intervention:
    """What `do` was given, if it is fit to set the site. `categories` is given if the site is discrete."""
    if isinstance(value, Assignment):
        return Assignment(site, value.given, categories)
    if isinstance(value, Rule) or callable(value):
        return Assignment(site, as_it_is_now(value), categories)
    if isinstance(value, Real):
        size: Any = abs(value)  # A whole number may be too large for a float.
        return float(_allowed(site, float(value) if size <= _LARGEST else math.inf, categories))
    values = np.array(value if isinstance(value, list | tuple) or hasattr(value, "dtype") else None)
    if values.dtype.kind not in "biuf" or values.ndim > 1 or not values.size:
        raise InputError(
            f"do() sets {site!r} to a number or a function of its natural value, to an array with a number for "
            f"each person, or by a cw.Rule; not to {value!r:.40}"
        )
    _allowed(site, values, categories)
    if values.ndim == 0:
        return float(values)
    return Assignment(site, _column(site, values, getattr(value, "index", None)), categories)


def per_person(site: str, values: Array, start: int) -> Assignment:
    """Values that the site itself has taken, for the people numbered from `start`."""
    return Assignment(site, _PersonValues(values, start), None)


def shifted(site: str, by: float) -> Assignment:
    """Each person's natural value and so much more. That needs no check that it treats each alone."""
    return Assignment(site, lambda natural: natural + by, None, True)


def check_reads(site: str, intervention: Intervention, sites: Sequence[str]) -> None:
    """A rule may read only what is drawn before its site. A protein outside the cast comes after all the sites."""
    for read in reads_of(intervention):
        if read not in sites:
            raise InputError(f"the rule for {site!r} reads an {unknown('site', read, sites)}")
        if site in sites and sites.index(read) > sites.index(site):
            raise InputError(
                f"the rule for {site!r} reads {read!r}, which is drawn after it; see the order of `world.sites`, "
                "in which a table's columns keep theirs"
            )


def is_function(intervention: Intervention) -> bool:
    return isinstance(intervention, Assignment) and not isinstance(intervention.given, _PersonValues)


def reads_of(intervention: Intervention) -> list[str]:
    return intervention.reads if isinstance(intervention, Assignment) else []


def forced_value(
    intervention: Intervention, natural: Any, sites: Mapping[str, Any], people: Array | None = None
) -> Any:
    """A site's values under an intervention, in the shape and type of its natural ones.

    `sites` has the values of those before it, and `people` their numbers, if they do not count from 0.
    """
    library = np if isinstance(natural, np.ndarray) else jnp
    values = intervention(natural, sites, people) if isinstance(intervention, Assignment) else intervention
    return library.full(np.shape(natural), values, library.result_type(natural))


def _allowed(site: str, values: Any, categories: range | None) -> Any:
    if not np.all(np.abs(values) <= _LARGEST):
        raise InputError(f"do() would set {site!r} to a value that is not finite")
    if categories and not np.all(
        np.clip(np.floor(np.asarray(values, float)), categories[0], categories[-1]) == values
    ):
        whole = f"a whole number from {categories[0]} to {categories[-1]}, the range that occurs"
        raise InputError(
            f"do() can set {site!r} only to {whole if categories[20:] else f'one of {[*categories]}'}"
        )
    return values


def _column(site: str, values: Array, index: Any) -> _PersonValues:
    """A column of `world.sample` knows its people. Any other array starts at person 0."""
    if getattr(index, "name", None) != "person":
        return _PersonValues(values, 0)
    order = np.argsort(people := np.asarray(index))
    if np.any(np.diff(people[order]) != 1):
        raise InputError(f"the values for {site!r} leave out or repeat some people; give one for each")
    return _PersonValues(values[order], int(people.min()))


def _unpickled(pickled: bytes) -> Assignment:
    return Assignment(*cloudpickle.loads(pickled))
