"""What a target or a hypothesis must offer."""

from typing import Protocol, runtime_checkable

from oracles.arrays import Floats, Ints, binary_labels


@runtime_checkable
class Concept(Protocol):
    def predict(self, x: Floats, /) -> Ints:
        """The label, 0 or 1, of each row."""
        ...


def predicted(concept: Concept, x: Floats) -> Ints:
    """Checked, since labels of -1 or in a column would otherwise compare as mistakes."""
    return binary_labels(concept.predict(x), f"{type(concept).__name__}'s prediction")
