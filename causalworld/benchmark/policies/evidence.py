"""All that the adaptive policy can learn of a world without paying."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from causalworld.benchmark.policies.clinic import VISIT2, Clinic, read_covariates
from causalworld.benchmark.policies.genome import STRONG_R2, GenotypeMatrix
from causalworld.benchmark.policies.linear import adjusted, beside, best_weights, regress, standardised
from causalworld.benchmark.policies.phenotype import liability, loadings_on
from causalworld.benchmark.policies.proteome import ProteinMatrix
from causalworld.core.plan.claims import Mechanism
from causalworld.formats.release import Release

SUGGESTIVE_Z = 2.5
_CLEAR_Z = 3.5
_LATE_SUSPECTS = 30


@dataclass(frozen=True)
class Suspect:
    """One protein, or two that share their variant and their evidence. `z` is positive for harm."""

    members: tuple[str, ...]
    z: float
    early: bool
    """Whether it acts at baseline, more than in the change by visit 2."""
    aligned: bool = False
    """Whether events clearly go the same way."""


@dataclass(frozen=True)
class FreeEvidence:
    """Suspects are strongest first."""

    suspects: list[Suspect]
    rejections: dict[str, Mechanism]
    phenotype: pd.Series


def gather(path: Path) -> FreeEvidence:
    return _Investigation(Release(path)).evidence()


class _Investigation:
    def __init__(self, release: Release) -> None:
        self._release, self._clinic, self._genome = release, Clinic(release), GenotypeMatrix(release)
        self._proteome = ProteinMatrix(release, self._clinic.covariates)
        self._outcomes = self._clinic.outcomes
        self._rejections: dict[str, Mechanism] = {}

    def evidence(self) -> FreeEvidence:
        proteome, outcomes = self._proteome, self._outcomes
        self._reject(proteome.in_other_units(), "measurement_artifact")
        associated, markers = self._screen()
        self._reject(markers, "reverse_causation")

        factors = proteome.factors(without=markers)
        unexplained = adjusted(outcomes[["disease"]], beside(factors, proteome[associated]))
        variant_z = self._genome.scan(unexplained)["disease"]
        variants = self._genome[self._genome.hits(variant_z)]
        z = proteome.select(outcomes, beside(factors, variants), associated, markers)
        associated = proteome.passing(z)
        drivers = self._sort_out(z.loc[associated])
        self._reject(self._only_by_their_variant(variants, variant_z, drivers), "pleiotropy")
        self._reject(
            [each for each in proteome.following_risk_factors() if each not in associated], "confounding"
        )

        causes = beside(proteome[drivers], variants)
        nuisance = beside(factors, proteome[[each for each in associated if each not in drivers]])
        readings = beside(self._clinic.readings, proteome[markers])
        phenotype, loadings = self._phenotype(readings, causes, nuisance)
        # A marker's variant moves it at both visits, and would implicate any protein that shares it.
        marker_variants = self._genome[self._genome.leads(proteome[markers]).values()]
        baseline = beside(readings, causes, nuisance, marker_variants)
        z["late"] = self._late_scan(baseline, loadings, associated, markers)
        return FreeEvidence(self._suspects(z, drivers, associated), self._rejections, phenotype)

    def _reject(self, proteins: Sequence[str], mechanism: Mechanism) -> None:
        """The first reason stands."""
        self._rejections = dict.fromkeys(proteins, mechanism) | self._rejections

    def _screen(self) -> tuple[list[str], list[str]]:
        """The associated proteins, and apart from them the markers: effects of the disease, never adjusted for."""
        associated: list[str] = []
        markers: list[str] = []
        while True:
            factors = self._proteome.factors(without=markers)
            found = self._proteome.passing(
                self._proteome.select(self._outcomes, factors, associated, markers)
            )
            unseen = [protein for protein in found if protein not in associated]
            new = self._raised_by_the_disease(unseen, found, factors) if unseen else []
            associated, markers = [protein for protein in found if protein not in new], markers + new
            if not new:
                return associated, markers

    def _raised_by_the_disease(
        self, proteins: list[str], among: list[str], factors: pd.DataFrame
    ) -> list[str]:
        """Those that go with the disease, while the part that their variant and transcript predict does not."""
        levels, markers = self._proteome[among], []
        leads = self._genome.leads(levels)
        names = [protein.replace("PROT", "TRANS") for protein in proteins]
        transcripts = standardised(self._release.table("transcriptomics", names).astype(float))
        everything = adjusted(
            beside(self._outcomes["disease"], levels, transcripts, self._genome[leads.values()]),
            beside(self._clinic.covariates, factors),
        )
        for protein, transcript in zip(proteins, names, strict=True):
            variant = [leads[protein]] if protein in leads else []
            # A variant is an instrument only given the other proteins that it moves.
            sharers = [each for each, lead in leads.items() if [lead] == variant and each != protein]
            table = adjusted(everything[["disease", protein, transcript, *variant]], everything[sharers])
            level = table[protein]
            predicted = (level - adjusted(level, table[[transcript, *variant]])).rename("predicted")
            slopes, z = (each["disease"] for each in regress(table[["disease"]], beside(level, predicted)))
            # For a cause the predicted part adds nothing. For an effect it cancels the protein's own slope.
            if z.abs().min() > _CLEAR_Z and slopes["predicted"] / slopes[protein] < -0.5:
                markers.append(protein)
        return markers

    def _sort_out(self, z: pd.DataFrame) -> list[str]:
        """The drivers among the associated. A surrogate is left out: it is no decoy, and no driver."""
        selects = z["selected"].abs() > np.maximum(2 * z["routine"].abs(), _CLEAR_Z)
        self._reject(list(z.index[selects]), "selection")
        # A driver shows in the traits several times as clearly as in events, and the same way.
        surrogate = (z["events"].abs() > SUGGESTIVE_Z) & (z["disease"] / z["events"] < 0.5)
        driving = (z["disease"].abs() > self._proteome.threshold) & ~surrogate
        return [protein for protein in z.index[driving] if protein not in self._rejections]

    def _only_by_their_variant(self, variants: pd.DataFrame, z: pd.Series, drivers: list[str]) -> list[str]:
        """For each variant that acts on the disease through no protein, the protein that it would implicate."""
        implicated = []
        for proteins in self._sharing(list(variants)).values():
            if proteins and not proteins.keys() & drivers:
                implicated.append(max(proteins, key=lambda protein: abs(z[proteins[protein]])))
        return implicated

    def _sharing(self, variants: list[str]) -> dict[str, dict[str, str]]:
        """For each variant, the proteins whose own signal it is, strongest first, with their lead variants."""
        if not variants:
            return {}
        z = self._proteome.scan(self._genome[variants], self._proteome[[]]).abs()
        least = max(self._proteome.threshold, np.sqrt(STRONG_R2 * len(self._proteome.people)) / 2)
        near = {each: z[each][z[each] > least].nlargest(4).index for each in z}
        leads = self._genome.leads(self._proteome[sorted(set().union(*near.values()))])
        return {
            variant: {
                protein: leads[protein]
                for protein in proteins
                if protein in leads and self._genome.same_signal(variant, leads[protein])
            }
            for variant, proteins in near.items()
        }

    def _phenotype(
        self, readings: pd.DataFrame, causes: pd.DataFrame, nuisance: pd.DataFrame
    ) -> tuple[pd.Series, pd.Series]:
        """The liability of those who have the readings, and each reading's loading on it."""
        covariates, outcomes = self._clinic.covariates, self._outcomes
        if causes.empty:
            # With nothing known to move the liability, events are the only anchor, and set no scale.
            return outcomes["disease"][readings.index], loadings_on(outcomes["events"], readings, covariates)
        slopes = regress(outcomes[["disease"]], beside(causes, nuisance))[0]["disease"]
        drive = causes @ slopes[causes.columns]
        loadings = loadings_on(drive, readings, beside(covariates, nuisance))
        return liability(drive, readings, covariates, nuisance), loadings

    def _late_scan(
        self, baseline: pd.DataFrame, loadings: pd.Series, associated: list[str], markers: list[str]
    ) -> pd.Series:
        """Each protein of visit 2, against how far the disease has moved from what the baseline foretold."""
        examination = self._clinic.examined_at(VISIT2)
        if examination is None:
            return pd.Series(0.0, self._proteome.ids)
        covariates = read_covariates(self._release, VISIT2)
        later = ProteinMatrix(self._release, covariates, VISIT2)
        given = beside(later.factors(without=markers), later[associated], baseline.add_prefix("baseline "))
        readings = beside(examination, later[markers])
        score = readings @ best_weights(adjusted(readings, beside(covariates, given)), loadings)
        return later.scan(score.to_frame("late"), given)["late"]

    def _suspects(self, z: pd.DataFrame, drivers: list[str], associated: list[str]) -> list[Suspect]:
        cleared = (set(associated) | set(self._rejections)) - set(drivers)
        z = z.drop(list(cleared), errors="ignore")
        slow = list(z["late"].drop(drivers).abs().nlargest(_LATE_SUSPECTS).index)
        leads = self._genome.leads(self._proteome[drivers + slow])
        sharing = self._sharing(list(leads.values()))
        suspects: list[Suspect] = []
        for protein in drivers + slow:
            taken = {member for suspect in suspects for member in suspect.members}
            if protein not in taken:
                others = sharing.get(leads.get(protein, ""), {}).keys() - taken - {protein}
                suspect = self._suspect(z.loc[protein], z[z.index.isin(others)], protein in drivers)
                suspects += [suspect] if suspect else []
        return sorted(suspects, key=lambda suspect: -abs(suspect.z))

    def _suspect(self, own: pd.Series, neighbours: pd.DataFrame, at_baseline: bool) -> Suspect | None:
        """A protein alone, or with the one that shares its variant if that goes with the disease as well."""
        strength = own["disease" if at_baseline else "late"]
        harm, early = np.sign(strength), bool(abs(own["disease"]) > abs(own["late"]))
        if len(neighbours):
            both = (neighbours["disease"] + neighbours["late"]) / np.sqrt(2)
            support = harm * (both if at_baseline else neighbours["late"])
            together = (abs(strength) + support.max()) / np.sqrt(2)
            if support.max() > (SUGGESTIVE_Z if at_baseline else 0) and together > SUGGESTIVE_Z:
                return Suspect((own.name, support.idxmax()), harm * together, early)
        if abs(strength) > self._proteome.threshold:
            return Suspect((own.name,), strength, early, aligned=harm * own["events"] > SUGGESTIVE_Z)
        return None
