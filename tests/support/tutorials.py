"""Models in the styles of NumPyro's tutorials and of Statistical Rethinking. None knows of causalworld."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.contrib.control_flow import cond, scan
from numpyro.infer.reparam import LocScaleReparam


def regression(age=None, income=None, spending=None):
    mean = numpyro.sample("a", dist.Normal(0.0, 0.2))
    if age is not None:
        mean += numpyro.sample("b_age", dist.Normal(0.0, 0.5)) * age
    if income is not None:
        mean += numpyro.sample("b_income", dist.Normal(0.0, 0.5)) * income
    sigma = numpyro.sample("sigma", dist.Exponential(1.0))
    numpyro.sample("obs", dist.Normal(numpyro.deterministic("mu", mean), sigma), obs=spending)


def mediation(A, M, D):
    """The outcome comes first, and reads the mediator's column and not its site."""
    bA, bM, bAM = (numpyro.sample(name, dist.Normal(0, 0.5)) for name in ("bA", "bM", "bAM"))
    numpyro.sample("D", dist.Normal(bA * A + bM * M, 1), obs=D)
    numpyro.sample("M", dist.Normal(bAM * A, 1), obs=M)


@handlers.reparam(config={"slope": LocScaleReparam(0)})
def varying_slopes(clinic, weeks, volume=None):
    mean, spread = numpyro.sample("mean", dist.Normal(1, 1)), numpyro.sample("spread", dist.HalfNormal(1))
    with numpyro.plate("clinics", len(np.unique(clinic))):
        slope = numpyro.sample("slope", dist.Normal(mean, spread))
    with numpyro.plate("data", len(weeks)):
        numpyro.sample("volume", dist.StudentT(4, slope[clinic] * weeks, 0.5), obs=volume)


def logistic(X, y=None):
    weights = numpyro.sample("weights", dist.Normal(jnp.zeros(X.shape[1]), 1))
    with numpyro.plate("N", X.shape[0], subsample_size=5):
        batch = numpyro.subsample(X, event_dim=1)
        numpyro.sample("y", dist.Bernoulli(logits=batch @ weights), obs=numpyro.subsample(y, event_dim=0))


def counts(contact, days, tools=None):
    a = numpyro.sample("a", dist.Normal(1, 0.3).expand([2]))
    numpyro.sample("tools", dist.Poisson(jnp.exp(a[contact] + jnp.log(days))), obs=tools)


def ordinal(action, response=None):
    b = numpyro.sample("b", dist.Normal(1, 0.5))
    ordered = dist.TransformedDistribution(
        dist.Normal(0, 0.5).expand([3]), dist.transforms.OrderedTransform()
    )
    cutpoints = numpyro.sample("cutpoints", ordered)
    numpyro.sample("response", dist.OrderedLogistic(b * action, cutpoints), obs=response)


def instrument(n, wage=None):
    """No data: everyone is drawn, and two errors are correlated."""
    b = numpyro.sample("b", dist.Normal(0, 1))
    factor = numpyro.sample("factor", dist.LKJCholesky(2, 2))
    with numpyro.plate("people", n):
        quarter = numpyro.sample("quarter", dist.Binomial(2, 0.4))
        errors = numpyro.sample("errors", dist.MultivariateNormal(jnp.zeros(2), scale_tril=factor))
        school = numpyro.sample("school", dist.Normal(quarter + errors[:, 0], 0.1))
        numpyro.sample("wage", dist.Normal(b * school + errors[:, 1], 0.1), obs=wage)


def growth(dose, heights):
    kept, gain = numpyro.sample("kept", dist.Uniform(0.3, 0.9)), numpyro.sample("gain", dist.Normal(1, 0.3))

    def visit(height, _):
        with numpyro.plate("children", len(dose)):
            height = numpyro.sample("height", dist.Normal(kept * height + gain * dose, 1))
        return height, height

    with handlers.condition(data={"height": heights.T}):
        scan(visit, jnp.zeros(len(dose)), None, length=3)


def spike_and_slab(x, y, seen):
    """A cond on a parameter, and an outcome that is missing for some."""
    b = cond(
        numpyro.sample("is_large", dist.Bernoulli(0.5)) == 1,
        lambda _: numpyro.sample("b", dist.Normal(10.0, 0.1)),
        lambda _: numpyro.sample("b", dist.Normal(0.0, 0.1)),
        None,
    )
    with numpyro.plate("N", len(x)):
        numpyro.sample("y", dist.Normal(b * x, 1), obs=y, obs_mask=seen)


def item_response(hours, answers=None):
    """People are the last axis of the answers, and the first of a column vector."""
    b = numpyro.sample("b", dist.Normal(1, 0.2))
    ability = numpyro.sample("ability", dist.Normal(b * hours[:, None], 1))[:, 0]
    with numpyro.plate("items", 4, dim=-2):
        ease = numpyro.sample("ease", dist.Normal())
        with numpyro.plate("pupils", len(hours), dim=-1), handlers.mask(mask=hours > -9):
            right = numpyro.sample(
                "answers", dist.Bernoulli(jax.scipy.stats.norm.cdf(ability + ease)), obs=answers
            )
    numpyro.deterministic("score", right.sum(0))
