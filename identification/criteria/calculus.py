"""A formula from any sources, by the ID algorithm where they cover all nodes, and otherwise by a search.

The search follows Tikka, Hyttinen and Karvanen (2021), but keeps only the distributions of single nodes, each in a
normal form. Two that the do-calculus makes equal have the same form, so only the rules of probability are left to
apply. Sets of nodes are the bits of an integer.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import replace
from functools import cache, cached_property
from itertools import count
from typing import NamedTuple

from causalworld.base.errors import InputError
from causalworld.identification.criteria.query import Query
from causalworld.identification.formulas.derivation import Chain, Derivation, Steps, leading_to
from causalworld.identification.formulas.steps import STAR, Held, Probability, Quotient, SumOfProducts
from causalworld.identification.graphs.districts import Projection
from causalworld.identification.graphs.walks import closure
from causalworld.identification.limits import MOST_NODES_TO_SEARCH
from causalworld.identification.statement import changed
from causalworld.identification.verdict import Strategy

# A node, the nodes whose mechanisms make up its distribution, and the other nodes of which that is a function.
Form = tuple[int, int, int]
# P(v | w), P(w), P(w | v) and P(v), under the same other conditions. The first two have the product of the last two.
Square = tuple[Form, Form, Form, Form]


class Masks:
    """A projection with its sets of nodes as bits. In a set of values, those at 0 come above those at 1."""

    def __init__(self, projection: Projection) -> None:
        self.order = order = projection.order
        self.bits = {node: 1 << place for place, node in enumerate(order)}
        self.all = (1 << len(order)) - 1
        children = {node: [each for each in order if node in projection.parents[each]] for node in order}
        self.parents = self._neighbours(projection.parents)
        self.siblings = self._neighbours(projection.siblings)
        self.children = self._neighbours(children)

    def _neighbours(self, neighbours: Mapping[str, Iterable[str]]) -> Callable[[int], int]:
        masks = [self.of(neighbours[node]) for node in self.order]

        @cache
        def union(nodes: int) -> int:
            found = 0
            while nodes:
                last = nodes.bit_length() - 1
                found, nodes = found | masks[last], nodes ^ 1 << last
            return found

        return union

    def of(self, nodes: Iterable[str]) -> int:
        return sum(self.bits.get(node, 0) for node in nodes)

    def names(self, nodes: int) -> list[str]:
        return [node for node, bit in self.bits.items() if nodes & bit]

    def values(self, held: Held) -> int:
        return sum(
            self.bits.get(node, 0) << (0 if value else len(self.order))
            for node, value in held
            if value != STAR
        )

    def held(self, values: int) -> Held:
        return tuple(
            (node, at)
            for at, bits in ((1, values), (0, values >> len(self.order)))
            for node in self.names(bits)
        )

    def form(self, nodes: int, natural: int, given: int) -> Form:
        """The distribution of `nodes` among people alike in `given`, when all but the `natural` nodes are set."""
        parents, ancestors, linked = self.parents, nodes | given, nodes
        while more := parents(ancestors) & natural & ~ancestors:
            ancestors |= more
        # Any other mechanism shares no unknown with these, and cancels.
        while more := (
            (self.siblings(linked) | parents(linked) & ~given | self.children(linked & ~given))
            & ancestors
            & ~linked
        ):
            linked |= more
        return nodes, linked, parents(linked) & ~linked | linked & given


class Fact(NamedTuple):
    """A form that is known, at least where some nodes have these `values`.

    It is read from a source, or is the product of the facts `above` over that of those `below`, all at the values
    `at`. That may then be summed over a node, or scaled to add up to 1 over one.
    """

    cost: int
    number: int
    form: Form
    values: int
    at: int
    above: tuple["Fact", ...] = ()
    below: tuple["Fact", ...] = ()
    summed: int = 0
    scaled: int = 0
    read: tuple[Probability, int] | None = None


class Search:
    """All that follows from the sources, shortest formula first. It goes only as far as it is asked to."""

    def __init__(self, query: Query, masks: Masks) -> None:
        self.masks = masks
        self.facts: dict[Form, list[Fact]] = defaultdict(list)
        self._queue: list[Fact] = []
        self._numbers = count()
        self._squares: dict[Form, list[Square]] = defaultdict(list)
        self._paired: dict[int, set[Form]] = {bit: set() for bit in masks.bits.values()}
        for source in query.sources:
            self._read(source, query.incomplete(source))

    def find(self, form: Form, values: int) -> Fact | None:
        while True:
            best = min((fact for fact in self.facts[form] if not fact.values & ~values), default=None)
            if not self._queue or (best and best.cost <= self._queue[0].cost + 1):
                return best
            self._expand(heapq.heappop(self._queue).form)

    def _read(self, source: Probability, incomplete: Mapping[str, str]) -> None:
        masks = self.masks
        of, fixed, natural = masks.of(source.of), masks.of(source.given), masks.all & ~masks.of(source.do)
        values = masks.values(source.held)
        indicators = [(masks.of([a]), masks.of([b])) for a, b in incomplete.items()]
        subsets = [0]
        for bit in masks.bits.values():
            subsets += [each | bit for each in subsets if bit & of]
        for nodes in subsets:
            seen = sum({indicator for node, indicator in indicators if node & nodes})
            for node in masks.bits.values():
                if node & nodes & ~seen:
                    form = masks.form(node, natural, nodes ^ node | fixed | seen)
                    if not (nodes ^ node) & ~form[2]:
                        self._learn(form, values | seen, read=(source, form[2] | seen))

    def _expand(self, new: Form) -> None:
        if new not in self._paired[new[0]]:
            self._paired[new[0]].add(new)
            node, linked, arguments = new
            summed = linked & ~arguments & ~node
            for other, forms in self._paired.items():
                if other & arguments:
                    rest = arguments ^ other
                    for each in forms:
                        if not (each[2] & summed or each[1] & ~each[2] & rest):
                            self._pair(new, each)
                elif other != node:
                    for each in forms:
                        if each[2] & node and not (
                            each[2] & summed or each[1] & ~each[2] & ~other & arguments
                        ):
                            self._pair(each, new)
        for a, b, c, d in self._squares[new]:
            self._apply(a, b, c, d)
            self._apply(c, d, a, b)

    def _pair(self, a: Form, other: Form) -> None:
        """Note the square in which `a` is P(v | w) and `other` is P(w) or P(w | v), if there is one."""
        v, w, natural, form = a[0], other[0], a[1] | other[1], self.masks.form
        given = (a[2] | other[2]) & natural & ~v & ~w
        if form(v, natural, given | w) == a and form(w, natural, given | other[2] & v) == other:
            square = a, form(w, natural, given), form(w, natural, given | v), form(v, natural, given)
            for each in square:
                self._squares[each].append(square)

    def _apply(self, a: Form, b: Form, c: Form, d: Form) -> None:
        facts, (v, w) = self.facts, (a[0], b[0])
        for first in facts[a]:
            for second in facts[b]:
                self._learn(d, 0, (first, second), summed=w)
                self._learn(c, 0, (first, second), scaled=w)
                for known, wanted in (d, c), (c, d):
                    for third in facts[known]:
                        self._learn(wanted, 0, (first, second), (third,))
            for third in facts[c]:
                self._learn(d, 0, (first,), (third,), scaled=v)

    def _learn(
        self,
        form: Form,
        at: int,
        above: tuple[Fact, ...] = (),
        below: tuple[Fact, ...] = (),
        summed: int = 0,
        scaled: int = 0,
        read: tuple[Probability, int] | None = None,
    ) -> None:
        size, cost = len(self.masks.order), 0
        for fact in above + below:
            at, cost = at | fact.values, cost + fact.cost
        if at & at >> size or (at | at >> size) & (summed | scaled):
            return
        cost, nodes = (2 * cost if scaled else cost) or 1, form[0] | form[2]
        values, known = at & (nodes | nodes << size), self.facts[form]
        if not any(fact.cost <= cost and not fact.values & ~values for fact in known):
            fact = Fact(cost, next(self._numbers), form, values, at, above, below, summed, scaled, read)
            known[:] = [fact, *(each for each in known if values & ~each.values or each.cost < cost)]
            heapq.heappush(self._queue, fact)

    def written(self, fact: Fact, derivation: Derivation) -> int:
        masks, add = self.masks, derivation.add
        if fact.read:
            source, given = fact.read
            kept = {*masks.names(given), *dict(source.held)}.difference(source.do)
            return add(source.replace(of=masks.names(fact.form[0]), given=kept).holding(masks.held(fact.at)))
        above, below = (
            tuple(derivation.holding(self.written(each, derivation), masks.held(fact.at)) for each in facts)
            for facts in (fact.above, fact.below)
        )
        over = tuple(masks.names(fact.summed | fact.scaled))
        place = add(SumOfProducts(over=(), factors=above)) if len(above) > 1 else above[0]
        if below:
            place = add(Quotient(numerator=place, denominator=below[0]))
        if not over:
            return place
        total = add(SumOfProducts(over=over, factors=(place,) if below else above))
        return total if fact.summed else add(Quotient(numerator=place, denominator=total))


class TooManyNodesError(InputError):
    """The search would be past its limit."""


class Calculus:
    """Formulas for a query's target, or for another probability of its relevant nodes."""

    def __init__(self, query: Query) -> None:
        self.query, self.derivation = query, Derivation()

    @cached_property
    def masks(self) -> Masks:
        return Masks(self.query.projection)

    def formula(self, target: Probability) -> tuple[Strategy, Steps] | None:
        """What works at any size is tried first."""
        if steps := self._by_districts(target):
            return "id_algorithm", steps
        return ("do_calculus", steps) if (steps := self._by_search(target)) else None

    def _by_districts(self, target: Probability) -> Steps | None:
        """Each district from any source that covers all nodes (Lee, Correa and Bareinboim 2019). For any size."""
        query = self.query
        if not query.starred and (found := query.read(target)):
            return (found,)

        def isolated(part: Set[str]) -> Chain | None:
            for source, projection in self._covering:
                if part <= set(projection.order):
                    chain = self.derivation.isolate(part, projection, source)
                    if len(chain) == len(part):
                        return chain
            return None

        return self._assembled(target, isolated) if self._covering else None

    def _by_search(self, target: Probability) -> Steps | None:
        if len(self._covering) == len(self.query.sources) or self.query.twice_needed:
            return None
        if self.query.starred:
            fixed = changed(target.replace(given=()), held=self._held(target))
            everything = set(self.query.projection.order)
            return self._assembled(
                target, lambda part: self._searched(fixed.replace(of=part, do=everything - part))
            )
        chain = self._searched(target)
        return self._steps(self.derivation.total(chain, set()), target) if chain else None

    @cached_property
    def _covering(self) -> list[tuple[Probability, Projection]]:
        """The sources that hold, in full, every observed cause of what is asked, each with the nodes left to nature."""
        query, found = self.query, []
        causes = closure(query.dag.pred, query.target.nodes) - query.hidden
        for source in query.sources:
            complete = source.nodes - query.incomplete(source).keys()
            if not source.given and not source.held and causes <= complete:
                order = tuple(node for node in query.projection.order if node in causes and node in source.of)
                found.append((source, replace(query.projection, order=order)))
        return found

    @cached_property
    def _search(self) -> Search:
        if (size := len(self.query.projection.order)) > MOST_NODES_TO_SEARCH:
            raise TooManyNodesError(
                f"{size:,} observed nodes bear on this question, and with such data the limit is "
                f"{MOST_NODES_TO_SEARCH}; join nodes that play the same part, or leave some out of `data`"
            )
        return Search(self.query, self.masks)

    def _searched(self, target: Probability) -> Chain | None:
        """The nodes that are held come first, since the others may be seen only where they are."""
        masks, held, chain = self.masks, dict(target.held), Chain()
        natural, given = masks.all & ~masks.of(target.do), masks.of(target.given)
        for node in sorted(masks.names(masks.of(target.of)), key=lambda node: node not in held):
            form = masks.form(masks.bits[node], natural, given | masks.of(chain))
            if not (fact := self._search.find(form, masks.values(target.held))):
                return None
            chain[node] = self._search.written(fact, self.derivation)
        return chain

    def _assembled(self, target: Probability, factor: Callable[[Set[str]], Chain | None]) -> Steps | None:
        """The product of the districts' factors. None may see both of a treatment's values (Shpitser 2013)."""
        masks, derivation = self.masks, self.derivation
        projection, starred = self.query.projection, self.query.starred
        if self.query.twice_needed:
            return None
        given = set(target.given)
        natural = masks.all & ~masks.of(set(target.do) - given)
        nodes = set(masks.names(masks.form(masks.of(target.of), natural, masks.of(given))[1]))
        star: Held = tuple((node, dict(target.held).get(node, STAR)) for node in target.do)
        chain = Chain()
        for part in projection.districts(nodes):
            exposed = {node for node in part if not {node, *projection.parents[node]}.isdisjoint(target.do)}
            if (exposed & starred and exposed - starred) or not (found := factor(part)):
                return None
            chain |= {
                node: derivation.holding(at, star if exposed & starred else ()) for node, at in found.items()
            }
        chain = {node: chain[node] for node in projection.order if node in nodes}
        last = derivation.total(chain, nodes - target.nodes)
        if nodes & given:
            below = derivation.total(chain, nodes - given)
            last = derivation.add(Quotient(numerator=last, denominator=below))
        return self._steps(last, target)

    def _steps(self, last: int, target: Probability) -> Steps:
        last = self.derivation.holding(last, self._held(target))
        return tuple(leading_to(last, self.derivation.steps))

    @staticmethod
    def _held(target: Probability) -> Held:
        """A treatment is held only at the value that it had in fact."""
        return tuple(each for each in target.held if each[0] not in target.do)
