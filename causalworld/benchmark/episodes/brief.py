"""The task, as an agent is told it. It is written from the release alone, so it cannot hint at the key."""

import shlex
from pathlib import Path
from typing import get_args

import jinja2
import pyarrow.parquet as pq

from causalworld.base.output import is_litter
from causalworld.benchmark.episodes.limits import GIB, Limits
from causalworld.benchmark.episodes.prelude import LIBRARIES
from causalworld.benchmark.oracle.laboratory import dollars
from causalworld.benchmark.rubric.rubrics import RubricChoice, rubric_of
from causalworld.core.experiments.kinds import EXPERIMENTS_NOTE, experiments_of
from causalworld.core.plan.claims import Mechanism
from causalworld.formats.sealed import read_tier

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)
TEMPLATES.filters["shell"] = shlex.quote
_MOST_COLUMNS = 16


def write_brief(release: Path, budget: str, limits: Limits | None, rubric: RubricChoice = None) -> str:
    """With `limits`, for the turn-by-turn protocol; without, for an agent with a shell, as under Harbor."""
    note = release / EXPERIMENTS_NOTE
    return TEMPLATES.get_template("episodes/brief.md.jinja").render(
        files=[_describe(path) for path in sorted(release.iterdir()) if not is_litter(path)],
        has_imaging=(release / "imaging").is_dir(),
        has_second_visit=any(release.glob("*_visit2*")),
        experiments=experiments_of(read_tier(release.parent)),
        arms=note.read_text(encoding="utf-8").strip() if note.is_file() else None,
        rubric=rubric_of(release.parent, rubric),
        libraries=list(LIBRARIES),
        budget=dollars(budget),
        limits=limits,
        mechanisms=get_args(Mechanism),
        gib=GIB,
        money="${:,}".format,
    )


def _describe(path: Path) -> str:
    if path.is_dir():
        names = sorted(child.name for child in path.iterdir() if not is_litter(child))
        return f"`{path.name}/`: {len(names):,} files" + (f", such as `{names[0]}`" if names else "")
    if path.suffix != ".parquet":
        return f"`{path.name}`"
    with pq.ParquetFile(path) as table:
        columns, rows = table.schema_arrow.names, table.metadata.num_rows
    if len(columns) > _MOST_COLUMNS:
        columns = [*columns[:3], f"and {len(columns) - 5:,} more", *columns[-2:]]
    return f"`{path.name}`: {rows:,} rows of {', '.join(columns)}"
