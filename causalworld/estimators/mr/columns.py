"""The columns of summary statistics. Each is read, checks another, is known to be harmless, or is refused.

The patterns are of a `column_key` less its `.exposure` or `.outcome`. They cover what TwoSampleMR, GWAS-SSF, PLINK,
regenie, METAL, SAIGE, BOLT-LMM, fastGWA, deCODE and FinnGen write, and serve one file and a pair alike.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from causalworld.base.errors import InputError
from causalworld.estimators.mr.loci import in_names, places_in
from causalworld.formats.headed import Key, Table, column_key, map_distinct, read_table

ROLES = ("exposure", "outcome")
# TwoSampleMR's name for each field.
COLUMNS = {
    "beta_exposure": "beta.exposure",
    "se_exposure": "se.exposure",
    "beta_outcome": "beta.outcome",
    "se_outcome": "se.outcome",
}
SAMPLE_SIZES = {"n_exposure": "samplesize.exposure", "n_outcome": "samplesize.outcome"}
REQUIRED = ("SNP", "se.exposure", "se.outcome")
TRAIT_COLUMNS = tuple(
    f"{kind}.{role}" for role in ROLES for kind in ("units", "eaf", "prevalence", "ncase", "ncontrol")
)
# A gene may be the trait, or only lie near the variant.
TRAIT_NAMES, GENES = "trait|phenotype|protein", r"genes?(\.?(name|symbol|id))?"
# Other statements of an effect's strength.
TESTS = {
    "p": r"p(\.?val(ue)?)?|p\.bolt\.lmm(\.inf)?",
    "log_p": r"(neg|m|min(us)?)?\.?log\.?(10)?\.?p(\.?val(ue)?)?|lp",
    "z": r"[zt](\.?(score|stat)|\.or\.f\.stat)?|stat",
    "chi_square": r"chisq",
    "ratio": r"or|hr|(odds|hazard)\.ratio",
}
LOWER, UPPER = r"l\d\d|ci\.lower", r"u\d\d|ci\.upper"
# Tools write these only for a logistic model.
LOGISTIC = (
    r"firth|is\.spa(\.converge)?|p\.value\.na|f\.[au]|(case|ctrl)\.(allele|(non|het|hom)\.a1)\.ct"
    r"|(m?af|af\.alt|a1freq|a1|n\.h(om|et)(\.ref)?)\.(cases?|ctrl|controls)(\.freq|\.ct)?"
    r"|n\.(case|ctrl)\.h(om|et)|h(om|et)n\.allele2\.(cases|ctrls)|se\.t|p\.nospa|converge"
)
# Tools disagree on which of these an effect is given for.
UNCLEAR_ALLELES = (
    r"a[012x]|ref|alt|omitted|alt1|(ref(erence)?|alt(ernate)?|minor|major)\.?allele|allele\.?[012]?"
)
# A tool's effect allele and its other, and the headings that only that tool writes beside them.
_TOOLS = {
    "regenie and BOLT-LMM": ("allele1", "allele0", "allele0"),
    "METAL": ("allele1", "allele2", "direction|freq1|stderr"),
    "SAIGE": ("allele2", "allele1", r"a[cf]\.allele2|is\.spa|p\.value\.na"),
    "PLINK and fastGWA": ("a1", "omitted|ax|a2", r"af1|obs\.ct|nmiss|omitted|f\.a|log.or.+se"),
    "FinnGen": ("alt", "ref", r"af\.alt|sebeta"),
}
# A variant's names, the best first.
_NAMES = ("snp", r"rs\.?ids?", r"hm\.rsid", r"snp\.?id|marker(name|id)?|variant(\.id)?", r"hm\.variant\.id")
_CHROMOSOME, _POSITION = r"chr(om(osome)?)?(\.[xy])?", r"(pos(ition)?|bp|base\.pair\.location)(\.[xy])?"
_ADDITIVE = re.compile(r"(ADD(ITIVE|-WGR.*|-CONDTL)?)?", re.IGNORECASE)

# Each stands in for TwoSampleMR's column, if that is absent.
_SYNONYMS = {
    "effect.allele": r"ea|effectallele|tested\.allele|coded\.allele",
    "other.allele": r"nea|oa|otherallele|non\.?effect\.allele",
    "eaf": r"effect\.?allele\.?freq(uency)?|af1|a1\.?freq|freq1|af\.(allele2|alt)",
    "samplesize": r"n|sample\.size|obs\.ct|nmiss|n\.total|total\.?sample\.?size",
    "ncase": r"(n|num)\.?cases?",
    "ncontrol": r"(n|num)\.?(controls?|ctrl)",
}
_HARMLESS = (
    rf"{_CHROMOSOME}|{_POSITION}|{'|'.join(_NAMES)}|genpos|locus|nearest\.?genes?|build|{TRAIT_NAMES}|{GENES}"
    r"|snp\.index|id|name|study|consortium"
    r"|originalname|deprecated|outcome\.deprecated|data\.source|(sub)?category|population|author|year|pmid"
    r"|pval\.origin|proxy|(proxy|target)\.(snp|a[12])|rsq|r2|pve|f(\.?(stat(istic)?|val(ue)?))?|sd|effective\.n"
    r"|steiger\.(dir|pval)|palindromic|(imp)?maf|mac|af|fre?q|info|imputationinfo|mach\.r2|[fn]\.miss|missingrate"
    r"|freqse|m(in|ax)freq|direction|het(isq|chisq|df|pval)|loghetp|weight|extra|provisional\.ref|errcode|test"
    r"|hm\..+|a1\.ct|allele\.ct|ac\.allele2|aac|var(t?(star)?)|chisq\.bolt\.lmm(\.inf)?|(chisq|p)\.linreg"
    rf"|x\.\d|{LOWER}|{UPPER}|{LOGISTIC}"
)
_OF_A_TRAIT = "|".join(["beta|se|units|prevalence", *_SYNONYMS, *_SYNONYMS.values(), *TESTS.values()])
_OF_BOTH = (
    r"exposure|outcome|action|remove|ambiguous(\.outcome)?|in\.ld(\.exposure)?"
    r"|(effect|other)\.allele|ea|nea|oa|eaf|n|samplesize|p|pval"
)
_KNOWN = re.compile(
    rf"({_OF_A_TRAIT})\.(exposure|outcome)|{_OF_BOTH}"
    rf"|(mr\.keep|{UNCLEAR_ALLELES}|{_HARMLESS})(\.exposure|\.outcome)?"
)


@lru_cache(maxsize=4096)
def statistics_key(heading: str) -> str:
    """R writes a dot for a bracket and `X.` for a first mark, and MendelianRandomization puts the trait first."""
    key = column_key(re.sub(r"[()?]", ".", heading)).rstrip(".")
    key = re.sub(r"^(exposure|outcome)\.(.+)", r"\2.\1", re.sub(r"^x\.(?=chr|log)", "", key))
    key = re.sub(r"^(standard\.error|stderr|sebeta|log\.or\.se)(?=\.(exposure|outcome)$)", "se", key)
    return re.sub(r"^effect(?=\.(exposure|outcome)$)", "beta", key)


def read_statistics(
    path: str | Path,
    headers: Sequence[Sequence[str]],
    most_rows: int,
    key: Key,
    sought: Iterable[str] | None = None,
) -> Table:
    """Under the first of these sets of columns that the file has."""
    names, errors = None if sought is None else list(sought), []
    for required in headers:
        try:
            return read_table(path, required, most_rows, key, names)
        except InputError as error:
            if not str(error).startswith(f"{path} has no column called"):
                raise
            errors.append(error)
    raise InputError(f"{errors[0]}; {_rename_errors('' if len(headers[0]) == 1 else '.*')}")


def _rename_errors(suffix: str) -> str:
    return (
        f"call the effect beta{suffix} or odds_ratio{suffix}, and its standard error se{suffix}, or its 95% "
        f"interval ci_lower{suffix} and ci_upper{suffix}"
    )


def matching(table: Table, pattern: str, role: str) -> list[str]:
    """The columns of one trait, or of none if `role` is empty, that hold any value."""
    whole = re.compile(rf"({pattern})\.{role}" if role else pattern)
    return [key for key in filter(whole.fullmatch, table.cells) if table.is_filled(key)]


def with_known_columns(table: Table) -> Table:
    """The table under TwoSampleMR's names. Alleles that name no trait are the exposure's."""
    for role in ROLES:
        if f"se.{role}" not in table and not (matching(table, LOWER, role) and matching(table, UPPER, role)):
            raise InputError(f"{table.source} has no column called se.{role}; {_rename_errors(f'.{role}')}")
    table.refuse_unknown(_KNOWN, "TwoSampleMR's, such as eaf.outcome")
    for role in (*ROLES, ""):
        table = without_other_tests(table, role, table.text("SNP"))
        for column in matching(table, "test", role):
            cause = "but only additive effects can be used; keep the rows of ADD"
            table.refuse(~_is_additive(table, column), column, cause)
        table = with_alleles(table, role)
    for role in ROLES:
        for kind in ("eaf", "samplesize", "ncase", "ncontrol"):
            table = _with_first(table, f"{kind}.{role}", matching(table, _SYNONYMS[kind], role))
        table = _with_errors(_with_effects(table, role), role)
        # To TwoSampleMR an id is a study's, and to PLINK and regenie a variant's.
        if table.is_filled(f"id.{role}"):
            ids = table.labels(f"id.{role}")
            is_variant = (ids == table.text("SNP")) | ids.str.fullmatch(r"(rs\d+)?")
            if (is_variant | in_names(ids)["position"].notna()).all():
                table = with_ids_as_names(table, role)
    return table


def with_ids_as_names(table: Table, role: str) -> Table:
    table = _with_first(table, f"variant.{role}", matching(table, "id", role))
    return replace(table, cells=table.cells.drop(columns=f"id.{role}", errors="ignore"))


def without_other_tests(table: Table, role: str, names: pd.Series) -> Table:
    """Less the rows that PLINK and regenie add to a variant's additive test."""
    for column in matching(table, "test", role):
        if (additive := _is_additive(table, column)).all():
            continue
        is_joint = map_distinct(table.text(column), re.compile("ADDx|DOMDEV").match).astype(bool)
        table.refuse(is_joint, column, "so ADD is not the whole effect; use a GWAS without this term")
        names = names.loc[table.cells.index]
        table = table.rows(additive | ~names.isin(names[additive]))
    return table


def with_alleles(table: Table, role: str) -> Table:
    """With `effect.allele` and `other.allele`, if the trait's columns show which is which."""
    effect, other = (f"{kind}.allele.{role or 'exposure'}" for kind in ("effect", "other"))
    for name, kind in ((effect, "effect.allele"), (other, "other.allele")):
        table = _with_first(table, name, matching(table, f"{kind}|{_SYNONYMS[kind]}", role))
    # The GWAS Catalog's harmonised effects are for its own alleles, so its columns are used all or none.
    has_effects = matching(table, f"beta|{TESTS['ratio']}", role) and table.is_filled(effect)
    if not has_effects and matching(table, r"hm\.effect\.allele", role):
        for kind in ("beta", "odds.ratio", "effect.allele", "other.allele", "effect.allele.frequency"):
            table = table.with_column(f"{kind}.{role}", table.text(f"hm.{kind}.{role}"), f"hm_{kind}")
    if not role or (table.is_filled(effect) and "action" in table):
        return table
    headings = [column_key(table.headings[key]) for key in table.cells if key.endswith(f".{role}")]
    kinds = [heading.removesuffix(f".{role}").removeprefix(f"{role}.") for heading in headings]
    tools = [
        (counted, rest)
        for counted, rest, marks in _TOOLS.values()
        if matching(table, counted, role) and any(re.fullmatch(marks, kind) for kind in kinds)
    ]
    if len(tools) != 1:
        return table
    ((counted, rest),) = tools
    if table.is_filled(effect):
        (column,) = matching(table, counted, role)
        if not table.text(column).equals(table.text(effect)):
            ours, theirs = letters_in(table, effect), letters_in(table, column)
            cause = f"unlike effect_allele.{role}, though the tool that wrote it counts that one; remove the wrong one"
            table.refuse((ours != theirs) & (ours != "") & (theirs != ""), column, cause)
        return table
    table = _with_first(table, effect, matching(table, counted, role))
    table = _with_first(table, other, matching(table, rest, role))
    if not table.is_filled(other) and matching(table, "ref", role) and matching(table, "alt", role):
        ref, alt = table.text(f"ref.{role}"), table.text(f"alt.{role}")
        table = table.with_column(other, ref.mask(ref == table.text(effect), alt), "REF")
    return table


def letters_in(table: Table, column: str) -> pd.Series:
    """Alleles. A dash is a deletion, and R reads a column of nothing but T as TRUE."""
    letters = map_distinct(table.labels(column), lambda cell: "T" if cell.upper() == "TRUE" else cell.upper())
    return letters.mask(table.text(column).isin(["-"]), "-")


def names_of(table: Table, role: str) -> Iterator[pd.Series]:
    """Each column of the variants' names, the best first."""
    return (table.labels(column) for names in _NAMES for column in matching(table, names, role))


def places_of(table: Table, *roles: str) -> pd.DataFrame:
    """Each row's `chromosome` and `position`, from the first columns or names that give them."""
    # GENPOS is regenie's position, but beside BOLT-LMM's BP it is in Morgans.
    chromosomes, positions = (
        [column for pattern in patterns for role in roles for column in matching(table, pattern, role)]
        for patterns in ((_CHROMOSOME, r"hm\.chrom"), (_POSITION, "genpos", r"hm\.pos"))
    )
    chromosome, position = ([*columns, "absent"][0] for columns in (chromosomes, positions))
    places = places_in(table.labels(chromosome), table.labels(position))
    for names in chain([table.labels(position)], *(names_of(table, role) for role in roles)):
        if (unknown := places["position"].isna()).any():
            places.loc[unknown] = in_names(names[unknown])
    return places


def _with_first(table: Table, name: str, columns: list[str]) -> Table:
    if not columns or table.is_filled(name):
        return table
    return table.with_column(name, table.text(columns[0]), table.headings[columns[0]])


def _with_effects(table: Table, role: str) -> Table:
    """Where there is no effect, it is the log of a ratio."""
    name = f"beta.{role}"
    for column in matching(table, TESTS["ratio"], role)[:1]:
        if (lacking := table.labels(name) == "").any():
            ratios = table.numbers(column).where(lacking)
            table.refuse(ratios <= 0, column, "which is not above 0")
            effects = table.numbers(name).fillna(np.log(ratios)).map(repr).astype(object)
            table = table.with_column(name, effects, table.headings[column])
    if name not in table:
        raise InputError(f"{table.source} has no column called {name} or odds_ratio.{role}")
    return table


def _with_errors(table: Table, role: str) -> Table:
    """Where there is no error, it follows from the interval of the effect or of its ratio."""
    name = f"se.{role}"
    for columns in zip(matching(table, LOWER, role), matching(table, UPPER, role), strict=False):
        if not (lacking := table.labels(name) == "").any():
            break
        ends, beta = table.matrix(columns, infinite=True), table.numbers(f"beta.{role}").to_numpy()
        with np.errstate(all="ignore"):
            logs = np.log(ends)
            ends = np.where((abs(logs.mean(1) - beta) < abs(ends.mean(1) - beta))[:, None], logs, ends)
            half = np.ptp(ends, axis=1) / 2
            is_lopsided = abs(ends.mean(1) - beta) > half / 4
        cause = f"and the interval is too rounded or lopsided to give {name}; add that"
        table.refuse(lacking & (is_lopsided | (half == 0)), columns[0], cause)
        errors = (
            pd.Series(half / special.ndtri(0.5 + level_of(columns[0]) / 2), lacking.index)
            .map(repr)
            .astype(object)
        )
        table = table.with_column(
            name, table.text(name).mask(lacking, errors), table.headings.get(name, name)
        )
    return table


def level_of(column: str) -> float:
    """Of the interval that has this end."""
    return int(re.sub(r"\D", "", column) or 95) / 100


def _is_additive(table: Table, column: str) -> pd.Series:
    return map_distinct(table.labels(column), _ADDITIVE.fullmatch).astype(bool)
