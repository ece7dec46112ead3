import networkx as nx
import numpy as np
import pandas as pd
import pytest

from causalworld.estimators import BUILT_IN, Data
from causalworld.identification import identify

EDGES = [("z", "x"), ("u", "x"), ("x", "m"), ("m", "y"), ("u", "y")]


@pytest.mark.parametrize(
    ("hidden", "strategy"), [("", "adjustment"), ("u", "front_door"), ("um", "instrument"), ("umz", None)]
)
def test_dowhy_follows_the_verdict(hidden, strategy):
    z, u, *noise = np.random.default_rng(0).standard_normal((5, 4000))
    x = z + u + noise[0]
    m = x + noise[1]
    table = pd.DataFrame({"z": z, "u": u, "x": x, "m": m, "y": 0.3 * m + u + noise[2]}).drop(
        columns=list(hidden)
    )
    verdict = identify(nx.DiGraph(EDGES), "x", "y", hidden=list(hidden))
    assert verdict.strategy == strategy
    data = Data(table, "x", "y", verdict=verdict)
    found, naive = BUILT_IN["dowhy"](data), BUILT_IN["association"](data)
    if strategy:
        assert abs(found.estimate - 0.3) < 4 * found.se < abs(naive.estimate - 0.3)
    else:
        assert (found.status, found.message.split()[-1]) == ("not_applicable", "unidentified")


def two_mediators(seed, people):
    """x acts through a and b, which share a hidden cause. Its effect is 1 * 0.3 - 0.5 * 0.8."""
    u, v, *noise = np.random.default_rng(seed).standard_normal((6, people))
    x = u + noise[0]
    a, b = x + v + noise[1], -0.5 * x + v + noise[2]
    return pd.DataFrame({"x": x, "a": a, "b": b, "y": 0.3 * a + 0.8 * b + u + noise[3]})


def test_a_front_door_of_two_mediators_has_the_right_estimate_and_error():
    edges = [tuple(edge) for edge in ["xa", "xb", "ay", "by", "ux", "uy", "va", "vb"]]
    verdict = identify(nx.DiGraph(edges), "x", "y", hidden=["u", "v"])
    assert verdict.mediators == ("a", "b")
    data = Data(two_mediators(0, 4000), "x", "y", verdict=verdict)

    found = BUILT_IN["dowhy"](data)

    assert abs(found.estimate + 0.1) < 4 * found.se < abs(BUILT_IN["association"](data).estimate + 0.1)

    copy = Data(data.table.assign(a=data.table["x"]), "x", "y", verdict=verdict)
    assert BUILT_IN["dowhy"](copy).status == "not_applicable"

    def product_of_slopes(table):
        first = np.linalg.lstsq(table[["x"]], table[["a", "b"]])[0][0]
        return first @ np.linalg.lstsq(table[["a", "b", "x"]], table["y"])[0][:2]

    # The SD of 400 estimates has a relative standard error of 0.035, and this allows four.
    spread = np.std([product_of_slopes(two_mediators(seed, 4000)) for seed in range(400)])
    assert found.se == pytest.approx(spread, rel=0.14)
