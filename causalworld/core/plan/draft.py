"""A plan while it is being planted. Stages write to it, and nothing else ever sees it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from causalworld.core.noise.streams import Streams
from causalworld.core.plan.claims import Decoy, Pair
from causalworld.core.plan.expectations import Codes, Expectation
from causalworld.core.plan.questions import Question
from causalworld.core.plan.roles import Layout, Protein, Recovery
from causalworld.core.plan.terms import Term


@dataclass(frozen=True)
class PlantedDriver:
    """A driver, with any weights that its author stated, before the liability is standardised."""

    protein: str
    weight: float | None
    late_weight: float | None
    trap: str | None


@dataclass(frozen=True)
class Observation:
    """One call of `Stage.observe`, which explains the fields."""

    site: str
    error: Term | None
    least: float | str | None
    most: float | str | None
    where: str | None
    owner: str | None


@dataclass
class Draft:
    """Its fields are those of `Plan`, which explains them."""

    streams: Streams
    layout: Layout
    released: list[str]
    recoverable: dict[str, Recovery]
    terms: list[Term] = field(default_factory=list)
    standardised: list[str] = field(default_factory=list)
    cast: dict[str, Protein] = field(default_factory=dict)
    tabulated: dict[str, str] = field(default_factory=dict)
    observations: list[Observation] = field(default_factory=list)
    enrolment: list[str] = field(default_factory=list)
    genotypes: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    estimators: dict[tuple[str | None, str], Callable[..., Any]] = field(default_factory=dict)
    drivers: list[PlantedDriver] = field(default_factory=list)
    decoys: list[Decoy] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    surrogates: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    expectations: list[Expectation] = field(default_factory=list)
    codes: list[Codes] = field(default_factory=list)

    def defines(self, site: str) -> bool:
        return any(term.site == site and term.verb == "define" for term in self.terms)
