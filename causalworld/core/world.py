"""A model and a seed: people to sample, interventions to run, and the truth."""

import copy
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from numbers import Integral
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError, unknown
from causalworld.base.progress import Progress, unreported
from causalworld.core.engine.interventions import (
    Intervention,
    check_reads,
    checked,
    forced_value,
    is_function,
    reads_of,
)
from causalworld.core.engine.pooled_noise import PooledNoise
from causalworld.core.engine.simulator import MOST_PEOPLE, Simulator
from causalworld.core.engine.weaving import run_plan
from causalworld.core.experiments.kinds import CLAMP, EXPERIMENTS, SURVIVAL
from causalworld.core.experiments.paired import run_paired
from causalworld.core.inference.rounding import ForgiveRounding
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.ask import Ask, question_of
from causalworld.core.plan.claims import Truth
from causalworld.core.plan.model import Disease, Model, compose
from causalworld.core.plan.plan import Plan
from causalworld.core.plan.planting import make_plan
from causalworld.core.plan.questions import Question
from causalworld.core.plan.roles import Protein, Recovery, Visit
from causalworld.core.plan.trap import Trap
from causalworld.core.truth.arms import Arm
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
        seed = secrets.randbits(128) if seed is None else _whole("seed", seed, 0, 2**256)
        self._plan = plan = make_plan(compose(model), Streams(seed))
        # Compiled on first use, once for this world and all that `do` makes of it.
        self._simulator = cache(lambda: Simulator(plan))
        self._interventions: dict[str, Intervention] = {}
        plan.require_settings_met(self.draw)

    def __repr__(self) -> str:
        parts = [self.disease.id, *(trap.label for trap in self.traps)]
        return f"<World: {', '.join(parts + [f'do({site})' for site in self._interventions])}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._plan.model, self.seed), {"_interventions": self._interventions}

    def __copy__(self) -> Self:
        world = object.__new__(type(self))
        vars(world).update(vars(self))
        return world

    # What it is made of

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
        return tuple(self._simulator().sites)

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
        return MappingProxyType(self._interventions)

    @property
    def truth(self) -> Truth:
        """Who drives the disease, and who only seems to, in the world left alone."""
        return self._truth

    @property
    def model(self) -> Callable[..., dict[str, Any]]:
        """The world as a plain NumPyro program: `model(people=1)` returns every site's value."""
        simulator = self._simulator()
        moments = simulator.moments  # Calibrated now, for the model may first be called under `jit`.
        if computed := [
            site for site, value in self._on_sites(self._interventions).items() if is_function(value)
        ]:
            self.draw(1, sites=computed)  # For the same reason, users' functions are checked now.

        def model(people: int = 1) -> dict[str, Any]:
            with PooledNoise(people), ForgiveRounding():
                return run_plan(self._plan, simulator.numbers, moments, self._interventions, people)

        vars(model)["world"] = self  # for `observe`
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
        start = _whole("start", start, 0, MOST_PEOPLE - 1)
        people = _whole("people", people, 1, MOST_PEOPLE - start)
        simulator = self._simulator()
        sites = [sites] if isinstance(sites, str) else list(simulator.sites if sites is None else sites)
        for site in sites:
            if site not in simulator.sites:
                raise unknown("site", site, simulator.sites)
        return simulator.run(start, people, self._on_sites(self._interventions), sites)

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

        values = self.draw(people, start=start)
        known = set(self.proteins)
        wanted = [
            self._protein(protein) for protein in ([proteins] if isinstance(proteins, str) else proteins)
        ]
        wanted += [site for site in self._interventions if site in known]
        if background := [protein for protein in dict.fromkeys(wanted) if protein not in self.cast]:
            numbers = np.arange(start, start + people)
            forced = {
                site: partial(forced_value, value, sites=values, people=numbers)
                for site, value in self._interventions.items()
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
        if not isinstance(interventions, Mapping):
            raise InputError('do() takes a mapping, such as {"PROT_0123": -1.645}')
        world = copy.copy(self)
        world._interventions = dict(self._interventions)
        for name, value in interventions.items():
            if self._plan.is_protein(name):
                for site in self._plan.sites_set_by(name):
                    world._interventions[site] = checked(name, value)
            else:
                self._require_forcible(name)
                world._interventions[name] = checked(name, value, self._simulator().categories(name))
        for site, value in world._interventions.items():
            if reads_of(value):
                check_reads(site, value, self.sites)
        return world

    def effect(self, ask: Ask | Question, *, people: int | None = None) -> Effect:
        """The true answer to a question, by `do` on the same people in each arm.

        Args:
            ask: An `Ask`, which need not be among the world's traps, or one of `world.questions`.
            people: How many to draw. By default it starts with 32,768, and adds more until the Monte Carlo error is
                0.2% of the value or there are 262,144.

        >>> import causalworld as cw
        >>> world = cw.World(cw.models.cardiac(drivers=1, proteins=100, variants=512), seed=1)
        >>> world.effect(cw.Ask("exercise", "liability")).value
        0.0
        """
        if people is None:
            return effects(self, question_of(ask), fewest=2**15, most=2**18)[0]
        people = _whole("people", people, 2, 2**26)
        return effects(self, question_of(ask), fewest=people, most=people)[0]

    def explain(self, protein: str, *, people: int = PEOPLE_EXPLAINED) -> Explanation:
        """A protein's true effect on the liability, its association and cis estimate, and the paths between them.

        Args:
            protein: The id of any protein, with a role or without.
            people: How many of the world's first people the estimates are made on. More show fainter paths.

        >>> import causalworld as cw
        >>> disease = cw.models.cardiac(drivers=1, proteins=100, variants=512)
        >>> world = cw.World(cw.compose(disease, cw.traps.Confounding()), seed=1)
        >>> found = world.explain(world.truth.decoys[0].molecule, people=5_000)
        >>> found.effect, found.mechanisms[0]
        (0.0, 'confounding')
        """
        if self._interventions:
            raise InputError("explain() is of a world left alone, and this one is under do()")
        return explain(self, [self._protein(protein)], _whole("people", people, 1_000, 500_000))[0]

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

        return posterior.infer(self, table, sites, draws, seed)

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

        return posterior.counterfactual(self, table, interventions, sites, draws, seed)

    def experiment(self, kind: str, protein: str) -> dict[str, Any]:
        """What the oracle would answer: the changes in fresh people when a protein is held at its 5th percentile.

        The same request always gets the same answer. Its `delta` is treated minus control, for each readout.

        Args:
            kind: "knockdown" or "cell_perturbation".
            protein: The id of any protein.

        >>> import causalworld as cw
        >>> world = cw.World(cw.models.cardiac(drivers=1, proteins=100, variants=512), seed=1)
        >>> world.experiment("knockdown", world.truth.drivers[0].molecule)["delta"]["surv5y"] != 0
        True
        """
        if kind not in EXPERIMENTS:
            raise unknown("experiment", kind, EXPERIMENTS)
        design, protein = EXPERIMENTS[kind], self._protein(protein)
        readouts = dict(self.visits[-1 if design.follows_up else 0].readouts)
        if design.follows_up and "survival" in self.visits[0].roles:
            readouts[SURVIVAL] = self.visits[0]["survival"]
        sites = list(readouts.values())
        layout, streams = self._plan.layout, self._plan.streams
        clamped, liability = self.do({protein: CLAMP}), self.visits[0]["liability"]
        if layout.trials and liability not in self._interventions:
            shift = layout.trials.off_target(kind, protein, layout.weight_range, streams)
            clamped = clamped.do({liability: lambda natural: natural + shift})
        arms = self._simulator().run_experiment(
            [self._on_sites(arm._interventions) for arm in (self, clamped)], sites
        )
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
        if self._interventions:
            raise InputError(
                "a world under do() cannot be saved, for its truth is that of the world left alone"
            )
        for trap in self.traps:
            if "id" not in vars(type(trap)):
                raise InputError(
                    f"{type(trap).__name__} needs an id of its own, or it would load as {trap.id}"
                )
        if not isinstance(self.disease, Releasing):
            raise InputError(f"{type(self.disease).__name__} is no biobank, so it has no release to write")
        self.disease.save(
            self, Path(path), participants=participants, imaging=imaging, messy=messy, progress=progress
        )

    @cached_property
    def _truth(self) -> Truth:
        left_alone = copy.copy(self)
        left_alone._interventions = {}
        return truth_of(left_alone)

    def _arms(self, start: int, people: int, sites: Sequence[str]) -> Arm:
        """The same people's sites under further interventions, each on one of those sites alone."""
        simulator = self._simulator()
        draw = simulator.arms(start, people, sites, self._on_sites(self._interventions))

        def arm(interventions: Mapping[str, Intervention]) -> dict[str, Array]:
            on_sites = self._on_sites(interventions)
            for site in on_sites:
                self._require_forcible(site)
            return draw(on_sites)

        return arm

    @property
    def _shapes(self) -> Mapping[str, Any]:
        """The shape and type of all that `_arms` can draw: the sites in order, and each `mean_of` and `bounds_of`."""
        return self._simulator().shapes

    def _causes(self, sites: Iterable[str]) -> set[str]:
        """The sites that `do` can set and that these are computed from, themselves among them."""
        return self._simulator().causes(sites)

    def _sd(self, site: str) -> float:
        return self._simulator().sd(site)

    def _protein(self, name: str) -> str:
        if name not in self._plan.layout.proteome.ids:
            raise unknown("protein", name, self.proteins)
        return name

    def _on_sites(self, interventions: Mapping[str, Intervention]) -> dict[str, Intervention]:
        """No site reads a protein outside the cast, so setting one leaves the program as it is."""
        return {site: value for site, value in interventions.items() if site in self._simulator().sites}

    def _require_forcible(self, site: str) -> None:
        simulator = self._simulator()
        if site in simulator.forcible:
            return
        if site in simulator.sites:
            raise InputError(f"do() sets sample sites with one number a person, and {site!r} is not one")
        if site in self.parameters:
            raise InputError(
                f"do() sets a person's sites, and {site!r} is a parameter that everyone shares; "
                "choose its value with from_numpyro's `posterior`"
            )
        if not self.proteins:
            raise unknown("site", site, simulator.sites)
        raise InputError(f"{unknown('protein or site', site, self.proteins)}, and those in `world.sites`")


def plan_of(world: World) -> Plan:
    """What the drivers and traps did to the program. For the package's own use, and only to be read."""
    return world._plan


def _whole(name: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        limit = f"{most:,}" if most < 2**64 else f"2**{most.bit_length() - 1}"
        raise InputError(f"{name} must be a whole number from {least} to {limit}, not {value!r:.40}")
    return int(value)
