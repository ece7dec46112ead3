"""A user's own NumPyro program for one person, as a disease model."""

from collections.abc import Mapping

import numpyro
from pydantic import field_validator

from causalworld.models.liability import DriverCount
from causalworld.models.own.calls import Call
from causalworld.models.own.control_flow import Unrolled
from causalworld.models.own.own_model import OwnModel


class Custom(OwnModel):
    """Your own NumPyro program for one person, as a disease model. Proteins are added to it.

    Its sites are left on their own scale, so what drivers and traps add to them is in their units. For a model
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
        double: Whether its worlds are in double precision. By default they are if JAX's `enable_x64` is on.
    """

    id = "custom"

    roles: Mapping[str, str]
    observed: tuple[str, ...]
    drivers: DriverCount = 1

    @field_validator("roles")
    @classmethod
    def _has_roles(cls, roles: Mapping[str, str]) -> Mapping[str, str]:
        if not roles:
            raise ValueError("roles must name the disease's site; models.from_numpyro needs none")
        return roles

    @property
    def _call(self) -> Call:
        def model(people: int) -> None:
            # Inside the plate, since NumPyro lets no scan through one.
            with numpyro.plate("people", people), Unrolled():
                self.function()

        return Call(model, "people", {})
