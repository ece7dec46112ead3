"""Estimators by traps by settings by sample sizes, over worlds and replicates."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, InstanceOf, model_validator

from causalworld.base.errors import InputError, unknown
from causalworld.base.output import new_path
from causalworld.base.progress import Progress, unreported
from causalworld.core.truth.effects import FIRST_RESERVED_PERSON
from causalworld.core.world import World
from causalworld.estimators.catalogue import BUILT_IN
from causalworld.estimators.data import OPTIONAL_ROLES, Data
from causalworld.estimators.extras import latent_confounder, require_torch
from causalworld.estimators.interface import BatchFitter, Estimator, fits_batches
from causalworld.estimators.studies import choices
from causalworld.estimators.studies.batches import cohorts_of, fit_cohorts, has_one_structure, scenario_of
from causalworld.estimators.studies.cohorts import stride
from causalworld.estimators.studies.exporting import write_datasets
from causalworld.estimators.studies.grid import is_shown_as, variations
from causalworld.estimators.studies.running import Cell, Fit, ReplicatedStudy
from causalworld.estimators.studies.scenario import Among
from causalworld.estimators.studies.stored import design_of, write_design

_PEOPLE_IN_A_BATCH, _MOST_COHORTS_IN_A_BATCH = 250_000, 25
_PEOPLE_IN_A_CHEAP_BATCH, _FEWEST_CHEAP_BATCHES = 2**24, 16
# Where fits are cheap too, these many people take about as long as handing over a batch, and as starting a worker.
_WORTH_A_BATCH, _WORTH_WORKERS = 2**19, 2**26


class Study(ReplicatedStudy):
    """Each trap is added to `model` in turn, and its question is put to each estimator.

    Args:
        model: A biobank or a model of your own, with any traps that every cell shares.
        estimators: Built-in names, functions of `Data` or `Estimator`s. A dict gives them names.
        traps: Ids, `Trap`s and `Ask`s; or "all"; or "none" for the question about the model's strongest driver. A
            trap may be given twice, with different settings.
        strengths: Each trap is run at each of these. By default it has its own.
        participants: The sample sizes.
        replicates: The cohorts drawn from each world. With several worlds it is 1 unless you give it.
        seed: Fixes the worlds. World k, counted from 0, has the seed `seed + k * 2**64`.
        among: Who has the outcome: "everyone", or only the "selected", who were examined. By default it is the
            selected if the question's naive analysis is among them.
        oracle: Makes every estimator an oracle.
        worlds: How many times the model's parameters are drawn. Each world has its own truth.
        grid: Lists of values for any settings, such as `{"model.drivers": [1, 3], "T7.on_liability": [0, 0.1]}`. A
            key starts with `model` or a trap's label. Every combination is run.

    >>> import causalworld as cw
    >>> disease = cw.models.cardiac(drivers=1, proteins=100, variants=512)
    >>> study = cw.estimators.Study(model=disease, estimators="association", traps="T1", participants=500, worlds=3)
    >>> study.run(workers=1)["worlds"].item()
    3
    """

    model: choices.AnyModel = choices.DEFAULT_MODEL
    estimators: Annotated[
        dict[str, InstanceOf[Estimator]],
        choices.named(Estimator, BUILT_IN),
        Field(min_length=1, validate_default=True),
    ] = ("association", "covariate_adjustment", "wald_ratio")  # type: ignore[assignment]
    traps: choices.Traps = (None,)
    strengths: Annotated[tuple[float, ...], BeforeValidator(choices.several)] = ()
    participants: choices.Participants = (10_000,)
    replicates: Annotated[int, Field(ge=1, le=100_000)] = 200
    seed: Annotated[int, Field(ge=0)] = 0
    among: Among | None = None
    oracle: bool = False
    worlds: choices.Worlds = 1
    grid: choices.Grid | None = None

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.replicates * stride(max(self.participants)) > FIRST_RESERVED_PERSON:
            raise InputError(f"replicates times participants may be at most {FIRST_RESERVED_PERSON:,}")
        if any(estimator.function is latent_confounder for estimator in self.estimators.values()):
            require_torch("latent_confounder")
        return self

    def world(
        self,
        trap: str | None = None,
        *,
        strength: float | None = None,
        world: int = 0,
        settings: Mapping[str, Any] | None = None,
    ) -> World:
        """One of the study's worlds, from the first cell that has what is asked for.

        Args:
            trap: The trap's label.
            strength: The trap's strength.
            world: The world's number, from 0.
            settings: Values of the grid, by its keys.
        """
        cell = self._cell(trap=trap, strength=strength, **settings or {})
        return scenario_of(cell, _numbered("world", world, self.worlds), self.among).worlds.of_seed(
            cell.seed_of(world)
        )

    def data(
        self,
        trap: str | None = None,
        *,
        strength: float | None = None,
        participants: int | None = None,
        replicate: int = 0,
        world: int = 0,
        settings: Mapping[str, Any] | None = None,
    ) -> Data:
        """One dataset, as an estimator gets it, from the first cell that has what is asked for.

        A curve is asked about at its first dose.

        Args:
            trap, strength, world, settings: As for `Study.world`.
            participants: One of the study's sample sizes.
            replicate: The cohort's number within its world, from 0.
        """
        _numbered("replicate", replicate, self.replicates)
        cell = self._cell(trap=trap, strength=strength, participants=participants, **settings or {})
        scenario = scenario_of(cell, _numbered("world", world, self.worlds), self.among)
        number = world * self.replicates + replicate
        batch = scenario.begin(cohorts_of(cell, range(number, number + 1)), self.oracle, OPTIONAL_ROLES)()
        return replace(scenario.at(scenario.doses[0], batch).data(0))

    def export(self, folder: str | Path, *, proteome: bool = False, progress: Progress = unreported) -> None:
        """Write every replicate as a CSV file, for estimators in other languages. See `score_estimates`.

        Args:
            folder: One that does not exist yet.
            proteome: Whether to write the other proteins and their components, which make a file ten times as large.
            progress: Called with the work done and its total.
        """
        with new_path(folder) as draft:
            write_design(draft, design_of(self) | {"estimators": {}})
            write_datasets(
                draft, self._cells(), self.among, oracle=self.oracle, proteome=proteome, progress=progress
            )

    def _cell(self, **wanted: Any) -> Cell:
        cells = self._cells()
        for key, value in wanted.items():
            known = dict.fromkeys(str(cell.keys[key]) for cell in cells if key in cell.keys)
            cells = [cell for cell in cells if value is None or is_shown_as(value, cell.keys.get(key))]
            if not cells:
                raise unknown(key, value, known)
        return cells[0]

    def _cells(self) -> list[Cell]:
        varied = variations(self.model, self.traps, self.strengths, self.grid or {})
        return [
            Cell(*each, self.seed, self.worlds, self.replicates)
            for each in product(varied, self.participants)
        ]

    def _fit(self) -> Fit:
        fitters = {
            name: BatchFitter(replace(each, oracle=each.oracle or self.oracle))
            for name, each in self.estimators.items()
        }
        return partial(fit_cohorts, fitters, self.among)

    def _fits_batches(self) -> bool:
        return all(map(fits_batches, self.estimators.values()))

    def _is_quick(self) -> bool:
        cells = self._cells()
        people = sum(stride(cell.participants) * len(cell.cohorts) for cell in cells)
        is_small = people * len(self.estimators) < _WORTH_WORKERS and len(cells) <= _FEWEST_CHEAP_BATCHES
        return is_small and self._fits_batches() and all(has_one_structure(cell.variation) for cell in cells)

    def _batch_size(self, cell: Cell) -> int:
        size = min(_MOST_COHORTS_IN_A_BATCH, max(1, _PEOPLE_IN_A_BATCH // cell.participants))
        if has_one_structure(cell.variation):
            # Such a cohort may cost less than handing it to a worker does. A power of 2 is cut into equal draws.
            most = min(
                _PEOPLE_IN_A_CHEAP_BATCH // cell.participants, len(cell.cohorts) // _FEWEST_CHEAP_BATCHES
            )
            most = max(most, self._fits_batches() * _WORTH_A_BATCH // stride(cell.participants))
            return max(size, 2 ** most.bit_length() // 2)
        # A world is built once if its replicates stay together.
        return size - size % self.replicates if size > self.replicates else size


def _numbered(what: str, number: int, count: int) -> int:
    if number not in range(count):
        raise InputError(f"{what}s run from 0 to {count - 1}, and {number!r} is not one")
    return number
