"""Variants' associations with an exposure and an outcome."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from scipy import linalg, special

from causalworld.base.errors import InputError, unknown
from causalworld.base.output import new_path
from causalworld.estimators.estimate import Floats
from causalworld.estimators.mr.agreement import are_ratios
from causalworld.estimators.mr.alleles import compare_frequencies
from causalworld.estimators.mr.columns import (
    COLUMNS,
    ROLES,
    SAMPLE_SIZES,
    TRAIT_COLUMNS,
    statistics_key,
    with_known_columns,
)
from causalworld.estimators.mr.ld import check_coding, check_fit, ld_of, ld_table, sign_notes
from causalworld.estimators.mr.loci import PLACE, check_apart, in_names, places_in
from causalworld.estimators.mr.pairs import Columns, write_ld, write_traits
from causalworld.estimators.mr.rows import RATIO, read_rows, split_studies
from causalworld.estimators.mr.trust import is_trusted, trusted
from causalworld.formats.headed import Table

# Within these, a product of four values neither overflows nor underflows.
_SMALLEST_ERROR, _LARGEST_VALUE = 1e-30, 1e30
_LD_ROUNDING = 1e-3
_SMALLEST_PIVOT = 1e-4
# With a smaller eigenvalue, some variants all but copy others, and errors in their LD decide the result.
_LEAST_EIGENVALUE = 0.01
_LOCI = ("chromosome", "position", "effect_allele", "other_allele")
_NAMING = ("snp", "rsid", "id", "variant")


@dataclass(frozen=True, eq=False)
class SummaryStatistics:
    """Variants' associations with an exposure and an outcome. Each array has an entry for each variant.

    A Series, dict or DataFrame that is labelled by variant may be in any order.

    Args:
        variants: Their names.
        beta_exposure, se_exposure: The effect on the exposure, and its standard error.
        beta_outcome, se_outcome: The same for the outcome, for the same effect allele.
        n_exposure, n_outcome: The sample sizes, which `steiger` needs. Each may be one number.
        ld: A matrix of signed correlations of the effect alleles, not r². Without one the variants are taken to be
            independent, and estimators refuse those that `loci`, or names such as 1:12345:A:G, show to be close.
        traits: What `steiger` and `colocalise` need to know of either trait, under TwoSampleMR's names: `units`,
            `eaf`, `ncase`, `ncontrol` and `prevalence`. Each is one value, or one for each variant.
        unsigned: Further variants, whose effects on the outcome may have either sign. Only `colocalise` uses them.
        loci: A row for each variant, with its `chromosome`, `position`, `effect_allele` and `other_allele`.
        clumped: Whether the variants are known to be independent, however close they are.
        in_ld: Whether they are known not to be. Estimators then need `ld`, unless `clumped` is true.

    >>> from causalworld.estimators.mr import SummaryStatistics
    >>> disease = {"units.outcome": "log odds", "ncase.outcome": 4000, "ncontrol.outcome": 396_000}
    >>> len(SummaryStatistics(["rs1"], [0.2], [0.01], [0.1], [0.02], traits=disease))
    1
    """

    variants: Sequence[str]
    beta_exposure: Floats
    se_exposure: Floats
    beta_outcome: Floats
    se_outcome: Floats
    n_exposure: Floats | None = None
    n_outcome: Floats | None = None
    ld: Floats | None = None
    traits: Mapping[str, Any] = field(default_factory=dict)
    unsigned: "SummaryStatistics | None" = None
    loci: pd.DataFrame | None = None
    clumped: bool = False
    in_ld: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.variants, set | frozenset):
            raise InputError("variants is a set, which has no order; give a list")
        names = tuple(map(str, self.variants))
        if not names:
            raise InputError("there are no variants")
        if len(set(names)) < len(names):
            raise InputError(f"variant {Counter(names).most_common(1)[0][0]} appears more than once")
        arrays = {name: getattr(self, name) for name in (*COLUMNS, *SAMPLE_SIZES, "loci")}
        given = _in_order(self.variants, names, arrays | dict(self.traits.items()))
        fields = vars(self)
        fields["variants"] = names
        for name, column in (COLUMNS | SAMPLE_SIZES).items():
            if name in COLUMNS or given[name] is not None:
                fields[name] = self._checked(name, column, given[name])
        fields["traits"] = {name: self._checked_trait(name, given[name]) for name, _ in self.traits.items()}
        if not is_trusted(given["beta_outcome"]):
            self._check_outcome()
        trusted(self.beta_outcome)
        if self.loci is not None:
            fields["loci"] = pd.DataFrame(given["loci"]).reset_index(drop=True)
            if len(self.loci) != len(self) or {*_LOCI} - {*self.loci}:
                raise InputError(f"loci needs a row for each variant, and the columns {', '.join(_LOCI)}")
        if self.ld is not None:
            fields["ld"] = self._checked_ld()
            fields["clumped"] = self.clumped or self.ld is None

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, *, ld: Floats | pd.DataFrame | None = None, clumped: bool = False
    ) -> Self:
        """Read a DataFrame as `read` reads a file. A warning names what is left out, in doubt or assumed.

        Args:
            frame: One exposure and one outcome, with TwoSampleMR's column names.
            ld: Signed correlations: a DataFrame whose columns name the variants, or a matrix in the order of the
                rows.
            clumped: As for `read`.
        """
        table = Table.of(frame, "the DataFrame", statistics_key)
        if "SNP" not in table:
            raise InputError("there is no column called SNP")
        table = with_known_columns(table)
        for role in ROLES:
            if len(studies := list(split_studies(table, role))) > 1:
                raise InputError(f"the DataFrame has {len(studies)} {role}s; keep one of {studies[:10]}")
        rows = read_rows(table, keep_incomplete=True)
        notes: dict[str, str] = {}
        if isinstance(ld, pd.DataFrame) and (named := ld_table(ld, rows.frame["SNP"].tolist())):
            ld, notes = ld_of(named, rows.frame)
        elif ld is not None:
            ld = np.asarray(ld, float)
            if ld.shape == (len(frame), len(frame)):
                ld = ld[np.ix_(rows.frame.index, rows.frame.index)]
            if ld.shape == (len(rows.frame), len(rows.frame)):
                notes = check_coding("the LD matrix", rows.frame, ld, np.ones(len(ld), bool))
        statistics = cls(**fields_of(rows.frame, rows.unsigned), ld=ld, clumped=clumped)
        remarks = [f"left out {variant}: {reason}" for variant, reason in rows.left_out.items()]
        if remarks := remarks + [
            f"{name}: {note}" for name, note in (statistics._assumptions() | notes | rows.notes).items()
        ]:
            warnings.warn("; ".join(remarks), stacklevel=2)
        return statistics

    def to_frame(self) -> pd.DataFrame:
        """A row for each variant, with TwoSampleMR's column names. It has no LD, but `in_ld` marks the need of it.

        Any rows of `unsigned` come last, and their `mr_keep` is false.
        """
        rows = self._signed_rows()
        if self.unsigned:
            unsigned = self.unsigned._signed_rows().assign(mr_keep=False, ambiguous=True)
            rows = pd.concat([rows.assign(mr_keep=True, ambiguous=False), unsigned], ignore_index=True)
        return rows.assign(in_ld=True) if self.ld is not None or (self.in_ld and not self.clumped) else rows

    def _signed_rows(self) -> pd.DataFrame:
        columns = {column: getattr(self, name) for name, column in (COLUMNS | SAMPLE_SIZES).items()}
        known = {column: values for column, values in columns.items() if values is not None} | dict(
            self.traits
        )
        if self.loci is not None:
            for allele, role in product(_LOCI[2:], ROLES):
                known[f"{allele}.{role}"] = self.loci[allele].to_numpy()
            known["chr.exposure"] = self._places["chromosome"].to_numpy()
            known["pos.exposure"] = self._places["position"].astype("Int64").array
            known["action"] = 1  # The strands are settled.
        return pd.DataFrame({"SNP": self.variants} | known)

    def save(self, path: str | Path, *, exposure: str = "exposure", outcome: str = "outcome") -> None:
        """Write a new CSV file that `causalworld mr` and TwoSampleMR's `mr()` can read.

        Args:
            path: A file that does not exist yet.
            exposure, outcome: The names that the file gives the two traits.
        """
        names = {"exposure": exposure, "id.exposure": exposure, "outcome": outcome, "id.outcome": outcome}
        rows = self.to_frame()
        rows["mr_keep"] = rows.get("mr_keep", True)
        for column in rows.select_dtypes(bool):
            rows[column] = np.where(rows[column], "TRUE", "FALSE")
        with new_path(path, public=True) as draft:
            rows.assign(**names, action=1).to_csv(draft, index=False)

    def export(self, folder: str | Path, columns: Columns = "gwas-ssf") -> None:
        """Write a file for each trait, as a GWAS would give it, and `ld.csv`. It needs `loci`.

        Args:
            folder: One that does not exist yet.
            columns: "gwas-ssf" for `exposure.tsv` and `outcome.tsv`, or "regenie" for `exposure.regenie` and
                `outcome.regenie`.
        """
        with new_path(folder, public=True) as draft:
            draft.mkdir(exist_ok=True)
            write_traits(self, draft, columns)
            write_ld(self, draft / "ld.csv")

    def __len__(self) -> int:
        return len(self.variants)

    def take(self, rows: Sequence[int] | np.ndarray) -> Self:
        """The statistics of some of the variants.

        Args:
            rows: Their positions, from 0, or whether to keep each. All of `unsigned` is kept, unless this says
                whether to keep each row of `to_frame`.
        """
        unsigned, names = self.unsigned, self.variants
        if unsigned and len(rows) == len(self) + len(unsigned) and np.asarray(rows).dtype == bool:
            names = (*names, *unsigned.variants)
        if isinstance(rows, pd.Series) and pd.api.types.is_bool_dtype(rows):
            # A mask that was made from `to_frame` may have been sorted since.
            rows = _in_order(pd.Series(names), names, {"rows": rows})["rows"].to_numpy(bool)
        if unsigned and len(names) > len(self):
            rows, rest = np.split(np.asarray(rows), [len(self)])
            unsigned = unsigned.take(rest) if rest.any() else None
        rows = np.arange(len(self))[rows,]
        arrays = {name: getattr(self, name) for name in COLUMNS | SAMPLE_SIZES}
        taken: dict[str, Any] = {
            name: trusted(each[rows]) for name, each in arrays.items() if each is not None
        }
        return type(self)(
            [self.variants[row] for row in rows],
            **taken,
            ld=None if self.ld is None else trusted(self.ld[np.ix_(rows, rows)]),
            traits={name: values[rows] for name, values in self.traits.items()},
            loci=None if self.loci is None else self.loci.iloc[rows].reset_index(drop=True),
            unsigned=unsigned,
            clumped=self.clumped,
            in_ld=self.in_ld,
        )

    def clump(self, r2: float = 0.1, *, p: float = 5e-8) -> Self:
        """The variant that is strongest for the exposure, then the strongest that is not in LD with it, and so on.

        Args:
            r2: No two that are kept have a greater r².
            p: None that is kept has a greater p-value for the exposure.
        """
        if not (0 <= r2 < 1 and 0 < p <= 1):
            raise InputError(f"r2 must be from 0 to under 1, and p over 0 and at most 1, not {r2} and {p}")
        strength, kept = np.abs(self.beta_exposure / self.se_exposure), []
        free = np.argsort(-strength, kind="stable")[: np.sum(strength >= -special.ndtri(p / 2))]
        while len(free):
            kept.append(free[0])
            free = free[1:] if self.ld is None else free[self.ld[free[0], free] ** 2 <= r2]
        if not kept:
            raise InputError(f"no variant has a p-value under {p:g} for the exposure")
        clumped = self.take(np.sort(kept))
        clumped._check_independent()
        return clumped

    @property
    def _places(self) -> pd.DataFrame:
        """By name. A position that is not known is missing."""
        names = pd.Series(self.variants, dtype=object)
        given = [names[:0]] * 2 if self.loci is None else [self.loci[name] for name in _LOCI[:2]]
        places = places_in(*(each.reindex(names.index).astype(object).fillna("").map(str) for each in given))
        if (unknown := places["position"].isna()).any():
            places.loc[unknown] = in_names(names[unknown])
        return places.set_axis(pd.Index(self.variants))

    def _assumptions(self) -> dict[str, str]:
        """Remarks on variants that are taken to be independent, or that all but copy others."""
        notes, unplaced = {}, self._places["position"].isna().sum()
        if unplaced and len(self) > 1 and self.ld is None and not (self.clumped or self.in_ld):
            notes["independence"] = (
                f"assumed, since {unplaced:,} of {len(self):,} variants have no position; if any are in LD, the "
                "errors are too small; give positions, --ld, or --clumped if they are known to be independent"
            )
        if self.ld is not None and linalg.lapack.dpotrf(self.ld - _LEAST_EIGENVALUE * np.eye(len(self)))[1]:
            notes["singular LD"] = "small errors in the matrix can decide an estimate; clump the variants"
        # A region needs no LD to be colocalised, so it is for an estimator to refuse it.
        with suppress(InputError):
            notes |= self._check_independent()
        return notes

    def _check_independent(self) -> dict[str, str]:
        """All that takes variants without LD to be independent asks here first. Returns remarks, by variant."""
        if self.in_ld and self.ld is None and not self.clumped and len(self) > 1:
            raise InputError(
                "the variants are marked as in LD; give --ld, or --clumped if they are known to be independent "
                "(in Python, ld or clumped=True)"
            )
        # Studies make thousands of these, with nothing to show a position.
        is_placed = self.loci is not None or any(map(PLACE.match, self.variants))
        if self.ld is not None or self.clumped or not is_placed:
            return {}
        return check_apart(self._places, self.beta_exposure / self.se_outcome)

    @cached_property
    def _ld_root(self) -> Floats:
        root, failed_at = linalg.lapack.dpotrf(self.ld, lower=True)
        redundant = [failed_at - 1] if failed_at else np.flatnonzero(np.diag(root) < _SMALLEST_PIVOT)
        if len(redundant):
            raise InputError(
                f"the LD matrix is not positive definite: variant {self.variants[redundant[0]]} "
                "adds nothing to those before it; clump the variants, or prune it"
            )
        return np.asarray(root)

    def _checked(self, name: str, column: str, given: Any) -> Floats:
        values = np.array(given, dtype=float)
        if name in SAMPLE_SIZES and not values.ndim:
            values = np.full(len(self), values)
        if values.shape != (len(self),):
            raise InputError(f"{column} has shape {values.shape}, but there are {len(self)} variants")
        wanted = {
            "beta": "a finite effect",
            "se": "a finite standard error above 0 (is the genotype constant?)",
            "n": "a sample size above 3",
        }[name.partition("_")[0]]
        if not (sound := _is_sound(name, values)).all():
            row = int(sound.argmin())
            raise InputError(f"variant {self.variants[row]}: {column} is {values[row]:g}, not {wanted}")
        return values

    def _check_outcome(self) -> None:
        if are_ratios(self.beta_outcome, self.se_outcome, self.beta_exposure, "ncase.outcome" in self.traits):
            raise InputError("every beta.outcome is near 1, as odds ratios are; give their logs")
        _, opposite = compare_frequencies(*(self.traits.get(f"eaf.{role}", np.nan) for role in ROLES))
        if self.loci is None and np.any(opposite):
            raise InputError(
                f"variant {self.variants[opposite.argmax()]}: eaf.outcome suggests the other allele than the "
                "exposure's; give `from_frame` both traits' alleles, or `loci` if they are harmonised"
            )

    def _checked_trait(self, column: str, given: Any) -> np.ndarray:
        if column not in TRAIT_COLUMNS:
            raise unknown("column of traits", column, TRAIT_COLUMNS)
        kind = column.partition(".")[0]
        values = np.array(given, dtype=str if kind == "units" else float)
        if values.shape not in ((), (len(self),)):
            raise InputError(f"{column} has shape {values.shape}, but there are {len(self)} variants")
        if kind == "units" and any(map(RATIO.fullmatch, np.unique(values))):
            raise InputError(f"{column} is {values.flat[0]}, but effects must be logs of ratios")
        if kind in ("eaf", "prevalence") and (np.abs(values - 0.5) > 0.5).any():
            raise InputError(f"{column} must lie between 0 and 1")
        return np.broadcast_to(values, len(self))

    def _checked_ld(self) -> Floats | None:
        given, rows = self.ld, None if is_trusted(self.ld) else self._signed_rows()
        notes: dict[str, str] = {}
        if rows is not None and isinstance(given, pd.DataFrame) and (named := ld_table(given, self.variants)):
            alleles = (
                rows.reindex(columns=[f"{allele}.exposure" for allele in _LOCI[2:]])
                .astype(object)
                .fillna("")
                .to_numpy()
            )
            given, notes = ld_of(
                named, rows.assign(alleles=[(one.upper(), other.upper()) for one, other in alleles])
            )
        ld = np.array(given, dtype=float)
        if ld.shape != (len(self), len(self)):
            raise InputError(f"the LD matrix has shape {ld.shape}, but there are {len(self)} variants")
        sound = (np.abs(ld - ld.T) < _LD_ROUNDING) & (np.abs(ld) < 1 + _LD_ROUNDING)
        np.fill_diagonal(sound, np.abs(np.diag(ld) - 1) < _LD_ROUNDING)
        if not sound.all():
            row, column = np.argwhere(~sound)[0]
            raise InputError(
                f"the LD of variants {self.variants[row]} and {self.variants[column]} is "
                f"{ld[row, column]:g}; the matrix must be symmetric, within -1 to 1, with 1 on its diagonal"
            )
        if rows is not None and not is_trusted(given):
            check_fit("the LD matrix", rows, ld)
            notes = sign_notes(ld)
        if "LD signs" in notes:
            warnings.warn(f"LD signs: {notes['LD signs']}", stacklevel=4)
        return None if np.array_equal(ld, np.eye(len(self))) else trusted(ld)


def _in_order(variants: Any, names: Sequence[str], given: dict[str, Any]) -> dict[str, Any]:
    """What is labelled by variant is put in their order. Other labels must agree, for they show no order."""
    ordered = dict(given)
    first = ("variants", variants.index) if isinstance(variants, pd.Series) else None
    for name, values in given.items():
        if isinstance(values, Mapping) and name != "loci":
            ordered[name] = values = pd.Series(values)
        if not isinstance(values, pd.Series | pd.DataFrame):
            continue
        labels = values.index
        if isinstance(values, pd.DataFrame):
            labels = next((pd.Index(values[each]) for each in values if str(each).lower() in _NAMING), labels)
        texts = pd.Index(list(map(str, labels)))
        is_numbered = pd.api.types.is_integer_dtype(labels)
        is_by_row = is_numbered and (isinstance(labels, pd.RangeIndex) or (first and labels.equals(first[1])))
        if not is_by_row and texts.isin(names).any():
            found = texts[texts.isin(names)]
            for variant in [*found[found.duplicated()], *pd.Index(names).difference(found)][:1]:
                raise InputError(f"{name} is labelled by variant, and needs exactly one entry for {variant}")
            ordered[name] = values.set_axis(texts).loc[list(names)]
        elif first is None and is_numbered:
            first = name, labels
        elif first is None:
            raise InputError(
                f"{name} has labels such as {labels[:1].tolist()}, and none is one of the variants"
            )
        elif not labels.equals(first[1]):
            raise InputError(
                f"{name} and {first[0]} have different indexes, so their rows may not match; index each by "
                "variant, or give arrays if they are in one order"
            )
    return ordered


def fields_of(frame: pd.DataFrame, unsigned: pd.DataFrame | None = None) -> dict[str, Any]:
    """The fields of `SummaryStatistics`, from rows that are known to be harmonised."""
    sizes = {
        name: column
        for name, column in SAMPLE_SIZES.items()
        if column in frame and frame[column].notna().all()
    }
    traits = {column: frame[column].to_numpy() for column in TRAIT_COLUMNS if column in frame}
    loci = None
    if "position" in frame and (frame["position"].notna().any() or any(map(any, frame["alleles"]))):
        places = {
            "chromosome": frame["chromosome"].array,
            "position": frame["position"].astype("Int64").array,
        }
        loci = pd.DataFrame(frame["alleles"].tolist(), columns=list(_LOCI[2:])).assign(**places)
    return {name: trusted(frame[column].to_numpy()) for name, column in (COLUMNS | sizes).items()} | {
        "variants": frame["SNP"].tolist(),
        "loci": loci,
        "traits": traits,
        "in_ld": "in_ld" in frame and bool(frame["in_ld"].any()),
        "unsigned": None if unsigned is None or unsigned.empty else SummaryStatistics(**fields_of(unsigned)),
    }


@dataclass(frozen=True)
class StackedStatistics:
    """The statistics of independent variants, with a row for each cohort."""

    beta_exposure: Floats
    se_exposure: Floats
    beta_outcome: Floats
    se_outcome: Floats
    n_exposure: Floats
    n_outcome: Floats
    ld: None = None

    @property
    def is_sound(self) -> np.ndarray:
        """Whether `SummaryStatistics` would take each row."""
        sound = [_is_sound(name, getattr(self, name)) for name in COLUMNS | SAMPLE_SIZES]
        return np.asarray(np.all(sound, axis=(0, 2)))

    def _check_independent(self) -> None:
        """Their LD was measured in the cohort."""

    def __len__(self) -> int:
        return int(self.beta_exposure.shape[1])


Statistics = TypeVar("Statistics", SummaryStatistics, StackedStatistics)


def _is_sound(name: str, values: Floats) -> np.ndarray:
    least = {"beta": -_LARGEST_VALUE, "se": _SMALLEST_ERROR, "n": 3}[name.partition("_")[0]]
    return (values > least) & (values < _LARGEST_VALUE)


def oriented(statistics: Statistics) -> Statistics:
    """For the allele that raises the exposure (or, where neither does, the outcome)."""
    exposure, outcome = statistics.beta_exposure, statistics.beta_outcome
    sign = np.where(np.where(exposure == 0, outcome, exposure) < 0, -1, 1)
    ld = None if statistics.ld is None else trusted(statistics.ld * np.outer(sign, sign))
    return replace(statistics, beta_exposure=sign * exposure, beta_outcome=trusted(sign * outcome), ld=ld)


def decorrelate(statistics: Statistics, scores: Floats) -> Floats:
    """Turn scores that are correlated by LD, one row a variant, into independent ones."""
    statistics._check_independent()
    if statistics.ld is None:
        return scores
    return np.asarray(linalg.solve_triangular(statistics._ld_root, scores, lower=True))


def correlate(statistics: SummaryStatistics, scores: Floats) -> Floats:
    """The inverse of `decorrelate`."""
    statistics._check_independent()
    return scores if statistics.ld is None else statistics._ld_root @ scores
