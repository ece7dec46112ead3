"""Estimators by traps by strengths by sample sizes by replicates."""

from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self
from uuid import uuid4

import pandas as pd
from pydantic import BeforeValidator, Field, InstanceOf, model_validator

from causalworld.core.errors import InputError, unknown
from causalworld.core.model import Disease, Model
from causalworld.core.output import new_path
from causalworld.core.progress import Progress, unreported
from causalworld.core.settings import Settings
from causalworld.core.trap import Trap
from causalworld.core.world import World
from causalworld.estimators.extras import latent_confounder, require_torch
from causalworld.estimators.interface import Data, Estimator, is_ours
from causalworld.estimators.pool import run_tasks
from causalworld.estimators.studies import outside
from causalworld.estimators.studies.batches import Batch, Cell, fit_batch, stride
from causalworld.estimators.studies.choices import (
    DEFAULT_MODEL,
    listed_traps,
    named_estimators,
    refuse_repeats,
    several,
    studied_model,
)
from causalworld.estimators.studies.edits import digest
from causalworld.estimators.studies.scenario import Among
from causalworld.estimators.studies.stored import Journal, write_design
from causalworld.estimators.studies.summary import summarise
from causalworld.estimators.studies.truth import FIRST_RESERVED_PERSON

DEFAULT_ESTIMATORS = ("association", "covariate_adjustment", "wald_ratio")

_PEOPLE_IN_A_BATCH = 250_000
_MOST_REPLICATES_IN_A_BATCH = 25


class Study(Settings):
    """Each trap is added to `model` in turn, and its question is put to each estimator.

    An estimator is a built-in name, a function of `Data` or an `Estimator`; a dict gives them names. A trap is
    an id, a `Trap`, "all", or "none" for the question about the model's strongest driver. `among` says who has
    the outcome, in place of the question. With `oracle`, every estimator is one.
    """

    model: Annotated[InstanceOf[Model], BeforeValidator(studied_model)] = DEFAULT_MODEL
    estimators: Annotated[
        dict[str, InstanceOf[Estimator]],
        BeforeValidator(named_estimators),
        Field(min_length=1, validate_default=True),
    ] = DEFAULT_ESTIMATORS  # type: ignore[assignment]
    traps: Annotated[
        tuple[InstanceOf[Trap] | None, ...], BeforeValidator(listed_traps), Field(min_length=1)
    ] = (None,)
    strengths: Annotated[tuple[float, ...], BeforeValidator(several)] = ()
    participants: Annotated[
        tuple[Annotated[int, Field(ge=100, le=1_000_000)], ...],
        BeforeValidator(several),
        Field(min_length=1),
    ] = (10_000,)
    replicates: Annotated[int, Field(ge=2, le=100_000)] = 200
    seed: Annotated[int, Field(ge=0)] = 0
    among: Among | None = None
    oracle: bool = False

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.replicates * stride(max(self.participants)) > FIRST_RESERVED_PERSON:
            raise InputError(f"replicates times participants may be at most {FIRST_RESERVED_PERSON:,}")
        refuse_repeats("cell", [tuple(cell.keys.values()) for cell in self._cells()])
        if any(estimator.function is latent_confounder for estimator in self.estimators.values()):
            require_torch("latent_confounder")
        return self

    def run(
        self,
        journal: str | Path | None = None,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: Progress = unreported,
    ) -> pd.DataFrame:
        """The summary of `fits`."""
        return summarise(self.fits(journal, workers=workers, scheduler=scheduler, progress=progress))

    def fits(
        self,
        journal: str | Path | None = None,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: Progress = unreported,
    ) -> pd.DataFrame:
        """A row for each fit. Given a `journal` folder, a study that was killed goes on from where it was."""
        batches = self._batches()
        kept = None if journal is None else Journal(journal, design_of(self))
        done = {batch.name: fits for batch in batches if kept and (fits := kept.read(batch.name)) is not None}
        estimators = {
            name: replace(each, oracle=each.oracle or self.oracle) for name, each in self.estimators.items()
        }
        left = [batch for batch in batches if batch.name not in done]
        progress(len(done), len(batches))
        finished = run_tasks(partial(fit_batch, estimators), left, workers=workers, scheduler=scheduler)
        try:
            for batch, fits in finished:
                if kept:
                    kept.write(batch.name, fits)
                done[batch.name] = fits
                progress(len(done), len(batches))
        except InputError:
            if kept:
                kept.give_way()
            raise
        return pd.concat([done[batch.name] for batch in batches], ignore_index=True)

    def world(self, trap: str | None = None, *, strength: float | None = None) -> World:
        """The world of the first cell with this trap and strength."""
        return self._cell(trap=trap, strength=strength).scenario.world

    def data(
        self,
        trap: str | None = None,
        *,
        strength: float | None = None,
        participants: int | None = None,
        replicate: int = 0,
    ) -> Data:
        """What an estimator gets in the first cell that has what is asked for: for trying one out."""
        if replicate not in range(self.replicates):
            raise InputError(f"replicates run from 0 to {self.replicates - 1}, and {replicate!r} is not one")
        cell = self._cell(trap=trap, strength=strength, participants=participants)
        # A copy shares no arrays, so its table may be changed.
        return replace(cell.data(replicate, oracle=self.oracle))

    def export(self, folder: str | Path, *, proteome: bool = False, progress: Progress = unreported) -> None:
        """Write every replicate as a CSV file, for estimators in other languages. See `score_estimates`.

        The other proteins and the components, which make a file ten times as large, come with `proteome`.
        """
        datasets = list(product(self._cells(), range(self.replicates)))
        with new_path(folder) as draft:
            write_design(draft, design_of(self) | {"estimators": {}})
            outside.write_datasets(draft, datasets, oracle=self.oracle, proteome=proteome, progress=progress)

    def _cell(self, **wanted: Any) -> Cell:
        cells = self._cells()
        for key, value in wanted.items():
            known = dict.fromkeys(str(cell.keys[key]) for cell in cells)
            if not (cells := [cell for cell in cells if value in (None, cell.keys[key])]):
                raise unknown(key, value, known)
        return cells[0]

    def _cells(self) -> list[Cell]:
        traps: list[Trap | None] = []
        for trap in self.traps:
            traps += (
                [trap.replace(strength=each) for each in self.strengths]
                if trap and self.strengths
                else [trap]
            )
        parts: list[Disease | Trap] = [self.model.disease, *self.model.traps, *filter(None, traps)]
        code = [*parts, *(setting for part in parts for _, setting in part if callable(setting))]
        occasion = None if all(map(is_ours, code)) else uuid4().hex
        return [
            Cell(self.model, self.seed, self.among, *each, self.replicates, occasion)
            for each in product(traps, self.participants)
        ]

    def _batches(self) -> list[Batch]:
        batches = []
        for number, cell in enumerate(self._cells()):
            size = min(_MOST_REPLICATES_IN_A_BATCH, max(1, _PEOPLE_IN_A_BATCH // cell.participants))
            for first in range(0, self.replicates, size):
                batches.append(
                    Batch(
                        f"cell{number:04d}-from{first:05d}",
                        cell,
                        range(self.replicates)[first : first + size],
                    )
                )
        return batches


def design_of(study: Study) -> dict[str, Any]:
    """All that the results depend on, as JSON."""
    return {
        "estimators": {name: digest(estimator) for name, estimator in study.estimators.items()},
        "model": [_settings(study.model.disease), *map(_settings, study.model.traps)],
        "traps": [trap and _settings(trap) for trap in study.traps],
        **study.model_dump(mode="json", exclude={"estimators", "model", "traps"}),
    }


def _settings(part: Disease | Trap) -> dict[str, Any]:
    return {"id": part.id, "code": digest(part), **part.model_dump(mode="json")}
