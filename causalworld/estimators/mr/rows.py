"""The rows of a table of summary statistics: which study each is of, and which can be used."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalworld.base.errors import InputError, unknown
from causalworld.estimators.mr.agreement import check_agreement
from causalworld.estimators.mr.alleles import TURNED, TWO_INDELS, alleles_of, check_unclear_alleles, harmonise
from causalworld.estimators.mr.columns import (
    COLUMNS,
    GENES,
    LOGISTIC,
    ROLES,
    SAMPLE_SIZES,
    TESTS,
    TRAIT_COLUMNS,
    TRAIT_NAMES,
    matching,
    places_of,
)
from causalworld.estimators.mr.loci import PLACE
from causalworld.formats.headed import Table, map_distinct

STRONGEST = "it has the exposure's strongest signal"
_CLEAR_SIGNAL = 4
_AMBIGUOUS = "its strand is marked as ambiguous"
_TOTALS = ("", "total", "sum", "mean", "average", "overall", "all")
_NO_VARIANT = [spelt for word in _TOTALS for spelt in (word, word.title(), word.upper())]
RATIO = re.compile(r"(odds|hazard|risk).?ratios?|or|hr|rr", re.IGNORECASE)


@dataclass(frozen=True)
class UsableRows:
    """The usable rows, harmonised, with their `alleles` and places. `left_out` and `notes` are keyed by variant.

    `unsigned` has the rows that are left out only because the sign of the effect on the outcome is unknown.
    """

    frame: pd.DataFrame
    unsigned: pd.DataFrame
    left_out: dict[str, str]
    notes: dict[str, str]


def split_studies(table: Table, role: str) -> dict[str, Table]:
    """The rows of each exposure, or of each outcome: by its name, or by its id where studies share a name."""
    if "SNP" in table:
        table.refuse(table.text("SNP").isin(_NO_VARIANT), "SNP", "not a variant; remove the row")
    if role not in table and f"id.{role}" not in table:
        return {role: table}
    names = table.text(role) if role in table else pd.Series(role, table.cells.index)
    ids = table.labels(f"id.{role}")
    shared = ids.mask(ids == "").groupby(names).transform("nunique") > 1
    table.refuse(shared & (ids == ""), f"id.{role}", f"and there are several {role}s of its name")
    if (names.groupby(ids).transform("nunique") > 1)[shared].any():
        ids = names + " " + ids
    labels = ids.where(shared, names)
    return {label: table.rows(labels == label) for label in labels.unique()}


def choose_studies(table: Table, role: str, names: Sequence[str]) -> dict[str, Table]:
    """Those with these names or ids, or else with these values in a column such as `gene`; or the only one."""
    if names and not {*names} <= {*table.text(role), *table.text(f"id.{role}")}:
        for column in (
            each for of in (role, "") for each in matching(table, f"{TRAIT_NAMES}|name|{GENES}", of)
        ):
            if {*names} <= {*table.text(column)}:
                if role in table and not table.is_filled(f"id.{role}"):  # It still tells studies apart.
                    table = table.with_column(f"id.{role}", table.text(role), role)
                table = table.with_column(role, table.text(column), table.headings[column])
                break
    studies = split_studies(table, role)
    if not names and len(studies) > 1:
        raise InputError(
            f"{table.source} has {len(studies)} {role}s; choose with --{role}, from {list(studies)[:10]}"
        )
    chosen = {}
    for name in names:
        by_id = [study for study in studies.values() if (study.text(f"id.{role}") == name).any()]
        if name not in studies and len(by_id) != 1:
            raise unknown(role, name, studies)
        chosen[name] = studies[name] if name in studies else by_id[0]
    return chosen or studies


def _check_one_trait(table: Table) -> dict[str, str]:
    """Refuse rows that seem to be of several traits. Returns remarks, by column."""
    notes = {}
    for role in ("", *ROLES):
        whose = role or "exposure"
        choose = (
            f"choose one with --{role or 'exposure or --outcome'} (in Python, `read`'s exposures or outcome)"
        )
        naming = matching(table, f"{TRAIT_NAMES}|name" if role else TRAIT_NAMES, role)
        # To deCODE a name is a variant's.
        naming = [column for column in naming if not all(map(PLACE.match, table.text(column)))]
        for column in naming:
            traits = table.labels(column)
            differs = (traits != "") & (traits != traits[traits != ""].iloc[0])
            table.refuse(differs, column, f"unlike the rows above; {choose}")
        is_named = naming or not table.labels(whose).isin(["", whose]).all()
        for column in matching(table, GENES, role):
            genes = table.labels(column)[table.labels(column) != ""]
            if (count := genes.nunique()) == 1:
                continue
            # The genes near a trait's variants mostly have one variant each.
            if not is_named and len(genes) >= 2 * count:
                cause = f"unlike the rows above; if genes are traits, {choose}, or else call it nearest_gene"
                table.rows(genes.index).refuse(genes != genes.iloc[0], column, cause)
            notes[column] = (
                f"its {count} genes are taken to lie near one trait's variants; if they are traits, {choose}"
            )
    return notes


def read_rows(table: Table, *, keep_incomplete: bool = False) -> UsableRows:
    """Of one exposure and one outcome."""
    variants = table.text("SNP")
    notes = _check_one_trait(table)
    effects = pd.DataFrame({column: table.numbers(column) for column in COLUMNS.values()})
    reasons = _reasons(table, effects, keep_incomplete)
    reasons[_are_misplaced(table) & (reasons == "")] = "its two traits give it other chromosomes"
    is_whole = effects.notna().all(axis=1) & (effects.filter(regex="^se") > 0).all(axis=1)
    usable = (reasons == "") | ((reasons == _AMBIGUOUS) & is_whole & ~variants.duplicated(keep=False))
    table, reasons = table.rows(usable), marking_strongest(reasons, table, usable | is_whole)
    if (repeated := table.text("SNP").str.lower().duplicated()).any():
        line = repeated.idxmax()
        raise table.error(line, f"variant {variants[line]} appears more than once")
    frame = effects[usable].assign(SNP=table.text("SNP"), **_optional_columns(table))
    notes |= check_agreement(table, frame)
    check_unclear_alleles(table)
    alleles, signs, remarks = harmonise(table, frame.reindex(columns=[f"eaf.{role}" for role in ROLES]))
    frame = turned_round(frame, signs < 0, "outcome").assign(
        alleles=alleles,
        codings_differ=signs < 0,
        in_ld=table.flags("in_ld").eq(True) | table.flags("in_ld.exposure").eq(True),
        strands_differ=remarks.str.startswith(TURNED),
        **places_of(table, "exposure", "", "outcome"),
    )
    reasons.update(remarks[signs == 0])
    signed = reasons[usable] == ""
    is_named = np.all([alleles_of(table, role).map(any) for role in ROLES], axis=0)
    if unnamed := (signed & ~is_named & table.numbers("action").isna()).sum():
        notes["alleles"] = (
            f"not given for both traits at {unnamed:,} of {signed.sum():,} variants, whose two effects are taken to "
            "be for one allele; if they may not be, add each trait's effect_allele and other_allele"
        )
    return UsableRows(
        frame[signed],
        frame[~signed & ~remarks.str.startswith(TWO_INDELS)],
        {variants[line]: reason for line, reason in reasons[reasons != ""].items()},
        notes | {variants[line]: remark for line, remark in remarks[signed & (remarks != "")].items()},
    )


def marking_strongest(reasons: pd.Series, table: Table, kept: pd.Series) -> pd.Series:
    """Says so if the exposure's peak is not kept, since a region without it seems to have no signal."""
    if kept.all():
        return reasons
    beta, se = (pd.to_numeric(table.text(f"{each}.exposure"), errors="coerce") for each in ("beta", "se"))
    z = (beta / se).abs().where(se > 0, 0).fillna(0)
    is_peak = ~kept & (z == z.max()) & (z > max(_CLEAR_SIGNAL, z.where(kept, 0).max()))
    return reasons.mask(is_peak, reasons + f"; {STRONGEST} (z = {z.max():.1f})")


def _are_misplaced(table: Table) -> pd.Series:
    """Another build moves a variant a little, but not to another chromosome, nor to another variant's place."""
    ours, theirs = (places_of(table, role) for role in ROLES)
    is_known = ours["position"].notna() & theirs["position"].notna()
    is_far = is_known & (ours["chromosome"] != theirs["chromosome"])
    is_taken = (ours["position"] != theirs["position"]) & ours["position"].isin(theirs["position"].dropna())
    if is_far.sum() > max(2, len(ours) / 10) or (is_known & is_taken).sum() > max(1, len(ours) / 2):
        line = (is_far | (is_known & is_taken)).idxmax()
        raise InputError(
            f"{table.source}: the two traits give {table.text('SNP')[line]} and others of one name quite other places, "
            "so those names are not of one variant; remove the names, and variants are matched by position"
        )
    return is_far


def turned_round(frame: pd.DataFrame, which: pd.Series | np.ndarray, role: str) -> pd.DataFrame:
    """With these rows' figures of one trait given for the other allele."""
    frame, beta, frequency = frame.copy(), f"beta.{role}", f"eaf.{role}"
    frame.loc[which, beta] *= -1
    if frequency in frame:
        frame.loc[which, frequency] = 1 - frame[frequency]
    return frame


def _reasons(table: Table, effects: pd.DataFrame, keep_incomplete: bool) -> pd.Series:
    """Why each row is left out, if it is."""
    reasons = pd.Series("", effects.index, object)
    for column in [] if keep_incomplete else effects:
        reasons[effects[column].isna()] = f"{column} is missing"
    # By its `action`, TwoSampleMR keeps every palindrome, those that are not ambiguous, or none.
    ambiguous = table.flags("ambiguous").eq(True) | (
        table.flags("palindromic").eq(True) & table.numbers("action").eq(3)
    )
    ambiguous |= table.flags("ambiguous.outcome").eq(True)
    ambiguous &= ~table.flags("mr_keep").eq(True)
    for column in filter(table.__contains__, ("mr_keep", "mr_keep.exposure", "mr_keep.outcome")):
        keep = table.flags(column).mask(ambiguous & (column == "mr_keep"), True)
        reasons[keep.isna() & (reasons == "")] = f"{column} is missing"
        reasons[keep.eq(False)] = f"{column} is false"
    reasons[table.flags("remove").eq(True)] = "remove is true"
    for column in (column for role in ("", *ROLES) for column in matching(table, "errcode|extra", role)):
        codes = table.labels(column)
        failed = codes.str.contains("FAIL") if column.startswith("extra") else codes != ""
        reasons[failed] = f"{column} is " + codes[failed]
    for column in (column for role in ROLES for column in matching(table, "converge", role)):
        reasons[table.flags(column).eq(False)] = f"{column} is false"
    return reasons.mask(ambiguous & (reasons == ""), _AMBIGUOUS)


def _optional_columns(table: Table) -> dict[str, pd.Series]:
    """Those that hold any value, and the units of a logistic model's effects."""
    columns = {}
    for column in (*SAMPLE_SIZES.values(), *TRAIT_COLUMNS):
        kind = column.partition(".")[0]
        if not table.is_filled(column):
            continue
        if kind == "units":
            columns[column] = _units(table, column)
        elif kind in ("eaf", "prevalence"):
            columns[column] = shares = table.numbers(column)
            table.refuse((shares < 0) | (shares > 1), column, "which is not between 0 and 1")
        else:
            columns[column] = counts = table.numbers(column, counts=True)
            table.refuse(counts < 0, column, "which is below 0")
    for role in ROLES:
        if matching(table, rf"{TESTS['ratio']}|{LOGISTIC}", role):
            columns.setdefault(f"units.{role}", pd.Series("log odds", table.cells.index, object))
    return columns


def _units(table: Table, column: str) -> pd.Series:
    units = table.labels(column)
    first = units[units != ""].iloc[0]
    spelling = map_distinct(units, lambda unit: re.sub(r"[\s_.-]+", "", unit.lower()))
    differs = (units != "") & (spelling != spelling[units != ""].iloc[0])
    table.refuse(differs, column, f"but {first!r:.40} above; put all its effects in one unit")
    table.refuse(
        [bool(RATIO.fullmatch(unit)) for unit in units], column, "but effects must be logs of ratios"
    )
    return pd.Series(first, units.index, object)
