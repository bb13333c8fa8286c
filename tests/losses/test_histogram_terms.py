"""Each term of the histogram's tolerance, on answers that are otherwise exact."""

import attrs
import numpy as np
import pytest

from oracles import Box, ExactOracle, Halfspace, Partition
from sqlearn import histogram_loss
from sqlearn.losses.histogram import histogram_losses

TARGET = Halfspace([1], 0.5)


def test_rounding_to_a_bin_can_take_the_whole_tolerance():
    # Every prediction is off by a half, so every loss is 0.25: the middle of the first bin.
    oracle, chances = ExactOracle(Box([0], [1]), TARGET), np.full((1, 2), 0.5)
    cells = [Partition((0,), [[0.5]])]
    loss = histogram_losses(oracle, cells, chances, np.zeros(1), bins=2, tolerance=1e-6)
    assert abs(loss.value.item() - 0.25) == pytest.approx(0.25)
    assert loss.tolerance == pytest.approx(0.25, abs=1e-6)


def test_rough_conditional_chances_add_twice_their_error(monkeypatch):
    def tolerance():
        return histogram_loss(ExactOracle(Box([0], [1]), TARGET), TARGET, tolerance=0.1).tolerance

    before, exact = tolerance(), Box.positive_given

    def rough(*given):
        chances = exact(*given)
        return attrs.evolve(chances, tolerance=chances.tolerance + 0.2)

    monkeypatch.setattr(Box, "positive_given", rough)
    assert tolerance() - before == pytest.approx(2 * 0.2)
