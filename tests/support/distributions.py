"""An example of each distribution in the table. Each takes `m`, a number from 1 to 2 for each person."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import conjugate, discrete

COVARIANCE = np.array([[1.0, 0.6], [0.6, 2.0]])
ROOT = np.linalg.cholesky(COVARIANCE)
CORRELATION = np.array([[1.0, 0.6], [0.6, 1.0]])


def pair(m):
    return jnp.stack([m, 3 - m], -1)


def three(m):
    return jnp.stack([m, jnp.ones_like(m), 3 - m], -1) / 4


EXAMPLES = {
    "AsymmetricLaplace": lambda m: dist.AsymmetricLaplace(m, 1.0, 2.0),
    "AsymmetricLaplaceQuantile": lambda m: dist.AsymmetricLaplaceQuantile(m, 1.0, 0.3),
    "BernoulliLogits": lambda m: dist.Bernoulli(logits=2 * m - 3),
    "BernoulliProbs": lambda m: dist.Bernoulli(m / 2.5),
    "Beta": lambda m: dist.Beta(m, 0.7),
    "BetaBinomial": lambda m: dist.BetaBinomial(m, 2.0, 12),
    "BetaNegativeBinomial": lambda m: conjugate.BetaNegativeBinomial(m, 5.0, 4.0),
    "BetaProportion": lambda m: dist.BetaProportion(m / 3, 8.0),
    "BinomialLogits": lambda m: dist.Binomial(7, logits=2 * m - 3),
    "BinomialProbs": lambda m: dist.Binomial(400, m / 2.1),
    "CAR": lambda m: dist.CAR(pair(m), 0.5, 2.0, np.array([[0.0, 1], [1, 0]])),
    "CategoricalLogits": lambda m: dist.Categorical(logits=8 * three(m)),
    "CategoricalProbs": lambda m: dist.Categorical(three(m)),
    "Cauchy": lambda m: dist.Cauchy(m, 0.5),
    "Chi2": lambda m: dist.Chi2(2 * m),
    "CirculantNormal": lambda m: dist.CirculantNormal(pair(m), jnp.array([1.0, 0.4])),
    "Dagum": lambda m: dist.Dagum(2.0, 3.0, m),
    "Delta": lambda m: dist.Delta(m),
    "Dirichlet": lambda m: dist.Dirichlet(3 * three(m)),
    "DirichletMultinomial": lambda m: dist.DirichletMultinomial(9 * three(m), 10),
    "DiscreteUniform": lambda m: dist.DiscreteUniform(-2, (4 * m).astype(int)),
    "DoublyTruncatedPowerLaw": lambda m: dist.DoublyTruncatedPowerLaw(-1.5, m, 9.0),
    "Exponential": lambda m: dist.Exponential(m),
    "FoldedDistribution": lambda m: dist.FoldedDistribution(dist.Normal(m, 1.5)),
    "Gamma": lambda m: dist.Gamma(m - 0.7, 2.0),
    "Gamma, one shape": lambda m: dist.Gamma(0.4, m),
    "GammaPoisson": lambda m: dist.GammaPoisson(3 * m, 0.5),
    "GaussianCopula": lambda m: dist.GaussianCopula(dist.Exponential(pair(m)), CORRELATION),
    "GaussianRandomWalk": lambda m: dist.GaussianRandomWalk(m, 3),
    "GaussianStateSpace": lambda m: dist.GaussianStateSpace(
        2, 0.5 * jnp.eye(2), m[:, None, None] * COVARIANCE
    ),
    "GeometricLogits": lambda m: dist.Geometric(logits=-m),
    "GeometricProbs": lambda m: dist.Geometric(m / 5),
    "Gompertz": lambda m: dist.Gompertz(m, 0.5),
    "Gumbel": lambda m: dist.Gumbel(m, 2.0),
    "HalfCauchy": lambda m: dist.HalfCauchy(m),
    "HalfNormal": lambda m: dist.HalfNormal(m),
    "HurdleGamma": lambda m: dist.HurdleGamma(m / 4, 2.0, m),
    "HurdleLogNormal": lambda m: dist.HurdleLogNormal(0.3, m, 0.5),
    "HurdleLogits": lambda m: discrete.HurdleLogits(dist.NegativeBinomial2(m, 2.0), -m),
    "HurdlePoisson": lambda m: dist.HurdlePoisson(0.3, m),
    "InverseGamma": lambda m: dist.InverseGamma(3.0, m),
    "InverseWishart": lambda m: dist.InverseWishart(3 + 2 * m, COVARIANCE),
    "Kumaraswamy": lambda m: dist.Kumaraswamy(m, 3.0),
    "LKJ": lambda m: dist.LKJ(4, m**3),
    "Laplace": lambda m: dist.Laplace(m, 2.0),
    "LeftTruncatedDistribution": lambda m: dist.TruncatedNormal(m, 1.0, low=1.2),
    "LeftTruncatedGamma": lambda m: dist.truncated.LeftTruncatedGamma(dist.Gamma(2 * m, 2.0), 1.0),
    "Levy": lambda m: dist.Levy(m, 0.5),
    "LogNormal": lambda m: dist.LogNormal(m, 0.5),
    "LogUniform": lambda m: dist.LogUniform(m, 9.0),
    "Logistic": lambda m: dist.Logistic(m, 0.5),
    "LowRankMultivariateNormal": lambda m: dist.LowRankMultivariateNormal(
        pair(m), jnp.ones((2, 1)), jnp.ones(2)
    ),
    "LowerTruncatedPowerLaw": lambda m: dist.LowerTruncatedPowerLaw(-2.5, m),
    "MatrixNormal": lambda m: dist.MatrixNormal(m[:, None, None] * COVARIANCE, ROOT, 2 * ROOT),
    "MixtureGeneral": lambda m: dist.Mixture(
        dist.Categorical(pair(m) / 3), [dist.Normal(m), dist.Laplace(4 * m)]
    ),
    "MixtureSameFamily": lambda m: dist.Mixture(dist.Categorical(three(m)), dist.Poisson(20 * three(m))),
    "MultinomialLogits": lambda m: dist.Multinomial(6, logits=8 * three(m)),
    "MultinomialProbs": lambda m: dist.Multinomial(9, three(m)),
    "MultivariateNormal": lambda m: dist.MultivariateNormal(pair(m), COVARIANCE),
    "MultivariateStudentT": lambda m: dist.MultivariateStudentT(2 + m, pair(m), ROOT),
    "NegativeBinomial2": lambda m: dist.NegativeBinomial2(60 * m**3, 3.0),
    "NegativeBinomialLogits": lambda m: dist.NegativeBinomialLogits(2.0, m),
    "NegativeBinomialProbs": lambda m: dist.NegativeBinomialProbs(0.5, m / 2.2),
    "Normal": lambda m: dist.Normal(m, m),
    "OrderedLogistic": lambda m: dist.OrderedLogistic(2 * m, jnp.arange(2.0, 5)),
    "Pareto": lambda m: dist.Pareto(m, 2.0),
    "Poisson": lambda m: dist.Poisson(m**12),
    "ProjectedNormal": lambda m: dist.ProjectedNormal(pair(m)),
    "RelaxedBernoulliLogits": lambda m: dist.RelaxedBernoulli(1.5, logits=2 * m - 3),
    "RightTruncatedDistribution": lambda m: dist.TruncatedCauchy(m, 1.0, high=2.5),
    "RightTruncatedGamma": lambda m: dist.truncated.RightTruncatedGamma(dist.Gamma(2 * m, 2.0), 2.0),
    "SineSkewed": lambda m: dist.SineSkewed(dist.VonMises(pair(m), 2.0).to_event(1), jnp.array([0.5, -0.4])),
    "SoftLaplace": lambda m: dist.SoftLaplace(m, 1.0),
    "StudentT": lambda m: dist.StudentT(m, m, 2.0),
    "TruncatedPolyaGamma": lambda m: dist.TruncatedPolyaGamma(m.shape),
    "TwoSidedTruncatedDistribution": lambda m: dist.TruncatedNormal(m, 1.0, low=0.0, high=2.0),
    "TwoSidedTruncatedGamma": lambda m: dist.truncated.TwoSidedTruncatedGamma(
        dist.Gamma(2 * m, 2.0), 0.5, 2.0
    ),
    "Uniform": lambda m: dist.Uniform(-m, m),
    "VonMises": lambda m: dist.VonMises(m, m**4),
    "Weibull": lambda m: dist.Weibull(m, 1.5),
    "Wishart": lambda m: dist.Wishart(2 + 2 * m, COVARIANCE),
    "ZeroInflatedLogits": lambda m: dist.ZeroInflatedNegativeBinomial2(m, 2.0, gate_logits=-m),
    "ZeroInflatedPoisson": lambda m: dist.ZeroInflatedPoisson(0.3, m),
    "ZeroSumNormal": lambda m: dist.TransformedDistribution(
        dist.ZeroSumNormal(2.0, (3,)).expand(m.shape), dist.transforms.AffineTransform(m[:, None], 1)
    ),
}
WITHOUT_INVERSE = {"ProjectedNormal", "SineSkewed", "TruncatedPolyaGamma"}


def assert_same_distribution(ours, theirs, name=""):
    """Each column, and the sum of all, at five quantiles, within 5 SE."""
    ours, theirs = (np.asarray(each, float).reshape(len(each), -1).round(4) for each in (ours, theirs))
    signs = np.cos(np.arange(ours.shape[1]))
    ours, theirs = (np.c_[each, (each @ signs).round(3)] for each in (ours, theirs))
    points = np.quantile(theirs, [0.03, 0.25, 0.5, 0.75, 0.97], axis=0, method="lower")[:, None]
    one, other = ((each <= points).mean(1) for each in (ours, theirs))
    pooled = (one + other) / 2
    error = np.sqrt(pooled * (1 - pooled) * (1 / len(ours) + 1 / len(theirs)))
    assert np.all(np.abs(one - other) <= 5 * error), name
