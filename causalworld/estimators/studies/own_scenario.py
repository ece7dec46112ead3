"""A scenario in a user's own model, which has no genome, proteome or records beyond its sites."""

from collections.abc import Mapping, Set
from functools import cached_property

from causalworld.base.arrays import Array
from causalworld.estimators.data import Data
from causalworld.estimators.studies.scenario import Scenario


class OwnScenario(Scenario):
    """The table has every released site."""

    def _sites(self, oracle: bool, reads: Set[str]) -> list[str]:
        selected = [self._visit["selected"]] if self._among_selected else []
        return [*self._known(oracle), *selected]

    def _known(self, oracle: bool) -> list[str]:
        return [*self.world.released, *(self.world.recoverable if oracle else ())]

    def _data(self, sites: Mapping[str, Array], start: int, oracle: bool, reads: Set[str]) -> Data:
        world, known = self.world, self._known(oracle)
        assays = {
            name: sites[each.assay()] for name, each in world.cast.items() if name != self.question.exposure
        }
        genotypes = self._columns(sites, self._genotypes)
        columns = assays | self._columns(sites, [site for site in known if site not in self._genotypes])
        return self._with_question(
            sites,
            start,
            columns | genotypes,
            oracle=oracle,
            only_selected=self._among_selected,
            genotypes=list(genotypes),
            ancestry=list(self._columns(sites, {self._visit.roles.get("ancestry", "")} & set(known))),
            proteins=list(assays),
        )

    @cached_property
    def _genotypes(self) -> list[str]:
        cis = [site for site in self.world.released if site.startswith("VAR_")]
        return [site for site in (*self._plan.genotypes, *cis) if site not in self.question.sites]

    @property
    def _categories(self) -> list[str]:
        return [site for role, site in self._visit.roles.items() if role in ("centre", "ancestry")]

    @property
    def _measured_causes(self) -> list[str]:
        measured = (*self._plan.layout.released, *self._plan.tabulated)
        return [site for site in measured if site not in self._genotypes]
