"""A setting that a user gives is met, or the world is refused."""

from typing import NamedTuple

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError

PEOPLE_CHECKED = 2**15
_ERRORS_ALLOWED = 4
PEOPLE_FOR_VALUES, _LEAST_OBSERVED = 2**13, 0.001


class UnmetSetting(InputError):
    """A world cannot be as a setting says."""


def require_some_observed(flag: str, values: Array) -> None:
    """The flag says whose reading is complete."""
    if values.mean() < _LEAST_OBSERVED:
        raise UnmetSetting(
            f"{flag} is 1 for {values.sum()} of {len(values):,} people, so next to nobody is observed; "
            "give the trap a lower share or rate, or limits in the site's own units"
        )


class Codes(NamedTuple):
    """A site that a trap reads as whole numbers from 0."""

    site: str
    most: float
    use: str
    owner: str | None

    def check(self, values: Array) -> None:
        odd = values[(values < 0) | (values > self.most) | (values % 1 != 0)]
        if values.ndim > 1 or len(odd):
            wanted, source = ("be 0 or 1", "Bernoulli") if self.most == 1 else ("count from 0", "Categorical")
            raise InputError(
                f"cannot plant {self.owner}: {self.site!r} must {wanted} for {self.use}, and someone has "
                f"{(odd if values.ndim == 1 else values)[0]}; draw it from a {source}"
            )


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
