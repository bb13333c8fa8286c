"""Named columns, a chunk of rows at a time: all that the rest knows of files, frames and arrays."""

import abc
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Bools, Floats, Ints
from sqlearn.data.features import Feature
from sqlearn.data.labels import Label, code_labels
from sqlearn.data.names import is_missing
from sqlearn.progress import progress

MAX_CELLS_IN_MEMORY = 10**8

Arrays: TypeAlias = dict[str, NDArray[Any]]


class Sparse(NamedTuple):
    """A column without its gaps: the ascending rows that show a value, and their values."""

    rows: Ints
    values: Floats

    @classmethod
    def of(cls, column: Floats) -> "Sparse":
        return cls(rows := np.flatnonzero(~np.isnan(column)), column[rows])

    def where(self, wanted: Bools) -> "Sparse":
        return self if wanted.all() else Sparse(self.rows[wanted], self.values[wanted])

    def spread(self, column: Floats) -> Floats:
        """Write it into a ``column`` with a place for each row, and NaN for a gap."""
        if len(self.rows) == len(column):
            column[:] = self.values
        else:
            column[:] = np.nan
            column[self.rows] = self.values
        return column


@functools.lru_cache(maxsize=1)
def every_row(rows: int) -> Ints:
    """Full columns share their row numbers, to halve the memory."""
    return np.arange(rows)


@attrs.frozen(eq=False)
class Texts:
    """A column of text or labels as its distinct cells, and each row's position among them."""

    cells: list[Any]
    codes: Ints

    def distinct(self) -> list[Any]:
        """The cells, with None for each spelling of a gap."""
        return [None if is_missing(cell) else cell for cell in self.cells]

    def filled(self) -> Bools:
        return np.array([not is_missing(cell) for cell in self.cells], dtype=bool)[self.codes]

    def only(self, wanted: Bools | None) -> "Texts":
        """The same column, with the other rows emptied."""
        if wanted is None:
            return self
        used = np.bincount(self.codes[wanted], minlength=len(self.cells)) > 0
        cells = [cell if kept else "" for cell, kept in zip(self.cells, used, strict=True)]
        return Texts([*cells, ""], np.where(wanted, self.codes, len(cells)))


@attrs.frozen(eq=False)
class Chunk:
    """Consecutive rows. A column that its source lacks counts as all gaps."""

    rows: int
    numbers: dict[str, Sparse | NDArray[Any]]
    texts: dict[str, Texts]
    done: float = 1.0
    """The share of the source read so far."""
    place: Callable[[int], str] | None = None
    """Where a row of this chunk is in its file, for messages."""

    def values(self, name: str) -> NDArray[Any]:
        """A value for each row, with NaN or None for a gap."""
        if texts := self.texts.get(name):
            return np.fromiter(texts.distinct(), object)[texts.codes]
        if isinstance(column := self.numbers.get(name), np.ndarray):
            return column
        if column is None:
            return np.full(self.rows, np.nan)
        if len(column.rows) == self.rows:
            return column.values
        return column.spread(np.empty(self.rows, column.values.dtype))

    def filled(self, name: str) -> Bools:
        if name in self.texts:
            return self.texts[name].filled()
        if (values := self.values(name)).dtype.kind in "biuf":
            return np.asarray(values == values)
        return ~np.fromiter(map(is_missing, values.tolist()), bool)

    def coded(self, feature: Feature, wanted: Bools | None = None) -> Sparse:
        """Only the ``wanted`` rows are coded, so that a stray value in another does no harm."""
        if texts := self.texts.get(feature.name):
            return Sparse.of(
                self.cell_codes(texts := texts.only(wanted), feature.code)[texts.codes]
            )
        column = self.numbers.get(feature.name, Sparse.of(np.empty(0)))
        if isinstance(column, np.ndarray):
            if wanted is None:
                return Sparse.of(feature.code(column))
            column = Sparse(np.arange(self.rows), column)
        rows, values = column if wanted is None else column.where(wanted[column.rows])
        return Sparse(rows, coded := feature.code(values)).where(coded == coded)

    def class_codes(self, label: str, classes: Sequence[Label]) -> NDArray[np.int16]:
        """Each row's place among the ``classes``, or -1 where it has no label."""
        codes = self.cell_codes(texts := self.texts[label], functools.partial(code_labels, classes))
        return np.nan_to_num(codes, nan=-1).astype(np.int16).take(texts.codes)

    def cell_codes(self, texts: Texts, code: Callable[[Any], Floats]) -> Floats:
        """Apply ``code`` to a column's distinct cells, and say where it first fails."""
        cells = texts.distinct()
        try:
            return code(np.fromiter(cells, object))
        except ValueError:
            if self.place is not None:
                for row in np.sort(np.unique(texts.codes, return_index=True)[1]).tolist():
                    try:
                        code([cells[texts.codes[row]]])
                    except ValueError as error:
                        raise ValueError(f"{self.place(row)}: {error}") from None
            raise


def as_matrix(columns: Sequence[Sparse], rows: int) -> Floats:
    whole = columns[0].values.base if columns else None
    if isinstance(whole, np.ndarray) and whole.shape == (len(columns), rows):
        pairs = zip(columns, whole, strict=True)
        if all(c.values.__array_interface__ == own.__array_interface__ for c, own in pairs):
            return whole.T  # The columns were cut from it, which spares a copy.
    x = np.empty((rows, len(columns)), order="F")
    for dense, column in zip(x.T, columns, strict=True):
        column.spread(dense)
    return x


class DataSource(abc.ABC):
    """A table. Names match whatever their letter case and spacing."""

    names: tuple[str, ...]
    path: Path | None = None
    named: bool = True
    """False if columns go by position. Then none is taken for an identifier or for counts."""

    @abc.abstractmethod
    def has(self, name: str) -> bool: ...

    @abc.abstractmethod
    def text_columns(self, names: Iterable[str]) -> set[str]:
        """Those of ``names`` that hold levels, as against numbers with slips in them."""

    @abc.abstractmethod
    def chunks(
        self,
        numbers: Sequence[str] = (),
        texts: Sequence[str] = (),
        label: str | None = None,
        *,
        sparse: bool = False,
    ) -> Iterator[Chunk]:
        """Every row once, in order, with declared codes as gaps.

        With ``label``, that column is read as text too, and a word among ``numbers`` is a gap in
        a row that has no label. ``sparse`` says that the caller wants numbers without their gaps,
        which an array finds more quickly for all its columns at once.
        """

    def value_counts(self, label: str) -> Iterator[list[tuple[Any, int]]]:
        """The labels and how often each occurs, in parts that between them cover the column."""
        for chunk in self.chunks(label=label):
            texts = chunk.texts[label]
            yield list(zip(texts.cells, np.bincount(texts.codes).tolist(), strict=True))

    def whole(self, numbers: Sequence[str], texts: Sequence[str]) -> Arrays:
        """For tables that are small by nature, such as a reference."""
        parts, cells, names = [], 0, [*numbers, *texts]
        for chunk in self.chunks(numbers, texts):
            parts.append({name: chunk.values(name) for name in names})
            if (cells := cells + chunk.rows * len(names)) > MAX_CELLS_IN_MEMORY and self.path:
                raise ValueError(
                    f"{self.path} has over {MAX_CELLS_IN_MEMORY:,} cells to hold in memory, which "
                    "is the limit. Use a random sample of its rows."
                )
        if not cells and self.path:
            raise ValueError(f"{self.path} has a header but no rows.")
        return joined(parts)


def joined(parts: Sequence[Arrays]) -> Arrays:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def read_all(
    sources: Sequence[DataSource], read: Callable[[DataSource], Iterable[Chunk]], task: str | None
) -> Iterator[Chunk]:
    """One pass, whose chunks are ``done`` as shares of it all. A ``task`` shows its progress."""
    sizes = [max(source.path.stat().st_size, 1) if source.path else 1 for source in sources]
    total = sum(sizes)
    chunks = (
        attrs.evolve(chunk, done=(end - size * (1 - chunk.done)) / total)
        for source, size, end in zip(sources, sizes, itertools.accumulate(sizes), strict=True)
        for chunk in read(source)
    )
    if not sources[0].path:
        yield from chunks
        return
    # Arrow releases the interpreter, so the next chunk is read while one is being used.
    with progress(task or "") as show, ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, chunks, None)
        while chunk := coming.result():
            coming = reader.submit(next, chunks, None)
            yield chunk
            if task:
                show(chunk.done, 1)
