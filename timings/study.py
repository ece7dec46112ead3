"""Time a study against the same study looped over `dowhy.gcm` and statsmodels.

    python timings/study.py [REPLICATES [LOOPED]]

The study is T1, 10,000 people, and association, adjustment and a Wald ratio whose variant is found by a scan.
Both sides run in one process on one thread of BLAS. Ours is timed whole, with compiling and the truth. The
loop is timed for LOOPED replicates and scaled up, without its set-up. Exits with 1 if ours is not 12 times
as fast by the clock. Its CPU time includes JAX's threads, which spin while they wait. It also times the study
as it runs by default, on every core.
"""

import sys
import time

import networkx as nx
import numpy as np
import pandas as pd
import statsmodels.api as sm
from dowhy import gcm
from statsmodels.sandbox.regression.gmm import IV2SLS
from threadpoolctl import threadpool_limits

from causalworld import World, compose, models, traps
from causalworld.estimators import Data, Study

PEOPLE = 10_000
TARGET = 12
MODEL = models.cardiac(drivers=1)


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def imitation(data: Data) -> gcm.StructuralCausalModel:
    """A linear model fitted to a cohort, with only the nodes that the study needs."""
    world = World(compose(MODEL, traps.Confounding()), seed=0)
    sites = world.draw(len(data.table))
    factors = {f"factor{place}": values for place, values in enumerate(sites["factors"].T)}
    table = data.table.astype(float).assign(
        **factors, **{site: sites[site] for site in ("liability", *world.cast)}
    )
    (driver,), (decoy,) = world.truth.drivers, world.truth.decoys
    graph = nx.DiGraph([(decoy.molecule, "exposure"), ("liability", "outcome")])
    graph.add_nodes_from([*data.genotypes, *data.ancestry])
    graph.add_edges_from((cause, "liability") for cause in [*data.covariates, driver.molecule])
    for name, protein in world.cast.items():
        graph.add_edges_from((cause, name) for cause in [*factors, "age", "male", "bmi", protein.variant])
    model = gcm.StructuralCausalModel(graph)
    for node, causes in graph.in_degree:
        linear = gcm.AdditiveNoiseModel(gcm.ml.create_linear_regressor())
        model.set_causal_mechanism(node, linear if causes else gcm.EmpiricalDistribution())
    gcm.config.disable_progress_bars()
    gcm.fit(model, table)
    return model


def one_replicate(model: gcm.StructuralCausalModel, data: Data) -> tuple[list[float], np.ndarray]:
    """The three estimates, and how long the scan took."""
    table = gcm.draw_samples(model, PEOPLE)
    covariates = pd.get_dummies(
        table[data.covariates], columns=["smoking", "centre"], drop_first=True, dtype=float
    )
    controls, x, y = (
        sm.add_constant(covariates.to_numpy()),
        table["exposure"].to_numpy(),
        table["outcome"].to_numpy(),
    )
    with_ancestry = np.c_[controls, table[data.ancestry]]
    start = clocks()
    strength = {
        name: sm.OLS(x, np.c_[table[name], with_ancestry]).fit().tvalues[0] ** 2 for name in data.genotypes
    }
    scanning = clocks() - start
    instrument = table[max(strength, key=strength.get)]
    fits = [
        sm.OLS(y, np.c_[x, controls[:, 0]]).fit(cov_type="HC1"),
        sm.OLS(y, np.c_[x, controls]).fit(cov_type="HC1"),
        IV2SLS(y, np.c_[x, with_ancestry], np.c_[instrument, with_ancestry]).fit(),
    ]
    return [fit.conf_int()[0].mean() for fit in fits], scanning


def main(replicates: int = 1000, looped: int = 100) -> int:
    study = Study(
        model=MODEL,
        estimators=["association", "covariate_adjustment", "wald_ratio"],
        traps="T1",
        participants=PEOPLE,
        replicates=replicates,
    )
    start = clocks()
    summary = study.run(workers=1)
    ours = clocks() - start

    start = time.perf_counter()
    study.run()
    on_every_core = time.perf_counter() - start

    data = study.data()
    model = imitation(data)
    with threadpool_limits(1):
        one_replicate(model, data)  # so that first calls are not scaled up with the rest
        start = clocks()
        estimates, scans = zip(*(one_replicate(model, data) for _ in range(looped)), strict=True)
    theirs, scanning = (clocks() - start) * replicates / looped, np.mean(scans, axis=0) * replicates

    print(summary[["estimator", "bias", "bias_mcse"]].assign(bias_in_the_loop=np.mean(estimates, axis=0)))
    print(f"{replicates:,} replicates of {PEOPLE:,} people")
    print("study                       {:7.1f} s wall  {:7.1f} s CPU".format(*ours))
    for name, seconds in {"loop": theirs, "loop, told the instrument": theirs - scanning}.items():
        print(
            "{:<27} {:7.1f} s wall  {:7.1f} s CPU  ({:.1f} and {:.1f} times)".format(
                name, *seconds, *seconds / ours
            )
        )
    print(f"study, on every core        {on_every_core:7.1f} s wall  ({theirs[0] / on_every_core:.1f} times)")
    return int(theirs[0] / ours[0] < TARGET)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
