"""Puts a cell's question to the estimators, in a range of its cohorts."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalworld.base.arrays import Array
from causalworld.core.batches.stack import differs_only_by_parameters
from causalworld.core.compiling import has_accelerator
from causalworld.core.plan.ask import Ask
from causalworld.core.plan.trap import VANISHING
from causalworld.core.world import World, plan_of, simulator_of
from causalworld.estimators.batch import Batch
from causalworld.estimators.catalogue import BUILT_IN
from causalworld.estimators.data import Data
from causalworld.estimators.estimate import FIGURES, Estimate, Estimates
from causalworld.estimators.interface import BatchFitter, Estimator, is_aimed, roles_read
from causalworld.estimators.polygenic import Polygenic
from causalworld.estimators.studies.biobank_scenario import BiobankScenario
from causalworld.estimators.studies.cohorts import CellWorlds, Cohorts
from causalworld.estimators.studies.grid import Variation, in_words, world_of
from causalworld.estimators.studies.learners import SCORES, scored
from causalworld.estimators.studies.running import Cell
from causalworld.estimators.studies.scenario import Among, Scenario
from causalworld.estimators.studies.truths import Estimand
from causalworld.models.biobank import Biobank
from causalworld.models.own.own_model import OwnModel

# With this many people in a cell, code that is slow to compile pays.
_WORTH_OPTIMISING = 2_000_000
# With this many worlds it pays for their calibration too, if their program recurs among the first few.
_MANY_WORLDS, _FIRST_WORLDS = 256, 16
_NOT_ON_ITS_SCALE = Estimate.not_applicable("the model has no follow-up, or the question is about a mean")


def scenario_of(cell: Cell, world: int, among: Among | None) -> Scenario:
    """The first world's serves them all, if they are known to have the same sites."""
    is_long = cell.participants * len(cell.cohorts) >= _WORTH_OPTIMISING
    if cell.worlds > 1 and has_one_structure(cell.variation):
        return _scenario(cell.variation, cell.seed, among, True, False, cell.participants * cell.replicates)
    first = tuple(map(cell.seed_of, range(_FIRST_WORLDS * (is_long and cell.worlds >= _MANY_WORLDS))))
    return _scenario(cell.variation, cell.seed_of(world), among, is_long, cell.worlds == 1, None, first)


@lru_cache(maxsize=8)
def has_one_structure(variation: Variation) -> bool:
    """Proteins are cast by the seed, and a user's trap may plant by it too."""
    disease, traps = variation.model.disease, (*variation.model.traps, *filter(None, [variation.trap]))
    if not isinstance(disease, OwnModel) or disease.roles:
        return False
    are_known = all(type(trap) in (Ask, Polygenic) for trap in traps)
    return are_known or differs_only_by_parameters(plan_of(world_of_variation(variation, 0)))


@lru_cache(maxsize=8)
def _scenario(
    variation: Variation,
    seed: int,
    among: Among | None,
    is_long: bool,
    is_only_world: bool,
    people: int | None,
    first_of_many: tuple[int, ...] = (),
) -> Scenario:
    """Kept between tasks, since a world is calibrated and its truth measured."""
    world, trap = partial(world_of_variation, variation), variation.trap.label if variation.trap else None
    kind = BiobankScenario if isinstance(variation.model.disease, Biobank) else Scenario
    own = world(seed)
    is_common = bool(first_of_many) and _programs(variation, first_of_many)[_program_of(own)] > 1
    worlds = CellWorlds(
        own, world, people=people, is_long=is_long, is_only_world=is_only_world, is_common=is_common
    )
    return kind(worlds, trap, among)


@lru_cache(maxsize=8)
def _programs(variation: Variation, seeds: tuple[int, ...]) -> Counter[Hashable]:
    return Counter(_program_of(world_of_variation(variation, seed)) for seed in seeds)


def _program_of(world: World) -> Hashable:
    return simulator_of(world).runner.program.identity


def world_of_variation(variation: Variation, seed: int) -> World:
    model, trap = variation.model, variation.trap
    return world_of(model, seed, trap.replace(strength=VANISHING) if trap and not trap.strength else trap)


def cohorts_of(cell: Cell, numbers: range, together: tuple[int, ...] = ()) -> Cohorts:
    worlds, replicates = np.divmod(np.arange(numbers.start, numbers.stop), cell.replicates)
    return Cohorts(cell.participants, list(map(cell.seed_of, worlds.tolist())), replicates, together)


def labels_of(cell: Cell, cohort: int, dose: float | None, oracle: bool) -> dict[str, Any]:
    world, replicate = divmod(cohort, cell.replicates)
    labels = cell.keys | {"world": world, "replicate": replicate, "oracle": oracle}
    if dose is None:
        return labels
    return labels | {"settings": in_words({**cell.variation.settings, "dose": dose}), "dose": dose}


class _Fits(NamedTuple):
    """One batch's. Each array has a row for each cohort and, within that, for each of the labels."""

    labels: list[dict[str, Any]]
    cohorts: range
    numbers: Array
    words: Array
    checksum: Any


def fit_cohorts(
    fitters: Mapping[str, BatchFitter], among: Among | None, cell: Cell, cohorts: range
) -> pd.DataFrame:
    """A row for each cohort and estimator, and on a curve for each dose."""
    begun = (
        _begin(fitters, cell, *each, each[1].start == cohorts.start)
        for each in _batches(cell, cohorts, among)
    )
    # By looking one ahead, each batch is fitted while the next is being drawn.
    batches = [finish() for finish, _ in pairwise(chain[Any](begun, [None]))]
    fits = _table(batches, cell.replicates)
    fits.attrs["checksum"] = batches[0].checksum
    return fits


def _table(batches: Sequence[_Fits], replicates: int) -> pd.DataFrame:
    labels: list[dict[str, Any]] = []
    places, cohorts = [], []
    for batch in batches:
        places.append(len(labels) + np.tile(range(len(batch.labels)), len(batch.cohorts)))
        cohorts.append(np.repeat(batch.cohorts, len(batch.labels)))
        labels += batch.labels
    columns = dict(pd.DataFrame(labels).take(np.concatenate(places)).reset_index(drop=True).items())
    columns["world"], columns["replicate"] = np.divmod(np.concatenate(cohorts), replicates)
    numbers, words = (
        np.vstack([each.numbers for each in batches]),
        np.vstack([each.words for each in batches]),
    )
    # Only effects given covariates have scores.
    names = *("truth", "truth_mcse", *FIGURES, *SCORES)[: numbers.shape[1]], "status", "message"
    return pd.DataFrame(columns | dict(zip(names, [*numbers.T, *words.T], strict=True)))


def _batches(cell: Cell, cohorts: range, among: Among | None) -> Iterator[tuple[Scenario, range, Cohorts]]:
    while cohorts:
        world, replicate = divmod(cohorts.start, cell.replicates)
        scenario = scenario_of(cell, world, among)
        some = cohorts[: scenario.worlds.together * cell.replicates - replicate]
        together = tuple(map(cell.seed_of, range(world, some[-1] // cell.replicates + 1)))
        for first in range(0, len(some), size := scenario.cohorts_at_once(cell.participants)):
            yield scenario, some[first : first + size], cohorts_of(cell, some[first : first + size], together)
        cohorts = cohorts[len(some) :]


def _begin(
    fitters: Mapping[str, BatchFitter],
    cell: Cell,
    scenario: Scenario,
    numbers: range,
    cohorts: Cohorts,
    is_first: bool,
) -> Callable[[], _Fits]:
    """Start to draw one batch. Call the result to fit it."""
    estimators = [each.estimator for each in fitters.values()]
    if not any(each.oracle for each in estimators) and all(each in BUILT_IN.values() for each in estimators):
        scenario.require_outcome()
    scales = scenario.scales
    # The cohorts first, so that they are compiled and drawn while the truths are.
    begun = {
        oracle: scenario.begin(
            cohorts, oracle, roles_read(*(each for each in estimators if each.oracle == oracle))
        )
        for oracle in sorted({each.oracle for each in estimators})
    }
    aims = dict.fromkeys((each.scale, each.oracle) for each in estimators if each.scale in scales)
    estimands = {aim: scenario.estimands(cohorts, *aim) for aim in aims}

    def finish() -> _Fits:
        views = {oracle: wait() for oracle, wait in begun.items()}
        asked = [(dose, name) for dose in scenario.doses for name in fitters]
        parts: dict[tuple[float | None, str], list[Estimates]] = {key: [] for key in asked}
        is_whole = any(each.jax for each in estimators) and has_accelerator()
        for oracle, batch in views.items():
            own = [
                (dose, name)
                for dose, name in asked
                if fitters[name].estimator.scale in scales and fitters[name].estimator.oracle == oracle
            ]
            # Every estimator has its turn at a part while that is in the processor's cache.
            for part in [batch] if is_whole else batch.parts():
                for dose, name in own:
                    parts[dose, name].append(fitters[name](scenario.at(dose, part)))
        labels, figures, words = [], [], []
        effects_given = cache(partial(scenario.effects_given, cohorts))
        for (dose, name), found in parts.items():
            estimator = fitters[name].estimator
            estimand = (
                estimands[estimator.scale, estimator.oracle][dose]
                if found
                else Estimand("none", *np.full((2, len(numbers)), np.nan))
            )
            fits = Estimates.joined(found) if found else Estimates.of([_NOT_ON_ITS_SCALE] * len(numbers))
            label = {
                "estimator": name,
                **labels_of(cell, 0, dose, estimator.oracle),
                "estimand": estimand.estimand,
            }
            on_target = _is_on_target(estimator, scenario, views[estimator.oracle].roles)
            labels.append(label | {"truth": np.nan, "truth_mcse": np.nan, "on_target": on_target})
            scores: Any = np.empty((len(numbers), 0))
            if scenario.question.given:
                categories = views[estimator.oracle].categories
                truths = enumerate(effects_given(estimator.oracle))
                judged, scores = zip(
                    *(scored(fits[row], each, categories) for row, each in truths), strict=True
                )
                fits = Estimates.of(judged)
            values, texts = fits.columns()
            figures.append(np.column_stack([estimand.truth, estimand.truth_mcse, values, scores]))
            words.append(texts)
        checksum = list(map(_checksum, views.values())) if is_first else None
        by_cohort = (
            np.stack(each, axis=1).reshape(len(numbers) * len(labels), -1) for each in (figures, words)
        )
        return _Fits(labels, numbers, next(by_cohort), next(by_cohort), checksum)

    return finish


def _checksum(batch: Batch) -> Any:
    """Of its first cohort."""
    roles = batch.roles
    return np.nansum(
        np.abs(batch.cohorts(slice(1)).numbers([roles.exposure, roles.outcome])[0]), axis=0
    ).tolist()


def _is_on_target(estimator: Estimator, scenario: Scenario, data: Data) -> bool:
    """An estimator for subgroups takes membership as fixed before the exposure."""
    return is_aimed(estimator, data) and not (
        "subgroup" in estimator.answers and scenario.subgroup_follows_exposure
    )


def fit_row(estimator: str, question: Mapping[str, Any], fit: Estimate) -> dict[str, Any]:
    figures = {name: value for name, value in vars(fit).items() if name not in ("details", "effects")}
    return {"estimator": estimator, **question, **figures}
