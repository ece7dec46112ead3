"""The realistic proteome, its network, and the laws on both."""

import numpy as np
import pandas as pd
import pytest
from support.checks import check_as_users_code

import causalworld as cw
from causalworld.benchmark.audit.leaks import leaks
from causalworld.core.world import plan_of
from causalworld.report.observed import Observed
from causalworld.report.proteome import compare_proteome
from causalworld.testing import laws

PEOPLE = 5_000
SE = PEOPLE**-0.5


@pytest.fixture(scope="module")
def people(small):
    return small.sample(PEOPLE, proteins=small.proteins)


@pytest.fixture(scope="module")
def proteome(small):
    return plan_of(small).layout.proteome


@pytest.fixture(scope="module")
def links(small, proteome):
    """Each background protein that follows another, and that other."""
    above = {
        proteome.ids[row]: proteome.ids[each] for row, each in enumerate(proteome.regulator) if each >= 0
    }
    return {protein: regulator for protein, regulator in above.items() if protein not in small.cast}


def test_the_release_holds_what_the_world_draws_and_nothing_of_the_key(small, small_folder, people):
    release = cw.Release(small_folder)
    for table, suffix in (("proteomics", ""), ("proteomics_visit2", ".visit2")):
        assays = release.table(table)
        rows = release.table("covariates").index.get_indexer(assays.index)
        drawn = people.loc[rows, [f"{protein}{suffix}.assay" for protein in assays]].to_numpy()
        assert np.nanmax(np.abs(assays.to_numpy() - drawn)) < 1e-5
    # So short a seed is found in any table.
    assert [leak for leak in leaks(small_folder) if not leak.endswith("holds the seed")] == []


def test_levels_are_near_standard_and_slopes_have_either_sign(small, people):
    levels = people[list(small.proteins)]
    assert levels.mean().abs().max() < 5 * SE + 0.03
    assert levels.std().between(0.8, 1.2).all()
    for cause in (people.age, people.male, people.bmi, people.centre == 0, people.liability):
        r = levels.corrwith(cause)
        assert (r > 4 * SE).sum() >= 3 and (r < -4 * SE).sum() >= 3


def test_published_figures_are_met_where_the_standard_tier_misses_them(small_folder, saved_world):
    def errors(folder):
        rows = list(compare_proteome(Observed.each(cw.Release(folder))[0], pd.Series(dtype=float)))[1:]
        return [abs(row.limits[0].ours - row.limits[0].published) for row in rows]

    # A share of 200 proteins has a standard error of 3.5 points, and this allows three.
    assert len(errors(small_folder)) == 4
    assert max(errors(small_folder)) < 10.5 < min(errors(saved_world))


def test_further_signals_add_to_the_first(small_folder, proteome, people):
    row = np.argmax(np.abs(proteome.setpoints.further[:, 0]))
    variants = proteome.genome.variants.id[proteome.variants[row, :2]]
    dosages = np.c_[cw.Release(small_folder).genotypes(variants), np.ones(PEOPLE)]
    basal = people[f"{proteome.ids[row]}.basal"]
    first, both = (np.linalg.lstsq(each, basal)[1][0] for each in (dosages[:, ::2], dosages))
    assert PEOPLE * (first / both - 1) > 5**2


def test_the_cast_has_the_basal_levels_that_it_would_have_in_the_background(small, proteome, people):
    sites = {site: values for site, values in small.draw(PEOPLE).items() if not site.startswith("PROT")}
    for site, values in proteome.background(list(small.cast), sites, np.arange(PEOPLE), {}).items():
        if site.endswith(".basal"):
            assert values == pytest.approx(people[site].to_numpy(), abs=1e-5)


def test_a_person_and_a_protein_are_the_same_whatever_else_is_drawn(small, people, links):
    lowest = next(protein for protein, regulator in links.items() if regulator in links)
    few = small.sample(37, start=1_500, proteins=[lowest])
    pd.testing.assert_frame_equal(few, people.loc[few.index, few.columns], check_exact=True)


def test_exactly_the_drivers_move_the_disease_in_their_direction(small):
    sites = ["liability", "liability.visit2"]
    natural, directions = small.draw(PEOPLE, sites=sites), {}
    for protein in small.cast:
        lowered = small.do({protein: -1.645}).draw(PEOPLE, sites=sites)
        if any((lowered[site] != natural[site]).any() for site in sites):
            helps = lowered[sites[1]].mean() < natural[sites[1]].mean()
            directions[protein] = "inhibit" if helps else "activate"
    assert directions == {driver.molecule: driver.direction for driver in small.truth.drivers}
    assert any(driver.through for driver in small.truth.drivers)


def test_do_reaches_the_proteins_below_and_no_others(small, people, links):
    top = next(each for each in links.values() if each not in small.cast and each not in links)
    below = {protein for protein in links if top in (links[protein], links.get(links[protein]))}
    moved = small.do({top: 2.0}).sample(500, proteins=small.proteins) != people.head(500)
    assert {site.split(".")[0] for site in moved.columns[moved.any()]} == {top, *below}


def test_the_truth_explains_the_background(small, proteome, links):
    responses, drivers = proteome.responses, {driver.molecule for driver in small.truth.drivers}

    def strongest(weights):
        ranked = (proteome.ids[row] for row in np.argsort(-np.abs(weights)))
        return small.explain(next(protein for protein in ranked if protein not in small.cast), people=20_000)

    assert strongest(responses.injury).mechanisms[0] == "reverse_causation"
    assert "confounding" in strongest(responses.hidden_cause).mechanisms
    readout = strongest(responses.regulator * [links.get(protein) in drivers for protein in proteome.ids])
    assert readout.effect == 0 and "confounding" in readout.mechanisms


def test_the_traps_keep_the_laws_here(small):
    check_as_users_code(small)
    for trap in small.traps:
        laws.check_settings(trap)
        laws.check_any_order(
            small.disease, trap, [each for each in small.traps if each is not trap], small.seed
        )


def test_a_harmless_protein_can_be_bad_at_both_ends(small, proteome, people):
    weights = proteome.responses.basal_times_injury * ~np.isin(proteome.ids, list(small.cast))
    protein = proteome.ids[np.argmax(np.abs(weights))]
    assert abs((people[protein] ** 2).corr(people["liability"])) > 4 / np.sqrt(PEOPLE)  # 4 SE
    assert small.explain(protein, people=4_096).effect == 0
