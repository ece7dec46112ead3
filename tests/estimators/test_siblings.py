import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from causalworld.estimators import Data, WithinSiblings


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(1)
    family = random.integers(0, 150, 400)
    home, x, noise = random.normal(size=150)[family], *random.normal(size=(2, 400))
    people = pd.DataFrame(
        {"family": [f"f{each}" for each in family], "x": x + home, "y": x + 3 * home + noise}
    )
    people["town"] = random.choice(["a", "b", "c"], 400)
    people.loc[::17, "y"] = np.nan
    return people


def test_it_agrees_with_fixed_effects_in_families_of_any_size_and_order(table):
    found = WithinSiblings()(Data(table, "x", "y", covariates=["town"], family="family"))
    fixed = smf.ols("y ~ x + town + family", table.dropna()).fit()
    # The differences' intercept is one more term, which stands for birth order.
    assert abs(found.estimate - fixed.params["x"]) < 0.2 * found.se
    assert found.se == pytest.approx(fixed.bse["x"], rel=0.2)


def test_it_needs_siblings(table):
    assert "no families" in WithinSiblings()(Data(table, "x", "y")).message
    only_children = Data(table.drop_duplicates("family"), "x", "y", family="family")
    assert "no two siblings" in WithinSiblings()(only_children).message
