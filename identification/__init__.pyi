# ruff: noqa: TID251 (lazy_loader reads only relative imports)
from .bounding.bounds import bounds as bounds
from .certificates.certificate import Certificate as Certificate
from .certificates.certificate import Certificates as Certificates
from .certificates.certifier import certify as certify
from .certificates.observed import observed_graph as observed_graph
from .certificates.program import world_graph as world_graph
from .certificates.twins import twin_world as twin_world
from .criteria.decide import find_instrument as find_instrument
from .criteria.decide import identify_among as identify_among
from .graphs.graph import CausalGraph as CausalGraph
from .proofs.proof import counterexample as counterexample
from .proofs.proof import identify as identify
from .proofs.proof import smallest_experiments as smallest_experiments
from .verdict import Instrument as Instrument
from .verdict import Verdict as Verdict
