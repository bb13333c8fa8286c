"""A user's labelled rows, from arrays, a frame or a file, in the form that each model takes."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from oracles import Flips, NoiseModel, World
from oracles.arrays import Floats, Ints, Seed
from sqlearn.data.choice import Roles, choose_features, require_known
from sqlearn.data.frames import declared_categories, frame_columns, is_frame, plain_column
from sqlearn.data.labels import code_labels
from sqlearn.data.names import as_number, code_values, distinct_values, match_columns, spellings
from sqlearn.experiments.robustness.coded_table import table_world
from sqlearn.experiments.robustness.corruption import NoisyTable

Form: TypeAlias = Literal["as given", "frame", "numbers", "numbers with gaps"]
LEAST_ROWS = 20
_MOST_INDICATORS = 50


@attrs.frozen
class RecordedLabels:
    """The noise that a table brings with it: a second, worse label for each row."""

    rate: float


@attrs.frozen(eq=False, slots=False, repr=False)
class LabelledTable:
    X: Any
    """The user's own array or frame; from a file, a dict of columns."""
    y: Ints
    classes: NDArray[Any]
    """The user's label for each value of `y`."""
    recorded: Ints | None = None
    path: Path | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, X: Any, y: Any, recorded: Any = None) -> "LabelledTable":
        """Rows without a label are left out. One without a recorded label keeps its own."""
        whole = NoisyTable(X, y)
        kept = np.flatnonzero(whole.labels >= 0)
        if len(kept) < max(LEAST_ROWS, 2 * len(whole.classes)):
            raise ValueError(
                f"The table has {len(kept):,} labelled rows of {len(whole.classes):,} classes. "
                f"Splitting it takes at least {LEAST_ROWS} rows, and two for each class."
            )
        if recorded is not None:
            if (column := plain_column(recorded)).shape != whole.labels.shape:
                raise ValueError(
                    f"The noisy labels have shape {column.shape}; give one for each of the "
                    f"{len(whole.labels):,} rows."
                )
            codes = code_labels(whole.classes, column)
            recorded = np.where(np.isnan(codes), whole.labels, codes).astype(np.int64)[kept]
        dropped = len(whole.labels) - len(kept)
        notes = (f"Left out, for want of a label: {dropped:,} rows.",) * bool(dropped)
        is_strided = isinstance(X, np.ndarray) and not X.flags.c_contiguous  # Slow to take from.
        rows = take(X, kept) if dropped or is_strided else X
        return cls(rows, whole.labels[kept], np.array(whole.classes), recorded, notes=notes)

    @classmethod
    def of_frame(cls, frame: Any, label: str, noisy_label: str | None) -> "LabelledTable":
        import narwhals as nw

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
    def noisy(self) -> NoisyTable:
        return NoisyTable(self.X, self.y)

    @functools.cached_property
    def class_rows(self) -> list[Ints]:
        return np.split(np.argsort(self.y, kind="stable"), np.bincount(self.y).cumsum()[:-1])

    @property
    def recorded_labels(self) -> RecordedLabels:
        return RecordedLabels(round(float(np.mean(self.recorded != self.y)), 4))

    def corrupted(self, noise: NoiseModel | RecordedLabels, rows: Ints, rng: Seed) -> Any:
        """The whole table's inputs and labels, with noise in these ``rows``."""
        if isinstance(noise, RecordedLabels):
            return self.X, self.recorded
        if not isinstance(noise, Flips):
            return self.noisy.corrupted(noise, rng=rng, rows=rows)[:2]
        if noise.transition is None:
            return self.X, self.noisy.corrupted(noise, rng=rng, rows=rows).y
        y, no_inputs = self.y.copy(), np.zeros((len(rows), 1))
        y[rows] = noise.corrupt(no_inputs, y[rows], self._classes_alone, rng=rng)[1]
        return self.X, y

    def in_form(self, X: Any, form: Form) -> Any:
        """`X`, or a corrupted copy of it. The forms of `X` itself are made once."""
        if form == "as given":
            return X
        if X is not self.X:
            return self._converted(X, form)
        if form not in self._forms:
            self._forms[form] = self._converted(X, form)
        return self._forms[form]

    def _converted(self, X: Any, form: Form) -> Any:
        if form == "frame":
            import pandas as pd

            return pd.DataFrame(X)
        pairs = zip(_columns(X), self._codings, strict=True)
        return np.hstack([coding.numbers(c, fill=form == "numbers") for c, coding in pairs])

    @functools.cached_property
    def _forms(self) -> dict[Form, Any]:
        return {}

    @functools.cached_property
    def _classes_alone(self) -> World:
        """For noise that reads no inputs, which then need no copy in each trial."""
        count = len(self.classes)
        return table_world(np.zeros((count, 1)), np.arange(count), count, (0,))

    @functools.cached_property
    def _codings(self) -> list["_Coding"]:
        names = list(frame_columns(self.X)) if is_frame(self.X) else []
        typed = {names.index(name) for name in declared_categories(self.X)}
        return [_Coding.of(c, is_category=i in typed) for i, c in enumerate(_columns(self.X))]


@attrs.frozen
class _Coding:
    """Numbers stay. Levels get indicators, but for the commonest, so that none is redundant."""

    levels: Sequence[object] | None = None
    median: float = 0.0

    @classmethod
    def of(cls, column: NDArray[Any], *, is_category: bool) -> "_Coding":
        if is_category or column.dtype.kind not in "biuf":
            values, rows = distinct_values(column)
            found = spellings(values, np.bincount(rows))
            if is_category or any(as_number(key) is None for key in found):
                return cls([spelling for spelling, _ in found.values()][1:][:_MOST_INDICATORS])
        shown = (numbers := _floats(column))[~np.isnan(numbers)]
        return cls(median=float(np.median(shown)) if len(shown) else 0.0)

    def numbers(self, column: NDArray[Any], *, fill: bool) -> Floats:
        if self.levels is not None:
            codes = code_values(column, self.levels)[0]
            return np.asarray(codes[:, None] == np.arange(len(self.levels)), dtype=np.float64)
        numbers = _floats(column)[:, None]
        return np.where(np.isnan(numbers), self.median, numbers) if fill else numbers


def _floats(column: NDArray[Any]) -> Floats:
    if column.dtype.kind in "biuf":
        return column.astype(np.float64)
    return np.array([as_number(value) for value in column], dtype=np.float64)


def _columns(X: Any) -> list[NDArray[Any]]:
    if is_frame(X):
        return list(frame_columns(X).values())
    if (array := plain_column(X)).ndim != 2:
        raise ValueError(f"An SQ learner needs rows and columns, but X is a {type(X).__name__}.")
    return list(array.T)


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
