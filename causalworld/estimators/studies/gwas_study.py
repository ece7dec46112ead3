"""A study whose estimators get a region's summary statistics in place of people."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from causalworld.base.errors import InputError
from causalworld.base.output import new_path
from causalworld.base.progress import Progress, unreported
from causalworld.core.plan.ask import Ask
from causalworld.core.world import World
from causalworld.estimators import mr
from causalworld.estimators.estimate import Estimate
from causalworld.estimators.interface import Answer, read_answer
from causalworld.estimators.mr.gwas import Samples, ancestry_number
from causalworld.estimators.mr.pairs import Columns, write_ld, write_traits
from causalworld.estimators.studies import choices
from causalworld.estimators.studies.batches import fit_row, labels_of, world_of_variation
from causalworld.estimators.studies.grid import Variation, in_words, variations
from causalworld.estimators.studies.running import Cell, Fit, ReplicatedStudy
from causalworld.estimators.studies.stored import TRUTH, design_of, write_design
from causalworld.models.genetics.responses import ordinary_values

Method = Callable[[mr.SummaryStatistics], Answer]

_REPLICATES_IN_A_BATCH = 256
# A yes or no that has no stated probability changes for few people, so its truth may need more.
_ROUGH, _MORE_PEOPLE = 0.01, 2**22


def clumped_ivw(statistics: mr.SummaryStatistics) -> Estimate:
    return mr.ivw(statistics.clump())


def estimator(function: Any) -> Any:
    """Its name is in the message about an unknown one."""
    return function


@dataclass(frozen=True, kw_only=True)
class _GwasCell(Cell):
    outcome: str
    samples: Samples
    shown: Mapping[str, float | str]
    """The options that differ between cells."""

    @property
    def keys(self) -> dict[str, Any]:
        return super().keys | {"settings": in_words({**self.variation.settings, **self.shown}), **self.shown}


class _Question(NamedTuple):
    world: World
    protein: str
    outcome: str
    scale: str
    truth: dict[str, Any]


class GwasStudy(ReplicatedStudy):
    """Each trap is added to `model` in turn, and each estimator gets `world.gwas` of the protein that it asks about.

    The truth is the protein's slope on the outcome in that sample's ancestry, in log odds if the outcome is 0 or 1.

    Args:
        model: A biobank with dense regions, and any traps that every cell shares.
        samples: The options of `World.gwas`, such as `n_exposure`. Give a list for any to run each of its values.
        outcome: A site. An `Ask` among the traps names its own.
        estimators: "wald_ratio", "ivw" (after `clump`), or functions of `SummaryStatistics`. A dict gives them names.
        traps, replicates, seed, worlds, grid: As in `Study`.

    >>> import causalworld as cw
    >>> disease = cw.models.cardiac(haplotypes="simulated", regions={"count": 4}, drivers=1)
    >>> samples = {"n_exposure": 5_000, "n_outcome": 100_000, "cases": [2_000, 20_000]}
    >>> study = cw.estimators.GwasStudy(model=disease, samples=samples, outcome="prevalent", replicates=10)
    >>> study.run(workers=1)["cases"].unique().tolist()
    [2000, 20000]
    """

    model: choices.AnyModel
    samples: dict[str, Any]
    outcome: str = "liability"
    estimators: Annotated[
        dict[str, Method],
        choices.named(estimator, {"wald_ratio": mr.wald_ratio, "ivw": clumped_ivw}),
        Field(min_length=1, validate_default=True),
    ] = ("wald_ratio", "ivw")  # type: ignore[assignment]
    traps: choices.Traps = (None,)
    replicates: Annotated[int, Field(ge=1, le=choices.MOST_DATASETS)] = 200
    seed: Annotated[int, Field(ge=0)] = 0
    worlds: choices.Worlds = 1
    grid: choices.Grid | None = None

    def export(
        self, folder: str | Path, columns: Columns = "gwas-ssf", *, progress: Progress = unreported
    ) -> None:
        """Write every replicate's two files, for estimators in other languages. See `score_estimates`.

        `datasets.csv` has each one's number, and the paths of its `exposure`, `outcome` and `ld`.

        Args:
            folder: One that does not exist yet.
            columns: "gwas-ssf" or "regenie".
            progress: Called with the work done and its total.
        """
        datasets = [(cell, cohort) for cell in self._cells() for cohort in cell.cohorts]
        paths, truths = [], []
        with new_path(folder) as draft:
            write_design(draft, design_of(self) | {"estimators": {}})
            for number, (cell, cohort) in enumerate(datasets, 1):
                question, statistics = _draw(cell, cohort)
                (own := draft / "data" / str(number)).mkdir(parents=True)
                files = write_traits(statistics, own, columns)
                # Exact LD is the same for a world's replicates, and is far larger than the rest.
                if cell.samples.n_panel or not cohort % cell.replicates:
                    write_ld(statistics, ld := own / "ld.csv")
                paths.append([number, *(path.relative_to(draft).as_posix() for path in (*files, ld))])
                labels = labels_of(cell, cohort, None, False) | question.truth
                truths.append({"dataset": number, "scale": question.scale, **labels})
                progress(number, len(datasets))
            table = pd.DataFrame(paths, columns=["dataset", "exposure", "outcome", "ld"])
            table.to_csv(draft / "datasets.csv", index=False)
            (draft / TRUTH).write_text(json.dumps(truths), "utf-8")

    def _cells(self) -> list[Any]:
        lists = {name: list(each) for name, each in self.samples.items() if np.ndim(each)}
        if empty := [name for name, values in lists.items() if not values]:
            raise InputError(f"samples has no value for {empty[0]}")
        cells = []
        for variation in variations(self.model, self.traps, (), self.grid or {}):
            for point in product(*lists.values()):
                chosen = dict(zip(lists, point, strict=True))
                samples = Samples(**self.samples | chosen)
                # A column of results holds numbers or text, and never both.
                shown = {
                    name: getattr(samples, name)
                    if all(isinstance(each, Real) for each in values)
                    else str(chosen[name])
                    for name, values in lists.items()
                }
                sizes = samples.n_outcome, self.seed, self.worlds, self.replicates
                cells.append(_GwasCell(variation, *sizes, outcome=self.outcome, samples=samples, shown=shown))
        return cells

    def _fit(self) -> Fit:
        return partial(_fit_replicates, self.estimators)

    def _batch_size(self, cell: Cell) -> int:
        return min(self.replicates, _REPLICATES_IN_A_BATCH)


def _fit_replicates(estimators: Mapping[str, Method], cell: Any, cohorts: range) -> pd.DataFrame:
    rows = []
    for cohort in cohorts:
        question, statistics = _draw(cell, cohort)
        labels = labels_of(cell, cohort, None, False) | question.truth
        for name, method in estimators.items():
            try:
                fit = read_answer(method(statistics))
            except Exception as error:
                fit = Estimate(status="failed", message=f"{type(error).__name__}: {error}")
            rows.append(fit_row(name, labels, fit))
    return pd.DataFrame(rows)


def _draw(cell: _GwasCell, cohort: int) -> tuple[_Question, mr.SummaryStatistics]:
    world, replicate = divmod(cohort, cell.replicates)
    asked = _question(cell.variation, cell.seed_of(world), cell.outcome, cell.samples.ancestry_outcome)
    return asked, asked.world.gwas(asked.protein, asked.outcome, seed=replicate, **dict(cell.samples))


@lru_cache(maxsize=8)
def _question(variation: Variation, seed: int, outcome: str, ancestry: int | str) -> _Question:
    world, trap = world_of_variation(variation, seed), variation.trap
    ancestry = ancestry_number(world, ancestry)
    label = trap.label if trap else None
    asked = next((each for each in world.questions if each.trap == label), None)
    if asked is None or asked.exposure not in world.proteins:
        raise InputError(f"{label or 'a model with no driver'} asks about no protein; give an Ask that does")
    if isinstance(trap, Ask):
        outcome = asked.outcome
    is_binary = np.isin(ordinary_values(world, ancestry, outcome), (0, 1)).all()
    scale: dict[str, Any] = {"scale": "log_odds"} if is_binary else {}
    if isinstance(trap, Ask) and trap != Ask(asked.exposure, outcome, name=trap.name, **scale):
        raise InputError(
            f"summary statistics do not answer {label}; ask for a plain slope, "
            'with scale="log_odds" if the outcome is 0 or 1'
        )
    question = Ask(asked.exposure, outcome, among={"ancestry": ancestry}, **scale)
    effect = world.effect(question)
    if is_binary and effect.mcse > _ROUGH * abs(effect.value):
        effect = world.effect(question, people=_MORE_PEOPLE)
    truth = {
        "estimand": effect.estimand,
        "truth": effect.value,
        "truth_mcse": effect.mcse,
        "on_target": True,
        "hypothesis": world.truth.colocalisation[asked.exposure].get(outcome),
    }
    return _Question(world, asked.exposure, outcome, scale.get("scale", "mean"), truth)
