"""The two estimators that need the torch extra, which is imported only when they are called."""

from collections.abc import Callable
from importlib import import_module

from numpy.typing import ArrayLike

from causalworld.base.errors import InputError
from causalworld.estimators.data import Data
from causalworld.estimators.estimate import Estimate, Floats


def latent_confounder(data: Data) -> Estimate:
    """Adjustment for hidden factors, of which the other proteins are noisy proxies: Pyro, by SVI."""
    require_torch("latent_confounder")
    from causalworld.estimators import latent

    return latent.fit(data)


def learn_phenotype(
    maps: ArrayLike, target: ArrayLike, *, epochs: int = 20, seed: int = 0
) -> Callable[[ArrayLike], Floats]:
    """Train a small network on T1 maps, and return it as a function of maps. It needs the torch extra.

    Args:
        maps: Shaped (people, 3, 128, 128), in ms, and NaN outside the myocardium.
        target: A released number to predict, for each person. Those with NaN are skipped.
        epochs: How many passes over the maps.
        seed: Fixes the first weights and the order of the batches.
    """
    require_torch("learn_phenotype")
    from causalworld.estimators import phenotype

    return phenotype.train(maps, target, epochs, seed)


def require_torch(estimator: str) -> None:
    try:
        import_module("pyro")
    except ImportError:
        raise InputError(f"{estimator} needs torch and Pyro; in its clone: pip install '.[torch]'") from None
