"""Which allele each effect is given for."""

from functools import lru_cache
from typing import Any

import pandas as pd

from causalworld.base.errors import InputError
from causalworld.estimators.mr.columns import ROLES, UNCLEAR_ALLELES, letters_in, matching
from causalworld.estimators.mr.loci import PLACE
from causalworld.formats.headed import Table

Alleles = tuple[str, str]
"""The effect allele and the other. One that is not known is empty."""

_OTHER_STRAND = dict(zip("ACGT", "TGCA", strict=True))
PALINDROMES = set(_OTHER_STRAND.items())
# As in TwoSampleMR, a frequency from 0.42 to 0.58 does not show which allele is the rarer.
NEAR_HALF = 0.08
TURNED = "palindromic, and turned round to the other strand"
TWO_INDELS = "it may be two indels"
SWAPPED = f"{TWO_INDELS}, since its alleles are swapped and only its position matches"
_RENAME = (
    "to have them harmonised, call the columns effect_allele.exposure, other_allele.exposure, "
    "effect_allele.outcome and other_allele.outcome"
)


def alleles_of(table: Table, role: str) -> pd.Series:
    effect, other = (letters_in(table, f"{kind}_allele.{role}").tolist() for kind in ("effect", "other"))
    pairs = [("", "") if pair == ("-", "-") else pair for pair in zip(effect, other, strict=True)]
    return pd.Series(pairs, table.cells.index, object)


@lru_cache(maxsize=1024)
def orientation(ours: Alleles, theirs: Alleles) -> int | None:
    """By the letters: 1 if both count one allele, -1 if each counts the other's, and None if they do not match."""
    readings = [(1, theirs), (-1, theirs[::-1])]
    # With an allele missing, the other strand cannot be told from a third allele.
    if _OTHER_STRAND.keys() >= {*ours, *theirs}:
        readings += [(sign, (_OTHER_STRAND[one], _OTHER_STRAND[other])) for sign, (one, other) in readings]
    for sign, aligned in readings:
        both = [(one, other) for one, other in zip(ours, aligned, strict=True) if one and other]
        if both and all(one == other for one, other in both):
            return sign
    return None if any(ours) and any(theirs) else 1


def is_swapped_indel(ours: Alleles, theirs: Alleles) -> bool:
    """A/AT and AT/A may be an insertion and a deletion at one place."""
    return orientation(ours, theirs) == -1 and not {*ours, *theirs} <= {"", *_OTHER_STRAND}


def check_unclear_alleles(table: Table) -> None:
    """Alleles such as A1, of no known tool, are not read. That is safe only if the other trait has none."""
    named = {role: matching(table, r"(effect|other)\.allele", role) for role in ROLES}
    unclear = {role: [] if named[role] else matching(table, UNCLEAR_ALLELES, role) for role in ROLES}
    if not (named["exposure"] or unclear["exposure"]):
        unclear["exposure"] = matching(table, UNCLEAR_ALLELES, "")
    for role, other in (ROLES[::-1], ROLES):
        if unclear[role] and (named[other] or unclear[other]):
            heading = table.headings[unclear[role][0]]
            raise InputError(f"{table.source}: {heading} may be the effect allele or the other; {_RENAME}")
        # PLINK's effects are for A1, which is ALT in only some rows.
        for column in matching(table, "a1", role) if named[role] and "action" not in table else ():
            letters, effect = letters_in(table, column), letters_in(table, f"effect_allele.{role}")
            differs = (letters != effect)[(letters != "") & (effect != "")]
            if not differs.all():
                cause = (
                    f"unlike effect_allele.{role} in only some rows; keep the one that effects are given for"
                )
                table.rows(differs.index).refuse(differs, column, cause)
        for column in unclear[role] if not table.text("SNP").is_unique else ():
            ours = letters_in(table, column)
            first = ours.groupby(table.text("SNP")).transform("first")
            table.refuse(ours != first, column, f"unlike that of the variant's first row; {_RENAME}")


def compare_frequencies(ours: Any, theirs: Any) -> tuple[Any, Any]:
    """Where both show which allele is the rarer, and where they then disagree."""
    clear = (abs(ours - 0.5) > NEAR_HALF) & (abs(theirs - 0.5) > NEAR_HALF)
    return clear, clear & ((ours - 0.5) * (theirs - 0.5) < 0)


def harmonise(table: Table, frequencies: pd.DataFrame) -> tuple[pd.Series, pd.Series, pd.Series]:
    """The exposure's alleles, what to multiply each effect on the outcome by (0 if unknown), and remarks."""
    exposure, outcome = (alleles_of(table, role) for role in ROLES)
    palindromic = exposure.isin(PALINDROMES) | outcome.isin(PALINDROMES)
    signs = pd.Series(map(orientation, exposure.tolist(), outcome.tolist()), exposure.index, float)
    ours, theirs = (frequencies[column] for column in frequencies)
    if (clashes := signs.isna()).any():
        line = clashes.idxmax()
        raise table.error(
            line,
            f"variant {table.text('SNP')[line]} is {'/'.join(exposure[line])} for the exposure and "
            f"{'/'.join(outcome[line])} for the outcome; harmonise the alleles first",
        )
    theirs = theirs.where(signs > 0, 1 - theirs)
    clear, opposite = compare_frequencies(ours, theirs)
    # TwoSampleMR writes `action` when it has settled the strands.
    action = table.numbers("action")
    table.refuse(action.notna() & ~action.isin([1, 2, 3]), "action", "not 1, 2 or 3")
    has_alleles = ~(exposure.isin([("", "")]) | outcome.isin([("", "")]))
    open_strand = palindromic & action.isna() & ~table.flags("ambiguous.outcome").eq(True)

    # Where the letters settle the allele, they test the frequencies. Elsewhere the frequencies test the file.
    tested = opposite[clear & ~palindromic]
    if (len(tested) > 2 and tested.mean() > 2 / 3) or not has_alleles.any():
        table.refuse(
            opposite & ~palindromic & (action.isna() | has_alleles),
            "eaf.outcome",
            "which suggests the other allele than the exposure's; give each trait's right effect_allele and "
            "other_allele, or remove eaf.outcome if the populations differ so much",
        )
    turned = open_strand & opposite
    # One row that had to be turned shows that nobody has harmonised the file.
    effect = [letters_in(table, f"effect_allele.{role}") for role in ROLES]
    letters_differ = ((signs < 0) | ((effect[0] != effect[1]) & (effect[0] != "") & (effect[1] != ""))).any()
    is_raw = turned.any() or letters_differ
    unsettled = open_strand & ~clear & ((abs(ours - theirs) > 2 * NEAR_HALF) | is_raw)
    if tested.mean() > 0.1:  # They may be the rarer allele's, or another population's.
        unsettled |= turned
    swapped = pd.Series(map(is_swapped_indel, exposure.tolist(), outcome.tolist()), exposure.index, bool)
    by_position = swapped & table.text("SNP").map(PLACE.match).astype(bool)
    other_indel = by_position | (swapped & opposite)
    lacks_alleles = ~has_alleles & letters_differ

    shown = pd.Series("", ours.index, object)
    shown[opposite] = list(
        map("its frequencies are {:.3g} and {:.3g}".format, ours[opposite], theirs[opposite])
    )
    remarks = shown.mask(opposite, "used, though " + shown[opposite] + "; check its effect allele")
    is_half_named = exposure.map(all).eq(False) & outcome.map(all).eq(False) & has_alleles & action.isna()
    remarks[is_half_named & ~clear] = "taken to be on one strand, though it has no other allele to show that"
    remarks[swapped & ~clear] = "taken for one indel by its name, though its alleles are swapped"
    remarks[open_strand & ~clear] = "palindromic, and used as it is, though no frequencies show its strand"
    remarks = remarks.mask(turned, f"{TURNED}, since " + shown[turned])
    remarks[unsettled] = "palindromic, and its frequencies do not show its strand"
    remarks[other_indel] = f"{TWO_INDELS}, since " + shown[other_indel]
    remarks[by_position] = SWAPPED
    remarks[lacks_alleles] = "its alleles are missing, and other variants' had to be turned round"
    return exposure, signs.mask(turned, -signs).mask(unsettled | other_indel | lacks_alleles, 0), remarks
