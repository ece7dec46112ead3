"""A user's own NumPyro program for one person, as a disease model."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import model_validator

from causalworld.core.roles import Layout
from causalworld.core.streams import Streams
from causalworld.models.liability import DriverCount
from causalworld.models.own.control_flow import Unrolled
from causalworld.models.own.own_model import OwnModel
from causalworld.models.own.program import checked_sites


class Custom(OwnModel):
    """A NumPyro program for one person, with no arguments, and the roles of its sites. Proteins are added to it.

    Its sites are left on their own scale, so drivers' weights and traps' settings are in their units.
    For a model with priors, plates or data, use `from_numpyro`.
    """

    id = "custom"

    roles: Mapping[str, str]
    """The site that has each role. Only `liability` is required."""
    observed: tuple[str, ...]
    """The sites that an analyst is given. The others are hidden."""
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
