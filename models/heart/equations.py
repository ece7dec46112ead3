"""The equations of heart disease."""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from pydantic import AfterValidator

from causalworld.base.errors import unknown
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.roles import Recovery, Visit
from causalworld.core.plan.stage import Stage
from causalworld.models.biobank import Biobank, Organ
from causalworld.models.heart.routine_tests import ECG_FIELDS, VESSELS, Coronaries, Ecg
from causalworld.models.heart.traits import ARCHETYPES, SCANNER_FIELD_TERMS, TRAITS, Heart
from causalworld.models.population import VISIT2, Person
from causalworld.models.trait_sites import reading_site, trait_site

_SUFFIXES = ("", VISIT2)
CT_SITES = ("cac_agatston", *(f"stenosis_{vessel}" for vessel in VESSELS))


def _known_archetype(name: str) -> str:
    if name not in ARCHETYPES:
        raise unknown("archetype", name, ARCHETYPES)
    return name


class HeartParameters(NamedTuple):
    loadings: Any
    plaque_per_liability: Any


class HeartEquations(Biobank):
    """The heart's traits, the ECG and the coronary arteries."""

    archetype: Annotated[str, AfterValidator(_known_archetype)] | None = None
    heart: Heart = Heart()
    ecg: Ecg = Ecg()
    coronaries: Coronaries = Coronaries()

    def lay_out_organ(self, streams: Streams) -> Organ:
        archetype = self.archetype or str(streams.rng("archetype").choice(list(ARCHETYPES)))
        loadings = ARCHETYPES[archetype]
        plaque = self.coronaries.ischemic_per_liability if archetype == "ischemic" else 0.0
        assumption = "a heart trait is known through its measurement on the scans"
        recoverable = {
            trait_site(trait, suffix): Recovery(assumption, reading_site(trait, suffix))
            for trait in TRAITS
            for suffix in _SUFFIXES
        }
        measured = [reading_site(trait, suffix) for trait in TRAITS for suffix in _SUFFIXES]
        return Organ(
            HeartParameters(np.array(loadings), np.array(plaque)),
            (_visit(loadings, ""), _visit(loadings, VISIT2)),
            (*measured, "native_t1", f"native_t1{VISIT2}", *ECG_FIELDS, *CT_SITES),
            recoverable,
            {"archetype": archetype, "archetypes": (archetype,), "scanner_field_terms": SCANNER_FIELD_TERMS},
        )

    def draw_organ(
        self, parameters: Any, person: Person, liability: jax.Array, later_liability: jax.Array
    ) -> None:
        # What makes one heart larger than another stays with it from visit to visit.
        build = numpyro.sample("heart_build", dist.Normal())
        traits = self.heart.draw(parameters.loadings, liability, person.male_z, person.bmi_z, build, "")
        self.heart.draw(
            parameters.loadings, later_liability, person.male_z, person.later_bmi_z, build, VISIT2
        )
        numpyro.sample("scanner_field", dist.Delta(np.zeros(SCANNER_FIELD_TERMS, np.float32), event_dim=1))
        self.ecg.draw(liability, traits, person)
        self.coronaries.draw(parameters.plaque_per_liability, liability, person)

    def unmet_settings(self, stage: Stage) -> Iterator[str]:
        yield from super().unmet_settings(stage)
        loadings = ARCHETYPES[stage.fact("archetype")]
        for trait, on_disease, on_body in zip(TRAITS, loadings, self.heart.body_size_loadings, strict=True):
            if abs(on_body) > (most := (1 - on_disease**2) ** 0.5):
                yield f"heart.body_size_loadings has {on_body:g} for {trait}, and the disease leaves it {most:.2f}"
        if self.heart.esv_ml[0] >= self.heart.edv_ml[0]:
            yield "a heart holds less after a beat than before it, so heart.esv_ml must be under heart.edv_ml"
        if min(self.heart.reading_error) < 0:
            yield "heart.reading_error holds SDs, which cannot be negative"


def _visit(loadings: tuple[float, ...], suffix: str) -> Visit:
    return Visit(
        roles={
            "edv": trait_site("edv", suffix),
            "esv": trait_site("esv", suffix),
            "scanner_field": "scanner_field",
        },
        traits={trait_site(trait, suffix): loading for trait, loading in zip(TRAITS, loadings, strict=True)},
        readouts={name: name + suffix for name in ("cavity_r", "wall_t", "ef")},
        suffix=suffix,
    )
