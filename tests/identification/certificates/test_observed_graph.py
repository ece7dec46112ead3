"""The real graph learners, given plenty of data, score perfectly against the true graph."""

import warnings

import numpyro.distributions as dist
import pytest
from numpyro import sample

import causalworld as cw
from causalworld.identification import observed_graph


def program():
    a, b, lone = (sample(name, dist.Normal()) for name in ("a", "b", "lone"))
    copy = sample("copy", dist.Delta(2 * a))
    c = sample("c", dist.Normal(0.4 * copy + b + 0 * lone))
    d = sample("d", dist.Normal(sample("between", dist.Normal(c))))
    sample("e", dist.Normal(0.5 * copy))
    u = sample("u", dist.Normal())
    sample("f", dist.Normal(u + b))
    sample("g", dist.Normal(u + 0.3 * d))


@pytest.fixture(scope="module")
def world():
    observed = ["a", "b", "c", "d", "e", "lone"]
    return cw.World(
        cw.models.custom(function=program, roles={"liability": "g"}, observed=observed, drivers=0), 0
    )


def test_hidden_sites_pass_effects_on_and_only_noise_confounds(world):
    graph = observed_graph(world)
    assert graph.nodes == ("a", "b", "c", "d", "e", "lone")
    assert (graph.edges, graph.confounded) == ((("a", "c"), ("a", "e"), ("b", "c"), ("c", "d")), ())
    assert observed_graph(world, sites=["c", "e"]).confounded == (("c", "e"),)
    with pytest.raises(cw.InputError, match="unknown site with one number a person 'h'"):
        observed_graph(world, sites=["a", "h"])


def test_causal_learns_pc_finds_the_cpdag(world):
    from causallearn.graph.ArrowConfusion import ArrowConfusion
    from causallearn.graph.SHD import SHD
    from causallearn.search.ConstraintBased.PC import pc

    graph = observed_graph(world)
    table = world.sample(8_192)[list(graph.nodes)]
    found = pc(table.to_numpy(float), 0.001, node_names=list(table), show_progress=False).G
    # Nothing says which way the edge between a and e points.
    assert [SHD(graph.to_causallearn(form), found).get_shd() for form in ("cpdag", "dag")] == [0, 1]
    assert ArrowConfusion(graph.to_causallearn(), found).get_arrows_recall() == 3 / 4


def test_pgmpys_metrics_take_the_dag_and_its_class(world):
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # pgmpy warns of its own imports.
        from pgmpy.causal_discovery import PC
        from pgmpy.metrics import SHD, AdjacencyConfusionMatrix

    graph = observed_graph(world)
    table = world.sample(8_192)[list(graph.nodes)].astype(float)
    learner = PC(ci_test="pearsonr", significance_level=0.001, return_type="pdag", show_progress=False)
    found = learner.fit(table).causal_graph_
    assert set(found.edges) == set(graph.to_pgmpy("cpdag").edges)
    assert AdjacencyConfusionMatrix()(graph.to_pgmpy("cpdag"), found)["f1"] == 1
    wrong = graph.to_pgmpy()
    wrong.remove_edge("a", "e")
    assert SHD()(graph.to_pgmpy(), wrong) == 1


def test_with_a_hidden_cause_no_dag_is_true_and_fci_finds_the_pag(world):
    from causallearn.graph.SHD import SHD
    from causallearn.search.ConstraintBased.FCI import fci

    graph = observed_graph(world, sites=list("abcdfg"))
    assert graph.confounded == (("f", "g"),)
    with pytest.raises(cw.InputError, match="f and g share a hidden cause"):
        graph.to_pgmpy()
    assert set(graph.to_pgmpy("edges").edges) == set(graph.edges)

    table = world.sample(32_768)[list(graph.nodes)]
    found = fci(table.to_numpy(float), alpha=0.001, node_names=list(table), show_progress=False)[0]
    pag = graph.to_causallearn("pag")
    assert SHD(pag, found).get_shd() == 0 and pag.is_adjacent_to(pag.get_node("f"), pag.get_node("g"))
