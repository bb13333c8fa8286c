"""Rows that show several features."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import chi2

from oracles import CountsOracle, Gaussian, Halfspace, NoisyOracle, SampleOracle, TableOracle
from oracles.backends import PooledOracle
from sqlearn import FragmentClassifier, LikelihoodLearner
from sqlearn.cells.conditioning import conditional_risks, sensitivities
from sqlearn.cells.mixture import Component
from sqlearn.learners.likelihood import FeatureMismatch
from sqlearn.learners.likelihood.parameters import CurvedSpace, Space
from sqlearn.learners.likelihood.rows.term import RowTerm
from tests.likelihood.worlds import (
    assert_near,
    assert_rate_near,
    count_table,
    estimates,
    fragments,
    gaussian_rows,
    logistic_labels,
)
from tests.margins import most_failures

RNG, WEIGHTS = np.random.default_rng(0), np.array([1.2, -0.5, 0.8])
X, REFERENCE = gaussian_rows(20_000, 3, RNG), gaussian_rows(8_000, 3, RNG)
Y = logistic_labels(X @ WEIGHTS - 1, RNG)
PAIRS = fragments(X, RNG, 2)


def learn(x, y=Y, reference=REFERENCE, **options):
    return LikelihoodLearner(**options).learn(TableOracle(x, y, reference=reference))


def assert_as_statsmodels(fit, columns, y):
    peer = sm.Logit(y, sm.add_constant(columns)).fit(disp=False)
    expected = np.vstack([peer.params, peer.conf_int().T])
    np.testing.assert_allclose(estimates(fit), expected[:, 1:], atol=1e-3 * peer.bse.min())
    assert fit.score.intercept == pytest.approx(peer.params[0], abs=1e-4)


def test_complete_rows_are_logistic_regression_and_need_no_reference():
    x, y = X[:500] * [1, 100, 1] + [0, 1000, 0], Y[:500]
    x[:, 2] = np.digitize(x[:, 2], [0, 1])
    columns = np.column_stack([x[:, :2], x[:, 2] == 1, x[:, 2] == 2])
    assert_as_statsmodels(learn(x, y, None, categorical=[2]), columns, y)


def test_many_complete_rows_take_few_rounds():
    x = gaussian_rows(100_000, 3, np.random.default_rng(1))
    oracle = TableOracle(x, y := logistic_labels(x @ WEIGHTS - 1, np.random.default_rng(2)))
    fit = LikelihoodLearner().learn(oracle)
    assert_as_statsmodels(fit, x, y)
    assert oracle.ledger.rounds <= 6
    assert not fit.goodness.poor
    worst = chi2.sf(fit.goodness.statistic, fit.goodness.degrees_of_freedom)
    assert (fit.goodness.tests, fit.goodness.p_value) == (3, pytest.approx(min(3 * worst, 1)))
    assert learn(x, logistic_labels(x[:, 0] ** 2, np.random.default_rng(3)), None).goodness.poor


def test_separation_opens_only_the_ends_that_run_away():
    x = np.column_stack([X[:400, :2], (Y[:400] == 1) & (X[:400, 2] > 1)])
    values, lows, highs = estimates(fit := learn(x, Y[:400], None))
    assert fit.separated == (2,)
    assert np.isinf(highs).tolist() == [False, False, True]
    assert np.isfinite([values, lows]).all()
    _, lows, highs = estimates(learn(X[:400], X[:400, 0] > X[:400, 1], None))
    assert np.isinf([lows, highs]).tolist() == [[False, True, True], [True, False, True]]


@pytest.mark.parametrize("reference", [REFERENCE, None], ids=["reference", "none"])
@pytest.mark.parametrize("width", [2, 3])
def test_a_value_measured_only_in_older_patients(reference, width):
    x = X[:, :width].copy()
    y = logistic_labels(x @ WEIGHTS[:width] - 1, np.random.default_rng(1))
    x[x[:, 0] < 0.3, 1] = np.nan
    survey = None if reference is None else reference[:, :width]
    model = FragmentClassifier(survey, bound_error=True).fit(x, y)
    assert_near(model.fit_, WEIGHTS[:width], width=0.25)
    assert {note.kind for note in model.findings_.diagnostics} <= {"reference"}
    assert model.error_bound_ is None, "the bound needs gaps that are random"


def test_wrong_units_are_not_taken_for_gaps_that_depend_on_values():
    x = X * [1, 18, 1] + [0, 100, 0]
    x[X[:, 0] < 1.7, 1] = np.nan
    with pytest.raises(FeatureMismatch, match="Feature 1 disagrees"):
        learn(x)


def test_intervals_allow_for_a_small_reference(monkeypatch):
    def misses():
        rng, missed = np.random.default_rng(1), np.zeros(3)
        for _ in range(30):
            x = gaussian_rows(3_000, 3, rng)
            y, reference = logistic_labels(x @ WEIGHTS, rng), gaussian_rows(25, 3, rng)
            _, lows, highs = estimates(learn(fragments(x, rng, 2), y, reference))
            missed += (lows > WEIGHTS) | (highs < WEIGHTS)
        return missed.max()

    assert misses() <= most_failures(30, 0.05, 1e-4 / 3)
    monkeypatch.setattr(RowTerm, "excess_variance", lambda *_: 0)
    assert misses() > most_failures(30, 0.05, 1e-4 / 3), "an exact reference must be caught"


def test_rows_that_show_one_feature_join_the_wider_ones():
    x = np.vstack([X[:300], fragments(X[300:], np.random.default_rng(1))])
    assert_near(fit := learn(x), WEIGHTS, width=0.4)
    assert [table.size for table in fit.tables] == (~np.isnan(x)).sum(axis=0).tolist()
    for table in fit.tables:
        assert np.dot(table.shares, table.fitted) == pytest.approx(Y.mean(), abs=0.01)


def test_published_counts_join_the_rows():
    tables = [count_table(X[c + 2000 :: 3], Y[c + 2000 :: 3], (c,), [[-1, 0, 1]]) for c in range(3)]
    rows = X[:2000] * [1, 1, np.nan]
    oracle = PooledOracle(
        TableOracle(rows, Y[:2000], reference=REFERENCE), CountsOracle(tables, reference=REFERENCE)
    )
    assert_near(fit := LikelihoodLearner().learn(oracle), WEIGHTS, width=0.45)
    assert [table.source for table in fit.tables] == [""] * 3 + ["labelled rows"] * 2


@pytest.mark.parametrize("x", [X, PAIRS], ids=["complete", "pairs"])
def test_flips_are_fitted_or_fixed(x):
    y = logistic_labels(X @ (3 * WEIGHTS), np.random.default_rng(1), 0.15)
    assert_rate_near(learn(x, y, noise="uniform"), 0.15, width=0.06)
    assert_near(learn(x, y, noise_rate=0.15), 3 * WEIGHTS, width=1.8)


def test_flips_that_the_oracle_undoes():
    inputs, target = Gaussian.correlated(3, 0.5), Halfspace(WEIGHTS, 0.3)
    fit = LikelihoodLearner(rng=0).learn(NoisyOracle(inputs, target, 0.3, samples=5_000, rng=0))
    assert inputs.disagreement(fit.hypothesis, target).value < 0.02
    assert (fit.noise_rate, fit.status) == (pytest.approx(0.3), "converged")


def test_a_budget_too_large_to_draw_keeps_its_cells():
    inputs, target = Gaussian.correlated(3, 0.5), Halfspace(WEIGHTS, 0.3)
    fit = LikelihoodLearner(rng=0).learn(oracle := SampleOracle(inputs, target, samples=10**10))
    assert inputs.disagreement(fit.hypothesis, target).value < 0.01
    assert oracle.ledger.rounds == 1


@pytest.mark.parametrize("x", [X, PAIRS], ids=["complete", "pairs"])
def test_case_control_rows(x):
    kept = (Y == 1) | (np.arange(len(Y)) % 3 == 0)
    assert_near(fit := learn(x[kept], Y[kept], prevalence=Y.mean()), WEIGHTS, width=0.25)
    assert fit.prevalence == pytest.approx(Y.mean())


def test_a_pattern_that_keeps_more_cases_gets_an_offset():
    kept = (Y == 1) | ~np.isnan(PAIRS[:, 0]) | (np.arange(len(Y)) % 4 == 0)
    assert_near(fit := learn(PAIRS[kept], Y[kept]), WEIGHTS, width=0.25)
    assert fit.tables[0].offset < 0 < fit.tables[1].offset
    assert not any(table.offset for table in learn(PAIRS).tables)


def test_a_steep_rule_on_nearly_equal_features_takes_few_rounds(monkeypatch):
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(3_000, 2))
    x = np.exp(0.4 * shared @ rng.normal(size=(2, 8)))
    y = logistic_labels(15 * (shared[:1_500, 0] - 0.5), rng)
    gappy = np.where(rng.random((1_500, 8)) < 0.3, np.nan, x[:1_500])

    def rounds():
        LikelihoodLearner().learn(oracle := TableOracle(gappy, y, reference=x[1_500:]))
        return oracle.ledger.rounds

    curved = rounds()
    monkeypatch.setattr(CurvedSpace, "nearest", Space.nearest)
    assert curved < 0.7 * rounds()


def test_weights_count_as_rows():
    x, y, weights = pd.DataFrame(PAIRS[:900]), Y[:900], np.arange(900) % 3
    weighted = FragmentClassifier(REFERENCE).fit(x, y, sample_weight=weights)
    repeated = FragmentClassifier(REFERENCE).fit(x.loc[x.index.repeat(weights)], y.repeat(weights))
    np.testing.assert_allclose(estimates(weighted.fit_), estimates(repeated.fit_), rtol=1e-6)
    fractional = FragmentClassifier().fit(X[:900], y, sample_weight=weights / 4)
    kish = weights * weights.sum() / (weights @ weights)
    peer = sm.GLM(y, sm.add_constant(X[:900]), sm.families.Binomial(), freq_weights=kish)
    np.testing.assert_allclose(estimates(fractional.fit_)[1:].T, peer.fit().conf_int()[1:], 1e-4)


def test_the_conditional_risks_derivatives():
    rng = np.random.default_rng(0)
    roots, slopes = rng.normal(size=(2, 5, 5)), rng.normal(size=5)
    mixture = [Component(0.5, tuple(r[0]), tuple(map(tuple, r @ r.T + np.eye(5)))) for r in roots]
    x = fragments(rng.normal(size=(40, 5)), rng, rng.integers(1, 5, (40, 1)))
    found = sensitivities(mixture, slopes, 0.3, x, spreads=False)
    for step, slope in zip(np.eye(6) * 1e-6, [*found.by_slopes.T, found.by_offset], strict=True):
        moved = conditional_risks(mixture, slopes + step[:5], 0.3 + step[5], x)
        np.testing.assert_allclose((moved - found.risks) / 1e-6, slope, atol=1e-5)
