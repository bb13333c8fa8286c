"""Long's halfspaces, targets and sources of labelled examples."""

from typing import Protocol

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import (
    Floats,
    Ints,
    Seed,
    array_field,
    class_labels,
    frozen_floats,
    whole_number,
)
from oracles.concepts import Concept, Halfspace

BLOCK_VALUES = 2**20
"""Examples are drawn in blocks of at most about this many numbers."""


@attrs.frozen
class OriginHalfspace:
    """Label 1 where ``normal @ x >= 0``. Unlike ``Halfspace``, it includes its boundary."""

    normal: Floats = array_field("normal", ndim=1)

    def predict(self, x: ArrayLike) -> Ints:
        return (Halfspace(self.normal).margin(x) >= 0).astype(np.int64)

    def general(self) -> Halfspace:
        """The halfspace of x that this is of (x, -1): the way back from ``Homogenised``."""
        return Halfspace(self.normal[:-1], np.nextafter(self.normal[-1], -np.inf))


def random_target(dimension: int, *, rng: Seed = None) -> OriginHalfspace:
    """A halfspace whose normal is uniform in the unit ball, as the nonmalicious model assumes."""
    generator = np.random.default_rng(rng)
    direction = generator.standard_normal(whole_number(dimension, "dimension"))
    radius = generator.random() ** (1 / dimension)
    return OriginHalfspace(direction * radius / np.linalg.norm(direction))


class ExampleSource(Protocol):
    """All that a learner sees of the distribution and the target."""

    @property
    def dimension(self) -> int: ...

    def draw(self, count: int, /) -> tuple[Floats, Ints]:
        """``count`` fresh, independent rows, and their labels, 0 or 1."""
        ...


class Sampler(Protocol):
    """Any distribution of ``oracles`` is one."""

    @property
    def dimension(self) -> int: ...

    def sample(self, size: int, /, *, rng: np.random.Generator) -> Floats: ...


class SampledExamples:
    """Points from ``inputs``, labelled by ``target``. ``drawn`` counts them."""

    def __init__(self, inputs: Sampler, target: Concept, *, rng: Seed = None) -> None:
        self._inputs, self._target = inputs, target
        self._rng = np.random.default_rng(rng)
        self.dimension = inputs.dimension
        self.drawn = 0

    def draw(self, count: int) -> tuple[Floats, Ints]:
        x = self._inputs.sample(count, rng=self._rng)
        self.drawn += count
        return x, self._target.predict(x)


@attrs.frozen
class Homogenised:
    """Maps x to (x, -1), so that ``weights @ x >= threshold`` passes through the origin."""

    source: ExampleSource

    @property
    def dimension(self) -> int:
        return self.source.dimension + 1

    def draw(self, count: int) -> tuple[Floats, Ints]:
        x, labels = self.source.draw(count)
        return np.column_stack([x, np.full(len(x), -1.0)]), labels


def checked_draw(source: ExampleSource, count: int) -> tuple[Floats, Ints]:
    """A NaN would count as a right answer, and a short block as a long one, so refuse both."""
    x, labels = source.draw(count)
    x, labels = (
        frozen_floats(x, "A block of examples", ndim=2),
        class_labels(labels, name="A block"),
    )
    if x.shape != (count, source.dimension) or len(labels) != count:
        raise ValueError(
            f"Asked for {count:,} examples of dimension {source.dimension}, the source gave "
            f"rows of shape {x.shape} and {len(labels):,} labels."
        )
    return x, labels
