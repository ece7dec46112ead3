"""The program of a network world, and the sites that a protein gets once something names it."""

from collections.abc import Mapping
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import sample

from causalworld.base.arrays import Array
from causalworld.core.plan.claims import NETWORK_DISEASES
from causalworld.core.plan.roles import ModelStage, NotApplicable, Protein
from causalworld.core.plan.stage import Stage
from causalworld.formats.ids import molecule_ids
from causalworld.models.genetics.genome import Alleles, columns, dosages_in_site, draw_genome
from causalworld.models.heart.equations import HeartEquations, HeartParameters
from causalworld.models.heart.traits import ARCHETYPES
from causalworld.models.network.parameters import (
    BEND_WIDTH,
    FACTORS,
    HANDLING,
    Actions,
    AssayParameters,
    DiseaseParameters,
    Layer,
    Network,
    Parameters,
)
from causalworld.models.outcomes import Outcomes, Risk
from causalworld.models.population import VISIT2, Person, Population, computed
from causalworld.models.renal.equations import KidneyEquations
from causalworld.models.trait_sites import trait_site

HEART, KIDNEY = HeartEquations(), KidneyEquations()
HEART_SUBTYPES = ("hcm", "dcm", "ischemic")
OUTCOMES = Outcomes(
    event=Risk(base=0.006, per_liability=0.70, per_age=0.45, per_smoking=0.30, per_bmi=0.15), fatal_share=0.4
)
"""Of either disease, so that both count alike for survival."""

# In each subtype, how much more than usual a trait follows the disease: one lowers filtration, and one leaks.
_KIDNEY_SUBTYPES = {"egfr": (-0.15, 0.0, 0.35), "albuminuria": (-0.40, 0.0, 0.25)}
_LIABILITY_NOISE_SD = 0.42
_CARRIED_OVER = 0.8
_INJURY_CORRELATION = 0.55


def layer_site(layer: int) -> str:
    """Its nodes, before any is set."""
    return f"layer_{layer}"


def nodes_site(layer: int) -> str:
    """The levels of all nodes as far as this layer."""
    return f"nodes_{layer}"


def draw_people(population: Population, parameters: Parameters) -> None:
    person = population.draw()
    genome = draw_genome("haplotypes", parameters.haplotypes, person.ancestry)
    factors = sample("factors", dist.Normal().expand([FACTORS]).to_event(1))
    centres = _indicators(person.centre, np.full(population.centres, 1 / population.centres))
    smoking = np.array(population.smoking_shares)
    habits = _standardised(person.smoking, smoking @ np.arange(3), smoking @ np.arange(3) ** 2)
    covariates = jnp.stack([person.age_z, person.male_z, person.bmi_z, habits], -1)
    ancestries = _indicators(person.ancestry, np.array(population.ancestry_shares))
    background = computed("background", jnp.hstack([factors, covariates, ancestries, centres]), event_dim=1)

    nodes = background[:, :0]
    for number, layer in enumerate(parameters.layers):
        nodes = _draw_layer(number, layer, nodes, genome, background)
    acting = computed("acting", columns(nodes, parameters.actions.nodes), event_dim=1)
    curved = computed("acting.curved", _curved(acting, parameters.actions), event_dim=1)

    states, signs, onsets = [], [], []
    for name, disease in zip(NETWORK_DISEASES, parameters.diseases, strict=True):
        with numpyro.handlers.scope(prefix=name, divider="."):
            subtype = sample("subtype", dist.Categorical(logits=background @ disease.subtype_odds))
            first, later = _draw_liabilities(disease, subtype, curved, genome, background)
            computed("cells", curved @ disease.in_cells)
            computed("frailty", curved @ disease.on_hazard)
            masking = curved @ disease.on_signs
            signs.append(
                (subtype, computed("signs", first + masking), computed(f"signs{VISIT2}", later + masking))
            )
            injury = sample(
                "injury", dist.Normal(_INJURY_CORRELATION * first, (1 - _INJURY_CORRELATION**2) ** 0.5)
            )
            onsets.append(onset := OUTCOMES.draw_onset(first, later, person))
            states.append((first, injury, _standardised(onset.treated, 0.15, 0.15)))

    wish = curved @ parameters.actions.on_selection - 0.2 * sum(first for first, *_ in states)
    imaged = sample("imaged", dist.Bernoulli(logits=wish - 1.6 - 0.25 * person.age_z - 0.45 * person.bmi_z))
    log_rate = OUTCOMES.other_death.log(jnp.zeros(()), person) + curved @ parameters.actions.on_other_death
    other_rate = jnp.exp(computed("log_hazard_of_other_death", log_rate))
    OUTCOMES.draw_follow_up(
        {f"{name}.": each for name, each in zip(NETWORK_DISEASES, onsets, strict=True)}, other_rate, imaged
    )
    years = OUTCOMES.follow_up_years
    spared = [1 + OUTCOMES.fatal_share * jnp.expm1(-years * onset.hazard) for onset in onsets]
    computed("survival", spared[0] * spared[1] * jnp.exp(-years * other_rate))

    _draw_organs(person, *signs)
    handling = sample("handling", dist.Normal().expand([HANDLING]).to_event(1))
    state = jnp.stack([each for kind in zip(*states, strict=True) for each in kind], -1)
    _draw_assays(parameters.assays, nodes, genome, jnp.hstack([state, handling, centres]))


def plant_subtypes(stage: Stage) -> None:
    """What the organs' and the outcomes' own equations lack."""
    for disease in NETWORK_DISEASES:
        stage.add(f"{disease}.log_hazard", f"{disease}.frailty", 1)
    for trait, weights in _KIDNEY_SUBTYPES.items():
        for suffix in ("", VISIT2):
            stage.shift(
                trait_site(trait, suffix),
                _by_subtype,
                weights=np.array(weights),
                subtype="kidney.subtype",
                signs=f"kidney.signs{suffix}",
            )


class Proteins:
    """All are columns of vector sites. One that is named gets scalar sites too, through which it can be set."""

    reads = ()

    def __init__(self, network: Network) -> None:
        self.network, self.ids = network, molecule_ids(len(network.node_of))
        self.row = {protein: row for row, protein in enumerate(self.ids)}
        self.slopes: Mapping[str, Array] = {}
        """Kept once they have been measured."""

    @property
    def singles(self) -> NoReturn:
        raise NotApplicable("every protein of a network has its part already; name one as the `exposure`")

    pairs = singles

    def background(self, *arguments: Any, **named: Any) -> NoReturn:
        raise NotApplicable("a network has no protein outside its program")

    def cast(self, stage: ModelStage, protein: str) -> Protein:
        row = self.row[protein]
        layer, column = self.network.place(row)
        member = Protein(protein, f"{protein}.variant")
        stage.site(protein, _column, vector=layer_site(layer), column=column)
        stage.override(nodes_site(layer), _with_column, column=self.network.node_of[row], level=protein)
        floor = self.network.parameters.assays.floor[row]
        stage.site(member.assay(), _cut_column, vector="assays.uncut", column=row, floor=floor)
        stage.override("assays", _with_column, column=row, level=member.assay())
        strongest = Alleles(*(each[0, column] for each in self.network.parameters.layers[layer].signals))
        stage.release(stage.site(member.variant, _variant, genome="haplotypes", variant=strongest))
        return member


def _draw_layer(
    number: int, layer: Layer, earlier: jax.Array, genome: jax.Array, background: jax.Array
) -> jax.Array:
    expected = layer.intercept + background @ layer.per_background.T
    # Term by term, since XLA is several times as slow to sum over a short axis.
    for column, bits, weight in zip(*layer.signals, layer.per_allele, strict=True):
        expected += weight * dosages_in_site(genome, Alleles(column, bits))
    for parents, weight in zip(layer.parents, layer.links, strict=True):
        expected += weight * columns(earlier, parents)
    drawn = sample(layer_site(number), dist.Normal(expected, layer.noise_sd).to_event(1))
    return computed(nodes_site(number), jnp.hstack([earlier, drawn]), event_dim=1)


def _curved(levels: jax.Array, actions: Actions) -> jax.Array:
    """A bend of 1 gives a threshold, of -1 a ceiling, and a larger one a U."""
    bent = jnp.sqrt((levels - actions.knot) ** 2 + BEND_WIDTH**2)
    return levels + actions.bend * (bent - actions.mean_of_bend)


def _draw_liabilities(
    disease: DiseaseParameters,
    subtype: jax.Array,
    curved: jax.Array,
    genome: jax.Array,
    background: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    prompt, slow = (
        jnp.take_along_axis(curved @ weights, subtype[:, None], -1)[:, 0]
        for weights in (disease.prompt, disease.slow)
    )
    inherited = dosages_in_site(genome, disease.variants) @ disease.per_allele + disease.intercept
    steady = computed("drive", prompt + inherited + background @ disease.per_background)
    first = sample("liability", dist.Normal(steady, _LIABILITY_NOISE_SD))
    expected = steady + _CARRIED_OVER * (first - steady) + slow
    return first, sample(f"liability{VISIT2}", dist.Normal(expected, 0.3))


def _draw_organs(person: Person, heart: tuple[jax.Array, ...], kidney: tuple[jax.Array, ...]) -> None:
    subtype, first, later = heart
    loadings = jnp.array([ARCHETYPES[each] for each in HEART_SUBTYPES]).T[:, subtype]
    plaque = HEART.coronaries.ischemic_per_liability * (subtype == HEART_SUBTYPES.index("ischemic"))
    HEART.draw_organ(HeartParameters(loadings, plaque), person, first, later)
    KIDNEY.draw_organ(None, person, *kidney[1:])


def _draw_assays(assays: AssayParameters, nodes: jax.Array, genome: jax.Array, state: jax.Array) -> None:
    expected = assays.intercept + state @ assays.per_state.T
    for places, weight in zip(assays.nodes, assays.per_node, strict=True):
        expected += weight * columns(nodes, places)
    expected += dosages_in_site(genome, assays.epitope) * assays.per_allele
    uncut = sample("assays.uncut", dist.Normal(expected, assays.noise_sd).to_event(1))
    computed("assays", jnp.maximum(uncut, assays.floor), event_dim=1)


def _standardised(value: Any, mean: Any, mean_square: Any) -> Any:
    return (value - mean) / np.sqrt(np.maximum(mean_square - mean**2, 1e-12))


def _indicators(category: jax.Array, shares: Any) -> Any:
    return _standardised(jax.nn.one_hot(category, len(shares)), shares, shares)


def _by_subtype(weights: Any, subtype: Any, signs: Any) -> Any:
    return weights[subtype] * signs


def _column(vector: Any, column: Any) -> dist.Distribution:
    return dist.Delta(vector[:, column])


def _cut_column(vector: Any, column: Any, floor: Any) -> dist.Distribution:
    return dist.Delta(jnp.maximum(vector[:, column], floor))


def _variant(genome: Any, variant: Alleles) -> dist.Distribution:
    return dist.Delta(dosages_in_site(genome, variant))


def _with_column(vector: Any, column: Any, level: Any) -> Any:
    return vector.at[:, column].set(level)
