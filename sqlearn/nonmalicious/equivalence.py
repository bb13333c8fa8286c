"""Equivalence queries: two learners that ask them, and two teachers that answer."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, whole_number
from sqlearn.geometry.separation import signed_table
from sqlearn.geometry.vaidya import Cut, Search, vaidya
from sqlearn.nonmalicious.examples import BLOCK_VALUES, ExampleSource, checked_draw

Teacher: TypeAlias = Callable[[Floats], Floats | None]
"""Accepts a normal with None, or gives a misclassified x, negated if its true label is 0."""
EquivalenceLearner: TypeAlias = Callable[[Teacher, int], Search]
"""Takes a teacher and the dimension."""


def vaidya_learner(
    teacher: Teacher,
    dimension: int,
    *,
    log_volume: float = -math.inf,
    max_queries: int | None = None,
) -> Search:
    """Query the volumetric centre of the normals that no counterexample has ruled out.

    Guarantee
        It gives up on volume only if the target's cell is smaller than ``exp(log_volume)``.

    Cost
        O(n log n + log(1 / v)) queries for a cell of volume v, whatever the margin.

    Source
        Long (1994), Lemma 2.
    """

    def separator(normal: Floats) -> Cut | None:
        counterexample = teacher(normal)
        return None if counterexample is None else Cut.through_origin(_unit(counterexample), normal)

    return vaidya(separator, dimension, log_volume=log_volume, max_queries=max_queries)


def perceptron(teacher: Teacher, dimension: int, *, max_queries: int = 100_000) -> Search:
    """Add each counterexample, at unit length, to the normal.

    Cost
        At most 1 + 1 / margin^2 queries of O(n) each, for the margin between unit vectors.
    """
    following = np.zeros(whole_number(dimension, "dimension"))
    for queries in range(1, whole_number(max_queries, "max_queries") + 1):
        normal = following
        counterexample = teacher(normal)
        if counterexample is None:
            return Search("found", normal, queries)
        following = normal + _unit(counterexample)
    return Search("iteration limit", normal, queries)


def table_teacher(X: ArrayLike, y: ArrayLike) -> Teacher:
    """Answers with the first misclassified row, and accepts a normal that has none."""
    x, signs = signed_table(X, y)
    labels = (signs > 0).astype(np.int64)

    def teacher(normal: Floats) -> Floats | None:
        row = _first_mistake(x, labels, normal)
        return None if row is None else _signed(x[row], labels[row])

    return teacher


class StreamTeacher:
    """Answers with the next mistake in a stream of examples.

    It accepts once it has shown ``length(mistakes)`` examples in all.
    """

    def __init__(self, source: ExampleSource, length: Callable[[int], int]) -> None:
        self._source, self._length = source, length
        self._x, self._labels = np.empty((0, source.dimension)), np.empty(0, dtype=np.int64)
        self.shown = 0
        self.mistakes = 0

    def __call__(self, normal: Floats) -> Floats | None:
        length = self._length(self.mistakes)
        # Mistakes get rarer; looking a few typical gaps ahead wastes little on either side.
        window = 64 + 4 * self.shown // (self.mistakes + 1)
        while self.shown < length:
            if not len(self._x):
                count = min(length - self.shown, 1 + BLOCK_VALUES // self._source.dimension)
                self._x, self._labels = checked_draw(self._source, count)
            x, labels = self._x[: min(window, length - self.shown)], self._labels
            row = _first_mistake(x, labels[: len(x)], normal)
            used = len(x) if row is None else row + 1
            self._x, self._labels = self._x[used:], labels[used:]
            self.shown += used
            if row is not None:
                self.mistakes += 1
                return _signed(x[row], labels[row])
        return None


def _first_mistake(x: Floats, labels: Ints, normal: Floats) -> int | None:
    wrong = (x @ normal >= 0) != labels
    row = int(wrong.argmax())
    return row if wrong[row] else None


def _signed(x: Floats, label: int) -> Floats:
    return x if label else -x


def _unit(counterexample: Floats) -> Floats:
    length = math.hypot(*counterexample.tolist())
    if not length:
        raise ValueError(
            "The origin is labelled 0, but every halfspace through it labels it 1. "
            "Wrap the source in Homogenised to learn a threshold as well."
        )
    return counterexample / length
