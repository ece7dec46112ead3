"""Whether an effect can be learned from observation, with the evidence."""

from collections.abc import Iterable
from textwrap import shorten
from typing import Literal

from pydantic import computed_field

from causalworld.identification.formulas.formula import Formula
from causalworld.identification.statement import Record, Statement, changed

Library = Literal["DoWhy", "pgmpy", "networkx", "y0", "causalworld"]
Status = Literal["identified", "instrument", "unidentified"]
Strategy = Literal[
    "no_causal_path",
    "adjustment",
    "front_door",
    "id_algorithm",
    "instrument",
    "mediation_formula",
    "g_formula",
    "do_calculus",
]

# These have no name for their analysis, but only a formula.
BY_FORMULA = ("id_algorithm", "do_calculus")

_MOST_NAMED = 12
_LONGEST_FORMULA_SHOWN = 400


def listed(nodes: Iterable[str]) -> str:
    """A set of nodes for reading, cut short if it is long."""
    names = sorted(nodes)
    if len(names) > _MOST_NAMED:
        names = [*names[:_MOST_NAMED], f"and {len(names) - _MOST_NAMED} more"]
    return "{" + ", ".join(names) + "}"


def with_given(phrase: str, given: Iterable[str] | None) -> str:
    return f"{phrase} given {listed(given)}" if given else phrase


def whose(selected: Iterable[str], given: Iterable[str] = ()) -> str:
    """The people of whom an effect is stated."""
    return with_given(f"those selected by {listed(selected)}" if selected else "everyone", given)


class Instrument(Record):
    """A node that moves the outcome through the treatment alone.

    Attributes:
        node: Its name.
        given: The nodes that must be adjusted for.
    """

    node: str
    given: tuple[str, ...] = ()

    def __str__(self) -> str:
        return with_given(self.node, self.given)


class OpenPath(Record):
    """A path between the treatment and the outcome that could not be blocked.

    Attributes:
        nodes: In order.
        arrows: `arrows[i]` is "->" or "<-", and lies between `nodes[i]` and `nodes[i + 1]`.
    """

    nodes: tuple[str, ...]
    arrows: tuple[Literal["->", "<-"], ...]

    def __str__(self) -> str:
        steps = (f" {arrow} {node}" for arrow, node in zip(self.arrows, self.nodes[1:], strict=True))
        return self.nodes[0] + "".join(steps)


class LibraryFinding(Record):
    """What one library said on the way to a verdict.

    Attributes:
        library: "DoWhy", "pgmpy", "networkx", "y0" or "causalworld".
        said: What it found, in words.
    """

    library: Library
    said: str


class Verdict(Statement):
    """Whether an effect can be learned from observation, and how.

    Attributes:
        treatment: The node that is set, or a tuple of several or none.
        outcome: The node that it may change, or the names of several, with commas between.
        strategy: "no_causal_path", "adjustment", "front_door", "id_algorithm", "mediation_formula", "g_formula",
            "do_calculus" or "instrument". None if none was found.
        complete: False if the criteria tried are only sufficient. A strategy that they find is valid, but one that
            they miss may exist. If it is True and there is no formula, then it is proved that none exists.
        selected: If there are any, the effect is that among the people selected on these nodes.
        adjustment_set: What the strategy adjusts for.
        mediators: What a front door or a mediation formula goes through.
        instrument: The instrument, if that is the strategy.
        open_paths: Paths that adjustment leaves open, if it is not enough.
        findings: What each library said on the way.
        formula: The effect in terms of the observed distribution. `identify` gives one for every identified effect.
        given: What the effect is conditional on, such as `("Z", "T=0")`.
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
    given: tuple[str, ...] = ()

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

    @computed_field  # type: ignore[prop-decorator]
    @property
    def population(self) -> str:
        """Whose effect it is: `everyone`, or `those selected by` some nodes, and then what is `given`."""
        return whose(self.selected, self.given)

    @property
    def how(self) -> str:
        """The strategy and its evidence, in a phrase."""
        match self.strategy:
            case "no_causal_path":
                return "no directed path, so the effect is zero"
            case "adjustment":
                return f"adjust for {listed(self.adjustment_set) if self.adjustment_set else 'nothing'}"
            case "front_door":
                return with_given(f"front door through {listed(self.mediators or ())}", self.adjustment_set)
            case "mediation_formula":
                over = listed(self.mediators or ())
                return with_given(f"the mediation formula over {over}", self.adjustment_set)
            case "g_formula":
                return f"the g-formula over {listed(self.adjustment_set or ())}"
            case "id_algorithm":
                return "the ID algorithm"
            case "do_calculus":
                return "the rules of probability and of the do-calculus"
            case "instrument":
                return f"instrument {self.instrument}, if effects are linear"
            case None:
                return "none found"

    def _heading(self) -> str:
        question = f"Effect of {', '.join(self.treatments)} on" if self.treatments else "Distribution of"
        if self.mediators and self.strategy != "front_door":
            question = f"Natural effects of {self.treatment}, with the mediators {listed(self.mediators)}, on"
        return f"{question} {self.outcome} in {self.population}: {self.status}"

    def _rows(self) -> list[tuple[str, str]]:
        rows = [("strategy", self.how)]
        if self.formula:
            cut = " ... (`formula` has the rest)"
            rows.append(("formula", shorten(self.formula.text, _LONGEST_FORMULA_SHOWN, placeholder=cut)))
        if self.selected:
            caveat = f"the data, and so the effect, are conditional on {listed(self.selected)}"
            rows.append(("selection", caveat))
        if not self.complete:
            rows.append(("caveat", "the criteria are only sufficient: other strategies may exist"))
        rows += [("open path", str(path)) for path in self.open_paths]
        return rows + [(finding.library, finding.said) for finding in self.findings]


def noted(verdict: Verdict, said: str) -> Verdict:
    """With a finding of our own, put first."""
    return changed(verdict, findings=(LibraryFinding(library="causalworld", said=said), *verdict.findings))


def withdrawn(verdict: Verdict, said: str | None = None, complete: bool = False) -> Verdict:
    """With no strategy, and the reason."""
    kept = ("treatment", "outcome", "selected", "open_paths", "findings")
    bare = Verdict(strategy=None, complete=complete, **{name: getattr(verdict, name) for name in kept})
    return noted(bare, said) if said else bare


def conditioned_on(verdict: Verdict) -> set[str]:
    """The nodes on which some probability in its formula is conditional."""
    steps = verdict.formula.steps if verdict.formula else ()
    return {node for step in steps if step.kind == "probability" for node in step.given}


def sites_used(verdict: Verdict) -> list[str]:
    """The nodes that the strategy reads."""
    instrument = [verdict.instrument.node, *verdict.instrument.given] if verdict.instrument else []
    used = [*verdict.treatments, verdict.outcome, *(verdict.mediators or ()), *(verdict.adjustment_set or ())]
    steps = verdict.formula.steps if verdict.formula else ()
    read = [node for step in steps if step.kind == "probability" for node in step.of + step.given]
    return list(dict.fromkeys([*used, *instrument, *read]))
