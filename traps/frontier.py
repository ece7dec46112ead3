"""The frontier tier's traps. The seed draws how many there are of each kind, their strengths and their signs."""

import secrets
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from causalworld import Trap, traps
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.difficulty import HARDEST as HARDEST
from causalworld.core.plan.difficulty import Difficulty, difficulty_of, within


@dataclass(frozen=True)
class _Dice:
    rng: np.random.RandomState
    difficulty: Difficulty

    def size(self, least: float, most: float) -> float:
        return round(float(self.rng.uniform(least, most)), 3)

    def signed(self, least: float, most: float) -> float:
        return self.sign() * self.size(least, most)

    def sign(self) -> int:
        return int(self.rng.choice([-1, 1]))

    def weight(self, multiple: float, most: float = 0.35) -> float:
        """A multiple of a weight that a driver might have, so that the trap's protein passes for one."""
        drawn = np.exp(self.rng.uniform(*np.log(self.difficulty.weight_range)))
        return round(min(multiple * float(drawn), most), 3)


_Maker = Callable[[_Dice], Trap]

# Each with the most that a world may have. A recipe must keep its world, so never add to these or reorder them.
# A trap that adds columns to the release has a name that says nothing of its kind, since they bear it.
# They follow the liability loosely, or they would be a better phenotype than the examination.
_DECOYS: tuple[tuple[int, _Maker], ...] = (
    (2, lambda dice: traps.Confounding(on_decoy=dice.signed(0.25, 0.45))),
    (2, lambda dice: traps.ReverseCausation(on_decoy=dice.sign() * dice.weight(1.5, most=0.6))),
    (
        2,
        lambda dice: traps.Selection(
            liability_on_selection=dice.size(0.3, 0.55), decoy_on_selection=dice.signed(0.3, 0.5)
        ),
    ),
    # A cis variant is about a third of its protein, so these two have a driver's instrument.
    (4, lambda dice: traps.Pleiotropy(on_liability=dice.sign() * dice.weight(0.45))),
    (3, lambda dice: traps.Linkage(on_liability=dice.weight(0.45))),
    (1, lambda dice: traps.UnitMixing(factor=dice.size(1.4, 2.2), offset=dice.signed(0.6, 1.1))),
    (4, lambda dice: traps.HiddenConfounder(on_decoy=dice.signed(0.45, 0.7), on_liability=dice.weight(2))),
    (
        3,
        lambda dice: traps.Epitope(
            on_assay=dice.signed(0.3, 0.5), on_liability=dice.sign() * dice.weight(0.8, most=0.25)
        ),
    ),
    (
        1,
        lambda dice: traps.Stratification(
            on_decoy=dice.signed(0.25, 0.4), on_liability=dice.weight(1.5, most=0.25)
        ),
    ),
    (1, lambda dice: traps.Treatment(on_treatment=dice.size(0.5, 1.2), on_decoy=dice.signed(0.5, 1.0))),
    (
        1,
        lambda dice: traps.SurvivorBias(
            liability_on_death=dice.size(0.3, 0.5), decoy_on_death=dice.signed(0.25, 0.4)
        ),
    ),
    (
        1,
        lambda dice: traps.IndexEvent(
            name="recurrence", decoy_on_event=dice.signed(0.4, 0.8), on_progression=0.35
        ),
    ),
)
# A pair draws its own sign.
_PAIRS: tuple[tuple[int, _Maker], ...] = (
    (3, lambda dice: traps.SharedCisVariant(strength=dice.size(*dice.difficulty.pair_strength))),
    (2, lambda dice: traps.SlowEffect(strength=dice.size(*dice.difficulty.pair_strength))),
)
# Each of these places is filled in half of all worlds.
_OTHERS: tuple[tuple[int, _Maker], ...] = (
    (2, lambda dice: traps.HarmfulSurrogate(on_traits=-dice.weight(1.3), on_hazard=dice.size(0.2, 0.4))),
    (1, lambda dice: traps.BatchEffect(strength=dice.size(0.5, 1.5))),
    (1, lambda dice: traps.BenignRemodeling(strength=dice.size(0.5, 1.5))),
    (1, lambda dice: traps.UShape(on_liability=dice.weight(0.8, most=0.25))),
    (1, lambda dice: traps.ImmortalTime(name="waiting_list", strength=dice.size(0.5, 1.5))),
    (
        1,
        lambda dice: traps.TreatmentFeedback(
            name="drug_study", strength=dice.size(0.5, 1.5), from_liability=0.2
        ),
    ),
)

# Of the pairs, those that are slow, and about how much more those do by visit 2.
_SLOW_SHARE, _SLOW_MULTIPLE = 0.4, 1.5


def _false_pair(dice: _Dice) -> Trap:
    """Without these, a shared variant that goes with the disease would mark a pair."""
    cis_correlation, strength = dice.size(0.15, 0.55), dice.size(*dice.difficulty.pair_strength)
    slow = dice.rng.random_sample() < _SLOW_SHARE
    late = dice.sign() * dice.weight(cis_correlation * strength * (_SLOW_MULTIPLE if slow else 1))
    early = round(late * dice.size(*traps.SlowEffect().early_share), 4) if slow else late
    return traps.Pleiotropy(shared=True, on_liability=early, on_progression=late)


def draw_stack(level: int, seed: int | None) -> tuple[Trap, ...]:
    difficulty, streams = difficulty_of(level), Streams(secrets.randbits(128) if seed is None else seed)
    structure = difficulty.structure_rng(streams, "traps")
    dice, numbers = _Dice(streams.rng("frontier/traps"), difficulty), Counter[str]()

    def places(table: tuple[tuple[int, _Maker], ...]) -> list[_Maker]:
        return [make for most, make in table for _ in range(most)]

    def some(makers: list[_Maker], count: int) -> list[_Maker]:
        return [makers[place] for place in sorted(structure.permutation(len(makers))[:count])]

    def named(trap: Trap) -> Trap:
        numbers[trap.id] += 1
        return trap.replace(name=trap.name or f"{trap.id}-{numbers[trap.id]:02d}")

    chosen = some(places(_DECOYS), within(difficulty.decoys, structure))
    chosen += some(places(_PAIRS), within(difficulty.pairs, structure))
    chosen += [make for make in places(_OTHERS) if structure.random_sample() < 0.5]
    chosen += [_false_pair] * within(difficulty.false_pairs, structure)
    return tuple(named(make(dice)) for make in chosen)
