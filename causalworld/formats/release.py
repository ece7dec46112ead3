"""Reads a release, as an analyst would. Needs no JAX."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from causalworld.base.errors import InputError, unknown
from causalworld.base.output import is_litter
from causalworld.formats.genotypes import BED_MAGIC, unpacked

COVARIATES = {
    "age": "p21003_i0",
    "male": "p31_i0",
    "bmi": "p21001_i0",
    "smoking": "p20116_i0",
    "exercise": "p22040_i0",
    "centre": "p54_i0",
}
"""Each site's column in the table `covariates`."""


class Release:
    """The files that an analyst is given.

    Args:
        path: A folder `release/`, or the folder of its world.
    """

    def __init__(self, path: str | Path) -> None:
        path = Path(path)
        self.path = path / "release" if (path / "release").is_dir() else path
        if not (self.path / "covariates.parquet").is_file():
            raise InputError(f"{path} is not a release: it has no covariates.parquet")

    def __repr__(self) -> str:
        return f"Release({str(self.path)!r})"

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes."""
        return sorted(path.stem for path in self.path.glob("*.parquet") if not is_litter(path))

    def table(self, name: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """One table, as a DataFrame.

        Args:
            name: One of `tables`, such as "proteomics".
            columns: Those to read. By default all.
        """
        with self._reading(name) as path:
            return pd.read_parquet(path, columns=None if columns is None else list(columns))

    def columns(self, name: str) -> list[str]:
        """The columns that `table` would give, without reading it.

        Args:
            name: One of `tables`.
        """
        with self._reading(name) as path:
            schema = pq.read_schema(path)
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        return [column for column in schema.names if column not in index]

    def variants(self) -> pd.DataFrame:
        """Each variant's chromosome, position and alleles, indexed by its id."""
        names = ["chromosome", "variant", "morgans", "position", "alt", "ref"]
        bim = pd.read_csv(self.path / "genotypes.bim", sep="\t", names=names, index_col="variant")
        return bim.drop(columns="morgans")

    def genotypes(self, variants: Sequence[str] | None = None) -> pd.DataFrame:
        """Counts of ALT as int8, with a row for each person and a column for each variant.

        Args:
            variants: The ids of those to read. By default all.
        """
        known = self.variants().index
        wanted = known if variants is None else pd.Index(variants, name=known.name)
        if len(absent := wanted.difference(known)):
            raise unknown("variant", absent[0], known)
        subjects = pd.read_csv(self.path / "genotypes.fam", sep="\t", header=None)[1].rename("subject_id")
        bed, shape = self.path / "genotypes.bed", (len(known), -(-len(subjects) // 4))
        if bed.stat().st_size != len(BED_MAGIC) + shape[0] * shape[1]:
            raise InputError(f"{bed} is damaged: its size does not fit the .bim and .fam files")
        packed = np.memmap(bed, np.uint8, "r", offset=len(BED_MAGIC), shape=shape)[known.get_indexer(wanted)]
        dosages = unpacked(packed)[:, : len(subjects)]
        return pd.DataFrame(dosages.T, index=pd.Index(subjects), columns=wanted, copy=False)

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        if name not in self.tables:
            raise unknown("table", name, self.tables)
        path = self.path / f"{name}.parquet"
        try:
            yield path
        except pa.ArrowInvalid as error:
            raise InputError(f"cannot read {path}: {error!s:.120}") from None
