"""A latent-confounder model in Pyro. Hidden factors move the exposure, the outcome and other proteins."""

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import SVI, Trace_ELBO
from pyro.infer.autoguide import AutoLaplaceApproximation, init_to_value
from pyro.optim import ClippedAdam
from sklearn.decomposition import FactorAnalysis
from threadpoolctl import threadpool_limits

from causalworld.base.least_squares import LeastSquares
from causalworld.estimators.data import Data
from causalworld.estimators.estimate import Estimate, Floats
from causalworld.estimators.matrices import design
from causalworld.estimators.scans import varying

_STEPS, _FIRST_RATE, _LAST_RATE = 40, 2e-3, 2e-4
_MOST_DRIFT = 0.2  # of the effect over the last quarter of the steps, in standard errors
_PRIOR_SD = 3.0
# Noise alone puts the largest eigenvalue past the Marchenko-Pastur edge now and then, but seldom past this.
_EDGE_MARGIN = 1.2


def fit(data: Data) -> Estimate:
    """Find the posterior's mode by SVI, and the error by a Laplace approximation around it."""
    table = data.table.dropna(subset=[data.exposure, data.outcome, *data.covariates])
    proxies = varying(table[data.proteins])
    if not 3 <= proxies.shape[1] < len(table) / 2:
        return Estimate.not_applicable("needs at least 3 other proteins as proxies, and twice as many people")
    values = np.column_stack([table[[data.outcome, data.exposure]], proxies.fillna(proxies.mean())])
    values = LeastSquares(design(table, data.covariates)).residuals(values)
    units = values.std(axis=0)
    values /= units
    signals, blur = _signals(values[:, 2:])
    if not len(blur):
        return Estimate.not_applicable("the other proteins show no shared factor")
    moments = np.cov(np.column_stack([values[:, :2], signals]).T)
    arguments = (torch.tensor(moments), torch.tensor(blur), len(values))
    # The matrices are too small for threads to help.
    with pyro.get_param_store().scope(), torch.random.fork_rng(), threadpool_limits(1):
        guide = AutoLaplaceApproximation(_model, init_loc_fn=init_to_value(values=_start(moments, blur)))
        optimiser = ClippedAdam({"lr": _FIRST_RATE, "lrd": (_LAST_RATE / _FIRST_RATE) ** (1 / _STEPS)})
        svi = SVI(_model, guide, optimiser, Trace_ELBO(max_plate_nesting=0))
        path = []
        for _ in range(_STEPS):
            svi.step(*arguments)
            path.append(guide.loc[0].item())
        se = guide.laplace_approximation(*arguments).get_posterior().stddev[0].item()
    if np.ptp(path[-_STEPS // 4 :]) > _MOST_DRIFT * se:
        return Estimate(status="failed", message="SVI did not converge")
    ratio = units[0] / units[1]
    return Estimate.normal(ratio * path[-1], ratio * se, factors=len(blur), n=len(values))


def _model(moments: torch.Tensor, blur: torch.Tensor, people: int) -> None:
    """Of outcome, exposure and signals. With the factors integrated out, it needs only second moments."""
    prior_sd, factors = moments.new_tensor(_PRIOR_SD), len(blur)
    effect = pyro.sample("effect", dist.Normal(0, prior_sd))
    loadings = pyro.sample("loadings", dist.Normal(0, prior_sd).expand([2, factors]).to_event(2))
    noise = pyro.sample("noise", dist.HalfNormal(prior_sd).expand([2]).to_event(1))
    factor_sd = pyro.sample("factor_sd", dist.HalfNormal(prior_sd).expand([factors]).to_event(1))
    # Factor analysis knows each signal's noise about as well as a sample knows an SD.
    blur = pyro.sample("blur", dist.LogNormal(blur.log(), people**-0.5).to_event(1))
    shared = torch.cat([loadings, torch.diag(factor_sd)])
    unit = torch.eye(len(moments), dtype=moments.dtype)
    paths = unit + effect * torch.outer(unit[0], unit[1])
    covariance = paths @ (shared @ shared.T + torch.diag(torch.cat([noise, blur]) ** 2)) @ paths.T
    misfit = covariance.logdet() + torch.linalg.solve(covariance, moments).trace()
    pyro.factor("people", -people / 2 * misfit)


def _signals(proxies: Floats) -> tuple[Floats, Floats]:
    """The proxies boiled down to one signal a factor, which is that factor plus noise, and the noise's SD."""
    people, count = proxies.shape
    moments = proxies.T @ proxies / people
    sizes, directions = np.linalg.eigh(moments)
    factors = min(int(np.sum(sizes > (1 + _EDGE_MARGIN * np.sqrt(count / people)) ** 2)), (count - 1) // 2)
    if not factors:
        return proxies[:, :0], np.empty(0)
    # A few rows with the same second moments give the same fit, far sooner.
    rows = (directions * np.sqrt(count * sizes.clip(0))).T
    analysis = FactorAnalysis(factors, tol=1e-4, max_iter=5000, svd_method="lapack").fit(
        np.vstack([rows, -rows])
    )
    weighted = analysis.components_ / analysis.noise_variance_
    precision, rotation = np.linalg.eigh(weighted @ analysis.components_.T)
    return proxies @ (weighted.T @ rotation / precision), precision**-0.5


def _start(moments: Floats, blur: Floats) -> dict[str, torch.Tensor]:
    """The solution by moments, which is close to the mode."""
    factor_sd = np.sqrt(np.diag(moments)[2:] - blur**2)
    totals = moments[:2, 2:] / factor_sd
    rest = moments[:2, :2] - totals @ totals.T
    effect = rest[0, 1] / rest[1, 1]
    start = {
        "effect": effect,
        "loadings": totals - np.outer([effect, 0], totals[1]),
        "noise": np.sqrt([rest[0, 0] - effect * rest[0, 1], rest[1, 1]]),
        "factor_sd": factor_sd,
        "blur": blur,
    }
    return {name: torch.tensor(value) for name, value in start.items()}
