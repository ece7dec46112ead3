"""In random programs of yes-or-no sites, every "identified" is judged by exact enumeration.

The judge reads only the program's tables and the verdict's fields, and shares no code with the certificate's check.
"""

from collections import Counter
from itertools import product

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from marks import slow
from numpyro import plate, sample

import causalworld as cw
from causalworld.identification import certify

NODES = "abcdef"
# A certificate lets a tenth of the effect pass, and 4.5 standard errors, each about 0.005.
SHARE, ERRORS = 0.10, 0.025


class Program:
    """Each site has parents, and a table of its probability of 1. A rule's table has only 0 and 1."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.tables, self.readings = {}, {}
        for place, node in enumerate(NODES):
            parents = [each for each in NODES[:place] if rng.random() < 0.45]
            table = rng.uniform(0.15, 0.85, (2,) * len(parents))
            is_fixed = rng.random(table.shape) < rng.choice([0, 0.3, 1], p=[0.65, 0.15, 0.2])
            fixed = np.where(is_fixed, table.round(), table)
            self.tables[node] = parents, fixed if np.ptp(fixed) else table
        hidden = set(rng.choice(list(NODES[:4]), rng.integers(3), replace=False))
        self.known = [node for node in NODES if node not in hidden]
        for node in (node for node in self.known if rng.random() < 0.25):
            others = [each for each in NODES if each != node and rng.random() < 0.1]
            errors = rng.uniform(0, rng.choice([0, 0.03, 0.4]), (2,) * (1 + len(others)))
            self.readings[node] = node.upper()
            self.tables[node.upper()] = [node, *others], np.array([errors[0], 1 - errors[1]])
        pairs = [(one, other) for one in self.known for other in self.known if one != other]
        weights = np.array([6 if one < other else 1 for one, other in pairs])
        self.asked = [pairs[each] for each in rng.choice(len(pairs), 4, False, weights / weights.sum())]

    def __call__(self, n):
        values = {}
        with plate("people", n):
            for node, (parents, table) in self.tables.items():
                probs = jnp.asarray(table)[tuple(values[each] for each in parents)]
                is_rule = np.isin(table, (0, 1)).all()
                values[node] = sample(
                    node, dist.Delta(probs.astype(int)) if is_rule else dist.Bernoulli(probs)
                )

    def joint(self, **do):
        """Every combination of values, with its probability."""
        rows = pd.DataFrame(product((0, 1), repeat=len(self.tables)), columns=list(self.tables)).assign(p=1.0)
        for node, (parents, table) in self.tables.items():
            one = do.get(node, table[tuple(rows[each] for each in parents)])
            rows["p"] *= np.where(rows[node], one, 1 - one)
        return rows[rows.p > 0]

    def data(self):
        rows = self.joint()
        return rows.assign(**{node: rows[reading] for node, reading in self.readings.items()})


def evaluated(steps, place, data, at):
    """A formula's step at some values. A stratum that holds nobody gives NaN, unless it is multiplied by 0."""
    step = steps[place]

    def share(nodes):
        return data.p.to_numpy()[(data[list(nodes)].to_numpy() == [at[node] for node in nodes]).all(1)].sum()

    if step.kind == "probability":
        return share(step.of + step.given) / (share(step.given) or np.nan)
    if step.kind == "quotient":
        return evaluated(steps, step.numerator, data, at) / (
            evaluated(steps, step.denominator, data, at) or np.nan
        )
    settings = (
        at | dict(zip(step.over, each, strict=True)) for each in product((0, 1), repeat=len(step.over))
    )
    terms = ([evaluated(steps, factor, data, each) for factor in step.factors] for each in settings)
    return sum(np.prod(factors) for factors in terms if 0 not in factors)


def judged(seed):
    program = Program(seed)
    observed = [program.readings.get(node, node) for node in program.known]
    model = cw.models.from_numpyro(program, size="n", observed=observed, readings=program.readings)
    for found in certify(cw.World(cw.compose(model, *(cw.Ask(*each) for each in program.asked)), seed)):
        if found.status == "identified":
            x, y, steps = found.exposure, found.outcome, found.verdict.formula.steps
            low, high = (rows.p @ rows[y] for rows in (program.joint(**{x: arm}) for arm in (0, 1)))
            first, second = (evaluated(steps, -1, program.data(), {x: arm, y: 1}) for arm in (0, 1))
            assert second - first == pytest.approx(high - low, abs=SHARE * abs(high - low) + ERRORS), (
                seed,
                found,
            )
            yield "identified through a reading" if {x, y} & set(program.readings) else "identified"
        elif found.failed_assumptions:
            yield "missed in numbers"
        elif any("positivity" in each.said for each in found.verdict.findings):
            yield "no positivity"


@pytest.mark.parametrize("seeds", [(0, 1, 12, 37, 44, 46), slow(range(150))], ids=["few", "many"])
def test_no_identified_effect_is_missed_by_its_analysis(seeds):
    seen = Counter(kind for seed in seeds for kind in judged(seed))
    assert len(seen) == 4 and seen["identified"] >= len(seeds) / 2
