"""A model and a seed: people to sample, interventions to run, and the truth."""

import copy
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError, unknown
from causalworld.base.progress import Progress, unreported
from causalworld.core.engine.capture import checked_sites
from causalworld.core.engine.dependence.sites import Dependence, read_dependence
from causalworld.core.engine.interventions import Intervention, forced_value, is_function, reads_of
from causalworld.core.engine.model import replay
from causalworld.core.engine.simulator import Simulator, whole_number
from causalworld.core.experiments.kinds import CLAMP, EXPERIMENTS, SURVIVAL
from causalworld.core.experiments.paired import run_paired
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.ask import Ask, question_of
from causalworld.core.plan.claims import Truth
from causalworld.core.plan.expectations import PEOPLE_FOR_VALUES
from causalworld.core.plan.model import Disease, Model, compose, users_traps
from causalworld.core.plan.plan import Plan
from causalworld.core.plan.planting import make_plan
from causalworld.core.plan.questions import Question, is_rule
from causalworld.core.plan.roles import Protein, Recovery, Visit
from causalworld.core.plan.trap import Trap
from causalworld.core.truth.drivers import truth_of
from causalworld.core.truth.effects import Effect, effects
from causalworld.core.truth.explaining import PEOPLE_EXPLAINED, explain
from causalworld.core.truth.explanation import Explanation

if TYPE_CHECKING:
    import arviz as az
    import pandas as pd


@runtime_checkable
class Releasing(Protocol):
    """A disease that can be written as a biobank."""

    def save(self, world: "World", path: Path, **options: Any) -> None: ...


@runtime_checkable
class Imaging(Protocol):
    """A disease that has scans."""

    def images(self, world: "World", subject_id: str, visit: int) -> dict[str, Array]: ...


@runtime_checkable
class Scanning(Protocol):
    """A disease whose genes may lie in dense regions."""

    def gwas(self, world: "World", protein: str, outcome: str, seed: int, **samples: Any) -> Any: ...


@runtime_checkable
class Networked(Protocol):
    """A model of several diseases, whose experiments and explanations are its own."""

    def explain(self, world: "World", protein: str, disease: str | None, people: int) -> Explanation: ...

    def experiment(self, world: "World", kind: str, proteins: Sequence[str]) -> dict[str, Any]: ...


class World:
    """One world: people to sample, interventions to run, and the truth.

    Args:
        model: A disease model such as `models.cardiac()`, or what `compose` returns.
        seed: A whole number that fixes every parameter and person. By default it is 128 random bits, since a seed
            that can be guessed gives away the answer key.

    >>> import causalworld as cw
    >>> world = cw.World(cw.models.cardiac(drivers=1, proteins=100, variants=512), seed=1)
    >>> len(world.truth.drivers), len(world.proteins)
    (1, 100)
    """

    def __init__(self, model: Model | Disease, seed: int | None = None) -> None:
        seed = secrets.randbits(128) if seed is None else whole_number("seed", seed, 0, 2**256)
        plan = make_plan(compose(model), Streams(seed))
        self._simulator = Simulator(plan)
        # Our own code cannot change, so its trace can wait until it is needed, unless it was told which sites to use.
        if checked_sites(plan) != frozenset() or any(getattr(trap, "exposure", None) for trap in self.traps):
            self._simulator.runner.check()
        plan.require_settings_met(self.draw, users_traps(self.traps))
        if checked_sites(plan) is None:
            _require_signs_kept(self._simulator)

    def __repr__(self) -> str:
        parts = [self.disease.id, *(trap.label for trap in self.traps)]
        return f"<World: {', '.join(parts + [f'do({site})' for site in self.interventions])}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (
            self._plan.model,
            self.seed,
            self._simulator.runner.digest,
            dict(self.interventions),
        )

    def __copy__(self) -> Self:
        world = object.__new__(type(self))
        vars(world).update(vars(self))
        return world

    # What it is made of

    @property
    def _plan(self) -> Plan:
        return self._simulator.plan

    @property
    def seed(self) -> int:
        """With the model, it gives the whole world, so it is as secret as the truth."""
        return self._plan.streams.seed

    @property
    def disease(self) -> Disease:
        """The disease model, with its settings."""
        return self._plan.model.disease

    @property
    def traps(self) -> tuple[Trap, ...]:
        """In order of label."""
        return self._plan.model.traps

    @property
    def visits(self) -> tuple[Visit, ...]:
        """The roles, traits and readouts of each visit, the baseline first."""
        return self._plan.layout.visits

    @property
    def proteins(self) -> tuple[str, ...]:
        """Every protein's id."""
        return tuple(self._plan.layout.proteome.ids)

    @property
    def cast(self) -> Mapping[str, Protein]:
        """The proteins that have a role, and so sites of their own."""
        return MappingProxyType(self._plan.cast)

    @property
    def sites(self) -> tuple[str, ...]:
        """Every site of the program, in the order drawn."""
        return self._simulator.sites

    @property
    def released(self) -> tuple[str, ...]:
        """The sites that an analyst is given."""
        return tuple(self._plan.released)

    @property
    def recoverable(self) -> Mapping[str, Recovery]:
        """The hidden sites that an analyst can get at, and on what assumption."""
        return MappingProxyType(self._plan.recoverable)

    @property
    def enrolment(self) -> tuple[str, ...]:
        """The sites that must all be 1 for a person to be in a release or a study."""
        return self._plan.enrolment

    @property
    def questions(self) -> tuple[Question, ...]:
        """What an analyst asks about each trap and each ordinary driver."""
        return tuple(self._plan.questions)

    @property
    def parameters(self) -> Mapping[str, Any]:
        """What the seed drew for each site of a `from_numpyro` model that everyone shares. Other models have none."""
        drawn = self._plan.layout.named_parameters
        return MappingProxyType({name: np.array(value)[()] for name, value in drawn.items()})

    @property
    def interventions(self) -> Mapping[str, Intervention]:
        """What `do` has set, by site."""
        return MappingProxyType(self._simulator.interventions)

    @property
    def truth(self) -> Truth:
        """Who drives the disease, and who only seems to, in the world left alone."""
        return self._truth

    @property
    def model(self) -> Callable[..., dict[str, Any]]:
        """The world as a plain NumPyro program: `model(people=1)` returns every site's value."""
        simulator, setting = self._simulator, self._simulator.on_sites()
        # The model may first be called under `jit`, so it is calibrated now, and users' functions are checked.
        self.draw(1, sites=[site for site, value in setting.items() if is_function(value)])

        def model(people: int = 1) -> dict[str, Any]:
            return replay(simulator.runner, setting, people)

        vars(model)["simulator"] = simulator  # for `observe`
        return model

    # Running it

    def draw(self, people: int, *, start: int = 0, sites: Iterable[str] | None = None) -> dict[str, Array]:
        """Some people's values of each site, as a dict of arrays with the people first.

        Args:
            people: How many.
            start: The number of the first. Person 0 is `SUBJ_00001`, unless a trap enrols only some.
            sites: The names of those to give, from `world.sites`. By default all.

        >>> import causalworld as cw
        >>> world = cw.World(cw.models.cardiac(drivers=1, proteins=100, variants=512), seed=1)
        >>> world.draw(5, sites=["factors"])["factors"].shape
        (5, 12)
        """
        return self._simulator.draw(people, start=start, sites=sites)

    def sample(self, people: int, *, start: int = 0, proteins: Iterable[str] = ()) -> "pd.DataFrame":
        """A DataFrame with a row for each person and a column for each scalar site, hidden ones too.

        Args:
            people: How many.
            start: The number of the first. A person is the same in every sample that holds them.
            proteins: Ids of proteins outside the cast that should have columns too. One that was given to `do`
                always has.

        >>> import causalworld as cw
        >>> world = cw.World(cw.models.cardiac(drivers=1, proteins=100, variants=512), seed=1)
        >>> world.sample(3, start=10).index.tolist()
        [10, 11, 12]
        """
        import pandas as pd

        known = set(self.proteins)
        wanted = [
            self._protein(protein) for protein in ([proteins] if isinstance(proteins, str) else proteins)
        ]
        wanted += [site for site in self.interventions if site in known]
        named = self._simulator.naming(wanted)
        background = [protein for protein in dict.fromkeys(wanted) if not named.has(protein)]
        scalars = (site for site in named.sites if not named.site(site).shape)
        values = named.draw(people, start=start, sites=scalars if self._plan.layout.casts_on_demand else None)
        if background:
            numbers = np.arange(start, start + people)
            forced = {
                site: partial(forced_value, value, sites=values, people=numbers)
                for site, value in self.interventions.items()
            }
            values |= self._plan.layout.proteome.background(background, values, numbers, forced)
        columns = {site: value for site, value in values.items() if value.ndim == 1}
        return pd.DataFrame(columns, index=pd.RangeIndex(start, start + people, name="person"))

    def do(self, interventions: Mapping[str, Any]) -> Self:
        """The same people, had these proteins or sites been set. At one site, the later `do` wins.

        Args:
            interventions: For each protein or site, one of four things. A number. A function that takes an array of
                natural values and treats each person alone. A `Rule`, which reads earlier sites too. Or an array
                with a value for each person, counted from 0; a column of `sample` keeps its own people. A protein
                is set at every visit.

        >>> import causalworld as cw
        >>> world = cw.World(cw.models.cardiac(drivers=1, proteins=100, variants=512), seed=1)
        >>> world.do({"bmi": [20, 25, 30]}).sample(3).bmi.tolist()
        [20.0, 25.0, 30.0]
        """
        world = copy.copy(self)
        world._simulator = self._simulator.do(interventions)
        return world

    def effect(self, ask: Ask | Question, *, people: int | None = None) -> Effect:
        """The true answer to a question, by `do` on the same people in each arm.

        Args:
            ask: An `Ask`, which need not be among the world's traps, or one of `world.questions`.
            people: How many to draw. By default it starts with 32,768, and adds more until the Monte Carlo error is
                0.2% of the value or there are 262,144. It draws more than are asked for if rare people matter.

        >>> import causalworld as cw
        >>> world = cw.World(cw.models.cardiac(drivers=1, proteins=100, variants=512), seed=1)
        >>> world.effect(cw.Ask("exercise", "liability")).value
        0.0
        """
        question = question_of(ask)
        named = self._simulator.naming(question.sites)
        if people is None:
            return effects(named, question, fewest=2**15, most=2**18)[0]
        people = whole_number("people", people, 2, 2**26)
        return effects(named, question, fewest=people, most=people)[0]

    def explain(
        self, protein: str, *, disease: str | None = None, people: int = PEOPLE_EXPLAINED
    ) -> Explanation:
        """A protein's true effect on the liability or a log hazard, its estimates, and the paths between them.

        Args:
            protein: The id of any protein, with a role or without.
            disease: In the network tier, "heart" or "kidney". Its log hazard then takes the liability's place.
            people: How many of the world's first people the estimates are made on. More show fainter paths.

        >>> import causalworld as cw
        >>> disease = cw.models.cardiac(drivers=1, proteins=100, variants=512)
        >>> world = cw.World(cw.compose(disease, cw.traps.Confounding()), seed=1)
        >>> found = world.explain(world.truth.decoys[0].molecule, people=5_000)
        >>> found.effect, found.mechanisms[0]
        (0.0, 'confounding')
        """
        if self.interventions:
            raise InputError("explain() is of a world left alone, and this one is under do()")
        protein, people = self._protein(protein), whole_number("people", people, 1_000, 500_000)
        if isinstance(self.disease, Networked):
            return self.disease.explain(self, protein, disease, people)
        if disease:
            raise InputError("only the network tier has several diseases, so leave out `disease`")
        return explain(self._simulator, [protein], people)[0]

    def infer(
        self, table: Any, *, sites: Iterable[str] | None = None, draws: int = 250, seed: int = 0
    ) -> "az.InferenceData":
        """The posterior of each hidden site, for each row of a table of released columns.

        It warns of the columns that it could not use, and `attrs["unused"]` has the reason for each, as JSON.

        Args:
            table: A DataFrame or a dict of arrays, with columns named as in `released`. Gaps are inferred.
            sites: The sites to report. By default, all that the table does not give.
            draws: How many to keep in each of four chains.
            seed: Fixes the sampler's random numbers.

        >>> import causalworld as cw, numpyro, numpyro.distributions as dist
        >>> def program():
        ...     numpyro.sample("y", dist.Normal(numpyro.sample("u", dist.Normal()), 1))
        >>> world = cw.World(cw.models.custom(function=program, roles={"liability": "u"}, observed=["y"], drivers=0), 1)
        >>> world.infer({"y": [4.0, -4.0]}).posterior["u"].mean(["chain", "draw"]).round().values.tolist()
        [2.0, -2.0]
        """
        from causalworld.core.inference import posterior

        return posterior.infer(self._simulator, table, sites, draws, seed)

    def counterfactual(
        self,
        table: Any,
        interventions: Mapping[str, Any],
        *,
        sites: Iterable[str] | None = None,
        draws: int = 250,
        seed: int = 0,
    ) -> "az.InferenceData":
        """The posterior of what would have happened to each row of a table, had some sites been set.

        Args:
            table: The rows as they were seen, as for `infer`.
            interventions: As for `do`. An array has a value for each row.
            sites: The sites to report. By default, all.
            draws: How many to keep in each of four chains.
            seed: Fixes the sampler's random numbers.

        >>> import causalworld as cw, numpyro, numpyro.distributions as dist
        >>> def program():
        ...     numpyro.sample("y", dist.Normal(numpyro.sample("u", dist.Normal()), 1))
        >>> world = cw.World(cw.models.custom(function=program, roles={"liability": "u"}, observed=["y"], drivers=0), 1)
        >>> had_been = world.counterfactual({"y": [4.0, -4.0]}, {"u": lambda u: u + 1})
        >>> had_been.posterior["y"].mean(["chain", "draw"]).round().values.tolist()
        [5.0, -3.0]
        """
        from causalworld.core.inference import posterior

        return posterior.counterfactual(self._simulator, table, interventions, sites, draws, seed)

    def gwas(
        self,
        protein: str,
        outcome: str,
        *,
        n_exposure: int,
        n_outcome: int,
        seed: int,
        cases: int | None = None,
        overlap: float = 0.0,
        ancestry_exposure: int | str = 0,
        ancestry_outcome: int | str = 0,
        n_panel: int | None = None,
        ancestry_panel: int | str | None = None,
    ) -> Any:
        """The `mr.SummaryStatistics` of the region of a protein's gene, with its LD, drawn without people.

        Args:
            protein: The id of any protein, in a world with dense regions. The exposure is its assay.
            outcome: A site, or another protein. One that is 0 or 1 is in log odds.
            n_exposure, n_outcome: How many unrelated people each sample has.
            seed: The number of the replicate, from 0.
            cases: How many of the outcome's people are cases. By default, as many as in the population.
            overlap: The share of the smaller sample that is in both.
            ancestry_exposure, ancestry_outcome: Each sample's ancestry, by name or by number from 0.
            n_panel: The LD is estimated on this many further people. By default it is exact.
            ancestry_panel: The ancestry whose LD is given. By default the outcome's.

        >>> import causalworld as cw
        >>> world = cw.World(cw.models.cardiac(haplotypes="simulated", regions={"count": 4}, drivers=1), seed=1)
        >>> found = world.gwas(world.truth.drivers[0].molecule, "liability", n_exposure=5000, n_outcome=10**6, seed=0)
        >>> found.ld.shape == (len(found), len(found))
        True
        """
        if not isinstance(self.disease, Scanning):
            raise InputError(
                f"{type(self.disease).__name__} has no dense regions; the cardiac and kidney models can"
            )
        if self.interventions:
            raise InputError("gwas() is of a world left alone, and this one is under do()")
        return self.disease.gwas(
            self,
            self._protein(protein),
            outcome,
            whole_number("seed", seed, 0, 2**256),
            n_exposure=n_exposure,
            n_outcome=n_outcome,
            cases=cases,
            overlap=overlap,
            ancestry_exposure=ancestry_exposure,
            ancestry_outcome=ancestry_outcome,
            n_panel=n_panel,
            ancestry_panel=ancestry_panel,
        )

    def experiment(self, kind: str, protein: str | Sequence[str]) -> dict[str, Any]:
        """What the oracle would answer: the changes in fresh people when a protein is held at its 5th percentile.

        The same request always gets the same answer. Its `delta` is treated minus control, for each readout.

        Args:
            kind: "knockdown" or "cell_perturbation". The network tier has "knockdown" and "screen".
            protein: The id of any protein. A screen takes a list of them.

        >>> import causalworld as cw
        >>> world = cw.World(cw.models.cardiac(drivers=1, proteins=100, variants=512), seed=1)
        >>> world.experiment("knockdown", world.truth.drivers[0].molecule)["delta"]["surv5y"] != 0
        True
        """
        if isinstance(self.disease, Networked):
            proteins = [self._protein(each) for each in ([protein] if isinstance(protein, str) else protein)]
            return {"action": kind, "status": "ok"} | self.disease.experiment(self, kind, proteins)
        if kind not in EXPERIMENTS:
            raise unknown("experiment", kind, EXPERIMENTS)
        design, protein = EXPERIMENTS[kind], self._protein(protein)
        readouts = dict(self.visits[-1 if design.follows_up else 0].readouts)
        if design.follows_up and "survival" in self.visits[0].roles:
            readouts[SURVIVAL] = self.visits[0]["survival"]
        sites = list(readouts.values())
        layout, streams = self._plan.layout, self._plan.streams
        clamped, liability = self.do({protein: CLAMP}), self.visits[0]["liability"]
        if layout.trials and liability not in self.interventions:
            shift = layout.trials.off_target(kind, protein, layout.weight_range, streams)
            clamped = clamped.do({liability: lambda natural: natural + shift})
        arms = (arm._simulator.experiment(sites) for arm in (self, clamped))
        untreated, treated = (np.array([values[site] for site in sites], float) for values in arms)
        run = layout.trials.run if layout.trials else run_paired
        results = run(kind, protein, list(readouts), untreated, treated, streams)
        return {"action": kind, "status": "ok", "protein": protein} | results

    def knockdown(self, protein: str) -> dict[str, Any]:
        """The expensive experiment. It reads the last visit and survival, with noise only in the frontier tier.

        Args:
            protein: The id of any protein.
        """
        return self.experiment("knockdown", protein)

    def cell_perturbation(self, protein: str) -> dict[str, Any]:
        """The cheap experiment. It reads the baseline alone, with noise.

        Args:
            protein: The id of any protein.
        """
        return self.experiment("cell_perturbation", protein)

    def images(self, subject_id: str, *, visit: int = 1) -> dict[str, Array]:
        """One person's scans, as the release's files hold them, whether or not that person was imaged.

        A cardiac world gives `cine` and `t1map`, and at visit 1 also `ecg` and `angiogram`.

        Args:
            subject_id: Such as "SUBJ_00001".
            visit: 1 or 2.
        """
        if not isinstance(self.disease, Imaging):
            raise InputError(f"{type(self.disease).__name__} has no images")
        return self.disease.images(self, subject_id, visit)

    def save(
        self,
        path: str | Path,
        participants: int = 54_000,
        *,
        imaging: str = "measurements",
        messy: bool = False,
        progress: Progress = unreported,
    ) -> None:
        """Write `release/`, `sealed/` and their sums to a new folder.

        Args:
            path: A folder that does not exist yet.
            participants: How many people the release holds.
            imaging: "measurements" for tables of what was read off the scans, "pixels" for the scans themselves, or
                "none".
            messy: Whether the tables get sentinel codes, gaps, and repeated and coarse diagnoses.
            progress: Called with the work done and its total.

        >>> import causalworld as cw
        >>> world = cw.World(cw.models.cardiac(drivers=1, proteins=100, variants=512), seed=1)
        >>> world.save("w1", participants=300)
        >>> cw.Release("w1").table("proteomics").shape
        (300, 100)
        """
        if self.interventions:
            raise InputError(
                "a world under do() cannot be saved, for its truth is that of the world left alone"
            )
        for trap in self.traps:
            if "id" not in vars(type(trap)):
                raise InputError(
                    f"{type(trap).__name__} needs an id of its own, or it would load as {trap.id}"
                )
            if isinstance(trap, Ask) and any(map(is_rule, question_of(trap).rules)):
                raise InputError(f"a Rule is code, which a saved world cannot hold; leave out {trap.label}")
        if not isinstance(self.disease, Releasing):
            raise InputError(
                "a model of your own is no biobank, so it has no release to write. The same model and `world.seed` "
                "give this world again. For files of an analyst's data and their truths, use `Study.export`"
            )
        self.disease.save(
            self, Path(path), participants=participants, imaging=imaging, messy=messy, progress=progress
        )

    @cached_property
    def _truth(self) -> Truth:
        left_alone, further = copy.copy(self), self._plan.layout.further_truth
        left_alone._simulator = self._simulator.left_alone()
        return truth_of(left_alone._simulator).model_copy(update=further(left_alone) if further else None)

    def _protein(self, name: Any) -> str:
        if name not in self._plan.layout.proteome.ids:
            raise unknown("protein", name, self.proteins)
        return str(name)


def plan_of(world: World) -> Plan:
    """What the drivers and traps did to the program. For the package's own use, and only to be read."""
    return world._plan


def simulator_of(world: World) -> Simulator:
    return world._simulator


def naming(world: World, sites: Iterable[str]) -> World:
    """The same world, with sites for any proteins among these."""
    named = copy.copy(world)
    named._simulator = world._simulator.naming(sites)
    return named


def dependence_of(world: World) -> Dependence:
    return read_dependence(world._simulator.runner)


def _require_signs_kept(world: Simulator) -> None:
    """A computed site has no support to hold it, so its values without the traps say whether it may be negative."""
    plan, users = world.plan, users_traps(world.plan.model.traps)
    moved = {term.site for term in plan.terms if term.verb == "link" or term.owner in users}
    for site in sorted(moved.difference(plan.defined, plan.standardised)):
        if world.site(site).noise or not (world.draw(PEOPLE_FOR_VALUES, sites=site)[site] < 0).any():
            continue
        others = tuple(term for term in plan.terms if term.site != site or not term.owner)
        before = Simulator(replace(plan, terms=others)).draw(PEOPLE_FOR_VALUES)
        own = before.pop(site)
        # A copy of a drawn site is how a model says that it may take any value.
        is_copy = any(world.site(name).noise and np.array_equal(own, each) for name, each in before.items())
        if (own >= 0).all() and not is_copy:
            raise InputError(
                f"{site!r} is never negative in the model, and a trap makes it so; change a site that it is computed "
                "from, or give `stage.add` `link=True` if it is a column of data"
            )


def _unpickled(model: Model, seed: int, digest: tuple[str, str], interventions: Any) -> World:
    world = naming(World(model, seed), [*chain(*map(reads_of, interventions.values())), *interventions])
    version, computation = world._simulator.runner.digest
    if version == digest[0] and computation != digest[1]:
        raise InputError(
            "this world's code, or something that it reads, has changed since the world was built, so a copy would "
            "be another world; pass such values in from_numpyro's `arguments`, or as a trap's settings"
        )
    world._simulator.interventions = interventions
    return world
