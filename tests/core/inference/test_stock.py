"""NumPyro's own tools, on `world.model`."""

import arviz as az
import jax
import numpy as np
import numpyro
import pytest
from core.inference import programs
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoNormal
from numpyro.infer.util import log_density

import causalworld as cw


def nuts(model, warmup=300, draws=600):
    mcmc = MCMC(NUTS(model), num_warmup=warmup, num_samples=draws, progress_bar=False)
    mcmc.run(jax.random.key(0))
    return jax.device_get(mcmc.get_samples())


def test_nuts_finds_the_closed_forms_of_a_discrete_and_a_positive_site(world_of):
    rows = {"y": np.array([0.0, 1.0, 2.5]), "count": np.array([0, 2, 9])}
    draws = nuts(cw.observe(world_of(programs.mixture, ["y", "count"]).model, rows))
    for site, means in {
        "group": programs.chance_of_group(rows["y"]),
        "scale": (3 + rows["count"]) / 3,
    }.items():
        for values, mean in zip(draws[site].T, means, strict=True):
            assert abs(values.mean() - mean) < 5 * az.mcse(values), site


def test_svi_finds_the_closed_form_of_a_linear_gaussian_model(world_of):
    row = {"x": 1.5, "y": -1.0}
    world = world_of(programs.linear_with_noise_as_sites, ["x", "y"])
    model = cw.observe(world.model, {site: [value] for site, value in row.items()})
    guide = AutoNormal(model)
    svi = SVI(model, guide, numpyro.optim.Adam(lambda step: 0.1 / (1 + step / 50)), Trace_ELBO(16))
    fitted = svi.run(jax.random.key(0), 2_000, progress_bar=False).params
    mean, sd = programs.linear_posterior(row)
    assert fitted["u_auto_loc"][0] == pytest.approx(mean, abs=0.1 * sd)
    assert fitted["u_auto_scale"][0] == pytest.approx(sd, rel=0.1)


def test_what_a_world_draws_has_a_finite_density_and_an_impossible_value_none(world):
    drawn = world.draw(5)
    assert np.isfinite(log_density(world.model, (5,), {}, drawn)[0])
    assert log_density(world.model, (5,), {}, drawn | {"bmi": drawn["bmi"] + 0.1})[0] == -np.inf


def test_a_wrapped_model_is_refused(world_of):
    wrapped = numpyro.handlers.do(world_of(programs.linear, ["y"]).model, {"x": 1.0})
    with pytest.raises(cw.InputError, match="around what it returns"):
        cw.observe(wrapped, {"y": [1.0]})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:some columns could not be used")
def test_nuts_and_svi_run_on_a_cardiac_world():
    world, people = cw.World(cw.models.cardiac(drivers=3, proteins=100, variants=512), seed=7), 40
    drawn = world.draw(people)
    model = cw.observe(world.model, {site: drawn[site] for site in world.released})
    liability = nuts(model, 200, 200)["liability"]
    z = (drawn["liability"] - liability.mean(0)) / liability.std(0)
    assert abs(z.std() - 1) < 4 / (2 * people) ** 0.5
    guide = AutoNormal(model, init_loc_fn=numpyro.infer.init_to_median)
    fitted = SVI(model, guide, numpyro.optim.Adam(0.02), Trace_ELBO()).run(
        jax.random.key(0), 1_500, progress_bar=False
    )
    assert np.corrcoef(guide.median(fitted.params)["liability"], liability.mean(0))[0, 1] > 0.95
