"""The genotypes and proteins that a study's estimators see: a small part of a release, with its roles hidden."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.truth.effects import FIRST_RESERVED_PERSON
from causalworld.core.world import World, plan_of
from causalworld.models.genetics.genome import block_site
from causalworld.models.omics import Proteome

if TYPE_CHECKING:
    from sklearn.decomposition import PCA

PROTEOME = frozenset({"proteins", "components"})

_PANEL = 192
_PEOPLE_FOR_COMPONENTS = 8192
_ANCESTRY_COMPONENTS = 2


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
        """The panel's assays, and the principal components of those and of the markers of ancestry."""
        drawn = self._draw(sites, people)
        components = {
            f"{kind}_pc{number}": scores
            for kind, analysis in self._analyses.items()
            for number, scores in enumerate(analysis.transform(drawn[kind].T).T, 1)
        }
        names = [self._proteome.ids[row] for row in self._panel]
        return dict(zip(names, drawn["protein"], strict=True)), components

    def _draw(self, sites: Mapping[str, Array], people: Array) -> dict[str, Array]:
        cis = self._proteome.genotypes(self._panel, sites, people)
        assays = self._proteome.levels(self._panel, cis, self._world.visits[0], sites, people, {}).assay
        markers = self._genome.dosages(self._ancestry_markers, people, sites["ancestry"])
        units = self._genome.sd[self._ancestry_markers, None].astype(np.float32)
        return {"protein": assays, "genotype": markers / units}

    @cached_property
    def _ancestry_markers(self) -> Array:
        """The variants that vary most beyond Hardy-Weinberg, one a block, away from the candidates."""
        genome = self._genome
        ranked = np.argsort(genome.mean * (1 - genome.mean / 2) / genome.sd**2, kind="stable")
        free_blocks = np.setdiff1d(genome.genic_blocks, genome.block_of[self._linked])
        ranked = ranked[np.isin(genome.block_of[ranked], free_blocks)]
        return ranked[np.sort(np.unique(genome.block_of[ranked], return_index=True)[1])][:_PANEL]

    @cached_property
    def _analyses(self) -> dict[str, "PCA"]:
        """Fitted once, on other people, and without the cast, whose own signal a component would absorb."""
        from sklearn.decomposition import PCA  # It takes a second to import.

        people = FIRST_RESERVED_PERSON + np.arange(_PEOPLE_FOR_COMPONENTS)
        drawn = self._draw(self._world.draw(len(people), start=FIRST_RESERVED_PERSON), people)
        drawn["protein"][np.isin(np.array(self._proteome.ids)[self._panel], list(self._world.cast))] = 0
        counts = {"protein": self._proteome.settings.factors, "genotype": _ANCESTRY_COMPONENTS}
        return {
            kind: PCA(min(counts[kind], len(values)), svd_solver="covariance_eigh").fit(values.T)
            for kind, values in drawn.items()
            if len(values)
        }
