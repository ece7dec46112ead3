"""Reading a VCF: what is kept, what is left out and what is refused."""

import gzip
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from causalworld import World, compose, models, traps
from causalworld.base.errors import InputError
from causalworld.formats.genotypes import _BGZF_END, _bgzf

SAMPLES = [f"NA{number}" for number in range(24)]
FIRST_RECORD = 3
CALLS = np.random.default_rng(0).permuted(np.tile(np.arange(48) < 20, (200, 1)), axis=1).astype(int)


def record(position, calls, chromosome="1"):
    pairs = [f"{one}|{other}" for one, other in calls.reshape(-1, 2)]
    return [chromosome, str(position), f"rs{position}", "A", "G", ".", "PASS", ".", "GT", *pairs]


def records(count=40):
    return [record(100 * (place + 1), calls) for place, calls in enumerate(CALLS[:count])]


def text(rows, samples=SAMPLES):
    header = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples]
    return "".join("\t".join(row) + "\n" for row in [["##fileformat=VCFv4.2"], header, *rows])


def changed(**cells):
    """The clean records, with some cells of the sixth changed."""
    rows = records()
    for name, value in cells.items():
        rows[5][{"chrom": 0, "pos": 1, "ref": 3, "alt": 4, "filter": 6, "format": 8, "call": 11}[name]] = (
            value
        )
    return rows


def bgzf(content):
    return b"".join(block for line in content.encode().splitlines(True) for block in _bgzf(line)) + _BGZF_END


def alleles_of(haplotypes):
    pool = haplotypes.pool()
    blocks = [
        np.unpackbits(pool.packed(block), axis=0, count=size, bitorder="little")
        for block, size in enumerate(np.bincount(pool.block_of))
    ]
    return np.concatenate(blocks)


@pytest.fixture
def read(tmp_path):
    def read(content, populations=None, **settings):
        path = tmp_path / "pool.vcf"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if populations is not None:
            settings["populations"] = tmp_path / "populations.txt"
            settings["populations"].write_bytes(populations.encode())
        return models.cardiac(haplotypes=path, **settings)

    return read


def test_the_pool_is_the_files_haplotypes(read):
    disease = read(text(records()))
    assert disease.variants == 40
    assert disease.population.ancestry_shares == (1.0,)
    assert np.array_equal(alleles_of(disease.haplotypes)[:, 0], CALLS[:40])
    assert disease.haplotypes.pool().variants.position.tolist() == list(range(100, 4001, 100))


@pytest.mark.parametrize(
    "saved",
    [
        lambda clean: gzip.compress(clean.encode()),
        bgzf,
        lambda clean: clean.replace("\n", "\r\n"),
        lambda clean: "\ufeff" + clean,
        lambda clean: clean + "\n\n",
        lambda clean: clean.rstrip(),
        lambda clean: clean.replace("\n1\t", "\nchr1\t"),
        lambda clean: clean.replace("\tA\tG\t", "\ta\tg\t"),
        lambda clean: clean.replace("0|0", "0/0").replace("1|1", "1/1"),
        lambda clean: re.sub(r"(\|\d)", r"\1:0.9", clean).replace("\tGT", "\tGT:DS"),
        lambda clean: re.sub(r"(\|\d)", r"\1:100", clean).replace("\tGT", "\tGT:PS"),
        lambda clean: clean.replace("PASS", "PASS;GENOTYPED", 5).replace("PASS\t", "GENOTYPED_ONLY\t", 5),
    ],
    ids="gzip bgzf crlf bom blanks no-newline chr lower-case homozygotes dosages phase-set minimac".split(),  # noqa: SIM905
)
def test_other_ways_of_saving_give_the_same_model(read, saved):
    assert read(saved(text(records()))) == read(text(records()))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"alt": "G,T", "call": "0|2"}, "multi-allelic"),
        ({"ref": "AT"}, "not a change of one base"),
        ({"alt": "<DEL>"}, "not a change of one base"),
        ({"chrom": "chrX", "call": "1"}, "not on chromosomes 1 to 22"),
        ({"call": "./."}, "with a missing call"),
        ({"call": "."}, "with a missing call"),
        ({"call": "0|."}, "with a missing call"),
        ({"filter": "GENOTYPED;LowQual"}, "that failed a FILTER (LowQual)"),
        ({"pos": "500"}, "at the position of the one before"),
        ({"alt": "."}, "monomorphic"),
    ],
)
def test_unusable_variants_are_left_out_and_counted(read, cells, cause):
    haplotypes = read(text(changed(**cells))).haplotypes
    assert f"Left out: 1 {cause}" in haplotypes.summary
    assert np.array_equal(alleles_of(haplotypes)[:, 0], np.delete(CALLS[:40], 5, axis=0))


def test_minimacs_typed_sites_pass():
    disease = models.cardiac(haplotypes=Path(__file__).with_name("minimac.vcf"), proteins=100, variants=64)
    assert "of 128 usable" in disease.haplotypes.summary


def test_rare_and_fixed_variants_are_left_out(read):
    rows = [*records(), record(5000, np.ones(48, int)), record(5100, np.eye(48, dtype=int)[0])]
    assert read(text(rows)).haplotypes.summary.endswith("1 monomorphic; 1 rarer than 0.034.")
    assert read(text(rows), genetics={"least_frequency": 0.01}).variants == 41


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"call": "0/1"}, "sample 'NA2' is unphased"),
        ({"call": "1"}, "sample 'NA2' is not diploid"),
        ({"call": "0|1|1"}, "sample 'NA2' is not diploid"),
        ({"call": "0|2"}, "sample 'NA2' has an allele that ALT does not list"),
        ({"call": "0|x"}, "malformed"),
        ({"pos": "6e2"}, "malformed"),
        ({"pos": "499"}, "position 499 comes after 500: the file is not sorted"),
        ({"format": "DS"}, "does not start with GT"),
        ({"call": "0|1\t0|1"}, "34 columns for the header's 33"),
    ],
)
def test_a_bad_record_is_refused_with_its_line(read, cells, cause):
    with pytest.raises(InputError, match=f"pool.vcf, line {FIRST_RECORD + 5}: .*{cause}"):
        read(text(changed(**cells)))


def test_a_phase_that_holds_for_only_part_of_a_chromosome_is_refused(read):
    rows = [
        [*row[:8], "GT:PS", *(f"{call}:{1 + place // 20}" for call in row[9:])]
        for place, row in enumerate(records())
    ]
    with pytest.raises(
        InputError, match=f"line {FIRST_RECORD + 20}: sample 'NA\\d+' starts a second phase set"
    ):
        read(text(rows))


def test_chromosomes_come_in_any_order_but_each_only_once(read):
    ten, two = ([record(100 * place + 1, CALLS[place], name) for place in range(20)] for name in ("10", "2"))
    assert read(text(ten + two)) == read(text(two + ten))
    with pytest.raises(InputError, match=f"line {FIRST_RECORD + 30}: chromosome 10 comes again after 2"):
        read(text(ten[:10] + two + ten[10:]))


@pytest.mark.parametrize("lost", [2, 3, 4, 5, 40, 110])
def test_text_cut_inside_a_line_is_refused(read, lost):
    with pytest.raises(InputError, match=f"line {FIRST_RECORD + 39}: .*(truncated|not diploid)"):
        read(text(records())[:-lost])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(text(records()).encode())[:-20], r"truncated after line \d+"),
        (bgzf(text(records(38)))[: -len(_BGZF_END)], f"truncated after line {FIRST_RECORD + 37}"),
        (gzip.compress(text(records()).encode())[:-8] + bytes(8), "damaged after line"),
        (b"", "empty or truncated"),
        (b"##fileformat=VCFv4.2\n##sou", "empty or truncated"),
        (gzip.compress(b"BCF\2\2\0\0"), "line 1: expected a VCF's #CHROM line"),
        (text(records()).replace("\t", " "), "line 2: expected a VCF's #CHROM line, with tabs"),
        (text([], samples=[]), "line 2: there are no samples"),
        (text(records(), samples=["NA1", *SAMPLES[1:]]), "line 2: the sample name 'NA1' is repeated"),
        (text([row[:14] for row in records()], SAMPLES[:5]), "has 5 samples, and a pool needs 10"),
        (
            text(changed(alt="G,T")[:20]),
            "19 usable variants, and a world needs 32. Left out: 1 multi-allelic",
        ),
    ],
    ids=range(11),
)
def test_a_bad_file_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_missing_file_or_library_is_named(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"cannot read .*absent\.vcf"):
        models.cardiac(haplotypes=tmp_path / "absent.vcf")
    monkeypatch.setitem(sys.modules, "cyvcf2", None)
    with pytest.raises(InputError, match=re.escape("pip install '.[vcf]'")):
        read(text(records()))


def test_more_variants_than_the_file_has_are_refused(read):
    with pytest.raises(InputError, match="64 variants were asked for, and the haplotypes have 40"):
        read(text(records()), variants=64)


def spaced(positions):
    return text([record(position, CALLS[place % 200]) for place, position in enumerate(positions)])


def gaps_at_cuts(pool):
    return np.diff(pool.variants.position)[np.diff(pool.block_of) > 0]


@pytest.mark.parametrize("count", [36, 41, 200, 1_000])
def test_the_variants_asked_for_come_from_all_along_the_file(read, count):
    haplotypes = read(spaced(range(1, count + 1)), variants=36).haplotypes
    place = haplotypes.pool().variants.position - 1
    assert len(place) == 36 and (np.diff(place) > 0).all()
    assert np.abs(np.bincount(3 * place // count) - 12).max() <= 1
    assert np.array_equal(alleles_of(haplotypes)[:, 0], CALLS[place % 200])


@pytest.mark.parametrize(
    ("spacing", "genetics", "blocks"),
    [(100, {}, 32), (100, {"fewest_blocks": 64}, 64), (100, {"fewest_blocks": 16}, 16), (301_000, {}, 40)],
)
def test_there_is_a_block_for_every_3_mb_or_the_fewest_asked_for(read, spacing, genetics, blocks):
    pool = read(spaced(range(1, 400 * spacing, spacing)), genetics=genetics).haplotypes.pool()
    assert np.unique(pool.block_of).tolist() == list(range(blocks))


def test_variants_give_way_to_gaps_unless_they_are_asked_for(read):
    content = spaced(range(1, 1_280_000, 1_000))
    assert (gaps_at_cuts(read(content).haplotypes.pool()) == 21_000).all()
    assert (gaps_at_cuts(read(content, variants=1_280).haplotypes.pool()) == 1_000).all()


def test_separate_loci_are_kept_whole(read):
    sizes = np.random.default_rng(2).integers(1, 40, 40)
    positions = [2_000_000 * locus + 1 + place for locus, size in enumerate(sizes) for place in range(size)]
    pool = read(spaced(positions)).haplotypes.pool()
    assert np.array_equal(np.bincount(pool.block_of), sizes)


def test_ld_that_crosses_wide_gaps_is_not_blamed_on_length(read):
    rows = [record(1 + 300_000 * place, CALLS[0]) for place in range(400)]
    assert "name them with populations" in read(text(rows)).haplotypes.summary


@pytest.mark.parametrize(("genetics", "kinds", "cast"), [({}, 15, 19), ({"fewest_blocks": 48}, 20, 22)])
def test_the_fewest_blocks_have_room_for_the_traps_that_the_manual_says(read, genetics, kinds, cast):
    disease = read(spaced(range(1, 400)), table(), drivers=4, genetics=genetics)
    chosen = [trap() for trap in list(traps.catalogue().values())[:kinds]]
    assert len(World(compose(disease, *chosen), seed=1).cast) == cast


def test_samples_past_the_limit_are_thinned(read):
    many = np.random.default_rng(1).integers(2, size=(32, 2 * 8_192))
    rows = [record(place + 1, calls) for place, calls in enumerate(many)]
    haplotypes = read(text(rows, [f"S{number}" for number in range(8_192)])).haplotypes
    assert "4,096 of 8,192 samples" in haplotypes.summary
    assert np.array_equal(alleles_of(haplotypes)[:, 0], many.reshape(32, -1, 2)[:, ::2].reshape(32, -1))


def table(separator="\t", end="\n"):
    labels = ["South", "North"] * 10 + ["North"] * 4
    return "".join(f"{sample}{separator}{label}{end}" for sample, label in zip(SAMPLES, labels, strict=True))


def test_populations_become_ancestries_largest_first(read):
    disease = read(text(records()), table())
    assert disease.haplotypes.populations == (("North", 28), ("South", 20))
    assert disease.population.ancestry_shares == pytest.approx((14 / 24, 10 / 24))
    south = CALLS[:40].reshape(40, 24, 2)[:, :20:2].reshape(40, 20)
    assert np.array_equal(alleles_of(disease.haplotypes)[:, 1, ::7], south)
    assert disease.haplotypes.pool().frequency[1] == pytest.approx(south.mean(1))


@pytest.mark.parametrize(
    "saved",
    [
        table(","),
        table(";", "\r\n"),
        table("   "),
        table(end="\tEUR\tfemale\n"),
        "\ufeffsample\tpop\n\n" + table() + "NA999\tEast\n",
        re.sub(r"(\w+)", r'"\1"', table(", ")),
    ],
    ids=range(6),
)
def test_other_ways_of_saving_populations_give_the_same_model(read, saved):
    assert read(text(records()), saved) == read(text(records()), table())


@pytest.mark.parametrize(
    ("populations", "cause"),
    [
        (table().replace("NA7\t", "NA07\t"), "no population for the sample 'NA7'"),
        (table() + "NA0\tNorth\n", "line 25: 'NA0' is in both 'South' and 'North'"),
        (table().replace("NA23\tNorth", "NA23\tWest"), "the population 'West' has 1 samples"),
        (table().replace("South", "north"), "line 2: the population 'North' is 'north' above"),
        (table().replace("South", "NA"), "line 1: 'NA' names no population"),
        (table().replace("South", "male"), "line 1: 'male' names no population"),
        ("IID\tbatch\n" + table(), "the second column is 'batch'"),
        (table(" Far "), "a population's name has a space"),
        (table().replace("NA3\t", 'NA3\t"'), "line 4 opens a quote"),
        ("sample\tsex\tpopulation\n" + table(end="\tEUR\n"), "the second column is 'sex'"),
        ("sample population\n" + table(" Far "), "a population's name has a space"),
    ],
    ids=range(11),
)
def test_bad_populations_are_refused(read, populations, cause):
    with pytest.raises(InputError, match=cause):
        read(text(records()), populations)


def test_shares_that_are_given_stand_if_they_fit(read):
    disease = read(
        text(records()), table(), population={"ancestry_shares": (0.5, 0.5), "ancestry_bmi": (0, 1)}
    )
    assert disease.population.ancestry_shares == (0.5, 0.5)
    with pytest.raises(InputError, match="one value for each population of the haplotypes: North, South"):
        read(text(records()), table(), population={"ancestry_shares": (0.5, 0.3, 0.2)})
    with pytest.raises(InputError, match="give its path as haplotypes"):
        models.cardiac(populations="populations.txt")
