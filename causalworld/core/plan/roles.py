"""What a disease model declares, so that traps can attach to it without knowing it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.experiments.trials import Trials

DATA_ROW = "data.row"
"""In a world of resampled data, the hidden site that says which row a person is."""


class NotApplicable(InputError):
    """A trap needs something that the model does not have, such as a role."""


@dataclass(frozen=True)
class Visit:
    """The sites of one visit. `visit["liability"]` is the name of the site that has that role.

    Attributes:
        roles: The name of the site that has each role.
        traits: Each standardised structure trait, with its loading on the liability.
        readouts: What an experiment reports at this visit, and from which site.
        suffix: What this visit adds to a site's name, such as ".visit2".
    """

    roles: Mapping[str, str]
    traits: Mapping[str, float] = field(default_factory=dict)
    readouts: Mapping[str, str] = field(default_factory=dict)
    suffix: str = ""

    def __getitem__(self, role: str) -> str:
        """The name of the site that has a role. It raises `NotApplicable` if none has.

        Args:
            role: One of `roles`.
        """
        if role not in self.roles:
            raise NotApplicable(f"the model has no {role!r} role; it has: {', '.join(self.roles)}")
        return self.roles[role]


BASELINE = Visit({})


@dataclass(frozen=True)
class Protein:
    """A protein of the cast, and the names of its sites.

    Attributes:
        id: Such as "PROT_0123".
        variant: The site of its cis variant.
    """

    id: str
    variant: str

    def basal(self, visit: Visit = BASELINE) -> str:
        """The name of the hidden site of its level before any trap or intervention.

        Args:
            visit: One of `visits`. By default the baseline.
        """
        return f"{self.id}{visit.suffix}.basal"

    def level(self, visit: Visit = BASELINE) -> str:
        """The name of the hidden site of its untreated level, which `do` sets.

        Args:
            visit: One of `visits`. By default the baseline.
        """
        return f"{self.id}{visit.suffix}"

    def assay(self, visit: Visit = BASELINE) -> str:
        """The name of the site that the release shows of it.

        Args:
            visit: One of `visits`. By default the baseline.
        """
        return f"{self.id}{visit.suffix}.assay"


@dataclass(frozen=True)
class Recovery:
    """How an analyst gets at a site that is not released.

    Attributes:
        assumption: What must hold, in words.
        through: The released site that reads it, if a single one does.
        complete: The released site that is 0 where that reading is missing or cut short, if it can be.
        uncut: The hidden site that the reading equals where it is complete.
        censored_by: If the reading is only ever cut short from above, the sites, which are times, that do so.
        present_if: If such a reading may also be missing, the sites that are 1 where it is not.
    """

    assumption: str
    through: str | None = None
    complete: str | None = None
    uncut: str | None = None
    censored_by: tuple[str, ...] = ()
    present_if: tuple[str, ...] = ()


class ModelStage(Protocol):
    """The verbs with which a model gives its proteins and variants sites of their own."""

    @property
    def visits(self) -> tuple[Visit, ...]: ...

    def site(self, name: str, function: Callable[..., Any], /, **arguments: Any) -> str: ...

    def has_site(self, name: str) -> bool: ...

    def override(self, site: str, function: Callable[..., Any], /, **arguments: Any) -> None: ...

    def release(self, site: str) -> None: ...


class ProteinSource(Protocol):
    """The proteins that traps cast from."""

    @property
    def ids(self) -> Sequence[str]: ...

    @property
    def singles(self) -> Sequence[str]:
        """Proteins fit for a role, shuffled. No two, and none of `pairs`, are in one LD block."""

    @property
    def pairs(self) -> Sequence[tuple[str, str]]:
        """Pairs fit for a role that share their cis variant, shuffled between and within."""

    @property
    def reads(self) -> Sequence[str]:
        """The model's sites that the baseline's levels and assays are computed from."""

    def cast(self, stage: ModelStage, protein: str) -> Protein:
        """Give a protein, and its variant, sites of their own."""

    def background(
        self,
        proteins: Sequence[str],
        sites: Mapping[str, Array],
        people: Array,
        forced: Mapping[str, Callable[[Array], Array]],
        visits: Sequence[Visit] = (),
    ) -> dict[str, Array]:
        """Levels and assays of proteins outside the cast, named as their sites would be. By default at every visit."""


@dataclass(frozen=True)
class Locus:
    """The surroundings of a protein's cis variant.

    Attributes:
        frequencies: The frequency of the cis variant's effect allele in each ancestry.
        neighbours: Each other variant nearby, and its correlation with the cis variant within ancestries.
        effect: What one SD of the cis variant adds to the protein, in SDs.
    """

    frequencies: tuple[float, ...]
    neighbours: Mapping[str, float]
    effect: float = 0.0


class Loci(Protocol):
    """The genome, as far as traps see it."""

    def locus(self, protein: str) -> Locus: ...

    def cis_dosages(
        self, proteins: Sequence[str], sites: Mapping[str, Array], people: Array
    ) -> dict[str, tuple[str, Array]]:
        """For any proteins, the name of each one's cis variant and each person's count of it."""

    def cast_variant(self, stage: ModelStage, variant: str) -> str:
        """Give a variant a site of its own."""


@dataclass(frozen=True)
class Layout:
    """A disease model's parameters for one seed, and its roles."""

    visits: tuple[Visit, ...]
    proteome: ProteinSource
    parameters: Any = None
    """A pytree of arrays, handed to the model's program."""
    released: tuple[str, ...] = ()
    recoverable: Mapping[str, Recovery] = field(default_factory=dict)
    weight_range: tuple[float, float] = (0.2, 0.4)
    """The least and the greatest weight that an ordinary driver may have."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Parameters that a trap may read, such as `centre_effects`."""
    null: bool = False
    loci: Loci | None = None
    covariates: tuple[str, ...] = ()
    """The observed sites that, for all that an analyst knows, act on the disease directly."""
    genotypes: tuple[str, ...] = ()
    """The released sites of the program itself that hold counts of alleles."""
    spare_pairs: Sequence[tuple[str, str]] = ()
    """More pairs fit for a role, for when the proteome's are gone."""
    siblings: float = 1.0
    """The share of people who have a sibling, once the model or a trap gives siblings something in common."""
    trials: Trials | None = None
    """How experiments are run, if they have separate arms and error."""
    named_parameters: Mapping[str, Any] = field(default_factory=dict)
    """What `World.parameters` shows."""
    late_drive: Mapping[str, float] = field(default_factory=dict)
    """What the last visit adds to the liability, as a weighted sum of liabilities, in the units of its drive."""
    double: bool = False
    """Whether the world is computed in double precision."""
    coded: tuple[str, ...] = ()
    """The columns of data that hold whole numbers, or only 0 and 1."""
    columns: Mapping[str, Any] = field(default_factory=dict)
    """The values of each column of data."""
    derived: Mapping[str, Mapping[tuple[str, ...], str]] = field(default_factory=dict)
    """For a column of data, each relation that it is in: the columns of which one must be set with it, and why."""
    has_own_units: bool = False
    """Whether the liability is left on a user's scale, and not at SD 1."""
    further_truth: Callable[[Any], Mapping[str, Any]] | None = None
    """Given the `World`, it measures the fields of `Truth` that only some models have."""
    casts_on_demand: bool = False
    """Whether every protein is in a vector site of the program, and gets sites of its own only once it is named."""
    parameters_of: Callable[[Sequence[int]], Any] | None = None
    """Given where a seed changes nothing here but `parameters`. It gives those of many seeds, along a first axis.

    An array that no seed changes is given as the very object that `parameters` holds.
    """
