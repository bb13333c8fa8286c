"""A user's table as a world, so that every noise model applies to it."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from oracles import Atoms, World
from oracles.arrays import Floats, Ints
from sqlearn.data.features import LARGEST_VALUE, MOST_LEVELS
from sqlearn.data.names import as_number, distinct_values, value_key

_MOST_FITTED_ROWS = 20_000  # Margins need only a rough rule.


@attrs.frozen(eq=False)
class CodedColumn:
    """A number for each cell: its own value, or its level's place in alphabetical order.

    A gap has a code too: a level of its own, or among numbers, one beside the median that no cell
    holds. So a code tells which cell it came from, and noise that moves values moves gaps.
    """

    codes: Floats
    levels: int = 0
    has_fractions: bool = False
    """Only such a column can take any number. Others keep to the values that they hold."""
    gap: float = np.nan
    """Its code, among numbers."""

    @classmethod
    def of(cls, column: NDArray[Any], *, is_category: bool = False) -> "CodedColumn":
        if column.dtype.kind in "iuf" and not is_category:
            return cls._of_numbers(column.astype(np.float64), are_floats=column.dtype.kind == "f")
        values, rows = distinct_values(column)
        keys = [value_key(value) for value in values]
        if is_category or any(key and as_number(key) is None for key in keys):
            order = sorted(set(keys), key=lambda key: (key is None, as_number(key) or 0, key))
            places = {key: float(place) for place, key in enumerate(order)}
            return cls(np.array([places[key] for key in keys])[rows], len(order))
        numbers = np.array([as_number(key) for key in keys], dtype=np.float64)
        floats = any(key and isinstance(v, float) for key, v in zip(keys, values, strict=True))
        return cls._of_numbers(numbers[rows], are_floats=floats)

    @classmethod
    def _of_numbers(cls, numbers: Floats, *, are_floats: bool) -> "CodedColumn":
        present = np.abs(numbers) <= LARGEST_VALUE
        has_fractions = are_floats and bool((numbers[present] % 1).any())
        stand_in = np.nan
        if not present.all():
            stand_in = float(np.median(numbers[present])) if present.any() else 0.0
            while (numbers == stand_in).any():
                stand_in = np.nextafter(stand_in, np.inf)
            numbers = np.where(present, numbers, stand_in)
        return cls(numbers, has_fractions=has_fractions, gap=stand_in)

    def nearest_rows(self, codes: Floats) -> Ints:
        """For each code, a row that holds it, or else the nearest one."""
        if not len(codes):  # Spares the sorting.
            return np.zeros(0, dtype=np.int64)
        held, rows = np.unique(self.codes, return_index=True)
        above = np.minimum(np.searchsorted(held, codes), len(held) - 1)
        below = np.maximum(above - 1, 0)
        return rows[np.where(codes - held[below] < held[above] - codes, below, above)]


@attrs.frozen(eq=False, slots=False, repr=False)
class FittedRule:
    """Stands in for a table's target: a logistic regression, fitted when it is first needed."""

    x: Floats
    y: Ints
    classes: int
    levels: tuple[int, ...]

    def scores(self, x: Floats) -> Floats:
        scores = np.full((len(x), self.classes), -LARGEST_VALUE)
        seen, fitted = self._fitted
        found = fitted(x)
        scores[:, seen] = found if found.ndim == 2 else np.outer(found, [0, 1])
        return scores

    def predict(self, x: Floats) -> Ints:
        return np.asarray(self.scores(x).argmax(axis=1))

    @functools.cached_property
    def _fitted(self) -> tuple[Ints, Callable[[Floats], Floats]]:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer, StandardScaler

        rows = np.arange(len(self.y))
        if len(rows) > _MOST_FITTED_ROWS:
            drawn = np.random.default_rng(0).choice(rows, _MOST_FITTED_ROWS, replace=False)
            rows = np.union1d(drawn, np.unique(self.y, return_index=True)[1])
        design = FunctionTransformer(functools.partial(_design, self.levels))
        rule = make_pipeline(design, StandardScaler(), LogisticRegression())
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            rule.fit(self.x[rows], self.y[rows])
        return rule.classes_, rule.decision_function


def _design(levels: tuple[int, ...], x: Floats) -> Floats:
    """Numbers, and an indicator of each level. Identifiers and free text are left out."""
    indicators = [
        np.rint(x[:, [i]]).clip(0, count - 1) == np.arange(count)
        for i, count in enumerate(levels)
        if 0 < count <= MOST_LEVELS
    ]
    return np.hstack([x[:, np.equal(levels, 0)], *indicators, np.zeros((len(x), 1))])


def table_world(x: Floats, y: Ints, classes: int, levels: tuple[int, ...]) -> World:
    """The coded rows as the inputs, and a rule fitted to them as the target."""
    return World(Atoms(x), FittedRule(x, y, classes, levels))
