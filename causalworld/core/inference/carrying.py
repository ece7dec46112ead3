"""What a value would have been under other parameters, had its noise stayed the same.

These rules are the inverse of those in `noise`, and a test holds them to what `do` gives.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular

from causalworld.core.noise.people_first import PeopleFirst, unwrapped
from causalworld.core.noise.quantiles import family_of


def carried(value: Any, before: dist.Distribution, after: dist.Distribution, tie: Any) -> Any:
    """A discrete value stands for a range of noise, and the uniform `tie` picks from it.

    Raises NotImplementedError for a distribution whose noise cannot be recovered.
    """
    old, new = unwrapped(before), unwrapped(after)
    if isinstance(old, PeopleFirst):
        return new.moved(carried(old.restored(value), old.base_dist, new.base_dist, old.restored(tie)))
    if isinstance(old, dist.TransformedDistribution):
        for transform in reversed(old.transforms):
            value = transform.inv(value)
        value = carried(value, old.base_dist, new.base_dist, tie)
        for transform in new.transforms:
            value = transform(value)
        return value
    if isinstance(old, dist.Normal):
        return new.loc + new.scale / old.scale * (value - old.loc)
    if isinstance(old, dist.MultivariateNormal):
        root = jnp.broadcast_to(old.scale_tril, (*value.shape, value.shape[-1]))
        return (
            new.loc
            + (new.scale_tril @ solve_triangular(root, (value - old.loc)[..., None], lower=True))[..., 0]
        )
    if isinstance(old, dist.BernoulliProbs | dist.BernoulliLogits):
        return jnp.where(value, tie * old.probs, old.probs + tie * (1 - old.probs)) < new.probs
    if isinstance(old, dist.CategoricalProbs | dist.CategoricalLogits):
        share = jnp.clip((value + tie)[..., None] - jnp.arange(old.probs.shape[-1]), 0, 1)
        return ((share * old.probs).sum(-1, keepdims=True) > jnp.cumsum(new.probs, -1)[..., :-1]).sum(-1)
    if (found := family_of(old, value.shape)) and (then := family_of(new, value.shape)):
        return found[0].carried(np.asarray(value), found[1], then[1], np.asarray(tie))
    if isinstance(old, dist.Exponential):
        return value * old.rate / new.rate
    if old.is_discrete or old.event_dim:
        raise NotImplementedError
    return new.icdf(jnp.clip(old.cdf(value), 1e-7, 1 - 1e-7))
