"""The ladder: one fixed order of evidence, whatever it shows on the way."""

from pathlib import Path

import numpy as np
import pandas as pd

from causalworld.benchmark.policies.answer import Answer, Claim, direction_of
from causalworld.benchmark.policies.clinic import Clinic
from causalworld.benchmark.policies.experiments import KNOCKDOWN, acts, affordable
from causalworld.benchmark.policies.genome import GenotypeMatrix
from causalworld.benchmark.policies.linear import adjusted, beside, standardised
from causalworld.benchmark.policies.proteome import ProteinMatrix
from causalworld.core.plan.claims import Mechanism
from causalworld.formats.oracle_client import Client
from causalworld.formats.release import Release
from causalworld.models.release.phenotype import built_in_phenotype

_SHORTLIST = 12
_PASSING_Z = 2.0


def ladder(path: Path, client: Client) -> Answer:
    """Association, adjustment, survival, the whole cohort, a cis instrument, and knockdowns from the top."""
    release = Release(path)
    clinic, genome = Clinic(release), GenotypeMatrix(release)
    phenotype = built_in_phenotype(release, clinic.tables)
    proteome = ProteinMatrix(release, clinic.covariates)
    answer = Answer(phenotype=phenotype)

    examined = standardised(adjusted(phenotype, clinic.covariates)).reindex(proteome.people, fill_value=0.0)
    outcomes, factors = beside(clinic.outcomes, examined), proteome.factors()
    crude = proteome.crude(phenotype)
    first_look = proteome.scan(outcomes[["phenotype"]], factors)
    # The top of the plain scan is mostly the factors, so the shortlist also draws on the scan without them.
    shortlist = dict.fromkeys([*proteome.passing(first_look), *crude.abs().nlargest(_SHORTLIST // 2).index])
    standing = list(shortlist)[:_SHORTLIST]
    z = proteome.scan(outcomes, beside(factors, proteome[standing])).loc[standing]
    leads = genome.leads(proteome[standing])
    by_variant = genome.scan(beside(outcomes["disease"], proteome[leads]))
    instrumented = {
        protein: by_variant.loc[variant, "disease"] * np.sign(by_variant.loc[variant, protein])
        for protein, variant in leads.items()
    }

    harm = np.sign(z["phenotype"])
    rungs: list[tuple[pd.Series, Mechanism | None]] = [
        (z["phenotype"].abs() > proteome.threshold, "confounding"),
        (harm * z["events"] > -_PASSING_Z, None),
        (harm * z["routine"] > _PASSING_Z, "selection"),
        (harm * pd.Series(instrumented, z.index, float) > _PASSING_Z, "reverse_causation"),
    ]
    for passes, mechanism in rungs:
        if mechanism:
            answer.rejections |= {protein: mechanism for protein in standing if not passes[protein]}
        standing = [protein for protein in standing if passes[protein]]
    for protein in standing:
        if not affordable(client, KNOCKDOWN) or acts(client, KNOCKDOWN, protein):
            answer.claims[protein] = Claim(direction_of(harm[protein]))
    return answer
