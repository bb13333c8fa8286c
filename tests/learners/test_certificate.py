"""The arithmetic of the cutting-plane proof, on answers built to use all of each allowance."""

import attrs
import numpy as np
import pytest

from oracles import Atoms, CellQuery, ExactOracle, Gaussian, Halfspace
from oracles.interface import Round
from sqlearn import CuttingPlaneLearner
from sqlearn.cells.chow_vector import ChowEstimate
from sqlearn.cells.partitions import coordinate_partitions
from sqlearn.cells.scaling import GaussianMoments, NodeMoments, Scaling
from sqlearn.learners.cutting_plane import certificate, learner

NORMAL, LINE = Gaussian.correlated(1), Atoms(np.arange(40.0)[:, None])
TARGET = np.array([1, -0.3])  # On standardised inputs.


def estimate(inputs, cells, tolerance=0.0, push=np.sign):
    """Each cell's signed answer is off by twice the tolerance, in the direction of ``push``."""
    scaling = Scaling(inputs, [0])
    oracle = ExactOracle(inputs, scaling.halfspace(TARGET))
    [partition] = partitions = coordinate_partitions(oracle, cells)
    if inputs is NORMAL:
        model = GaussianMoments(scaling, partitions)
    else:
        model = NodeMoments(scaling, partitions, inputs.support)
    [exact] = oracle.ask([CellQuery(partition.focus, partition.edges)])
    value = exact.value + tolerance * np.outer(push(model.cell_means), [-1, 1])
    answer = attrs.evolve(exact, value=value, tolerance=exact.tolerance + tolerance)
    return ChowEstimate(model, Round([answer]))


@pytest.mark.parametrize(("entry", "push"), [(0, np.sign), (1, np.ones_like)])
def test_the_moment_errors_are_the_most_that_the_tolerances_allow(entry, push):
    truth, _ = estimate(NORMAL, 8).coarse()
    moved, errors = estimate(NORMAL, 8, 1e-3, push).coarse()
    assert moved[entry] - truth[entry] == pytest.approx(errors[entry])


@pytest.mark.parametrize(("cells", "tolerance"), [(2, 0), (4, 0), (256, 1e-4)])
def test_the_gaussian_radius_reaches_the_true_chow_vector(cells, tolerance):
    chow = estimate(NORMAL, cells, tolerance)
    own, _ = chow.coarse()
    distance = np.linalg.norm(own - chow.model.chow(TARGET))
    assert 0.01 < distance <= certificate._gaussian_radius(chow, chow.model, own)


@pytest.mark.parametrize(("cells", "tolerance"), [(2, 0), (40, 1e-3)])
def test_the_residuals_cover_every_hypothesis_on_listed_points(cells, tolerance):
    chow = estimate(LINE, cells, tolerance, lambda means: -np.sign(means))
    for threshold in np.linspace(-1.5, 1.5, 13):
        weights = np.array([1, -threshold])
        residuals, _ = certificate._residuals(chow, weights, 1, 1e-6)
        assert (np.abs(chow.model.chow(weights) - chow.model.chow(TARGET)) <= residuals).all()


@pytest.mark.parametrize(("bound", "earned"), [(0.0499, True), (0.0501, False)])
def test_the_guarantee_is_granted_up_to_epsilon_and_no_further(monkeypatch, bound, earned):
    monkeypatch.setattr(learner, "certified_error", lambda *_: bound)
    fit = CuttingPlaneLearner(0.05).learn(ExactOracle(NORMAL, Halfspace([1], 0.3)))
    assert fit.guaranteed == earned
