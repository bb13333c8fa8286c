"""The arithmetic that several learners and readers share."""

import numpy as np
import pytest
from scipy.stats import norm, rankdata

from sqlearn.cells import mixture
from sqlearn.cells.one_way import one_way
from sqlearn.cells.ranks import mid_ranks, normal_scores
from sqlearn.cells.score import NORMAL_95
from sqlearn.geometry.whitening import whitening


def test_whitening_keeps_the_directions_that_vary_in_any_units():
    x = np.random.default_rng(0).normal(size=(50, 2)) @ [[1e6, 1e-6, 1], [0, 1e-6, 1]]
    covariance = np.cov(x.T)
    axes = whitening(covariance, 1e-9, np.sqrt(covariance.diagonal()))
    assert axes.T @ covariance @ axes == pytest.approx(np.eye(2))


def test_ranks_and_scores_agree_with_scipy():
    counts = np.array([3.0, 1, 4])
    ranks = np.unique(rankdata(np.repeat([0, 1, 2], [3, 1, 4]))) - 0.5
    assert mid_ranks(counts) == pytest.approx(ranks)
    assert normal_scores(counts / 8, 0.2) == pytest.approx(norm.ppf([0.2, *ranks[1:] / 8]))
    assert norm.cdf(NORMAL_95) == pytest.approx(0.975, abs=1e-15)


def test_a_one_way_table_can_keep_its_labels():
    table = np.arange(12.0).reshape(2, 3, 2)
    assert one_way(table, 1, values=True).tolist() == [[6, 8], [10, 12], [14, 16]]
    assert one_way(table, 1).tolist() == [14, 22, 30]


def test_a_mixture_survives_a_round_that_drops_the_component_of_its_outliers(monkeypatch):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2_000, 2)) * 0.3 + rng.choice([-1, 1], size=(2_000, 1))
    weights, rounds = np.full(2_000, 1 / 2_000), mixture._expectation_maximisation
    assert len(mixture.fit_mixture(rng.normal(size=(2_000, 2)), weights, 2_000)) == 1

    def ending_badly(*arguments):
        *earlier, (last, _) = rounds(*arguments)
        return [*earlier, (last, -1e9)]

    monkeypatch.setattr(mixture, "_expectation_maximisation", ending_badly)
    assert len(mixture.fit_mixture(points, weights, 2_000)) > 1
