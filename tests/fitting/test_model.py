import attrs
import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import expit

from oracles.distributions import Empirical
from sqlearn.cells.conditioning import conditional_risks, mean_sigmoid
from sqlearn.cells.mixture import Component
from sqlearn.cells.score import Effect, Estimate, RiskScore
from sqlearn.data.features import Feature
from sqlearn.data.labels import Labels
from sqlearn.fitting.model import Model, summarise_inputs
from sqlearn.fitting.transitions import uniform_flips
from tests.fitting.worlds import hide


def linear_model(reference, weights, intercept, noise_rate=0.0):
    score = RiskScore(intercept, tuple(Effect("linear", (Estimate(w),)) for w in weights))
    features = tuple(Feature(f"x{i}") for i in range(len(weights)))
    return Model(
        Labels(),
        features,
        score,
        uniform_flips(noise_rate),
        summarise_inputs(score, Empirical(reference)),
    )


@pytest.mark.parametrize(("mean", "spread"), [(0.7, 0.1), (-6, 1.4), (3, 20), (-1, 3)])
def test_the_mean_of_a_sigmoid_agrees_with_quadrature(mean, spread):
    truth, _ = integrate.quad(lambda z: expit(mean + spread * z) * stats.norm.pdf(z), -9, 9)
    assert mean_sigmoid(np.array([mean], float), spread**2) == pytest.approx(truth, abs=5e-5)


def test_every_pattern_of_gaps_agrees_with_the_textbook_conditional():
    rng, size = np.random.default_rng(0), 5
    roots, means = rng.normal(size=(2, size, 2 * size)), rng.normal(size=(2, size))
    covariances, shares = roots @ roots.swapaxes(1, 2) / size, [0.3, 0.7]
    components = [Component(*parts) for parts in zip(shares, means, covariances, strict=True)]
    slopes, x = rng.normal(size=size), rng.normal(size=(150, size))
    x[:, 1:][rng.random((150, size - 1)) < 0.5] = np.nan

    def textbook(row):
        o, claims, risks = ~np.isnan(row), [], []
        for share, mean, cov in zip(shares, means, covariances, strict=True):
            gain = cov[:, o] @ np.linalg.inv(cov[np.ix_(o, o)])
            centre, left = mean + gain @ (row - mean)[o], cov - gain @ cov[o]
            claims.append(share * stats.multivariate_normal.pdf(row[o], mean[o], cov[np.ix_(o, o)]))
            risks.append(mean_sigmoid(np.array(0.2 + slopes @ centre), slopes @ left @ slopes))
        return np.average(risks, weights=claims)

    np.testing.assert_allclose(
        conditional_risks(components, slopes, 0.2, x), list(map(textbook, x))
    )


@pytest.mark.parametrize("visible", [1, 2, 4])
@pytest.mark.parametrize(
    "shape",
    [lambda z: z, np.exp, lambda z: 1.0 * (z > 0.5), lambda z: z + 3 * np.sign(z[:, :1])],
    ids=["gaussian", "log-normal", "binary", "two clusters"],
)
def test_incomplete_rows_are_calibrated(shape, visible):
    rng = np.random.default_rng(0)
    x = shape(0.8 * rng.normal(size=(30_000, 5)) + 0.6 * rng.normal(size=(30_000, 1)))
    weights = np.array([2, -2, 1.5, 1, -1]) / x.std(axis=0)
    model = linear_model(x[:10_000], weights, -np.median(x @ weights))
    rows = x[10_000:]
    truth, partial = model.probabilities(rows), hide(rows, 0, visible)

    def worst_gap(said):
        return max(abs(np.mean((said - truth)[bin])) for bin in np.split(np.argsort(said), 5))

    # 5 standard errors of a bin's mean are at most 0.04; the rest is the summary's own error.
    assert worst_gap(model.probabilities(partial)) < 0.05
    if visible == 1:
        assert worst_gap(model.probabilities(np.where(np.isnan(partial), x.mean(0), rows))) > 0.05


def test_complete_and_empty_rows_get_exact_probabilities():
    x = np.random.default_rng(0).exponential(size=(500, 3))
    model = linear_model(x, [2, -1, 0], -1, noise_rate=0.1)
    truth = 0.1 + 0.8 * expit(2 * x[:, 0] - x[:, 1] - 1)
    np.testing.assert_allclose(model.probabilities(x), truth)
    np.testing.assert_allclose(model.probabilities(x * [1, 1, np.nan]), truth)
    np.testing.assert_allclose(model.probabilities(np.full((1, 3), np.nan)), truth.mean())
    assert model.probabilities(np.empty((0, 3))).shape == (0,)
    assert model.probabilities([[1e100, np.nan, 0]]) == pytest.approx(0.9)


def test_a_model_holds_no_reference_value():
    x = np.random.default_rng(0).lognormal(size=(3000, 3))
    x[0] = 1e3  # An outlier would most easily get a component of its own.
    summary = linear_model(x, [1, 1, -2], 0).inputs
    means, scales = np.array([(m.mean, m.scale) for m in summary.marginals]).T
    centres = np.array([component.mean for component in summary.components]) * scales + means
    assert len(centres) > 1
    assert np.abs(centres[:, None] / x - 1).max(axis=2).min() > 1e-3
    assert not np.isin([knot for m in summary.marginals for knot in m.knots], x).any()


def test_an_inconsistent_model_is_refused():
    model = linear_model(np.random.default_rng(0).normal(size=(50, 2)), [1, 1], 0)
    with pytest.raises(ValueError, match="equally wide"):
        attrs.evolve(model, features=model.features[:1])
    with pytest.raises(ValueError, match="'k' needs one weight a level"):
        attrs.evolve(model, features=(Feature("k", ["p", "q"]), Feature("x")))
    with pytest.raises(ValueError, match="positive definite"):
        Component(1.0, (0.0, 0.0), ((1.0, 2.0), (2.0, 1.0)))
