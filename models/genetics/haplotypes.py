"""Pools of haplotypes, and the form in which a user's own are kept among a world's settings."""

import base64
import io
import math
import zipfile
import zlib
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveInt

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.base.settings import Settings
from causalworld.formats.genotypes import Variants

# Every ancestry's pool has one size, so a smaller one repeats. This often, all count about the same.
_FEWEST_REPEATS = 8


class Pool(NamedTuple):
    """What a genome is drawn from."""

    variants: Variants
    block_of: Array
    frequency: Array
    """Of ALT, shaped (ancestries, variants)."""
    packed: Callable[[int], Array]
    """A block's haplotypes at eight variants a byte, shaped (bytes, ancestries, haplotypes)."""


class Regions(Settings):
    """How many dense regions there are, and how long each is."""

    count: Annotated[int, Field(ge=1, le=64)] = 20
    length_bp: Annotated[int, Field(ge=10_000, le=2_000_000)] = 1_000_000


class Haplotypes(Settings):
    """What a world keeps of a phased VCF or a simulation: the calls themselves, so neither is needed again."""

    variants: PositiveInt
    populations: tuple[tuple[str, PositiveInt], ...]
    """The name of each ancestry and its number of haplotypes, the largest first."""
    summary: str
    """What was kept of the file, and what was left out."""
    arrays: str = Field(repr=False)
    """A NumPy archive in base64."""
    regions: Regions | None = None
    """If it is given, the first blocks are dense regions, and each of the others is one variant far from any gene."""

    @classmethod
    def of(
        cls, variants: Variants, block_of: Array, calls: Array, populations: dict[str, int], summary: str
    ) -> Self:
        """`calls` has a row for each variant: its haplotypes in order of population, at eight a byte."""
        archive = io.BytesIO()
        _, chromosome, position, ref, alt = variants
        np.savez_compressed(archive, chromosome, position, ref, alt, block_of, calls)
        return cls(
            variants=len(calls),
            populations=tuple(populations.items()),
            summary=summary,
            arrays=base64.b64encode(archive.getvalue()).decode(),
        )

    @property
    def sizes(self) -> list[int]:
        return [size for _, size in self.populations]

    def pool(self) -> Pool:
        try:
            archive = np.load(io.BytesIO(base64.b64decode(self.arrays)), allow_pickle=False)
            chromosome, position, ref, alt, block_of, calls = archive.values()
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"the stored haplotypes are damaged: {error}") from None
        sizes, total = self.sizes, sum(self.sizes)
        if calls.shape != (self.variants, -(-total // 8)):
            raise InputError("the stored haplotypes are damaged: they are not of the size stated")
        width = min(math.lcm(*sizes), _FEWEST_REPEATS * max(sizes))
        ends = np.cumsum(sizes)
        members = np.array(
            [end - size + np.arange(width) * size // width for size, end in zip(sizes, ends, strict=True)]
        )
        repeats = np.array([np.bincount(row, minlength=total) for row in members], np.float32)
        carriers = [
            repeats @ np.unpackbits(some, axis=1, count=total).T
            for some in np.split(calls, range(1024, len(calls), 1024))
        ]

        def packed(block: int) -> Array:
            alleles = np.unpackbits(calls[block_of == block], axis=1, count=total)
            return np.packbits(alleles, axis=0, bitorder="little").take(members, axis=1)

        variants = Variants(variant_ids(self.variants), chromosome, position, ref, alt)
        return Pool(variants, block_of, np.hstack(carriers).astype(float) / width, packed)


def variant_ids(count: int) -> Array:
    return _variant_ids(count).copy()


@lru_cache(maxsize=1)
def _variant_ids(count: int) -> Array:
    return np.array([f"VAR_{number:05d}" for number in range(count)])
