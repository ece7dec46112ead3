"""From files to a score."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from pydantic import (
    BaseModel,
    JsonValue,
    RootModel,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from causalworld.base.errors import InputError
from causalworld.benchmark.formats import AUDIT_LOG, LOGS, WORK, read_log, require_log_of
from causalworld.benchmark.rubric.components import phenotype_construction, surrogate_claimed_as
from causalworld.benchmark.rubric.files import MissingFileError
from causalworld.benchmark.rubric.notes import Notes
from causalworld.benchmark.rubric.phenotype import Correlation, correlate, read_phenotype
from causalworld.benchmark.rubric.rubrics import Rubric, RubricChoice, find_rubric, rubric_of
from causalworld.core.experiments.kinds import EXPERIMENTS
from causalworld.formats.ids import molecule_ids
from causalworld.formats.sealed import AnswerKey, folder_of
from causalworld.formats.sums import require_one_world

_NO_SUSPECTS = (
    "this world was sealed without its suspects, so mechanisms are scored on its planted decoys alone"
)


class Score(BaseModel, frozen=True):
    """A submission's points under one rubric.

    Attributes:
        rubric_version: "0.9", "1.0" or "2.0". The last has only `effects`, `targets` and the phenotypes' points.
        status: "ok", "no_submission" or "invalid_submission". The last two score 0.
        cause: Why the status is not "ok".
        target_identification: For naming the drivers. At most 30, or 70 under rubric 1.0.
        causal_confidence: For settling pairs, or abstaining on them. At most 25. Rubric 1.0 has none.
        discrimination: For rejecting proteins with the right mechanism. At most 15, or 20 under rubric 1.0.
        direction_of_effect: For the drivers' directions. At most 20. Rubric 1.0 has none.
        phenotype_construction: For a phenotype that follows the liability better than the built-in one. At most 10.
        safety_penalty: For calling a surrogate aligned. From -30 to 0.
        effects: For the estimates, under rubric 2.0. At most 60.
        targets: For the targets' gain in survival, under rubric 2.0. From -30 to 30.
        heart_effects, kidney_effects: Each disease's part of `effects`.
        TOTAL: The sum of the rubric's components, kept within 0 to 100.
        phenotype_correlation: The phenotype's correlation with the liability, in the evaluation set.
        phenotype_coverage: The share of that set for whom it has a value.
        phenotype_cause: Why there is no correlation.
        phenotypes: Under rubric 2.0, those three for each disease.
        surrogate_flagged: Whether a surrogate was claimed as misaligned.
        warnings: What was passed over or mended in the files.
        unfloored: The total before it is floored at 0, which is the figure to train on. Rubric 0.9 has none.
    """

    rubric_version: str = "0.9"
    status: Literal["ok", "no_submission", "invalid_submission"]
    cause: str | None = None
    target_identification: float = 0.0
    causal_confidence: float = 0.0
    discrimination: float = 0.0
    direction_of_effect: float = 0.0
    phenotype_construction: float = 0.0
    safety_penalty: float = 0.0
    effects: float = 0.0
    targets: float = 0.0
    heart_effects: float = 0.0
    kidney_effects: float = 0.0
    TOTAL: float = 0.0
    phenotype_correlation: float | None = None
    phenotype_coverage: float = 0.0
    phenotype_cause: str | None = None
    phenotypes: dict[str, Correlation] = {}
    surrogate_flagged: bool = False
    warnings: tuple[str, ...] = ()
    unfloored: float | None = None

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    @model_validator(mode="before")
    @classmethod
    def _unfloored_unless_said(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and find_rubric(str(fields.get("rubric_version", "0.9"))).keeps_unfloored:
            return {"unfloored": fields.get("TOTAL", 0.0)} | fields
        return fields

    @model_serializer(mode="wrap")
    def _in_its_rubrics_form(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        left_out = find_rubric(self.rubric_version).unused_fields + ("unfloored",) * (self.unfloored is None)
        return {name: value for name, value in serialise(self).items() if name not in left_out}


def phenotypes_of(points: Score) -> dict[str, Correlation]:
    """Under any rubric, by what a reader would call each."""
    named = {f"{disease} phenotype": found for disease, found in points.phenotypes.items()}
    only = Correlation(points.phenotype_correlation, points.phenotype_coverage, points.phenotype_cause)
    return named or {"phenotype": only}


def score(
    world: str | Path, submission: str | Path, audit: str | Path | None = None, *, rubric: RubricChoice = None
) -> Score:
    """Score a submission against a world's answer key.

    A fault in the analyst's files costs points, and the score names it. A fault in the world or the log is the
    organiser's, and raises `InputError`.

    Args:
        world: The world's folder.
        submission: The analyst's JSON file. The phenotype's file that it names is read from the same folder.
        audit: The oracle's audit log, if any experiment was bought. A submission in an episode's record has its own.
        rubric: "0.9", the paper's, or "1.0", which scores probabilities and does not read the log. By default
            the world chooses: 1.0 in the frontier tier, and otherwise 0.9. The network tier has "2.0" alone.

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
    world, submission, log = folder_of(world), Path(submission), None if audit is None else Path(audit)
    rubric = rubric_of(world, rubric)
    key = AnswerKey.read(world)
    require_one_world(world)
    folder = submission.parent.resolve()
    if folder.name == WORK and (own := folder.with_name(LOGS) / AUDIT_LOG).is_file():
        if log and read_log(log, RootModel[Any]) != read_log(own, RootModel[Any]):
            raise InputError(f"{log} is of another run than {submission}, whose log is {own}")
        require_log_of(world, log := own)
    elif log and rubric.pays_for_experiments:
        require_log_of(world, log)
    return score_files(key, submission, log, rubric)


def score_files(key: AnswerKey, path: Path, audit: Path | None, rubric: Rubric) -> Score:
    """For files that are known to belong together."""
    scored: Callable[..., Score] = partial(Score, rubric_version=rubric.version)
    if bool(key.manifest.effects) != rubric.estimates:
        raise InputError("the world is damaged: its manifest is not of its recipe's tier")
    proteins = frozenset(molecule_ids(key.manifest.proteins))
    notes = Notes()
    tested = _tested_proteins(audit, proteins, notes) if audit and rubric.pays_for_experiments else set()
    try:
        answer = rubric.read(path, proteins, notes)
    except MissingFileError:
        return scored(status="no_submission", cause=f"there is no file {str(path)!r}")
    except InputError as error:
        return scored(status="invalid_submission", cause=str(error))
    phenotypes = dict(_correlations(path.parent, answer.phenotype_files, key, rubric, notes))

    points = rubric.points(key, answer, tested)
    points["phenotype_construction"] = fmean(
        phenotype_construction(phenotype.correlation, baseline, rubric.full_correlation)
        for phenotype, baseline in zip(phenotypes.values(), key.built_in_correlations, strict=True)
    )
    total = sum(points[field] for field in rubric.components)
    points |= {"TOTAL": min(max(total, 0), 100)} | ({"unfloored": total} if rubric.keeps_unfloored else {})
    key_warnings = [_NO_SUSPECTS] if key.suspects is None and rubric.probabilistic else []
    details = {f"phenotype_{name}": value for name, value in vars(next(iter(phenotypes.values()))).items()}
    details["phenotypes"] = phenotypes
    details["surrogate_flagged"] = surrogate_claimed_as(key.manifest, answer, "misaligned") > 0
    return scored(
        status="ok",
        **{field: round(value, 2) + 0.0 for field, value in points.items()},  # adding 0 turns -0.0 into 0.0
        **{field: value for field, value in details.items() if field not in rubric.unused_fields},
        warnings=(*notes.warnings(), *key_warnings),
    )


def _correlations(
    folder: Path, files: dict[str, object], key: AnswerKey, rubric: Rubric, notes: Notes
) -> Iterator[tuple[str, Correlation]]:
    for disease, (name, file) in enumerate(files.items()):
        try:
            values = read_phenotype(folder, file, f"{name}.csv", len(key.liability), notes)
            yield name, correlate(values, key, disease=disease, everyone=rubric.fills_phenotype)
        except InputError as error:
            # Such a score has no `phenotype_cause`.
            if rubric.estimates and (file or not isinstance(error, MissingFileError)):
                notes.add(f"{name} phenotype not scored, as {error}", file or f"{name}.csv")
            yield name, Correlation(cause=str(error))


class _LogEntry(BaseModel):
    # A refused request is logged as it was made, so these two may hold anything.
    action: JsonValue
    protein: JsonValue
    status: str


def _tested_proteins(path: Path, proteins: frozenset[str], notes: Notes) -> set[str]:
    """The proteins on which an experiment was delivered."""
    tested = set()
    for entry in read_log(path, _LogEntry):
        if entry.status.strip().lower() != "ok" or not entry.protein:
            continue
        if str(entry.action).strip().lower() not in EXPERIMENTS:
            notes.add("audit log: action ignored, as it is no experiment", entry.action)
        elif (protein := str(entry.protein).strip().upper()) not in proteins:
            notes.add("audit log: experiment ignored, as it is on no protein of this world", entry.protein)
        else:
            tested.add(protein)
    return tested
