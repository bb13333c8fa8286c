"""Rules on bits. A coordinate counts as 1 from one half upward, and as 0 below."""

from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Bools, Ints, sorted_coordinates, whole_number
from oracles.concepts.columns import complete_columns

BIT_EDGE = 0.5


def _bits(x: ArrayLike, coordinates: Iterable[int]) -> Bools:
    return complete_columns(x, list(coordinates)) >= BIT_EDGE


def _bit(value: Any) -> int:
    if value not in (0, 1):
        raise ValueError(f"{value!r} must be 0 or 1, as every bit and label is.")
    return int(value)


def _rules(rules: Iterable[Iterable[int]]) -> tuple[tuple[int, int, int], ...]:
    listed = [tuple(rule) if isinstance(rule, Iterable) else (rule,) for rule in rules]
    for rule in listed:
        if len(rule) != 3:
            raise ValueError(f"The rule {rule} must be (coordinate, bit, label).")
    return tuple((whole_number(c, "coordinate", least=0), _bit(b), _bit(y)) for c, b, y in listed)


@attrs.frozen
class Conjunction:
    """Label 1 where every coordinate in ``ones`` is 1, and every one in ``zeros`` is 0."""

    ones: tuple[int, ...] = attrs.field(default=(), converter=sorted_coordinates)
    zeros: tuple[int, ...] = attrs.field(default=(), converter=sorted_coordinates)

    @property
    def coordinates(self) -> tuple[int, ...]:
        return self.ones + self.zeros

    def predict(self, x: ArrayLike) -> Ints:
        holds = _bits(x, self.ones).all(axis=1) & ~_bits(x, self.zeros).any(axis=1)
        return np.asarray(holds, dtype=np.int64)


@attrs.frozen
class DecisionList:
    """The label of the first ``(coordinate, bit, label)`` that matches, or else ``default``."""

    rules: tuple[tuple[int, int, int], ...] = attrs.field(converter=_rules)
    default: int = attrs.field(default=0, converter=_bit)

    @property
    def coordinates(self) -> tuple[int, ...]:
        return tuple(coordinate for coordinate, _, _ in self.rules)

    def predict(self, x: ArrayLike) -> Ints:
        bits = _bits(x, self.coordinates)
        labels = np.full(len(bits), self.default)
        for column, (_, bit, label) in zip(bits.T[::-1], self.rules[::-1], strict=True):
            labels[column == bit] = label
        return labels


@attrs.frozen
class Parity:
    """Label 1 where an odd number of ``coordinates`` are 1."""

    coordinates: tuple[int, ...] = attrs.field(converter=sorted_coordinates)

    def predict(self, x: ArrayLike) -> Ints:
        return np.asarray(_bits(x, self.coordinates).sum(axis=1) % 2, dtype=np.int64)
