"""What an estimator is given: people, and what each column is to the question."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import TypeAdapter

from causalworld.base.errors import InputError, unknown

if TYPE_CHECKING:
    from causalworld.core.plan.questions import Question
    from causalworld.estimators.batch import Batch
    from causalworld.identification import Verdict

GROUPS = ("covariates", "components", "genotypes", "ancestry", "proteins", "markers")
OPTIONAL_ROLES = frozenset({*GROUPS, "time", "event"})
_LISTS = (*GROUPS, "mediators", "assigned")


@dataclass(frozen=True, eq=False)
class Data:
    """Released columns, a row for each person, and what each is to the question. A missing value is NaN.

    Args:
        table: The people. Every other argument names its columns.
        exposure: What is set. Where two values are compared, it is 0 at the first and 1 at the second.
        outcome: What it may change.
        covariates: Measured causes that the exposure does not change.
        components: These stand for ancestry and the proteome's factors.
        genotypes: Candidates, among which an estimator finds its own instruments.
        ancestry: These stand for ancestry alone, such as the genotypes' principal components. MR adjusts for them.
        proteins: Other assays.
        markers: Signs of disease that everyone has.
        selected: Who has the outcome, if not everyone.
        time: The years of follow-up. In a question about survival it is the time asked about, and `outcome` is
            what counts of it, for those in whom that is known. A censored outcome is its own `time`.
        event: Whether the follow-up ended in an event.
        family: Each person's family, if some are siblings.
        verdict: The certificate's verdict. Only an oracle's data has it, and hidden variables.
        question: What was asked, with its `kind`, `contrasts` and `doses`. None means the average effect.
        subgroup: Who is in the subgroup that is asked about.
        treated: Who has the exposure that the question is restricted to.
        mediators: What a direct effect goes around, or an indirect one through.
        treatments: For treatments in turn, each in its own units, with the covariates that come before it.
        assigned: For the value of a rule, what the rule gives each person: a column for each treatment.
        population: If only some are enrolled, the covariates of all who were invited. It is a table of its own.

    >>> import pandas as pd
    >>> from causalworld.estimators import Data
    >>> Data(pd.DataFrame({"x": [0, 1], "y": [2.0, None]}), "x", "y").complete("x", "y").shape
    (1, 2)
    """

    table: pd.DataFrame
    exposure: str
    outcome: str
    _: KW_ONLY
    covariates: Sequence[str] = ()
    components: Sequence[str] = ()
    genotypes: Sequence[str] = ()
    ancestry: Sequence[str] = ()
    proteins: Sequence[str] = ()
    markers: Sequence[str] = ()
    selected: str | None = None
    time: str | None = None
    event: str | None = None
    family: str | None = None
    verdict: "Verdict | None" = None
    question: "Question | None" = None
    subgroup: str | None = None
    treated: str | None = None
    mediators: Sequence[str] = ()
    treatments: Mapping[str, Sequence[str]] | None = None
    assigned: Sequence[str] = ()
    population: pd.DataFrame | None = None
    _cohort: "tuple[Batch, int] | None" = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        single = [self.selected, self.time, self.event, self.family, self.subgroup, self.treated]
        named = [self.exposure, self.outcome, *filter(None, single)]
        for role in _LISTS:
            if isinstance(group := getattr(self, role), str):
                raise InputError(f"give a list of columns, such as [{group!r}]")
            # A list picks columns of a DataFrame, and a copy has lists of its own.
            vars(self)[role] = list(group)
            named.extend(group)
        for treatment, before in (self.treatments or {}).items():
            named += [treatment, *before]
        if missing := [column for column in named if column not in self.table]:
            raise unknown("column", missing[0], map(str, self.table))
        if isinstance(self.question, Mapping):  # As an exported dataset has it.
            from causalworld.core.plan.questions import Question

            vars(self)["question"] = TypeAdapter(Question).validate_python(self.question)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name != "table" or self._cohort is None:
                raise AttributeError(f"Data has no {name!r}")
            batch, row = self._cohort
            return vars(self).setdefault("table", batch.table(row))

    def __getstate__(self) -> dict[str, Any]:
        return {"table": self.table} | vars(self) | {"_cohort": None}

    def complete(self, *names: str) -> pd.DataFrame:
        """Some columns, for the people who have all of them.

        Args:
            names: The columns.
        """
        columns = list(dict.fromkeys(names))
        if self._cohort and "table" not in vars(self) and columns:
            batch, row = self._cohort
            return batch.table(row, columns)
        return self.table[columns].dropna()


def roles_of(columns: Mapping[str, Any], **roles: Any) -> Data:
    """For a batch: checked against its columns, and with no table."""
    data = Data(columns, **roles)
    del vars(data)["table"]
    return data


def copy_of(data: Data, **changes: Any) -> Data:
    """Nothing that is done to the copy reaches the original."""
    own = object.__new__(type(data))
    (fields := vars(own)).update(vars(data), **changes)
    for role in _LISTS:
        fields[role] = list(fields[role])
    if own.treatments:
        fields["treatments"] = {treatment: list(before) for treatment, before in own.treatments.items()}
    for table in ("table", "population"):
        if fields.get(table) is not None:
            fields[table] = fields[table].copy()
    return own
