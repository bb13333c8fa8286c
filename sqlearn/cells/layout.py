"""The standard tables and their cells: what a likelihood fit asks for, and a site publishes."""

import functools
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from oracles.arrays import Floats
from oracles.distributions import Distribution
from oracles.interface import CellQuery, Oracle, UnanswerableQuery
from sqlearn.cells.score import Kind

MAX_CELLS = 6_000
MAX_WEIGHTS = 1_000
MAX_PAIRS = 66
"""With more pairs than this, rows that show one count toward one-way tables."""
MAX_LISTED_VIEWS = 200_000
BANDS = 5
FEWEST_CELLS, _MOST_CELLS, _CELLS_IN_ALL = 4, 16, 1_600


def cell_edges(
    inputs: Distribution, coordinate: int, kind: Kind = "linear", *, joint: bool = False
) -> Floats:
    """The inner edges of one feature's cells, in a one-way table or a ``joint`` two-way one."""
    if kind == "categorical":
        return np.arange(0.5, _highest_level(inputs, coordinate), dtype=np.float64)
    if kind == "banded":
        return inputs.quantile_edges(coordinate, BANDS)
    cells = min(max(_CELLS_IN_ALL // inputs.dimension, FEWEST_CELLS), _MOST_CELLS)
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

    Each pair that some rows show alone gets a two-way table, and other features a one-way table.
    """
    foci = set(shown)
    pairs = {focus for focus in foci if len(focus) == 2}
    if len(pairs) > MAX_PAIRS:
        pairs = set()
    singles = {(coordinate,) for focus in foci - pairs for coordinate in focus}
    return sorted(singles) + sorted(pairs)


def standard_queries(
    oracle: Oracle, kinds: Sequence[Kind], tolerance: float | None = None, *, pairs: bool = True
) -> list[CellQuery]:
    """Each published table at its own edges; otherwise the tables that the views call for."""
    views = list(itertools.islice(oracle.views, MAX_LISTED_VIEWS))
    several = len({view.source for view in views}) > 1
    published = dict.fromkeys(
        CellQuery(view.focus, view.edges, tolerance, source=view.source if several else None)
        for view in views
        if view.edges is not None
    )
    shown = [view.focus for view in views if view.edges is None]
    source = next((view.source for view in views if several and view.edges is None), None)
    if len(views) == MAX_LISTED_VIEWS:
        shown += [(c,) for c in range(len(kinds)) if oracle.can_see((c,))]

    @functools.cache
    def edges(coordinate: int, joint: bool) -> Floats:
        return cell_edges(oracle.inputs, coordinate, kinds[coordinate], joint=joint)

    def query(focus: tuple[int, ...]) -> CellQuery:
        return CellQuery(focus, [edges(c, len(focus) > 1) for c in focus], tolerance, source=source)

    foci = table_foci(shown)
    if foci and not (pairs and oracle.can_answer(query(foci[-1]))):  # Spent rows have no pairs.
        foci = sorted({(coordinate,) for focus in foci for coordinate in focus})
    queries = _without_recounts(list(published)) + list(map(query, foci))
    if not queries:
        raise UnanswerableQuery("No labelled row shows any feature, so there is nothing to fit.")
    if (cells := sum(query.partition.size for query in queries)) > MAX_CELLS:
        raise ValueError(
            f"These tables have {cells:,} cells in all, and the limit is {MAX_CELLS:,}. "
            "Merge narrow bands or rare levels, or leave out some features."
            + " Sources that are alike can be added up, too."
            * several
        )
    return queries


def _without_recounts(queries: list[CellQuery]) -> list[CellQuery]:
    """An oracle adds a finer table into a coarser one of the same focus, so ask only that one."""
    return [
        query
        for query in queries
        if not any(
            other is not query
            and (other.source, other.focus) == (query.source, query.focus)
            and query.partition.refines(other.partition)
            for other in queries
        )
    ]
