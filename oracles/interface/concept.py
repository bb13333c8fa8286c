"""What a target or a hypothesis must offer."""

from typing import Protocol, runtime_checkable

from oracles.arrays import Floats, Ints, class_labels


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
