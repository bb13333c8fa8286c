"""The d + 1 linear functionals that the proof rests on, each asked for with its own tolerance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oracles.arrays import Floats
from oracles.interface import (
    ROUNDING,
    Answer,
    AnyQuery,
    CellAnswer,
    CellQuery,
    Oracle,
    Query,
    StepFunction,
)
from sqlearn.cells.scaling import CellMoments


class CoarseChow(NamedTuple):
    """E[s z] for the answered labels s, with each z_i at its cell's mean, within ``errors``."""

    model: CellMoments
    value: Floats
    errors: Floats

    @classmethod
    def of(cls, model: CellMoments, answers: Sequence[Answer]) -> "CoarseChow":
        """From the answers to `moment_queries`."""
        pairs = [
            steps.from_cells(answer) if isinstance(answer, CellAnswer) else answer
            for steps, answer in zip(_signed_means(model), answers, strict=True)
        ]
        moments, balances = np.transpose([pair.value for pair in pairs])
        errors, doubts = np.transpose([pair.tolerances for pair in pairs])
        # Every coordinate tells E[s], and an average is within the average of the tolerances.
        shares = 1 / (doubts + ROUNDING) ** 2
        balance, doubt = np.average([balances, doubts], axis=1, weights=shares)
        scaling = model.scaling
        rounding = ROUNDING * (1 + np.abs(scaling.mean).max() / scaling.scale.min())
        return cls(model, np.append(moments, balance), np.append(errors, doubt) + rounding)


def moment_queries(oracle: Oracle, model: CellMoments, tolerance: float) -> list[AnyQuery]:
    """One for each coordinate. An oracle that knows only cells is asked for those."""
    queries: list[AnyQuery] = []
    for steps in _signed_means(model):
        query, cells = Query.of_steps(steps, tolerance), steps.partition
        if oracle.can_answer(query):
            queries.append(query)
        else:
            queries.append(CellQuery(cells.focus, cells.edges, tolerance / (2 * cells.size)))
    return queries


def _signed_means(model: CellMoments) -> list[StepFunction]:
    """s (mean of z_i in its cell, 1), for each coordinate."""
    entries = np.column_stack([model.cell_means, np.ones(len(model.owner))])
    values = np.stack([-entries, entries], axis=1)
    ends = np.cumsum([partition.size for partition in model.partitions])
    return list(map(StepFunction, model.partitions, np.split(values, ends[:-1])))
