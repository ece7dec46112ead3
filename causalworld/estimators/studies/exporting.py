"""Datasets for estimators in other languages."""

import json
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import pandas as pd

from causalworld.base.progress import Progress
from causalworld.estimators.data import OPTIONAL_ROLES, Data
from causalworld.estimators.studies.batches import cohorts_of, labels_of, scenario_of
from causalworld.estimators.studies.molecules import PROTEOME
from causalworld.estimators.studies.running import Cell
from causalworld.estimators.studies.scenario import Among
from causalworld.estimators.studies.stored import TRUTH

_FOR_SOME_QUESTIONS = ("subgroup", "treated", "mediators", "treatments", "assigned", "family")


def write_datasets(
    folder: Path,
    cells: Sequence[Cell],
    among: Among | None,
    *,
    oracle: bool,
    proteome: bool,
    progress: Progress,
) -> None:
    """Each replicate's table, with what each column is to the question, and apart from them the truth."""
    (folder / "data").mkdir()
    truths, number, reads = [], 0, OPTIONAL_ROLES if proteome else OPTIONAL_ROLES - PROTEOME
    total = sum(len(cell.cohorts) for cell in cells)
    numbered = ((cell, cohort) for cell in cells for cohort in cell.cohorts)
    for done, (cell, cohort) in enumerate(numbered, 1):
        scenario, cohorts = (
            scenario_of(cell, cohort // cell.replicates, among),
            cohorts_of(cell, range(cohort, cohort + 1)),
        )
        batch = scenario.begin(cohorts, oracle, reads)()
        tables = {"": batch.table(0), "-population": batch.population(0)}
        for dose in scenario.doses:
            number += 1
            for suffix, table in tables.items():
                if table is not None:
                    _write_table(table, folder / f"data/{number}{suffix}.csv")
            roles = as_text(_roles(scenario.at(dose, batch).roles))
            (folder / f"data/{number}.json").write_text(json.dumps(roles, indent=2, default=str), "utf-8")
            for scale in scenario.scales:
                labels = labels_of(cell, cohort, dose, oracle)
                words, truth, mcse = scenario.estimands(cohorts, scale, oracle)[dose]
                estimand = {"estimand": words, "truth": truth.item(), "truth_mcse": mcse.item()}
                truths.append({"dataset": number, "scale": scale, **labels, **estimand, "on_target": True})
        progress(done, total)
    (folder / TRUTH).write_text(json.dumps(truths), "utf-8")


def _write_table(table: pd.DataFrame, path: Path) -> None:
    table = table.rename(columns=as_text)
    # As text, so that R and pandas take them for categories.
    for name in table.select_dtypes("category"):
        table[name] = table[name].cat.rename_categories(
            [f"{name}_{each}" for each in table[name].cat.categories]
        )
    table.to_csv(path, index=False, na_rep="NA")


def as_text(value: Any) -> Any:
    """With an apostrophe before each name in it that a spreadsheet would take for a formula."""
    match value:
        case str() if value.startswith(tuple("=+-@\t\r")):
            return f"'{value}"
        case list() | tuple():
            return list(map(as_text, value))
        case dict():
            return {as_text(key): as_text(each) for key, each in value.items()}
    return value


def _roles(data: Data) -> dict[str, Any]:
    """The arguments of `Data`. Those that only some questions need are left out for the others."""
    left_out = (
        "table",
        "verdict",
        "population",
        "question",
        *(name for name in _FOR_SOME_QUESTIONS if not getattr(data, name)),
    )
    roles = {
        each.name: getattr(data, each.name)
        for each in fields(data)
        if each.init and each.name not in left_out
    }
    if data.question and (data.question.kind != "average" or not data.question.is_plain):
        roles["question"] = asdict(data.question)
    return roles
