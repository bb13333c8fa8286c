"""How heavily to penalise each curve's bends."""

from collections.abc import Sequence

import numpy as np

from oracles.arrays import Floats
from sqlearn.learners.likelihood.algebra import ridge_terms

_SWEEPS, _GRID = 4, 60
_LIGHTEST, _HEAVIEST = 0.02, 30.0
"""The first keeps a curve finite where it could separate the labels. The second is over the
information, and leaves a straight line."""


def smoothing_penalties(curves: Sequence[Floats], precision: Floats, pull: Floats) -> Floats:
    """What to add to the diagonal of ``precision``, to minimise ``p' precision p - 2 pull p``.

    Each of ``curves`` holds one feature's roughness for the leading parameters, and 0 for those of
    other features. It is scaled by the posterior mean of the scale's logarithm, given the other
    curves. Unlike the likeliest scale, that moves smoothly with the data.
    """
    penalties = np.zeros(len(pull))
    for roughness in curves:
        penalties[: len(roughness)] += roughness
    for _ in range(_SWEEPS if len(curves) > 1 else len(curves)):
        covariance = np.linalg.inv(precision + np.diag(penalties))
        centre = covariance @ pull
        for roughness in curves:
            own = np.flatnonzero(roughness)
            marginal, roots = np.linalg.inv(covariance[np.ix_(own, own)]), np.sqrt(roughness[own])
            information = (marginal - np.diag(penalties[own])) / np.outer(roots, roots)
            scale = _likely_scale(information, marginal @ centre[own] / roots)
            penalties[own] = scale * roughness[own]
    return penalties


def _likely_scale(information: Floats, pull: Floats) -> float:
    """Of a plain ridge, with a flat prior on its logarithm."""
    largest = max(float(np.linalg.eigvalsh(information)[-1]), 1)
    scales = np.geomspace(_LIGHTEST, _HEAVIEST * largest, _GRID)
    evidence = np.subtract(*ridge_terms(information, pull, scales)) / 2
    chances = np.exp(evidence - evidence.max())
    return float(np.exp(chances @ np.log(scales) / chances.sum()))
