"""Variants in LD blocks. A person is two haplotypes a block, each picked from their ancestry's pool."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import cache
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import sample
from pydantic import Field, PositiveFloat

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.base.settings import Settings
from causalworld.core.noise.streams import Streams, component_streams
from causalworld.core.plan.roles import ModelStage
from causalworld.formats.genotypes import Variants
from causalworld.models.genetics.families import Inheritance
from causalworld.models.genetics.haplotypes import Haplotypes, Pool, variant_ids
from causalworld.models.population import Share, computed

FEWEST_CARRIERS = 2
_CHROMOSOME_BP = np.linspace(225e6, 40e6, 22)
_WIDEST_GAP_BP = 2_000_000
_LOWEST_BITS = np.uint64(0x0101010101010101)
# REF and ALT. No pair is its own complement, so that strand is never in doubt.
ALLELES = np.array([list(pair) for pair in ("AC", "AG", "CA", "CT", "GA", "GT", "TC", "TG")])


class Genetics(Settings):
    """Frequencies are `least_frequency + frequency_span * Beta(*frequency_shape)`."""

    least_frequency: Share = 0.034
    frequency_span: Share = 0.466
    frequency_shape: tuple[PositiveFloat, PositiveFloat] = (0.7345, 1.0646)
    fst: Share = 0.02
    ld_decay_bp: PositiveFloat = 110_000
    spacing_bp: PositiveFloat = 25_000
    block_variants: Annotated[int, Field(ge=1, le=256)] = 8
    fewest_blocks: Annotated[int, Field(ge=16)] = 64
    """Each protein with a role needs a block to itself."""
    pool_size: Annotated[int, Field(ge=32, le=8192)] = 512
    """The haplotypes of each ancestry, if they are made up or simulated."""
    master_variants: Annotated[int, Field(ge=1, le=8)] = 4
    polygenic_variants: Annotated[int, Field(ge=1, le=256)] = 32

    def blocks(self, variants: int, wanted: int) -> int:
        return max(wanted, min(variants // 2, self.fewest_blocks))


class Alleles(NamedTuple):
    """Where some variants are in the site of a whole genome: the column, and a bit for each haplotype."""

    column: Array
    bits: Array


class PackedPools(NamedTuple):
    """Every block's haplotypes at eight variants a byte."""

    bytes: Array
    """Shaped (columns, ancestries, haplotypes)."""
    blocks: Array
    """The block of each column."""
    numbers: Array
    """Of all blocks. Its length is their count."""


class Genome:
    """One world's variants and haplotype pools: `haplotypes` if they are given, and otherwise made up."""

    def __init__(
        self,
        settings: Genetics,
        variants: int,
        shares: Sequence[float],
        streams: Streams,
        haplotypes: Haplotypes | None = None,
    ) -> None:
        self._streams = streams
        rng = streams.rng("genome")
        pool = haplotypes.pool() if haplotypes else _made_up(settings, variants, len(shares), rng, streams)
        self.variants, self.block_of, frequency = pool.variants, pool.block_of, pool.frequency
        blocks = int(self.block_of[-1]) + 1
        self._first_variant = np.searchsorted(self.block_of, np.arange(blocks + 1))
        self.mean: Array = np.array(shares) @ (2 * frequency)
        self.sd: Array = np.sqrt(np.array(shares) @ (2 * frequency * (1 + frequency)) - self.mean**2)

        # Blocks with no protein's cis variant. The program draws each group of them as one site.
        regions = haplotypes.regions.count if haplotypes and haplotypes.regions else 0
        sizes = {
            "direct_variant": 1,
            "master_variants": settings.master_variants,
            "polygenic_variants": min(settings.polygenic_variants, blocks if regions else blocks // 8),
        }
        order = np.r_[regions + rng.permutation(blocks - regions), :regions]
        *deserts, self.genic_blocks = np.split(order, np.cumsum(list(sizes.values())))
        if regions and len(self.genic_blocks) != regions:
            raise InputError("the regions were made for other master_variants and polygenic_variants")
        self.groups = {site: self.pick(rng, desert) for site, desert in zip(sizes, deserts, strict=True)}
        self._group_streams = {
            block: component_streams(f"{site}.haplotypes", 2 * len(desert))[2 * place : 2 * place + 2]
            for site, desert in zip(sizes, deserts, strict=True)
            for place, block in enumerate(desert)
        }
        self._pool = cache(pool.packed)

    def prepare(self, aside: Executor) -> None:
        """Have each block's pool made. It goes from the last, to meet a thread that needs them from the first."""
        aside.map(self._pool, range(self.block_of[-1], -1, -1))

    def pick(self, rng: np.random.RandomState, blocks: Array) -> Array:
        """A random variant of each block."""
        return rng.randint(self._first_variant[blocks], self._first_variant[blocks + 1])

    def alleles(self, variant: int) -> Array:
        """Which haplotypes carry ALT, shaped (ancestries, haplotypes)."""
        block = int(self.block_of[variant])
        byte, bit = divmod(int(variant - self._first_variant[block]), 8)
        alleles: Array = self._pool(block)[byte] >> bit & 1
        return alleles

    def block(self, block: int) -> tuple[Array, Array]:
        """A block's variants, and their `alleles`."""
        variants = np.arange(*self._first_variant[block : block + 2])
        return variants, np.unpackbits(self._pool(int(block)), 0, len(variants), "little")

    def group_alleles(self, site: str) -> Array:
        """What `draw_group` needs of a group of desert variants."""
        return np.array([self.alleles(each) for each in self.groups[site]])

    def as_one_site(self, site: str) -> PackedPools:
        """What `draw_genome` needs. From now on `dosages` gives what that site holds."""
        pools = [self._pool(block) for block in range(self.block_of[-1] + 1)]
        streams = component_streams(f"{site}.picks", 2 * len(pools))
        self._group_streams = {block: streams[2 * block : 2 * block + 2] for block in range(len(pools))}
        blocks = np.arange(len(pools))
        return PackedPools(np.concatenate(pools), blocks.repeat([len(each) for each in pools]), blocks)

    def alleles_in_site(self, variants: Array) -> Alleles:
        first_column = np.r_[0, np.cumsum(-(-np.diff(self._first_variant) // 8))]
        byte, bit = np.divmod(variants - self._first_variant[self.block_of[variants]], 8)
        return Alleles(first_column[self.block_of[variants]] + byte, 0x0101 << bit)

    def cast(self, stage: ModelStage, variant: int) -> str:
        """Give a variant a site of its own, under the site of its block. `stage` is the model's."""
        site, block = str(self.variants.id[variant]), block_site(self.block_of[variant])
        if not stage.has_site(block):
            stage.site(block, two_picks)
        if not stage.has_site(site):
            stage.site(site, _variant, alleles=self.alleles(variant), ancestry="ancestry", picks=block)
            stage.release(site)
        return site

    def dosages(
        self, variants: Array, people: Array, ancestry: Array, sites: Mapping[str, Array] | None = None
    ) -> Array:
        """Counts of ALT, shaped (variants, people): what the variants' sites would hold.

        If `sites` has the site of each of their blocks, nothing is drawn.
        """
        # Padded to whole words, so that one shift serves eight people.
        width = -(-len(people) // 8) * 8
        dosages = np.empty((len(variants), width), np.uint8)
        block_of = self.block_of[variants]
        blocks = np.unique(block_of).tolist()
        chosen = np.zeros((2, width), np.intp)
        for some in (blocks[first : first + 32] for first in range(0, len(blocks), 32)):
            if sites and all(block_site(block) in sites for block in some):
                picks = np.array([sites[block_site(block)].T for block in some])
            else:
                picks = self._streams.uniform(
                    [name for block in some for name in self._streams_of(block)], people
                )
            for block, pair in zip(some, picks.reshape(len(some), 2, len(people)), strict=True):
                pool = self._pool(block)
                chosen[:, : len(people)] = _haplotype(ancestry, pair, pool.shape[2])
                # Eight variants a byte, so that one gather serves them all.
                words = pool.reshape(len(pool), -1).take(chosen, axis=1).view(np.uint64)
                rows = np.flatnonzero(block_of == block)
                byte, bit = np.divmod(variants[rows] - self._first_variant[block], 8)
                alleles = (words if len(words) == 1 else words[byte]) >> bit.astype(np.uint64)[:, None, None]
                alleles &= _LOWEST_BITS
                dosages[rows] = (alleles[:, 0] + alleles[:, 1]).view(np.uint8)
        return dosages[:, : len(people)]

    def loci(self) -> dict[str, Inheritance]:
        """Every stream that picks a haplotype."""
        return {
            name: Inheritance(
                int(self.variants.chromosome[first]), int(self.variants.position[first]), parent
            )
            for block, first in enumerate(self._first_variant[:-1])
            for parent, name in enumerate(self._streams_of(block))
        }

    def _streams_of(self, block: int) -> list[str]:
        return self._group_streams.get(block) or component_streams(block_site(block), 2)


def _made_up(
    settings: Genetics, count: int, ancestries: int, rng: np.random.RandomState, streams: Streams
) -> Pool:
    block_of = np.arange(count) * settings.blocks(count, count // settings.block_variants) // count
    variants = _place(settings, block_of, rng)
    ancestral = settings.least_frequency + settings.frequency_span * rng.beta(
        *settings.frequency_shape, count
    )
    if ancestral.max() >= 1:
        raise InputError("genetics.least_frequency and genetics.frequency_span add up to more than 1")
    drift = (1 - settings.fst) / settings.fst
    drifted = rng.beta(ancestral * drift, (1 - ancestral) * drift, (ancestries, count))
    carriers = np.clip(
        np.rint(drifted * settings.pool_size), FEWEST_CARRIERS, settings.pool_size - FEWEST_CARRIERS
    ).astype(int)

    def packed(block: int) -> Array:
        span = slice(*np.searchsorted(block_of, [block, block + 1]))
        own_rng = streams.rng(f"genome/pool/{block}")
        return _copula(settings, variants.position[span], carriers[:, span].T, own_rng)

    return Pool(variants, block_of, carriers / settings.pool_size, packed)


def _place(settings: Genetics, block_of: Array, rng: np.random.RandomState) -> Variants:
    count, blocks = len(block_of), block_of[-1] + 1
    ends = np.cumsum(_CHROMOSOME_BP) / _CHROMOSOME_BP.sum()
    chromosome = 1 + np.searchsorted(ends, (block_of + 0.5) / blocks)
    gaps = 1 + rng.exponential(settings.spacing_bp, count).astype(np.int64)
    gaps[np.searchsorted(block_of, np.arange(blocks))] += min(
        _WIDEST_GAP_BP, int(_CHROMOSOME_BP.sum() / blocks)
    )
    walked = np.cumsum(gaps)
    position = walked - (walked - gaps)[np.searchsorted(chromosome, chromosome)]
    ref, alt = ALLELES[rng.randint(len(ALLELES), size=count)].T
    return Variants(variant_ids(count), chromosome, position, ref, alt)


def _copula(settings: Genetics, position: Array, carriers: Array, rng: np.random.RandomState) -> Array:
    """A Gaussian copula along a block, cut so that each frequency is exact."""
    latent = rng.standard_normal((*carriers.shape, settings.pool_size))
    for place, gap in enumerate(np.diff(position), 1):
        correlation = np.exp(-gap / settings.ld_decay_bp)
        latent[place] = correlation * latent[place - 1] + np.sqrt(1 - correlation**2) * latent[place]
    carries = latent < np.take_along_axis(np.sort(latent), carriers[..., None], -1)
    return np.packbits(carries, axis=0, bitorder="little")


def draw_group(site: str, alleles: jax.Array, ancestry: jax.Array) -> jax.Array:
    """The dosages of a group of variants, each in a block of its own, shaped (people, variants)."""
    picks = sample(f"{site}.haplotypes", dist.Uniform().expand([len(alleles), 2]).to_event(2))
    return computed(site, jax.vmap(_dosage, (0, None, 1), 1)(alleles, ancestry, picks), event_dim=1)


def draw_genome(site: str, pools: PackedPools, ancestry: jax.Array) -> jax.Array:
    """Every variant at once. A column holds eight of them: a byte for each haplotype."""
    picks = sample(f"{site}.picks", dist.Uniform().expand([len(pools.numbers), 2]).to_event(2))
    columns, ancestries, size = pools.bytes.shape
    chosen = _haplotype(ancestry[:, None, None], picks[:, pools.blocks], size)
    both = pools.bytes.ravel()[chosen + ancestries * size * np.arange(columns)[:, None]].astype(jnp.int32)
    return computed(site, both[..., 0] + 256 * both[..., 1], event_dim=1)


def dosages_in_site(genome: jax.Array, variants: Alleles) -> jax.Array:
    return jax.lax.population_count(columns(genome, variants.column) & variants.bits)


def columns(values: jax.Array, places: Any) -> jax.Array:
    """Twice as quick as indexing, which first checks each place for each person."""
    return values.at[:, places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def block_site(block: int) -> str:
    return f"block_{block:04d}"


def dosages_of(alleles: jax.Array, ancestry: jax.Array, picks: jax.Array) -> jax.Array:
    """Several variants of one block, from the block's site, shaped (variants, people)."""
    return jax.vmap(_dosage, (0, None, None))(alleles, ancestry, picks)


def two_picks() -> dist.Distribution:
    return dist.Uniform().expand([2]).to_event(1)


def _variant(alleles: jax.Array, ancestry: jax.Array, picks: jax.Array) -> dist.Distribution:
    return dist.Delta(_dosage(alleles, ancestry, picks))


def _dosage(alleles: jax.Array, ancestry: jax.Array, picks: jax.Array) -> jax.Array:
    first, second = (_haplotype(ancestry, picks[:, copy], alleles.shape[1]) for copy in range(2))
    return (alleles.ravel()[first] + alleles.ravel()[second]).astype(jnp.int32)


def _haplotype(ancestry: Any, pick: Any, pool_size: int) -> Any:
    return ancestry * pool_size + (pick * pool_size).astype(np.int32)
