"""What a careful analyst sees in a release. Nothing here reads the truth, or a hidden site."""

import pandas as pd

from causalworld.benchmark.policies.clinic import VISIT2, Clinic, read_covariates
from causalworld.benchmark.policies.genome import GenotypeMatrix
from causalworld.benchmark.policies.linear import adjusted, beside, best_weights, regress, standardised
from causalworld.benchmark.policies.proteome import ProteinMatrix
from causalworld.estimators.scans import components

# In z against the clinical score. Only what the disease itself moves comes near this.
MARKER_Z = 25
LEADING = 40
MOVED_Z = 8
VARIANTS_FOR_ANCESTRY = 512


def scans(release):
    """Each protein's z in each analysis."""
    clinic, genome = Clinic(release), GenotypeMatrix(release)
    proteome, variants = ProteinMatrix(release, clinic.covariates), release.variants().index
    ancestry = components(genome[variants[:: len(variants) // VARIANTS_FOR_ANCESTRY]], 2)
    clinical = clinic.outcomes[["disease"]]
    # The disease is itself a component of the proteome, until the proteins that it moves are left out.
    leading = proteome.scan(clinical, proteome.factors())["disease"].abs().nlargest(LEADING).index
    first_look = proteome.scan(clinical, proteome.factors(without=leading))["disease"]
    markers = list(first_look.index[first_look.abs() > MARKER_Z])
    factors = proteome.factors(without=markers)
    # A marker's variant moves the marker, and would implicate any protein in LD with it.
    background = beside(factors, ancestry, genome[genome.leads(proteome[markers]).values()])

    readings = adjusted(beside(clinic.routine, proteome[markers]), beside(clinic.covariates, background))
    # The examination weighs the other readings, since it shares no error with them.
    examination = adjusted(clinic.examination, beside(clinic.covariates, background))
    examined = common_factor(examination, common_factor(readings, clinical["disease"]))
    phenotype = common_factor(readings, examined)
    unadjusted = adjusted(standardised(release.table("proteomics", markers).astype(float)), factors)
    by_variant = genome.scan(phenotype.to_frame())["score"]
    hits = genome[genome.hits(by_variant)]
    causes = beside(background, hits)
    # Only a protein that a disease locus moves at all can have an instrument there.
    moved = proteome.scan(hits, factors).abs().max(axis="columns") > MOVED_Z
    z = {
        "clinical": first_look,
        "adjusted": proteome.select(phenotype.to_frame(), causes, barred=markers)["score"],
        "no_covariates": proteome.crude(common_factor(unadjusted, examined)),
        "among_examined": proteome.crude(phenotype[examined.index]),
        "examination": proteome.crude(examined),
        "instrument": pd.Series(genome.leads(proteome[moved.index[moved]])).map(by_variant),
    }

    covariates = read_covariates(release, VISIT2)
    later = ProteinMatrix(release, covariates, VISIT2)
    given = beside(later.factors(without=markers), beside(background, phenotype).add_prefix("baseline "))
    readings = beside(clinic.examined_at(VISIT2), later[markers])
    score = common_factor(
        adjusted(readings, beside(covariates, given.drop(columns="baseline score"))), phenotype
    )
    z["change"] = later.scan(score.to_frame(), given)["score"]
    return pd.DataFrame(z).fillna(0)


def common_factor(readings, anchor):
    """The mix of the readings that best follows what they share with the anchor."""
    people = readings.index.intersection(anchor.index)
    loadings = regress(readings.loc[people], anchor[people].to_frame())[0].iloc[0]
    return standardised(readings @ best_weights(readings, loadings)).rename("score")
