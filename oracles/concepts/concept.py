"""What a target or a hypothesis must offer."""

from typing import Protocol, runtime_checkable

from oracles.arrays import Floats, Ints


@runtime_checkable
class Concept(Protocol):
    def predict(self, x: Floats, /) -> Ints:
        """The label, 0 or 1, of each row."""
        ...
