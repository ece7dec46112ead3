"""The smallest and largest effect among all the populations that would give the observed table.

A type of person is a rule for how some nodes respond to their parents. The table and the effect are both
linear in the types' shares (Balke and Pearl 1997).
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from math import log, prod
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

from causalworld.base.arrays import Array
from causalworld.identification.bounding.refutation import plausible_probabilities
from causalworld.identification.formulas import derivation
from causalworld.identification.formulas.frequencies import Frequencies
from causalworld.identification.graphs.districts import Projection
from causalworld.identification.graphs.walks import closure
from causalworld.identification.limits import MOST_CELLS
from causalworld.identification.verdict import listed, with_given

MOST_UNKNOWNS = 20_000
_MOST_CONSTRAINTS = 1_024
_ROUNDING = 1e-9
SOLVER_ERROR = 1e-7
_INFEASIBLE = 2


@dataclass(frozen=True)
class LinearProgram:
    """The unknowns are shares. They obey `rules`, and `seen` turns them into the table's `probabilities`.

    `plausible` holds the least and the most that those probabilities could be, given sampling error.
    The `effect` is in units of the outcome's range, since the solver's tolerances are absolute.
    """

    method: str
    sharp: bool
    effect: Array
    rules: Any
    seen: Any
    probabilities: Array
    plausible: tuple[Array, Array]

    def extremes(self) -> tuple[float, float] | None:
        """None if no shares give the table."""
        # HiGHS can fail on equations that hold only to rounding, and then needs a little room.
        for room in 0, SOLVER_ERROR:
            lower = self._least(self.effect, self.probabilities - room, self.probabilities + room)
            upper = self._least(-self.effect, self.probabilities - room, self.probabilities + room)
            if lower is not None and upper is not None:
                return lower, -upper
        return None

    def is_refuted(self) -> bool:
        return self._least(np.zeros_like(self.effect), *self.plausible) is None

    def _least(self, cost: Array, low: Array, high: Array) -> float | None:
        result = milp(cost, constraints=[self.rules, LinearConstraint(self.seen, low, high)])
        if not result.success and result.status != _INFEASIBLE:
            raise RuntimeError(f"HiGHS failed on {self.method}: {result.message}")
        return float(result.fun) if result.success else None


def by_instruments(
    projection: Projection,
    data: Frequencies,
    signs: Array,
    instruments: Set[str],
    given: Set[str],
    sharp: bool,
) -> LinearProgram | None:
    """A type is an outcome for each treatment. In each stratum of `given`, its share ignores `instruments`.

    `signs` is 1 and -1 at the two levels of the treatment that are compared. None if the program is too large.
    """
    (treatment,), outcome = projection.treatments, projection.outcome
    numbers = _from_zero_to_one(data.numbers(outcome))
    doses, values = len(signs), len(numbers)
    axes = [*sorted(given), *sorted(instruments), treatment, outcome]
    if doses * log(values) > log(MOST_UNKNOWNS) or not data.fits(axes):
        return None
    counts = data.counts(axes)
    table = counts.values.transpose([counts.nodes.index(node) for node in axes])
    table = table.reshape(prod(data.shape(sorted(given))), -1, doses * values)
    table = table[table.any((1, 2))]
    stratum, setting = np.nonzero(table.any(2))
    types = _responses(values, doses)
    if len(stratum) * doses * len(types) > MOST_UNKNOWNS:
        return None

    # First come the shares of each treatment and type in each group, then those of each type in each stratum.
    groups, same_type = sparse.eye(len(stratum)), sparse.eye(len(types))
    shows = sparse.block_diag(
        [sparse.coo_matrix(types[:, dose] == np.arange(values)[:, None]) for dose in range(doses)],
        dtype=float,
    )
    seen = sparse.kron(groups, shows)
    in_groups = sparse.kron(groups, sparse.hstack([same_type] * doses))
    in_strata = sparse.kron(sparse.eye(len(table), format="csr")[stratum], same_type)
    everyone = sparse.kron(sparse.eye(len(table)), np.ones((1, len(types))))
    sums = np.concatenate([np.zeros(in_groups.shape[0]), np.ones(len(table))])
    effects = np.outer(table.sum((1, 2)) / table.sum(), numbers[types] @ signs)
    people = table[stratum, setting]
    totals = people.sum(1, keepdims=True)
    low, high = plausible_probabilities(people, totals, data.are_counts)
    method = f"the instrument{'s' * (len(instruments) > 1)} {listed(instruments)}"
    return LinearProgram(
        method=with_given(method, given),
        sharp=sharp,
        effect=np.concatenate([np.zeros(seen.shape[1]), effects.ravel()]),
        rules=LinearConstraint(sparse.bmat([[in_groups, -in_strata], [None, everyone]]), sums, sums),
        seen=sparse.hstack([seen, sparse.csr_array((seen.shape[0], effects.size))]),
        probabilities=(people / totals).ravel(),
        plausible=(low.ravel(), high.ravel()),
    )


def by_district(projection: Projection, data: Frequencies, signs: Array, sharp: bool) -> LinearProgram | None:
    """A type is a rule for each node of the treatments' districts, as if one hidden cause acted on them all.

    The other districts' part in the effect is identifiable. None if the program is too large, or if the data
    do not cover that part. `signs` has an axis for each treatment.
    """
    treatments, outcome, parents = projection.treatments, projection.outcome, projection.parents
    district = closure(projection.siblings, treatments)
    inside = district & projection.needed
    observed = sorted(district.union(*(parents[node] for node in district)))
    causal = sorted({*treatments, outcome, *inside}.union(*(parents[node] for node in inside)))
    cells = max(prod(len(data.levels[node]) for node in axes) for axes in (observed, causal))
    if cells > _MOST_CONSTRAINTS or not (data.fits(observed) and data.fits(causal)):
        return None
    log_types = sum(prod(data.shape(sorted(parents[n]))) * log(len(data.levels[n])) for n in district)
    if log_types > log(min(MOST_UNKNOWNS, MOST_CELLS / cells)):
        return None

    def agreement(nodes: Set[str], axes: Sequence[str]) -> Array:
        """For each cell over `axes` and each type, whether the type's rules for `nodes` lead to that cell."""
        at = dict(zip(axes, np.indices(data.shape(axes)).reshape(len(axes), -1), strict=True))
        matrix = np.ones((len(at[treatments[0]]), 1))
        for node in sorted(district):
            causes = sorted(parents[node])
            rules = _responses(len(data.levels[node]), prod(data.shape(causes)))
            agrees = np.ones((len(matrix), len(rules)), bool)
            if node in nodes:
                setting = (
                    np.ravel_multi_index([at[each] for each in causes], data.shape(causes)) if causes else [0]
                )
                agrees &= rules.T[setting] == at[node][:, None]
            matrix = (matrix[:, :, None] * agrees[:, None, :]).reshape(len(matrix), -1)
        return matrix

    def on_axes(nodes: Sequence[str], numbers: Array) -> Array:
        return numbers.reshape([len(data.levels[each]) if each in nodes else 1 for each in causal])

    rest = data.evaluate(derivation.factors_of(projection, projection.needed - district, kept=set(causal)))
    weights, gaps = rest.along(causal)
    if (gaps * on_axes(treatments, signs)).any():
        return None
    weights = (
        weights * on_axes(treatments, signs) * on_axes([outcome], _from_zero_to_one(data.numbers(outcome)))
    )

    factor, known, low, high = _district_factor(projection, data, district, observed)
    seen = agreement(district, observed)[known]
    # The graph may imply equations among the probabilities, which no sample meets. These are the nearest that do.
    gram = seen @ seen.T
    probabilities = gram @ np.linalg.lstsq(gram, factor, rcond=_ROUNDING)[0]
    exact = np.allclose(probabilities, factor, 0, _ROUNDING)
    return LinearProgram(
        method=f"the response types of {listed(district)}",
        sharp=sharp and exact and bool(known.all()),
        effect=np.broadcast_to(weights, data.shape(causal)).ravel() @ agreement(inside, causal),
        rules=LinearConstraint(np.ones(seen.shape[1]), 1, 1),
        seen=sparse.csr_array(seen),
        probabilities=factor if exact else probabilities,
        plausible=(low, high) if exact or data.are_counts else (np.zeros_like(low), np.ones_like(high)),
    )


def _district_factor(
    projection: Projection, data: Frequencies, district: Set[str], axes: Sequence[str]
) -> tuple[Array, Array, Array, Array]:
    """The district's distribution if its parents were set, in the cells that the data cover.

    With it come a mask of those cells, and the least and the most that it could plausibly be.
    """
    low, high, conditionals = np.ones(data.shape(axes)), np.ones(data.shape(axes)), []
    for node in sorted(district):
        counts = data.counts({node, *projection.blankets[node]})
        totals = counts.summed({node})
        conditionals.append(data.quotient(counts, totals))
        least, most = plausible_probabilities(
            counts.along(axes)[0], totals.along(axes)[0], data.are_counts, len(district)
        )
        low, high = low * least, high * most
    values, gaps = (
        np.broadcast_to(each, low.shape).ravel() for each in data.product(conditionals).along(axes)
    )
    known = gaps == 0
    return values[known], known, low.ravel()[known], high.ravel()[known]


def _from_zero_to_one(numbers: Array) -> Array:
    return np.asarray((numbers - numbers.min()) / np.ptp(numbers))


def _responses(values: int, settings: int) -> Array:
    """A row for each way of giving one of `values` to each of `settings`."""
    return np.asarray(np.arange(values**settings)[:, None] // values ** np.arange(settings) % values)
