"""What queries should come to, worked out from examples and without any oracle's code."""

from typing import Any

import attrs
import numpy as np

from oracles import AnyQuery, CellQuery, NoiseModel, Query, World
from oracles.arrays import Floats, Ints
from oracles.interface.concentration import hoeffding_deviation

ROWS = 2**16
_ROUNDING = 1e-13
_MOST_ENTRIES = 10**6  # That one case compares, over all of its runs.


@attrs.frozen(eq=False)
class Mean:
    """A query's mean, and its mean with every label flipped, each entry within ``error``."""

    value: Floats
    flipped: Floats
    error: Any
    positive: Floats
    """With every label 1. It is worked out only for flips by class."""

    @property
    def pulls(self) -> Floats:
        """The changes from flipping every true negative, and every other label."""
        return np.array([self.positive - self.value, self.flipped - self.positive])

    def at(self, rates: tuple[float, float]) -> Floats:
        return np.asarray(self.value + np.tensordot(rates, self.pulls, 1))


class Truth:
    """An exact sum over a finite support, and otherwise an average of fresh examples."""

    def __init__(
        self,
        world: World,
        noise: NoiseModel | None,
        delta: float,
        rng: np.random.Generator,
        *,
        by_class: bool = False,
    ) -> None:
        self._by_class = by_class
        support, self._classes = world.inputs.support, world.classes
        if support is not None and noise is None:
            x, self._weights, self._error = support.points, support.weights, _ROUNDING
        else:
            x, self._weights = world.inputs.sample(ROWS, rng=rng), np.full(ROWS, 1 / ROWS)
            self._error = hoeffding_deviation(1, ROWS, delta / _MOST_ENTRIES)
        y = np.asarray(world.target.predict(x), dtype=np.int64)
        self._x, self._y = (x, y) if noise is None else noise.corrupt(x, y, world, rng=rng)
        self._known: dict[AnyQuery, Mean] = {}

    def of(self, query: AnyQuery) -> Mean:
        if query not in self._known:
            self._known[query] = self._mean(query)
        return self._known[query]

    def _mean(self, query: AnyQuery) -> Mean:
        if isinstance(query, CellQuery):
            table = np.zeros((*(len(row) + 1 for row in query.edges), self._classes))
            cells = [
                np.digitize(self._x[:, c], e) for c, e in zip(query.focus, query.edges, strict=True)
            ]
            np.add.at(table, (*cells, self._y), self._weights)
            means = np.array([np.roll(table, step, axis=-1) for step in range(self._classes)])
            positive = table.sum(axis=-1, keepdims=True) * (np.arange(self._classes) == 1)
        else:
            labels = ((self._y + step) % self._classes for step in range(self._classes))
            means = np.array([self._average(query, y) for y in labels])
            positive = self._average(query, np.ones_like(self._y)) if self._by_class else means[0]
        low, high = query.bounds
        flipped = means[1:].sum(axis=0) / max(self._classes - 1, 1)
        return Mean(np.asarray(means[0]), flipped, self._error * (high - low), positive)

    def _average(self, query: AnyQuery, y: Ints) -> Floats:
        assert not isinstance(query, CellQuery)
        every = tuple(range(self._x.shape[1]))
        if isinstance(query, Query):
            parts = [query.function(self._x[:, query.focus or every], y)]
        else:
            foci = query.foci or [(coordinate,) for coordinate in every]
            parts = [query.function(focus, self._x[:, focus], y) for focus in foci]
        means = [np.tensordot(self._weights, np.asarray(p, dtype=float), 1) for p in parts]
        return np.asarray(np.mean(means, axis=0))
