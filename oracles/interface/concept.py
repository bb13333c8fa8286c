"""What a target or a hypothesis must offer."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Floats, Ints, class_labels

MAX_LABELS = 10**8


@runtime_checkable
class Concept(Protocol):
    def predict(self, x: Floats, /) -> Ints:
        """The label of each row: 0 or 1, or below ``classes`` if it has that attribute."""
        ...


def classes_of(concept: Concept) -> int:
    return int(getattr(concept, "classes", 2))


def predicted(concept: Concept, x: Floats, classes: int | None = None) -> Ints:
    """Checked, since labels of -1 or in a column would otherwise compare as mistakes."""
    name = f"{type(concept).__name__}'s prediction"
    return class_labels(concept.predict(x), classes or classes_of(concept), name)


def label_table(concepts: Sequence[Concept], x: Floats) -> NDArray[np.int16]:
    """The labels of a whole class, with a row for each concept."""
    if not concepts or not all(isinstance(concept, Concept) for concept in concepts):
        raise ValueError("concepts must list at least one concept, each with a predict method.")
    if len(concepts) * len(x) > MAX_LABELS:
        raise ValueError(
            f"{len(concepts):,} concepts on {len(x):,} points are over the limit of "
            f"{MAX_LABELS:,} labels. Use fewer concepts, or inputs with a smaller support."
        )
    return np.array([predicted(concept, x).astype(np.int16) for concept in concepts])
