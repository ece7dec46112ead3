"""The columns of summary statistics. Each is read, checks another, is known to be harmless, or is refused.

The patterns are of a `column_key` less its `.exposure` or `.outcome`. They cover what TwoSampleMR, GWAS-SSF, PLINK,
regenie, METAL, SAIGE and BOLT-LMM write.
"""

import re
from dataclasses import replace

from causalworld.formats.headed import Table, column_key

ROLES = ("exposure", "outcome")
# TwoSampleMR's name for each field.
COLUMNS = {
    "beta_exposure": "beta.exposure",
    "se_exposure": "se.exposure",
    "beta_outcome": "beta.outcome",
    "se_outcome": "se.outcome",
}
SAMPLE_SIZES = {"n_exposure": "samplesize.exposure", "n_outcome": "samplesize.outcome"}
TRAIT_COLUMNS = tuple(
    f"{kind}.{role}" for role in ROLES for kind in ("units", "eaf", "prevalence", "ncase", "ncontrol")
)
# Other statements of an effect's strength.
TESTS = {
    "p": r"p(\.?val(ue)?)?|p\.bolt\.lmm(\.inf)?",
    "log_p": r"(neg|m)?\.?log\.?(10)?\.?p(\.?val(ue)?)?|lp",
    "z": r"[zt](\.?(score|stat))?|tstat",
    "chi_square": r"chisq",
    "ratio": r"or|hr|(odds|hazard)\.ratio",
}
# Tools disagree on which of these an effect is given for.
UNCLEAR_ALLELES = r"a[012x]|ref|alt|omitted|(ref(erence)?|alt(ernate)?|minor|major)\.?allele|allele\.?[012]?"

# Each stands in for TwoSampleMR's column, if that is absent.
_SYNONYMS = {
    "effect.allele": r"ea|tested\.allele|coded\.allele",
    "other.allele": r"nea|oa|non\.?effect\.allele",
    "eaf": r"effect\.allele\.freq(uency)?|a1\.?freq|freq1|af\.allele2",
    "samplesize": r"n|sample\.size|obs\.ct|nmiss|n\.total|total\.?sample\.?size",
    "ncase": r"(n|num)\.?cases?",
    "ncontrol": r"(n|num)\.?(controls?|ctrl)",
}
_HARMLESS = (
    r"(chr(om(osome)?)?|(gen)?pos(ition)?|bp|base\.pair\.location)(\.[xy])?|locus|(nearest\.)?genes?|build"
    r"|snp(\.?id|\.index)?|rs\.?ids?|id|variant(\.id)?|marker(name|id)?|name|trait|phenotype|study|consortium"
    r"|originalname|deprecated|outcome\.deprecated|data\.source|(sub)?category|population|author|year|pmid"
    r"|pval\.origin|proxy|(proxy|target)\.(snp|a[12])|rsq|r2|pve|f(\.?(stat(istic)?|val(ue)?))?|sd|effective\.n"
    r"|steiger\.(dir|pval)|palindromic|maf|mac|af|fre?q|info|imputationinfo|mach\.r2|[fn]\.miss|missingrate"
    r"|freqse|m(in|ax)freq|direction|het(isq|chisq|df|pval)|weight|extra|firth\?|provisional\.ref\?|stat"
    r"|[lu]95|ci\.(lower|upper)|hm\.(code|coordinate\.conversion)|a1\.ct|allele\.ct|ac\.allele2|var"
    r"|p\.value\.na|is\.spa|af\.(case|ctrl)|a1freq\.(cases|controls)|chisq\.bolt\.lmm(\.inf)?|errcode|test"
)
_OF_A_TRAIT = "|".join(["beta|se|units|prevalence", *_SYNONYMS, *_SYNONYMS.values(), *TESTS.values()])
_OF_BOTH = (
    r"exposure|outcome|action|remove|ambiguous|(effect|other)\.allele|ea|nea|oa|eaf|n|samplesize|p|pval"
)
_KNOWN = re.compile(
    rf"({_OF_A_TRAIT})\.(exposure|outcome)|{_OF_BOTH}"
    rf"|(mr\.keep|{UNCLEAR_ALLELES}|{_HARMLESS})(\.exposure|\.outcome)?"
)


def statistics_key(heading: str) -> str:
    """MendelianRandomization puts the trait first, and other tools spell `beta` and `se` out."""
    key = re.sub(r"^(exposure|outcome)\.(.+)", r"\2.\1", column_key(heading))
    key = re.sub(r"^(standard\.error|stderr|sebeta)(?=\.(exposure|outcome)$)", "se", key)
    return re.sub(r"^effect(?=\.(exposure|outcome)$)", "beta", key)


def matching(table: Table, pattern: str, role: str) -> list[str]:
    """The columns of one trait, or of none if `role` is empty, that hold any value."""
    whole = re.compile(rf"({pattern})\.{role}" if role else pattern)
    return [key for key in filter(whole.fullmatch, table.cells) if (table.labels(key) != "").any()]


def with_known_columns(table: Table) -> Table:
    """The table under TwoSampleMR's names. Alleles that name no trait are the exposure's."""
    table.refuse_unknown(_KNOWN, "TwoSampleMR's, such as eaf.outcome")
    for role in (*ROLES, ""):
        for column in matching(table, "test", role):
            additive = table.labels(column).str.upper().str.fullmatch(r"(ADD(ITIVE|-WGR.*|-CONDTL)?)?")
            table.refuse(~additive, column, "but only additive effects can be used; keep the rows of ADD")
        for kind, synonyms in _SYNONYMS.items():
            name = f"{kind}.{role or 'exposure'}"
            found = matching(table, f"{kind}|{synonyms}", role) if role or "allele" in kind else []
            if found and not matching(table, kind, role or "exposure"):
                cells = table.cells.assign(**{name: table.text(found[0])})
                table = replace(
                    table, cells=cells, headings=table.headings | {name: table.headings[found[0]]}
                )
    return table
