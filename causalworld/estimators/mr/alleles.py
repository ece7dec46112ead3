"""Which allele each effect is given for."""

import re

import pandas as pd

from causalworld.formats.headed import Table

Alleles = tuple[str, str]
"""The effect allele and the other. One that is not known is empty."""

_PALINDROMES = ({"A", "T"}, {"C", "G"})
# As in TwoSampleMR, a frequency from 0.42 to 0.58 does not show which allele is the rarer.
_NEAR_HALF = 0.08
# What GWAS tools call their alleles. They disagree on which of them an effect is given for.
_OTHER_NAMES = re.compile(r"(a[012]|n?ea|oa|ref|alt|.*allele.?[012]?)\.exposure")


def alleles_of(table: Table, role: str) -> pd.Series:
    sides = []
    for kind in ("effect", "other"):
        column = f"{kind}_allele.{role}"
        column = column if column in table or role == "outcome" else f"{kind}_allele"
        # A dash is a deletion, and R reads a column of nothing but T as TRUE.
        alleles = table.labels(column).mask(table.text(column) == "-", "-")
        sides.append(alleles.str.upper().replace("TRUE", "T"))
    pairs = [("", "") if pair == ("-", "-") else pair for pair in zip(*sides, strict=True)]
    return pd.Series(pairs, table.cells.index, object)


def orientation(ours: Alleles, theirs: Alleles) -> int | None:
    """By the letters: 1 if both count one allele, -1 if each counts the other's, and None if they do not match."""
    for sign, aligned in ((1, theirs), (-1, theirs[::-1])):
        both = [(one, other) for one, other in zip(ours, aligned, strict=True) if one and other]
        if both and all(one == other for one, other in both):
            return sign
    return None if any(ours) and any(theirs) else 1


def _refuse_unread_alleles(table: Table) -> None:
    """Alleles under other names are not read, which is safe only if both studies have the same."""
    if any(f"{kind}_allele.outcome" in table for kind in ("effect", "other")):
        return
    for ours in filter(_OTHER_NAMES.fullmatch, table.cells):
        theirs = ours.removesuffix("exposure") + "outcome"
        letters, others = (table.labels(column).str.upper() for column in (ours, theirs))
        table.refuse(
            (letters != others) & (letters != "") & (others != ""),
            theirs,
            f"unlike {table.headings[ours]}; to have them harmonised, call the columns effect_allele.exposure, "
            "other_allele.exposure, effect_allele.outcome and other_allele.outcome",
        )


def harmonise(table: Table, frequencies: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """What to multiply each effect on the outcome by (0 to leave it out), and what to tell the user of it."""
    _refuse_unread_alleles(table)
    signs, remarks = pd.Series(1, table.cells.index), pd.Series("", table.cells.index, object)
    unsettled, strands_differ = [], False
    pairs = zip(alleles_of(table, "exposure"), alleles_of(table, "outcome"), strict=True)
    for (line, ours, theirs), (exposure, outcome) in zip(frequencies.itertuples(), pairs, strict=True):
        sign = orientation(exposure, outcome)
        palindromic = set(exposure) in _PALINDROMES or set(outcome) in _PALINDROMES
        if sign is None or (palindromic and sign < 0 and pd.isna(ours + theirs)):
            raise table.error(
                line,
                f"variant {table.text('SNP')[line]} is {'/'.join(exposure)} for the exposure and "
                f"{'/'.join(outcome)} for the outcome; harmonise the alleles first",
            )
        signs[line], theirs = sign, theirs if sign > 0 else 1 - theirs
        clear = abs(ours - 0.5) > _NEAR_HALF and abs(theirs - 0.5) > _NEAR_HALF
        opposite = (ours - 0.5) * (theirs - 0.5) < 0
        shown = f"its frequencies are {ours:.3g} and {theirs:.3g}"
        if palindromic and clear and opposite:
            signs[line], strands_differ = -sign, True
            remarks[line] = f"palindromic, and turned round to the other strand, since {shown}"
        elif palindromic and not clear:
            unsettled.append((line, sign < 0 or abs(ours - theirs) > 2 * _NEAR_HALF))
        elif clear and opposite:
            remarks[line] = f"used, though {shown}; check its effect allele"
    # With no sign of a second strand, letters that agree are believed.
    for line, in_doubt in unsettled:
        if in_doubt or strands_differ:
            signs[line], remarks[line] = 0, "palindromic, and its frequencies do not show its strand"
    return signs, remarks
