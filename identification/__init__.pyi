# ruff: noqa: TID251 (lazy_loader reads only relative imports)
from .bounding import bounds as bounds
from .certificate import Certificate as Certificate
from .certificate import Certificates as Certificates
from .certifier import certify as certify
from .counterexamples import counterexample as counterexample
from .decide import find_instrument as find_instrument
from .decide import identify as identify
from .decide import identify_among as identify_among
from .graph import CausalGraph as CausalGraph
from .observed import observed_graph as observed_graph
from .program import world_graph as world_graph
from .twins import twin_world as twin_world
from .verdict import Instrument as Instrument
from .verdict import Verdict as Verdict
