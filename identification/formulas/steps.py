"""The steps of a formula. Each is a function of some nodes' values, and names earlier steps by their place.

A list stays short where a tree would not, since the ID algorithm uses one result many times.
"""

from collections.abc import Sequence
from typing import Literal

from causalworld.identification.statement import Record


class Probability(Record):
    """The observed probability of the nodes `of`, among people alike in `given`."""

    kind: Literal["probability"] = "probability"
    of: tuple[str, ...]
    given: tuple[str, ...] = ()


class SumOfProducts(Record):
    """The product of the steps `factors`, summed over all values of the nodes `over`."""

    kind: Literal["sum"] = "sum"
    over: tuple[str, ...]
    factors: tuple[int, ...]


class Quotient(Record):
    """One step divided by another."""

    kind: Literal["quotient"] = "quotient"
    numerator: int
    denominator: int


Step = Probability | SumOfProducts | Quotient


def inputs(step: Step) -> tuple[int, ...]:
    if isinstance(step, Quotient):
        return step.numerator, step.denominator
    return step.factors if isinstance(step, SumOfProducts) else ()


def arguments(step: Step, earlier: Sequence[frozenset[str]]) -> frozenset[str]:
    """The nodes of which `step` is a function, given those of the `earlier` steps."""
    if isinstance(step, Probability):
        return frozenset(step.of + step.given)
    nodes = frozenset[str]().union(*(earlier[place] for place in inputs(step)))
    return nodes.difference(step.over) if isinstance(step, SumOfProducts) else nodes
