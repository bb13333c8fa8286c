"""Which weights the counts leave unbounded, so that any finite limit would be the ridge's own."""

import math
from collections.abc import Iterator

import numpy as np

from oracles.arrays import Bools, Floats
from sqlearn.learners.likelihood.counts import Counts
from sqlearn.learners.likelihood.design import Feature
from sqlearn.learners.likelihood.intervals import CHI_SQUARED_95


def separated(counts: Counts, coordinate: int, feature: Feature, flips: Floats) -> Bools:
    """Whether each of a feature's weights is unbounded below, and above, for want of a label.

    ``flips`` holds the share of each label that flips alone would put in a cell.
    """
    lows, highs, rows = np.hsplit(np.vstack(list(_margins(counts, coordinate))), [1, 2])
    unbounded = np.zeros((feature.width, 2), dtype=bool)
    if not rows.any(axis=0).all():  # One label alone is compared with the reference instead.
        return unbounded
    if feature.is_slope:
        negative, positive = _present(rows, flips).T
        if negative.any() and positive.any() and len(np.unique(highs[rows.any(axis=1)])) > 1:
            # Some threshold has every negative on one side and every positive on the other.
            unbounded[0, 0] = lows[positive].max() < highs[negative].min()
            unbounded[0, 1] = lows[negative].max() < highs[positive].min()
        return unbounded
    ends = np.r_[-math.inf, feature.edges, math.inf]
    absent = ~_present(((lows < ends[1:]) & (ends[:-1] < highs)).T @ rows, flips)
    return np.asarray(absent[:, ::-1] | absent[feature.baseline])


def _margins(counts: Counts, coordinate: int) -> Iterator[Floats]:
    """For each cell of this feature in each table: its two ends, its negatives and positives."""
    labelled = np.column_stack([counts.negatives, counts.positives])
    for partition, cells in zip(counts.partitions, counts.slices, strict=True):
        if coordinate in partition.focus:
            axis = partition.focus.index(coordinate)
            table = np.moveaxis(labelled[cells].reshape(*partition.shape, 2), axis, 0)
            ends = np.r_[-math.inf, partition.edges[axis], math.inf]
            yield np.column_stack([ends[:-1], ends[1:], table.reshape(len(table), -1, 2).sum(1)])


def _present(rows: Floats, flips: Floats) -> Bools:
    """Whether each label has more rows than flips explain."""
    flipped = rows.sum(axis=1, keepdims=True) * flips
    return np.asarray(rows > flipped + np.sqrt(CHI_SQUARED_95 * flipped * (1 - flips)))
