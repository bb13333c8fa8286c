"""The user's two label values, and their coding as 0 and 1."""

from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from oracles.arrays import Floats
from sqlearn.data.names import (
    as_number,
    code_values,
    distinct_values,
    listed,
    spellings,
    value_key,
)

Label: TypeAlias = str | bool | int | float

# Words that say which label is the event. Without one, the greater value is positive.
POSITIVE_WORDS = {"yes", "y", "true", "positive", "pos", "+", "case", "cases", "present"}
NEGATIVE_WORDS = {"no", "n", "false", "negative", "neg", "-", "control", "controls", "absent"}
NEGATIVE_WORDS |= {"healthy", "well", "normal"}


@attrs.frozen
class Labels:
    negative: Label = 0
    positive: Label = 1

    def __attrs_post_init__(self) -> None:
        if len({value_key(self.negative), value_key(self.positive), None}) < 3:
            raise ValueError(
                f"The labels {self.negative!r} and {self.positive!r} must be two different values."
            )

    def code(self, column: ArrayLike) -> Floats:
        """1 for the positive label, 0 for the negative one, NaN where the label is missing."""
        codes, strays = code_values(column, [self.negative, self.positive])
        if strays:
            raise ValueError(
                f"Found the label {listed(strays)}, but the two classes are {self.negative!r} "
                f"and {self.positive!r}. Correct it, or leave it empty if it is unknown."
            )
        return codes

    def decode(self, is_positive: ArrayLike) -> NDArray[Any]:
        return np.array([self.negative, self.positive])[np.asarray(is_positive, dtype=np.intp)]


def find_labels(
    values: ArrayLike, counts: ArrayLike | None = None, *, positive: object = None
) -> Labels:
    """The two classes among ``values``, each in its commonest spelling.

    ``values`` is a column, or its distinct values with their ``counts``.
    """
    distinct, rows = distinct_values(values)
    weights = None if counts is None else np.asarray(counts, dtype=np.float64)
    classes = {
        key: spelling
        for key, (spelling, _) in spellings(distinct, np.bincount(rows, weights)).items()
    }
    _require_two(list(classes.values()))
    if positive is None:
        return Labels(*(classes[key] for key in sorted(classes, key=_positive_last)))
    chosen = value_key(positive)
    if chosen not in classes:
        raise ValueError(
            f"The positive label {positive!r} does not occur; choose one of "
            f"{listed(classes.values())}."
        )
    return Labels(*(classes[key] for key in sorted(classes, key=lambda key: key == chosen)))


def _positive_last(key: str) -> tuple[int, float, str]:
    return (key in POSITIVE_WORDS) - (key in NEGATIVE_WORDS), as_number(key) or 0.0, key


def _require_two(classes: list[Label]) -> None:
    if not classes:
        raise ValueError("Every label is missing. Fitting needs labelled rows of two classes.")
    if np.inf in classes or -np.inf in classes:
        raise ValueError("A label is infinite. Labels must be text, or finite numbers.")
    if len(classes) == 1:
        raise ValueError(
            f"The labels hold one class only, {classes[0]!r}. Fitting needs rows of two classes."
        )
    if len(classes) > 2:
        measured = any((as_number(label) or 0) % 1 for label in classes)
        raise ValueError(
            f"Only binary classification is supported. The labels hold {len(classes):,} "
            f"{'continuous values' if measured else 'classes'}: {listed(classes)}. "
            "Merge them into two, and leave unknown labels empty."
        )
