"""Splits a protein's covariance with the disease among the sites that the protein reads."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.least_squares import LeastSquares
from causalworld.core.plan.claims import Mechanism
from causalworld.core.plan.plan import Plan

_LEAST_Z_OF_LINKAGE = 5.0
_MOST_CATEGORIES = 100
_CATEGORICAL_ROLES = ("ancestry", "centre")


class Part(NamedTuple):
    """A part of a site, as centred rows with a column for each person, and how that part goes with the disease."""

    site: str
    mechanism: Mechanism
    rows: Array


class Covariance(NamedTuple):
    """A sum of products over people, and its standard error."""

    site: str
    mechanism: Mechanism
    value: float
    se: float


class BackDoors:
    """For one group of people. `held` are their sites had they all had the same liability."""

    def __init__(self, plan: Plan, sites: Mapping[str, Array], held: Mapping[str, Array]) -> None:
        self._plan, self._sites, self._held = plan, sites, held
        self._roles = plan.layout.visits[0].roles
        self._parts: dict[str, list[Part]] = {}
        self._products: dict[tuple[int, int], Array] = {}

    @cached_property
    def variants(self) -> list[str]:
        """The sites that the model released for the cast, other than its assays."""
        plan = self._plan
        assays = {protein.assay(visit) for protein in plan.cast.values() for visit in plan.layout.visits}
        made = {term.site for term in plan.terms if term.verb == "define" and term.owner is None}
        return [site for site in dict.fromkeys(plan.released) if site in made - assays]

    def linked(self, values: Array) -> list[str]:
        """The program's variants that go with some centred values within ancestries."""
        least = _LEAST_Z_OF_LINKAGE * values.std()
        sizes = np.abs(self._unit_dosages @ values)
        return [site for site, size in zip(self.variants, sizes, strict=True) if size > least]

    def of_variant(self, variant: str, dosage: Array) -> list[Part]:
        """It goes with the disease by ancestry, or else as the program's variant that it is in LD with."""
        within = self._within_ancestry(dosage)
        tagged = max(self.linked(within), key=self._on_disease.__getitem__, default=variant)
        parts = [Part(tagged, "pleiotropy", within[None])]
        if "ancestry" in self._roles:
            parts.append(Part(self._roles["ancestry"], "confounding", (dosage - within)[None]))
        return parts

    def of_site(self, site: str) -> list[Part]:
        """Parts that add up to the site. What `do` on the liability moves is reverse causation."""
        if site not in self._parts:
            seen, held = self._sites[site], self._held[site]
            if site in self.variants:
                self._parts[site] = self.of_variant(site, centred(seen))
            else:
                rest = self._rows(site, held)
                parts = [Part(site, "pleiotropy" if site in self._plan.genotypes else "confounding", rest)]
                if not np.array_equal(seen, held):
                    parts.append(Part(site, "reverse_causation", self._rows(site, seen) - rest))
                self._parts[site] = parts
        return self._parts[site]

    def split(
        self, values: Array, inputs: Sequence[Sequence[Part]], disease: Array, rest: str
    ) -> Iterator[Covariance]:
        """`values @ disease`, by each part of each input. `rest` names the part that no input explains."""
        root = len(values) ** 0.5
        (values,), (disease,), *short = self._shortened(
            [values[None], disease[None], *(part.rows for parts in inputs for part in parts)]
        )
        rows = iter(short)
        inputs = [[part._replace(rows=next(rows)) for part in parts] for parts in inputs]
        noise = np.linalg.norm(disease) / root
        if inputs:
            fit = LeastSquares(np.vstack([sum(part.rows for part in parts) for parts in inputs]).T)
            slopes = fit.coefficients(values)
            values = values - fit.columns @ slopes
            errors = np.linalg.norm(values) / root * np.sqrt(fit.unit_variances)
            edges = np.cumsum([len(parts[0].rows) for parts in inputs])[:-1]
            for parts, slope, error in zip(
                inputs, np.split(slopes, edges), np.split(errors, edges), strict=True
            ):
                for part in parts:
                    products = part.rows @ disease
                    se = np.hypot(np.linalg.norm(slope @ part.rows) * noise, np.linalg.norm(error * products))
                    yield Covariance(part.site, part.mechanism, float(slope @ products), float(se))
        yield Covariance(rest, "confounding", float(values @ disease), float(np.linalg.norm(values) * noise))

    def _shortened(self, blocks: Sequence[Array]) -> list[Array]:
        """Rows of a few numbers that have the same inner products. Those between sites are found only once."""
        kept = {id(part.rows) for parts in self._parts.values() for part in parts}
        edges = np.cumsum([0, *map(len, blocks)])
        products = np.zeros((edges[-1], edges[-1]))
        for row, one in enumerate(blocks):
            for column, other in enumerate(blocks[: row + 1]):
                key = id(one), id(other)
                block = self._products[key] if key in self._products else one @ other.T
                if kept.issuperset(key):
                    self._products[key] = block
                products[edges[row] : edges[row + 1], edges[column] : edges[column + 1]] = block
        sizes, directions = np.linalg.eigh(products, UPLO="L")
        return np.split(directions * np.sqrt(sizes.clip(0)), edges[1:-1])

    def _rows(self, site: str, values: Array) -> Array:
        seen = self._sites[site]
        if seen.ndim == 1 and (seen.dtype.kind != "f" or site in map(self._roles.get, _CATEGORICAL_ROLES)):
            categories = np.unique(seen)
            if 1 < len(categories) <= _MOST_CATEGORIES:
                return centred(values == categories[1:, None])
        return centred(np.ascontiguousarray(values.reshape(len(values), -1).T))

    def _within_ancestry(self, dosage: Array) -> Array:
        if "ancestry" not in self._roles:
            return dosage
        ancestry = self._ancestry
        within: Array = dosage - (np.bincount(ancestry, dosage) / np.bincount(ancestry))[ancestry]
        return within

    @cached_property
    def _ancestry(self) -> Array:
        return np.unique(self._sites[self._roles["ancestry"]], return_inverse=True)[1]

    @cached_property
    def _unit_dosages(self) -> Array:
        dosages = np.zeros((len(self.variants), len(self._sites[self._roles["liability"]])))
        for row, site in zip(dosages, self.variants, strict=True):
            within = self._within_ancestry(centred(self._sites[site]))
            row[:] = within / (np.linalg.norm(within) or 1)
        return dosages

    @cached_property
    def _on_disease(self) -> dict[str, float]:
        sizes = np.abs(self._unit_dosages @ centred(self._sites[self._roles["liability"]]))
        return dict(zip(self.variants, sizes, strict=True))


def centred(values: Array) -> Array:
    result: Array = values - values.mean(axis=-1, keepdims=True, dtype=float)
    return result
