"""Targets with more than two classes, or with no label at all."""

from typing import ClassVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import MAX_CLASSES, Floats, Ints, array_field, whole_number
from oracles.concepts.columns import complete_rows


@attrs.frozen
class LinearClassifier:
    """The class with the highest ``weights @ x + intercepts``; a tie goes to the lowest."""

    weights: Floats = array_field("weights", ndim=2)
    """A row for each class."""
    intercepts: Floats = array_field(
        "intercepts",
        ndim=1,
        default=attrs.Factory(lambda self: np.zeros(len(self.weights)), takes_self=True),
    )

    def __attrs_post_init__(self) -> None:
        whole_number(self.classes, "The number of rows of weights", least=2, most=MAX_CLASSES)
        if len(self.intercepts) != self.classes:
            raise ValueError(
                f"There are {len(self.intercepts)} intercepts for {self.classes} rows of weights; "
                "give one of each for every class."
            )

    @property
    def classes(self) -> int:
        return len(self.weights)

    @property
    def dimension(self) -> int:
        return int(self.weights.shape[1])

    def scores(self, x: ArrayLike) -> Floats:
        return complete_rows(x, self.dimension) @ self.weights.T + self.intercepts

    def predict(self, x: ArrayLike) -> Ints:
        return np.asarray(self.scores(x).argmax(axis=1), dtype=np.int64)


@attrs.frozen
class Unlabelled:
    """The target of a problem with no label, such as clustering: every ``y`` is 0."""

    classes: ClassVar[int] = 1

    def predict(self, x: ArrayLike) -> Ints:
        return np.zeros(np.shape(x)[0], dtype=np.int64)


UNLABELLED = Unlabelled()
