"""Bounds on a hypothesis's error that follow from the answers' tolerances alone.

Both assume a halfspace target s, and answers about ``true_signal * E[s z]`` for some true signal
in (0, 1]. ``signal`` is the fitted value, and need not be right.
"""

import math

import numpy as np
from scipy.special import ndtr

from oracles.arrays import Floats
from oracles.interface import ROUNDING
from oracles.interface.inputs.nodes import Moments, Nodes
from sqlearn.cells.averages import locate
from sqlearn.cells.chow_vector import ChowEstimate
from sqlearn.cells.scaling import GaussianMoments, normal_interval

_SHORTEST = math.sqrt(2 / math.pi)  # Of the whitened Chow vectors of Gaussian halfspaces.
_SCORES = np.concatenate([[-40], np.linspace(-6, 6, 12_001), [40]])
_BALANCES = 2 * ndtr(_SCORES) - 1
_LATITUDES = np.arctan2(_BALANCES, _SHORTEST * np.exp(-(_SCORES**2) / 2))
_RAMPS = np.geomspace(1e-7, 1, 36)


def certified_error(
    estimate: ChowEstimate, weights: Floats, signal: float, epsilon: float
) -> float:
    """The most that the halfspace ``weights @ z > 0`` can differ from the target."""
    if isinstance(estimate.model, GaussianMoments):
        return _gaussian_bound(estimate, estimate.model, weights, signal)
    aim = epsilon**2 * signal / (20 * estimate.model.scaling.amplification)
    return _margin_bound(estimate, weights, signal, aim)


def _gaussian_bound(
    estimate: ChowEstimate, model: GaussianMoments, weights: Floats, signal: float
) -> float:
    """Whitened, E[s z] points along the target's weights, and its latitude fixes E[s]."""
    own = signal * model.chow(weights)
    radius = _gaussian_radius(estimate, model, own)
    own = own @ model.scaling.whitening
    reach, length = float(np.linalg.norm(own[:-1])), float(np.linalg.norm(own))
    if not radius < length:
        return 1.0
    latitude, doubt = math.atan2(own[-1], reach), math.asin(radius / length)
    low, high = np.searchsorted(_LATITUDES, [latitude - doubt, latitude + doubt])
    balances = _BALANCES[np.clip([low - 1, high], 0, len(_BALANCES) - 1)]
    shift = np.abs(balances - own[-1] / signal).max() / 2
    # Turning a halfspace moves mass in proportion to the density on its boundary.
    angle = math.asin(radius / reach) if radius < reach else math.pi
    turn = angle / math.pi * reach / (signal * _SHORTEST)
    return float(shift + min(turn, 1 - abs(own[-1]) / signal))


def _gaussian_radius(estimate: ChowEstimate, model: GaussianMoments, own: Floats) -> float:
    """How far, once whitened, the answered labels' true Chow vector can be from ``own``."""
    scaling = model.scaling
    coarse, errors = estimate.coarse()
    errors += ROUNDING * (1 + np.abs(scaling.mean).max() / scaling.scale.min())
    radius = float(np.linalg.norm((coarse - own) @ scaling.whitening)) + scaling.longest(errors)
    # E[s | z_i] is monotone and changes by at most 2, so all cells together cost one's spread.
    masses, moments = normal_interval(model.cell_means, model.highs)
    spreads = np.zeros(len(errors))
    np.maximum.at(spreads, model.owner, 2 * (moments - model.cell_means * masses))
    bias = scaling.longest(spreads)
    room = float(np.linalg.norm(own @ scaling.whitening)) + radius
    true_signal = room / max(_SHORTEST - bias, room)
    return radius + true_signal * bias


def _margin_bound(estimate: ChowEstimate, weights: Floats, signal: float, aim: float) -> float:
    """For any distribution: mistakes cost margin, and few points have little of it.

    Scale the hypothesis u and the target w to mean absolute margin 1, and let r be the Chow
    vector of signal * h - true_signal * s. Then u.r is signal - true_signal plus 2 true_signal
    E[|u.z|; h is wrong], while w.r is at most signal - true_signal. Subtract, and bound both.
    """
    scaling = estimate.model.scaling
    residuals, mean_margin = _residuals(estimate, weights, signal, aim)
    least_margin = _least_mean_margin(estimate)
    if min(mean_margin, least_margin) <= 0:
        return 1.0
    own = float(np.abs(weights) @ residuals) / mean_margin
    if own >= signal:
        return 1.0
    wrong_margin = (own + scaling.longest(residuals) / least_margin) / (2 * (signal - own))

    def near_boundary(x: Floats) -> Floats:
        margins = np.abs(scaling.standardise(x) @ weights) / mean_margin
        return np.maximum(1 - margins[:, None] / _RAMPS, 0)

    # A mistake has 1 <= |margin| / t + max(0, 1 - |margin| / t), for every t.
    near = scaling.inputs.expect(near_boundary, bounds=(0, 1))
    return float(min(1, (wrong_margin / _RAMPS + near.value).min() + near.tolerance))


def _residuals(
    estimate: ChowEstimate, weights: Floats, signal: float, aim: float
) -> tuple[Floats, float]:
    """A bound on each entry of r, and a lower bound on the hypothesis's mean absolute margin."""
    model = estimate.model

    def chow_and_coarsening(x: Floats) -> Floats:
        z = model.scaling.standardise(x)
        cells = locate(x, model.partitions)
        signed = np.where(z @ weights > 0, 1, -1)[:, None] * z
        return np.hstack([signed, np.abs(z[:, :-1] - model.cell_means[cells])])

    means = model.scaling.inputs.expect(chow_and_coarsening, tolerance=aim)
    chow, coarsening = np.split(means.value, [len(weights)])
    coarse, errors = estimate.coarse()
    residuals = np.abs(signal * chow - coarse) + errors + np.append(coarsening, 0)
    mean_margin = weights @ chow - np.abs(weights).sum() * means.tolerance
    return residuals + 2 * means.tolerance, float(mean_margin)


def _least_mean_margin(estimate: ChowEstimate) -> float:
    """For a whitened unit vector v, E|v.z| is at least E[(v.z)^2 / |z|]."""
    scaling = estimate.model.scaling

    def tally(nodes: Nodes) -> Moments:
        z = scaling.standardise(nodes.points) @ scaling.whitening
        lengths = np.linalg.norm(z, axis=1)
        matrix = (z.T * (nodes.weights / lengths)) @ z
        return Moments(matrix, np.zeros_like(matrix), float(lengths.max()))

    matrix = scaling.inputs.integrate(tally)
    return float(np.linalg.eigvalsh(matrix.value)[0] - len(matrix.value) * matrix.tolerance)
