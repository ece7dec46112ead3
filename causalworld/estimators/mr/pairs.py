"""Summary statistics as a file for each trait, in the columns of GWAS-SSF or of regenie."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import pandas as pd

from causalworld.base.errors import InputError, unknown
from causalworld.estimators.estimate import neg_log10_p
from causalworld.estimators.mr.alleles import alleles_of, orientation
from causalworld.estimators.mr.columns import ROLES, TESTS, statistics_key
from causalworld.formats.headed import Table, read_table

if TYPE_CHECKING:
    from causalworld.estimators.mr.statistics import SummaryStatistics

Columns = Literal["gwas-ssf", "regenie"]

# The first of each list that a file has is used.
_NAMES = ("snp", "rsid", "rs.id", "id", "markername", "variant.id")
_FEW_CLASHES = 0.1
_PLACES = {
    "chromosome": ("chromosome", "chrom", "chr"),
    "position": ("base.pair.location", "genpos", "position", "pos", "bp"),
}


def write_traits(statistics: "SummaryStatistics", folder: Path, columns: Columns) -> list[Path]:
    """`exposure.tsv` and `outcome.tsv`, or with the suffix `.regenie`."""
    if columns not in get_args(Columns):
        raise unknown("kind of columns", columns, get_args(Columns))
    if statistics.loci is None:
        raise InputError(f"{columns} needs each variant's position and alleles; give the statistics `loci`")
    frame, loci = statistics.to_frame(), statistics.loci.reset_index(drop=True)
    paths = []
    for role in ROLES:
        beta, se, frequency, people, cases, controls = (
            frame.get(f"{kind}.{role}") for kind in ("beta", "se", "eaf", "samplesize", "ncase", "ncontrol")
        )
        counts = {"n": people, "n_cases": cases, "n_controls": controls}
        counts = {name: each.round().astype("Int64") for name, each in counts.items() if each is not None}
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
        pd.DataFrame(table).to_csv(paths[-1], sep=delimiter, na_rep=missing, float_format="%.7g", index=False)
    return paths


def write_ld(statistics: "SummaryStatistics", path: Path) -> None:
    """Under a header of each variant with its effect allele and the other, as TwoSampleMR names them."""
    assert statistics.loci is not None
    names = map(
        "_".join,
        zip(statistics.variants, statistics.loci.effect_allele, statistics.loci.other_allele, strict=True),
    )
    ld = np.eye(len(statistics)) if statistics.ld is None else statistics.ld
    np.savetxt(path, ld, "%.6g", ",", header=",".join(names), comments="", encoding="utf-8")


def read_pair(paths: tuple[str | Path, str | Path], most_rows: int) -> tuple[Table, dict[str, str]]:
    """The variants that both have, as one table with a row named for each; and why the exposure's others are not."""
    exposure, outcome = tables = [_read_trait(*each, most_rows) for each in zip(paths, ROLES, strict=True)]
    names = [_names(table, role) for table, role in zip(tables, ROLES, strict=True)]
    keys = names
    if not names[0].isin(names[1]).any():  # One may have rsIDs, and the other its own names.
        keys = [_places(table, role) for table, role in zip(tables, ROLES, strict=True)]
    is_single = [(each != "") & ~each.duplicated(keep=False) for each in keys]
    theirs = outcome.cells[is_single[1]].set_axis(keys[1][is_single[1]])
    is_shared = is_single[0] & keys[0].isin(theirs.index) & ~names[0].duplicated(keep=False)
    if not is_shared.any():
        raise InputError(f"{paths[0]} and {paths[1]} have no variant in common, by name or by position")
    reasons = np.where(
        keys[0].isin(keys[1]), "a file has several rows for it", f"{paths[1]} has no row for it"
    )
    left_out = dict(zip(names[0][~is_shared], reasons[~is_shared].tolist(), strict=True))
    parts = exposure.cells[is_shared], theirs.loc[keys[0][is_shared]]
    cells = pd.concat([part.set_axis(names[0][is_shared].tolist()) for part in parts], axis="columns")
    # To TwoSampleMR an id is a study's.
    cells = cells.drop(columns=[f"id.{role}" for role in ROLES], errors="ignore").assign(snp=cells.index)
    delimiter = "," if "," in (exposure.delimiter, outcome.delimiter) else exposure.delimiter
    headings = exposure.headings | outcome.headings | {"snp": "SNP"}
    table = Table(f"{paths[0]} and {paths[1]}", cells, headings, delimiter, row_name="variant")
    clashes = pd.Series(map(orientation, *(alleles_of(table, role) for role in ROLES)), cells.index).isna()
    if clashes.mean() > _FEW_CLASHES:
        return table, left_out  # Another strand or build, which harmonising refuses.
    return table.rows(~clashes), left_out | dict.fromkeys(cells.index[clashes], "its alleles differ")


def loci_of(table: Table, rows: pd.DataFrame) -> pd.DataFrame | None:
    """Of some rows of what `read_pair` gave, if the exposure's file says where they are."""
    table = table.rows(rows["SNP"].tolist())
    chromosome, position = (_first(table, keys, "exposure") for keys in _PLACES.values())
    if not (chromosome and position):
        return None
    loci = pd.DataFrame(rows["alleles"].tolist(), columns=["effect_allele", "other_allele"])
    places = table.numbers(position, counts=True).round().astype("Int64")
    return loci.assign(chromosome=table.text(chromosome).tolist(), position=places.array)


def _read_trait(path: str | Path, role: str, most_rows: int) -> Table:
    def key(heading: str) -> str:
        return statistics_key(f"{heading}.{role}").removesuffix(f".{role}")

    table = read_table(path, ["se"], most_rows, key)
    # Unlike ALLELE1 beside ALLELE2, this pair always has its effects for ALLELE1.
    is_regenie = "allele0" in table and "allele1" in table
    renamed = {"allele1": "effect.allele", "allele0": "other.allele"} if is_regenie else {}
    cells = table.cells.rename(columns=renamed).replace("#NA", "")
    headings = {renamed.get(key, key): heading for key, heading in table.headings.items()}
    if "beta" not in table:
        ratios = [key for key in cells if re.fullmatch(TESTS["ratio"], key)]
        if not ratios:
            raise InputError(f"{path} has no column called beta or odds_ratio")
        values = replace(table, cells=cells).numbers(ratios[0])
        table.refuse(values <= 0, ratios[0], "which is not above 0")
        cells["beta"], headings["beta"] = np.log(values).astype(str), headings[ratios[0]]
    for allele in ("effect.allele", "other.allele"):
        if allele not in cells:
            raise InputError(
                f"{path} has no column called {allele.replace('.', '_')}, nor ALLELE1 and ALLELE0"
            )
    headings = {f"{key}.{role}": heading for key, heading in headings.items()}
    return replace(table, cells=cells.add_suffix(f".{role}"), headings=headings)


def _first(table: Table, keys: tuple[str, ...], role: str) -> str | None:
    return next((f"{key}.{role}" for key in keys if (table.labels(f"{key}.{role}") != "").any()), None)


def _places(table: Table, role: str) -> pd.Series:
    chromosome, position = (table.labels(_first(table, keys, role) or "none") for keys in _PLACES.values())
    places = chromosome.str.upper().str.removeprefix("CHR") + ":" + position
    return places.mask((chromosome == "") | (position == ""), "")


def _names(table: Table, role: str) -> pd.Series:
    names = table.labels(_first(table, _NAMES, role) or "none")
    names = names.mask(names == "", _places(table, role))
    if (names == "").any():
        raise table.error((names == "").idxmax(), "the variant has neither a name nor a position")
    return names
