"""Dense regions: blocks that keep every common variant, as an imputed GWAS has them around a gene."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from causalworld.base.arrays import Array
from causalworld.formats.genotypes import Variants
from causalworld.models.genetics.genome import Genetics
from causalworld.models.genetics.haplotypes import Haplotypes, Regions, variant_ids

FEWEST_IN_A_REGION = 32
_BETWEEN_DESERTS_BP = 1_000_000


class Snp(NamedTuple):
    chromosome: int
    position: int
    ref: str
    alt: str
    calls: Array
    """The haplotypes' alleles in order of population, at eight a byte."""


def columns_of(snps: Iterable[Snp]) -> tuple[Variants, Array]:
    """The variants, numbered in order, and their calls."""
    *columns, calls = map(np.array, zip(*snps, strict=True))
    return Variants(variant_ids(len(calls)), *columns), calls


def haplotypes_of(
    regions: Sequence[Sequence[Snp]], length_bp: int, genetics: Genetics, sizes: dict[str, int], summary: str
) -> Haplotypes:
    """The regions, and after them a block of one variant for each that acts far from any gene.

    Those borrow the calls of the regions' variants, and so have real frequencies. Blocks are drawn apart, so they
    are in LD with nothing.
    """
    dense = [snp for region in regions for snp in region]
    last, count = dense[-1], 1 + genetics.master_variants + genetics.polygenic_variants
    deserts = [
        dense[place * len(dense) // count]._replace(
            chromosome=last.chromosome, position=last.position + (place + 2) * _BETWEEN_DESERTS_BP
        )
        for place in range(count)
    ]
    variants, calls = columns_of([*dense, *deserts])
    block_of = np.repeat(np.arange(len(regions) + count), [*map(len, regions), *[1] * count])
    kept = Haplotypes.of(variants, block_of, calls, sizes, summary)
    return kept.replace(regions=Regions(count=len(regions), length_bp=length_bp))
