"""An effect, written in terms of the observed distribution."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, Self

from pydantic import computed_field, model_validator

from causalworld.base.errors import InputError
from causalworld.identification.formulas import notation
from causalworld.identification.formulas.steps import Probability, Step, inputs
from causalworld.identification.statement import Record

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike


class Formula(Record):
    """The distribution of the outcome if the treatments were set, in terms of the observed one.

    Attributes:
        treatments: The nodes that are set.
        outcome: The node whose distribution it gives.
        selected: If there are any, the effect and every probability are those among the people selected on these
            nodes.
        steps: How `mean` computes it. Their form is not public.
    """

    treatments: tuple[str, ...]
    outcome: str
    selected: tuple[str, ...] = ()
    steps: tuple[Step, ...]

    @model_validator(mode="after")
    def _reads_earlier_steps(self) -> Self:
        places = (0 <= each < place for place, step in enumerate(self.steps) for each in inputs(step))
        if not self.steps or not all(places):
            raise ValueError("a formula needs one step or more, each of which reads only earlier ones")
        return self

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        """The formula as plain text. A prime marks a node that is summed over while it also has a set value."""
        return notation.write(notation.TEXT, self.steps, self.treatments, self.outcome, self.selected)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def latex(self) -> str:
        """The formula for LaTeX's math mode."""
        return notation.write(notation.LATEX, self.steps, self.treatments, self.outcome, self.selected)

    def mean(
        self, table: "pd.DataFrame", do: Mapping[Any, Hashable], weights: "ArrayLike | str | None" = None
    ) -> float:
        """The outcome's mean if the treatments were set, from discrete data.

        If the formula needs a stratum in which the table has no one, an `InputError` names it.

        Args:
            table: A DataFrame with a column for each node that the formula reads.
            do: The value of each treatment, such as `{"X": 1}`.
            weights: A count or a probability for each row, or the name of such a column. By default each row counts
                once.

        >>> import pandas as pd
        >>> from causalworld.identification import CausalGraph, identify
        >>> formula = identify(CausalGraph([("Z", "X"), ("Z", "Y"), ("X", "Y")]), "X", "Y").formula
        >>> print(formula)
        P(y | do(x)) = Σ_z P(y | x, z) P(z)
        >>> table = pd.DataFrame({"Z": [0, 0, 1, 1], "X": [0, 1, 0, 1], "Y": [0, 0, 0, 1]})
        >>> formula.mean(table, {"X": 1}, weights=[4, 2, 1, 1])
        0.25
        """
        from causalworld.identification.formulas.frequencies import Frequencies

        if not isinstance(do, Mapping) or sorted(map(str, do)) != sorted(self.treatments):
            raise InputError(
                f"expected a value for each treatment and nothing else, as in "
                f"{dict.fromkeys(self.treatments, 1)}, not {do!r:.80}"
            )
        read = [node for step in self.steps if isinstance(step, Probability) for node in step.of + step.given]
        data = Frequencies(table, {self.outcome, *read}, weights, self.selected)
        return data.mean(data.evaluate(self.steps), self.outcome, {str(node): do[node] for node in do})

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Formula: {self.text}>"

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self.latex}$"
