"""Sampling, a knockdown and genotypes, beside the tools that a user might otherwise take.

`dowhy.gcm` and pgmpy get the world's own graph, cut to the cast, with linear mechanisms fitted to its people.
They run the treated arm alone. Exits with 1 if a knockdown is not 10 times as fast as gcm's, or recompiles.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle

import jax
import msprime
import networkx as nx
import numpy as np
import pandas as pd
from dowhy import gcm
from numpyro.infer.inspect import get_model_relations
from pgmpy.models import LinearGaussianBayesianNetwork

import causalworld as cw
from causalworld.core.experiments.kinds import CLAMP, EXPERIMENTS
from causalworld.core.world import plan_of

ROUNDS = 7
LEAST_SPEED_UP = 10
PEOPLE, VARIANTS = 54_000, 8_192


def cast_graph(world: cw.World) -> tuple[nx.DiGraph, pd.DataFrame]:
    """The scalar sites and the factors, less those that only hold noise."""
    people = world.sample(2_000).astype(float)
    people = people[[site for site in people if not site.endswith(".noise")]]
    graph = nx.DiGraph(get_model_relations(world.model)["sample_sample"]).reverse()
    for place, values in enumerate(world.draw(len(people))["factors"].T):
        people[f"factor_{place}"] = values.astype(float)
        graph.add_edges_from((f"factor_{place}", child) for child in list(graph["factors"]))
    return nx.DiGraph(graph.subgraph(people.columns)), people


def fitted_gcm(graph: nx.DiGraph, people: pd.DataFrame) -> gcm.StructuralCausalModel:
    model = gcm.StructuralCausalModel(graph.copy())
    for site, parents in graph.in_degree:
        linear = gcm.AdditiveNoiseModel(gcm.ml.create_linear_regressor())
        model.set_causal_mechanism(site, linear if parents else gcm.EmpiricalDistribution())
    gcm.config.disable_progress_bars()
    gcm.fit(model, people)
    return model


def fitted_pgmpy(graph: nx.DiGraph, people: pd.DataFrame) -> LinearGaussianBayesianNetwork:
    model = LinearGaussianBayesianNetwork(list(graph.edges))
    # pgmpy draws from the joint normal, so a site that merely copies another needs some noise of its own.
    model.fit(people[list(model)] + np.random.default_rng(0).normal(0, 0.01, (len(people), len(model))))
    return model


def msprime_genotypes() -> None:
    ancestry = msprime.sim_ancestry(
        PEOPLE, population_size=10_000, sequence_length=1.8e6, recombination_rate=1e-8, random_seed=1
    )
    mutated = msprime.sim_mutations(ancestry, rate=1e-8, random_seed=1, model="binary")
    dosages = np.empty((VARIANTS, PEOPLE), np.uint8)
    for row, variant in zip(dosages, mutated.variants(copy=False), strict=False):
        np.add(variant.genotypes[::2], variant.genotypes[1::2], out=row, casting="unsafe")
    if mutated.num_sites < VARIANTS:
        sys.exit(f"msprime made only {mutated.num_sites} variants")


@contextmanager
def timed(times: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    times[name] = time.perf_counter() - start


def seconds(jobs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median of each job, after one run to warm up. The jobs take turns."""
    taken: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(1 + rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            taken[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in taken.items()}


def main() -> int:
    model = cw.compose(cw.models.cardiac(drivers=3), *(trap() for trap in cw.traps.PAPER))
    set_up: dict[str, float] = {}
    with timed(set_up, "causalworld"):
        world = cw.World(model, seed=1)
        world.knockdown(world.truth.drivers[0].molecule)
    graph, people = cast_graph(world)
    with timed(set_up, "dowhy.gcm"):
        by_gcm = fitted_gcm(graph, people)
    with timed(set_up, "pgmpy"):
        by_pgmpy = fitted_pgmpy(graph, people)
    print(f"The cast's graph has {len(graph)} nodes and {graph.number_of_edges()} edges.\n")

    driver, trial = world.truth.drivers[0].molecule, EXPERIMENTS["knockdown"].people
    clamps = {driver + visit.suffix: CLAMP for visit in world.visits}
    events: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *timing, **details: events.append(event)
    )
    proteins = cycle(world.cast)
    knockdown = {
        "causalworld": lambda: world.knockdown(next(proteins)),
        "dowhy.gcm": partial(
            gcm.interventional_samples,
            by_gcm,
            dict.fromkeys(clamps, lambda _: CLAMP),
            num_samples_to_draw=trial,
        ),
        "pgmpy": partial(by_pgmpy.simulate, trial, do=clamps),
    }
    table = {
        "Setting up: compiling or fitting": set_up,
        "A knockdown in 800 people": seconds(knockdown, len(world.cast)),
    }
    compilations = sum(event.endswith("backend_compile_duration") for event in events)

    sampling = {
        "causalworld": partial(world.sample, PEOPLE),
        "dowhy.gcm": partial(gcm.draw_samples, by_gcm, PEOPLE),
        "pgmpy": partial(by_pgmpy.simulate, PEOPLE),
    }
    table["The cast in 54,000 people"] = seconds(sampling, ROUNDS)
    genome, ancestry = plan_of(world).layout.proteome.genome, world.draw(PEOPLE)["ancestry"]
    genotypes = {
        "causalworld": partial(genome.dosages, np.arange(VARIANTS), np.arange(PEOPLE), ancestry),
        "msprime": msprime_genotypes,
    }
    table["8,192 genotypes in 54,000 people"] = seconds(genotypes, 2)

    for job, times in table.items():
        ours = times["causalworld"]
        print(
            f"{job}: "
            + ", ".join(f"{name} {1000 * each:,.1f} ms ({each / ours:.1f} x)" for name, each in times.items())
        )
    print(f"Knockdowns of {len(world.cast)} proteins compiled {compilations} times.")
    times = table["A knockdown in 800 people"]
    return int(times["dowhy.gcm"] < LEAST_SPEED_UP * times["causalworld"] or compilations > 0)


if __name__ == "__main__":
    sys.exit(main())
