"""Filling a reference's gaps with plausible values, so that no row's other values are wasted.

Chained equations: each feature in turn is regressed on the rest. A number is then copied from a
row with a similar prediction (predictive mean matching), and a level is drawn. This assumes that
whether a value is missing depends only on the values that are present.
"""

from collections.abc import Sequence

import numpy as np

from oracles.arrays import Bools, Floats, Ints
from sqlearn.data.features import Feature

DONORS = 5
RIDGE = 1e-6
MOST_SWEEPS = 12
TAIL = 0.02
LEAST_VALUES = 20  # Distinct ones, for a number to be extrapolated.


def fill_gaps(
    features: Sequence[Feature], points: Floats, weights: Floats, rng: np.random.Generator
) -> Floats:
    """A copy of the coded ``points`` with no NaN. ``weights`` sum to one."""
    filled, gaps = np.array(points, order="F"), np.isnan(points)
    gappy = np.flatnonzero(gaps.any(axis=0))
    for column in gappy:
        shown, shares = filled[~gaps[:, column], column], weights[~gaps[:, column]]
        draws = rng.choice(shown, gaps[:, column].sum(), p=shares / shares.sum())
        filled[gaps[:, column], column] = draws
    blocks = [_encode(feature, filled[:, i], weights) for i, feature in enumerate(features)]
    ends = np.cumsum([1, *(block.shape[1] for block in blocks)])
    design = np.asfortranarray(np.column_stack([np.ones(len(filled)), *blocks]))
    gram = _gram(design, weights)
    # Each sweep shrinks the pull of the random start by about the share that is missing.
    sweeps = min(MOST_SWEEPS, 3 + int(np.log(0.01) / np.log(gaps.mean(axis=0).max())))
    for column in np.tile(gappy, sweeps):
        hidden, own = gaps[:, column], slice(ends[column], ends[column + 1])
        expected = design @ _regress(gram - _gram(design[hidden], weights[hidden]), own)
        if features[column].levels:
            filled[hidden, column] = _draw_levels(expected[hidden], rng)
        else:
            filled[hidden, column] = filled[_donors(expected[:, 0], hidden, weights, rng), column]
            _extrapolate(filled[:, column], expected[:, 0], hidden, weights, rng)
        design[:, own] = _encode(features[column], filled[:, column], weights)
        gram[own] = (design[:, own].T * weights) @ design
        gram[:, own] = gram[own].T
    return filled


def _encode(feature: Feature, values: Floats, weights: Floats) -> Floats:
    if feature.levels:
        return np.eye(len(feature.levels))[values.astype(np.intp)]
    centred = values - weights @ values
    return np.asarray(centred / (np.sqrt(weights @ centred**2) or 1))[:, None]


def _gram(design: Floats, weights: Floats) -> Floats:
    return (design.T * weights) @ design


def _regress(gram: Floats, own: slice) -> Floats:
    """Coefficients of the ``own`` columns on all the others."""
    others = np.delete(np.arange(len(gram)), own)
    coefficients = np.zeros_like(gram[:, own])
    system = gram[np.ix_(others, others)] + RIDGE * gram[0, 0] * np.eye(len(others))
    coefficients[others] = np.linalg.solve(system, gram[others, own])
    return coefficients


def _extrapolate(
    values: Floats, expected: Floats, hidden: Bools, weights: Floats, rng: np.random.Generator
) -> None:
    """Where many hidden rows lie beyond nearly all donors, as when only older patients are tested,
    copying would draw them in. They get their own prediction plus a random row's residual."""
    shown = np.flatnonzero(~hidden)
    low, high = np.quantile(expected[shown], [TAIL, 1 - TAIL])
    for beyond in (hidden & (expected < low), hidden & (expected > high)):
        crowded = beyond.sum() > 5 * TAIL * hidden.sum() + DONORS
        if crowded and len(np.unique(values[shown])) >= LEAST_VALUES:
            donors = rng.choice(shown, beyond.sum(), p=weights[shown] / weights[shown].sum())
            values[beyond] = expected[beyond] + values[donors] - expected[donors]


def _draw_levels(expected: Floats, rng: np.random.Generator) -> Floats:
    below = np.cumsum(np.maximum(expected, 0), axis=1)
    draws = rng.random(len(below)) * below[:, -1]
    return np.asarray((below < draws[:, None]).sum(axis=1), dtype=np.float64)


def _donors(expected: Floats, hidden: Bools, weights: Floats, rng: np.random.Generator) -> Ints:
    """For each hidden row, one of the shown rows nearest in prediction, by its weight."""
    shown = rng.permutation(np.flatnonzero(~hidden))
    shown = shown[np.argsort(expected[shown], kind="stable")]
    below = np.append(0, np.cumsum(weights[shown]))
    first = np.searchsorted(expected[shown], expected[hidden], side="left") - DONORS
    last = np.searchsorted(expected[shown], expected[hidden], side="right") + DONORS
    draws = rng.uniform(below[np.maximum(first, 0)], below[np.minimum(last, len(shown))])
    return shown[np.searchsorted(below[1:-1], draws, side="right")]
