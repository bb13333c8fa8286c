"""A user's labelled rows, from arrays, a frame or a file, in the form that each model takes."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import attrs
import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Ints
from sqlearn.data.choice import Roles, choose_features, require_known
from sqlearn.data.frames import frame_columns, is_frame, plain_column
from sqlearn.data.labels import code_labels
from sqlearn.data.names import code_values, distinct_values, match_columns, spellings
from sqlearn.experiments.robustness.coded_table import CodedTable, Edits
from sqlearn.experiments.robustness.corruption import CodedLabels, edited_table

Form: TypeAlias = Literal["as given", "frame", "numbers", "numbers with gaps"]
LEAST_ROWS = 20


@attrs.frozen(eq=False, slots=False, repr=False)
class LabelledTable(CodedTable):
    """`X` is the user's own array or frame; from a file, a dict of columns."""

    recorded: Ints | None = None
    """A second, worse label for each row."""
    path: Path | None = None
    notes: tuple[str, ...] = ()
    _forms: dict[Form, Any] = attrs.field(factory=dict, init=False)

    @classmethod
    def of(cls, X: Any, y: Any, recorded: Any = None) -> "LabelledTable":
        """Rows without a label are left out. One without a recorded label keeps its own."""
        classes, y, _ = CodedLabels.of(X, y)
        kept = np.flatnonzero(y >= 0)
        if len(kept) < max(LEAST_ROWS, 2 * len(classes)):
            raise ValueError(
                f"The table has {len(kept):,} labelled rows of {len(classes):,} classes. "
                f"Splitting it takes at least {LEAST_ROWS} rows, and two for each class."
            )
        if recorded is not None:
            if (column := plain_column(recorded)).shape != y.shape:
                raise ValueError(
                    f"The noisy labels have shape {column.shape}; give one for each of the "
                    f"{len(y):,} rows."
                )
            codes = code_labels(classes, column)
            recorded = np.where(np.isnan(codes), y, codes).astype(np.int64)[kept]
        dropped = len(y) - len(kept)
        notes = (f"Left out, for want of a label: {dropped:,} rows.",) * bool(dropped)
        is_strided = isinstance(X, np.ndarray) and not X.flags.c_contiguous  # Slow to take from.
        rows = take(X, kept) if dropped or is_strided else X
        return cls(rows, y[kept], np.array(classes), recorded, notes=notes)

    @classmethod
    def of_frame(cls, frame: Any, label: str, noisy_label: str | None) -> "LabelledTable":
        columns = frame_columns(frame)
        at = match_columns([label, *filter(None, [noisy_label])], columns, "the frame")
        labels = [list(columns.values())[position] for position in at]
        if isinstance(frame, Mapping):
            return cls.of(
                {n: c for i, (n, c) in enumerate(columns.items()) if i not in at}, *labels
            )
        table = nw.from_native(frame)
        return cls.of(table.drop([table.columns[i] for i in at]).to_native(), *labels)

    @functools.cached_property
    def class_rows(self) -> list[Ints]:
        return np.split(np.argsort(self.y, kind="stable"), np.bincount(self.y).cumsum()[:-1])

    def in_form(self, form: Form, edits: Edits) -> Any:
        """`X` with these changes. Its unchanged forms are made once."""
        if edits:
            return self._converted(form, edits)
        if form not in self._forms:
            self._forms[form] = self._converted(form, {})
        return self._forms[form]

    def _converted(self, form: Form, edits: Edits) -> Any:
        if form in ("numbers", "numbers with gaps"):
            columns, fill = enumerate(self.columns), form == "numbers"
            return np.hstack([column.numbers(edits.get(i), fill=fill) for i, column in columns])
        X = edited_table(self.X, edits) if edits else self.X
        if form == "as given":
            return X
        import pandas as pd

        return pd.DataFrame(X)


def as_labelled_table(given: Any, label: str | None = None, noisy: Any = None) -> LabelledTable:
    """From ``(X, y)``, a frame or a file. In the last two, labels are named columns."""
    if isinstance(given, tuple | list) and len(given) == 2:
        if label is not None or isinstance(noisy, str):
            raise ValueError("Columns are named in a frame or a file. With (X, y), give arrays.")
        return LabelledTable.of(given[0], given[1], noisy)
    if not (isinstance(given, str | os.PathLike) or is_frame(given)):
        raise ValueError(
            f"The data are a {type(given).__name__}. Give a World(inputs, target), a pair (X, y), "
            "or a frame or a file with label=."
        )
    if not isinstance(noisy, str | None):
        raise ValueError("With a frame or a file, noisy_labels must be the name of a column.")
    if is_frame(given):
        return LabelledTable.of_frame(given, label or "label", noisy)
    return read_table(Path(), os.fspath(given), label or "label", noisy)


def take(X: Any, rows: Ints) -> Any:
    """These rows, in the same kind of container."""
    if isinstance(X, np.ndarray):
        return X.take(rows, axis=0)
    if isinstance(X, Mapping) and is_frame(X):
        return {name: np.asarray(column)[rows] for name, column in X.items()}
    from sklearn.utils import _safe_indexing, indexable  # Both are public, despite the name.

    return _safe_indexing(indexable(X)[0], rows)


def read_table(
    folder: Path,
    file: str,
    label: str = "label",
    noisy_label: str | None = None,
    ignore: Sequence[str] = (),
) -> LabelledTable:
    """Every column is a feature, but for the labels, identifiers and those to ``ignore``."""
    path = folder / file
    changed = path.stat().st_mtime_ns if path.is_file() else None
    return _read(path, changed, label, noisy_label, tuple(ignore))


@functools.lru_cache(maxsize=2)
def _read(
    path: Path, changed: int | None, label: str, noisy_label: str | None, ignore: tuple[str, ...]
) -> LabelledTable:
    """``changed`` keeps the cache from serving an outdated file."""
    from sqlearn.data.files.paths import open_table

    labels = [label, *filter(None, [noisy_label])]
    source = open_table(path, labels)
    if len(set(map(source.position, labels))) < len(labels):
        raise ValueError(
            f"The noisy labels and the true ones are both {label!r}; name two columns."
        )
    require_known(ignore, source.names)
    roles = Roles(label=label, ignored=(*ignore, *labels[1:]))
    names, texts, notes = choose_features([source], roles.candidates(source.names), roles)
    columns = source.whole([name for name in names if name not in texts], [*texts, *labels])
    features = {n: _one_spelling(columns[n]) if n in texts else columns[n] for n in names}
    table = LabelledTable.of(features, *(columns[name] for name in labels))
    return attrs.evolve(table, path=path, notes=(*(note.message for note in notes), *table.notes))


def _one_spelling(column: NDArray[Any]) -> NDArray[Any]:
    """A pipeline's own encoder would take "Red" and "red " for two levels."""
    values, rows = distinct_values(column)
    levels = [spelling for spelling, _ in spellings(values, np.bincount(rows)).values()]
    codes = np.nan_to_num(code_values(column, levels)[0], nan=-1).astype(np.int64)
    return np.array([*levels, None], dtype=object)[codes]
