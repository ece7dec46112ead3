"""What each site of a world is computed from, read from its traced program."""

from causalworld.core.dependence.sites import Dependence as Dependence
from causalworld.core.dependence.sites import Origin as Origin
from causalworld.core.dependence.sites import dependence_of as dependence_of
