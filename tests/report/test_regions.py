from report.html_page import Page

import causalworld as cw
from causalworld.report import write_report
from causalworld.report.regions import RegionalLd


def test_simulated_regions_have_the_ld_of_a_population(tmp_path):
    disease = cw.models.cardiac(haplotypes="simulated", regions={"count": 8}, drivers=1)
    cw.World(disease, seed=1).save(tmp_path / "w", participants=1_000, imaging="none")
    rows = RegionalLd.of(cw.Release(tmp_path / "w")).realism
    assert [row.verdict for row in rows] == ["within"] * 4
    write_report(tmp_path / "w", tmp_path / "report.html", release_only=True)
    page = Page(tmp_path / "report.html")
    assert all(row.quantity in page.text for row in rows) and len(page.pictures("region's associations")) == 1


def test_a_release_whose_genes_have_no_positions_has_no_such_rows(saved_world):
    assert RegionalLd.of(cw.Release(saved_world)) is None
