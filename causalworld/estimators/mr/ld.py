"""A matrix of signed correlations under a header of variants, in any order, with or without row names."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from causalworld.base.errors import InputError
from causalworld.estimators.estimate import Floats
from causalworld.estimators.mr.alleles import PALINDROMES, Alleles, is_swapped_indel, orientation
from causalworld.estimators.mr.loci import PLACE
from causalworld.estimators.mr.rows import turned_round
from causalworld.estimators.mr.trust import trusted
from causalworld.formats.headed import Key, Table, column_key, read_table

MOST_IN_LD = 2_000
# How far a reference panel's correlation may be from the study's.
_PANELS_DIFFER = 0.25
# So many correlations that could as well be negative are all positive in under 1 matrix in 200.
_TOO_MANY_POSITIVE = 8
_FEW_VARIANTS = 3

# TwoSampleMR's ld_matrix() adds the counted allele and the other to each name, and PLINK's --recode A the first.
_WITH_ALLELES = re.compile(r"(.+?)_([ACGTID]+|-)(?:_([ACGTID]+|-))?", re.IGNORECASE)


def read_ld(path: str | Path, variants: Sequence[str]) -> Table:
    return read_table(path, variants, MOST_IN_LD, _key(variants))


def ld_table(matrix: pd.DataFrame, variants: Sequence[str]) -> Table | None:
    """None if it is only numbered, so that only its order can tell."""
    key = _key(variants)
    if _is_numbered(matrix.columns) and not _is_numbered(matrix.index) and len(matrix) == matrix.shape[1]:
        matrix = matrix.set_axis(matrix.index, axis=1)
    if isinstance(matrix.columns, pd.RangeIndex):
        return None
    table = Table.of(matrix.rename_axis(" ").reset_index(), "the LD matrix", key)
    absent = [variant for variant in variants if variant not in table]
    if absent and not (len(absent) == len(variants) and _is_numbered(matrix.columns)):
        raise InputError(f"the LD matrix has no column called {', '.join(absent[:5])}")
    return None if absent else table


def ld_of(table: Table, rows: pd.DataFrame) -> tuple[Floats, dict[str, str]]:
    """In the order of these rows of statistics, and for their effect alleles; and what is assumed of it."""
    variants = rows["SNP"].tolist()
    names = _row_names(table, variants)
    wanted = names[names.isin(set(map(column_key, variants)))]
    if wanted.duplicated().any():
        raise table.error(wanted.duplicated().idxmax(), "a second row for this variant")
    lines = dict(zip(wanted, wanted.index, strict=True))
    table = table.rows(table.cells.index.isin(wanted.index))
    order = table.cells.index.get_indexer(pd.Index([lines[column_key(variant)] for variant in variants]))
    matrix = table.matrix(variants)[order]
    if np.isnan(matrix).any():
        row, column = np.argwhere(np.isnan(matrix))[0]
        raise table.error(table.cells.index[order[row]], f"the LD with {variants[column]} is missing")
    signs = [
        _sign(table, variant, alleles) for variant, alleles in zip(variants, rows["alleles"], strict=True)
    ]
    _check_strands(table, rows)
    is_bare = np.array([_named_alleles(table, variant) is None for variant in variants])
    notes = check_coding(table.source, rows, matrix, is_bare) | sign_notes(matrix)
    for variant, ours in zip(variants, rows["alleles"], strict=True):
        if PLACE.match(variant) and is_swapped_indel(ours, _named_alleles(table, variant) or ours):
            notes[variant] = (
                "taken for the LD matrix's indel at its position, though their alleles are swapped"
            )
    as_written = turned_round(rows, np.array(signs) < 0, "exposure")
    check_fit(table.source, as_written, matrix, is_named=not is_bare.all())
    return trusted(matrix * np.outer(signs, signs)), notes


def check_coding(source: str, rows: pd.DataFrame, matrix: Floats, is_bare: np.ndarray) -> dict[str, str]:
    """Where the matrix names no allele, it can only be for the one that all the statistics count."""
    is_bare = is_bare & (np.count_nonzero(matrix, axis=0) > 1)
    for variant in rows["SNP"][is_bare & rows.get("codings_differ", False)][:1]:
        raise InputError(
            f"{source} names no allele of {variant}, and the traits count different ones, so the signs of its LD "
            "are unknown; head its column with the counted allele and the other, as in rs1_A_G"
        )
    note = (
        "the matrix does not name them, so it is taken to be r for the exposure's effect alleles; a panel's own "
        "alleles would give a wrong result, so name them, as in rs1_A_G"
    )
    return {"LD alleles": note} if is_bare.any() else {}


def sign_notes(matrix: Floats) -> dict[str, str]:
    """Of a matrix as it was written."""
    if len(matrix) <= _FEW_VARIANTS or matrix.min() < 0 or not np.triu(matrix, 1).any():
        return {}
    return {"LD signs": "no entry is negative, so the matrix may be r² or |r|; if it is, the result is wrong"}


def _is_numbered(labels: pd.Index) -> bool:
    return all(re.fullmatch(r"[vx]?\d+", str(label), re.IGNORECASE) for label in labels)


def check_fit(source: str, rows: pd.DataFrame, matrix: Floats, *, is_named: bool = False) -> None:
    """Refuse r², and correlations of other alleles. The matrix is as it was written, and `rows` count its alleles."""
    variants, z = rows["SNP"].tolist(), (rows["beta.exposure"] / rows["se.exposure"]).to_numpy()
    if not (len(z) and np.isfinite(z + matrix).all()):  # `SummaryStatistics` names the fault.
        return
    strong = np.sign(z) * (np.abs(z) > 4)
    alike, is_signed = np.outer(strong, strong), matrix.min() < 0
    faults = {}
    # With named alleles and a negative entry, it is r, if perhaps of another population.
    if "eaf.exposure" in rows and not (is_named and is_signed):
        # Two alleles can be correlated only as far as their odds are alike.
        log_odds = special.logit(rows["eaf.exposure"].to_numpy().clip(0.01, 0.99))
        most = np.exp(-np.abs(log_odds[:, None] - np.sign(matrix) * log_odds) / 2)
        faults["which their eaf.exposure does not allow"] = np.abs(matrix) > most + _PANELS_DIFFER
    if not is_signed and len(variants) > 2:
        if not is_named:
            faults["though their effects are opposite, and no entry is negative"] = (matrix > 0.5) & (
                alike < 0
            )
        # Near one causal variant, each z is its r times the lead's.
        lead = np.abs(z).argmax()
        as_r, as_squares, as_sizes = (
            np.sum((each - each[lead] * matrix[lead] ** power) ** 2)
            for each, power in ((z, 1), (np.abs(z), 0.5), (np.abs(z), 1))
        )
        is_doubtful = not is_named or as_r > min(as_squares, as_sizes + len(z))
        either_sign = np.triu((matrix > 0) & ((alike < 0) | ((matrix < 0.1) & is_doubtful)))
        # LD that depends on nothing but the order, as in a simulation, was not measured, and may be all positive.
        is_made_up = np.allclose(matrix[1:, 1:], matrix[:-1, :-1], rtol=1e-6, atol=1e-12)
        if (count := either_sign.sum()) >= _TOO_MANY_POSITIVE and not is_made_up:
            faults[f"one of {count} that could as well be negative, and no entry is"] = either_sign
        if as_squares < 2 * len(z) < as_r / 5 and not (is_named and len(z) < 6):
            is_lead = np.arange(len(z)) == lead
            faults["but the effects fit the square roots of the entries"] = np.outer(is_lead, ~is_lead)
    # Variants in strong LD can have opposite effects, but not both of half the lead's strength. A panel errs in a few.
    leading = strong * (np.abs(z) > np.abs(z).max() / 2)
    votes = np.sign(matrix) * np.outer(leading, leading) * np.digitize(np.abs(matrix), [0.8, 0.95])
    np.fill_diagonal(votes, 0)
    against = -votes.clip(max=0).sum(1)
    if np.sum((against >= 2) & (votes.sum(1) <= 0)) > votes.any(1).sum() / 10:
        faults["which the signs of their effects on the exposure contradict"] = votes < 0
    for cause, faulty in faults.items():
        for row, column in np.argwhere(faulty)[:1]:
            raise InputError(
                f"{source}: the LD of {variants[row]} and {variants[column]} is {matrix[row, column]:g}, "
                f"{cause}; give r, not r², and name the counted allele and the other, as in rs1_A_G"
            )


def _key(variants: Sequence[str]) -> Key:
    known = set(map(column_key, variants))

    def key(name: str) -> str:
        if column_key(name) not in known and (parts := _WITH_ALLELES.fullmatch(name)):
            return column_key(parts[1] if column_key(parts[1]) in known else name)
        return column_key(name)

    return key


def _named_alleles(table: Table, variant: str) -> Alleles | None:
    heading = table.headings[column_key(variant)]
    if column_key(heading) == column_key(variant) or not (parts := _WITH_ALLELES.fullmatch(heading)):
        return None
    return parts[2].upper(), (parts[3] or "").upper()


def _check_strands(table: Table, rows: pd.DataFrame) -> None:
    """The letters of an A/T or C/G variant tell its sign only if the exposure is known to be on the matrix's strand."""
    named = [_named_alleles(table, variant) for variant in rows["SNP"]]
    pairs = zip(rows["alleles"], named, strict=True)
    differ = any(theirs and all(ours) and theirs[0] not in ours for ours, theirs in pairs)
    in_doubt = rows["alleles"].isin(PALINDROMES) & (rows.get("strands_differ", False) | differ)
    if variants := rows["SNP"][in_doubt & np.array(list(map(bool, named)))].tolist():
        raise InputError(
            f"{table.source}: the files are on different strands, so the sign of the LD is unknown for the palindromic "
            f"{', '.join(variants[:10])}; put the files on one strand, or leave such variants out"
        )


def _sign(table: Table, variant: str, alleles: Alleles) -> int:
    if (named := _named_alleles(table, variant)) is None:
        return 1
    heading = table.headings[column_key(variant)]
    if not any(alleles):
        raise InputError(
            f"{table.source} counts an allele of {heading}, and the statistics do not say which they count; "
            "add effect_allele.exposure and other_allele.exposure to them"
        )
    if (sign := orientation(alleles, named)) is None:
        raise InputError(
            f"{table.source} has {heading}, and the statistics {'/'.join(alleles)}; harmonise the alleles first"
        )
    return sign


def _row_names(table: Table, variants: Sequence[str]) -> pd.Series:
    """From the column that names the variants, or else from the header, if the matrix is square."""
    keys, key = set(map(column_key, variants)), _key(variants)
    rows, columns = table.cells.shape
    for _, cells in table.cells.loc[:, ~table.cells.columns.isin(keys)].items():
        if keys <= set(names := cells.map(key)):
            return names
    is_numbered = columns == rows + 1 and table.cells.iloc[:, 0].tolist() in (
        [str(first + row) for row in range(rows)] for first in (0, 1)
    )
    header = table.cells.columns[int(is_numbered) :]
    if len(header) != rows or not keys <= set(header):
        raise InputError(
            f"{table.source} has {rows} rows and {columns} columns; "
            "it must be square, or have a column that names every variant's row"
        )
    return pd.Series(header, table.cells.index)
