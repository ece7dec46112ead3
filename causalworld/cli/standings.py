"""The leaderboard, as tables."""

from collections.abc import Sequence

from rich import box
from rich.table import Column, Table

from causalworld.benchmark.episodes.review import VERDICTS
from causalworld.benchmark.panel.entrants import Mean
from causalworld.benchmark.panel.ranking import Standing
from causalworld.cli.terminal import stdout
from causalworld.core.experiments.kinds import EXPERIMENTS, NETWORK_EXPERIMENTS

_COMPONENTS = {
    "effects": "Effects",
    "targets": "Targets",
    "target_identification": "Target",
    "causal_confidence": "Conf.",
    "discrimination": "Discr.",
    "direction_of_effect": "Direct.",
    "phenotype_construction": "Pheno.",
    "safety_penalty": "Safety",
}
_USAGE = {"prompt_tokens": "Tokens\nread", "completion_tokens": "Tokens\nwritten", "seconds": "Seconds"}


def print_standings(standings: Sequence[Standing], details: bool) -> None:
    for budget in dict.fromkeys(standing.budget for standing in standings):
        rows = [standing for standing in standings if standing.budget == budget]
        tables = [_totals(budget, rows), _components(rows), _usage(rows), _gains(rows)]
        if details:
            tables += [table for row in rows for table in _details(row)]
        stdout.print(*(table for table in tables if table.rows))
    if any(standing.rank is None for standing in standings):
        stdout.print("An entrant has no rank until it has a score in every world; --split ranks one split.")


def _totals(budget: str, rows: Sequence[Standing]) -> Table:
    table = _table(budget, "Rank", "Worlds", "Score", "Lead", "Over", "Crashes", "Faults")
    for row in rows:
        worlds, intervals = row.total.worlds if row.total else 0, map(_interval, (row.total, row.lead))
        cells = row.rank or "-", worlds, *intervals, row.against or "", row.crashes, row.faults
        table.add_row(row.entrant, *map(str, cells))
    return table


def _components(rows: Sequence[Standing]) -> Table:
    scored = [row for row in rows if row.components]
    paired = not any(map(_is_network, scored))
    table = _table(
        "", *(_COMPONENTS[name] for row in scored[:1] for name in row.components), "Pairs" * paired
    )
    for row in scored:
        pairs = "\n".join(f"{trap} {found}/{planted}" for trap, (found, planted) in row.pairs_found.items())
        table.add_row(row.entrant, *(f"{points:.1f}" for points in row.components.values()), pairs)
    return table


def _usage(rows: Sequence[Standing]) -> Table:
    table = _table("", "Episodes", "SD of\nrepeats", *_USAGE.values(), "Points per\ndoubling")
    for row in rows:
        if row.usage or row.repeat_sd is not None:
            spread = "" if row.repeat_sd is None else f"{row.repeat_sd:.1f}"
            # Some endpoints count no tokens.
            used = [f"{row.usage[name]:,.0f}" if row.usage.get(name) else "" for name in _USAGE]
            table.add_row(row.entrant, str(row.episodes), spread, *used, _interval(row.points_per_doubling))
    return table


def _gains(rows: Sequence[Standing]) -> Table:
    budgets = list(dict.fromkeys(budget for row in rows for budget in row.gains))
    table = _table("", *(f"Gain over {budget}" for budget in budgets))
    for row in rows:
        if row.gains:
            table.add_row(row.entrant, *(_interval(row.gains.get(each)) for each in budgets))
    return table


def _details(row: Standing) -> list[Table]:
    verdicts = _table(row.entrant, *map(str.capitalize, VERDICTS))
    for role, counts in row.verdicts.items():
        verdicts.add_row(role, *(str(count or "") for count in counts.values()))
    kinds = NETWORK_EXPERIMENTS if _is_network(row) else EXPERIMENTS
    spending = _table(f"{row.entrant} spent on", *kinds)
    for role, spent in row.spending.items():
        spending.add_row(role, *(f"${spent.get(kind, 0):,}" for kind in kinds))
    return [verdicts, spending]


def _is_network(row: Standing) -> bool:
    return "effects" in row.components


def _table(first: str, *rest: str) -> Table:
    table = Table(Column(first, overflow="fold"), box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in rest:
        table.add_column(heading, justify="right", no_wrap=heading != "Over", overflow="fold")
    return table


def _interval(mean: Mean | None) -> str:
    if mean is None:
        return ""
    return f"{mean.mean:.1f}" + ("" if mean.margin is None else f" ± {mean.margin:.1f}")
