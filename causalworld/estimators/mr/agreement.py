"""Columns of summary statistics that can check each other."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
from scipy import special

from causalworld.estimators.estimate import Floats
from causalworld.estimators.mr.columns import LOWER, ROLES, TESTS, UPPER, level_of, matching
from causalworld.formats.headed import Table

# Tools and databases put a floor under their p-values, and R's is the highest: 2.2e-16.
_LOWEST_EXACT_P = 1e-15
# What arithmetic alone may do to z, and the degrees of freedom of a t test whose sample size is not given.
_EXACT, _FEWEST_PEOPLE = 0.005, 100
_Z_OF: dict[str, Callable[[Floats, Floats], Floats]] = {
    "p": lambda p, se: -special.ndtri(np.clip(p, 0, 1) / 2),
    "log_p": lambda power, se: -special.ndtri_exp(-np.abs(power) * np.log(10) - np.log(2)),
    "z": lambda z, se: z,
    "chi_square": lambda square, se: np.sqrt(np.maximum(square, 0)),
    "ratio": lambda ratio, se: np.log(np.maximum(ratio, 1e-300)) / se,
}


def check_agreement(table: Table, frame: pd.DataFrame) -> dict[str, str]:
    """`frame` has the table's rows as numbers, before any is turned round. Returns remarks, by column."""
    notes: dict[str, str] = {}
    for role in ROLES:
        beta, se = frame[f"beta.{role}"].to_numpy(), frame[f"se.{role}"].to_numpy()
        if not (se > 0).all():  # `SummaryStatistics` names the variant.
            continue
        tests = [(kind, column) for kind, names in TESTS.items() for column in matching(table, names, role)]
        if matching(table, r"vart?|a[cf]\.allele2|se\.t", role):  # SAIGE's and fastGWA's T is the score.
            tests = [(kind, column) for kind, column in tests if column not in (f"tstat.{role}", f"t.{role}")]
        # TwoSampleMR and the GWAS Catalog turn an effect round, and leave other columns as they were.
        is_turned = ("action" in table and role == "outcome") or table.headings[f"beta.{role}"][:3] == "hm_"
        ranges = {column: _stated_z(table, role, kind, column, beta, se, is_turned) for kind, column in tests}
        ranges = {column: ranges[column] for kind, column in tests if kind != "ratio"}
        if not is_turned:
            ranges |= _check_interval(table, role, beta)
        for column, stated in ranges.items():
            notes |= _check_closely(table, frame, role, column, stated)
        if tests and not ranges and table.headings[f"se.{role}"].upper() != "LOG(OR)_SE":
            notes[f"se.{role}"] = (
                f"taken to be that of the ratio's log, not the ratio's; pval.{role} would show it"
            )
        if not tests and are_ratios(beta, se, frame["beta.exposure"].to_numpy(), f"ncase.{role}" in frame):
            raise table.error(
                frame.index[0],
                f"every beta.{role} is near 1, as odds ratios are; give their logs, or add pval.{role} to "
                "confirm them",
            )
        _check_errors(table, frame, role)
    return notes


def _stated_z(
    table: Table, role: str, kind: str, column: str, beta: Floats, se: Floats, is_turned: bool
) -> Floats:
    """The least and the greatest size of z that the column allows. One that is grossly unlike ours is refused."""
    text = table.text(column)
    is_bound = text.to_numpy().astype("U1") == "<"
    bare = text.mask(is_bound, text[is_bound].str.lstrip("< "))
    stated = replace(table, cells=bare.to_frame()).numbers(column, infinite=True).to_numpy()
    if kind == "p":
        table.refuse((stated < 0) | (stated > 1), column, f"not a p-value; call a log of it log10p.{role}")
        is_bound = is_bound | (stated < _LOWEST_EXACT_P)
    elif kind == "log_p":
        is_bound = np.abs(stated) > -np.log10(_LOWEST_EXACT_P)
    # Rounding is slow to find, and matters only where the two differ.
    ours, theirs = beta / se, _Z_OF[kind](stated, se)
    apart = ~np.isclose(np.abs(theirs), np.abs(ours), rtol=_EXACT, atol=0)
    of_stated = _rounding(stated, apart)
    ends = np.array([_Z_OF[kind](stated + side * of_stated, se) for side in (-1, 1)])
    their_low = np.where(np.sign(ends).prod(0) < 0, 0, np.abs(ends).min(0))
    their_low = np.where(np.isinf(stated), 0, their_low)
    their_high = np.where(is_bound, np.inf, np.abs(ends).max(0))
    our_low, our_high = _our_z(table, role, beta, se, apart)

    def differ(factor: float, slack: float) -> np.ndarray:
        return np.asarray((our_low > factor * their_high + slack) | (their_low > factor * our_high + slack))

    somewhat = differ(1.4, 0.1)
    faulty = somewhat if somewhat.sum() > max(1, np.isfinite(stated).sum() / 2) else differ(2, 1)
    if kind in ("z", "ratio") and not is_turned:
        faulty |= (np.minimum(ours, theirs) < -0.25) & (np.maximum(ours, theirs) > 0.25)
    if faulty.any():
        table.refuse(
            faulty,
            column,
            f"but beta.{role} over se.{role} is {ours[faulty][0]:.3g}; give signed effects, or logs of odds "
            "ratios, with their standard errors, or remove this column if it is of another test or allele",
        )
    return np.array([their_low, their_high])


def _our_z(table: Table, role: str, beta: Floats, se: Floats, where: np.ndarray) -> Floats:
    """The least and the greatest size of z that the rounding of an effect, or of its ratio, and its error allows."""
    of_beta, of_se = _rounding(beta, where), _rounding(se, where)
    for column in matching(table, TESTS["ratio"], role)[:1]:
        ratios = table.numbers(column, infinite=True).to_numpy().clip(1e-300)
        if table.headings[f"beta.{role}"] == table.headings[column]:
            of_beta = np.fmax(of_beta, _rounding(ratios, where) / ratios)
    return np.array([(np.abs(beta) - of_beta) / (se + of_se), (np.abs(beta) + of_beta) / (se - of_se)])


def _check_closely(
    table: Table, frame: pd.DataFrame, role: str, column: str, stated: Floats
) -> dict[str, str]:
    """Refuse the errors of ratios, and remark on any other gap that neither rounding nor the kind of test explains."""
    beta, se, people = frame.reindex(
        columns=[f"{kind}.{role}" for kind in ("beta", "se", "samplesize")]
    ).T.values

    def misses(low: Floats, high: Floats) -> np.ndarray:
        return np.asarray((low > stated[1] * (1 + _EXACT)) | (stated[0] > high * (1 + _EXACT)))

    if not misses(np.abs(beta) / se, np.abs(beta) / se).any():
        return {}
    low, high = _our_z(table, role, beta, se, np.isfinite(beta))
    ratio = np.exp(beta.clip(-50, 50))
    apart, as_ratio = misses(low, high), misses(low * ratio, high * ratio)
    if np.sum(apart & ~as_ratio) > as_ratio.sum():
        cause = f"which fits se.{role} as the error of the ratio, not of its log; divide that by the ratio"
        table.refuse(apart & ~as_ratio, column, cause)
    # A t or score test lowers z, and a logistic model's likelihood ratio moves it by a share of the effect.
    leeway = 1 + np.minimum(np.abs(beta) / 3, 0.1) + _EXACT
    lowest = low / np.sqrt(1 + (low**2 + 1) / np.where(people > 3, people, _FEWEST_PEOPLE))
    if not (apart := misses(lowest / leeway, high * leeway)).any():
        return {}
    return {
        column: f"does not fit beta.{role} over se.{role} for {apart.sum():,} of {len(se):,} variants, such as "
        f"{frame['SNP'][apart].iloc[0]}; se.{role} is used, so check its scale, and that it has any genomic control"
    }


def _check_interval(table: Table, role: str, beta: Floats) -> dict[str, Floats]:
    """It may be the effect's or the ratio's. Returns the least and the greatest size of z that its width allows."""
    ranges = {}
    for columns in zip(matching(table, LOWER, role), matching(table, UPPER, role), strict=False):
        ends = table.matrix(columns, infinite=True)
        low, high = ends.min(1), ends.max(1)
        outside = np.ones(len(beta), bool)
        for effect in (beta, np.exp(beta.clip(max=700))):
            outside &= (effect < low) | (effect > high)
            slack = sum(_rounding(values, outside) for values in (low, high, beta))
            outside &= (effect < low - slack) | (effect > high + slack)
        table.refuse(outside, columns[0], f"and beta.{role} lies outside that interval; correct or remove it")
        slack = _rounding(low, np.isfinite(low)) + _rounding(high, np.isfinite(high))
        with np.errstate(all="ignore"):
            is_ratio = abs(np.log(low * high) / 2 - beta) < abs((low + high) / 2 - beta)
            width = np.where(is_ratio, np.log(high / low), high - low)
            slack = np.where(is_ratio, slack / low, slack)
            errors = 2 * special.ndtri(0.5 + level_of(columns[0]) / 2)
            ranges[columns[0]] = errors * abs(beta) / np.array([width + slack, (width - slack).clip(0)])
    return ranges


def _rounding(values: Floats, where: np.ndarray) -> Floats:
    """Half of each one's last digit."""
    halves, finite = np.zeros(len(values)), np.nan_to_num(values[where], posinf=0).tolist()
    halves[where] = 0.5 * 10.0 ** np.array(
        [Decimal(repr(each)).as_tuple().exponent for each in finite], float
    )
    return halves


def are_ratios(beta: Floats, se: Floats, on_exposure: Floats, is_disease: bool) -> bool:
    """True effects on an outcome change sign with the exposure's, and those on a disease are seldom so large."""
    near_one = len(beta) > 2 and 0.5 <= beta.min() <= beta.max() <= 2 and 0.8 < np.median(beta) < 1.25
    return bool(
        near_one and (is_disease or on_exposure.min() < 0 < on_exposure.max()) and (beta > 5 * se).all()
    )


def _check_errors(table: Table, frame: pd.DataFrame, role: str) -> None:
    """Each variant's error, frequency and sample size imply the trait's SD. Poor imputation only raises it."""
    se, frequency, people = frame.reindex(
        columns=[f"{kind}.{role}" for kind in ("se", "eaf", "samplesize")]
    ).T.values
    implied = pd.Series(se * np.sqrt(people * frequency * (1 - frequency))).where(abs(frequency - 0.5) < 0.45)
    if implied.count() > 2:
        table.refuse(
            (implied > 0) & (implied < implied.median() / 5),
            f"se.{role}",
            f"under a fifth of what the other variants imply for its eaf.{role} and samplesize.{role}; "
            "correct one of the three",
        )
