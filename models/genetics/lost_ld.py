"""Measures the LD that the cuts between blocks lose, and says so."""

from itertools import pairwise

import numpy as np

from causalworld.base.arrays import Array
from causalworld.formats.genotypes import Variants
from causalworld.models.genetics.blocks import ROOMY_BP

_NEGLIGIBLE_R2 = 0.002
_MEASURED_IN_A_BLOCK = 64
# A distance with fewer pairs counts for less, since its mean is mostly noise.
_ENOUGH_PAIRS = 200


def describe_lost_ld(variants: Variants, block_of: Array, calls: Array, sizes: list[int]) -> str:
    """`calls` has a row for each variant: the haplotypes of populations of these `sizes`, at eight a byte."""
    blocks = np.split(np.arange(len(block_of)), np.flatnonzero(np.diff(block_of)) + 1)
    beside = [pair for pair in pairwise(blocks) if len({*variants.chromosome[np.concatenate(pair)]}) == 1]
    if not beside:
        return "No chromosome is cut, so all their LD is kept."
    gap = min(variants.position[right[0]] - variants.position[left[-1]] for left, right in beside)
    loss = _greatest_loss(variants.position, beside, calls, sizes)
    lost = f"mean r2 falls short by up to {loss:.4f} between variants over {gap // 1000:,} kb apart"
    # What is within the reach of chance, the file itself hardly shows.
    if loss <= max(_NEGLIGIBLE_R2, 0.5 / sum(sizes)):
        return f"LD is kept: {lost}."
    stride = np.median([variants.position[right[0]] - variants.position[left[0]] for left, right in beside])
    if stride < ROOMY_BP / 2:
        room = len(blocks) * ROOMY_BP // 10**6
        return f"The file is too short to keep its LD: {lost}. Give about {room:,} Mb or more."
    return (
        f"LD is lost between blocks: {lost}. Ask for fewer variants, which widens the gaps; "
        "or, if the samples are of several populations, name them with populations."
    )


def _greatest_loss(
    position: Array, beside: list[tuple[Array, Array]], calls: Array, sizes: list[int]
) -> float:
    """The most that the curve of mean r2 drops, over distances that double, less what chance gives a pair."""
    octaves, losses = [], []
    for pair in beside:
        left, right = (block[:: -(-len(block) // _MEASURED_IN_A_BLOCK)] for block in pair)
        both = np.r_[left, right]
        alleles = _standardised(calls[both], sizes)
        first, second = np.triu_indices(len(left), 1, len(both))
        r2 = (alleles[: len(left)] @ alleles.T)[first, second] ** 2
        octaves.append(np.log2(position[both[second]] - position[both[first]]).astype(int))
        losses.append((second >= len(left)) * (r2 - 1 / (sum(sizes) - len(sizes))))
    octave = np.concatenate(octaves)
    means = np.bincount(octave, np.concatenate(losses)) / np.maximum(np.bincount(octave), _ENOUGH_PAIRS)
    return max(0.0, float(means.max()))


def _standardised(calls: Array, sizes: list[int]) -> Array:
    """Alleles whose products are correlations within populations."""
    alleles = np.unpackbits(calls, axis=1, count=sum(sizes)).astype(float)
    for population in np.split(alleles, np.cumsum(sizes)[:-1], axis=1):
        population -= population.mean(1, keepdims=True)
    alleles /= np.maximum(np.linalg.norm(alleles, axis=1, keepdims=True), 1e-9)
    return alleles
