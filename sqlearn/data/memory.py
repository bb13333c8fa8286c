"""Arrays, and the columns of a frame, as a source."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Bools
from oracles.backends.blocks import visible_values
from sqlearn.data.codes import NO_CODES, Declarations
from sqlearn.data.features import holds_levels, words
from sqlearn.data.names import as_number, distinct_values, match_columns, name_key
from sqlearn.data.source import Arrays, Chunk, DataSource, Sparse, Texts

_CACHED_ROWS = 2**12
LABEL, WEIGHT = "(label)", "(weight)"
"""What an `ArraySource` calls the columns that come apart from its table."""


@attrs.define(eq=False)
class ArraySource(DataSource):
    """Columns in memory, as one chunk."""

    columns: Arrays
    codes: Declarations = NO_CODES
    categories: Sequence[str] = ()
    """The columns that are declared to hold levels, which may be numbers."""
    labels: NDArray[Any] | None = None
    weights: NDArray[Any] | None = None
    named: bool = True
    array: NDArray[Any] | None = None
    """The table that the columns are views of, if any. Its gaps are quicker to find by row."""
    names: tuple[str, ...] = attrs.field(init=False)
    _texts: dict[str, Texts] = attrs.field(init=False, factory=dict)
    _sparse: list[Sparse] = attrs.field(init=False, factory=list)

    def __attrs_post_init__(self) -> None:
        self.names = tuple(self.columns)
        if self.labels is not None:
            self._texts[LABEL] = labels = Texts(*distinct_values(self.labels))
            if None in labels.distinct():
                labelled = labels.filled()
                self.columns = {n: _without_strays(c, labelled) for n, c in self.columns.items()}

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values())))

    def has(self, name: str) -> bool:
        return name in self.columns or name_key(name) in map(name_key, self.names)

    def text_columns(self, names: Iterable[str]) -> set[str]:
        return {
            n for n in names if self._own(n) in self.categories or holds_levels(self._column(n))
        }

    def chunks(
        self,
        numbers: Sequence[str] = (),
        texts: Sequence[str] = (),
        label: str | None = None,
        *,
        sparse: bool = False,
    ) -> Iterator[Chunk]:
        columns = {n: self._column(n) for n in (*numbers, *texts) if n not in self._texts}
        for name in texts:
            if name in columns and columns[name].dtype.kind in "OUT":
                self._texts[name] = Texts(*distinct_values(columns.pop(name)))
        found: dict[str, Any] = columns
        if sparse and self.array is not None and self.array.dtype.kind == "f":
            self._sparse = self._sparse or _sparse_columns(self.array)
            shown = dict(zip(self.names, self._sparse, strict=True))
            found |= {n: shown[n] for n in columns.keys() & shown if not self.codes.for_column(n)}
        wanted = {name: self._texts[name] for name in (*texts, label) if name in self._texts}
        yield Chunk(self.rows, found, wanted)

    def _own(self, name: str) -> str:
        return name if name in self.columns else self.names[match_columns([name], self.names)[0]]

    def _column(self, name: str) -> NDArray[Any]:
        if name == WEIGHT and self.weights is not None:
            return self.weights
        return np.asarray(self.codes.for_column(name).apply(self.columns[self._own(name)]))


def _sparse_columns(x: NDArray[Any]) -> list[Sparse]:
    if not (visible := visible_values(x)).all():
        return [Sparse(rows, x[rows, i]) for i, rows in enumerate(map(np.flatnonzero, visible))]
    columns, every = np.empty(visible.shape, x.dtype), np.arange(len(x))
    for start in range(0, len(x), _CACHED_ROWS):
        columns[:, start : start + _CACHED_ROWS] = x[start : start + _CACHED_ROWS].T
    return [Sparse(every, column) for column in columns]


def _without_strays(column: NDArray[Any], labelled: Bools) -> NDArray[Any]:
    """In a column of numbers, a word in a row that has no label becomes a gap."""
    if not words(column) or words(column[labelled]):
        return column
    values, rows = distinct_values(column)
    numbers = np.array([as_number(value) is not None for value in values])[rows]
    return np.where(labelled | numbers, column, np.array(None)) if numbers.any() else column
