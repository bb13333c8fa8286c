"""One halfspace for each way in which halfspaces can label a set of points."""

import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, frozen_floats
from sqlearn.geometry import point_sets
from sqlearn.geometry.arrangement import Arrangement
from sqlearn.geometry.limits import check_size, cover_count
from sqlearn.geometry.point_sets import PointSets

_EPS = float(np.finfo(np.float64).eps)
_ON_PLANE = 4  # Roundings from a hyperplane: its spanning points are rounded too.
_THIN = 2**16  # Roundings across an axis.
_PREVIEW = 2000
_NEAR = 16  # Spreads from zero within which an offset costs too few digits to matter.
_CHANCE = 1e-3  # Of points falling within rounding of a hyperplane by accident.
_RESOLUTION = 1e-12  # The margin, as a part of a column's size, that is always found.
MAX_OFFSET = 1e9
"""In units of a column's spread. Past it, rounding can no longer be told from the points' shape."""
MAX_ROUNDING = 1e-9
"""Values further apart than this are meant to differ, however large they are."""


def dichotomies(points: ArrayLike) -> tuple[Floats, Floats]:
    """Weights and thresholds, one row for each linearly separable labelling of ``points``.

    Guarantee
        The labellings ``points @ weights[k] > thresholds[k]`` are all different, in whatever
        order the products are summed, and both constant labellings are among them. Points may
        repeat, or lie on common lines and planes. Points that do so to within the rounding of
        their coordinates count as doing so exactly: a grid with spacing 0.1 has the labellings of
        the integer grid, and 0.1 + 0.2 is never separated from 0.3.

        In units of each column's largest value, a labelling whose margin is under
        ``(d + 2) * 4.4e-16`` is never listed, and one whose margin is over 1e-12 always is.
        The weights are not of unit length. No points give one row, for the empty labelling.

    Cost
        For n distinct points that span d dimensions, ``comb(n, d) * (n + 2**d)`` operations on
        arrays, or one sort if d = 1. Sizes past the limits in `sqlearn.geometry.limits` raise
        ValueError. So do values so large that rounding would hide a labelling.
    """
    points = frozen_floats(points, "points", ndim=2)
    weights, thresholds = clear_dichotomies(points)
    if points.size:
        _check_none_hidden(points, len(weights))
    return weights, thresholds


def _check_none_hidden(points: Floats, found: int) -> None:
    """Refuse unless the labellings that are missing can be put down to the points' own rounding."""
    count, dimension = int(point_sets.runs(points)[1].sum()), points.shape[1]
    if found == cover_count(count, dimension):
        return
    offsets, half_spreads = np.abs(points[0]), np.ptp(points / 2, axis=0)
    varies = half_spreads > np.minimum(_rounding(points) * offsets, MAX_ROUNDING / 2)
    # Many points come near some hyperplane by accident, so they leave less room for an offset.
    simplices = found * count / (2 * (dimension + 1))
    room = np.clip(_CHANCE / (simplices * _ON_PLANE * _rounding(points)), _NEAR, MAX_OFFSET)
    is_whole = (points % 1 == 0).all(axis=0) & (offsets <= 2**53)  # These were never rounded.
    far = varies & (half_spreads < offsets / (2 * np.where(is_whole, _NEAR, room)))
    centred = points - far * points[0]  # Values this close to each other subtract exactly.
    if far.any() and len(clear_dichotomies(centred)[0]) > found:
        raise ValueError(
            f"Columns {np.flatnonzero(far).tolist()} of points lie so far from zero, for their "
            "spread, that rounding hides some labellings. Subtract the offset."
        )
    half_gaps = np.diff(np.sort(centred / 2, axis=0), axis=0)
    unresolved = half_gaps < _RESOLUTION / 2 * np.abs(centred).max(axis=0)
    crowded = (unresolved & (half_gaps > MAX_ROUNDING / 2)).any(axis=0)
    if crowded.any():
        raise ValueError(
            f"Columns {np.flatnonzero(crowded).tolist()} of points have values that differ by "
            f"under {_RESOLUTION:g} of the column's largest, so rounding may hide some labellings. "
            "Remove the far points, or round values that are meant to be equal."
        )


def clear_dichotomies(points: Floats) -> tuple[Floats, Floats]:
    """The `dichotomies` that stand clear of rounding, however many an offset leaves."""
    count, dimension = points.shape
    # No points have just one labelling, the empty one.
    constants = np.zeros((min(count, 1) + 1, dimension)), np.array([1.0, -1.0][: count + 1])
    if not points.size:
        return constants
    weights, thresholds = _splits(points)
    return (
        np.concatenate([constants[0], weights, -weights]),
        np.concatenate([constants[1], thresholds, -thresholds]),
    )


def _rounding(points: Floats) -> float:
    """Twice what rounding can change in a dot product, for weights of unit 1-norm."""
    return float(2 * (points.shape[1] + 2) * _EPS)


def _splits(points: Floats) -> tuple[Floats, Floats]:
    """One halfspace for each way to split the points into two parts that are not empty."""
    # In these units every coordinate is rounded by the same amount, and scaling adds no error.
    exponents = np.frexp(np.abs(points).max(axis=0))[1]
    units = np.ldexp(1.0, -np.clip(exponents, -1020, 1020))
    rounding = _rounding(points)
    if len(points) > _PREVIEW:  # Refuse a large table without first sorting all of it.
        _survey(points[:: len(points) // _PREVIEW] * units, rounding)
    distinct, axes = _survey(points * units, rounding)
    if len(axes) > 1:
        weights, thresholds = _general_splits(distinct, axes, rounding)
    else:
        weights, thresholds = _collinear_splits(distinct, axes, rounding)
    return weights * units, thresholds


def _survey(points: Floats, rounding: float) -> tuple[Floats, Floats]:
    """The distinct points and the axes that they span, if the size is within limits."""
    order, starts = point_sets.runs(points)
    distinct = points[order[starts]]
    axes = np.linalg.svd(distinct - distinct[0], full_matrices=False)[2]
    axes = axes[np.ptp(distinct @ axes.T, axis=0) > _ON_PLANE * rounding]
    if len(axes) > 1:
        check_size(len(distinct), len(axes))
    return distinct, axes


def _collinear_splits(points: Floats, axes: Floats, rounding: float) -> tuple[Floats, Floats]:
    """Cut in the middle of each gap. With no axis the points coincide, and there is no gap."""
    positions = np.sort(points @ axes.T, axis=None)
    gaps = np.diff(positions)
    thresholds = (positions[:-1] + gaps / 2)[gaps > 2 * rounding * np.abs(axes).sum()]
    return np.repeat(axes, len(thresholds), axis=0), thresholds


def _general_splits(points: Floats, axes: Floats, rounding: float) -> tuple[Floats, Floats]:
    labellings, halfspaces = _clear_regions(points, axes, rounding)
    # Along an axis barely wider than rounding, a region's edges are all nearly that axis, and their
    # sum can be too faint to pass for clear. The same region is found without that axis.
    thin = int(np.sum(np.ptp(points @ axes.T, axis=0) < _THIN * rounding))
    for rank in range(max(len(axes) - thin, 1), len(axes)):
        more_labellings, more = _clear_regions(points, axes[:rank], rounding)
        labellings = np.concatenate([labellings, more_labellings])
        order, starts = point_sets.runs(labellings)
        kept = order[starts]
        labellings, halfspaces = labellings[kept], np.concatenate([halfspaces, more])[kept]
    return halfspaces[:, :-1], -halfspaces[:, -1]


def _clear_regions(points: Floats, axes: Floats, rounding: float) -> tuple[PointSets, Floats]:
    """Labellings, and rows (weights, -threshold) that give them by more than rounding."""
    centre, ones = points.mean(axis=0), np.ones((len(points), 1))
    arrangement = Arrangement(np.hstack([(points - centre) @ axes.T, ones]), _ON_PLANE * rounding)
    labellings, inside = arrangement.regions()
    # Sorted first is the constant labelling, whose weights may cancel to nothing.
    labellings, inside = labellings[1:], inside[1:]
    weights = inside[:, :-1] @ axes
    halfspaces = np.column_stack([weights, inside[:, -1] - weights @ centre])
    halfspaces /= np.maximum(np.abs(weights).sum(axis=1, keepdims=True), _EPS)
    columns = point_sets.padded_columns(np.hstack([points, ones]))
    above, below = point_sets.sides(halfspaces, columns, rounding)
    clear = (above == labellings).all(axis=1) & (point_sets.sizes(above | below) == len(points))
    return labellings[clear], halfspaces[clear]
