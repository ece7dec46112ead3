"""How strong an omitted confounder would have to be, after Cinelli and Hazlett (2020), and how strong it is."""

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import computed_field

from causalworld.identification.statement import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Sensitivity(Record):
    """A linear regression of the outcome on the exposure, and what an omitted confounder could do to it.

    A confounder's strength is two partial R²: with the exposure, and with the outcome given the exposure.

    Attributes:
        covariates: What the regression adjusts for.
        estimate, se: The exposure's slope, and its standard error.
        degrees_of_freedom: Those of the residuals.
        true_effect: What `do` gives.
        true_confounding: The two R² of the common causes that the regression omits. None if no such cause accounts
            for its error.
    """

    covariates: tuple[str, ...]
    estimate: float
    se: float
    degrees_of_freedom: int
    true_effect: float
    true_confounding: tuple[float, float] | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def robustness_value(self) -> float:
        """A confounder with both R² at this value would explain the whole estimate away."""
        squared = (self.estimate / self.se) ** 2 / self.degrees_of_freedom
        return float(2 / (1 + np.sqrt(1 + 4 / squared))) if squared else 0.0

    def bias(self, r2_exposure: Any, r2_outcome: Any) -> Any:
        """The size of the bias that a confounder would cause.

        Args:
            r2_exposure: Its partial R² with the exposure. It may be an array.
            r2_outcome: Its partial R² with the outcome, given the exposure.
        """
        return self.se * np.sqrt(self.degrees_of_freedom * r2_outcome * r2_exposure / (1 - r2_exposure))

    def curve(self, r2_exposure: Any, effect: float = 0.0) -> Any:
        """The partial R² with the outcome that a confounder would need, to bring the estimate to some effect.

        Args:
            r2_exposure: Its partial R² with the exposure. It may be an array.
            effect: Where the estimate is to be brought.
        """
        return ((self.estimate - effect) / self.bias(r2_exposure, 1)) ** 2

    def draw(self) -> "Figure":
        """The curves that bring the estimate to 0 and to the truth, with the true confounding marked."""
        from matplotlib.figure import Figure

        limit = min(0.999, max(0.05, 1.5 * max(self.robustness_value, *self.true_confounding or (0,))))
        r2, figure = np.linspace(limit / 1000, limit, 500), Figure(figsize=(4.6, 4.2), layout="constrained")
        axes = figure.add_subplot(xlim=(0, limit), ylim=(0, limit), title=f"Estimate {self.estimate:.3g}")
        axes.set(xlabel="Partial R² with the exposure", ylabel="Partial R² with the outcome")
        axes.plot(r2, self.curve(r2), label="brings it to 0")
        axes.plot(r2, self.curve(r2, self.true_effect), "--", label=f"to the truth, {self.true_effect:.3g}")
        if self.true_confounding:
            axes.plot(*self.true_confounding, "kD", clip_on=False, label="true confounding")
        axes.legend(frameon=False)
        return figure

    def __str__(self) -> str:
        text = (
            f"regression gives {self.estimate:.3g} for a true {self.true_effect:.3g}; "
            f"a confounder with partial R² of {self.robustness_value:.1%} would explain it away"
        )
        if self.true_confounding:
            text += ", and the true one has {:.1%} with the exposure and {:.1%} with the outcome"
        return text.format(*self.true_confounding or ())
