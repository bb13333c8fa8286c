"""What CSV and Parquet files have in common: named columns, read in chunks of bounded size."""

import abc
import difflib
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import attrs
import numpy as np
import pyarrow as pa

from oracles.arrays import Bools
from sqlearn.data.codes import Codes, Declarations
from sqlearn.data.files.cells import as_numbers, as_texts
from sqlearn.data.files.spelling import MISSING_NUMBER, Notation, looks_like_number, tidy
from sqlearn.data.names import listed, name_key
from sqlearn.data.source import Chunk, DataSource, Sparse, Texts

MAX_COLUMNS = 10_000
_ROW_NAMES = re.compile(r"|Unnamed: \d+|__index_level_\d+__|\.\.\.1")
_JUDGED_CELLS = 500


@attrs.frozen
class Piece:
    """Some rows, as Arrow has read them."""

    rows: int
    columns: dict[int, pa.Array]
    """By position."""
    done: float
    place: Callable[[int], str]


def mostly_text(cells: Iterable[str], codes: Codes) -> bool | None:
    """Whether a column holds text, as against numbers with slips in them. None if it is empty."""
    filled = {tidy(codes.cell(cell) or "") for cell in cells} - MISSING_NUMBER
    return 2 * sum(map(looks_like_number, filled)) < len(filled) if filled else None


class Table(DataSource):
    """A file of rows. A cell that is read as a number and is none raises ValueError."""

    path: Path

    def __init__(self, path: Path, header: Sequence[str], codes: Declarations) -> None:
        if len(header) > MAX_COLUMNS:
            raise ValueError(
                f"{path} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}. "
                "Keep the ones that you need."
            )
        self.path, self.codes = path, codes
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(header):
            if not _ROW_NAMES.fullmatch(name):
                self._positions.setdefault(name_key(name), []).append(position)
        self.names = tuple(header[first] for first, *_ in self._positions.values())

    def has(self, name: str) -> bool:
        return name_key(name) in self._positions

    def position(self, name: str) -> int:
        if not self.has(name):
            close = difflib.get_close_matches(name[:60], [n[:60] for n in self.names], n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ValueError(
                f"{self.path} has no column {name!r}; its columns are {listed(self.names)}.{hint}"
            )
        first, *others = self._positions[name_key(name)]
        if others:
            raise ValueError(
                f"{self.path}: columns {first + 1} and {others[0] + 1} are both called {name!r}. "
                "Rename or delete one."
            )
        return first

    def text_columns(self, names: Iterable[str]) -> set[str]:
        """Judged by their first values, however far down."""
        verdicts = {name: self._starts_with_text(name) for name in names}
        if undecided := [name for name, verdict in verdicts.items() if verdict is None]:
            for chunk in self.chunks(texts=undecided):
                for name in undecided:
                    if verdicts[name] is None:
                        cells = chunk.texts[name].cells[:_JUDGED_CELLS]
                        verdicts[name] = mostly_text(cells, self.codes.for_column(name))
                if None not in verdicts.values():
                    break
        return {name for name, verdict in verdicts.items() if verdict}

    def notation(self, more_cells: Iterable[str] = ()) -> Notation:
        return Notation()

    @functools.cached_property
    def _first_notation(self) -> Notation:
        return self.notation()

    def typed_lines(self) -> Iterator[tuple[int, list[str]]]:
        """The numbered lines that the file starts with, title and all, if people can type it."""
        return iter(())

    def refuse_units(self) -> None:
        """Raise ValueError if the first row gives the columns' units."""
        return

    def chunks(
        self,
        numbers: Sequence[str] = (),
        texts: Sequence[str] = (),
        label: str | None = None,
        *,
        sparse: bool = False,
    ) -> Iterator[Chunk]:
        texts = [*texts, label] if label else texts
        for piece in self._pieces(sorted(set(map(self.position, [*numbers, *texts])))):
            yield self._chunk(piece, numbers, texts, label)
        pa.default_memory_pool().release_unused()  # The fit that follows cannot use it.

    def _chunk(
        self, piece: Piece, numbers: Sequence[str], texts: Sequence[str], label: str | None
    ) -> Chunk:
        read = {name: as_texts(piece.columns[self.position(name)]) for name in texts}
        for name, column in read.items():
            if codes := self.codes.for_column(name):
                read[name] = Texts([codes.cell(cell) or "" for cell in column.cells], column.codes)
        found, notation = self._numbers({n: piece.columns[self.position(n)] for n in numbers})
        chunk = Chunk(piece.rows, {}, read, piece.done, piece.place)
        for name, (shown, unusual) in found.items():
            if unusual:
                labelled = read[label].filled() if label else None
                shown = self._parsed(name, shown, unusual, notation, labelled, piece)
            if codes := self.codes.for_column(name):
                shown = shown.where(~np.isnan(codes.apply(shown.values)))
            chunk.numbers[name] = shown
        return chunk

    def _numbers(
        self, columns: dict[str, pa.Array]
    ) -> tuple[dict[str, tuple[Sparse, Texts | None]], Notation]:
        """Each column's plain numbers and other cells, and how this piece writes its decimals."""
        notation = assumed = self._first_notation
        found = {name: as_numbers(column, assumed.decimal) for name, column in columns.items()}
        unusual = (texts.cells[:_JUDGED_CELLS] for _, texts in found.values() if texts)
        if any(map(looks_like_number, itertools.chain(*unusual))):
            # The file's first rows may have shown no decimal mark, so these rows have a say.
            cells = (as_texts(column).cells[:_JUDGED_CELLS] for column in columns.values())
            notation = self.notation(itertools.chain(*cells))
        if notation.decimal != assumed.decimal:
            found = {name: as_numbers(column, notation.decimal) for name, column in columns.items()}
        return found, notation

    def _parsed(
        self,
        name: str,
        shown: Sparse,
        unusual: Texts,
        notation: Notation,
        labelled: Bools | None,
        piece: Piece,
    ) -> Sparse:
        """Put the values of the ``unusual`` cells in the place of the column's infinities."""
        codes, faults = self.codes.for_column(name), {}
        parsed = np.full(len(unusual.cells), np.nan)
        for code, cell in enumerate(unusual.cells):
            try:
                number = math.nan if codes.cell(cell) is None else notation.number(cell)
            except ValueError as error:
                faults[code] = f"{cell[:60]!r} {error}"
                continue
            if math.isinf(number):
                faults[code] = (
                    "the value is infinite. Put a finite number there, or leave the cell empty"
                )
            else:
                parsed[code] = number
        rows = shown.rows[infinite := np.isinf(shown.values)]
        bad = np.isin(unusual.codes, list(faults)) & (True if labelled is None else labelled[rows])
        if bad.any():
            where, fault = piece.place(int(rows[bad][0])), faults[unusual.codes[bad][0]]
            raise ValueError(f"{where}, column {name!r}: {fault}.")
        values = shown.values.copy()
        values[infinite] = parsed[unusual.codes]
        return Sparse(shown.rows, values).where(~np.isnan(values))

    @abc.abstractmethod
    def _starts_with_text(self, name: str) -> bool | None:
        """What the start of the file says about a column, if anything."""

    @abc.abstractmethod
    def _pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        """The rows in order, with the columns at these positions."""
