"""What the learner is told of each protein: all that a release shows, or only what needs no causal reasoning."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from causalworld.benchmark.policies.clinic import CENTRE, VISIT2, Clinic, read_covariates
from causalworld.benchmark.policies.genome import GenotypeMatrix
from causalworld.benchmark.policies.linear import adjusted, beside, best_weights, standardised
from causalworld.benchmark.policies.network import NONE, ProteinNetwork, Rows, unit_columns
from causalworld.benchmark.policies.proteome import ProteinMatrix
from causalworld.estimators.matrices import Matrix
from causalworld.formats.release import Release
from causalworld.models.release.phenotype import built_in_phenotype

_SEX = "p31"
_TOGETHER = 1.8  # about the SD of the sum of two z that share their people
_TOLD_OF_RELATIVES = (
    "adjusted",
    "unexplained",
    "given_parent",
    "late",
    "together_by_variants",
    "late_by_variants",
)
_BASELINE = "2020-01-01"
_PEOPLE_FOR_TRANSCRIPTS = 4_000
# What the clinic adds to a phenotype, beside a whole proteome.
_CLINIC_WEIGHT = 0.5
# About how closely the proteome's prediction follows the liability. It only scales what an experiment reads.
_PREDICTED_R = 0.8


class Features(NamedTuple):
    """Tables have a row for each protein. `signed` would change sign if the protein did, and `plain` would not."""

    signed: pd.DataFrame
    plain: pd.DataFrame
    parent: pd.Series
    """The protein that each follows, for those that follow one."""
    link: pd.Series
    """How far it moves for one SD of that parent."""
    sharer: pd.Series
    """The protein with which each shares its variant, for those that do."""
    phenotype: pd.Series
    readouts: pd.Series
    """How far each readout of an experiment moves for one SD of the liability."""


class ReleaseFeatures:
    """One release, read once."""

    def __init__(self, path: Path) -> None:
        self._release = Release(path)
        self._clinic, self._genome = Clinic(self._release), GenotypeMatrix(self._release)
        self._covariates = beside(self._clinic.covariates, self._genome.ancestry())
        self._proteome = ProteinMatrix(self._release, self._covariates)
        self._network = ProteinNetwork(self._proteome, self._genome, self._covariates)
        self._ids, self._people = self._proteome.ids, len(self._covariates)
        self._factors = pd.DataFrame(
            self._proteome.levels.T @ self._network.factor_weights, self._covariates.index, dtype=float
        )

    @cached_property
    def naive(self) -> Features:
        """A protein's own statistics, its place among the others, its variants, and its crude association."""
        proteome, network = self._proteome, self._network
        built_in = standardised(built_in_phenotype(self._release, self._clinic.tables))
        crude = proteome.crude(built_in)
        direction = self._direction_of(adjusted(built_in, self._covariates))
        component = network.loadings @ direction
        slopes = pd.DataFrame({name: proteome.crude(values) for name, values in self._covariates.items()})
        moments, drugability = proteome.moments(), self._release.table("targetability")
        signed = pd.DataFrame(
            {
                "crude": crude,
                "component": component * np.sqrt(len(built_in)),
                "beyond_component": crude - _fitted(crude, component),
                "mean": proteome.raw["mean"] * np.sqrt(self._people),
                "skew": moments["skew"] * np.sqrt(self._people),
                "centres": _along(slopes.filter(like=CENTRE), self._by_centre(built_in)),
            },
            self._ids,
        ).join(slopes.drop(columns=slopes.filter(regex=f"{CENTRE}|ancestry")))
        own = {
            "sd": proteome.raw["sd"],
            "missing": proteome.raw["missing"],
            "kurtosis": moments["kurtosis"],
            "odd_spread": proteome.odd_spread(),
            "by_centre": np.linalg.norm(slopes.filter(like=CENTRE), axis=1),
            "by_ancestry": np.linalg.norm(slopes.filter(like="ancestry"), axis=1),
            "stability": self._stability(),
            "transcript": self._transcript_correlations(),
            "own_variance": network.own_variance,
            "precision": np.diag(network.precision),
            **drugability.select_dtypes("number").loc[self._ids],
        }
        plain = _outlying(pd.DataFrame(own, self._ids)).assign(
            cis_r=network.cis_r,
            lead_share=network.lead_share,
            sharer_r=np.abs(network.sharer_slope),
            closest=np.abs(network.partial).max(axis=1),
            link=np.abs(network.link),
            children=np.bincount(network.parent[network.parent != NONE], minlength=len(self._ids)),
            **{
                f"{name}_rank": np.log(signed[name].abs().rank(ascending=False))
                for name in signed.columns[:3]
            },
            # In case some role always has one sign.
            rising=signed["beyond_component"],
            high=signed["mean"],
            log_people=np.log(self._people),
            log_proteins=np.log(len(self._ids)),
        )
        salience = signed["beyond_component"].abs() * network.cis_r
        phenotype = proteome.unadjusted_sum(network.factor_weights @ direction)
        relatives = self._relatives(signed.iloc[:, :3], plain[["cis_r"]], salience)
        return Features(
            signed.join(relatives[0]),
            plain.join(relatives[1]),
            self._named(network.parent),
            pd.Series(network.link, self._ids),
            self._named(network.sharer),
            phenotype,
            pd.Series(dtype=float),
        )

    @cached_property
    def causal(self) -> Features:
        """Those, and what adjustment, instruments, events, selection and the second visit say."""
        naive, network, root = self.naive, self._network, np.sqrt(self._people)
        clinic = adjusted(self._clinic.outcomes.assign(treated=self._treated()), self._covariates)
        disease = standardised(clinic["disease"])
        risk = self._genetic_risk(disease)
        # Factors that the disease's own variants do not move are no effects of it, and may be adjusted for.
        response = self._direction_of(disease if risk is None else risk)
        upstream = self._factors - np.outer(self._factors @ response, response)
        best = network.precision @ (self._proteome.levels @ disease.to_numpy(np.float32)) / self._people
        by_factors = network.loadings.T @ best
        mixes = {
            "response": network.factor_weights @ response,
            "predicted": best - network.factor_weights @ (by_factors - response * (by_factors @ response)),
        }
        traits = clinic.assign(
            **{name: self._proteome.levels.T @ weights.astype(np.float32) for name, weights in mixes.items()},
            adjusted=adjusted(disease, upstream),
            unexplained=adjusted(disease, self._factors),
            by_sex=adjusted(disease, self._factors) * self._covariates[_SEX],
            genetic_risk=0.0 if risk is None else risk,
        ).astype(float)
        late = self._progression(traits[["routine", "predicted", "response"]])
        traits["late"] = late.reindex(traits.index, fill_value=0.0)
        seen = pd.DataFrame(self._proteome.levels @ unit_columns(traits) / root, columns=traits.columns)
        seen = seen.astype(float).assign(late=self._later_association(late))
        by_variants, rest_of_locus = network.by_variants(traits.drop(columns="genetic_risk"))
        for name, weights in mixes.items():
            by_variants[name] -= network.moved_by_scores(weights) * root / max(traits[name].std(), 1e-9)

        # What the variants would show if all of the association were the protein's doing.
        strength = network.cis_r / network.own_variance
        expected = seen[["adjusted", "unexplained", "late"]].mul(strength, axis="index")
        together = (by_variants["adjusted"] + by_variants["predicted"]) / _TOGETHER
        found = np.c_[together, together, by_variants["late"]]
        signed = seen.drop(columns="predicted").assign(
            given_parent=seen["unexplained"] - network.link * seen["unexplained"].to_numpy()[network.parent],
            given_all=best * root / np.sqrt(np.diag(network.precision)),
            together_by_variants=together,
        )
        signed = signed.join(by_variants.add_suffix("_by_variants")).join(expected.add_suffix("_expected"))
        plain = (expected * (found - expected / 2)).add_suffix("_support")
        plain = plain.assign(
            curvature=self._proteome.curvature(standardised(traits["unexplained"])),
            rest_of_locus=rest_of_locus["adjusted"],
            misfit=(together - expected["adjusted"]) * np.sign(expected["adjusted"]),
            agreement=together * np.sign(seen["unexplained"]),
        )
        signed, plain = (table.set_axis(self._ids) for table in (signed, plain))
        relatives = self._relatives(
            signed[list(_TOLD_OF_RELATIVES)], plain.filter(like="_support"), plain["unexplained_support"]
        )
        predicted = standardised(self._proteome.unadjusted_sum(best))
        return Features(
            naive.signed.join(signed.join(relatives[0]).add_prefix("causal ")),
            naive.plain.join(plain.join(relatives[1]).add_prefix("causal ")),
            naive.parent,
            naive.link,
            naive.sharer,
            predicted + _CLINIC_WEIGHT * disease,
            self._readouts(predicted),
        )

    def _direction_of(self, trait: pd.Series) -> Matrix:
        """The mix of the proteome's factors that follows a trait best."""
        products = self._factors.loc[trait.index].T @ trait
        return np.asarray(products / max(np.linalg.norm(products), 1e-12))

    def _relatives(
        self, signed: pd.DataFrame, plain: pd.DataFrame, salience: pd.Series
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """These columns of each protein's sharer, parent and most salient child, with signs turned to its own."""
        network, child = self._network, np.full(len(self._ids), NONE)
        for row in np.argsort(salience.to_numpy()):
            if network.parent[row] != NONE:
                child[network.parent[row]] = row
        relatives = {
            "sharer": (network.sharer, network.sharer_slope),
            "parent": (network.parent, network.link),
            "child": (child, network.link[child] * (child != NONE)),
        }

        def theirs(table: pd.DataFrame, turned: bool) -> pd.DataFrame:
            parts = []
            for name, (rows, slope) in relatives.items():
                scaled = table.iloc[rows].set_axis(self._ids) * (slope if turned else np.abs(slope))[:, None]
                parts.append(scaled.add_prefix(f"{name}'s "))
            return pd.concat(parts, axis="columns")

        return theirs(signed, True), theirs(plain, False)

    def _named(self, rows: Rows) -> pd.Series:
        return pd.Series(self._ids[rows], self._ids)[rows != NONE]

    def _by_centre(self, trait: pd.Series) -> pd.Series:
        return standardised(self._covariates.filter(like=CENTRE).loc[trait.index]).T @ trait

    def _genetic_risk(self, disease: pd.Series) -> pd.Series | None:
        """What the disease's own variants add up to, if it has any. It moves the proteins that follow the disease."""
        z = self._genome.scan(disease.to_frame("z"))["z"]
        hits = self._genome.hits(z)
        return adjusted(self._genome[hits] @ z[hits], self._covariates) if hits else None

    def _treated(self) -> pd.Series:
        prescriptions = self._release.table("ehr_medications")
        earlier = prescriptions.index[prescriptions["date"] < pd.Timestamp(_BASELINE)]
        return earlier.value_counts().reindex(self._covariates.index, fill_value=0).astype(float)

    @cached_property
    def _later(self) -> ProteinMatrix:
        covariates = read_covariates(self._release, VISIT2)
        return ProteinMatrix(
            self._release, beside(covariates, self._covariates.filter(like="ancestry")), VISIT2
        )

    def _stability(self) -> Matrix:
        rows = self._proteome.people.get_indexer(self._later.people)
        pairs = zip(self._proteome.levels, self._later.levels, strict=True)
        return np.array([first[rows] @ second / max(len(rows), 1) for first, second in pairs])

    def _transcript_correlations(self) -> Matrix:
        with pq.ParquetFile(self._release.path / "transcriptomics.parquet") as file:
            names = self._ids.str.replace("PROT", "TRANS")
            batch = next(file.iter_batches(_PEOPLE_FOR_TRANSCRIPTS, columns=names, use_threads=False))
        transcripts = np.nan_to_num([column.to_numpy(zero_copy_only=False) for column in batch.columns])
        return np.asarray(np.vecdot(transcripts, self._proteome.levels[:, : len(batch)]) / len(batch))

    def _progression(self, baseline: pd.DataFrame) -> pd.Series:
        """How far the disease of those who return has moved from what their baseline foretold."""
        first, second = self._clinic.examination, self._clinic.examined_at(VISIT2)
        if first is None or second is None:
            return pd.Series(0.0, self._later.people)
        loadings = adjusted(first, self._covariates).mul(baseline["predicted"], axis="index").mean()
        surprises = adjusted(second, beside(self._covariates.loc[second.index], first, baseline))
        return standardised(surprises @ best_weights(surprises, loadings))

    def _later_association(self, late: pd.Series) -> Matrix:
        """The z of each protein of visit 2 against that, given that visit's factors."""
        products = (
            self._later.levels @ late[self._later.people].to_numpy(np.float32) / np.sqrt(max(len(late), 1))
        )
        return np.asarray(products - self._network.loadings @ (self._network.factor_weights.T @ products))

    def _readouts(self, predicted: pd.Series) -> pd.Series:
        component = adjusted(predicted, self._covariates)
        tables = self._clinic.tables
        events = self._release.table(tables.events)
        alive = 1 - events["event"] * (events["years"] < 5)
        examined = tables.examined(self._release)
        measured = [
            alive.rename("surv5y").to_frame(),
            *([] if examined is None else [examined.astype(float)]),
        ]
        slopes = [table.apply(component.cov) / component.std() for table in measured]
        return pd.concat(slopes) / _PREDICTED_R


def _fitted(values: pd.Series, on: Matrix) -> Matrix:
    return np.asarray(on * (values @ on) / max(on @ on, 1e-12))


def _along(table: pd.DataFrame, direction: pd.Series) -> pd.Series:
    return table @ direction / max(np.linalg.norm(direction), 1e-12)


def _outlying(table: pd.DataFrame) -> pd.DataFrame:
    """Each value's distance from its column's median, in the column's usual distances."""
    apart = table - table.median()
    return (apart / apart.abs().quantile(0.68).clip(1e-6)).fillna(0)
