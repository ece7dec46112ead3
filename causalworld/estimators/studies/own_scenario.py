"""A scenario in a user's own model, which has no genome, proteome or records beyond its sites."""

from collections.abc import Set
from functools import cached_property
from typing import cast

import networkx as nx
import pandas as pd

from causalworld.core.dependence import dependence_of
from causalworld.estimators.interface import Data
from causalworld.estimators.studies.scenario import Scenario
from causalworld.models.own.custom import Custom


class OwnScenario(Scenario):
    """The covariates are the program's observed sites that follow neither the disease nor the exposure."""

    def data(self, participants: int, start: int, *, oracle: bool, reads: Set[str]) -> Data:
        world = self.world
        sites = self._draw(participants, start=start, sites=world.sites)
        assays = {
            name: sites[each.assay()] for name, each in world.cast.items() if name != self.question.exposure
        }
        known = self._columns(sites, [*world.released, *(world.recoverable if oracle else ())])
        asked = self._asked(sites, oracle, self._among_selected)
        # A user's own sites may have these names.
        names = {name: f"{name}.asked" if name in known else name for name in asked}
        columns = assays | known | {names[name]: values for name, values in asked.items()}
        return Data(
            pd.DataFrame(columns, pd.RangeIndex(start, start + participants, name="person")),
            names["exposure"],
            names["outcome"],
            covariates=list(self._columns(sites, self._covariates)),
            genotypes=[site for site in world.released if site.startswith("VAR_")],
            proteins=list(assays),
            selected=self._visit["selected"] if self._among_selected else None,
            verdict=self.verdict if oracle else None,
        )

    @property
    def _categories(self) -> list[str]:
        return [site for role, site in self._visit.roles.items() if role in ("centre", "ancestry")]

    @cached_property
    def _covariates(self) -> list[str]:
        graph, ends = dependence_of(self.world).graph, {self._visit["liability"], self.question.exposure}
        later = ends.union(*(nx.descendants(graph, end) for end in ends))
        return [site for site in cast(Custom, self.world.disease).observed if site not in later]
