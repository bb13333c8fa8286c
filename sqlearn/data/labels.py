"""The user's label values, and their coding as 0, 1 and so on."""

from collections.abc import Sequence
from typing import TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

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
_MORE_CLASSES = (
    " To fit them all from whole rows, give --noise unknown and no reference (RobustClassifier "
    "in Python)."
)


@attrs.frozen
class Labels:
    negative: Label = 0
    positive: Label = 1

    def __attrs_post_init__(self) -> None:
        if len({value_key(self.negative), value_key(self.positive), None}) < 3:
            raise ValueError(
                f"The labels {self.negative!r} and {self.positive!r} must be two different values."
            )

    @classmethod
    def of(cls, classes: Sequence[Label]) -> "Labels":
        """For a front that takes two classes only."""
        if len(classes) > 2:
            measured = is_continuous(classes)
            raise ValueError(
                f"Only binary classification is supported. The labels hold {len(classes):,} "
                f"{'continuous values' if measured else 'classes'}: {listed(classes)}. "
                "Merge them into two, and leave unknown labels empty."
                + _MORE_CLASSES
                * (not measured)
            )
        return cls(*classes)

    @property
    def classes(self) -> tuple[Label, Label]:
        return self.negative, self.positive


def is_continuous(classes: Sequence[Label]) -> bool:
    return any((as_number(label) or 0) % 1 for label in classes)


def code_labels(classes: Sequence[Label], column: ArrayLike) -> Floats:
    """Each label's position among the classes, or NaN where it is missing."""
    codes, strays = code_values(column, classes)
    if strays:
        raise ValueError(
            f"Found the label {listed(strays)}, but the {'two ' * (len(classes) == 2)}classes are "
            f"{listed(classes[:-1])} and {classes[-1]!r}. Correct it, or leave it empty if it is "
            "unknown."
        )
    return codes


def find_classes(
    values: ArrayLike, counts: ArrayLike | None = None, *, positive: object = None
) -> tuple[Label, ...]:
    """Two or more, each in its commonest spelling, with the positive one last.

    ``values`` is a column, or its distinct values with their ``counts``.
    """
    distinct, rows = distinct_values(values)
    weights = None if counts is None else np.asarray(counts, dtype=np.float64)
    found = spellings(distinct, np.bincount(rows, weights))
    keys, chosen = sorted(found, key=_positive_last), value_key(positive)
    classes = tuple(found[key][0] for key in sorted(keys, key=lambda key: key == chosen))
    if not classes:
        raise ValueError("Every label is missing. Fitting needs labelled rows of two classes.")
    if np.inf in classes or -np.inf in classes:
        raise ValueError("A label is infinite. Labels must be text, or finite numbers.")
    if len(classes) == 1:
        raise ValueError(
            f"The labels hold one class only, {classes[0]!r}. Fitting needs rows of two classes."
        )
    if positive is not None and chosen not in found:
        raise ValueError(
            f"The positive label {positive!r} does not occur; choose one of {listed(classes)}."
        )
    return classes


def _positive_last(key: str) -> tuple[int, float, str]:
    return (key in POSITIVE_WORDS) - (key in NEGATIVE_WORDS), as_number(key) or 0.0, key
