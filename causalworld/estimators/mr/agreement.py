"""Columns of summary statistics that can check each other."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
from scipy import special

from causalworld.estimators.estimate import Floats
from causalworld.estimators.mr.columns import LOWER, ROLES, TESTS, UPPER, matching
from causalworld.formats.headed import Table

# Tools and databases put a floor under their p-values, and R's is the highest: 2.2e-16.
_LOWEST_EXACT_P = 1e-15
_Z_OF: dict[str, Callable[[Floats, Floats], Floats]] = {
    "p": lambda p, se: -special.ndtri(np.clip(p, 0, 1) / 2),
    "log_p": lambda power, se: -special.ndtri_exp(-np.abs(power) * np.log(10) - np.log(2)),
    "z": lambda z, se: z,
    "chi_square": lambda square, se: np.sqrt(np.maximum(square, 0)),
    "ratio": lambda ratio, se: np.log(np.maximum(ratio, 1e-300)) / se,
}


def check_agreement(table: Table, frame: pd.DataFrame) -> None:
    """`frame` has the table's rows as numbers, before any is turned round."""
    for role in ROLES:
        beta, se = frame[f"beta.{role}"].to_numpy(), frame[f"se.{role}"].to_numpy()
        if not (se > 0).all():  # `SummaryStatistics` names the variant.
            continue
        tests = [(kind, column) for kind, names in TESTS.items() for column in matching(table, names, role)]
        if matching(table, r"vart?|a[cf]\.allele2|se\.t", role):  # SAIGE's and fastGWA's T is the score.
            tests = [(kind, column) for kind, column in tests if column not in (f"tstat.{role}", f"t.{role}")]
        # TwoSampleMR and the GWAS Catalog turn an effect round, and leave other columns as they were.
        is_turned = ("action" in table and role == "outcome") or table.headings[f"beta.{role}"][:3] == "hm_"
        for kind, column in tests:
            _check_test(table, role, kind, column, beta, se, kind in ("z", "ratio") and not is_turned)
        if not is_turned:
            _check_interval(table, role, beta)
        if not tests and are_ratios(beta, se, frame["beta.exposure"].to_numpy(), f"ncase.{role}" in frame):
            raise table.error(
                frame.index[0],
                f"every beta.{role} is near 1, as odds ratios are; give their logs, or add pval.{role} to "
                "confirm them",
            )
        _check_errors(table, frame, role)


def _check_test(
    table: Table, role: str, kind: str, column: str, beta: Floats, se: Floats, is_signed: bool
) -> None:
    """Rounding, genomic control and a test other than Wald's all move z, so only a gross difference counts."""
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
    apart = ~np.isclose(np.abs(theirs), np.abs(ours), rtol=0.2, atol=0.05)
    of_stated, of_beta, of_se = (_rounding(values, apart) for values in (stated, beta, se))
    ends = np.array([_Z_OF[kind](stated + side * of_stated, se) for side in (-1, 1)])
    their_low = np.where(np.sign(ends).prod(0) < 0, 0, np.abs(ends).min(0))
    their_low = np.where(np.isinf(stated), 0, their_low)
    their_high = np.where(is_bound, np.inf, np.abs(ends).max(0))
    our_low = (np.abs(beta) - of_beta) / (se + of_se)
    our_high = (np.abs(beta) + of_beta) / (se - of_se)

    def differ(factor: float, slack: float) -> np.ndarray:
        return np.asarray((our_low > factor * their_high + slack) | (their_low > factor * our_high + slack))

    somewhat = differ(1.4, 0.1)
    faulty = somewhat if somewhat.sum() > max(1, np.isfinite(stated).sum() / 2) else differ(2, 1)
    if is_signed:
        faulty |= (np.minimum(ours, theirs) < -0.25) & (np.maximum(ours, theirs) > 0.25)
    if faulty.any():
        table.refuse(
            faulty,
            column,
            f"but beta.{role} over se.{role} is {ours[faulty][0]:.3g}; give signed effects, or logs of odds "
            "ratios, with their standard errors, or remove this column if it is of another test or allele",
        )


def _check_interval(table: Table, role: str, beta: Floats) -> None:
    """It may be the effect's or the ratio's."""
    for columns in zip(matching(table, LOWER, role), matching(table, UPPER, role), strict=False):
        ends = table.matrix(columns, infinite=True)
        low, high = ends.min(1), ends.max(1)
        outside = np.ones(len(beta), bool)
        for effect in (beta, np.exp(beta.clip(max=700))):
            outside &= (effect < low) | (effect > high)
            slack = sum(_rounding(values, outside) for values in (low, high, beta))
            outside &= (effect < low - slack) | (effect > high + slack)
        table.refuse(outside, columns[0], f"and beta.{role} lies outside that interval; correct or remove it")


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
