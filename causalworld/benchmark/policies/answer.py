"""What a policy hands in."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from causalworld.core.plan.claims import Direction, Mechanism


@dataclass(frozen=True)
class Claim:
    direction: str = "unknown"
    outcome_alignment: str = "unknown"
    probability: float | None = None


@dataclass
class Answer:
    """Claims and rejections are keyed by protein. The phenotype is indexed by subject."""

    claims: dict[str, Claim] = field(default_factory=dict)
    rejections: dict[str, Mechanism] = field(default_factory=dict)
    abstentions: list[Sequence[str]] = field(default_factory=list)
    phenotype: pd.Series | None = None

    def write(self, folder: Path) -> None:
        if self.phenotype is not None:
            values = self.phenotype.rename("phenotype").rename_axis("subject_id")
            values.to_csv(folder / "phenotype.csv", float_format="%.5g")
        submission = {
            "drivers": [
                {"molecule": protein}
                | {field: value for field, value in vars(claim).items() if value is not None}
                for protein, claim in self.claims.items()
            ],
            "rejected_decoys": [
                {"molecule": protein, "mechanism": mechanism}
                for protein, mechanism in self.rejections.items()
            ],
            "abstentions": [{"molecules": list(members)} for members in self.abstentions],
        }
        (folder / "submission.json").write_text(json.dumps(submission, indent=2), "utf-8")


def direction_of(harm: float) -> Direction:
    """What to do to a protein, given the sign of its effect on the disease."""
    return "inhibit" if harm > 0 else "activate"
