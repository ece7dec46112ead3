"""The steps of a formula. Each is a function of some nodes' values, and names earlier steps by their place.

A list stays short where a tree would not, since the ID algorithm uses one result many times.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Final, Literal, Self

from causalworld.identification.statement import Record, changed

# A treatment's second value: the one that people in fact had, or the one under which the mediators arise.
STAR: Final = "*"
Held = tuple[tuple[str, int | Literal["*"]], ...]


class Probability(Record):
    """The probability of the nodes `of`, among people alike in `given`, when the nodes `do` are set.

    Some of these nodes may be `held` at a value. It is read from the table whose number is `source`.
    """

    kind: Literal["probability"] = "probability"
    of: tuple[str, ...]
    given: tuple[str, ...] = ()
    do: tuple[str, ...] = ()
    held: Held = ()
    source: int = 0

    @property
    def nodes(self) -> frozenset[str]:
        return frozenset(self.of + self.given + self.do)

    def replace(self, **fields: Iterable[str]) -> Self:
        """With other nodes in some of `of`, `given` and `do`."""
        return changed(self, **{name: tuple(sorted(nodes)) for name, nodes in fields.items()})

    def holding(self, values: Iterable[tuple[str, int | Literal["*"]]]) -> Self:
        """With those of its nodes that are not yet held, and that `values` names, held."""
        held = {node: value for node, value in values if node in self.nodes} | dict(self.held)
        return changed(self, held=tuple(sorted(held.items())))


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


def renumbered(step: Step, place: Callable[[int], int]) -> Step:
    if isinstance(step, Quotient):
        return Quotient(numerator=place(step.numerator), denominator=place(step.denominator))
    if isinstance(step, SumOfProducts):
        return SumOfProducts(over=step.over, factors=tuple(map(place, step.factors)))
    return step


def arguments(step: Step, earlier: Sequence[frozenset[str]]) -> frozenset[str]:
    """The nodes of which `step` is a function, given those of the `earlier` steps."""
    if isinstance(step, Probability):
        return step.nodes.difference(dict(step.held))
    nodes = frozenset[str]().union(*(earlier[place] for place in inputs(step)))
    return nodes.difference(step.over) if isinstance(step, SumOfProducts) else nodes
