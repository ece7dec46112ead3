"""Warns where users' code gives a Bernoulli a probability outside 0 to 1, as a linear model of risk may.

A site is 1 where its uniform noise is below its probability. So noise from just beyond 0 and 1 shows who has such a
probability, and nothing more is compiled. It is no error, since stored worlds may have one, and must still open.
"""

import warnings
from collections.abc import Callable

import numpyro.distributions as dist

from causalworld.base.arrays import Array

_ROUNDING = 1e-5


def is_drawn_by_its_chance(law: dist.Distribution) -> bool:
    while isinstance(law, dist.ExpandedDistribution | dist.Independent):
        law = law.base_dist
    return isinstance(law, dist.BernoulliProbs)


def warn_of_impossible_chances(site: str, drawn_with: Callable[[float], Array]) -> bool:
    """`drawn_with` gives the site for some people whose own noise there is all that number. True if it warned."""
    impossible = (drawn_with(1 + _ROUNDING) == 1) | (drawn_with(-_ROUNDING) == 0)
    if impossible.any():
        warnings.warn(
            f"the probability of {site!r} is outside 0 to 1 in {impossible.mean():.1%} of draws, and is taken as the "
            "nearer of the two; true effects are those of that model. Give the Bernoulli `logits`, or clip it yourself",
            stacklevel=2,
        )
    return bool(impossible.any())
