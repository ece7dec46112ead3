"""Disease models: a population, a genome and omics, and a folder for each disease."""

from causalworld.models.heart.model import Cardiac
from causalworld.models.own.custom import Custom
from causalworld.models.renal.model import Kidney

cardiac = Cardiac
kidney = Kidney
custom = Custom

DISEASES = {disease.id: disease for disease in (Cardiac, Kidney)}

__all__ = ["DISEASES", "cardiac", "custom", "kidney"]
