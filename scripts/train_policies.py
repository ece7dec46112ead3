"""Train the learned policies on fresh worlds of a tier, and write their weights into the package.

    python scripts/train_policies.py FOLDER [--rounds 10] [--full-size 40]
    python scripts/train_policies.py FOLDER --tier network --rounds 3

FOLDER keeps what was read from each world, so that a second run only fits. It is a cache of pickles: use your own.
Run this again whenever the features change, and then `timings/tiers.py --suites TIER`.
"""

import argparse
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpyro.optim import Adam
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from causalworld import World
from causalworld.benchmark.policies import learner
from causalworld.benchmark.policies.effects.features import Evidence
from causalworld.benchmark.policies.effects.instruments import EFFECTS
from causalworld.benchmark.policies.effects.learned import HEADS, WEIGHTS, logits_of
from causalworld.benchmark.policies.effects.summary import Study
from causalworld.benchmark.policies.features import Features, ReleaseFeatures
from causalworld.benchmark.rubric.probabilistic import credits
from causalworld.core.experiments.kinds import CLAMP
from causalworld.formats.recipe import Recipe
from causalworld.formats.sealed import AnswerKey
from causalworld.models.network.experiments import EFFICIENCY, cell_slopes
from causalworld.recipes import build, frontier, network

# The worlds of one round, by difficulty. A smaller proteome shows as many drivers for a third of the time.
ROUND = [(1, {})] * 2 + [(2, {})] * 2 + [(3, {})] * 2 + [(4, {})]
ROUND += [(5, {"proteins": 900, "variants": 2_560})] * 2 + [(5, {})]
FULL_SIZE = len(ROUND) - 1
FIRST_SEED = 1_000_000
NETWORKS, WIDTHS = 5, (48, 24)
# The many proteins that are less likely than this to have a role are never claimed, and do not set the confidence.
LEAST_CALIBRATED = 0.005

# With 16,000 people, size 3 shows its effects about as clearly as size 4, for a third of the time for each.
QUICK = network(3).replace(participants=16_000)
NETWORK_ROUND = [network(4), *[QUICK] * 3, *map(network, (3, 2, 2, 1, 1)), *[QUICK] * 9]


class Schedule(NamedTuple):
    steps: int
    batch: int
    decay: float


FOR_ROLES, FOR_EFFECTS = Schedule(2_000, 1_024, 0.004), Schedule(1_000, 512, 0.01)


class Example(NamedTuple):
    number: int
    recipe: Recipe
    features: dict[str, Features]
    key: AnswerKey
    sizes: pd.DataFrame


def recipe_of(number: int) -> Recipe:
    rng = np.random.RandomState(number)
    difficulty, size = ROUND[number % len(ROUND)]
    disease, messy = str(rng.choice(["cardiac", "kidney"], p=[0.6, 0.4])), bool(rng.random_sample() < 0.4)
    return frontier(difficulty, Recipe(seed=FIRST_SEED + number, disease=disease, messy=messy, model=size))


def read_once(recipe: Recipe, file: Path, read: Callable[[World, Path], Any]) -> Any:
    if not file.exists():
        world = build(recipe)
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "world"
            world.save(path, **recipe.presentation)
            file.write_bytes(pickle.dumps(read(world, path)))
    return pickle.loads(file.read_bytes())


def example_of(number: int, folder: Path) -> Example:
    def read(world: World, path: Path) -> Any:
        features_of = ReleaseFeatures(path)
        features = {"learned": features_of.causal, "shortcut": features_of.naive}
        return recipe, features, AnswerKey.read(path), sizes_of(world)

    recipe = recipe_of(number)
    return Example(number, *read_once(recipe, folder / f"{number}.pickle", read))


def sizes_of(world: World) -> pd.DataFrame:
    """How far clamping each driver moves the liability."""
    sites = [visit["liability"] for visit in world.visits]

    def means(arm: World) -> Any:
        return np.mean([*arm.draw(1_024, sites=sites).values()], axis=1)

    drivers = [driver.molecule for driver in world.truth.drivers]
    shifts = [means(world.do({driver: CLAMP})) - means(world) for driver in drivers]
    return pd.DataFrame(shifts, drivers, learner.VISITS).abs().clip(0.01)


def labels_of(example: Example, policy: str) -> dict[str, Any]:
    truth, features, suspects = example.key.manifest, example.features[policy], example.key.suspects or {}
    proteins, sizes = features.signed.index, example.sizes.copy()
    roles = {
        driver.molecule: driver.direction
        for driver in truth.drivers
        if driver.molecule not in map(features.parent.get, driver.through)
    } | dict.fromkeys(truth.surrogates, "surrogate")
    for pair in truth.pairs:
        roles[pair.causal] = roles[pair.partner] = f"pair to {roles[pair.causal]}"
        sizes.loc[pair.partner] = sizes.loc[pair.causal]
    main = {protein: mechanisms[0] for protein, mechanisms in suspects.items()}
    stakes = credits(suspects, main) or {}
    return {
        "role": [learner.ROLES.index(roles.get(each, "none")) for each in proteins],
        "mechanism": [learner.MECHANISMS.index(main.get(each, "no suspect")) for each in proteins],
        # The rubric pays for each mechanism alike, however few suspects it has.
        "stake": [stakes[each] * len(stakes) if each in stakes else 0.1 for each in proteins],
        "log_size": np.log(sizes.reindex(proteins, fill_value=1.0)),
        "has_size": proteins.isin(sizes.index.intersection(list(roles))),
    }


def fit(examples: list[Example], policy: str, seed: int) -> learner.Weights:
    rows = []
    for example in examples:
        signed, plain = learner.inputs_of(example.features[policy])
        rows.append({"signed": signed, "plain": plain, **labels_of(example, policy)})
    data = {name: np.concatenate([each[name] for each in rows]) for name in rows[0]}

    def errors(weights: Any, batch: Any) -> Any:
        roles, mechanisms, log_sizes = learner.outputs(weights, batch["signed"], batch["plain"])
        return (
            _surprise(roles, batch["role"])
            + 0.3 * batch["stake"] * _surprise(mechanisms, batch["mechanism"])
            + 0.5 * batch["has_size"] * jnp.square(log_sizes - batch["log_size"]).sum(axis=1)
        )

    # Few proteins have a role, so those are drawn more often, and weighed less.
    shares = np.where((data["role"] > 0) | (data["mechanism"] > 0), 4.0, 1.0)
    shares /= shares.sum()
    data["weight"] = 1 / shares / np.count_nonzero(data["role"])
    return descend(data, errors, learner.ROLE_HEADS, shares, seed, FOR_ROLES)


def descend(
    data: dict[str, Any],
    errors: Callable[[Any, Any], Any],
    heads: learner.Heads,
    shares: Any,
    seed: int,
    schedule: Schedule,
) -> learner.Weights:
    """One network that lowers the mean of `errors` times `data["weight"]`, over rows drawn in these `shares`."""
    data, (steps, batch_size, decay) = {name: jnp.asarray(each) for name, each in data.items()}, schedule
    scales = {
        "signed_scale": jnp.sqrt(jnp.square(data["signed"]).mean(axis=0)) + 1e-3,
        "plain_mean": data["plain"].mean(axis=0),
        "plain_scale": data["plain"].std(axis=0) + 1e-3,
    }

    def loss(weights: Any, batch: Any) -> Any:
        size = sum(jnp.square(each).sum() for each in weights.values() if each.ndim == 2)
        return (errors(weights | scales, batch) * batch["weight"]).mean() + decay * size

    rng = np.random.RandomState(seed)
    optimiser = Adam(lambda step: 0.01 * (1 - step / steps))

    def step(state: Any, picks: Any) -> tuple[Any, None]:
        batch = {name: values[picks] for name, values in data.items()}
        return optimiser.update(jax.grad(loss)(optimiser.get_params(state), batch), state), None

    sizes = data["signed"].shape[1], data["plain"].shape[1], sum(map(len, heads))
    start = optimiser.init(_first_weights(*sizes, rng))
    state, _ = jax.lax.scan(step, start, rng.choice(len(shares), (steps, batch_size), p=shares))
    return {name: np.asarray(values) for name, values in (optimiser.get_params(state) | scales).items()}


def trained(examples: list[Example], policy: str) -> list[learner.Weights]:
    """Each network leaves out some worlds. The full-size ones among those then set the confidence of all."""
    parts = [each.number // len(ROUND) % NETWORKS for each in examples]
    networks = [
        fit([each for each, part in zip(examples, parts, strict=True) if part != left_out], policy, left_out)
        for left_out in range(NETWORKS)
    ]
    unseen, roles = [], []
    for each, part in zip(examples, parts, strict=True):
        if each.number % len(ROUND) == FULL_SIZE:
            unseen.append(learner.outputs(networks[part], *learner.inputs_of(each.features[policy]))[0])
            roles.append(labels_of(each, policy)["role"])
    sharpness, offsets = _calibration(np.concatenate(unseen), np.concatenate(roles))
    others = len(learner.OUTPUTS) - len(learner.ROLES)
    factors = np.r_[np.full(len(learner.ROLES), sharpness), np.ones(others)]
    shifts = np.r_[offsets, np.zeros(others)] / 2  # `outputs` adds two passes
    return [
        {**each, "out": each["out"] * factors, "out_bias": each["out_bias"] * factors + shifts}
        for each in networks
    ]


def _calibration(logits: Any, roles: Any) -> tuple[float, Any]:
    """The factor on the roles' logits, and what to add to each, that make the true roles likeliest."""
    claimable = softmax(logits, axis=1)[:, 0] < 1 - LEAST_CALIBRATED
    logits, roles = logits[claimable], roles[claimable]

    def surprise(figures: Any) -> float:
        chances = log_softmax(figures[0] * logits.astype(float) + figures[1:], axis=1)
        return float(-chances[np.arange(len(roles)), roles].sum())

    best = minimize(surprise, np.r_[1, np.zeros(len(learner.ROLES))]).x
    return best[0], best[1:]


def _surprise(logits: Any, labels: Any) -> Any:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1)[:, 0]


def _first_weights(signed: int, plain: int, last: int, rng: np.random.RandomState) -> dict[str, Any]:
    first, second = WIDTHS
    shapes = {
        "signed": (signed, first),
        "plain": (plain, first),
        "hidden": (first, second),
        "out": (second, last),
    }
    matrices = {name: rng.standard_normal(shape) / np.sqrt(2 * shape[0]) for name, shape in shapes.items()}
    return matrices | {"bias": np.zeros(first), "hidden_bias": np.zeros(second), "out_bias": np.zeros(last)}


class NetworkExample(NamedTuple):
    number: int
    evidence: Evidence
    effects: pd.DataFrame
    in_cells: Any

    @property
    def labels(self) -> Any:
        return self.effects[["heart", "kidney"]].to_numpy().T.ravel() / self.evidence.unit


def network_example_of(number: int, folder: Path) -> NetworkExample:
    def read(world: World, path: Path) -> Any:
        effects = pd.DataFrame(dict(world.truth.effects), world.proteins).fillna(0)
        return Study(path).summary()._replace(phenotypes={}), effects, cell_slopes(world)

    recipe = NETWORK_ROUND[number % len(NETWORK_ROUND)].replace(seed=FIRST_SEED + number)
    summary, *truth = read_once(recipe, folder / f"network-{number}.pickle", read)
    return NetworkExample(number, Evidence(summary), *truth)


def fit_effects(examples: list[NetworkExample], seed: int) -> learner.Weights:
    """A true effect is shared between its two nearest values, which keeps its mean."""
    rows = []
    for example in examples:
        features = example.evidence.features
        signed, plain = learner.inputs_of(features)
        rows.append(
            {"signed": signed, "plain": plain, "by_variants": features.by_variants, "effect": example.labels}
        )
    data = {name: np.concatenate([each[name] for each in rows]) for name in rows[0]}
    data["label"] = np.transpose([np.interp(data["effect"], EFFECTS, each) for each in np.eye(len(EFFECTS))])

    def errors(weights: Any, batch: Any) -> Any:
        logs = jax.nn.log_softmax(logits_of(weights, batch["signed"], batch["plain"], batch["by_variants"]))
        return -(batch["label"] * logs).sum(axis=1) + jnp.square(jnp.exp(logs) @ EFFECTS - batch["effect"])

    # Causes, and proteins with a strong association, are drawn more often.
    shares = 1 + 12 * np.square(data["effect"]).clip(max=4) ** 0.75 + 2 * data["signed"][:, 0] ** 2
    shares /= shares.sum()
    data["weight"] = 1 / shares / np.square(data["effect"]).sum()
    return descend(data, errors, HEADS, shares, seed, FOR_EFFECTS)


def ratios_of(examples: list[NetworkExample]) -> Any:
    """How screens read large effects, on average."""
    results = np.concatenate([-np.mean(EFFICIENCY) * each.in_cells.ravel() for each in examples])
    sizes = np.concatenate([each.labels * each.evidence.unit for each in examples])
    large = np.abs(np.concatenate([each.labels for each in examples])) > 1.2
    return np.quantile(results[large] / sizes[large], (np.arange(8) + 0.5) / 8)


def trained_on_effects(examples: list[NetworkExample]) -> list[learner.Weights]:
    """Each network leaves out some worlds."""
    return [
        {
            **fit_effects([each for each in examples if each.number % NETWORKS != left_out], left_out),
            "ratios": ratios_of(examples),
        }
        for left_out in range(NETWORKS)
    ]


def write(policy: str, networks: list[learner.Weights]) -> None:
    stacked = {name: np.array([each[name] for each in networks], np.float16) for name in networks[0]}
    np.savez_compressed(learner.weights_file(policy), **stacked)
    print(f"wrote {learner.weights_file(policy)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tier", choices=("frontier", "network"), default="frontier")
    parser.add_argument("--rounds", type=int, default=10, help="each has worlds of every size")
    parser.add_argument(
        "--full-size", type=int, default=40, help="frontier rounds whose full-size world is used"
    )
    options = parser.parse_args()
    if options.tier == "frontier" and options.rounds < NETWORKS:
        parser.error(f"--rounds must be at least {NETWORKS}, since each network leaves some out")
    options.folder.mkdir(parents=True, exist_ok=True)
    if options.tier == "network":
        worlds = [
            network_example_of(each, options.folder) for each in range(options.rounds * len(NETWORK_ROUND))
        ]
        write(WEIGHTS, trained_on_effects(worlds))
        return
    numbers = {
        *range(options.rounds * len(ROUND)),
        *range(FULL_SIZE, options.full_size * len(ROUND), len(ROUND)),
    }
    examples = [example_of(number, options.folder) for number in sorted(numbers)]
    for policy in examples[0].features:
        write(policy, trained(examples, policy))


if __name__ == "__main__":
    main()
