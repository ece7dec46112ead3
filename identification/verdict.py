"""Whether an effect can be learned from observation, with the evidence."""

from collections.abc import Iterable
from textwrap import shorten
from typing import Literal

from pydantic import computed_field

from causalworld.identification.formula import Formula
from causalworld.identification.statement import Record, Statement

Library = Literal["DoWhy", "pgmpy", "y0", "causalworld"]
Status = Literal["identified", "instrument", "unidentified"]
Strategy = Literal[
    "no_causal_path",
    "adjustment",
    "front_door",
    "id_algorithm",
    "instrument",
    "mediation_formula",
    "g_formula",
]

_MOST_NAMED = 12
_LONGEST_FORMULA_SHOWN = 400


def listed(nodes: Iterable[str]) -> str:
    """A set of nodes for reading, cut short if it is long."""
    names = sorted(nodes)
    if len(names) > _MOST_NAMED:
        names = [*names[:_MOST_NAMED], f"and {len(names) - _MOST_NAMED} more"]
    return "{" + ", ".join(names) + "}"


class Instrument(Record):
    """A node that, among people alike in `given`, moves the outcome through the treatment alone."""

    node: str
    given: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.node} given {listed(self.given)}" if self.given else self.node


class OpenPath(Record):
    """A path of the graph. `arrows[i]` lies between `nodes[i]` and `nodes[i + 1]`."""

    nodes: tuple[str, ...]
    arrows: tuple[Literal["->", "<-"], ...]

    def __str__(self) -> str:
        steps = (f" {arrow} {node}" for arrow, node in zip(self.arrows, self.nodes[1:], strict=True))
        return self.nodes[0] + "".join(steps)


class LibraryFinding(Record):
    """What one library said on the way to a verdict."""

    library: Library
    said: str


class Verdict(Statement):
    """The answer for one outcome, and a treatment or a tuple of several.

    Every identified total effect has a `formula`. `complete` is false when the criteria tried are only sufficient:
    a strategy that they find is valid, but one that they miss may exist.
    """

    treatment: str | tuple[str, ...]
    outcome: str
    strategy: Strategy | None
    complete: bool
    selected: tuple[str, ...] = ()
    adjustment_set: tuple[str, ...] | None = None
    mediators: tuple[str, ...] | None = None
    instrument: Instrument | None = None
    open_paths: tuple[OpenPath, ...] = ()
    findings: tuple[LibraryFinding, ...] = ()
    formula: Formula | None = None

    @property
    def treatments(self) -> tuple[str, ...]:
        """The treatments as a tuple, even if there is only one."""
        return (self.treatment,) if isinstance(self.treatment, str) else self.treatment

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        """`identified`, `instrument` (only if effects are linear) or `unidentified`."""
        if self.strategy is None:
            return "unidentified"
        return "instrument" if self.strategy == "instrument" else "identified"

    @property
    def how(self) -> str:
        """The strategy and its evidence, in a phrase."""
        match self.strategy:
            case "no_causal_path":
                return "no directed path, so the effect is zero"
            case "adjustment":
                return f"adjust for {listed(self.adjustment_set) if self.adjustment_set else 'nothing'}"
            case "front_door":
                given = f" given {listed(self.adjustment_set)}" if self.adjustment_set else ""
                return f"front door through {listed(self.mediators or ())}{given}"
            case "mediation_formula":
                given = f" given {listed(self.adjustment_set)}" if self.adjustment_set else ""
                return f"the mediation formula over {listed(self.mediators or ())}{given}"
            case "g_formula":
                return f"the g-formula over {listed(self.adjustment_set or ())}"
            case "id_algorithm":
                return "the ID algorithm"
            case "instrument":
                return f"instrument {self.instrument}, if effects are linear"
            case None:
                return "none found"

    def _heading(self) -> str:
        return f"Effect of {', '.join(self.treatments)} on {self.outcome}: {self.status}"

    def _rows(self) -> list[tuple[str, str]]:
        rows = [("strategy", self.how)]
        if self.formula:
            cut = " ... (`formula` has the rest)"
            rows.append(("formula", shorten(self.formula.text, _LONGEST_FORMULA_SHOWN, placeholder=cut)))
        if self.selected:
            rows.append(
                ("selection", f"the data, and so the effect, are conditional on {listed(self.selected)}")
            )
        if not self.complete:
            rows.append(("caveat", "the criteria are only sufficient: other strategies may exist"))
        rows += [("open path", str(path)) for path in self.open_paths]
        return rows + [(finding.library, finding.said) for finding in self.findings]
