"""Screens one world's release, and sets what was discovered beside the truth."""

import shutil
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from causalworld.base.output import scratch_folder
from causalworld.core.truth.explaining import explain
from causalworld.core.truth.explanation import Explanation, Route, size_of
from causalworld.core.world import World, simulator_of
from causalworld.estimators.screens import Screen
from causalworld.estimators.studies.grid import in_words, world_of
from causalworld.estimators.studies.running import Cell
from causalworld.formats.release import Release

# Paths are measured in more people than a screen had, so that one which it could find stands out.
_TIMES_THE_COHORT, _FEWEST_PEOPLE, _MOST_PEOPLE = 4, 2**14, 2**16
# Chance gives a Bonferroni-corrected p-value as small as this in one world of a thousand.
_BEYOND_CHANCE = 1e-3
_NO_PROTEIN = {"protein": "", "is_cause": False, "discovered": False, "rank": np.nan, "p_value": np.nan}


def screen_worlds(screens: Mapping[str, Screen], fdr: float, cell: Cell, worlds: range) -> pd.DataFrame:
    """For each world and screen, a row for each protein that is discovered or is a cause; or one empty row."""
    return pd.DataFrame([row for number in worlds for row in _screen(screens, fdr, cell, number)])


def _screen(screens: Mapping[str, Screen], fdr: float, cell: Cell, number: int) -> Iterator[dict[str, Any]]:
    world = world_of(cell.variation.model, cell.seed_of(number))
    with scratch_folder() as scratch:
        world.save(folder := scratch / "world", cell.participants)
        shutil.rmtree(folder / "sealed")  # So that no screen reads the answer key by mistake.
        release = Release(folder)
        results = {name: _run(screen, release, world, fdr) for name, screen in screens.items()}
    false = sorted(
        {name for found, _ in results.values() for name in found.query("discovered & ~is_cause").index}
    )
    people = int(np.clip(_TIMES_THE_COHORT * cell.participants, _FEWEST_PEOPLE, _MOST_PEOPLE))
    explained = {each.protein: each for each in explain(simulator_of(world), false, people)} if false else {}
    roles, settings = _roles(world), cell.variation.settings
    for name, (found, failure) in results.items():
        labels = {"estimator": name, "settings": in_words(settings), **settings}
        # A seed may be too large for a column of numbers.
        labels |= {"participants": cell.participants, "world": number, "seed": str(world.seed)}
        labels |= {"proteins": len(found), "status": "failed" if failure else "ok", "message": failure}
        listed = found[found["discovered"] | found["is_cause"]].sort_values("rank", kind="stable")
        for row in listed.reset_index().to_dict("records") or [_NO_PROTEIN]:
            mechanism, through = "", ""
            if row["discovered"] and not row["is_cause"]:
                mechanism, through = _why(
                    explained[row["protein"]], screens[name], row["p_value"] * len(found)
                )
            role = roles.get(row["protein"], "")
            yield labels | row | {"role": role, "mechanism": mechanism, "through": through}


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


def _why(explanation: Explanation, screen: Screen, corrected_p: float) -> tuple[str, str]:
    """The mechanism whose paths move the screen's evidence most, and the site of the largest of those."""
    paths = [path for path in explanation.paths if path.site not in screen.adjusts_for]
    is_beyond_chance = corrected_p < _BEYOND_CHANCE
    # A screen finds its own instrument: any variant that reaches the assay or, failing that, a regulator's.
    instruments = ("VAR_", "PROT_") if is_beyond_chance and not any(path.cis for path in paths) else "VAR_"

    def moves(path: Route) -> float:
        if screen.evidence == "cis" and path.site.startswith(instruments):
            return max(path.cis, path.association, key=abs)
        return float(getattr(path, str(screen.evidence)))

    def size(*paths: Route) -> float:
        return abs(sum(map(moves, paths))) if screen.evidence else size_of(explanation, *paths)

    groups = [
        [path for path in paths if path.mechanism == each and size(path)] for each in explanation.mechanisms
    ]
    if not any(groups):
        return "unexplained" if is_beyond_chance else "chance", ""
    largest = max(max(filter(None, groups), key=lambda group: size(*group)), key=size)
    return str(largest.mechanism), largest.site
