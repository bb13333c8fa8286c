"""Axis-aligned boxes, from one-coordinate fragments."""

import math
from typing import ClassVar

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.concepts import AxisBox
from oracles.interface import Oracle, cell_queries
from sqlearn.cells.partitions import coordinate_partitions
from sqlearn.learners.fit import Fit
from sqlearn.learners.tolerant import TolerantLearner, fit_if_within, positive_surplus

MAX_CELLS = 2048


@attrs.frozen
class BoxLearner(TolerantLearner[AxisBox]):
    """Cut each coordinate into light cells, and keep the run of them that holds the positives.

    Guarantee
        If a box gives the true labels, the error is at most ``epsilon``, even against
        adversarial answers. Each side overshoots by at most one cell, and each cell that is
        left out holds at most twice the tolerance of positives, on average.

    Cost
        One round of d queries, with ``k = 8 * d / epsilon`` cells and tolerance
        ``epsilon / (4 * d * k)``.

    Source
        After Kearns, "Efficient noise-tolerant learning from statistical queries" (1998).
    """

    visibility: ClassVar[int] = 1

    def learn_clean(self, oracle: Oracle) -> Fit[AxisBox]:
        dimension = oracle.dimension
        cells = math.ceil(8 * dimension / self.epsilon)
        partitions = coordinate_partitions(oracle, min(cells, MAX_CELLS))
        needed = self.epsilon / (4 * sum(partition.size for partition in partitions))
        answers = oracle.ask(cell_queries(partitions, needed), strict=False)
        sides = np.tile([-np.inf, np.inf], (dimension, 1))
        for partition, answer in zip(partitions, answers, strict=True):
            ends = np.concatenate([[-np.inf], partition.edges[0], [np.inf]])
            sides[partition.focus] = ends[_best_run(positive_surplus(answer, needed, 1))]
        fit = fit_if_within(AxisBox(*sides.T), oracle, answers.answers, needed)
        own_cells = len(partitions) == dimension and all(
            view.edges is None for view in oracle.views
        )
        if fit.guaranteed and not (
            own_cells and cells <= MAX_CELLS and math.isinf(oracle.inputs.effective_size)
        ):
            return attrs.evolve(fit, guaranteed=False, note="No PAC guarantee: cells may be heavy.")
        return fit


def _best_run(scores: Floats) -> list[int]:
    """The start and stop of the shortest run with the largest sum; empty if none is positive."""
    totals = np.append(0, np.cumsum(scores))
    stop = int(np.argmax(totals - np.minimum.accumulate(totals)))
    return [stop - int(np.argmin(totals[stop::-1])), stop]
