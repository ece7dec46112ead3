"""The verbs with which a trap changes a world."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, get_args

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpy.typing import ArrayLike

from causalworld.base.errors import InputError, unknown
from causalworld.core.plan.casting import Casting
from causalworld.core.plan.claims import Decoy, Mechanism, Pair
from causalworld.core.plan.draft import Draft, Observation, PlantedDriver
from causalworld.core.plan.expectations import Codes, Expectation
from causalworld.core.plan.questions import Naive, Pathway, pose
from causalworld.core.plan.roles import Loci, Locus, NotApplicable, Protein, Recovery, Visit
from causalworld.core.plan.terms import Input, MomentsInput, Term, Verb

_ASSAYED = "a protein is known through its assay, with treatment and missingness ignorable"
_TOO_FEW = (
    "too few proteins for the cast: each role needs a strong cis variant in an LD block of its own; "
    "ask for more proteins and variants, or fewer drivers and traps; "
    "with your own haplotypes, raise genetics.fewest_blocks, or with dense regions, regions.count: "
    "every 5 regions hold one pair and 4 other roles"
)


class Stage:
    """One trap's view of the world that is being built. `Trap.plant` is handed one.

    Its methods cast proteins, change sites, release them, and say what is true. Sites are known by their names.
    `help(Trap)` has an example.
    """

    def __init__(self, draft: Draft, casting: Casting | None, label: str | None) -> None:
        self._draft, self._casting, self._label = draft, casting, label

    # What the model offers

    def __getitem__(self, role: str) -> str:
        """The name of the site that has a role at baseline. It raises `NotApplicable` if none has.

        Args:
            role: Such as "liability", "risk_factor" or "centre". `stage.visits[0].roles` has them all.
        """
        return self.visits[0][role]

    @property
    def visits(self) -> tuple[Visit, ...]:
        """The roles and traits of each visit, the baseline first."""
        return self._draft.layout.visits

    @property
    def weight_range(self) -> tuple[float, float]:
        """The least and the greatest size of an ordinary driver's weight."""
        return self._draft.layout.weight_range

    @property
    def ordinary_weights(self) -> list[float]:
        """The stated weights of the drivers that belong to no trap."""
        return [each.weight for each in self._draft.drivers if each.trap is None and each.weight is not None]

    def fact(self, name: str) -> Any:
        """A parameter that the model shares with traps. It raises `NotApplicable` if there is none.

        Args:
            name: Such as "centre_effects" or "ancestry_shares".
        """
        if name not in self._draft.layout.facts:
            raise NotApplicable(f"the model has no {name!r}")
        return self._draft.layout.facts[name]

    def reading(self, site: str) -> str:
        """The name of the released site that measures a hidden one. It raises `NotApplicable` if there is none.

        Args:
            site: The hidden site, such as a structure trait.
        """
        recovery = self._draft.recoverable.get(site)
        if recovery is None or recovery.through is None:
            raise NotApplicable(f"the model has no measurement of {site!r}")
        return recovery.through

    @cached_property
    def rng(self) -> np.random.RandomState:
        """This trap's own generator, for its parameters."""
        return self._draft.streams.rng(f"trap/{self._label}" if self._label else "drivers")

    # Casting

    @property
    def cast(self) -> tuple[Protein, ...]:
        """Every protein that has a role, in order of id. Only a trap with `after_casting` may read it."""
        if self._casting is not None:
            raise InputError("the cast is not yet complete; to read it, give the trap `after_casting = True`")
        return tuple(protein for _, protein in sorted(self._draft.cast.items()))

    def protein(self, *, suits: Callable[[Locus], bool] | None = None) -> Protein:
        """A protein that has a strong cis variant and no other role.

        Args:
            suits: Says whether a protein with this locus will do. It raises `NotApplicable` if none will.
        """
        fits = (lambda protein: suits(self._loci.locus(protein))) if suits else None
        protein = self._picker.pick(self._draft.layout.proteome.singles, self._label, suits=fits)
        if protein is None:
            raise (
                NotApplicable("no free protein has a locus that suits it") if suits else InputError(_TOO_FEW)
            )
        return self._cast(protein)

    def pair(self, *, swapped: bool = False) -> tuple[Protein, Protein]:
        """Two proteins that share their cis variant, and have no other role.

        Args:
            swapped: Whether to reverse their order, which is random.
        """
        layout = self._draft.layout
        if (members := self._picker.pick(layout.proteome.pairs, self._label, layout.spare_pairs)) is None:
            raise InputError(_TOO_FEW)
        first, second = members[::-1] if swapped else members
        return self._cast(first), self._cast(second)

    def locus(self, protein: Protein) -> Locus:
        """The frequencies of a protein's cis variant, and the variants near it.

        Args:
            protein: One of the cast, as `stage.protein` gives.
        """
        return self._loci.locus(protein.id)

    def neighbour(self, protein: Protein, *, correlation: float) -> tuple[str, float]:
        """The site of a variant near the protein's cis variant, and their correlation.

        Args:
            protein: One of the cast, as `stage.protein` gives.
            correlation: From 0 to 1. The variant is the one whose correlation is closest to this in size.
        """
        if not 0 <= correlation <= 1:
            raise InputError(f"a neighbour's correlation is from 0 to 1, not {correlation}")
        neighbours = self.locus(protein).neighbours
        if not neighbours:
            raise NotApplicable(f"the cis variant of {protein.id} is alone in its LD block")
        variant = min(neighbours, key=lambda each: abs(abs(neighbours[each]) - correlation))
        return self._loci.cast_variant(model_stage(self), variant), neighbours[variant]

    # Changing the program

    def add(self, target: str, source: str | Input, weight: float, *, link: bool = False) -> None:
        """Add a multiple of one site to another. A discrete site gets it on its log odds, or its log rate.

        Args:
            target: The name of the site to change.
            source: The name of the site to add, or `stage.z(name)` for it standardised.
            weight: What `source` is multiplied by.
            link: Whether to add without units: to the log of a positive site, the logit of a bounded one, or in
                units of another's noise. Without it, taking anyone out of the site's support is refused.
        """
        self._add("link" if link else "shift", target, source, weight)

    def add_log_odds(self, target: str, source: str | Input, weight: float) -> None:
        """Add a multiple of one site to the log odds of another.

        Args:
            target: The name of a site that is 0 or 1.
            source: The name of the site to add, or `stage.z(name)` for it standardised.
            weight: What `source` is multiplied by.
        """
        self._add("tilt", target, source, weight)

    def add_by(self, target: str, category: str, amounts: ArrayLike) -> None:
        """Add to a site an amount that depends on a category.

        Args:
            target: The name of the site to change.
            category: The name of a site that counts from 0, such as the centre.
            amounts: One for each of its values.
        """
        self.shift(
            target, _look_up, table=_finite("amounts", amounts, 1), row=self._coded("add_by", category)
        )

    def scale_by(self, target: str, category: str, factors: ArrayLike) -> None:
        """Multiply a site by a factor that depends on a category.

        Args:
            target: The name of the site to change.
            category: The name of a site that counts from 0, such as the centre.
            factors: One for each of its values.
        """
        self.scale(
            target, _look_up, table=_finite("factors", factors, 1), row=self._coded("scale_by", category)
        )

    def shift(self, target: str, function: Callable[..., Any], /, **arguments: Any) -> None:
        """Add what a function returns to a site, as `add` does.

        Args:
            target: The name of the site to change.
            function: A plain function of one person's values, with no captured variable and no default.
            arguments: Its arguments. A string stands for the site of that name, `stage.z(name)` for that site
                standardised, and anything else for itself.
        """
        self._write("shift", target, function, arguments)

    def scale(self, target: str, function: Callable[..., Any], /, **arguments: Any) -> None:
        """Multiply a site by what a function returns. All scales apply before any shift.

        Args:
            target: The name of the site to change.
            function, arguments: As for `shift`.
        """
        self._write("scale", target, function, arguments)

    def site(self, name: str, function: Callable[..., Any], /, **arguments: Any) -> str:
        """Make a new hidden site, and return its full name.

        Args:
            name: Its name within this trap. The trap's label is put before it.
            function: Returns the NumPyro distribution of one person's value. It must be plain, as for `shift`.
            arguments: The function's arguments, as for `shift`.
        """
        site = f"{self._label}.{name}" if self._label else name
        if self._draft.defines(site):
            raise InputError(f"the site {site!r} is defined twice")
        self._write("define", site, function, arguments)
        return site

    def variants(self, name: str, frequencies: ArrayLike, *, inherited: bool = False) -> str:
        """Make a released site of independent variants, which studies offer as instruments. Returns its full name.

        A person has a count of alleles, 0, 1 or 2, for each variant.

        Args:
            name: Its name within this trap.
            frequencies: Each variant's allele frequency, between 0 and 1.
            inherited: Whether they come from parents, whom siblings share. The parents' counts are hidden sites,
                whose names add `.mother` and `.father`.
        """
        share = np.asarray(frequencies, float)
        if share.ndim != 1 or not len(share) or not ((share > 0) & (share < 1)).all():
            raise InputError(
                f"frequencies must be a list of numbers between 0 and 1, not {frequencies!r:.60}"
            )
        probabilities = np.c_[(1 - share) ** 2, 2 * share * (1 - share), share**2]
        if inherited:
            parents = {
                parent: self.share(self.site(f"{name}.{parent}", _counts, probabilities=probabilities))
                for parent in ("mother", "father")
            }
            if self._draft.layout.siblings:
                by_siblings = Recovery("the parents' variants are held fixed by comparing siblings")
                self._draft.recoverable.update(dict.fromkeys(parents.values(), by_siblings))
            site = self.site(name, _inherited, **parents)
        else:
            site = self.site(name, _counts, probabilities=probabilities)
        self.release(site, "Count of alleles")
        self._draft.genotypes.append(site)
        return site

    def share(self, site: str) -> str:
        """Give siblings the same noise at one of this trap's sites, and return its name.

        People 2k and 2k + 1 are then siblings. In a biobank, its `siblings` says how many are.

        Args:
            site: A name that `stage.site` gave. Siblings have one value if it reads only sites that they share.
        """
        if not any(
            term.site == site and term.verb == "define" and term.owner == self._label
            for term in self._draft.terms
        ):
            raise InputError(
                f"{site!r:.60} is not this trap's site; share one by the name that `stage.site` gave"
            )
        if siblings := self._draft.layout.siblings:
            self._draft.streams.share(site, siblings)
        return site

    def standardise(self, site: str) -> None:
        """Give a site mean 0 and SD 1 after all its shifts, with constants fixed when the world is built.

        Args:
            site: Its name.
        """
        if site not in self._draft.standardised:
            self._draft.standardised.append(site)

    @staticmethod
    def z(site: str) -> Input:
        """A site as a standardised input. The site itself stays as it is.

        Args:
            site: Its name.
        """
        return Input(site, standardised=True)

    @staticmethod
    def moments(site: str) -> Input:
        """A site's mean and SD as an input. They are constants of the world.

        Args:
            site: Its name.
        """
        return MomentsInput(site, standardised=True)

    # Saying what an analyst gets

    def release(self, site: str, description: str = "") -> None:
        """Give the analyst one of this trap's sites. A saved release has it in the table `other_fields`.

        Args:
            site: A name that `stage.site` gave. It is also the column's name.
            description: Its entry in the release's dictionary.
        """
        if not any(term.site == site and term.verb == "define" and term.owner for term in self._draft.terms):
            raise InputError(
                f"{site!r:.60} is not a trap's own site; release one by the name that `stage.site` gave"
            )
        if site not in self._draft.released:
            self._draft.released.append(site)
        self._draft.tabulated[site] = (
            " ".join(description.split()) or site.partition(".")[2].replace("_", " ").capitalize()
        )

    def observe(
        self,
        site: str,
        error: Callable[..., Any] | None = None,
        /,
        *,
        least: float | str | None = None,
        most: float | str | None = None,
        where: str | None = None,
        **arguments: Any,
    ) -> None:
        """Give the analyst a reading in a site's place, called `SITE.observed`. The site itself stays as it is.

        With a limit or gaps they also get `SITE.complete`, which is 0 where the reading is cut short or missing.

        Args:
            site: Any site with one number a person: released or hidden, the model's or a trap's. If it has a
                reading already, that is what is replaced.
            error: Takes the true `value`, and returns the distribution of the reading. It must be plain, as for
                `shift`.
            least, most: The reading is cut off at this number, or at this site, such as a time of censoring.
            where: A site that is 0 for those whose reading is missing, and 1 for the others.
            arguments: The other arguments of `error`, as for `shift`.
        """
        if (error, least, most, where) == (None,) * 4 or (arguments and not error):
            raise InputError(f"say how {site!r} is observed: with a function, `least`, `most` or `where`")
        if "value" in arguments:
            raise InputError(f"the `value` that is read is {site!r} itself; give that argument another name")
        if where is not None:
            self._coded("`where`", where, 1)
        term = Term.of("define", site, error, arguments, self._label) if error else None
        self._draft.observations.append(Observation(site, term, least, most, where, self._label))

    def enrol(self, site: str) -> None:
        """Keep out of the cohort, and so of releases and studies, everyone for whom a site is 0.

        `draw`, `sample` and every true effect stay those of the whole population.

        Args:
            site: The name of a site that is 0 or 1.
        """
        if self._coded("enrolment", site, 1) not in self._draft.enrolment:
            self._draft.enrolment.append(site)

    # Holding a world to its settings

    def refuse(self, reason: str) -> None:
        """Say that a setting cannot be met. The world is refused, unless it was stored before this was checked.

        Args:
            reason: Names the setting, and what to do.
        """
        self._draft.refusals.append(f"cannot plant {self._label}: {reason}" if self._label else reason)

    def expect(
        self, site: str, *, mean: float | None = None, sd: float | None = None, within: float, otherwise: str
    ) -> None:
        """Have the world measure a site, and refuse as `refuse` does if it is not as a setting says.

        Args:
            site: Its name.
            mean, sd: What it should have in the whole population. Give either or both.
            within: How far each may be off, beyond sampling error.
            otherwise: Names the setting, and what to do.
        """
        if mean is None and sd is None:
            raise InputError(f"say what is expected of {site!r}: a `mean`, an `sd` or both")
        self._draft.expectations.append(Expectation(site, mean, sd, within, otherwise))

    # Saying what is true

    def driver(self, protein: Protein, weight: float | None = None, late_weight: float | None = None) -> None:
        """Say that a protein causes the disease. `do` measures its weights and its direction.

        Args:
            protein: One of the cast. It may act through another protein, in a subgroup, above a threshold or in a
                U.
            weight: Its effect on the baseline's `drive` role, before that is standardised, if you know it.
                `check_trap` fails if `do` differs by over 35%. The truth has what `do` gives.
            late_weight: The same for later visits.
        """
        if self._draft.layout.null:
            raise NotApplicable("it plants a driver, and a null world has none")
        self._draft.drivers.append(PlantedDriver(protein.id, weight, late_weight, self._label))

    def decoy(self, protein: Protein, mechanism: Mechanism) -> None:
        """Say that a protein causes nothing, and why it seems to.

        Args:
            protein: One of the cast.
            mechanism: "confounding", "reverse_causation", "selection", "pleiotropy" or "measurement_artifact".
        """
        if mechanism not in get_args(Mechanism):
            raise unknown("mechanism", mechanism, get_args(Mechanism))
        self._draft.decoys.append(Decoy(molecule=protein.id, trap=str(self._label), mechanism=mechanism))

    def partner(self, protein: Protein, *, of: Protein) -> None:
        """Say that a protein causes nothing, and forms a pair with a driver.

        Args:
            protein: The member of the pair that causes nothing.
            of: The driver.
        """
        self._draft.pairs.append(Pair(trap=str(self._label), causal=of.id, partner=protein.id))

    def surrogate(self, protein: Protein) -> None:
        """Say that a protein improves the structure traits and harms survival.

        Args:
            protein: One of the cast.
        """
        self._draft.surrogates.append(protein.id)

    def ask(
        self,
        exposure: str | Sequence[str],
        outcome: str,
        naive: Naive | Callable[..., Any] = "association",
        contrast: Sequence[Any] | None = None,
        *,
        among: Mapping[str, Any] | None = None,
        mediators: str | Sequence[str] = (),
        effect: Pathway = "total",
        doses: Sequence[float] = (),
        **options: Any,
    ) -> None:
        """Say which question the trap is about, and which analysis it is meant to mislead.

        Args:
            exposure: The name of the site that is set, such as `protein.level()`. Several are treatments in turn.
            outcome: The name of the site whose mean is compared.
            naive: Any estimator, as a study takes it: a built-in name, a function or an `Estimator`. Or
                "association_among_selected" or "cis_instrument".
            contrast, among, mediators, effect, doses: As for `Ask`.
            options: Its `scale`, `survival_at`, `restricted_mean`, `rule` and `given`.
        """
        if callable(naive):
            estimator, naive = naive, str(getattr(getattr(naive, "function", naive), "__name__", "estimator"))
            self._draft.estimators[self._label, naive] = estimator
        question = pose(
            self._label, exposure, outcome, naive, contrast, among, mediators, effect, doses, **options
        )
        if naive == "association_among_selected" and "selected" not in self.visits[0].roles:
            raise NotApplicable("the model has no 'selected' role, to say who is examined")
        self._draft.questions.append(question)

    def _in_sds(self, liability: str) -> str | Input:
        """A biobank's is standardised already, and doing so again would change the last bits of stored worlds."""
        return self.z(liability) if self._draft.layout.has_own_units else liability

    def _add(self, verb: Verb, target: str, source: str | Input, weight: float) -> None:
        if not isinstance(source, str) and type(source) is not Input:
            raise InputError(f"what is added is the name of a site, or `stage.z` of one, not {source!r:.60}")
        self._write(
            verb, target, _weighted, {"source": source, "weight": float(_finite("weight", weight, 0))}
        )

    def _coded(self, use: str, site: str, most: float = math.inf) -> str:
        if not isinstance(site, str):
            raise InputError(f"{use} takes the name of a site, not {site!r:.60}")
        self._draft.codes.append(Codes(site, most, use, self._label))
        return site

    def _write(
        self, verb: Verb, site: str, function: Callable[..., Any], arguments: Mapping[str, Any]
    ) -> None:
        self._draft.terms.append(Term.of(verb, site, function, arguments, self._label))

    @property
    def _picker(self) -> Casting:
        if self._casting is None:
            raise InputError(
                "a trap with `after_casting` gets no protein of its own; use those of `stage.cast`"
            )
        return self._casting

    @property
    def _loci(self) -> Loci:
        if self._draft.layout.loci is None:
            raise NotApplicable("the model has no genome around its cis variants")
        return self._draft.layout.loci

    def _cast(self, protein_id: str) -> Protein:
        protein = self._draft.layout.proteome.cast(model_stage(self), protein_id)
        self._draft.cast[protein_id] = protein
        for visit in self.visits:
            self._draft.released.append(protein.assay(visit))
            self._draft.recoverable[protein.level(visit)] = Recovery(_ASSAYED, protein.assay(visit))
        return protein


class DiseaseStage(Stage):
    """The disease model's own stage. Its sites belong to no trap, and the disease's tables release them."""

    @property
    def proteome(self) -> Any:
        return self._draft.layout.proteome

    @property
    def planted_sites(self) -> set[str]:
        return {term.site for term in self._draft.terms if term.verb == "define"}

    def has_site(self, name: str) -> bool:
        return self._draft.defines(name)

    def release(self, site: str, description: str = "") -> None:
        self._draft.released.append(site)

    def override(self, site: str, function: Callable[..., Any], /, **arguments: Any) -> None:
        self._write("override", site, function, arguments)

    def cast_named(self, names: Iterable[str]) -> None:
        """Give sites to the proteins that these name, where the model casts on demand."""
        for name in dict.fromkeys(name.partition(".")[0] for name in names):
            if name in self.proteome.ids and not self.has_site(name):
                protein = self.proteome.cast(self, name)
                self.release(protein.assay())
                self._draft.recoverable[name] = Recovery(_ASSAYED, protein.assay())


def model_stage(stage: Stage) -> DiseaseStage:
    return DiseaseStage(stage._draft, stage._casting, None)


def _finite(name: str, given: ArrayLike, axes: int) -> Any:
    numbers = np.asarray(given, float)
    if min(numbers.ndim, 1) != axes or not np.isfinite(numbers).all():
        raise InputError(
            f"{name} must be {('a finite number', 'a list of finite numbers')[axes]}, not {given!r:.60}"
        )
    return numbers


def _weighted(source: Any, weight: Any) -> Any:
    return weight * source


def _counts(probabilities: Any) -> dist.Distribution:
    return dist.Categorical(probabilities).to_event(1)


def _inherited(mother: Any, father: Any) -> dist.Distribution:
    neither, both = (2 - mother) * (2 - father) / 4, mother * father / 4
    return _counts(jnp.stack([neither, 1 - neither - both, both], -1))


def _look_up(table: Any, row: Any) -> Any:
    return table[row if jnp.issubdtype(row.dtype, jnp.integer) else row.astype(int)]
