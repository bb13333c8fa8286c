"""Bounds on a hypothesis's error that follow from the answers' tolerances alone.

All assume a halfspace target s, and answers about ``true_signal * E[s z]`` for some true signal
from ``least`` to 1. ``signal`` is the fitted value, in (0, 1], and need not be right. Nothing is
assumed of how the answers lie within their tolerances, or of how the hypothesis was found.
"""

import math

import numpy as np
from scipy.special import ndtr

from oracles.arrays import Floats
from oracles.distributions import Gaussian
from oracles.interface.inputs.nodes import Moments, Nodes
from sqlearn.cells.averages import locate
from sqlearn.cells.formulas import FormulaMoments
from sqlearn.cells.scaling import Scaling
from sqlearn.learners.cutting_plane.moments import CoarseChow

_SHORTEST = math.sqrt(2 / math.pi)  # Of the whitened Chow vectors of Gaussian halfspaces.
SCORES = np.concatenate([[-40], np.linspace(-6, 6, 12_001), [40]])
_BALANCES = 2 * ndtr(SCORES) - 1
LATITUDES = np.arctan2(_BALANCES, _SHORTEST * np.exp(-(SCORES**2) / 2))
"""For each standard score of a Gaussian halfspace, the angle of E[s] to the length of E[s x]."""
_RAMPS = np.geomspace(1e-7, 1, 36)


def certified_error(
    chow: CoarseChow, weights: Floats, signal: float, epsilon: float, least: float = 1e-9
) -> float:
    """The most that the halfspace ``weights @ z > 0`` can differ from the target."""
    model = chow.model
    if not isinstance(model, FormulaMoments):
        aim = epsilon**2 * signal / (20 * model.scaling.amplification)
        return _integrated_bound(chow, weights, signal, aim)
    if isinstance(model.scaling.inputs, Gaussian):
        return _gaussian_bound(chow, model, weights, signal, least)
    return _density_bound(chow, model, weights, signal)


def _gaussian_bound(
    chow: CoarseChow, model: FormulaMoments, weights: Floats, signal: float, least: float
) -> float:
    """Whitened, E[s x] points along the target's weights, so its radius limits their angle.

    Turn the hypothesis to the target's direction, and then move its threshold to the target's,
    which costs half the change in E[h].
    """
    own = model.chow(weights)
    radius = _gaussian_radius(chow, model, signal * own)
    reach = float(np.linalg.norm((signal * own @ model.scaling.whitening)[:-1]))
    low, high = _balances(chow, max(reach - radius, 0), reach + radius, least)
    if not low <= high:  # No halfspace gives these answers.
        return 1.0
    shift = max(high - own[-1], own[-1] - low) / 2
    # Turning a halfspace moves mass in proportion to the density on its boundary.
    angle = math.asin(radius / reach) if radius < reach else math.pi
    turn = angle / math.pi * reach / (signal * _SHORTEST)
    return float(min(shift + min(turn, 1 - abs(own[-1])), 1))


def _gaussian_radius(chow: CoarseChow, model: FormulaMoments, own: Floats) -> float:
    """How far, once whitened, the answered labels' true E[s x] can be from that of ``own``.

    Coarsening scales with the true signal, which is at most their Chow vector's length over the
    shortest that a halfspace's can be.
    """
    scaling = model.scaling
    radius = float(np.linalg.norm(((chow.value - own) @ scaling.whitening)[:-1]))
    radius += scaling.longest(np.append(chow.errors[:-1], 0))
    bias = scaling.longest(model.coarsening)
    room = float(np.linalg.norm(chow.value @ scaling.whitening)) + scaling.longest(chow.errors)
    true_signal = room / max(_SHORTEST - bias, room)
    return radius + true_signal * bias


def _balances(
    chow: CoarseChow, shortest: float, longest: float, least: float
) -> tuple[float, float]:
    """The range of the target's E[s], if the answered E[s x] has a length between these.

    It is the answered E[s] over the true signal. It is also fixed by the Chow vector's latitude,
    the angle of E[s] to that length, from which the signal cancels.
    """
    answered = chow.value[-1] + chow.errors[-1] * np.array([[-1], [1]])
    direct, latitudes = answered / [least, 1], np.arctan2(answered, [shortest, longest])
    low, high = np.searchsorted(LATITUDES, [latitudes.min(), latitudes.max()])
    by_latitude = _BALANCES[np.clip([low - 1, high], 0, len(_BALANCES) - 1)]
    return max(by_latitude[0], direct.min()), min(by_latitude[1], direct.max())


def _wrong_margin(own: float, others: float, signal: float) -> float:
    """A bound on W = E[|u.z|; h is wrong], where the hypothesis u has mean absolute margin 1.

    Scale the target w likewise, and let r be the Chow vector of signal * h - true_signal * s.
    ``own`` bounds |u.r|, and ``others`` bounds |w.r| for every w. Then:

    - u.r = signal - true_signal + 2 true_signal W, so true_signal is at least signal - own;
    - w.r is at most signal - true_signal, so true_signal - signal is at most ``others``. It is
      also at most 1 - signal, which is zero where the noise is known.
    """
    if own >= signal:
        return math.inf
    return (own + min(others, 1 - signal)) / (2 * (signal - own))


def _error_from_margin(wrong_margin: float, near: Floats) -> float:
    """A mistake has 1 <= |u.z| / t + max(0, 1 - |u.z| / t), for each t of the ramps.

    ``near`` bounds the mean of the second term: only a small share of points is near the boundary.
    """
    return float(min(1, (wrong_margin / _RAMPS + near).min()))


def _density_bound(
    chow: CoarseChow, model: FormulaMoments, weights: Floats, signal: float
) -> float:
    """For boxes and mixtures, with every term in closed form."""
    own, error = model.bounded_chow(weights)
    mean_margin = weights @ own - np.abs(weights).sum() * error
    if not mean_margin > 0:
        return 1.0
    unit = weights / mean_margin
    sizes = _residual_sizes(chow, model, unit, signal * own - chow.value, signal, error)
    return _error_from_margin(_wrong_margin(*sizes, signal), _near_boundary(model, unit))


def _residual_sizes(
    chow: CoarseChow, model: FormulaMoments, unit: Floats, gap: Floats, signal: float, error: float
) -> tuple[float, float]:
    """``own`` and ``others`` for `_wrong_margin`.

    r is the ``gap`` that was seen, plus errors, plus the true signal times a coarsening. Since
    true_signal <= signal + others, the last is solved for.
    """
    scaling, least = model.scaling, _least_margin_of_parts(model)
    errors = chow.errors + signal * error
    seen = (float(np.linalg.norm(gap @ scaling.whitening)) + scaling.longest(errors)) / least
    bias = scaling.longest(model.coarsening) / least
    true_signal = (signal + seen) / max(1 - bias, signal + seen)
    own = abs(unit @ gap) + np.abs(unit) @ (errors + true_signal * model.coarsening)
    return float(own), seen + true_signal * bias


def _least_margin_of_parts(model: FormulaMoments) -> float:
    """A lower bound on E|v.z| over whitened unit vectors v.

    Under a part with second moments S, the kurtosis of v.z about zero is at most 3, so by
    Hoelder's inequality E|v.z| >= sqrt(v'Sv / 3). That is at least v'Sv / sqrt(3 |S|).
    """
    whitening = model.scaling.whitening
    total = np.zeros((whitening.shape[1], whitening.shape[1]))
    for part in model.parts:
        mean = np.append(part.mean, 1)
        second = whitening.T @ (np.pad(part.covariance, (0, 1)) + np.outer(mean, mean)) @ whitening
        total += part.share * second / math.sqrt(3 * np.linalg.eigvalsh(second)[-1])
    return max(float(np.linalg.eigvalsh(total)[0]), 1e-100)


def _near_boundary(model: FormulaMoments, unit: Floats) -> Floats:
    """The ramp max(0, 1 - |u.z| / t) has area t, and is zero outside (-t, t)."""
    near, slopes = np.zeros(len(_RAMPS)), unit[:-1]
    for part in model.parts:
        distance = abs(slopes @ part.mean + unit[-1])
        if (deviation := math.sqrt(max(float(slopes @ part.covariance @ slopes), 0))) > 1e-7:
            density = part.peak(np.maximum(distance - _RAMPS, 0) / deviation) / deviation
            near += part.share * np.minimum(_RAMPS * density, 1)
        else:  # The ramp's slope is 1 / t, and the part hardly leaves its mean.
            near += part.share * np.clip(1 - (distance - deviation) / _RAMPS, 0, 1)
    return near


def _integrated_bound(chow: CoarseChow, weights: Floats, signal: float, aim: float) -> float:
    """For any distribution, with every term a sum or a numerical integral."""
    scaling = chow.model.scaling
    residuals, mean_margin = _residuals(chow, weights, signal, aim)
    least_margin = _least_mean_margin(scaling)
    if min(mean_margin, least_margin) <= 0:
        return 1.0
    own = float(np.abs(weights) @ residuals) / mean_margin
    wrong_margin = _wrong_margin(own, scaling.longest(residuals) / least_margin, signal)
    if math.isinf(wrong_margin):
        return 1.0

    def near_boundary(x: Floats) -> Floats:
        margins = np.abs(scaling.standardise(x) @ weights) / mean_margin
        return np.maximum(1 - margins[:, None] / _RAMPS, 0)

    near = scaling.inputs.expect(near_boundary, bounds=(0, 1))
    return _error_from_margin(wrong_margin, near.value + near.tolerance)


def _residuals(
    chow: CoarseChow, weights: Floats, signal: float, aim: float
) -> tuple[Floats, float]:
    """A bound on each entry of r, and a lower bound on the hypothesis's mean absolute margin."""
    model = chow.model

    def chow_and_coarsening(x: Floats) -> Floats:
        z = model.scaling.standardise(x)
        cells = locate(x, model.partitions)
        signed = np.where(z @ weights > 0, 1, -1)[:, None] * z
        return np.hstack([signed, np.abs(z[:, :-1] - model.cell_means[cells])])

    means = model.scaling.inputs.expect(chow_and_coarsening, tolerance=aim)
    own, coarsening = np.split(means.value, [len(weights)])
    residuals = np.abs(signal * own - chow.value) + chow.errors + np.append(coarsening, 0)
    mean_margin = weights @ own - np.abs(weights).sum() * means.tolerance
    return residuals + 2 * means.tolerance, float(mean_margin)


def _least_mean_margin(scaling: Scaling) -> float:
    """For a whitened unit vector v, E|v.z| is at least E[(v.z)^2 / |z|]."""

    def tally(nodes: Nodes) -> Moments:
        z = scaling.standardise(nodes.points) @ scaling.whitening
        lengths = np.linalg.norm(z, axis=1)
        matrix = (z.T * (nodes.weights / lengths)) @ z
        return Moments(matrix, np.zeros_like(matrix), float(lengths.max()))

    matrix = scaling.inputs.integrate(tally)
    return float(np.linalg.eigvalsh(matrix.value)[0] - len(matrix.value) * matrix.tolerance)
