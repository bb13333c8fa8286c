"""Noisy copies of a user's table."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from oracles import NoiseModel
from oracles.arrays import MAX_CLASSES, Bools, Ints, Seed
from sqlearn.data.frames import frame_columns, is_frame, plain_column
from sqlearn.data.labels import Label, code_labels, find_classes
from sqlearn.data.names import distinct_values
from sqlearn.experiments.robustness.coded_table import CodedTable, Edit, Edits
from sqlearn.experiments.robustness.noises import noise_model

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
    model, labels = noise_model(noise, rate), CodedLabels.of(X, y)
    table = CodedTable(X, labels.codes, np.array(labels.classes))
    edits, seen = table.corrupted(model, np.flatnonzero(table.y >= 0), rng)
    changed = seen != table.y
    relabelled = Edit(np.flatnonzero(changed), labels.examples[seen[changed]])
    for edit in edits.values():
        changed[edit.rows] = changed[edit.new_rows] = True
    return Corrupted(edited_table(X, edits), relabelled.applied(y), changed)


class CodedLabels(NamedTuple):
    classes: tuple[Label, ...]
    codes: Ints
    """Each row's place among the classes, or -1 if it has no label."""
    examples: Ints
    """For each class, a row that has its commonest spelling."""

    @classmethod
    def of(cls, X: Any, y: Any) -> "CodedLabels":
        if (given := plain_column(y)).ndim != 1:
            raise ValueError(f"y has shape {given.shape}, but must be one label for each row.")
        if (rows := _row_count(X)) != len(given):
            raise ValueError(
                f"X has {rows:,} rows, but y has {len(given):,} labels; give one for each."
            )
        values, spelling = distinct_values(given)
        classes = find_classes(values, counts := np.bincount(spelling))
        if len(classes) > np.clip(rows // 2, _FEW_CLASSES, MAX_CLASSES):
            raise ValueError(
                f"y holds {len(classes):,} different labels in {rows:,} rows, which is too many: "
                f"the limit is half of the rows, or {MAX_CLASSES:,}. If it is a measurement, cut "
                "it into classes."
            )
        codes = np.nan_to_num(code_labels(classes, values), nan=-1).astype(np.int64)
        holders, order = np.zeros(len(values), dtype=np.int64), np.lexsort([-counts, codes])
        holders[spelling] = np.arange(rows)
        commonest = order[np.searchsorted(codes[order], np.arange(len(classes)))]
        return cls(classes, codes[spelling], holders[commonest])


def _row_count(table: Any) -> int:
    if shape := getattr(table, "shape", None):
        return int(shape[0])
    if is_frame(table):
        return len(next(iter(frame_columns(table).values())))
    if not isinstance(table, list | tuple):
        raise ValueError(f"X={table!r} must be an array, a frame or a list of rows.")
    return len(table)


def edited_table(table: Any, edits: Edits) -> Any:
    """A copy, in the same kind of container."""
    if isinstance(frame := nw.from_native(table, pass_through=True), nw.DataFrame):
        columns = [(frame.get_column(frame.columns[i]), edit) for i, edit in edits.items()]
        edited = [edit.applied_to_series(column) for column, edit in columns]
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
