"""Which tables the learner asks for, and their cells. File readers count with the same ones."""

from collections.abc import Iterable

import numpy as np

from oracles.arrays import Floats
from oracles.distributions import Distribution
from sqlearn.learners.cell_model.score import Kind

MAX_CELLS = 6_000
MAX_WEIGHTS = 1_000
MAX_PAIRS = 66
"""With more pairs than this, rows that show one count toward one-way tables."""
BANDS = 5
_FEWEST_CELLS, _MOST_CELLS, _CELLS_IN_ALL = 4, 16, 1_600


def cell_edges(
    inputs: Distribution, coordinate: int, kind: Kind = "linear", *, joint: bool = False
) -> Floats:
    """The inner edges of one feature's cells, in a one-way table or a ``joint`` two-way one."""
    if kind == "categorical":
        return np.arange(0.5, _highest_level(inputs, coordinate), dtype=np.float64)
    if kind == "banded":
        return inputs.quantile_edges(coordinate, BANDS)
    cells = min(max(_CELLS_IN_ALL // inputs.dimension, _FEWEST_CELLS), _MOST_CELLS)
    edges = inputs.quantile_edges(coordinate, cells)
    # A subset of the one-way edges, so that a simulation need not refine one by the other.
    return edges[1::2] if joint and len(edges) >= _MOST_CELLS // 2 else edges


def _highest_level(inputs: Distribution, coordinate: int) -> int:
    codes = inputs.nodes(2**13).points[:, coordinate]
    stray = codes[(codes != np.round(codes)) | (codes < 0) | (codes >= MAX_WEIGHTS)]
    if len(stray):
        raise ValueError(
            f"Feature {coordinate} is categorical but holds {stray[0]:g}. Code its levels as "
            f"0, 1, 2 and so on, with at most {MAX_WEIGHTS:,} levels."
        )
    return int(codes.max())


def table_foci(shown: Iterable[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """The tables to count, given each set of features that some rows show.

    Rows that show exactly two features get a two-way table; others count toward one-way tables.
    """
    foci = set(shown)
    pairs = {focus for focus in foci if len(focus) == 2}
    if len(pairs) > MAX_PAIRS:
        pairs = set()
    singles = {(coordinate,) for focus in foci - pairs for coordinate in focus}
    return sorted(singles) + sorted(pairs)
