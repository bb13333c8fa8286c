"""Noisy copies of a user's table."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import attrs
import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from oracles import NOISE_FAMILIES, Flips, NoiseModel, World
from oracles.arrays import MAX_CLASSES, Bools, Floats, Ints, Seed
from sqlearn.data.frames import (
    as_series,
    declared_categories,
    frame_columns,
    is_frame,
    plain_column,
)
from sqlearn.data.labels import Label, code_labels, find_classes
from sqlearn.data.names import distinct_values
from sqlearn.experiments.names import suggestion
from sqlearn.experiments.robustness.coded_table import CodedColumn, table_world

_FEW_CLASSES = 20


class Corrupted(NamedTuple):
    X: Any
    y: Any
    changed: Bools
    """For each row, whether its label or any of its cells differs from the one given."""


def corrupt(
    X: Any,
    y: Any,
    noise: str | NoiseModel | Callable[[float], NoiseModel] = "uniform",
    rate: float | None = None,
    rng: Seed = None,
) -> Corrupted:
    """Noisy copies of ``X`` and ``y``, in the same kinds of container, and which rows changed.

    ``noise`` is a family of `oracles.NOISE_FAMILIES` with a ``rate``, or a model without one. Each
    row is corrupted independently, and a row without a label is left alone.

    A model sees the classes in sorted order, but with a word such as "no" or "normal" first and
    "yes" or "case" last. It sees a coordinate for each column: a number as it is, a gap as the
    median, and a level as its place in alphabetical order. Margins come from a logistic regression
    on these rows. A column of levels or whole numbers takes only values that it already holds.
    """
    return NoisyTable(X, y).corrupted(noise_model(noise, rate), rng=rng)


def noise_model(noise: Any, rate: float | None) -> NoiseModel:
    """The model itself, or the family's usual one at this rate."""
    if isinstance(noise, NoiseModel):
        if rate is not None:
            raise ValueError(f"{noise!r} has its own rate; leave out rate={rate!r}.")
        return noise
    family = NOISE_FAMILIES.get(noise) if isinstance(noise, str) else noise
    if not callable(family):
        raise ValueError(
            f"noise={noise!r} is no noise model, nor the name of one. "
            + suggestion(str(noise), NOISE_FAMILIES)
        )
    if rate is None:
        raise ValueError(f"noise={noise!r} needs a rate, such as rate=0.2.")
    if not isinstance(model := family(rate), NoiseModel):
        raise ValueError(f"noise={noise!r} gave {model!r}, which is not a noise model.")
    return model


@attrs.frozen(eq=False, slots=False, repr=False)
class NoisyTable:
    """A table that is coded once, as far as the noise needs, and corrupted many times."""

    X: Any
    y: Any

    def __attrs_post_init__(self) -> None:
        if (rows := _row_count(self.X)) != len(self.labels):
            raise ValueError(
                f"X has {rows:,} rows, but y has {len(self.labels):,} labels; give one for each."
            )

    @functools.cached_property
    def classes(self) -> tuple[Label, ...]:
        values, rows = self._spellings
        classes = find_classes(values, np.bincount(rows))
        if len(classes) > np.clip(len(rows) // 2, _FEW_CLASSES, MAX_CLASSES):
            raise ValueError(
                f"y holds {len(classes):,} different labels in {len(rows):,} rows, which is too "
                f"many: the limit is half of the rows, or {MAX_CLASSES:,}. If it is a measurement, "
                "cut it into classes."
            )
        return classes

    @functools.cached_property
    def labels(self) -> Ints:
        """Each row's place among the `classes`, or -1 if it has no label."""
        values, rows = self._spellings
        return np.nan_to_num(code_labels(self.classes, values), nan=-1).astype(np.int64)[rows]

    @functools.cached_property
    def points(self) -> Floats:
        """The rows as a noise model sees them."""
        return np.column_stack([column.codes for column in self._columns])

    @functools.cached_property
    def world(self) -> World:
        """That of all the labelled rows."""
        return self._world(self.labels >= 0)

    def corrupted(self, model: NoiseModel, *, rng: Seed, rows: Ints | None = None) -> Corrupted:
        """The whole table, with noise in these ``rows`` only, and margins from them alone."""
        chosen = np.flatnonzero(self.labels >= 0) if rows is None else rows[self.labels[rows] >= 0]
        y, changed = self.labels[chosen], np.zeros(len(self.labels), dtype=bool)
        if isinstance(model, Flips) and model.transition is not None:
            # It ignores the inputs, so they may be anything: documents, images or sparse rows.
            x = np.zeros((len(y), 1))
            world = table_world(x, y, len(self.classes), (0,))
        else:
            x, world = self.points[chosen], self.world if rows is None else self._world(chosen)
        seen_x, seen_y = model.corrupt(x.copy(), y.copy(), world, rng=rng)
        edits = {
            int(i): _edit(self._columns[i], chosen, seen_x[:, i])
            for i in np.flatnonzero((seen_x != x).any(axis=0))
        }
        flipped = seen_y != y
        relabelled = _Edit(chosen[flipped], self._class_rows[seen_y[flipped]])
        for edit in (relabelled, *edits.values()):
            changed[edit.rows] = changed[edit.new_rows] = True
        return Corrupted(_edited_table(self.X, edits), relabelled.applied(self.y), changed)

    def _world(self, rows: NDArray[Any]) -> World:
        levels = tuple(column.levels for column in self._columns)
        return table_world(self.points[rows], self.labels[rows], len(self.classes), levels)

    @functools.cached_property
    def _spellings(self) -> tuple[list[Any], Ints]:
        """The distinct labels as they were given, and each row's place among them."""
        if (given := plain_column(self.y)).ndim != 1:
            raise ValueError(f"y has shape {given.shape}, but must be one label for each row.")
        return distinct_values(given)

    @functools.cached_property
    def _class_rows(self) -> Ints:
        """For each class, a row that has its commonest spelling."""
        values, spelling = self._spellings
        holders = np.zeros(len(values), dtype=np.int64)
        holders[spelling] = np.arange(len(spelling))
        order = holders[np.lexsort([-np.bincount(spelling), self.labels[holders]])]
        return order[np.searchsorted(self.labels[order], np.arange(len(self.classes)))]

    @functools.cached_property
    def _columns(self) -> list[CodedColumn]:
        if is_frame(self.X):
            categories, columns = declared_categories(self.X), frame_columns(self.X)
            return [CodedColumn.of(c, is_category=n in categories) for n, c in columns.items()]
        if (array := plain_column(self.X)).ndim != 2 or not array.size:
            raise ValueError(
                f"This noise depends on the inputs, but X is a {type(self.X).__name__} that is no "
                "dense table of rows and columns. Convert it, or choose noise that only looks at "
                "labels: uniform, class-conditional or pair."
            )
        return [CodedColumn.of(column) for column in array.T]


def _row_count(table: Any) -> int:
    if shape := getattr(table, "shape", None):
        return int(shape[0])
    if is_frame(table):
        return len(next(iter(frame_columns(table).values())))
    if not isinstance(table, list | tuple):
        raise ValueError(f"X={table!r} must be an array, a frame or a list of rows.")
    return len(table)


@attrs.frozen(eq=False)
class _Edit:
    """Changes to a column. Copying its own cells keeps its type, levels and spelling."""

    rows: Ints
    donors: Ints
    new_rows: Ints = np.zeros(0, dtype=np.int64)
    new_values: Floats = np.zeros(0)

    def applied(self, column: Any) -> Any:
        if (series := as_series(column)) is not None:
            return self._applied_to_series(series).to_native()
        given = column if isinstance(column, np.ndarray) else np.array(column, dtype=object)
        edited = given.copy()
        edited[self.rows], edited[self.new_rows] = given[self.donors], self.new_values
        return edited if isinstance(column, np.ndarray) else edited.tolist()

    def _applied_to_series(self, series: nw.Series[Any]) -> nw.Series[Any]:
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


def _edit(column: CodedColumn, rows: Ints, codes: Floats) -> _Edit:
    moved = codes != column.codes[rows]
    rows, codes = rows[moved], codes[moved]
    new = (codes != column.gap) & column.has_fractions
    others, donors = rows[~new], column.nearest_rows(codes[~new])
    copied = column.codes[donors] != column.codes[others]
    return _Edit(others[copied], donors[copied], rows[new], codes[new])


def _edited_table(table: Any, edits: Mapping[int, _Edit]) -> Any:
    if isinstance(frame := nw.from_native(table, pass_through=True), nw.DataFrame):
        columns = [(frame.get_column(frame.columns[i]), edit) for i, edit in edits.items()]
        edited = [edit._applied_to_series(column) for column, edit in columns]
        return frame.clone().with_columns(*edited).to_native()
    copied = copy.deepcopy(table)
    if not edits:
        return copied
    if isinstance(table, Mapping):
        names = list(table)
        return {**copied, **{names[i]: edit.applied(table[names[i]]) for i, edit in edits.items()}}
    array = copied if isinstance(table, np.ndarray) else np.array(table, dtype=object)
    for i, edit in edits.items():
        array[:, i] = edit.applied(array[:, i])
    return array if isinstance(table, np.ndarray) else array.tolist()
