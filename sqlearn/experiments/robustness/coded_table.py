"""A user's table as a world, so that every noise model applies to it."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import attrs
import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from oracles import Atoms, Flips, NoiseModel, World
from oracles.arrays import Floats, Ints, Seed, one_hot
from sqlearn.data.features import LARGEST_VALUE, MOST_LEVELS
from sqlearn.data.frames import (
    as_series,
    declared_categories,
    frame_columns,
    is_frame,
    plain_column,
)
from sqlearn.data.names import as_number, distinct_values, value_key

_MOST_FITTED_ROWS = 20_000  # Margins need only a rough rule.
_MOST_INDICATORS = 50


@attrs.frozen(eq=False)
class Edit:
    """Changes to a column. Copying its own cells keeps its type, levels and spelling."""

    rows: Ints
    donors: Ints
    new_rows: Ints = np.zeros(0, dtype=np.int64)
    new_values: Floats = np.zeros(0)

    def applied(self, column: Any) -> Any:
        if (series := as_series(column)) is not None:
            return self.applied_to_series(series).to_native()
        given = column if isinstance(column, np.ndarray) else np.array(column, dtype=object)
        edited = given.copy()
        edited[self.rows], edited[self.new_rows] = given[self.donors], self.new_values
        return edited if isinstance(column, np.ndarray) else edited.tolist()

    def applied_to_series(self, series: nw.Series[Any]) -> nw.Series[Any]:
        sources = np.arange(len(series))
        sources[self.rows] = self.donors
        edited = series[sources]
        if len(self.new_rows):
            values = nw.new_series(series.name, self.new_values, backend=series.implementation)
            edited = edited.scatter(
                self.new_rows.tolist(),
                values.cast(series.dtype) if series.dtype.is_float() else values,
            )
        if (index := nw.maybe_get_index(series)) is not None:
            edited = nw.from_native(edited.to_native().set_axis(index), series_only=True)
        return edited


Edits: TypeAlias = dict[int, Edit]
"""By the place of each column that changes."""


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
    """Its code, if there is any gap."""
    median: float = 0.0
    is_boolean: bool = False
    """Noise sees its two levels, but a model sees 0 and 1."""

    @classmethod
    def of(cls, column: NDArray[Any], *, is_category: bool = False) -> "CodedColumn":
        if column.dtype.kind in "iuf" and not is_category:
            return cls._of_numbers(column.astype(np.float64), are_floats=column.dtype.kind == "f")
        values, rows = distinct_values(column)
        keys = [value_key(value) for value in values]
        if is_category or any(key and as_number(key) is None for key in keys):
            order = sorted(set(keys), key=lambda key: (key is None, as_number(key) or 0, key))
            places = {key: float(place) for place, key in enumerate(order)}
            codes, gap = np.array([places[key] for key in keys])[rows], places.get(None, np.nan)
            return cls(codes, len(order), gap=gap, is_boolean=column.dtype.kind == "b")
        numbers = np.array([as_number(key) for key in keys], dtype=np.float64)
        floats = any(key and isinstance(v, float) for key, v in zip(keys, values, strict=True))
        return cls._of_numbers(numbers[rows], are_floats=floats)

    @classmethod
    def _of_numbers(cls, numbers: Floats, *, are_floats: bool) -> "CodedColumn":
        present = np.abs(numbers) <= LARGEST_VALUE
        has_fractions = are_floats and bool((numbers[present] % 1).any())
        if present.all():
            return cls(numbers, has_fractions=has_fractions)
        gap = median = float(np.median(numbers[present])) if present.any() else 0.0
        while (numbers == gap).any():
            gap = np.nextafter(gap, np.inf)
        return cls(np.where(present, numbers, gap), 0, has_fractions, gap, median)

    def edit(self, rows: Ints, codes: Floats) -> Edit:
        """What gives these rows these codes, or the nearest that the column can take."""
        moved = codes != self.codes[rows]
        rows, codes = rows[moved], codes[moved]
        new = (codes != self.gap) & self.has_fractions
        others, donors = rows[~new], self._nearest_rows(codes[~new])
        copied = self.codes[donors] != self.codes[others]
        return Edit(others[copied], donors[copied], rows[new], codes[new])

    def numbers(self, edit: Edit | None, *, fill: bool) -> Floats:
        """For a model. Levels get indicators, but for the commonest, so that none is redundant."""
        codes = (edit.applied(self.codes) if edit else self.codes)[:, None]
        if self.is_boolean or not self.levels:
            return np.where(codes == self.gap, self.median if fill else np.nan, codes)
        by_share = np.argsort(-np.bincount(self.codes.astype(np.int64)), kind="stable")
        return np.asarray(
            codes == by_share[by_share != self.gap][1:][:_MOST_INDICATORS], np.float64
        )

    def _nearest_rows(self, codes: Floats) -> Ints:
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
        one_hot(np.rint(x[:, i]).clip(0, count - 1), count)
        for i, count in enumerate(levels)
        if 0 < count <= MOST_LEVELS
    ]
    return np.hstack([x[:, np.equal(levels, 0)], *indicators, np.zeros((len(x), 1))])


@attrs.frozen(eq=False, slots=False, repr=False)
class CodedTable:
    """A table that is coded once, as far as the noise needs, and corrupted many times."""

    X: Any
    y: Ints
    """Each row's place among the `classes`, or -1 if it has no label."""
    classes: NDArray[Any]

    @functools.cached_property
    def columns(self) -> list[CodedColumn]:
        if is_frame(self.X):
            categories, columns = declared_categories(self.X), frame_columns(self.X)
            return [CodedColumn.of(c, is_category=n in categories) for n, c in columns.items()]
        if (array := plain_column(self.X)).ndim != 2 or not array.size:
            raise ValueError(
                f"X is a {type(self.X).__name__}, but SQ learners and noise that depends on the "
                "inputs need a dense table of rows and columns. Convert it, or keep to classifiers "
                "and to noise that only looks at labels: uniform, class-conditional or pair."
            )
        return [CodedColumn.of(column) for column in array.T]

    @functools.cached_property
    def points(self) -> Floats:
        """The rows as a noise model sees them."""
        return np.column_stack([column.codes for column in self.columns])

    def world(self, rows: Ints) -> World:
        """These rows as the inputs, and a rule fitted to them as the target."""
        x, levels = self.points[rows], tuple(column.levels for column in self.columns)
        return World(Atoms(x), FittedRule(x, self.y[rows], len(self.classes), levels))

    def corrupted(self, model: NoiseModel, rows: Ints, rng: Seed) -> tuple[Edits, Ints]:
        """The changes to `X`, and all the labels. Only these ``rows`` change or shape the noise."""
        y = self.y.copy()
        if isinstance(model, Flips) and model.transition is not None:
            # It ignores the inputs, so they may be anything: documents, images or sparse rows.
            y[rows] = model.corrupt(
                np.zeros((len(rows), 1)), y[rows], self._classes_alone, rng=rng
            )[1]
            return {}, y
        x, y[rows] = model.corrupt(self.points[rows], y[rows], self.world(rows), rng=rng)
        moved = np.flatnonzero((x != self.points[rows]).any(axis=0)).tolist()
        return {i: self.columns[i].edit(rows, x[:, i]) for i in moved}, y

    @functools.cached_property
    def _classes_alone(self) -> World:
        y = np.arange(len(self.classes))
        return CodedTable(np.zeros((len(y), 1)), y, self.classes).world(y)
