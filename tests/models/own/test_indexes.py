import jax.numpy as jnp
import numpyro.distributions as dist
import pytest
from numpyro import sample

from causalworld import InputError
from causalworld.models import from_numpyro


def with_intercepts(lookup):
    def model(group):
        sample("y", dist.Normal(lookup(sample("a", dist.Normal().expand([3, 4])), group)))

    return from_numpyro(model, {"group": [1, 2, 3, 1]})


@pytest.mark.parametrize("lookup", [lambda a, group: a[:, 0][group], lambda a, group: a[group].sum(-1)])
def test_groups_numbered_from_1_are_refused(lookup):
    with pytest.raises(InputError, match="'group' reaches 3, and indexes an array of 3"):
        with_intercepts(lookup)


def test_an_index_that_the_model_brings_into_range_passes():
    def lookup(a, group):
        return a[:, 0][group - 1] + a[0][group] + a[:, 0][jnp.where(group > 2, 0, group)]

    assert with_intercepts(lookup).data["group"].max() == 3
