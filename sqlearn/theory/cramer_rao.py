"""The least error that one-coordinate fragments allow, to first order."""

import math

import numpy as np

from oracles.arrays import Floats, Seed, flip_rate, whole_number
from oracles.concepts import Halfspace
from oracles.distributions import Distribution
from oracles.interface import Partition
from sqlearn.geometry.whitening import whitening

CELLS = 32
"""For each coordinate. Finer cells would add about 1% to the information on smooth inputs."""
STEP = 0.05
"""Of the differences, in standard deviations of the margin."""
_NODES = 2**16


def cramer_rao_error(
    inputs: Distribution,
    target: Halfspace,
    *,
    samples: int,
    noise_rate: float = 0.0,
    rate_known: bool = False,
    rng: Seed = 0,
) -> float:
    """The mean error of an efficient, unbiased estimate of ``target`` from ``samples`` fragments.

    Each fragment shows one uniformly drawn coordinate and a label flipped at ``noise_rate``. The
    estimator knows ``inputs`` and that the rule is a halfspace. Its boundary is normal about the
    target's, with the inverse Fisher information of the cell counts as covariance, and the result
    is the mean disagreement of such boundaries. It falls as ``1 / sqrt(samples)`` while small.

    This is an estimate, not a bound. Shrinkage can beat it on collinear inputs, and so can a
    cell whose labels are pure; on discrete inputs the error falls faster than any power.

    Cost: the cell probabilities of 2 d + 2 halfspaces, in closed form where there is one.
    """
    per_coordinate = whole_number(samples, "samples") / inputs.dimension
    rate = flip_rate(noise_rate, "noise_rate")
    centre, moves = _tangents(inputs, target)
    if not len(moves):
        return 0.0
    information = per_coordinate * _information(inputs, centre, moves, rate)
    varied = slice(-1 if rate_known else None)
    # A direction that fragments cannot see is left at random, not at infinity.
    precision = (information + 1e-2 * np.eye(len(information)))[varied, varied]
    covariance = np.asarray(np.linalg.inv(precision), dtype=np.float64)[: len(moves), : len(moves)]
    return _mean_disagreement(inputs, centre, moves, covariance, np.random.default_rng(rng))


def _tangents(inputs: Distribution, target: Halfspace) -> tuple[Floats, Floats]:
    """The target as (weights, threshold) with a standard margin, and the ways to move it."""
    scale = np.sqrt(np.diag(inputs.covariance))
    scale[scale == 0] = 1
    whiten = whitening(inputs.covariance, 1e-12 * inputs.dimension, scale).T
    direction = whiten @ inputs.covariance @ target.weights
    spread = float(np.linalg.norm(direction))
    centre = np.append(target.weights, target.threshold)
    if spread == 0:
        return centre, np.empty((0, len(centre)))
    turns = np.linalg.svd(direction[None])[2][1:] @ whiten
    shift = np.eye(1, len(centre), len(centre) - 1)
    return centre / spread, np.vstack([np.column_stack([turns, turns @ inputs.mean]), shift])


def _information(inputs: Distribution, centre: Floats, moves: Floats, rate: float) -> Floats:
    """In one fragment of each coordinate, about each move and then about the flip rate."""
    cells = int(np.clip(inputs.effective_size / 500, 4, CELLS))
    partitions = [
        Partition((c,), [inputs.quantile_edges(c, cells)]) for c in range(inputs.dimension)
    ]
    everything = np.append(np.zeros(inputs.dimension), -1.0)
    rules = np.vstack([everything, centre, centre + STEP * moves, centre - STEP * moves])
    joint = inputs.positive_cells(rules[:, :-1], rules[:, -1], partitions).value
    masses = joint[0, joint[0] > 0]
    risks = joint[1:, joint[0] > 0] / masses
    ahead, behind = np.split(risks[1:], 2)
    slopes = np.vstack([(1 - 2 * rate) * (ahead - behind) / (2 * STEP), 1 - 2 * risks[0]])
    rates = rate + (1 - 2 * rate) * risks[0]
    return np.asarray(slopes * (masses / np.maximum(rates * (1 - rates), 1e-4)) @ slopes.T)


def _mean_disagreement(
    inputs: Distribution,
    centre: Floats,
    moves: Floats,
    covariance: Floats,
    rng: np.random.Generator,
) -> float:
    """A point is mislabelled when the error in its margin, which is normal, exceeds the margin."""
    from scipy.special import ndtr

    nodes = inputs.nodes(_NODES, rng=rng)
    points = np.column_stack([nodes.points, -np.ones(len(nodes.points))])
    moved = points @ moves.T
    errors = np.sqrt(np.maximum(np.sum(moved @ covariance * moved, axis=1), 1e-300))
    # Too few nodes lie within a tiny error of the boundary, but there the mean is linear in it.
    widening = max(STEP / math.sqrt(errors**2 @ nodes.weights), 1)
    return float(ndtr(-np.abs(points @ centre) / (widening * errors)) @ nodes.weights / widening)
