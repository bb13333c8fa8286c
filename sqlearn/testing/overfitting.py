"""Queries that are built to fit an oracle's rows. They expose one that uses those rows again."""

from typing import Any

import numpy as np

from oracles.arrays import Bools, Floats, Ints

NARROW_CELLS = 128


class InFullCells:
    """A plain query, made after the answers showed which narrow cells came out too full."""

    def __init__(self, edges: Floats, full: Bools) -> None:
        self.edges, self.full = edges, full

    def __call__(self, x: Floats, y: Ints) -> Any:
        return self.full[np.digitize(x[:, 0], self.edges)]

    def __repr__(self) -> str:
        return "<x lies in a cell that the last answer overstated; are rows being reused?>"


class InChosenCells:
    """A family: whether x lies in a cell that ``w`` marks, or with none marked, in each cell."""

    def __init__(self, edges: Floats) -> None:
        self.edges = edges

    def __call__(self, w: Floats, x: Floats, y: Ints) -> Any:
        cells = np.digitize(x[:, 0], self.edges)
        return w[cells] if w.any() else cells[:, None] == np.arange(len(w))

    def __repr__(self) -> str:
        return (
            "<x lies in a cell that w marks; are rows being reused without paying for the family?>"
        )


class AmongInputs:
    def __init__(self, values: Floats) -> None:
        self.values = values

    def __call__(self, x: Floats, y: Ints) -> Any:
        return np.isin(x[:, 0], self.values)

    def __repr__(self) -> str:
        return "<x is one of the points of oracle.inputs; do those rows also answer queries?>"
