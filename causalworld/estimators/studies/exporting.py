"""Datasets for estimators in other languages."""

import json
from collections.abc import Sequence
from dataclasses import asdict, fields
from itertools import product
from pathlib import Path
from typing import Any

from causalworld.base.progress import Progress
from causalworld.estimators.data import OPTIONAL_ROLES, Data
from causalworld.estimators.studies.batches import Cell
from causalworld.estimators.studies.molecules import PROTEOME
from causalworld.estimators.studies.stored import TRUTH

_FOR_SOME_QUESTIONS = ("subgroup", "treated", "mediators", "treatments")


def write_datasets(
    folder: Path, cells: Sequence[Cell], *, oracle: bool, proteome: bool, progress: Progress
) -> None:
    """Each replicate's table, with what each column is to the question, and apart from them the truth."""
    (folder / "data").mkdir()
    truths, number, reads = [], 0, OPTIONAL_ROLES if proteome else OPTIONAL_ROLES - PROTEOME
    cohorts = [
        (cell, *each) for cell in cells for each in product(range(cell.worlds), range(cell.replicates))
    ]
    for done, (cell, world, replicate) in enumerate(cohorts, 1):
        scenario, data = cell.scenario(world), cell.data(world, replicate, oracle=oracle, reads=reads)
        # As text, so that R and pandas take them for categories.
        for name in data.table.select_dtypes("category"):
            data.table[name] = data.table[name].cat.rename_categories(f"{name}_{{}}".format)
        for dose in scenario.doses:
            number += 1
            data.table.to_csv(folder / f"data/{number}.csv", index=False, na_rep="NA", float_format="%.7g")
            (folder / f"data/{number}.json").write_text(
                json.dumps(_roles(scenario.at(dose, data)), indent=2), "utf-8"
            )
            for scale in scenario.scales if dose is None else ("mean",):
                labels = cell.labels(world, replicate, dose, oracle)
                estimand = scenario.estimand(scale, oracle, dose)._asdict()
                truths.append({"dataset": number, "scale": scale, **labels, **estimand, "on_target": True})
        progress(done, len(cohorts))
    (folder / TRUTH).write_text(json.dumps(truths), "utf-8")


def _roles(data: Data) -> dict[str, Any]:
    """The arguments of `Data`. Those that only some questions need are left out for the others."""
    left_out = (
        "table",
        "verdict",
        "question",
        *(name for name in _FOR_SOME_QUESTIONS if not getattr(data, name)),
    )
    roles = {
        each.name: getattr(data, each.name)
        for each in fields(data)
        if each.init and each.name not in left_out
    }
    if data.question and data.question.kind != "average":
        roles["question"] = asdict(data.question)
    return roles
