"""What the drivers and traps of one world do to its program, kept as data."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.claims import Decoy, Pair
from causalworld.core.plan.draft import Observation, PlantedDriver
from causalworld.core.plan.expectations import (
    PEOPLE_CHECKED,
    PEOPLE_FOR_VALUES,
    Codes,
    Expectation,
    UnmetSetting,
    require_some_observed,
)
from causalworld.core.plan.model import Model
from causalworld.core.plan.questions import Question
from causalworld.core.plan.roles import Layout, Protein, Recovery
from causalworld.core.plan.terms import Term

SiteKey = str | int
"""A site of the disease model by its name, or one of the plan's by its place, which no seed changes."""


@dataclass(frozen=True)
class Plan:
    """What planting leaves behind."""

    model: Model
    streams: Streams
    layout: Layout
    terms: tuple[Term, ...]
    standardised: tuple[str, ...]
    cast: Mapping[str, Protein]
    released: tuple[str, ...]
    tabulated: Mapping[str, str]
    """The sites that traps released, each with its description for the release's dictionary."""
    observations: tuple[Observation, ...]
    """What traps said of how sites are observed. The terms and the released sites already follow it."""
    enrolment: tuple[str, ...]
    """A person is in the cohort if each of these sites is 1."""
    genotypes: tuple[str, ...]
    """The released sites that hold counts of alleles and belong to no genome: the model's own, and traps'."""
    recoverable: Mapping[str, Recovery]
    questions: tuple[Question, ...]
    estimators: Mapping[tuple[str | None, str], Callable[..., Any]]
    """The functions that traps mean to mislead, by a question's `trap` and `naive`."""
    drivers: tuple[PlantedDriver, ...]
    decoys: tuple[Decoy, ...]
    pairs: tuple[Pair, ...]
    surrogates: tuple[str, ...]
    refusals: tuple[str, ...]
    expectations: tuple[Expectation, ...]
    codes: tuple[Codes, ...]

    @property
    def is_of_format_2(self) -> bool:
        """Whether it is a stored world that opens by the rules of the first two formats."""
        return self.model.disease._stored_seed == self.streams.seed

    def require_settings_met(self, draw: Callable[..., Mapping[str, Array]], users: Collection[str]) -> None:
        """`draw` is the world's, and `users` its users' traps. Most worlds expect nothing, and then nobody is drawn."""
        if self.is_of_format_2:
            return
        if self.refusals:
            raise UnmetSetting(self.refusals[0])
        for each in self.expectations:
            each.check(draw(PEOPLE_CHECKED, sites=[each.site])[each.site])
        codes = [each for each in self.codes if each.owner in users]
        flags = [str(each.complete) for each in self.gapped.values() if self.observations]
        if sites := [*flags, *(each.site for each in codes)]:
            drawn = draw(PEOPLE_FOR_VALUES, sites=dict.fromkeys(sites))
            for read in codes:
                read.check(drawn[read.site])
            for flag in flags:
                require_some_observed(flag, drawn[flag])

    @property
    def defined(self) -> list[str]:
        """The sites that are not in the disease model's own program."""
        return [term.site for term in self.terms if term.verb == "define"]

    @property
    def private(self) -> set[str]:
        """The hidden sites that traps defined. The release is made without reading them."""
        return {term.site for term in self.terms if term.verb == "define" and term.owner} - set(self.released)

    @property
    def gapped(self) -> dict[str, Recovery]:
        """The sites whose reading is missing or cut short for some people."""
        return {site: recovery for site, recovery in self.recoverable.items() if recovery.complete}

    @property
    def calibrated(self) -> list[str]:
        """The sites whose mean and SD are constants of the world."""
        viewed = [read.site for term in self.terms for read in term.inputs.values() if read.standardised]
        return list(dict.fromkeys([*self.standardised, *viewed]))

    @property
    def numbers(self) -> Any:
        return self.layout.parameters, [term.numbers for term in self.terms]

    def is_protein(self, name: str) -> bool:
        return name in self.cast or name in self.layout.proteome.ids

    def sites_set_by(self, name: str) -> list[str]:
        """What `do` and questions set when they are given a name. A protein's stands for its level at every visit."""
        if self.layout.casts_on_demand:
            if self.is_protein(name) and name not in self.defined:  # Setting it would seem to do nothing.
                raise InputError(
                    f"{name} has no site of its own yet; compose the `Ask` that names it into the model"
                )
            if name.endswith(".variant") and self.is_protein(name.removesuffix(".variant")):
                raise InputError(f"{name} only reads the genome, so it cannot be set; set the protein")
            return [name]
        return [name + visit.suffix for visit in self.layout.visits] if self.is_protein(name) else [name]

    def site_keys(self, sites: Iterable[str]) -> dict[str, SiteKey]:
        place = {site: index for index, site in enumerate(self.defined)}
        return {site: place.get(site, site) for site in sites}

    def site_names(self, keys: Iterable[SiteKey]) -> dict[SiteKey, str]:
        defined = self.defined
        return {key: key if isinstance(key, str) else defined[key] for key in keys}
