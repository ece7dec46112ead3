"""Chooses a VCF's variants, in blocks. A person's blocks are drawn apart, so LD across a cut is lost.

Cuts therefore fall in gaps: those that the file has, and those made by leaving variants out.
"""

from itertools import pairwise

import numpy as np

from causalworld.base.arrays import Array
from causalworld.models.genetics.genome import Genetics

# For a block and its gap. Half of it is gap, at whose end little LD is left in people.
ROOMY_BP = 3_000_000
_OPEN_GAP_BP = ROOMY_BP // 2
# Kept even at the cost of the gaps, so that a small file still makes a world.
_ENOUGH_VARIANTS = 512
# Variants are kept with their neighbours, or a thinned block would have no strong LD.
_RUN = 4


def choose_blocks(
    chromosome: Array, position: Array, most: int, genetics: Genetics, *, fill: bool
) -> list[Array]:
    """The places of each block's variants: at most `most` in all, and with `fill` as many as there are."""
    count = min(most, len(position))
    edges, made = _territories(chromosome, position, count, genetics)
    sizes = np.diff(edges)
    # Each side of a cut gives a quarter of its variants to the gap.
    starts, stops = edges[:-1] + made[:-1] * (sizes // 4), edges[1:] - made[1:] * (sizes // 4)
    if not fill:
        count = min(count, max((stops - starts).sum(), _ENOUGH_VARIANTS))
    quotas = _share_out(count, stops - starts, sizes)

    rng, blocks = np.random.RandomState(0), []  # the same for every world, as a file's variants are
    for (first, end), start, stop, quota in zip(pairwise(edges), starts, stops, quotas, strict=True):
        # No thinner than a made-up block, which widens the gaps of a long file further.
        reach = np.searchsorted(position[start:stop], position[start] + quota * genetics.spacing_bp)
        width = max(quota, reach)
        left = np.clip((start + stop - width) // 2, first, end - width)
        turn = rng.permutation(width // _RUN + 1)[np.arange(width) // _RUN]
        blocks.append(left + np.sort(np.argsort(turn, kind="stable")[:quota]))
    return blocks


def _territories(chromosome: Array, position: Array, count: int, genetics: Genetics) -> tuple[Array, Array]:
    """The edges of the stretches that hold a block each, and whether each edge needs a gap made for it."""
    gaps = np.where(np.diff(chromosome) == 0, np.diff(position), np.inf)
    open_gaps = np.flatnonzero(gaps >= _OPEN_GAP_BP)
    wanted = np.maximum(_stretches(position, open_gaps)[1] // ROOMY_BP, 1).sum()
    blocks = genetics.blocks(count, min(wanted, count // genetics.block_variants))
    blocks = max(blocks, len(np.unique(chromosome)))
    widest = open_gaps[np.argsort(-gaps[open_gaps], kind="stable")[: blocks - 1]]
    open_edges, lengths = _stretches(position, np.sort(widest))
    parts = _share_out(blocks, lengths, np.maximum(np.diff(open_edges) // 2, 1))
    edges = [
        first + np.arange(part) * (end - first) // part
        for (first, end), part in zip(pairwise(open_edges), parts, strict=True)
    ]
    every = np.r_[np.concatenate(edges), len(position)]
    return every, ~np.isin(every, open_edges)


def _stretches(position: Array, gaps: Array) -> tuple[Array, Array]:
    """The edges and lengths of what lies between the gaps that follow these places."""
    edges = np.r_[0, gaps + 1, len(position)]
    return edges, position[edges[1:] - 1] - position[edges[:-1]] + 1


def _share_out(total: int, weights: Array, limits: Array) -> Array:
    """Whole shares, of at least one each, that follow `weights` as far as `limits` allow."""
    owner = np.repeat(np.arange(len(limits)), limits)
    had = np.arange(len(owner)) - (np.cumsum(limits) - limits)[owner]
    return np.bincount(owner[np.argsort(had / weights[owner], kind="stable")[:total]])
