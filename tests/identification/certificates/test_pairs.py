"""A balanced pair defeats even a regression on the true liability."""

import numpy as np
import pytest

import causalworld as cw
from causalworld.core.world import plan_of
from causalworld.identification import certify, twin_world
from causalworld.traps import SharedCisVariant

DISEASE = cw.models.cardiac(drivers=2, proteins=200, variants=1024)


def pair_world(seed, **settings):
    return cw.World(cw.compose(DISEASE, SharedCisVariant(**settings)), seed)


def picks_the_driver(world, people, start=0):
    (pair,) = plan_of(world).pairs
    *members, liability = world.draw(
        people, start=start, sites=[pair.causal, pair.partner, "liability"]
    ).values()
    causal, partner, _ = np.linalg.lstsq(np.c_[*members, np.ones(people)], liability)[0]
    return abs(causal) > abs(partner)


def check_share(picks, balanced):
    # Of 200 fair coins, 40 to 60% is 2.8 SE either way.
    assert len(picks) == 200
    assert 0.4 <= np.mean(picks) <= 0.6 if balanced else np.mean(picks) > 0.95


@pytest.mark.parametrize("balanced", [True, False])
def test_a_regression_on_both_members_over_200_cohorts(balanced):
    worlds = [pair_world(seed, balanced=balanced) for seed in range(4)]
    check_share(
        [picks_the_driver(world, 1_024, 1_024 * at) for world in worlds for at in range(50)], balanced
    )


@pytest.mark.slow
@pytest.mark.parametrize("balanced", [True, False])
def test_a_regression_on_both_members_over_200_seeds(balanced):
    picks = [picks_the_driver(pair_world(seed, balanced=balanced), 10_800) for seed in range(200)]
    print(f"balanced={balanced}: right in {sum(picks)} of 200")
    check_share(picks, balanced)


def test_without_balance_the_certificate_changes_by_itself():
    world = pair_world(0, balanced=False)
    (certificate,) = certify(world, "T4")

    assert (certificate.status, certificate.witness) == ("identified", None)
    assert "liability differs" in certificate.twin_rejected
    with pytest.raises(cw.InputError, match="the twin of T4 does not hold: liability differs"):
        twin_world(world, "T4")
