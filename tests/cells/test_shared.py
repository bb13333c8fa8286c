import numpy as np
import pytest

from oracles.interface import Partition
from sqlearn.cells.averages import CellAverages
from sqlearn.cells.flips import after_flips, explaining_rates, likelihood_profile, squared_profile

CHANCES = np.array([[0.0, 0.2, 0.9, 1.0], [0.1, 0.6, 0.7, 0.8]])
MASSES = np.array([0.1, 0.2, 0.3, 0.4])


def observed(rate):
    positive = after_flips(CHANCES[0], rate)
    return MASSES[:, None] * np.column_stack([1 - positive, positive])


def test_averages_agree_with_a_loop_over_cells():
    rng = np.random.default_rng(0)
    points, weights, values = rng.random((9000, 2)), rng.random(9000), rng.random((9000, 2))
    partitions = [Partition((1,), [[0.3, 2.0]]), Partition((0, 1), [[0.5], [0.5]])]
    averages = CellAverages.of(points, weights, partitions)
    inside = np.array(
        [p.locate(points[:, p.focus]) == cell for p in partitions for cell in range(p.size)]
    )
    sums = (inside * weights) @ values
    assert averages.masses == pytest.approx(inside @ weights)
    assert averages.sums(values) == pytest.approx(sums)
    assert averages.own_sums(values) == pytest.approx(np.r_[sums[:3, 0], sums[3:, 1]])
    assert averages.means(values, 0.5)[:3] == pytest.approx(
        np.vstack([sums[:2] / averages.masses[:2, None], [0.5, 0.5]])
    )
    assert averages.averaging() @ values == pytest.approx(averages.means(values))
    assert averages.own_sums(averages.deviations(values[:, 0])) == pytest.approx(0, abs=1e-9)
    large = values[:, 0] > 0.5
    assert averages.subset(np.flatnonzero(large)).masses == pytest.approx(averages.sums(large))


@pytest.mark.parametrize("profile", [squared_profile, likelihood_profile])
@pytest.mark.parametrize(("rate", "bound"), [(0, 0.4), (0.23, 0.4), (0.3, 0.1), (0.3, 0)])
def test_a_profile_finds_the_rate_within_its_bound(profile, rate, bound):
    losses, rates = profile(CHANCES, observed(rate), bound)
    assert rates[0] == pytest.approx(min(rate, bound), abs=1e-8)
    fitted = after_flips(CHANCES[1], rates[1])
    by_label = np.column_stack([1 - fitted, fitted])
    each = (1 - by_label) ** 2 if profile is squared_profile else -np.log(by_label)
    assert losses[1] == pytest.approx((each * observed(rate)).sum())


def test_the_rates_that_explain_answers_form_an_interval():
    gaps = observed(0.2)[:, 1] - MASSES * CHANCES
    rates = explaining_rates(gaps, MASSES * (1 - 2 * CHANCES), 0.004, 0.4)
    assert (rates.low[0], rates.high[0]) == pytest.approx((0.19, 0.21))
    assert rates.exists.tolist() == [True, False]
