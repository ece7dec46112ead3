"""Certificates of worlds with all ten traps, in Python and by command."""

import json

import pytest
from marks import slow
from testing.commands import run

import causalworld as cw
from causalworld.formats.sealed import read_manifest
from causalworld.formats.sums import differences
from causalworld.identification import certify, twin_world, world_graph
from causalworld.identification.certificates.analyst import AnalystView
from causalworld.identification.certificates.program import TrueGraph
from causalworld.identification.verdict import Verdict


@pytest.fixture(scope="module", params=["standard", slow("hard")])
def tiered(request, world):
    return cw.World(cw.compose(world.disease.replace(tier=request.param), *world.traps), world.seed)


@pytest.fixture(scope="module")
def certificates(tiered):
    return certify(tiered)


def by_trap(certificates):
    return {certificate.trap: certificate for certificate in certificates}


def release_sums(folder):
    return [line for line in (folder / "sha256sums.txt").read_text().splitlines() if "  release/" in line]


def test_exactly_the_pairs_are_unidentified_and_each_has_a_witness(certificates, tiered):
    assert [each.trap for each in certificates] == [trap.label for trap in tiered.traps] + [None] * 3
    assert {each.trap for each in certificates if each.status == "unidentified"} == {"T4", "A9"}
    assert {each.trap for each in certificates if each.witness} == {"T4", "A9"}
    assert {each.trap for each in certificates if each.status == "instrument"} == {"T2"}
    weights = {driver.molecule: driver.weight for driver in tiered.truth.drivers}
    for certificate in filter(lambda each: each.witness, certificates):
        assert certificate.witness.effect == pytest.approx(weights[certificate.exposure], abs=1e-5)
        assert certificate.witness.twin_effect == 0
        assert f"{certificate.exposure}.basal" in certificate.verdict.open_paths[0].nodes


def test_the_evidence_is_what_each_mechanism_calls_for(certificates, tiered):
    of = by_trap(certificates)
    variant = {trap: tiered.cast[of[trap].exposure].variant for trap in ("T1", "T2", "T7")}

    assert "bmi" in of["T1"].verdict.adjustment_set
    assert of["T1"].cis_instrument.node == variant["T1"]
    assert (of["T2"].verdict.instrument.node, of["T2"].verdict.instrument.given) == (
        variant["T2"],
        ("ancestry",),
    )
    assert of["T5"].verdict.mediators == ("liability",)
    assert variant["T7"] in of["T7"].verdict.adjustment_set and of["T7"].cis_instrument is None
    assert "centre" in of["T9"].verdict.adjustment_set
    assert any("centre" in assumption for assumption in of["T9"].assumptions)
    assert {finding.library for finding in of["T1"].verdict.findings} == {"DoWhy", "pgmpy"}
    for certificate in certificates:
        assert of["T2"].exposure not in (certificate.verdict.adjustment_set or ())


def test_with_selection_on_the_disease_no_protein_is_identified_among_the_imaged(certificates, tiered):
    for certificate in filter(lambda each: each.exposure in tiered.cast, certificates):
        assert certificate.among_selected.selected == ("imaged",)
        assert certificate.among_selected.status == "unidentified"


def test_without_selection_on_the_disease_the_imaged_will_do():
    clean = cw.World(cw.models.cardiac(drivers=2, proteins=200, variants=1024), 0)
    assert [each.among_selected.status for each in certify(clean)] == ["identified"] * 2


def test_an_ordinary_drivers_strategy_gives_what_do_gives(certificates, tiered):
    assert "where do() gives" in certificates[-1].check


def test_the_cheapest_experiment_is_one_that_can_see_the_effect(certificates, tiered):
    of = by_trap(certificates)
    assert of["T4"].experiment.kind == "cell_perturbation"
    # The slow effect is too small at baseline, and only a knockdown reports survival.
    assert of["A9"].experiment.kind == of["T8"].experiment.kind == "knockdown"
    assert of["T5"].experiment is None and of["T6"].experiment is None
    assert tiered.knockdown(of["T8"].experiment.protein)["delta"]["surv5y"] > 0


@pytest.mark.parametrize("trap", ["T4", "A9"])
def test_a_twin_releases_the_same_files_and_has_the_other_driver(tiered, trap, tmp_path):
    twin = twin_world(tiered, trap)
    tiered.save(tmp_path / "world", participants=1_500)
    twin.save(tmp_path / "twin", participants=1_500)

    assert len(release_sums(tmp_path / "world")) > 15
    assert release_sums(tmp_path / "twin") == release_sums(tmp_path / "world")
    ours, theirs = (next(pair for pair in each.truth.pairs if pair.trap == trap) for each in (tiered, twin))
    assert (ours.causal, ours.partner) == (theirs.partner, theirs.causal)


def test_certificates_read_as_text_html_and_a_drawing(certificates):
    pair = by_trap(certificates)["T4"]
    assert len(str(certificates).splitlines()) == len(certificates)
    assert "a twin agrees" in str(pair) and "cell_perturbation" in str(pair)
    assert repr(pair) == f"<Certificate: T4, the effect of {pair.exposure} on liability: unidentified>"
    assert not any(each.not_released for each in certificates)
    assert certificates._repr_html_().count("<details>") == len(certificates)
    assert "<b>" not in pair.model_copy(update={"trap": "<b>"})._repr_html_()
    assert pair.exposure in pair.graph.suspect and f"{pair.exposure}.basal" in pair.graph.hidden
    assert "<svg" in pair.graph._repr_svg_()


def test_the_graph_is_the_programs(world):
    graph, decoy = world_graph(world), {each.trap: each.molecule for each in world.truth.decoys}
    dag = graph.to_networkx()

    assert set(dag.pred[decoy["T2"]]) == {"liability", f"{decoy['T2']}.basal"}
    assert not dag.has_edge(decoy["T1"], "liability") and dag.has_edge("bmi", decoy["T1"])
    assert graph.suspect == set(world.cast)
    assert "selection_score" in graph.hidden and not {"liability", "imaged", "factors"} & graph.hidden
    assert set(world.sites) - set(graph.nodes) >= {"late_drive", "centre_preference"}


def test_a_verdict_on_a_trait_admits_that_few_have_it_measured(world):
    def assumptions(trap):
        question = next(each for each in world.questions if each.trap == trap)
        verdict = Verdict(treatment=question.exposure, outcome=question.outcome, strategy=None, complete=True)
        return " ".join(AnalystView.of(TrueGraph.of(world), question).assumptions(verdict))

    assert "measured only among the imaged" in assumptions("T5")
    assert "measured only" not in assumptions("T1")


def test_refusals(world):
    with pytest.raises(cw.InputError, match=r"unknown trap of this world 'T11'; known: .*T4"):
        certify(world, "T11")
    with pytest.raises(cw.InputError, match="under do"):
        certify(world.do({"bmi": 25}))
    with pytest.raises(cw.InputError, match="expected a World"):
        certify("folder")
    with pytest.raises(cw.InputError, match="unknown imaging 'xray'"):
        certify(world, imaging="xray")
    with pytest.raises(cw.InputError, match="T1 offers no twin"):
        twin_world(world, "T1")
    with pytest.raises(cw.InputError, match="unknown trap of this world 'T11'"):
        twin_world(world, "T11")


def test_the_certify_command(saved_world):
    entries = json.loads(run("certify", saved_world, "--json"))
    assert {entry["trap"] for entry in entries if entry["status"] == "unidentified"} == {"T4", "A9"}
    assert {entry["trap"] for entry in entries if entry["witness"] is not None} == {"T4", "A9"}
    assert sum(entry["trap"] is None for entry in entries) == 3
    assert "open path" in run("certify", saved_world, "--trap", "t4")


def test_a_certificate_says_what_a_release_without_imaging_lacks(world, tmp_path):
    world.save(tmp_path / "world", participants=100, imaging="none")
    (on_scans,) = json.loads(run("certify", tmp_path / "world", "--trap", "T6", "--json"))
    assert (on_scans["status"], on_scans["not_released"]) == ("identified", [on_scans["outcome"]])
    assert "not in this release" in certify(world, "T6", imaging="none")[0].how
    assert not certify(world, "T1", imaging="none")[0].not_released


def test_the_twin_command_keeps_the_size_and_the_presentation(world, tmp_path):
    original, twin = tmp_path / "world", tmp_path / "twin"
    world.save(original, participants=1_200, imaging="none", messy=True)
    assert json.loads(run("twin", original, twin, "--trap", "T4", "--json"))["same_release"]

    assert release_sums(twin) == release_sums(original) and not differences(twin)
    assert read_manifest(twin).pairs != read_manifest(original).pairs
    assert cw.load(twin).truth.pairs == read_manifest(twin).pairs
    with pytest.raises(cw.InputError, match="already exists"):
        run("twin", original, twin, "--trap", "T4")

    sums = original / "sha256sums.txt"
    sums.write_text(sums.read_text().replace(release_sums(original)[0][:64], "0" * 64))
    assert not json.loads(run("twin", original, tmp_path / "other", "--trap", "T4", "--json"))["same_release"]


def test_a_protein_is_certified_at_every_visit_that_reaches_the_outcome():
    disease = cw.models.cardiac(drivers=1, proteins=100, variants=512)
    (protein,) = cw.World(disease, seed=1).cast
    slope = cw.Ask(protein, "liability.visit2", name="slope")
    world = cw.World(cw.compose(disease, slope, slope.replace(name="curve", doses=(0, 1))), seed=1)
    (joint,), (curve,) = certify(world, "slope"), certify(world, "curve")
    assert (joint.status, joint.verdict.treatments) == ("identified", (protein, f"{protein}.visit2"))
    assert joint.experiment.kind == "knockdown"
    assert curve.verdict.strategy is None
