"""A question that composes like a trap."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from causalworld.base.errors import InputError
from causalworld.base.links import OutcomeScale
from causalworld.core.plan.questions import Condition, Contrast, Naive, Pathway, Question, pose
from causalworld.core.plan.stage import Stage
from causalworld.core.plan.trap import Trap

_ASKED = tuple(inspect.signature(pose).parameters)[1:]


class Ask(Trap):
    """A causal question. `world.effect` gives its true answer, and it composes like a trap that changes nothing.

    Args:
        exposure: The site that is set. Several sites are treatments in turn.
        outcome: The site whose mean is compared.
        contrast: The values to compare, from the first to the second. With several exposures each may be a tuple.
            Left out, it is (0, 1) for a binary exposure, and a continuous one gets its slope.
        among: A subgroup, by sites' values in the world left alone. Each site has a value, or a range `(low, high)`
            that holds `low` and not `high`, with None for an open end. `{exposure: 1}` is the treated.
        mediators: The site or sites that `effect` goes through or around.
        effect: With mediators, "direct" or "indirect". The natural direct effect holds each person's mediators
            where the first value of the exposure puts them. The indirect effect is the rest of the total.
        doses: Values of the exposure. The answer is then the mean outcome at each.
        naive: The analysis that a certificate names as misled: an estimator, "association_among_selected" or
            "cis_instrument".
        scale: "log_odds" compares the log odds of the mean of a yes-or-no outcome, and "log_ratio" the log of any
            positive mean. These are marginal ratios. A continuous exposure gets the slope of that quantity.
        survival_at: A time. The outcome is the time of an event, and the chance that it is later is compared.
        restricted_mean: A time. The outcome is the time of an event, and the mean time lived until then is compared.
        rule: A `Rule` or a number, or one for each exposure. The answer is then the mean outcome if all follow it.
        given: Covariates that the exposure does not change. The answer is the effect at each of 2,048 people's values.
        name: Its label in certificates and studies. Otherwise that is the question in words.
        strength: At 0 the question is left out of the world. Other values make no difference.

    >>> import causalworld as cw
    >>> world = cw.World(cw.models.cardiac(drivers=1, proteins=100, variants=512), seed=1)
    >>> round(world.effect(cw.Ask("male", "bmi", among={"age": (60, None)})).value, 1)
    0.4
    """

    id = "Ask"
    after_casting = True

    exposure: str | tuple[str, ...]
    outcome: str
    contrast: Contrast | tuple[tuple[float, ...], tuple[float, ...]] | None = None
    among: Mapping[str, Condition] | None = None
    mediators: str | tuple[str, ...] = ()
    effect: Pathway = "total"
    doses: tuple[float, ...] = ()
    naive: Naive = "association"
    scale: OutcomeScale = "mean"
    survival_at: float | None = None
    restricted_mean: float | None = None
    rule: Any = None
    given: str | tuple[str, ...] = ()

    def __init__(
        self,
        exposure: str | Sequence[str],
        outcome: str,
        contrast: Sequence[Any] | None = None,
        **settings: Any,
    ) -> None:
        given = {"exposure": exposure, "outcome": outcome, "contrast": contrast, **settings}
        # Posed first, since its messages say more than those about types.
        pose(None, **{name: given[name] for name in _ASKED if name in given})
        for site, ends in (given.get("among") or {}).items():
            if isinstance(ends, list) and None not in ends:
                raise InputError(
                    f"{ends} could be two values of {site!r} or a range. Write a range as {tuple(ends)}; for several "
                    "values, ask about each, or give the model a site that is 1 for them"
                )
        super().__init__(**given)

    def __hash__(self) -> int:
        return hash(self._question(self.name))

    @property
    def label(self) -> str:
        """Its name, or else the question in words."""
        return self.name or str(self._question(None))

    def plant(self, stage: Stage) -> None:
        """Pose the question."""
        stage.ask(**{name: getattr(self, name) for name in _ASKED})

    def _question(self, label: str | None) -> Question:
        return pose(label, **{name: getattr(self, name) for name in _ASKED})


def question_of(asked: Ask | Question) -> Question:
    if isinstance(asked, Ask):
        return asked._question(asked.label)
    if not isinstance(asked, Question):
        raise InputError(f'expected a question such as Ask("bmi", "liability"), not {asked!r:.60}')
    return asked
