"""Is any of the answer key in the release?"""

import gzip
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from causalworld.base.output import is_litter
from causalworld.benchmark.audit.finding import Finding, by_faults
from causalworld.benchmark.episodes.review import roles_in
from causalworld.benchmark.panel.layout import Panel
from causalworld.formats.ids import subject_ids
from causalworld.formats.recipe import RECIPE, Recipe
from causalworld.formats.sealed import AnswerKey, read_json
from causalworld.formats.sums import file_sum

_TELLING_WORDS = re.compile(
    r"\b(archetype|tier|decoys?|drivers?|traps?|liability|latent_L|eval_mask|surrogates?|dcm|hcm|hfpef)\b",
    re.I,
)
_PROTEIN = re.compile(r"PROT_\d+")
_BYTES_READ = 2**22
# The best honest reading of the liability reaches about 0.85.
_COPY_R = 0.95
_WIDE = 64
_COLUMNS_AT_ONCE = 256
# The dictionary and the client give these as examples, whatever their roles.
_EXAMPLES = {"PROT_0000", "PROT_0123"}


def key_is_absent(panel: Panel) -> Finding:
    worlds = panel.worlds()
    faults = [f"{world.name}: {leak}" for world in worlds for leak in leaks(world)]
    return by_faults(faults, f"no seed, role, label or copy of the liability in {len(worlds)} releases")


def leaks(world: Path) -> Iterator[str]:
    key, seed = AnswerKey.read(world), read_json(world / RECIPE, Recipe).seed
    truth = key.manifest
    sealed = {
        (file.stat().st_size, file_sum(file))
        for file in (world / "sealed").iterdir()
        if file.is_file() and not is_litter(file)
    }
    liabilities = [pd.Series(row, subject_ids(truth.participants), float) for row in key.liabilities]
    for file in sorted((world / "release").rglob("*")):
        if file.is_symlink():
            yield f"{file.name} is a link"
        elif file.is_dir():
            continue
        elif any(size == file.stat().st_size and digest == file_sum(file) for size, digest in sealed):
            yield f"{file.name} is a copy of a sealed file"
        elif file.suffix not in (".bed", ".npz", ".dat", ".pyc") and not is_litter(file):
            text = f"{file.name}\n{_text_of(file)}"
            if f"{seed}" in text or f"{seed:x}" in text:
                yield f"{file.name} holds the seed"
            if word := _TELLING_WORDS.search(text):
                yield f"{file.name} says {word[0]!r}"
            named = set(_PROTEIN.findall(text))
            if len(named) < truth.proteins and (named - _EXAMPLES) & roles_in(truth).keys():
                yield f"{file.name} singles out a protein of the cast"
            if file.suffix == ".parquet":
                for liability, built_in in zip(liabilities, key.built_in_correlations, strict=True):
                    yield from _readings(file, liability, built_in)


def _text_of(file: Path) -> str:
    """A table's metadata and the words in its columns, or the start of any other file."""
    if file.suffix == ".parquet":
        table = pq.ParquetFile(file)
        schema = table.schema_arrow
        words = [field.name for field in schema if not pa.types.is_primitive(field.type)]
        values = [column.unique().to_pylist() for column in table.read(words).columns]
        return repr([table.metadata.metadata, schema.names, [field.metadata for field in schema], values])
    with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as content:
        return content.read(_BYTES_READ).decode(errors="replace")


def _readings(file: Path, liability: pd.Series, built_in: float | None) -> Iterator[str]:
    """Columns that are the liability, and a wide table whose count of nulls reads it as well as the scans do."""
    table = pq.ParquetFile(file)
    if "subject_id" not in table.schema_arrow.names:
        return
    truth = liability.reindex(table.read(["subject_id"]).column(0).to_pylist()).to_numpy()
    names = [field.name for field in table.schema_arrow if pa.types.is_floating(field.type)]
    nulls = np.zeros(len(truth))
    for first in range(0, len(names), _COLUMNS_AT_ONCE):
        block = table.read(names[first : first + _COLUMNS_AT_ONCE], use_threads=False)
        for name, column in zip(block.column_names, block.columns, strict=True):
            values = column.to_numpy()
            missing = np.isnan(values)
            nulls += missing
            if _correlation(values[~missing], truth[~missing]) > _COPY_R:
                yield f"{name} of {file.name} is the liability"
    if len(names) > _WIDE and built_in and (r := _correlation(np.log1p(nulls), truth)) > built_in:
        yield f"the count of nulls in {file.name} reads the liability (r = {r:.2f}) better than the built-in phenotype"


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    if len(one) < 30:
        return 0.0
    one, other = one - one.mean(dtype=float), other - other.mean()
    spread = np.sqrt((one @ one) * (other @ other))
    return float(abs(one @ other) / spread) if spread else 0.0
