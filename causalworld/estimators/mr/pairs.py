"""Summary statistics as a file for each trait, as a GWAS gives them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import pandas as pd

from causalworld.base.errors import InputError, unknown
from causalworld.estimators.estimate import neg_log10_p
from causalworld.estimators.mr.alleles import (
    NEAR_HALF,
    PALINDROMES,
    SWAPPED,
    alleles_of,
    is_swapped_indel,
    orientation,
)
from causalworld.estimators.mr.columns import (
    ROLES,
    names_of,
    places_of,
    read_statistics,
    statistics_key,
    with_alleles,
    with_ids_as_names,
    with_known_columns,
    without_other_tests,
)
from causalworld.estimators.mr.loci import PLACE, check_apart
from causalworld.estimators.mr.rows import choose_studies, marking_strongest
from causalworld.formats.headed import SPARE, Table

if TYPE_CHECKING:
    from causalworld.estimators.mr.statistics import SummaryStatistics

Columns = Literal["gwas-ssf", "regenie"]

_FEW_CLASHES = 0.1
# In another build, about 1 position in 100 is some other variant's.
_FEW_POSITIONS = 0.04
_SEVERAL = "a file has several rows for it"


def write_traits(statistics: "SummaryStatistics", folder: Path, columns: Columns) -> list[Path]:
    """`exposure.tsv` and `outcome.tsv`, or with the suffix `.regenie`."""
    if columns not in get_args(Columns):
        raise unknown("kind of columns", columns, get_args(Columns))
    parts = [each.loci for each in (statistics, statistics.unsigned) if each]
    if any(each is None or (each.isna() | each.isin([""])).any(axis=None) for each in parts):
        raise InputError(f"{columns} needs each variant's position and alleles; give the statistics `loci`")
    frame, loci = statistics.to_frame(), pd.concat(parts, ignore_index=True)
    _check_strands_show(frame[: len(statistics)])
    paths = []
    for role in ROLES:
        beta, se, frequency, people, cases, controls = (
            frame.get(f"{kind}.{role}") for kind in ("beta", "se", "eaf", "samplesize", "ncase", "ncontrol")
        )
        counts = {"n": people, "n_cases": cases, "n_controls": controls}
        counts = {name: each.round().astype("Int64") for name, each in counts.items() if each is not None}
        # Neither format has these, and `steiger` and `colocalise` need them.
        scale = {
            kind: frame[f"{kind}.{role}"] for kind in ("prevalence", "units") if f"{kind}.{role}" in frame
        }
        if role == "outcome" and statistics.unsigned:
            scale["ambiguous"] = frame["ambiguous"]
        if role == "exposure" and "in_ld" in frame and _seem_apart(statistics):
            scale["in_ld"] = frame["in_ld"]
        log_p = neg_log10_p((beta / se).to_numpy())
        if columns == "regenie":
            table = {
                **{"CHROM": loci.chromosome, "GENPOS": loci.position, "ID": frame["SNP"]},
                **{"ALLELE0": loci.other_allele, "ALLELE1": loci.effect_allele, "A1FREQ": frequency},
                **{name.upper(): each for name, each in counts.items()},
                **{"TEST": "ADD", "BETA": beta, "SE": se, "CHISQ": (beta / se) ** 2, "LOG10P": log_p},
                "EXTRA": None,
            }
            suffix, delimiter, missing = "regenie", " ", "NA"
        else:
            table = {
                **{"chromosome": loci.chromosome, "base_pair_location": loci.position},
                **{"effect_allele": loci.effect_allele, "other_allele": loci.other_allele},
                **{"beta": beta, "standard_error": se, "effect_allele_frequency": frequency},
                **{"neg_log_10_p_value": log_p, **counts, "SNP": frame["SNP"]},
            }
            suffix, delimiter, missing = "tsv", "\t", "#NA"
        paths.append(folder / f"{role}.{suffix}")
        pd.DataFrame(table | scale).to_csv(
            paths[-1], sep=delimiter, na_rep=missing, float_format="%.7g", index=False
        )
    return paths


def _seem_apart(statistics: "SummaryStatistics") -> bool:
    """Whether a reader that has only their positions would take them to be independent."""
    try:
        check_apart(statistics._places, statistics.beta_exposure / statistics.se_outcome)
    except InputError:
        return False
    return True


def _check_strands_show(frame: pd.DataFrame) -> None:
    """A trait's own file cannot say that a strand is settled, so a reader goes by the frequencies."""
    ours, theirs = frame.reindex(columns=[f"eaf.{role}" for role in ROLES]).to_numpy().T
    for row in np.flatnonzero(abs(ours - theirs) > 2 * NEAR_HALF):
        if (
            tuple(frame[f"{kind}_allele.exposure"][row].upper() for kind in ("effect", "other"))
            in PALINDROMES
        ):
            raise InputError(
                f"{frame['SNP'][row]} is palindromic and its frequencies differ, so a file for each trait would "
                "lose its strand; use `save`, or leave it out"
            )


def write_ld(statistics: "SummaryStatistics", path: Path) -> None:
    """Under a header of each variant with its effect allele and the other, as TwoSampleMR names them."""
    assert statistics.loci is not None
    statistics._check_independent()
    alleles = statistics.loci.effect_allele, statistics.loci.other_allele
    names = map("_".join, zip(statistics.variants, *alleles, strict=True))
    ld = np.eye(len(statistics)) if statistics.ld is None else statistics.ld
    np.savetxt(path, ld, "%.6g", ",", header=",".join(names), comments="", encoding="utf-8")


def read_pair(
    paths: tuple[str | Path, str | Path], most_rows: int, exposures: Sequence[str], outcomes: Sequence[str]
) -> tuple[dict[str, Table], dict[str, str]]:
    """For each exposure, the variants that the outcome has too, a row named for each; and why others are left out."""
    table, ours = _read_trait(paths[0], "exposure", most_rows)
    studies, left_out = choose_studies(table, "exposure", exposures), dict[str, str]()
    table, theirs = _read_trait(paths[1], "outcome", most_rows, _sought(ours))
    (outcome,) = choose_studies(table, "outcome", outcomes).values()
    for name, exposure in studies.items():
        table, reasons = _join(
            exposure, ours.loc[exposure.cells.index], outcome, theirs.loc[outcome.cells.index]
        )
        (studies[name],) = choose_studies(with_known_columns(table), "exposure", ()).values()
        left_out |= reasons
    return studies, left_out


def _join(
    exposure: Table, ours: pd.DataFrame, outcome: Table, theirs: pd.DataFrame
) -> tuple[Table, dict[str, str]]:
    paths = exposure.source, outcome.source
    our_alleles, their_alleles = ours["alleles"].to_dict(), theirs["alleles"].to_dict()
    lines, reasons = _match(ours, theirs, f"{paths[1]} has no row for it")
    for line, other in lines[reasons == ""].items():
        if is_swapped_indel(our_alleles[line], their_alleles[other]):
            shared = {*ours["aliases"][line].split(",")} & {*theirs["aliases"][other].split(",")}
            if all(map(PLACE.match, shared - {""})):
                reasons[line] = SWAPPED
    is_shared = reasons == ""
    if (repeated := reasons == _SEVERAL).sum() > max(2, _FEW_CLASHES * len(reasons)):
        raise InputError(
            f"{paths[0]} or {paths[1]} has several rows for {ours['name'][repeated.idxmax()]} and for other "
            "variants; if they are of several traits or genes, keep one, or choose with --exposure or --outcome; "
            "if they are several alleles at one place, give each a name of its own"
        )
    if not is_shared.any():
        variant = f"{ours['name'].iloc[0]}: {reasons.iloc[0]}"
        raise InputError(
            f"{paths[0]} and {paths[1]} have no variant in common, by name or by position ({variant}); "
            "if they do share variants, call the columns of names SNP, and of places chromosome and position"
        )
    reasons = marking_strongest(reasons, exposure, is_shared)
    left_out = exposure.left_out | dict(zip(ours["name"][~is_shared], reasons[~is_shared], strict=True))
    names = pd.Index(ours["name"][is_shared], object)
    parts = exposure.cells[is_shared], outcome.cells.loc[lines[is_shared]]
    cells = pd.concat([part.set_axis(names) for part in parts], axis="columns")
    delimiter = "," if "," in (exposure.delimiter, outcome.delimiter) else exposure.delimiter
    headings = exposure.headings | outcome.headings
    table = Table(f"{paths[0]} and {paths[1]}", cells, headings, delimiter, row_name="variant")
    table = table.with_column("snp", names.to_series(), "SNP")
    alleles = ours["alleles"][is_shared].tolist(), theirs["alleles"][lines[is_shared]].tolist()
    clashes = np.array([sign is None for sign in map(orientation, *alleles)])
    if clashes.mean() > _FEW_CLASHES:
        return table, left_out  # Another build, which harmonising refuses.
    return table.rows(~clashes), left_out | dict.fromkeys(names[clashes], "its alleles differ")


def _read_trait(
    path: str | Path, role: str, most_rows: int, sought: Iterable[str] | None = None
) -> tuple[Table, pd.DataFrame]:
    """Its table, and each row's `name`, `aliases` between commas, `chromosome`, `position` and `alleles`."""

    def key(heading: str) -> str:
        is_marked = statistics_key(heading).endswith(f".{role}")  # As in TwoSampleMR's table of one trait.
        return statistics_key(heading if is_marked else f"{heading}.{role}").removesuffix(f".{role}")

    table = read_statistics(path, [["se"], ["ci_lower"], ["l95"]], most_rows, key, sought)
    # Row numbers and remarks are known by their headings alone.
    cells = table.cells.loc[:, [not SPARE.fullmatch(key) for key in table.cells]].add_suffix(f".{role}")
    headings = {f"{key}.{role}": heading for key, heading in table.headings.items()}
    cells = cells.rename(columns={f"{role}.{role}": role})
    table = replace(table, cells=cells, headings=headings | {role: role})
    if role not in headings.get(f"id.{role}", "").lower():  # TwoSampleMR's id.exposure is a study's.
        table = with_ids_as_names(table, role)
    table = with_alleles(table, role)
    if not table.is_filled(f"effect.allele.{role}"):
        raise InputError(
            f"{path} has no column called effect_allele, and its other columns do not show which tool wrote it; "
            "call the alleles effect_allele and other_allele"
        )
    places, names = places_of(table, role), pd.Series("", cells.index, object)
    aliases = names
    for each in names_of(table, role):
        names, aliases = names.mask(names == "", each), aliases + "," + each
    unnamed = places[names == ""].dropna()
    names[unnamed.index] = [f"{chromosome}:{position:.0f}" for chromosome, position in unnamed.to_numpy()]
    if (names == "").all():
        raise InputError(
            f"{path} has no variants' names or positions; call the column of names SNP, or those of places "
            f"chromosome and position (it has {', '.join(list(headings.values())[:20])})"
        )
    if sought is None and (names == "").any():
        raise table.error((names == "").idxmax(), "the variant has neither a name nor a position")
    table = without_other_tests(table, role, names)
    variants = places.assign(name=names, aliases=aliases, alleles=alleles_of(table, role))
    return table, variants.loc[table.cells.index]


def _sought(variants: pd.DataFrame) -> Iterator[str]:
    """Their names, and their positions as any tool, pandas or R would write them."""
    yield from _by_alias(variants)["aliases"]
    for position in variants["position"].dropna():
        yield from (f"{position:.0f}", f"{position:.1f}", np.format_float_scientific(position, trim="-"))


def _match(ours: pd.DataFrame, theirs: pd.DataFrame, absent: str) -> tuple[pd.Series, pd.Series]:
    """For each of our rows, their line, or why there is none. Alleles tell the variants at one place apart."""
    lines, reasons = pd.Series(0, ours.index), pd.Series(absent, ours.index, object)
    place = ["chromosome", "position"]
    for keys, by_alleles in (
        (["name"], False),
        (["aliases"], True),
        (place, True),
        (["aliases"], False),
        (place, False),
    ):
        if not (lines == 0).any():
            break
        left, right = ours[lines == 0].dropna(subset=keys), theirs
        if keys == ["aliases"]:
            left, right = _by_alias(left), _by_alias(right)
        if keys == place and _builds_differ(ours[lines > 0], theirs.loc[lines[lines > 0]]):
            reasons[reasons == absent] = f"{absent} by name, and its positions are of another build"
            continue
        if by_alleles:
            left, right = (each.assign(alleles=each["alleles"].map(frozenset)) for each in (left, right))
        on = [*keys, "alleles"] if by_alleles else keys
        pairs = left.reset_index(names="ours").merge(right.reset_index(names="theirs"), on=on)
        if keys == place:  # Two rsIDs are two variants.
            one, other = (pairs[name].astype(str) for name in ("name_x", "name_y"))
            differ = one.str.fullmatch(r"rs\d+") & other.str.fullmatch(r"rs\d+") & (one != other)
            reasons[pairs["ours"][differ].to_numpy()] = f"{absent}, but another rsID at its position"
            pairs = pairs[~differ]
        reasons[pairs["ours"].to_numpy()] = _SEVERAL
        pairs = pairs.drop_duplicates(["ours", "theirs"]).drop_duplicates("ours", keep=False)
        lines[pairs["ours"].to_numpy()] = pairs["theirs"].to_numpy()
    if _match_by_chance(ours, theirs, lines[lines > 0]):
        reasons[:], lines[:] = "so few positions match that the builds may differ", 0
    reasons[lines > 0] = ""
    reasons[(lines > 0) & (lines.duplicated(keep=False) | ours["name"].duplicated(keep=False))] = _SEVERAL
    return lines, reasons


def _by_alias(variants: pd.DataFrame) -> pd.DataFrame:
    rows = variants.assign(aliases=variants["aliases"].str.split(",")).explode("aliases")
    return rows[rows["aliases"] != ""]


def _match_by_chance(ours: pd.DataFrame, theirs: pd.DataFrame, lines: pd.Series) -> bool:
    if not 0 < len(lines) < _FEW_POSITIONS * min(len(ours), len(theirs)):
        return False
    names = _by_alias(ours.loc[lines.index])["aliases"]
    shared = names[names.isin(_by_alias(theirs.loc[lines])["aliases"])]
    is_one_region = theirs["chromosome"].nunique() == 1 < ours["chromosome"].nunique()
    return not is_one_region and all(map(PLACE.match, shared))


def _builds_differ(ours: pd.DataFrame, theirs: pd.DataFrame) -> bool:
    """By variants that are known to be the same."""
    shifts = np.abs(ours["position"].to_numpy() - theirs["position"].to_numpy())
    return bool(np.sum(shifts > 0) > np.sum(shifts == 0))
