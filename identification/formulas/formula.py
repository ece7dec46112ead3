"""An effect, written in terms of the observed distribution."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from pydantic import computed_field, model_validator

from causalworld.base.errors import InputError
from causalworld.identification.formulas import notation
from causalworld.identification.formulas.steps import Held, Probability, Step, inputs
from causalworld.identification.statement import Record

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from causalworld.identification.formulas.frequencies import Frequencies


class Formula(Record):
    """The distribution of the outcome if the treatments were set, in terms of the data.

    Attributes:
        treatments: The nodes that are set.
        outcome: The node whose distribution it gives, or a tuple of several.
        selected: If there are any, the effect and every probability are those among the people selected on these
            nodes.
        given: The nodes that it is conditional on. A treatment among them has the value that people in fact had.
        held: Those of `given` that are at one value, each with that value.
        mediators: The nodes that are as they would be under the treatment's control value.
        data: The sources, one for each table. It is empty for one complete table.
        missing: Each node that has missing values, with its indicator.
        steps: How `mean` computes it. Their form is not public.
    """

    treatments: tuple[str, ...]
    outcome: str | tuple[str, ...]
    selected: tuple[str, ...] = ()
    given: tuple[str, ...] = ()
    held: Held = ()
    mediators: tuple[str, ...] = ()
    data: tuple[Probability, ...] = ()
    missing: tuple[tuple[str, str], ...] = ()
    steps: tuple[Step, ...]

    @model_validator(mode="after")
    def _reads_earlier_steps(self) -> Self:
        places = (0 <= each < place for place, step in enumerate(self.steps) for each in inputs(step))
        if not self.steps or not all(places):
            raise ValueError("a formula needs one step or more, each of which reads only earlier ones")
        return self

    @property
    def _target(self) -> Probability:
        outcomes = (self.outcome,) if isinstance(self.outcome, str) else self.outcome
        return Probability(of=outcomes, do=self.treatments, given=self.given, held=self.held)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        """The formula as plain text. A prime marks a node that is summed over while it also has a set value."""
        return notation.write(notation.TEXT, self.steps, self._target, self.mediators, self.selected)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def latex(self) -> str:
        """The formula for LaTeX's math mode."""
        return notation.write(notation.LATEX, self.steps, self._target, self.mediators, self.selected)

    def mean(
        self,
        table: "pd.DataFrame | Sequence[pd.DataFrame]",
        do: Mapping[Any, Hashable] | None = None,
        weights: "ArrayLike | str | None" = None,
        *,
        given: Mapping[Any, Hashable] | None = None,
        control: Hashable = None,
    ) -> float:
        """The outcome's mean if the treatments were set, from discrete data.

        If the formula needs a stratum in which the table has no one, an `InputError` names it.

        Args:
            table: A DataFrame with a column for each node that the formula reads, or a list in the order of `data`.
                A node that its source holds at a value needs no column. A missing value is NaN.
            do: The value of each treatment, such as `{"X": 1}`.
            weights: A count or a probability for each row, or the name of such a column in each table. By default
                each row counts once.
            given: The value of each node that the effect is conditional on, unless the question holds it.
            control: For natural effects, the treatment's value under which the mediators arise.

        >>> import pandas as pd
        >>> from causalworld.identification import CausalGraph, identify
        >>> formula = identify(CausalGraph([("Z", "X"), ("Z", "Y"), ("X", "Y")]), "X", "Y").formula
        >>> print(formula)
        P(y | do(x)) = Σ_z P(y | x, z) P(z)
        >>> table = pd.DataFrame({"Z": [0, 0, 1, 1], "X": [0, 1, 0, 1], "Y": [0, 0, 0, 1]})
        >>> formula.mean(table, {"X": 1}, weights=[4, 2, 1, 1])
        0.25
        """
        if not isinstance(self.outcome, str):
            raise InputError(
                "several outcomes have no one mean; `distribution` gives their joint probabilities"
            )
        data, probabilities = self._evaluate(table, do, weights, given, control)
        return float(probabilities @ data.numbers(self.outcome))

    def distribution(
        self,
        table: "pd.DataFrame | Sequence[pd.DataFrame]",
        do: Mapping[Any, Hashable] | None = None,
        weights: "ArrayLike | str | None" = None,
        *,
        given: Mapping[Any, Hashable] | None = None,
        control: Hashable = None,
    ) -> "pd.Series":
        """The probability of each value of the outcome, or of each combination if there are several.

        Args:
            table, do, weights, given, control: As for `mean`.
        """
        import pandas as pd

        data, probabilities = self._evaluate(table, do, weights, given, control)
        outcomes = sorted(self._target.of)
        index = pd.MultiIndex.from_product([data.levels[node] for node in outcomes], names=outcomes)
        return pd.Series(probabilities.ravel(), index if len(outcomes) > 1 else index.get_level_values(0))

    def _evaluate(
        self, table: Any, do: Any, weights: Any, given: Any, control: Hashable
    ) -> "tuple[Frequencies, Any]":
        from causalworld.identification.formulas.frequencies import Frequencies

        do = _values(do, self.treatments, "treatment")
        given = _values(given, [node for node in self.given if node not in dict(self.held)], "given node")
        if (control is None) == bool(self.mediators):
            raise InputError(
                "`control`, the treatment's other value, is needed for natural effects and only for them"
            )
        star = next((given[node] for node in do if node in given), control)
        read = [step for step in self.steps if isinstance(step, Probability)]
        data = Frequencies(table, read, weights, self.selected, self.data, dict(self.missing))
        return data, data.distribution(data.evaluate(self.steps, star), self._target.of, given | do)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Formula: {self.text}>"

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self.latex}$"


def _values(values: object, nodes: Sequence[str], role: str) -> dict[str, Hashable]:
    values = {} if values is None else values
    if not isinstance(values, Mapping) or sorted(map(str, values)) != sorted(nodes):
        raise InputError(
            f"expected a value for each {role} and nothing else, as in {dict.fromkeys(nodes, 1)}, not {values!r:.80}"
        )
    return {str(node): value for node, value in values.items()}
