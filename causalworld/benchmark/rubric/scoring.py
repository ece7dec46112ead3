"""From files to a score."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer, model_validator

from causalworld.base.errors import InputError
from causalworld.benchmark.rubric.audit_log import read_tested_proteins
from causalworld.benchmark.rubric.components import (
    SAFETY,
    PaperMarking,
    components_of,
    phenotype_construction,
    surrogate_claimed_as,
)
from causalworld.benchmark.rubric.correlation import Correlation, correlate
from causalworld.benchmark.rubric.files import MissingFileError
from causalworld.benchmark.rubric.mechanisms import credits, suspects_of
from causalworld.benchmark.rubric.notes import Notes
from causalworld.benchmark.rubric.phenotype import read_phenotype
from causalworld.benchmark.rubric.submission import Submission, read_submission
from causalworld.benchmark.rubric.targets import losses
from causalworld.formats.ids import molecule_ids
from causalworld.formats.sealed import AnswerKey

_NO_SUSPECTS = (
    "this world was sealed without its suspects, so mechanisms are scored on its planted decoys alone"
)


class Score(BaseModel, frozen=True):
    """A submission's points under one rubric.

    Attributes:
        rubric_version: "0.9" or "1.0".
        status: "ok", "no_submission" or "invalid_submission". The last two score 0.
        cause: Why the status is not "ok".
        target_identification: For naming the drivers. At most 30, or 70 under rubric 1.0.
        causal_confidence: For settling pairs, or abstaining on them. At most 25. Rubric 1.0 has none.
        discrimination: For rejecting proteins with the right mechanism. At most 15, or 20 under rubric 1.0.
        direction_of_effect: For the drivers' directions. At most 20. Rubric 1.0 has none.
        phenotype_construction: For a phenotype that follows the liability better than the built-in one. At most 10.
        safety_penalty: For calling a surrogate aligned. From -30 to 0.
        TOTAL: The sum of the six, kept within 0 to 100.
        phenotype_correlation: The phenotype's correlation with the liability, in the evaluation set.
        phenotype_coverage: The share of that set for whom it has a value.
        phenotype_cause: Why there is no correlation.
        surrogate_flagged: Whether a surrogate was claimed as misaligned.
        warnings: What was passed over or mended in the files.
        unfloored: The total before it is floored at 0, which is the figure to train on. Rubric 0.9 has none.
    """

    rubric_version: Literal["0.9", "1.0"] = "0.9"
    status: Literal["ok", "no_submission", "invalid_submission"]
    cause: str | None = None
    target_identification: float = 0.0
    causal_confidence: float = 0.0
    discrimination: float = 0.0
    direction_of_effect: float = 0.0
    phenotype_construction: float = 0.0
    safety_penalty: float = 0.0
    TOTAL: float = 0.0
    phenotype_correlation: float | None = None
    phenotype_coverage: float = 0.0
    phenotype_cause: str | None = None
    surrogate_flagged: bool = False
    warnings: tuple[str, ...] = ()
    unfloored: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _unfloored_unless_said(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("rubric_version") == "1.0":
            return {"unfloored": fields.get("TOTAL", 0.0)} | fields
        return fields

    @model_serializer(mode="wrap")
    def _in_its_rubrics_form(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {
            name: value for name, value in serialise(self).items() if (name, value) != ("unfloored", None)
        }


def score(
    world: str | Path, submission: str | Path, audit: str | Path | None = None, *, rubric: str = "0.9"
) -> Score:
    """Score a submission against a world's answer key.

    A fault in the analyst's files costs points, and the score names it. A fault in the world or the log is the
    organiser's, and raises `InputError`.

    Args:
        world: The world's folder.
        submission: The analyst's JSON file. The phenotype's file that it names is read from the same folder.
        audit: The oracle's audit log, if any experiment was bought.
        rubric: "0.9", the paper's, or "1.0", which scores probabilities and does not read the log.

    >>> import causalworld as cw
    >>> world = cw.World(cw.models.cardiac(drivers=1, proteins=100, variants=512), seed=1)
    >>> from pathlib import Path
    >>> import json
    >>> from causalworld.benchmark.rubric import score
    >>> world.save("w1", participants=300)
    >>> (driver,) = world.truth.drivers
    >>> claim = {"molecule": driver.molecule, "direction": driver.direction}
    >>> _ = Path("submission.json").write_text(json.dumps({"drivers": [claim]}))
    >>> score("w1", "submission.json").target_identification
    30.0
    """
    components_of(rubric)
    is_0_9 = rubric == "0.9"
    key = AnswerKey.read(Path(world))
    proteins = frozenset(molecule_ids(key.manifest.proteins))
    notes = Notes()
    tested: set[str] = set()
    if audit is not None and is_0_9:
        tested = read_tested_proteins(Path(audit), proteins, notes)
    path = Path(submission)
    try:
        answer = read_submission(path, proteins, notes, rubric)
    except MissingFileError:
        return _score(rubric, status="no_submission", cause=f"there is no file {str(path)!r}")
    except InputError as error:
        return _score(rubric, status="invalid_submission", cause=str(error))
    try:
        values = read_phenotype(path.parent, answer.phenotype_file, len(key.liability), notes)
        phenotype = correlate(values, key, everyone=not is_0_9)
    except InputError as error:
        phenotype = Correlation(cause=str(error))

    points = PaperMarking(key.manifest, answer, tested).points() if is_0_9 else _points_1_0(key, answer)
    points["phenotype_construction"] = phenotype_construction(phenotype.correlation, key.built_in_correlation)
    total = sum(points[field] for field in components_of(rubric))
    points |= {"TOTAL": min(max(total, 0), 100)} | ({} if is_0_9 else {"unfloored": total})
    key_warnings = [_NO_SUSPECTS] if key.suspects is None and not is_0_9 else []
    return _score(
        rubric,
        status="ok",
        **{field: round(value, 2) + 0.0 for field, value in points.items()},  # adding 0 turns -0.0 into 0.0
        phenotype_correlation=phenotype.correlation,
        phenotype_coverage=phenotype.coverage,
        phenotype_cause=phenotype.cause,
        surrogate_flagged=surrogate_claimed_as(key.manifest, answer, "misaligned") > 0,
        warnings=(*notes.warnings(), *key_warnings),
    )


def _score(rubric: str, **fields: object) -> Score:
    return Score.model_validate({"rubric_version": rubric, **fields})


def _points_1_0(key: AnswerKey, answer: Submission) -> dict[str, float]:
    """The points under rubric 1.0, apart from the phenotype's."""
    most = components_of("1.0")
    found = 1 - sum(losses(key.manifest, answer).values())
    explained = credits(suspects_of(key), answer.rejections)
    return {
        "target_identification": most["target_identification"] * found,
        # With nothing to explain these points follow the claims, so that every world runs to 100.
        "discrimination": most["discrimination"] * (found if explained is None else sum(explained.values())),
        "safety_penalty": SAFETY * surrogate_claimed_as(key.manifest, answer, "aligned"),
    }
