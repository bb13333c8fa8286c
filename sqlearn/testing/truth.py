"""What queries should come to, worked out from examples and without any oracle's code."""

import functools
import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from oracles import AnyQuery, CellQuery, Focus, Member, NoiseModel, Outer, Query, World
from oracles.arrays import Floats, Ints
from oracles.interface.concentration import hoeffding_deviation
from sqlearn.testing.overfitting import InChosenCells

ROWS = 2**16
_ROUNDING = 1e-13
_MOST_ENTRIES = 10**6  # That one case compares, over all of its runs.


@attrs.frozen(eq=False, slots=False)
class Mean:
    """A query's mean, each entry within ``error``. What flips do to it is found only if asked."""

    relabelled: Callable[[Ints], Floats]
    """The mean once each class has taken the label at its place."""
    classes: Ints
    error: Any

    @functools.cached_property
    def value(self) -> Floats:
        return self.relabelled(self.classes)

    @functools.cached_property
    def pull(self) -> Floats:
        """The change from flipping every label."""
        others = [self.relabelled(np.roll(self.classes, step)) for step in self.classes[1:]]
        return np.asarray(np.mean(others or [self.value], axis=0) - self.value)

    @functools.cached_property
    def pulls(self) -> Floats:
        """Its two parts: from flipping every true negative, and every other label."""
        negatives = self.relabelled(np.ones_like(self.classes)) - self.value
        return np.array([negatives, self.pull - negatives])

    def at(self, rates: tuple[float, float]) -> Floats:
        if rates[0] != rates[1]:
            return np.asarray(self.value + np.tensordot(rates, self.pulls, 1))
        return np.asarray(self.value + rates[0] * self.pull) if rates[0] else self.value


class Truth:
    """An exact sum over a finite support, and otherwise an average of fresh examples."""

    def __init__(
        self, world: World, noise: NoiseModel | None, delta: float, rng: np.random.Generator
    ) -> None:
        support, self._classes = world.inputs.support, np.arange(world.classes)
        if support is not None and noise is None:
            x, weights, self._error = support.points, support.weights, _ROUNDING
        else:
            x, weights = world.inputs.sample(ROWS, rng=rng), np.full(ROWS, 1 / ROWS)
            self._error = hoeffding_deviation(1, ROWS, delta / _MOST_ENTRIES)
        y = np.asarray(world.target.predict(x), dtype=np.int64)
        x, y = (x, y) if noise is None else noise.corrupt(x, y, world, rng=rng)
        order = np.argsort(x[:, 0])  # Most cells are the first coordinate's, and are found faster.
        self._x, self._y, self._weights = np.asfortranarray(x[order]), y[order], weights[order]
        self._known: dict[AnyQuery, Mean] = {}

    def of(self, query: AnyQuery) -> Mean:
        if query not in self._known:
            error = self._error * (query.bounds[1] - query.bounds[0])
            self._known[query] = Mean(self._relabelled(query), self._classes, error)
        return self._known[query]

    def _relabelled(self, query: AnyQuery) -> Callable[[Ints], Floats]:
        if isinstance(query, CellQuery):
            table = self._table(query.focus, query.edges)
            return lambda labels: table @ (labels[:, None] == self._classes)
        x, y, weights = self._x, self._y, self._weights
        if isinstance(query, Member) and isinstance(probe := query.family.function, InChosenCells):
            # It has an entry for each of many cells, so one point stands for all in its cell.
            table = self._table((0,), [probe.edges])
            cells, y = np.indices(table.shape).reshape(2, -1)
            x, weights = np.append(-np.inf, probe.edges)[cells, None], table.ravel()
        return lambda labels: _average(query, x, labels[y], weights)

    def _table(self, focus: Focus, edges: Any) -> Floats:
        shape = (*(len(row) + 1 for row in edges), len(self._classes))
        cells = [np.digitize(self._x[:, c], row) for c, row in zip(focus, edges, strict=True)]
        slots = np.ravel_multi_index((*cells, self._y), shape)
        return np.asarray(np.bincount(slots, self._weights, math.prod(shape)), float).reshape(shape)


def _average(query: AnyQuery, x: Floats, y: Ints, weights: Floats) -> Floats:
    assert not isinstance(query, CellQuery)
    every = tuple(range(x.shape[1]))
    if isinstance(query, Query):
        parts = [query.function(x[:, query.focus or every], y)]
    else:
        foci = query.foci or [(coordinate,) for coordinate in every]
        parts = [query.function(focus, x[:, focus], y) for focus in foci]
    return np.asarray(np.mean([_weighted(part, weights) for part in parts], axis=0))


def _weighted(values: Any, weights: Floats) -> Any:
    if isinstance(values, Outer):
        return (values.left.T * weights) @ values.right
    return np.tensordot(weights, np.asarray(values, dtype=float), 1)
