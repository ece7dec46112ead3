"""Causal traps. Each is a transform of a world's program, in a file of its own."""

from causalworld.traps.assortative_mating import AssortativeMating
from causalworld.traps.batch_effect import BatchEffect
from causalworld.traps.benign_remodeling import BenignRemodeling
from causalworld.traps.censoring import Censoring
from causalworld.traps.confounding import Confounding
from causalworld.traps.detection_limit import DetectionLimit
from causalworld.traps.dynastic_effects import DynasticEffects
from causalworld.traps.epitope import Epitope
from causalworld.traps.harmful_surrogate import HarmfulSurrogate
from causalworld.traps.hidden_confounder import HiddenConfounder
from causalworld.traps.immortal_time import ImmortalTime
from causalworld.traps.index_event import IndexEvent
from causalworld.traps.linkage import Linkage
from causalworld.traps.m_bias import MBias
from causalworld.traps.measurement_error import MeasurementError
from causalworld.traps.misclassification import Misclassification
from causalworld.traps.missing_values import MissingValues
from causalworld.traps.pleiotropy import Pleiotropy
from causalworld.traps.registry import PAPER, catalogue, find
from causalworld.traps.reverse_causation import ReverseCausation
from causalworld.traps.selection import Selection
from causalworld.traps.shared_cis_variant import SharedCisVariant
from causalworld.traps.slow_effect import SlowEffect
from causalworld.traps.stacks import stack
from causalworld.traps.stratification import Stratification
from causalworld.traps.survivor_bias import SurvivorBias
from causalworld.traps.treatment import Treatment
from causalworld.traps.treatment_feedback import TreatmentFeedback
from causalworld.traps.u_shape import UShape
from causalworld.traps.unit_mixing import UnitMixing

__all__ = [
    "PAPER",
    "AssortativeMating",
    "BatchEffect",
    "BenignRemodeling",
    "Censoring",
    "Confounding",
    "DetectionLimit",
    "DynasticEffects",
    "Epitope",
    "HarmfulSurrogate",
    "HiddenConfounder",
    "ImmortalTime",
    "IndexEvent",
    "Linkage",
    "MBias",
    "MeasurementError",
    "Misclassification",
    "MissingValues",
    "Pleiotropy",
    "ReverseCausation",
    "Selection",
    "SharedCisVariant",
    "SlowEffect",
    "Stratification",
    "SurvivorBias",
    "Treatment",
    "TreatmentFeedback",
    "UShape",
    "UnitMixing",
    "catalogue",
    "find",
    "stack",
]
