"""Who is in the cohort: counts, a table of baseline characteristics, and distributions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from causalworld.report.figures import BLUE, ORANGE, new_figure, svg
from causalworld.report.observed import FEWEST_PEOPLE, Observed

ABSENT = "\N{EN DASH}"
_CHARTED = {"age": "Age, years", "bmi": "BMI, kg/m²"}


def summarise(diseases: Sequence[Observed]) -> dict[str, object]:
    release, people = diseases[0].release, diseases[0].people
    counts = {
        "participants": len(people),
        "examined in depth": int(people["imaged"].sum()),
        "seen again": len(release.table("covariates_visit2")),
        "variants": len(release.variants()),
        "proteins": len(release.columns("proteomics")),
    }
    if "metabolomics" in release.tables:
        counts["metabolites"] = len(release.columns("metabolomics"))
    events = {each.tables.event: each.events["event"] for each in diseases}
    people = people.assign(**events, died=release.table("mortality")["died"])
    groups = {
        "Everyone": people,
        "Examined in depth": people[people["imaged"] == 1],
        "The rest": people[people["imaged"] == 0],
    }
    table = {name: _characteristics(group, list(events)) for name, group in groups.items()}
    titles = _CHARTED | {name: title for each in diseases for name, title in each.tables.charted.items()}
    measured = people.join([each.organ for each in diseases])
    chart = _distributions(measured, titles) if len(people) >= FEWEST_PEOPLE else None
    return {"counts": counts, "characteristics": pd.DataFrame(table), "distributions": chart}


def _characteristics(people: pd.DataFrame, events: list[str]) -> dict[str, str]:
    smoking = people["smoking"].dropna()
    return {
        "People": f"{len(people):,}",
        "Age, years": _mean_and_sd(people["age"]),
        "Male": _share(people["male"]),
        "BMI, kg/m²": _mean_and_sd(people["bmi"]),
        "Exercise, hours a week": _mean_and_sd(people["exercise"]),
        "Previous smoker": _share(smoking == 1),
        "Current smoker": _share(smoking == 2),
        "A covariate missing or declined": _share(people.isna().any(axis="columns")),
        **{f"{event.capitalize()} in follow-up": _share(people[event]) for event in events},
        "Died in follow-up": _share(people["died"]),
    }


def _mean_and_sd(values: pd.Series) -> str:
    return f"{values.mean():.1f} ± {values.std():.1f}" if values.count() > 1 else ABSENT


def _share(flags: pd.Series) -> str:
    return f"{flags.mean():.1%}" if len(flags) else ABSENT


def _distributions(people: pd.DataFrame, titles: dict[str, str]) -> str:
    columns = [name for name in titles if name in people and people[name].nunique() > 1]
    figure = new_figure(2.1)
    for axes, name in zip(figure.subplots(1, len(columns), squeeze=False)[0], columns, strict=True):
        low, high = people[name].quantile([0.002, 0.998])
        edges = np.linspace(low, high, 31)
        for male, label, colour in ((0, "Women", ORANGE), (1, "Men", BLUE)):
            counts, _ = np.histogram(people.loc[people["male"] == male, name].dropna(), edges)
            axes.stairs(counts, edges, fill=True, facecolor=(colour, 0.25), ec=colour, lw=1.2, label=label)
        axes.set(title=titles[name], yticks=[])
        axes.spines["left"].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return svg(figure)
