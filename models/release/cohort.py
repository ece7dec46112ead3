"""The first people who are enrolled in a world, drawn and ready to be tabulated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from causalworld.base.arrays import Array
from causalworld.core.enrolment import draw_enrolled
from causalworld.core.noise.streams import Streams
from causalworld.core.world import World, plan_of
from causalworld.formats.ids import subject_ids


@dataclass(frozen=True)
class Cohort:
    """`cohort["age"]` is a site's values, and `people` are the numbers by which streams know them."""

    ids: pd.Index
    people: Array
    sites: Mapping[str, Array]
    streams: Streams
    prefix: str = ""

    @classmethod
    def of(cls, world: World, participants: int, sites: Sequence[str] = ()) -> Self:
        # A trap's hidden sites are withheld, so that they reach the release only through the program.
        sites = sites or [site for site in world.sites if site not in plan_of(world).private]
        people, values = draw_enrolled(world, participants, sites)
        ids = pd.Index(subject_ids(participants), name="subject_id")
        return cls(ids, people, values, plan_of(world).streams)

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, site: str) -> Array:
        return self.sites[site]

    def take(self, rows: Array | slice) -> Self:
        sites = {site: values[rows] for site, values in self.sites.items()}
        return replace(self, ids=self.ids[rows], people=self.people[rows], sites=sites)

    def within(self, prefix: str) -> Self:
        """For one of several diseases: its sites lose the prefix, and its streams gain it."""
        own = {site.removeprefix(prefix): self[site] for site in self.sites if site.startswith(prefix)}
        return replace(self, sites={**self.sites, **own}, prefix=prefix)

    def having(self, flag: str) -> Self:
        """Those for whom a 0-or-1 site is 1."""
        return self.take(np.flatnonzero(self[flag] == 1))

    def uniform(self, stream: str) -> Array:
        draws: Array = self.streams.uniform([self.prefix + stream], self.people)[0]
        return draws

    def table(self, columns: Mapping[str, Any]) -> pd.DataFrame:
        return pd.DataFrame(columns, index=self.ids)
