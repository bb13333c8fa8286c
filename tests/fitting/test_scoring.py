"""Measured figures against scikit-learn's, and their intervals against the truth."""

import attrs
import numpy as np
import pytest
from scipy.special import expit, log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score, roc_auc_score

from sqlearn.fitting import scoring
from sqlearn.fitting.scoring import ScoreSums
from tests.margins import FALSE_ALARM, most_failures


def drawn(size, classes, rng):
    """Labels, and the log chances of a model that is too sure of itself."""
    scores = rng.normal(size=(size, classes)) - np.arange(classes)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return y, log_softmax(1.5 * scores, axis=1)


def scored(y, logs, parts=1, counts=None):
    sums, counts = ScoreSums(logs.shape[1]), np.ones(len(y)) if counts is None else counts
    for rows in np.array_split(np.arange(len(y)), parts):
        sums.add(y[rows], logs[rows].argmax(axis=1), logs[rows], np.exp(logs[rows]), counts[rows])
    return sums.scores()


@pytest.mark.parametrize("classes", [2, 4])
def test_the_figures_are_scikit_learns(classes):
    y, logs = drawn(3000, classes, np.random.default_rng(0))
    scores, chances = scored(y, logs, parts=3), np.exp(logs)
    auc = roc_auc_score(y, chances if classes > 2 else chances[:, 1], multi_class="ovr")
    assert scores.auc.value == pytest.approx(auc, abs=1e-5)
    assert scores.log_loss.value == pytest.approx(log_loss(y, chances))
    assert scores.error.value == pytest.approx(np.mean(y != logs.argmax(axis=1)))
    recalls = recall_score(y, logs.argmax(axis=1), average=None)
    assert [each.recall.value for each in scores.classes] == pytest.approx(recalls)
    one, log_odds = scores.classes[1], logs[:, 1:2] - np.log1p(-chances[:, 1:2])
    slope = LogisticRegression(C=1e12, tol=1e-9).fit(log_odds, y == 1).coef_[0, 0]
    assert one.slope.value == pytest.approx(slope, abs=1e-4)
    assert one.observed_over_expected.value == pytest.approx(np.sum(y == 1) / chances[:, 1].sum())
    assert [group.rows for group in one.groups] == pytest.approx([300] * 10, abs=3)


def test_counts_are_repeated_rows():
    y, logs = drawn(200, 2, rng := np.random.default_rng(0))
    counts = rng.integers(4, size=200)
    repeated, counted = scored(y.repeat(counts), logs.repeat(counts, 0)), scored(y, logs, 1, counts)
    assert np.array(headline(counted)) == pytest.approx(np.array(headline(repeated)))


def headline(scores):
    one = scores.classes[1]
    figures = scores.auc, scores.log_loss, scores.error, one.slope, one.observed_over_expected
    return [attrs.astuple(figure) for figure in figures]


def test_the_intervals_cover_and_narrower_ones_would_not(monkeypatch):
    monkeypatch.setattr(scoring, "BINS", 2**11)
    rng, trials = np.random.default_rng(0), 500
    truth = np.array(headline(scored(*drawn(400_000, 2, rng))))[:, 0]
    value, low, high = np.array([headline(scored(*drawn(300, 2, rng))) for _ in range(trials)]).T
    most = most_failures(trials, 0.05, FALSE_ALARM / len(truth))
    for shrink, covers in ((1, True), (0.55, False)):
        ends = value + shrink * (np.array([low, high]) - value)
        misses = ((ends[0] > truth[:, None]) | (ends[1] < truth[:, None])).sum(axis=1)
        assert ((misses <= most) == covers).all(), misses


def test_a_perfect_sharp_model_keeps_its_ranks_and_some_doubt():
    log_odds = np.r_[40:50, 60:70].astype(float)  # Every chance rounds to 1.
    assert (expit(log_odds) == 1).all()
    scores = scored((log_odds > 55).astype(int), -np.logaddexp(0, np.c_[log_odds, -log_odds]))
    assert attrs.astuple(scores.auc) == pytest.approx((1, 0.025**0.1, 1))
    assert scores.classes[1].slope is None
