import sys

import numpy as np
import pytest

import causalworld as cw
from causalworld.base.errors import InputError
from causalworld.core.world import plan_of
from causalworld.identification import certify
from causalworld.models.genetics import vcf

SHORT = {"length_bp": 100_000}
PEOPLE = 20_000


def proteome_of(world):
    return plan_of(world).layout.proteome


def decoy(world, trap):
    return next(each.molecule for each in world.truth.decoys if each.trap == trap)


def simulated_world(seed=1, **settings):
    return cw.World(cw.models.cardiac(haplotypes="simulated", regions=SHORT, drivers=1, **settings), seed)


@pytest.mark.parametrize("seed", range(3))
def test_twenty_regions_hold_eighteen_roles(seed):
    disease = cw.models.cardiac(haplotypes="simulated", regions=SHORT, drivers=7)
    world = cw.World(cw.compose(disease, *(trap() for trap in cw.traps.PAPER), cw.traps.Linkage()), seed)
    proteome = proteome_of(world)
    assert len(world.cast) == 18
    assert len({proteome.region[proteome.row[each]] for each in world.cast}) == 16  # Two are pairs.


def test_every_five_regions_hold_four_roles_whichever_traps_they_are():
    disease = cw.models.cardiac(haplotypes="simulated", regions=SHORT | {"count": 5}, drivers=3)
    assert len(cw.World(cw.compose(disease, cw.traps.Linkage()), seed=1).cast) == 4
    with pytest.raises(InputError, match="every 5 regions hold"):
        cw.World(cw.compose(disease.replace(drivers=5), cw.traps.Linkage()), seed=1)


def test_neighbouring_genes_share_a_region_and_have_their_signals_in_it(regional):
    proteome, genes = proteome_of(regional), proteome_of(regional).gene_table()
    assert len(genes) == 100 and genes["chromosome"].value_counts().min() > 1
    variants = proteome.genome.variants
    assert (variants.chromosome[proteome.variants] == genes[["chromosome"]].to_numpy()).all()
    assert np.abs(variants.position[proteome.variants] - genes[["position"]].to_numpy()).max() < 100_000
    assert {len(each) for each in regional.truth.causal_variants.values()} >= {0, 1, 2, 3}


@pytest.mark.parametrize("r2", [(0.0, 0.01), (0.3, 0.7)])
def test_the_number_sizes_and_ld_of_signals_can_be_set(r2):
    proteome = proteome_of(simulated_world(signals={"counts": 2, "r2": r2, "further_variance": (0.25, 0.25)}))
    rows = np.flatnonzero(proteome.cis_variance)
    assert len(rows) == 70
    for row in rows:
        one, other = (proteome.genome.alleles(each)[0] for each in proteome.signals(proteome.ids[row]))
        assert r2[0] - 1e-4 <= np.corrcoef(one, other)[0, 1] ** 2 <= r2[1] + 1e-4
    variances = (proteome.weights * proteome.genome.sd[proteome.variants])[rows] ** 2
    assert variances[:, 1] / variances[:, 0] == pytest.approx(0.25, rel=1e-5)


def test_signals_explain_their_share_of_a_standardised_protein(regional):
    proteome, sample = proteome_of(regional), regional.sample(PEOPLE, proteins=regional.proteins)
    for row, protein in enumerate(regional.proteins):
        level = sample[f"{protein}.basal"].to_numpy(float)
        dosages = proteome.genome.dosages(
            proteome.signals(protein), np.arange(PEOPLE), sample["ancestry"].to_numpy()
        )
        design = np.c_[np.ones(PEOPLE), dosages.T]
        explained = (design @ np.linalg.lstsq(design, level)[0]).var()
        # Five standard errors, and 0.02 for what ancestry ties to the variants.
        assert explained == pytest.approx(
            proteome.cis_variance[row], abs=0.02 + 10 * (explained / PEOPLE) ** 0.5
        )
        assert (level.mean(), level.std()) == pytest.approx((0, 1), abs=0.02 + 5 / PEOPLE**0.5)


def test_a_protein_is_the_same_in_the_cast_and_outside_it(regional):
    clean = cw.World(regional.disease, regional.seed)
    protein = next(
        each for each in regional.cast if each not in clean.cast and len(proteome_of(clean).signals(each)) > 1
    )
    inside, outside = (world.sample(200, proteins=protein)[protein] for world in (regional, clean))
    np.testing.assert_allclose(inside, outside, atol=1e-5)


def test_each_role_has_its_hypothesis(regional):
    truth = regional.truth
    expected = {each.molecule: ("H4",) * 3 for each in truth.drivers}
    expected |= {truth.pairs[0].partner: ("H4",) * 3, truth.surrogates[0]: ("H1", "H1", "H4")}
    by_trap = {"T1": "H1", "T7": "H4", "X2": "H4", "X3": "H3"}
    expected |= {decoy(regional, trap): (each,) * 3 for trap, each in by_trap.items()}
    assert {protein: tuple(truth.colocalisation[protein].values()) for protein in regional.cast} == expected
    assert {each["liability"] for each in truth.colocalisation.values()} == {"H0", "H1", "H2", "H3", "H4"}
    # The variant that changes only what the assay reads is among the causal ones.
    epitope = decoy(regional, "X2")
    assert len(truth.causal_variants[epitope]) == len(proteome_of(regional).signals(epitope)) + 1


def test_a_pair_with_several_signals_cannot_be_split(regional):
    (pair,) = regional.truth.pairs
    causal = regional.truth.causal_variants
    assert causal[pair.causal] == causal[pair.partner] and len(causal[pair.causal]) > 1
    assert certify(regional, "T4")[0].status == "unidentified"


def test_a_saved_world_has_its_genes_and_needs_no_msprime(regional, tmp_path, monkeypatch):
    regional.save(tmp_path / "w", participants=100)
    monkeypatch.setitem(sys.modules, "msprime", None)
    with pytest.raises(InputError, match="needs msprime"):
        cw.models.cardiac(haplotypes="simulated", regions={"count": 3, "length_bp": 12_345})
    loaded, release = cw.load(tmp_path / "w"), cw.Release(tmp_path / "w")
    assert loaded.truth == regional.truth and loaded.disease == regional.disease
    assert release.table("genes").equals(proteome_of(regional).gene_table())
    options = {"n_exposure": 1_000, "n_outcome": 1_000, "seed": 3}
    now, then = (world.gwas("PROT_0001", "liability", **options) for world in (loaded, regional))
    assert now.to_frame().equals(then.to_frame())
    assert set(now.variants) <= set(release.variants().index)


def test_a_vcf_gives_dense_regions_in_one_pass(simulated, monkeypatch):
    opened, lines = [], vcf.vcf_lines
    monkeypatch.setattr(vcf, "vcf_lines", lambda path: opened.append(path) or lines(path))
    disease = cw.models.cardiac(haplotypes=simulated.vcf, populations=simulated.populations, regions={})
    world = cw.World(disease.replace(drivers=1), seed=1)
    assert len(opened) == 1 and disease.regions.count == 11
    protein = world.truth.drivers[0].molecule
    found = world.gwas(
        protein, "liability", n_exposure=10**5, n_outcome=10**5, seed=0, ancestry_panel="ISLAND1"
    )
    calls = simulated.haplotypes(found.loci["position"])
    np.testing.assert_allclose(found.traits["eaf.exposure"], calls[:, :260].mean(1), atol=0.01)
    np.testing.assert_allclose(found.ld, np.corrcoef(calls[:, 260:]), atol=0.03)
    with pytest.raises(InputError, match=r"regions\.count is 12, and the haplotypes have 11"):
        cw.models.cardiac(haplotypes=simulated.vcf, regions={"count": 12})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"haplotypes": None}, "regions need haplotypes"),
        ({"haplotypes": None, "regions": None, "signals": {"counts": 2}}, "signals need dense regions"),
        ({"tier": "frontier"}, "takes no regions"),
        ({"variants": 512}, "512 variants were asked for"),
        ({"populations": "table.tsv"}, "samples of a VCF"),
        ({"signals": {"r2": (0.5, 0.1)}}, "lower end first"),
        ({"signals": {"counts": 6, "r2": (0.999, 1)}}, "widen signals.r2"),
    ],
)
def test_what_cannot_be_made_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        cw.World(cw.models.cardiac(**{"haplotypes": "simulated", "regions": SHORT} | settings), seed=1)
