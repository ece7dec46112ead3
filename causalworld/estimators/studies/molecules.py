"""The genotypes and proteins that a study's estimators see: a small part of a release, with its roles hidden."""

from collections.abc import Mapping
from functools import cached_property
from typing import cast

import numpy as np
from scipy.special import logit, softmax

from causalworld.base.arrays import Array
from causalworld.core.truth.effects import FIRST_RESERVED_PERSON
from causalworld.core.world import World, plan_of
from causalworld.models.genetics.genome import block_site
from causalworld.models.omics import Proteome

PROTEOME = frozenset({"proteins", "components"})

_PANEL = 192
_PEOPLE_FOR_COMPONENTS = 8192
_MARKERS, _RAREST = 64, 1e-3
_PEOPLE_OF_EACH_ANCESTRY = 1024


class Molecules:
    """Every variant that the program reads with the rest of its LD block, and a panel of proteins."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._proteome = proteome = cast(Proteome, plan_of(world).layout.proteome)
        self._genome = genome = proteome.genome
        with_sites = np.isin(genome.variants.id, world.sites)
        self._linked = np.flatnonzero(np.isin(genome.block_of, genome.block_of[with_sites]))
        self._groups = {site: variants for site, variants in genome.groups.items() if site in world.released}
        levels = [site for each in world.cast.values() for site in (each.basal(), each.level(), each.assay())]
        blocks = set(map(block_site, genome.block_of[with_sites])).intersection(world.sites)
        self.genotype_sites = [
            "ancestry",
            *self._groups,
            *sorted(blocks),
            *map(str, genome.variants.id[with_sites]),
        ]
        self.proteome_sites = [*self.genotype_sites, *proteome.reads, *levels]
        spread = np.linspace(0, len(proteome.ids) - 1, _PANEL).astype(int)
        self._panel = np.union1d(spread, [proteome.row[protein] for protein in world.cast]).astype(int)

    def genotypes(self, sites: Mapping[str, Array], people: Array) -> dict[str, Array]:
        names = self._genome.variants.id
        linked = self._genome.dosages(self._linked, people, sites["ancestry"], sites)
        dosages = dict(zip(names[self._linked], linked, strict=True))
        for site, variants in self._groups.items():
            dosages.update(zip(names[variants], sites[site].T, strict=True))
        return {str(name): sites.get(name, dosages[name]).astype(np.int8) for name in sorted(dosages)}

    def proteome(
        self, sites: Mapping[str, Array], people: Array
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """The panel's assays, and their principal components."""
        assays = self._assays(sites, people)
        names = [self._proteome.ids[row] for row in self._panel]
        means, loadings = self._principal_axes
        components = {f"protein_pc{number}": row for number, row in enumerate(loadings @ (assays - means), 1)}
        return dict(zip(names, assays, strict=True)), components

    def ancestry(self, sites: Mapping[str, Array], people: Array) -> dict[str, Array]:
        """The probability of each ancestry but the first, given a person's markers and their frequencies in each.

        This stands for the principal components of a whole genome, which a few markers' would fall far short of.
        Markers tell of nothing but ancestry, so each person takes those of a reference person of the same ancestry.
        """
        rng = plan_of(self._world).streams.rng(f"study/markers/{people[0]}")
        rows = sites["ancestry"] * _PEOPLE_OF_EACH_ANCESTRY + rng.randint(
            _PEOPLE_OF_EACH_ANCESTRY, size=len(people)
        )
        probabilities = self._reference_ancestries[1:].take(rows, axis=1)
        return {f"ancestry_{number}": row for number, row in enumerate(probabilities, 1)}

    def _assays(self, sites: Mapping[str, Array], people: Array) -> Array:
        batch = self._proteome.batch(self._panel, sites, people)
        return self._proteome.levels(batch, self._world.visits[0], {}).assay

    @cached_property
    def _reference_ancestries(self) -> Array:
        """Their markers vary most beyond Hardy-Weinberg, one a block, away from the candidates."""
        genome = self._genome
        ranked = np.argsort(genome.mean * (1 - genome.mean / 2) / genome.sd**2, kind="stable")
        free_blocks = np.setdiff1d(genome.genic_blocks, genome.block_of[self._linked])
        ranked = ranked[np.isin(genome.block_of[ranked], free_blocks)]
        markers = ranked[np.sort(np.unique(genome.block_of[ranked], return_index=True)[1])][:_MARKERS]
        shares = plan_of(self._world).layout.facts["ancestry_shares"]
        frequency = np.reshape([genome.alleles(each).mean(axis=1) for each in markers], (-1, len(shares))).T
        frequency = frequency.clip(_RAREST, 1 - _RAREST)
        intercepts = np.log(shares) + 2 * np.log1p(-frequency).sum(axis=1)
        ancestry = np.repeat(range(len(shares)), _PEOPLE_OF_EACH_ANCESTRY)
        dosages = genome.dosages(markers, FIRST_RESERVED_PERSON + np.arange(len(ancestry)), ancestry)
        return np.asarray(softmax(logit(frequency) @ dosages + intercepts[:, None], axis=0), np.float32)

    @cached_property
    def _principal_axes(self) -> tuple[Array, Array]:
        """Fitted once, on other people, and without the cast, whose own signal a component would absorb."""
        people = FIRST_RESERVED_PERSON + np.arange(_PEOPLE_FOR_COMPONENTS)
        assays = self._assays(self._world.draw(len(people), start=FIRST_RESERVED_PERSON), people)
        assays[np.isin(np.array(self._proteome.ids)[self._panel], list(self._world.cast))] = 0
        loadings = np.linalg.eigh(np.cov(assays))[1].T[::-1][: self._proteome.settings.factors]
        return assays.mean(axis=1, keepdims=True), loadings.astype(np.float32)
