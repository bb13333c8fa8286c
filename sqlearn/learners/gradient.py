"""Halfspaces by gradient descent on the logistic loss."""

from typing import ClassVar

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.concepts import Halfspace
from oracles.distributions import Distribution, Nodes
from oracles.interface import Oracle, cell_queries
from sqlearn.cells.chow_vector import ChowEstimate
from sqlearn.cells.partitions import coordinate_partitions
from sqlearn.cells.scaling import NodeMoments, Scaling
from sqlearn.learners.fit import Fit, Status, shortfall_status
from sqlearn.learners.tolerant import TolerantLearner

_FEWEST_CELLS, _MOST_CELLS = 32, 1024
_NODES_A_COORDINATE = 2**10
_CHEAP_NODES = 2**14
_MAX_NODES = 2**17
_MAX_STEPS = 5000


@attrs.frozen
class GradientLearner(TolerantLearner[Halfspace]):
    """Accelerated gradient descent on the logistic loss, with a small ridge.

    With labels s in {-1, +1} and z = (x, 1), the loss is E[log(2 cosh(w.z))] - w.E[s z]. The
    first term needs no labels and the second is linear, so one round of queries serves every
    gradient, and fragments suffice.

    Guarantee
        On the loss, not on the error: if E[s z] is off by e in whitened length, the minimiser
        moves by at most e over the ridge. `Fit.guaranteed` is never set.

    Cost
        One round of d cell queries; then O(log(1 / epsilon) / epsilon) sums over the inputs.

    Source
        Nesterov's method, with gradients from queries as in Feldman, Guzman and Vempala,
        "Statistical query algorithms for mean vector estimation and stochastic convex
        optimization" (2017).
    """

    visibility: ClassVar[int] = 1
    guesses: ClassVar[int] = 6

    def learn_clean(self, oracle: Oracle) -> Fit[Halfspace]:
        cells = int(np.clip(0.8 / self.epsilon, _FEWEST_CELLS, _MOST_CELLS))
        partitions = coordinate_partitions(oracle, cells)
        scaling = Scaling(oracle.inputs, [partition.focus[0] for partition in partitions])
        aim = self.epsilon / (2 * cells * scaling.amplification)
        answers = oracle.ask(cell_queries(partitions, aim), strict=False)
        nodes = _nodes(oracle.inputs, self.epsilon)
        estimate = ChowEstimate(NodeMoments(scaling, partitions, nodes), answers)
        points = scaling.whitening.T @ scaling.standardise(nodes.points).T
        # The ridge grows along directions in which the answers are mostly error.
        ridge = self.epsilon**2 + self.epsilon * np.append(estimate.ridge(), 0)
        chow, weights = estimate.first, np.zeros(len(points))
        for _ in range(2):  # The first hypothesis shows how labels vary within cells.
            weights, settled = _descend(
                points, nodes.weights, chow @ scaling.whitening, ridge, weights
            )
            chow = estimate.given(scaling.whitening @ weights, 1)
        status: Status = "converged" if settled else "iteration limit"
        if estimate.tolerances.max() > aim:
            status = shortfall_status(oracle)
        note = "No PAC guarantee: a least convex loss does not bound the error."
        hypothesis = scaling.halfspace(scaling.whitening @ weights)
        return Fit(hypothesis, answers[0].undone_rate, False, status, note)


def _nodes(inputs: Distribution, epsilon: float) -> Nodes:
    # Sums over n nodes cost an error below sqrt(d / n) / pi, which need only be within epsilon.
    enough = max(_CHEAP_NODES, inputs.dimension / (8 * epsilon**2))
    nodes = inputs.nodes(int(min(_NODES_A_COORDINATE * (inputs.dimension + 6), enough, _MAX_NODES)))
    too_many = len(nodes.points) > 2 * _MAX_NODES
    return Nodes.equal(inputs.sample(_MAX_NODES, rng=0)) if too_many else nodes


def _descend(
    points: Floats, masses: Floats, chow: Floats, ridge: Floats, weights: Floats
) -> tuple[Floats, bool]:
    """Whitened points keep the loss's curvature below 1, which fixes the step."""
    ahead, run = weights, 0
    # Single precision is far finer than the nodes, and several times faster.
    single, weighted = points.astype(np.float32), (points * masses).astype(np.float32)
    for _ in range(_MAX_STEPS):
        gradient = weighted @ np.tanh(ahead.astype(np.float32) @ single) - chow + ridge * ahead
        farthest = gradient / ridge  # Bounds the distance to the minimiser.
        if farthest @ farthest <= 1e-4 * (ahead @ ahead) + 1e-18:
            return ahead, True
        move = ahead - gradient / (1 + ridge) - weights
        run = run + 1 if gradient @ move < 0 else 0  # Momentum starts again once it points uphill.
        weights = weights + move
        ahead = weights + run / (run + 3) * move
    return weights, False
