"""Can a classifier tell drivers and pair members from other proteins with a strong cis variant?"""

from typing import cast

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from threadpoolctl import threadpool_limits

from causalworld.base.output import scratch_folder
from causalworld.benchmark.audit.finding import Finding
from causalworld.benchmark.panel.layout import Panel
from causalworld.benchmark.policies.linear import standardised
from causalworld.core.noise.streams import Streams
from causalworld.core.world import World, plan_of
from causalworld.estimators.scans import components
from causalworld.formats.recipe import RECIPE, Recipe
from causalworld.formats.release import Release
from causalworld.formats.sealed import read_json, read_manifest
from causalworld.models.biobank import Biobank
from causalworld.models.omics import Proteome
from causalworld.recipes import build

MOST_AUC = 0.55
# With this many the AUC's standard error is about 0.014, so chance stays under the limit.
ENOUGH_MEMBERS = 500
_PEOPLE = 1_000
_PROTEINS_FOR_EACH_OF_THE_CAST = 20
_FOLDS = 5


def cast_is_hidden(panel: Panel, members: int = ENOUGH_MEMBERS) -> Finding:
    """A panel has too few drivers to tell, so this writes small worlds from the recipe that has the most."""
    fullest = max(panel.worlds(), key=lambda world: len(read_manifest(world).drivers))
    truth, recipe = read_manifest(fullest), read_json(fullest / RECIPE, Recipe)
    if not truth.drivers:
        return Finding(None, "no world has a driver to hide")
    each = len(truth.drivers) + len(truth.pairs)
    proteins = min(truth.proteins, _PROTEINS_FOR_EACH_OF_THE_CAST * (each + len(truth.decoys)))
    sizes = {"proteins": proteins, "variants": min(recipe.model["variants"], 4 * proteins)}
    seeds = Streams(recipe.seed or 0).rng("audit/cast")
    tables = []
    for _ in range(max(-(-members // each), _FOLDS)):
        world = build(recipe.replace(seed=int.from_bytes(seeds.bytes(16)), model=recipe.model | sizes))
        with scratch_folder() as scratch:
            world.save(scratch / "world", _PEOPLE, imaging="none", messy=recipe.messy)
            tables.append(labelled(world, Release(scratch / "world")))
    return judge(tables)


def labelled(world: World, release: Release) -> pd.DataFrame:
    """Statistics of each protein with a strong cis variant, and whether it is a `member`. Decoys are left out."""
    proteome, truth = cast(Proteome, plan_of(world).layout.proteome), world.truth
    members = {each.molecule for each in truth.drivers} | {each.partner for each in truth.pairs}
    # The cast is drawn before the tier scales every cis effect.
    scale = cast(Biobank, world.disease).tier.cis_scale
    strong = proteome.cis_variance > scale * proteome.settings.strong_cis_variance
    table = _statistics(release, list(proteome.genome.variants.id[proteome.cis_variant]))
    table["member"] = table.index.isin(members)
    return table[table["member"] | (strong & ~table.index.isin(list(world.cast)))]


def judge(tables: list[pd.DataFrame]) -> Finding:
    """The better of two classifiers, each scored on worlds that it was not trained on."""
    table = pd.concat(tables, keys=range(len(tables)))
    member, worlds = table.pop("member"), table.index.get_level_values(0)
    features = table.rank(pct=True).fillna(0.5)
    classifiers = (
        make_pipeline(SplineTransformer(n_knots=3, degree=2), LogisticRegression(C=0.3)),
        HistGradientBoostingClassifier(max_depth=3, max_iter=60, early_stopping=False, random_state=0),
    )
    with threadpool_limits(1):
        guesses = [
            cross_val_predict(
                each, features, member, groups=worlds, cv=GroupKFold(_FOLDS), method="predict_proba"
            )
            for each in classifiers
        ]
    auc = max(float(roc_auc_score(member, guess[:, 1])) for guess in guesses)
    error = float(np.sqrt((1 / member.sum() + 1 / (~member).sum()) / 12))
    summary = (
        f"a classifier finds {member.sum()} drivers and pair members in {len(tables)} small worlds "
        f"with AUC {auc:.3f} (standard error {error:.3f}; at most {MOST_AUC})"
    )
    return Finding(auc <= MOST_AUC, summary, {"auc": auc, "standard_error": error})


def _statistics(release: Release, cis_variants: list[str]) -> pd.DataFrame:
    proteins = release.table("proteomics").astype(float)
    scores = standardised(proteins)
    variants = list(dict.fromkeys(cis_variants))
    dosages = release.genotypes(variants)[cis_variants].set_axis(proteins.columns, axis="columns")
    transcripts = release.table("transcriptomics").set_axis(proteins.columns, axis="columns")
    loadings = scores.T @ components(proteins, min(12, *proteins.shape)) / len(scores)
    cis = (scores * standardised(dosages)).mean()
    statistics = {
        "position": np.arange(proteins.shape[1]),
        "variant_position": release.variants().index.get_indexer(cis_variants),
        "mean": proteins.mean(),
        "sd": proteins.std(),
        "skew": proteins.skew(),
        "kurtosis": proteins.kurt(),
        "missing": proteins.isna().mean(),
        "cis_effect": cis,
        "cis_strength": cis.abs(),
        "allele_frequency": dosages.mean() / 2,
        "transcript": (scores * standardised(transcripts)).mean(),
        "factor_variance": (loadings**2).sum(axis="columns"),
        "largest_loading": loadings.abs().max(axis="columns"),
    }
    return pd.DataFrame(statistics).join(pd.get_dummies(release.table("targetability"), dtype=float))
