"""The steps of the formula for each strategy."""

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from functools import cache

from causalworld.identification.formulas.steps import (
    Held,
    Probability,
    Quotient,
    Step,
    SumOfProducts,
    arguments,
    inputs,
    renumbered,
)
from causalworld.identification.graphs.districts import Projection

Steps = tuple[Step, ...]
# For each node, in causal order, the place of the step that is its distribution given the earlier ones.
Chain = dict[str, int]


def no_effect(outcome: str) -> Steps:
    return (Probability(of=(outcome,)),)


def back_door(treatments: Sequence[str], outcome: str, given: Sequence[str]) -> Steps:
    return _averaged([Probability(of=(outcome,), given=(*treatments, *given))], given)


def front_door(treatment: str, outcome: str, mediators: Sequence[str], given: Sequence[str]) -> Steps:
    steps: list[Step] = [
        Probability(of=(outcome,), given=(treatment, *mediators, *given)),
        Probability(of=(treatment,), given=tuple(given)),
        SumOfProducts(over=(treatment,), factors=(0, 1)),
        Probability(of=tuple(mediators), given=(treatment, *given)),
        SumOfProducts(over=tuple(mediators), factors=(3, 2)),
    ]
    return _averaged(steps, given)


def id_algorithm(projection: Projection) -> Steps:
    """The formula of Tian and Pearl (2002), for a graph with no hedge."""
    return factors_of(projection, projection.needed, kept={projection.outcome})


def factors_of(projection: Projection, nodes: Set[str], kept: Set[str]) -> Steps:
    """The distribution of `nodes` if all others were set, summed over those of them that are not `kept`."""
    derivation = Derivation()
    chain: Chain = {}
    for part in projection.districts(nodes):
        chain |= derivation.isolate(part, projection, Probability(of=()))
    last = derivation.total({node: chain[node] for node in projection.order if node in nodes}, nodes - kept)
    # The result may read nodes whose values make no difference to it, such as Z in the napkin.
    idle = derivation.free[last].difference(kept, projection.treatments)
    return _averaged(leading_to(last, derivation.steps), sorted(idle))


class Derivation:
    """Steps, each made once and simplified as it is made. `free` holds the nodes that each depends on."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.free: list[frozenset[str]] = []
        self._places: dict[Step, int] = {}
        self._chains: dict[tuple[int, frozenset[str]], Chain] = {}

    def isolate(self, part: Set[str], projection: Projection, source: Probability) -> Chain:
        """The distribution of `part` if all other nodes were set, from a `source` of all the projection's nodes.

        If a hedge is in the way, the chain has more nodes than `part`.
        """
        chain: Chain = {}

        def factor(node: str, ancestors: Set[str]) -> int:
            if chain:
                return self._conditional(node, chain, chain.keys() - ancestors)
            return self.add(source.replace(of=[node], given=projection.blankets[node].difference(source.do)))

        for ancestors, district in projection.narrowing(part, set(projection.order)):
            if (key := (source.source, district)) not in self._chains:
                self._chains[key] = {
                    each: factor(each, ancestors) for each in projection.order if each in district
                }
            chain = self._chains[key]
        return chain

    def total(self, chain: Chain, over: Set[str]) -> int:
        """The product of `chain`, summed `over` some of its nodes."""
        chain = self._without_leaves(chain, over)
        over = {node for node in chain if node in over}
        factors = self._joined(chain.values())
        uses = Counter(node for factor in factors for node in self.free[factor] & over)
        for index, factor in enumerate(factors):
            step = self.steps[factor]
            if isinstance(step, Probability) and (alone := {node for node in step.of if uses[node] == 1}):
                factors[index] = self.add(step.replace(of=set(step.of) - alone))
                over -= alone
        if len(factors) == 1 and not over:
            return factors[0]
        return self.add(SumOfProducts(over=tuple(sorted(over)), factors=tuple(reversed(factors))))

    def _conditional(self, node: str, chain: Chain, dropped: Set[str]) -> int:
        """The distribution of `node` given the earlier nodes of `chain`, once `dropped` are summed out."""
        if dropped.isdisjoint(self.free[chain[node]]):
            return chain[node]
        nodes = list(chain)
        earlier = self._without_leaves(
            {each: chain[each] for each in nodes[: nodes.index(node) + 1]}, dropped
        )
        # Factors that no dropped node links to this one would cancel in the quotient.
        linked, links = {node}, self.free[chain[node]] & dropped
        while more := {
            each for each in earlier.keys() - linked if not links.isdisjoint(self.free[chain[each]])
        }:
            linked |= more
            links = links.union(*(self.free[chain[each]] & dropped for each in more))
        earlier = {each: factor for each, factor in earlier.items() if each in linked}
        numerator = self.total(earlier, dropped)
        if linked - {node} <= dropped:
            return numerator
        denominator = self.total(earlier, dropped | {node})
        above, below = self.steps[numerator], self.steps[denominator]
        if isinstance(above, Probability) and isinstance(below, Probability) and above.given == below.given:
            return self.add(below.replace(of=[node], given=below.of + below.given))
        return self.add(Quotient(numerator=numerator, denominator=denominator))

    def _without_leaves(self, chain: Chain, over: Set[str]) -> Chain:
        """The factor of a node that is summed over, and that no other factor reads, comes to 1."""
        read, kept = set[str](), {}
        for node, factor in reversed(chain.items()):
            if node not in over or node in read:
                kept[node] = factor
                read |= self.free[factor]
        return dict(reversed(kept.items()))

    def _joined(self, factors: Iterable[int]) -> list[int]:
        """P(a | c) P(b | a, c) is P(a, b | c)."""
        joined: list[int] = []
        covering: dict[tuple[object, ...], tuple[int, Probability]] = {}
        for factor in factors:
            step = self.steps[factor]
            if isinstance(step, Probability):
                if match := covering.pop((frozenset(step.given), step.source, step.held), None):
                    joined.remove(match[0])
                    step = match[1].replace(of=match[1].of + step.of)
                    factor = self.add(step)
                covering[frozenset(step.of + step.given), step.source, step.held] = factor, step
            joined.append(factor)
        return joined

    def holding(self, place: int, held: Held) -> int:
        """A step with some of the nodes that it depends on held at a value."""

        @cache
        def rebuilt(place: int, held: Held) -> int:
            step, held = self.steps[place], tuple(each for each in held if each[0] in self.free[place])
            if not held:
                return place
            if isinstance(step, Probability):
                return self.add(step.holding(held))
            return self.add(renumbered(step, lambda each: rebuilt(each, held)))

        return rebuilt(place, held) if held else place

    def add(self, step: Step) -> int:
        place = self._places.setdefault(step, len(self.steps))
        if place == len(self.steps):
            self.steps.append(step)
            self.free.append(arguments(step, self.free))
        return place


def leading_to(last: int, steps: Sequence[Step]) -> list[Step]:
    """The steps that `last` rests on, numbered from 0."""
    used = {last}
    for place in range(last, -1, -1):
        if place in used:
            used.update(inputs(steps[place]))
    places = {old: new for new, old in enumerate(sorted(used))}
    return [renumbered(steps[place], places.__getitem__) for place in places]


def _averaged(steps: Sequence[Step], nodes: Sequence[str]) -> Steps:
    """The last of `steps`, averaged over the observed distribution of `nodes`."""
    if not nodes:
        return tuple(steps)
    average = SumOfProducts(over=tuple(nodes), factors=(len(steps) - 1, len(steps)))
    return (*steps, Probability(of=tuple(nodes)), average)
