"""The front's own work: coding, weights, gaps and the order of classes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from oracles import TableOracle
from sqlearn import FragmentClassifier, RobustClassifier
from sqlearn.fitting.class_model import ClassModel
from sqlearn.fitting.factors import Factors
from sqlearn.learners.robust import RobustLearner
from tests.fitting.noisy import FLIPS, flipped_rows
from tests.margins import margin

ROWS = flipped_rows(3000, seed=0)
X, Y, TRUE = ROWS[["a", "b", "site"]], ROWS["label"], ROWS["truth"]
NUMBERS = X[["a", "b"]].to_numpy()
KIND = "class-conditional"


@pytest.fixture(scope="module")
def model():
    return RobustClassifier(KIND).fit(X, Y)


@parametrize_with_checks(
    [RobustClassifier()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Weights are relative, and no counts."
    },
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_learns_the_true_classes_and_their_flips(model):
    # The fit puts "case" last, as the positive label, and scikit-learn first.
    assert model.classes_.tolist() == ["case", "control"]
    assert model.score(X, TRUE) > 0.97 > 0.85 > np.mean(Y == TRUE)
    most = margin(TRUE.value_counts().min())
    assert most < (FLIPS["case"] - FLIPS["control"]) / 2  # So swapped classes would show.
    assert 1 - model.transition_matrix_.diagonal() == pytest.approx([*FLIPS.values()], abs=most)
    assert (model.transition_low_ <= model.transition_matrix_).all()
    assert (model.transition_high_ >= model.transition_matrix_).all()
    assert model.coef_names_.tolist() == ["a", "b", "site=east", "site=south"]
    columns = np.column_stack([NUMBERS, X.site == "east", X.site == "south"])
    assert model.decision_function(X) == pytest.approx(columns @ model.coef_[0] + model.intercept_)
    assert model.findings_.to_frame().weight.tolist() == pytest.approx(-model.coef_[0])
    assert "labelled control" in repr(model.findings_)


def test_label_issues_are_the_wrong_labels(model):
    issues = model.label_issues(X, Y.mask(Y.index == 0))
    assert np.isnan(issues[0])
    assert roc_auc_score((Y != TRUE)[1:], issues[1:]) > 0.98


def test_it_is_the_learner_on_a_table():
    y = (Y == "case").to_numpy(int)
    model = RobustClassifier(KIND).fit(NUMBERS, y)
    seed = model._seed()
    fit = RobustLearner(noise=KIND, rng=seed).learn(TableOracle(NUMBERS, y, rng=seed))
    assert model.predict_proba(NUMBERS) == pytest.approx(fit.probabilities(NUMBERS))
    assert model.label_issues(NUMBERS, y) == pytest.approx(fit.label_issues(NUMBERS, y))


@pytest.mark.parametrize("scale", [2.0**-40, 2.0**40])
def test_the_scale_of_weights_changes_nothing(scale):
    weights = np.random.default_rng(0).exponential(size=len(Y))
    one, scaled = (RobustClassifier(KIND).fit(X, Y, w) for w in (weights, scale * weights))
    assert scaled.transition_high_ == pytest.approx(one.transition_high_)
    assert scaled.coef_ == pytest.approx(one.coef_)


def test_weights_steer_the_fit_and_zero_drops_a_row():
    first = np.arange(len(Y)) < 1000
    spoiled = np.where(first, Y, np.where(TRUE == "case", "control", "case"))
    assert RobustClassifier(KIND).fit(X, spoiled, np.where(first, 1, 1e-4)).score(X, TRUE) > 0.9
    dropped = RobustClassifier(KIND).fit(X, np.where(first, Y, "other"), first)
    assert (dropped.findings_.rows, len(dropped.classes_)) == (1000, 2)
    with pytest.raises(ValueError, match=r"sample_weight holds -1\.0"):
        RobustClassifier().fit(X, Y, np.where(first, -1, 1))


def test_few_rows_with_gaps_are_left_out_and_many_are_filled():
    few = X.assign(a=X.a.mask(X.index % 10 == 0))
    complete = RobustClassifier(KIND).fit(few.dropna(), Y[few.a.notna()])
    assert RobustClassifier(KIND).fit(few, Y).coef_ == pytest.approx(complete.coef_)
    many = X.assign(b=X.b.mask(X.index % 2 == 0), site=X.site.mask(X.index % 5 == 0))
    with pytest.warns(UserWarning, match="filled from each row's other values"):
        assert RobustClassifier(KIND).fit(many, Y).score(X, TRUE) > 0.9
    with pytest.raises(ValueError, match=r"fragments.*FragmentClassifier"):
        RobustClassifier().fit(X.where(X.index.to_numpy()[:, None] % 3 == np.arange(3)), Y)


def test_fitting_leaves_an_array_with_gaps_unchanged():
    x = np.column_stack([NUMBERS, np.where(np.arange(len(Y)) % 2, np.nan, NUMBERS[:, 0] ** 2)])
    with pytest.warns(UserWarning, match="have gaps"):
        RobustClassifier(KIND).fit(x, Y)
    assert np.isnan(x).sum() == len(Y) // 2


def test_predictions_average_over_gaps_as_the_conditional_gaussian_does():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 4)) @ rng.normal(size=(4, 4)) + rng.normal(size=(4000, 4)) + 5
    weights, covariance = rng.normal(size=(3, 4)), np.cov(x.T, bias=True)
    intercepts = -weights @ x.mean(axis=0)
    features = RobustClassifier(KIND).fit(x[:50], x[:50, 0] > 5).model_.features
    inputs = Factors.of(x, np.ones(len(x)))
    classes = ClassModel((0, 1, 2), features, weights, intercepts, np.eye(3), inputs)
    slope = covariance[2:, :2] @ np.linalg.inv(covariance[:2, :2])
    mean = x[:, 2:].mean(axis=0) + slope @ (x[0, :2] - x[:, :2].mean(axis=0))
    spread = covariance[2:, 2:] - slope @ covariance[:2, 2:]
    row = np.r_[x[0, :2], np.nan, np.nan][None]
    means, covariances = inputs.sums(row, weights)
    assert means[0] == pytest.approx(weights @ np.r_[x[0, :2], mean])
    assert covariances[0] == pytest.approx(weights[:, 2:] @ spread @ weights[:, 2:].T)
    draws = rng.multivariate_normal(means[0] + intercepts, covariances[0], 50_000)
    average = softmax(draws, axis=1).mean(axis=0)
    assert classes.probabilities(row)[0] == pytest.approx(average, abs=margin(len(draws)))


def test_codes_are_refused_however_rare_but_other_outliers_are_not():
    x = np.tile(NUMBERS, (3, 1))
    y, x[[1, 2], 0] = np.tile(Y, 3), -999
    with pytest.raises(ValueError, match="'x0' is -999 in 2 rows"):
        RobustClassifier().fit(x, y)
    x[:20, 0] = 50 * np.pi
    assert RobustClassifier("malicious").fit(x, y).findings_.rows == len(y)


def test_unseen_levels_are_listed_together(model):
    with pytest.raises(ValueError, match=r"'site' has 'west', 'moon', in 3 row"):
        model.predict(pd.DataFrame({"a": 0, "b": 0, "site": ["west", "moon", "west", "east"]}))


def test_fragments_get_two_rates_in_the_order_of_the_classes():
    model = FragmentClassifier(noise_rate=(0.05, 0.35)).fit(X, Y)
    assert model.transition_matrix_ == pytest.approx(np.array([[0.65, 0.35], [0.05, 0.95]]))
    chances = model.predict_proba(X)[:, 0]
    assert (chances.min(), chances.max()) == pytest.approx((0.05, 0.65), abs=0.01)
    with pytest.raises(ValueError, match="RobustClassifier"):
        FragmentClassifier(noise="massart").fit(X, Y)
