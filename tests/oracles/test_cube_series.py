"""The series for halfspaces on a cube, against the formula over its corners."""

import numpy as np
import pytest

from oracles import Box, Halfspace, Partition
from oracles.distributions.cube_series import cube_chow, positive_below

CASES = [
    ([1, -0.7], 0.5),
    ([1, 0.5, -0.8, 0], -0.3),
    ([0.1, -2, 0.3], 0.4),
    ([1], 0.2),
    ([1, 1], 3),
]


def below(slopes, offset, coordinate, shares):
    cube = Box(-np.ones(len(slopes)), np.ones(len(slopes)))
    return cube._positive_below(
        slopes[None], np.array([-offset]), coordinate, 2 * shares - 1
    ).value[0]


@pytest.mark.parametrize("aim", [0.1, 1e-3, 1e-6])
@pytest.mark.parametrize(("slopes", "offset"), CASES)
def test_the_chow_vector_is_within_its_tolerance_however_short_the_series(slopes, offset, aim):
    slopes, shares = np.array(slopes, dtype=float), np.linspace(0, 1, 4001)
    masses = [np.diff(below(slopes, offset, i, shares)) for i in range(len(slopes))]
    truth = [*(2 * np.array(masses) @ (shares[1:] + shares[:-1] - 1)), 2 * masses[0].sum() - 1]
    chow = cube_chow(slopes, offset, aim)
    assert np.abs(chow.value - truth).max() <= chow.tolerance + 2e-7
    assert chow.tolerance <= aim


@pytest.mark.parametrize(("slopes", "offset"), CASES)
def test_the_cells_are_within_their_tolerance(slopes, offset):
    slopes, shares = np.array(slopes, dtype=float), np.linspace(0, 1, 9)
    series = positive_below(slopes, offset, 0, shares)
    assert np.abs(series.value - below(slopes, offset, 0, shares)).max() <= series.tolerance


@pytest.mark.parametrize("weights", [np.arange(1.0, 13), np.eye(12)[3] + np.eye(12)[5]])
def test_a_wide_box_has_exact_cells(weights):
    box, cells = Box(np.zeros(12), np.linspace(1, 2, 12)), Partition((3,), [[-1, 0.3, 0.9]])
    target = Halfspace(weights, 1.05 * weights @ box.mean)
    exact = box.label_cells(target, cells)
    summed = box.positive_cells(weights[None], np.array([target.threshold]), [cells])
    assert exact.tolerance < 1e-9
    assert np.abs(exact.value[:, 1] - summed.value[0]).max() <= summed.tolerance
    assert exact.value.sum() == pytest.approx(1)
