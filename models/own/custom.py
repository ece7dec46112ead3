"""A user's own NumPyro program for one person, as a disease model."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import model_validator

from causalworld.core.noise.streams import Streams
from causalworld.core.plan.roles import Layout
from causalworld.models.liability import DriverCount
from causalworld.models.own.control_flow import Unrolled
from causalworld.models.own.own_model import OwnModel
from causalworld.models.own.program import checked_sites


class Custom(OwnModel):
    """Your own NumPyro program for one person, as a disease model. Proteins are added to it.

    Its sites are left on their own scale, so drivers' weights and traps' settings are in their units. For a model
    with priors, plates or data, use `from_numpyro`.

    Args:
        function: The program. It takes no arguments.
        roles: The site that has each role that traps ask for, such as `{"liability": "severity"}`. Only that one is
            required, and it must be a sample site.
        observed: The sites that an analyst is given. The others are hidden.
        readings: Hidden sites that an analyst is taken to know, each with the observed site that measures it in its
            units.
        traits: Signs of the disease, each with its slope on the liability. Experiments report them, or else the
            liability.
        facts: Numbers that a trap asks for, such as `centre_effects`.
        drivers: How many proteins cause the disease.
        weight_range: The least and the greatest size of their weights.
        markers: A dict with any of the proteins' `count`, `cis_variance`, `allele_frequency` and `assay_noise_sd`.
    """

    id = "custom"

    roles: Mapping[str, str]
    observed: tuple[str, ...]
    drivers: DriverCount = 1

    @model_validator(mode="after")
    def _fits_its_program(self) -> Self:
        if not self.roles:
            raise ValueError("roles must name the disease's site; models.from_numpyro needs none")
        self._check_roles(checked_sites(self.program, None), self.observed)
        return self

    def lay_out(self, streams: Streams) -> Layout:
        return self._layout(streams, self.observed)

    def program(self, parameters: Any) -> None:
        with Unrolled():
            self.function()
