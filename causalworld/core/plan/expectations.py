"""A setting that a user gives is met, or the world is refused."""

from typing import NamedTuple

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError

PEOPLE_CHECKED = 2**15
_ERRORS_ALLOWED = 4


class UnmetSetting(InputError):
    """A world cannot be as a setting says."""


class Expectation(NamedTuple):
    """What a setting says of a site. `Stage.expect` explains the fields."""

    site: str
    mean: float | None
    sd: float | None
    within: float
    otherwise: str

    def check(self, values: Array) -> None:
        mean, sd = values.mean(dtype=float), values.std(dtype=float)
        room = self.within + _ERRORS_ALLOWED * sd / len(values) ** 0.5
        for name, wanted, found in ("a mean", self.mean, mean), ("an SD", self.sd, sd):
            if wanted is not None and not abs(found - wanted) <= room:
                raise UnmetSetting(
                    f"{self.site} has {name} of {found:.3g}, not {wanted:.3g}: {self.otherwise}"
                )
