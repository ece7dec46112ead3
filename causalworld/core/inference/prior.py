"""People drawn with no regard to any row. They show each site's scale, and how it follows from its causes."""

from functools import cached_property
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import biject_to, constraints

from causalworld.base.arrays import Array
from causalworld.core.compiling import jit, tracing
from causalworld.core.engine.model import SiteDistribution
from causalworld.core.engine.program import Site
from causalworld.core.engine.simulator import Simulator
from causalworld.core.inference.program import run_choosing
from causalworld.core.noise.people_first import PeopleFirst, unwrapped


class Prior:
    people = 4_096

    def __init__(self, world: Simulator, noisy: frozenset[str]) -> None:
        self._world, self._noisy = world, noisy
        self.values = world.draw(self.people)
        self.discrete = {site for site in noisy if world.site(site).dtype.kind != "f"}
        self.categories = {site: count for site in self.discrete if (count := _categories(world.site(site)))}
        """For a discrete site that counts from 0 to a fixed limit, how many values it can take."""
        self._compiled = jit(self._recompute)
        self.places: dict[str, Array] = self._run(self.values)[1]
        """The values of each site that has noise, on the real line if they are continuous."""

    @cached_property
    def independent(self) -> set[str]:
        """The sites whose elements are independent, given their causes."""
        plain = {site: unwrapped(self._world.site(site).template) for site in self._noisy}
        plain = {
            site: unwrapped(d.base_dist) if isinstance(d, PeopleFirst) else d for site, d in plain.items()
        }
        return {site for site, distribution in plain.items() if not distribution.event_shape}

    def may_lack_a_part(self, site: str) -> bool:
        """Whether some of its elements can be inferred while the others stay as they are."""
        is_unbounded = site not in self.discrete and np.array_equal(
            self.places.get(site, ()), self.values[site]
        )
        return is_unbounded or site in self.independent

    def is_number(self, site: str) -> bool:
        return self.values[site].ndim == 1 and self.values[site].dtype.kind == "f"

    def is_linear(self, site: str, cause: str) -> bool:
        """Whether a computed site is a straight line in its cause, for everyone, with a slope of their own."""
        points = [np.roll(self.values[cause], shift) for shift in range(3)]
        start, *ends = (self._run(self.values | {cause: point})[0][site] for point in points)
        rises, runs = [end - start for end in ends], [point - points[0] for point in points[1:]]
        bend = np.abs(rises[0] * runs[1] - rises[1] * runs[0]).max()
        return bool(np.mean(rises[0] != 0) > 0.99 and bend < 2e-3 * rises[0].std() * runs[0].std())

    def _run(self, values: dict[str, Array]) -> Any:
        with tracing(self._world.plan.layout.double):
            return jax.device_get(self._compiled({site: values[site] for site in self._noisy}))

    def _recompute(self, given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        places = {}

        def choose(site: str, distribution: SiteDistribution) -> Any:
            if site not in given:
                return distribution.derived("natural")
            places[site] = (
                given[site] if site in self.discrete else biject_to(distribution.support).inv(given[site])
            )
            return given[site]

        return run_choosing(self._world, self.people, choose), places


def _categories(site: Site) -> int | None:
    distribution = unwrapped(site.template)
    if site.shape:
        return None
    if isinstance(distribution, dist.CategoricalProbs | dist.CategoricalLogits):
        return int(vars(distribution).get("logits", vars(distribution).get("probs")).shape[-1])
    most = (
        1
        if distribution.support is constraints.boolean
        else getattr(distribution.support, "upper_bound", None)
    )
    return most + 1 if isinstance(most, int) else None
