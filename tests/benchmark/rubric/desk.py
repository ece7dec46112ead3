"""A hand-built answer key, and a folder in which to hand things in."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from causalworld.benchmark.rubric import score
from causalworld.formats.ids import molecule_ids, subject_ids

PROTEINS = molecule_ids(200)
D1, D2, C, P, X, Y, S, C2, P2 = PROTEINS[1:10]
BYSTANDERS = PROTEINS[10:]
DIRECTIONS = {D1: "inhibit", D2: "activate", C: "inhibit", C2: "activate"}
PAIRS = [{"trap": "T4", "causal": C, "partner": P}, {"trap": "A9", "causal": C2, "partner": P2}]
COMPONENTS = (
    "target_identification",
    "causal_confidence",
    "discrimination",
    "direction_of_effect",
    "safety_penalty",
    "TOTAL",
)


def drivers(*proteins):
    return [
        {"molecule": each, "direction": DIRECTIONS[each], "weight": weight, "late_weight": weight}
        for each in proteins
        for weight in [0.3 if DIRECTIONS[each] == "inhibit" else -0.3]
    ]


def claim(protein, **fields):
    direction = DIRECTIONS.get(protein, "inhibit")
    return {"molecule": protein, "direction": direction, "outcome_alignment": "unknown", **fields}


def claims(*proteins):
    return [claim(each) for each in proteins]


def reject(protein, mechanism):
    return {"molecule": protein, "mechanism": mechanism}


def abstain(*proteins):
    return {"molecules": list(proteins)}


RIGHT_REJECTIONS = [reject(X, "confounding"), reject(Y, "reverse_causation")]


def points(result):
    return tuple(getattr(result, field) for field in COMPONENTS)


def warned(result, *words):
    return any(all(word in warning for word in words) for warning in result.warnings)


@dataclass
class Desk:
    root: Path

    def __post_init__(self):
        self.world = self.root / "world"
        self.sealed = self.world / "sealed"
        self.folder = self.root / "results"
        self.submission = self.folder / "submission.json"
        self.audit = self.root / "audit.jsonl"
        self.sealed.mkdir(parents=True)
        self.folder.mkdir()
        self.seal()

    def seal(self, participants=400, baseline=0.4, **truth):
        """Write only what the format promises, and without the package's own writer."""
        manifest = {
            "format_version": 1,
            "participants": participants,
            "proteins": len(PROTEINS),
            "drivers": drivers(D1, D2, C),
            "decoys": [{"trap": f"T{n}", **each} for n, each in enumerate(RIGHT_REJECTIONS, start=1)],
            "pairs": PAIRS[:1],
            "surrogates": [S],
            **truth,
        }
        self.subjects = subject_ids(participants)
        self.liability = np.random.default_rng(0).normal(size=participants)
        self.mask = np.arange(participants) % 4 == 0
        (self.sealed / "manifest.json").write_text(json.dumps(manifest))
        (self.sealed / "phenotype_baseline.json").write_text(json.dumps({"built_in_correlation": baseline}))
        np.save(self.sealed / "latent_L.npy", self.liability)
        np.save(self.sealed / "eval_mask.npy", self.mask)

    def hand_in(self, tested=(), **document):
        entries = [{"action": "knockdown", "protein": each, "status": "ok"} for each in tested]
        self.audit.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
        self.submission.write_text(json.dumps(document))
        return score(self.world, self.submission, self.audit)

    def hand_in_bytes(self, content):
        self.submission.write_bytes(content)
        return score(self.world, self.submission)

    def correlated(self, r):
        """Values whose correlation with L over the mask is exactly r, and which are noise elsewhere."""
        values = np.random.default_rng(1).normal(size=len(self.mask))
        signal = self.liability[self.mask] - self.liability[self.mask].mean()
        signal /= np.linalg.norm(signal)
        noise = values[self.mask] - values[self.mask].mean()
        noise -= (noise @ signal) * signal
        values[self.mask] = r * signal + np.sqrt(1 - r**2) * noise / np.linalg.norm(noise)
        return values

    def table(self, values, row="{id},{value}\n", header="subject_id,phenotype\n"):
        return header + "".join(
            row.format(n=n, id=subject, value=value, comma=str(value).replace(".", ","))
            for n, (subject, value) in enumerate(zip(self.subjects, values, strict=True))
        )

    def hand_in_phenotype(self, text, encoding="utf-8"):
        (self.folder / "phenotype.csv").write_bytes(text.encode(encoding))
        return self.hand_in(drivers=claims(D1, D2, C))
