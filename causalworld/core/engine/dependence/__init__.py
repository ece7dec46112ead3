"""What each site of a world is computed from, read from its traced program."""

from causalworld.core.engine.dependence.sites import Dependence as Dependence
from causalworld.core.engine.dependence.sites import Origin as Origin
from causalworld.core.engine.dependence.sites import dependence_of as dependence_of
