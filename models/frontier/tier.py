"""The frontier tier's settings."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from causalworld.base.settings import Settings
from causalworld.core.experiments.trials import Trials
from causalworld.core.plan.difficulty import HARDEST, Difficulty, difficulty_of
from causalworld.models.liability import Tier
from causalworld.models.omics import Omics
from causalworld.models.population import Fraction, Share


class Realism(Settings):
    """Each protein draws its own effects. A size is their mean absolute value, in SDs before it is standardised."""

    paired_share: Share = 0.16
    """High enough that sharing a variant makes a protein no likelier to be a driver."""
    further_signals: tuple[Fraction, Fraction] = (0.60, 0.35)
    """Of the proteins with a cis variant, the shares that have a second signal in its block, and a third."""
    further_variance: tuple[Fraction, Fraction] = (0.05, 0.40)
    """What a further signal explains, as a share of what the first does."""
    trans_share: Fraction = 0.40
    """The proteins that the first master variant moves. Each further one moves half as many."""
    trans_size: NonNegativeFloat = 0.06
    age_size: NonNegativeFloat = 0.10
    sex_size: NonNegativeFloat = 0.083
    bmi_size: NonNegativeFloat = 0.072
    smoking_size: NonNegativeFloat = 0.06
    centre_size: NonNegativeFloat = 0.06
    ancestry_size: NonNegativeFloat = 0.12
    stable_share: tuple[Fraction, Fraction] = (0.10, 0.80)
    """Of a protein's own noise, the share that stays with a person from visit to visit."""
    assay_noise_sd: tuple[PositiveFloat, PositiveFloat] = (0.10, 0.35)
    drug_responsive_share: Fraction = 0.15
    drug_effect_sd: NonNegativeFloat = 0.35
    injury_correlation: Share = 0.50
    """That of the organ's injury with the liability. It limits how well the proteome reads the disease."""
    injury_share: Fraction = 0.60
    injury_size: NonNegativeFloat = 0.22
    unsteady_share: Fraction = 0.15
    """The proteins whose spread changes with the injury. Otherwise only a U-shaped driver would be bad at both ends."""
    unsteady_size: NonNegativeFloat = 0.05
    inflammation_share: Fraction = 0.40
    inflammation_size: NonNegativeFloat = 0.25
    inflammation_weight: float = 0.45
    """The first shared factor stands for inflammation. It raises the liability, and its proteins rival the injury's."""
    pathway_sd: NonNegativeFloat = 0.20
    """What the other shared factors add to the liability. So every association is somewhat confounded."""
    volunteering_weight: NonNegativeFloat = 0.45
    """The most that a hidden cause of the disease adds to the score that gets people examined."""
    untranscribed_share: Fraction = 0.40
    """The cis signals that move a protein and not its transcript."""
    responder_share: Fraction = 0.15
    """The proteins that follow the liability itself, about as closely as drivers do."""
    regulated_share: Share = 0.50
    """The proteins, and the drivers, that follow another protein."""
    link_range: tuple[PositiveFloat, PositiveFloat] = (0.25, 0.70)
    """The weight of that other protein, or of a hidden cause of the disease."""


REPLACED_OMICS = (
    *("paired_share", "drug_responsive_share", "drug_effect_sd", "assay_noise_sd", "strong_cis_variance"),
    *("trans_share", "trans_variance", "per_year", "if_male", "per_bmi"),
)


class Frontier(Tier):
    """`weight_range`, `driver_counts` and `least_cis_variance` follow the difficulty unless they are given."""

    name: str = "frontier"
    difficulty: Annotated[int, Field(ge=1, le=HARDEST)] = HARDEST
    noise_sd: PositiveFloat = 0.5
    polygenic_sd: NonNegativeFloat = 0.2
    saturation: PositiveFloat = 0.8
    nonlinear_share: Fraction = 0.5
    """The drivers that saturate, act only above their mean, or act mostly in one sex."""
    least_cis_variance: Share = 0.02
    """Only a protein whose cis variant explains this much can have a role, or regulate another."""
    realism: Realism = Realism()
    trials: Trials = Trials()

    @model_validator(mode="before")
    @classmethod
    def _follow_the_difficulty(cls, given: dict[str, Any]) -> dict[str, Any]:
        preset = difficulty_of(given.get("difficulty", HARDEST))
        fewest, most = preset.drivers
        return {
            "weight_range": preset.weight_range,
            "driver_counts": range(fewest, most + 1),
            "least_cis_variance": preset.least_cis_variance,
        } | given

    def over(self, omics: Omics) -> Omics:
        """The model's settings, with those that these replace."""
        shared = self.realism.model_dump(include={"paired_share", "drug_responsive_share", "drug_effect_sd"})
        return omics.replace(**shared, strong_cis_variance=self.least_cis_variance)

    @property
    def preset(self) -> Difficulty:
        return difficulty_of(self.difficulty)
