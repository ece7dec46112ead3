import numpy as np
import pandas as pd
import pytest

from causalworld.estimators import Data
from causalworld.estimators.survival import cox

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(2, size=2000)
TIME = RANDOM.exponential(np.exp(-0.695 * X))
EVENT = TIME < 0.5


def fit(**columns):
    table = pd.DataFrame({"x": X, "time": TIME.clip(max=0.5), "event": EVENT} | columns)
    return cox(Data(table, "x", "event", time="time", event="event", covariates=list(table)[3:]))


def test_any_type_of_0_and_1_gives_the_ratio():
    found = fit()
    assert abs(found.estimate - 0.695) < 4 * found.se
    assert fit(event=EVENT * 1.0) == fit(event=pd.Categorical(EVENT * 1)) == found
    assert fit(time=(100 * TIME.clip(max=0.5)).astype(str)) == found


@pytest.mark.parametrize("event", [EVENT + 1, EVENT * 2 - 1, EVENT * (1 + X), np.where(EVENT, "yes", "no")])
def test_any_other_coding_of_events_fails(event):
    found = fit(event=event)
    assert found.status == "failed" and "1 for an event and 0 for censoring" in found.message


@pytest.mark.parametrize(
    "columns",
    [
        {"event": EVENT & (X == 1)},
        {"event": EVENT & (X == 0)},
        {"x": -TIME},
        {"x": np.arange(2000) == TIME.argmax()},
        {"x": np.arange(2000) == TIME.argmin()},
        {"copy": 2 * X},
    ],
)
def test_a_likelihood_with_no_maximum_fails(columns):
    found = fit(**columns)
    assert found.status == "failed" and "no maximum" in found.message


def test_a_centre_with_no_events_leaves_the_exposure_estimable():
    quiet = ~EVENT & (np.arange(2000) % 10 == 0)
    without = fit(x=np.where(quiet, np.nan, X))
    found = fit(centre=np.where(quiet, "a", "b"))
    assert (found.estimate, found.se) == pytest.approx((without.estimate, without.se), rel=1e-6)
