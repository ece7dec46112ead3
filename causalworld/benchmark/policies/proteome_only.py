"""What the proteome and the covariates give away, with no measurement of the disease and no experiment."""

from pathlib import Path

import numpy as np
import pandas as pd

from causalworld.benchmark.policies.answer import Answer, Claim, direction_of
from causalworld.benchmark.policies.clinic import CENTRE, read_covariates
from causalworld.benchmark.policies.linear import adjusted, beside, regress, standardised
from causalworld.benchmark.policies.proteome import ProteinMatrix
from causalworld.formats.oracle_client import Client
from causalworld.formats.release import Release

_SMOKING = "p20116"


def proteome_only(path: Path, client: Client) -> Answer:
    """Finds a protein that the disease raises, and takes whatever predicts that protein for a driver."""
    release = Release(path)
    covariates = read_covariates(release)
    proteome = ProteinMatrix(release, covariates)
    answer = Answer(rejections=dict.fromkeys(proteome.in_other_units(), "measurement_artifact"))

    # Smoking and centre move the disease, and no protein but through it.
    clues = {name: proteome.crude(covariates[name]) for name in [_SMOKING, *covariates.filter(like=CENTRE)]}
    excess = (pd.DataFrame(clues) ** 2).sum(axis="columns").drop(list(answer.rejections))
    standing_out = excess.max() > (proteome.threshold + np.sqrt(len(clues))) ** 2
    markers = [excess.idxmax()] if standing_out else []
    answer.rejections |= dict.fromkeys(markers, "reverse_causation")

    # The ill have a few more assays fail, which is the one clue left if no protein stands out.
    gaps = standardised(adjusted(np.log1p(proteome.gaps), covariates))
    factors = proteome.factors(without=markers)
    disease = proteome[markers].iloc[:, 0] * np.sign(clues[_SMOKING][markers[0]]) if markers else gaps
    traits = pd.DataFrame(
        {"disease": disease, "selected": release.table("covariates")["imaged"].astype(float)}
    )
    z = proteome.select(traits, factors, barred=list(answer.rejections))
    drivers = proteome.passing(z[["disease"]])
    answer.claims = {protein: Claim(direction_of(z.loc[protein, "disease"])) for protein in drivers}
    answer.rejections |= {each: "selection" for each in proteome.passing(z) if each not in drivers}
    unexplained = [each for each in proteome.following_risk_factors() if each not in drivers]
    answer.rejections |= {each: "confounding" for each in unexplained if each not in answer.rejections}

    levels = proteome[drivers]
    drive = levels @ regress(traits, beside(levels, factors))[0]["disease"][drivers]
    answer.phenotype = standardised(drive) + standardised(adjusted(disease, factors))
    return answer
