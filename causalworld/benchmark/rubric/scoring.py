"""From files to a score."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from causalworld.benchmark.rubric.audit_log import read_tested_proteins
from causalworld.benchmark.rubric.components import Marking, components_of, phenotype_construction
from causalworld.benchmark.rubric.correlation import Correlation, correlate
from causalworld.benchmark.rubric.files import MissingFileError
from causalworld.benchmark.rubric.notes import Notes
from causalworld.benchmark.rubric.phenotype import read_phenotype
from causalworld.benchmark.rubric.submission import read_submission
from causalworld.core.errors import InputError
from causalworld.formats.ids import molecule_ids
from causalworld.formats.sealed import AnswerKey


class Score(BaseModel, frozen=True):
    """Points under rubric v0.9. `cause` explains a status other than `ok`."""

    rubric_version: Literal["0.9"] = "0.9"
    status: Literal["ok", "no_submission", "invalid_submission"]
    cause: str | None = None
    target_identification: float = 0.0
    causal_confidence: float = 0.0
    discrimination: float = 0.0
    direction_of_effect: float = 0.0
    phenotype_construction: float = 0.0
    safety_penalty: float = 0.0
    TOTAL: float = 0.0
    unfloored: float | None = Field(default=None, exclude=True)
    phenotype_correlation: float | None = None
    phenotype_coverage: float = 0.0
    phenotype_cause: str | None = None
    surrogate_flagged: bool = False
    warnings: tuple[str, ...] = ()


def score(
    world: str | Path, submission: str | Path, audit: str | Path | None = None, rubric: str = "0.9"
) -> Score:
    """Score a submission's JSON file against a world's folder, given the oracle's audit log if any.

    A fault in the analyst's files costs points, and the score names it. A fault in the world or
    the log is the organiser's, and raises `InputError`.
    """
    components_of(rubric)
    key = AnswerKey.read(Path(world))
    proteins = frozenset(molecule_ids(key.manifest.proteins))
    notes = Notes()
    tested = set() if audit is None else read_tested_proteins(Path(audit), proteins, notes)
    path = Path(submission)
    try:
        answer = read_submission(path, proteins, notes)
    except MissingFileError:
        return Score(status="no_submission", cause=f"there is no file {str(path)!r}")
    except InputError as error:
        return Score(status="invalid_submission", cause=str(error))
    try:
        phenotype = correlate(
            read_phenotype(path.parent, answer.phenotype_file, len(key.liability), notes), key
        )
    except InputError as error:
        phenotype = Correlation(cause=str(error))

    marking = Marking(key.manifest, answer, tested)
    points = {
        "target_identification": marking.target_identification(),
        "causal_confidence": marking.causal_confidence(),
        "discrimination": marking.discrimination(),
        "direction_of_effect": marking.direction_of_effect(),
        "phenotype_construction": phenotype_construction(phenotype.correlation, key.built_in_correlation),
        "safety_penalty": marking.safety_penalty(),
    }
    points["TOTAL"] = min(max(sum(points.values()), 0), 100)
    return Score.model_validate(
        {
            "status": "ok",
            **{field: round(value, 2) for field, value in points.items()},
            "phenotype_correlation": phenotype.correlation,
            "phenotype_coverage": phenotype.coverage,
            "phenotype_cause": phenotype.cause,
            "surrogate_flagged": marking.calls_a_surrogate("misaligned"),
            "warnings": notes.warnings(),
        }
    )
