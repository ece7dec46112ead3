"""Models that cannot be worlds as they are, and how to convert them."""

import inspect
from typing import Any

from causalworld.base.errors import InputError


def refuse_other_libraries(model: Any) -> None:
    if any(kind.__module__.startswith("dowhy.gcm") for kind in type(model).__mro__):
        raise InputError(
            "a model of dowhy.gcm cannot be a world, since its mechanisms are not written in JAX. Write each as a "
            "numpyro.sample for models.from_numpyro, or draw new equations with models.from_graph(model.graph)"
        )
    used = [*type(model).__mro__]
    if inspect.isfunction(model):
        read = inspect.getclosurevars(model)
        used += [*read.globals.values(), *read.nonlocals.values()]
    libraries = {
        str(each.__name__ if inspect.ismodule(each) else getattr(each, "__module__", "")).partition(".")[0]
        for each in used
    }
    if "pyro" in libraries and "numpyro" not in libraries:
        raise InputError(
            "a Pyro model cannot be a world, since it is not written in JAX. Import numpyro for pyro and jax.numpy "
            "for torch, which have nearly the same calls, and pass the function to models.from_numpyro"
        )
