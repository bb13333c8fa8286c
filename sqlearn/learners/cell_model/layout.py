"""Which tables the learner asks for, and their cells. File readers count with the same ones."""

from collections.abc import Iterable

import numpy as np

from oracles.arrays import Floats
from oracles.distributions import Distribution
from sqlearn.learners.cell_model.score import Kind

MOST_CELLS = 16
BANDS = 5


def cell_edges(
    inputs: Distribution, coordinate: int, kind: Kind = "linear", *, joint: bool = False
) -> Floats:
    """The inner edges of one feature's cells, in a one-way table or a ``joint`` two-way one."""
    if kind == "categorical":
        levels = inputs.nodes(4096, rng=0).points[:, coordinate].max()
        return np.arange(levels) + 0.5
    edges = np.asarray(inputs.quantile_edges(coordinate, BANDS if kind == "banded" else MOST_CELLS))
    return edges[1::2] if joint and kind == "linear" and len(edges) > 7 else edges


def table_foci(shown: Iterable[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """The tables to count, given each set of features that some rows show.

    Rows that show exactly two features get a two-way table; others count toward one-way tables.
    """
    foci = set(shown)
    pairs = {focus for focus in foci if len(focus) == 2}
    singles = {(coordinate,) for focus in foci - pairs for coordinate in focus}
    return sorted(singles) + sorted(pairs)
