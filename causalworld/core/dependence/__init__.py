"""What each site of a world is computed from, read from its traced program."""

from causalworld.core.dependence.sites import Dependence, Origin, dependence_of

__all__ = ["Dependence", "Origin", "dependence_of"]
