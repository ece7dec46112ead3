"""Reads the data and the posterior that users give to `from_numpyro`."""

import hashlib
import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError

_WIDEST_SPLIT = 64
_ROUNDING = 1e-3


class Arrays(Mapping[str, Array]):
    """Named arrays in a world's own types, copied so that they never change."""

    def __init__(self, arrays: Mapping[str, Any] = {}, *, are_columns: bool = False) -> None:
        self._arrays = {name: _canonical(name, values, are_columns) for name, values in arrays.items()}

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return f"<{', '.join(f'{name} {values.shape}' for name, values in self.items())}>"

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: digest_of(values) for name, values in self.items()}


def digest_of(values: Array) -> str:
    return f"{values.dtype}{list(values.shape)} {hashlib.sha256(values.tobytes()).hexdigest()[:16]}"


def split_data(function: Callable[..., object], data: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The columns of `data`, and its single values. A data frame may have columns that the function does not take."""
    if data is None:
        return {}, {}
    parameters = inspect.signature(function).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if hasattr(data, "columns") and not isinstance(data, Mapping):
        data = {name: data[name] for name in data.columns if takes_any or name in parameters}
    if not isinstance(data, Mapping):
        raise InputError(
            f'data maps the model\'s arguments to columns, as {{"age": ages}} does, not {data!r:.40}'
        )
    if len({tuple(values.index) for values in data.values() if hasattr(values, "iloc")}) > 1:
        raise InputError(
            "the columns have different indexes, so their rows may be other people; take them from one table"
        )
    single = {name: value for name, value in data.items() if np.ndim(value) == 0}
    return {name: values for name, values in data.items() if name not in single}, single


def check_lengths(data: Arrays) -> None:
    lengths = {name: len(values) for name, values in data.items()}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        raise InputError(
            f"each column needs a row for each person, and their lengths are {lengths}. "
            "Pass what is not about people in `arguments`"
        )


def column_sites(name: str, values: Array) -> dict[str, Array]:
    """A column as sites. A narrow matrix has one for each of its own columns, so that `do` can set them."""
    if not np.isfinite(values).all():
        raise InputError(
            f"the column {name!r} has {np.sum(~np.isfinite(values)):,} missing or infinite values; "
            "fill them in, or leave those rows out"
        )
    is_split = values.ndim == 2 and values.shape[1] <= _WIDEST_SPLIT
    parts = {f"{name}[{place}]": part for place, part in enumerate(values.T)} if is_split else {name: values}
    return {
        site: part.astype(np.int32) if np.isin(part, (0, 1)).all() else part for site, part in parts.items()
    }


def posterior_samples(posterior: Any) -> Mapping[str, Any]:
    """Each variable's draws, from a dict of them, an MCMC or an InferenceData."""
    if hasattr(posterior, "get_samples"):
        posterior = posterior.get_samples()
    posterior = getattr(posterior, "posterior", posterior)
    if hasattr(posterior, "data_vars"):
        return {name: draws.transpose("chain", "draw", ...) for name, draws in posterior.data_vars.items()}
    if not isinstance(posterior, Mapping):
        raise InputError(
            f"posterior takes a dict of draws, an MCMC or an InferenceData, not {posterior!r:.40}"
        )
    return posterior


def draws_of(samples: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> Array | None:
    """A parameter's draws, with the chains joined. `level[2]` is the third step of a scan's `level`."""
    whole, _, step = name.removesuffix("]").rpartition("[")
    is_step = name not in samples and whole in samples and step.isdigit()
    if name not in samples and not is_step:
        return None
    draws = np.asarray(samples[whole if is_step else name])
    leading = draws.ndim - len(shape) - is_step
    if leading not in (1, 2) or draws.shape[draws.ndim - len(shape) :] != shape or not draws.size:
        raise InputError(
            f"the posterior's {name!r} has the shape {draws.shape}, and needs an axis of draws before {shape}"
        )
    return (draws.take(int(step), leading) if is_step else draws).reshape(-1, *shape)


def _canonical(name: str, given: Any, is_column: bool) -> Array:
    values = np.asarray(
        np.ma.filled(given.astype(float), np.nan) if isinstance(given, np.ma.MaskedArray) else given
    )
    if values.dtype == object and hasattr(given, "isna"):  # pandas' types with a missing value of their own
        with suppress(TypeError, ValueError):
            values = given.to_numpy(float, na_value=np.nan)
    whole, real = (jnp.result_type(each) for each in (int, float))
    kind: Any = {"b": bool, "i": whole, "u": whole, "f": real}.get(values.dtype.kind)
    if kind is None:
        raise InputError(f"{name!r} must hold numbers; number its categories from 0, as pd.factorize does")
    with np.errstate(over="ignore"):
        copy: Array = values.astype(kind)
    if (kind is whole and not np.array_equal(copy, values)) or (is_column and _is_ruined(values, real)):
        raise InputError(
            f"{name!r} has numbers too large or too close together for {8 * real.itemsize} bits; subtract its mean "
            "or rescale it, or call numpyro.enable_x64() first"
        )
    copy.flags.writeable = False
    return copy


def _is_ruined(values: Array, dtype: Any) -> bool:
    """Whether rounding moves a value by a thousandth of the gaps between people. Whole numbers meet floats too."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        exact = np.where(np.isfinite(values), values, np.nan).astype(float)
        errors, spread = np.abs(exact.astype(dtype) - exact), np.nanstd(exact, axis=0)
        return bool(np.any((errors > _ROUNDING * spread) & (spread > 1e-12 * np.abs(exact))))
