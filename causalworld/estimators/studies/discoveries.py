"""Screens one world's release, and sets what was discovered beside the truth."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from causalworld.core.truth.explaining import explain
from causalworld.core.truth.explanation import Explanation, Route, size_of
from causalworld.core.world import World
from causalworld.estimators.screens import Screen
from causalworld.estimators.studies.grid import Variation, in_words
from causalworld.formats.release import Release

# Paths are measured in more people than a screen had, so that one which it could find stands out.
_TIMES_THE_COHORT, _FEWEST_PEOPLE, _MOST_PEOPLE = 4, 2**14, 2**16
_NO_PROTEIN = {"protein": "", "is_cause": False, "discovered": False, "rank": np.nan, "p_value": np.nan}


class Screening(NamedTuple):
    variation: Variation
    participants: int
    world: int
    seed: int


def screen_world(screens: Mapping[str, Screen], fdr: float, screening: Screening) -> pd.DataFrame:
    """For each screen, a row for each protein that is discovered or is a cause; or one empty row."""
    world = World(screening.variation.model, screening.seed)
    with tempfile.TemporaryDirectory() as scratch:
        world.save(folder := Path(scratch, "world"), screening.participants)
        shutil.rmtree(folder / "sealed")  # So that no screen reads the answer key by mistake.
        release = Release(folder)
        results = {name: _run(screen, release, world, fdr) for name, screen in screens.items()}
    false = sorted({protein for found, _ in results.values() for protein in _false(found).index})
    people = int(np.clip(_TIMES_THE_COHORT * screening.participants, _FEWEST_PEOPLE, _MOST_PEOPLE))
    explained = {each.protein: each for each in explain(world, false, people)} if false else {}
    roles, settings, rows = _roles(world), screening.variation.settings, []
    for name, (found, failure) in results.items():
        labels = {"estimator": name, "settings": in_words(settings), **settings}
        # A seed may be too large for a column of numbers.
        labels |= {
            "participants": screening.participants,
            "world": screening.world,
            "seed": str(screening.seed),
        }
        labels["proteins"] = len(found)
        labels |= {"status": "failed" if failure else "ok", "message": failure}
        listed = found[found["discovered"] | found["is_cause"]].sort_values("rank", kind="stable")
        for row in listed.reset_index().to_dict("records") or [_NO_PROTEIN]:
            is_false = row["discovered"] and not row["is_cause"]
            why = (
                _why(explained[row["protein"]], screens[name])
                if is_false
                else {"mechanism": "", "through": ""}
            )
            rows.append(labels | row | {"role": roles.get(row["protein"], "")} | why)
    return pd.DataFrame(rows)


def _false(found: pd.DataFrame) -> pd.DataFrame:
    return found[found["discovered"] & ~found["is_cause"]]


def _run(screen: Screen, release: Release, world: World, fdr: float) -> tuple[pd.DataFrame, str]:
    """A row for every protein, and what went wrong if anything did. A screen that fails discovers nothing."""
    proteins = pd.Index(world.proteins, name="protein")
    try:
        found, failure = _read(screen.function(release), proteins, fdr), ""
    except Exception as error:
        found = _read(pd.Series(False, proteins), proteins, fdr)
        failure = f"{type(error).__name__}: {error}"
    found.insert(0, "is_cause", proteins.isin([driver.molecule for driver in world.truth.drivers]))
    return found, failure


def _read(answer: Any, proteins: pd.Index, fdr: float) -> pd.DataFrame:
    if isinstance(answer, Mapping):
        answer = pd.Series(answer)
    if isinstance(answer, pd.Series):
        answer = answer.to_frame(_meaning_of(answer))
    if not isinstance(answer, pd.DataFrame) or not {"p_value", "discovered"} & set(answer):
        raise TypeError(f"return a DataFrame with `p_value` or `discovered`, or a Series, not {answer!r:.60}")
    if len(strays := answer.index[~answer.index.isin(proteins) | answer.index.duplicated()]):
        raise ValueError(
            f"index the results by protein, each once, and {strays[0]!r} is not one or comes twice"
        )
    if "discovered" in answer and not answer["discovered"].dropna().isin([0, 1]).all():
        raise ValueError("`discovered` must be true or false")
    table = answer.reindex(proteins, columns=["discovered", "p_value", "score"]).astype(float)
    p_value = table["p_value"].dropna()
    if not p_value.between(0, 1).all():
        raise ValueError("a p-value must lie between 0 and 1")
    if "discovered" not in answer and len(p_value):
        table.loc[p_value.index, "discovered"] = 1.0 * (stats.false_discovery_control(p_value) <= fdr)
    order = (
        table["score"] if "score" in answer else -table["p_value"] if len(p_value) else table["discovered"]
    )
    rank = order.rank(ascending=False, na_option="bottom")
    return pd.DataFrame({"discovered": table["discovered"] == 1, "rank": rank, "p_value": table["p_value"]})


def _meaning_of(answer: pd.Series) -> str:
    """By its values, since a gap changes a Series' type. Read as p-values, flags would mean their opposite."""
    if pd.api.types.infer_dtype(answer) == "boolean":
        return "discovered"
    if answer.name in ("discovered", "p_value"):
        return str(answer.name)
    if len(values := answer.dropna()) and values.isin([0, 1]).all():
        raise ValueError("0 and 1 could be p-values or flags; name the Series `p_value` or `discovered`")
    return "p_value"


def _roles(world: World) -> dict[str, str]:
    truth = world.truth
    return {
        **dict.fromkeys(world.proteins, "background"),
        **dict.fromkeys(truth.surrogates, "surrogate"),
        **{decoy.molecule: f"decoy of {decoy.trap}" for decoy in truth.decoys},
        **{pair.partner: f"partner in {pair.trap}" for pair in truth.pairs},
        **{driver.molecule: "driver" for driver in truth.drivers},
    }


def _why(explanation: Explanation, screen: Screen) -> dict[str, str]:
    """The mechanism whose paths move the screen's evidence most, and the site of the largest of those."""

    def size(*paths: Route) -> float:
        if screen.evidence is None:
            return size_of(explanation, *paths)
        return float(abs(sum(getattr(path, screen.evidence) for path in paths)))

    open_paths = [path for path in explanation.paths if path.site not in screen.adjusts_for and size(path)]
    groups = [[path for path in open_paths if path.mechanism == each] for each in explanation.mechanisms]
    if not any(groups):
        return {"mechanism": "chance", "through": ""}
    largest = max(max(filter(None, groups), key=lambda group: size(*group)), key=size)
    return {"mechanism": str(largest.mechanism), "through": largest.site}
