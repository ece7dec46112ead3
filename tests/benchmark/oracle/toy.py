"""A world written by hand and a laboratory to match, so that most tests need no JAX."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from causalworld.benchmark.oracle import Laboratory
from causalworld.core.plan.claims import Driver, Pair
from causalworld.formats.ids import molecule_ids, subject_ids
from causalworld.formats.sealed import AnswerKey, Manifest
from causalworld.formats.sums import write_sums

PEOPLE = 400
PROTEINS = tuple(molecule_ids(60))
CAUSAL, PARTNER = "PROT_0003", "PROT_0007"
SUBMISSION = {"drivers": [{"molecule": CAUSAL, "direction": "inhibit"}]}
SUBMIT = f"(WORK / 'submission.json').write_text({json.dumps(SUBMISSION)!r})\n"
# Target 30 and direction 20; and confidence 25, once the pair's causal member has been tested.
UNTESTED, TESTED = 50, 75

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")


def answer(kind, protein):
    return {"action": kind, "status": "ok", "protein": protein, "delta": {"ef": 0.05 * (protein == CAUSAL)}}


def laboratory(answer=answer, fingerprint="toy"):
    return Laboratory(PROTEINS, answer, fingerprint)


def write_world(folder):
    (folder / "release").mkdir(parents=True)
    people = pd.Index(subject_ids(PEOPLE), name="subject_id")
    levels = np.random.default_rng(0).standard_normal((PEOPLE, len(PROTEINS)), np.float32)
    pd.DataFrame(levels, people, PROTEINS).to_parquet(folder / "release" / "proteomics.parquet")
    manifest = Manifest(
        participants=PEOPLE,
        proteins=len(PROTEINS),
        drivers=[Driver(molecule=CAUSAL, direction="inhibit", weight=0.3, late_weight=0.3)],
        pairs=[Pair(trap="T4", causal=CAUSAL, partner=PARTNER)],
    )
    AnswerKey(manifest, levels[:, 3], np.arange(PEOPLE) % 2 == 0, 0.4).write(folder)
    write_sums(folder)
    return folder


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
