"""What a dense region's variants do to any trait, measured by `do`. Nothing here reads an equation."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, cast

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.engine.interventions import per_person
from causalworld.core.engine.summaries import mean_of
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.claims import Hypothesis
from causalworld.core.truth.effects import FIRST_RESERVED_PERSON
from causalworld.core.world import World, plan_of, simulator_of
from causalworld.models.genetics.genome import block_site
from causalworld.models.genetics.proteome import RegionalProteome

_PEOPLE_AT_ONCE, _MOST_PEOPLE = 64 * BLOCK, 1024 * BLOCK
# In SDs of the trait. It is the standard error of a common variant in a GWAS of 50 million.
_SMALL_ERROR = 2e-4
# The sites that show whether an outcome is moved. A yes or no alone might not change for anyone who is drawn.
_OUTCOMES = {
    "liability": ("liability",),
    "prevalent": (mean_of("prevalent"),),
    "event": ("log_hazard", "event"),
}


def proteome_of(world: World) -> RegionalProteome:
    proteome = plan_of(world).layout.proteome
    if not isinstance(proteome, RegionalProteome):
        raise InputError('this world has no dense regions; give its model haplotypes="simulated"')
    return proteome


def regional_truth(world: World) -> dict[str, Any]:
    """`Truth.causal_variants` and `Truth.colocalisation`."""
    proteome, people = proteome_of(world), FIRST_RESERVED_PERSON + np.arange(BLOCK)
    names, with_sites = proteome.genome.variants.id, _with_sites(world)
    watched = [site for sites in _OUTCOMES.values() for site in sites]
    draw = simulator_of(world).arms(people[0], BLOCK, _sites(world, [*watched, *proteome.ids], with_sites))
    of_assay = {protein: set(proteome.signals(protein).tolist()) for protein in proteome.ids}
    of_outcome: dict[str, set[int]] = {outcome: set() for outcome in _OUTCOMES}
    for variant in with_sites.tolist():
        arms = [{str(names[variant]): dosage} for dosage in (0.0, 2.0)]
        none, two = map(draw, arms)
        for outcome, sites in _OUTCOMES.items():
            if any((none[site] != two[site]).any() for site in sites):
                of_outcome[outcome].add(variant)
        # Untreated, or whatever raises the risk of disease would count as a pQTL of each protein that drugs move.
        nearby = [proteome.ids[row] for row in np.flatnonzero(proteome.region == _region(world, variant))]
        low, high = (_assays(world, nearby, draw(arm | {"treated": 0.0}), people) for arm in arms)
        for protein, is_moved in zip(nearby, (low != high).any(1), strict=True):
            (of_assay[protein].add if is_moved else of_assay[protein].discard)(variant)
    return {
        "causal_variants": {protein: tuple(names[sorted(own)].tolist()) for protein, own in of_assay.items()},
        "colocalisation": {
            protein: {
                outcome: _hypothesis(own, {each for each in moving if _region(world, each) == region})
                for outcome, moving in of_outcome.items()
            }
            for (protein, own), region in zip(of_assay.items(), proteome.region, strict=True)
        },
    }


@lru_cache(maxsize=16)
def haplotype_means(world: World, region: int, ancestry: int, trait: str) -> Array:
    """For each haplotype of an ancestry's pool, the trait's mean in people who have it and any other.

    A trait is a site, or a protein, which stands for its assay. Haplotypes with the same causal alleles are one arm.
    """
    _require_only_causal_paths(world, region)
    proteome, with_sites = proteome_of(world), _with_sites(world)
    read = mean_of(trait) if trait not in proteome.row and simulator_of(world).has(mean_of(trait)) else trait
    names, causes = proteome.genome.variants.id, simulator_of(world).causes(_sites(world, [read], ()))
    read_variants = [each for each in with_sites if names[each] in causes]
    causal = np.union1d(read_variants, proteome.signals(trait) if trait in proteome.row else []).astype(int)
    causal = causal[_region(world, causal) == region]
    members, alleles = proteome.genome.block(region)
    pool = alleles[causal - members[0], ancestry].T
    kinds, kind_of = np.unique(pool, axis=0, return_inverse=True)
    shares, sites = (
        np.bincount(kind_of) / len(pool),
        _sites(world, [read], np.intersect1d(causal, with_sites)),
    )

    totals, squares, drawn = np.zeros(len(kinds)), 0.0, 0
    allowed = _SMALL_ERROR * np.std(ordinary_values(world, ancestry, trait), dtype=float)
    while not drawn or (drawn < _MOST_PEOPLE and np.sqrt(squares) / drawn > allowed):
        people = FIRST_RESERVED_PERSON + drawn + np.arange(_PEOPLE_AT_ONCE)
        draw, values = simulator_of(world).arms(people[0], len(people), sites), []
        for kind in kinds:
            dosages = dict(zip(names[causal].tolist(), (kind + pool[people % len(pool)]).T, strict=True))
            arm = {site: per_person(site, dosages[site], people[0]) for site in dosages if site in sites}
            values.append(_values(world, read, draw({"ancestry": float(ancestry), **arm}) | dosages, people))
        totals += np.sum(values, axis=1, dtype=float)
        squares += shares @ np.var(values - shares @ values, axis=1) * len(people)
        drawn += len(people)
    return np.asarray(totals[kind_of] / drawn)


@lru_cache(maxsize=16)
def ordinary_values(world: World, ancestry: int, trait: str) -> Array:
    """A trait in people of one ancestry. They are the same people for every trait."""
    people = FIRST_RESERVED_PERSON + np.arange(_PEOPLE_AT_ONCE)
    sites = _sites(world, [trait], ())
    drawn = world.do({"ancestry": ancestry}).draw(len(people), start=int(people[0]), sites=sites)
    values = _values(world, trait, drawn, people)
    if values.ndim > 1:
        raise InputError(f"{trait!r} has several numbers a person; ask about a site that has one")
    if not 0 < values.std(dtype=float) < np.inf:
        raise InputError(f"{trait!r} does not vary among {len(people):,} people of one ancestry")
    return values


def _hypothesis(of_assay: set[int], of_outcome: set[int]) -> Hypothesis:
    return cast(Hypothesis, f"H{4 if of_assay & of_outcome else bool(of_assay) + 2 * bool(of_outcome)}")


def _region(world: World, variants: Any) -> Any:
    return proteome_of(world).genome.block_of[variants]


def _with_sites(world: World) -> Array:
    """The variants that the program reads. Any other moves at most the proteins whose signal it is."""
    genome = proteome_of(world).genome
    return np.flatnonzero(
        np.isin(genome.variants.id, world.sites) & np.isin(genome.block_of, genome.genic_blocks)
    )


def _sites(world: World, traits: Iterable[str], variants: Iterable[int]) -> list[str]:
    """What must be drawn for these traits and variants."""
    proteome, known = proteome_of(world), set(world.sites)
    names = proteome.genome.variants.id
    sites = ["ancestry", *(str(names[variant]) for variant in variants)]
    for trait in traits:
        if trait in world.cast:
            sites += [world.cast[trait].assay(), *proteome.reads]
        elif trait in proteome.row:
            sites += [*proteome.reads, *sorted(known.intersection(names[proteome.signals(trait)].tolist()))]
        else:
            sites.append(trait)
    return list(dict.fromkeys(sites))


def _values(world: World, trait: str, sites: Mapping[str, Array], people: Array) -> Array:
    if trait in world.cast:
        return sites[world.cast[trait].assay()]
    return _assays(world, [trait], sites, people)[0] if trait in proteome_of(world).row else sites[trait]


def _assays(world: World, proteins: Sequence[str], sites: Mapping[str, Array], people: Array) -> Array:
    if not proteins:
        return np.empty((0, len(people)))
    proteome = proteome_of(world)
    return proteome.levels(proteome.batch(proteome.rows(proteins), sites, people), world.visits[0], {}).assay


def _require_only_causal_paths(world: World, region: int) -> None:
    """Within an ancestry, a variant must go with a trait only by causing it, or by LD with one that does."""
    genome = proteome_of(world).genome
    variants, block = set(genome.variants.id[genome.block_of == region].tolist()), block_site(region)
    if world.enrolment:
        raise InputError(
            f"statistics are of whole populations, and {world.enrolment[0]} enrols only some people"
        )
    for term in plan_of(world).terms:
        if term.site in {*variants, block, "ancestry"}:
            is_sound = term.verb == "define" and term.owner is None
        else:
            is_sound = all(each.site != block for each in term.inputs.values())
        if not is_sound:
            raise InputError(
                f"through {term.site}, the region's variants go with traits that they do not cause, "
                "so its statistics cannot be drawn without people"
            )
