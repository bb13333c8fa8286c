"""What CSV and Parquet files have in common: named columns, read in batches of bounded size."""

import abc
import difflib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Floats, Ints
from sqlearn.analysis.names import is_missing, listed, name_key
from sqlearn.tables.spelling import (
    MISSING_NUMBER,
    Notation,
    looks_like_number,
    tidy,
)

MAX_COLUMNS = 10_000
_ROW_NAMES = re.compile(r"|Unnamed: \d+|__index_level_\d+__|\.\.\.1")


@attrs.frozen(eq=False)
class Texts:
    """A column of text as its distinct cells, and each row's position among them."""

    cells: list[str]
    codes: Ints

    @classmethod
    def of(cls, fetched: NDArray[Any]) -> "Texts":
        values = fetched.tolist()
        position = dict(zip(dict.fromkeys(values), itertools.count()))
        codes = np.fromiter(map(position.__getitem__, values), np.int64, len(values))
        return cls([(cell or "").strip() for cell in position], codes)

    def distinct(self) -> list[str | None]:
        """The cells, with None for each spelling of a gap."""
        return [None if is_missing(cell) else cell for cell in self.cells]

    def values(self) -> NDArray[np.object_]:
        return np.array(self.distinct(), dtype=object)[self.codes]

    def typed(self) -> list[str]:
        """Each row's cell, with "unknown" and the like left as they are."""
        return [self.cells[code] for code in self.codes.tolist()]

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))


@attrs.frozen(eq=False)
class Batch:
    """Consecutive rows. Columns go by the names that were asked for; a gap in numbers is NaN."""

    numbers: dict[str, Floats]
    texts: dict[str, Texts]
    done: float
    """The share of the file read so far."""
    place: Callable[[int], str]
    """Where a row of this batch is in the file, for messages."""

    def __attrs_post_init__(self) -> None:
        for name, values in self.numbers.items():
            if (infinite := np.isinf(values)).any():
                raise ValueError(
                    f"{self.place(int(infinite.argmax()))}, column {name!r}: the value is "
                    "infinite. Put a finite number there, or leave the cell empty."
                )

    @property
    def rows(self) -> int:
        columns = [*self.numbers.values(), *(texts.codes for texts in self.texts.values())]
        return len(columns[0])

    def coded(self, name: str, code: Callable[[Any], Floats]) -> Floats:
        """Apply ``code`` to a text column's distinct cells, and say where it first fails."""
        texts = self.texts[name]
        cells = texts.distinct()
        try:
            return code(cells)[texts.codes]
        except ValueError:
            for position, cell in enumerate(cells):
                try:
                    code([cell])
                except ValueError as error:
                    raise ValueError(f"{self.place(texts.first_row(position))}: {error}") from None
            raise

    def columns(self) -> dict[str, NDArray[Any]]:
        return self.numbers | {name: texts.values() for name, texts in self.texts.items()}


def parse_numbers(
    name: str, texts: Texts, notation: Notation, place: Callable[[int], str]
) -> Floats:
    values = np.empty(len(texts.cells))
    for code, cell in enumerate(texts.cells):
        try:
            values[code] = notation.number(cell)
        except ValueError as error:
            where = place(texts.first_row(code))
            raise ValueError(f"{where}, column {name!r}: {cell[:60]!r} {error}.") from None
    return values[texts.codes]


def mostly_text(cells: Iterable[str]) -> bool | None:
    """Whether a column holds text, as against numbers with slips in them. None if it is empty."""
    filled = set(map(tidy, cells)) - MISSING_NUMBER
    return 2 * sum(map(looks_like_number, filled)) < len(filled) if filled else None


class Table(abc.ABC):
    """A file of rows. Names match whatever their letter case and spacing."""

    def __init__(self, path: Path, header: Sequence[str]) -> None:
        if len(header) > MAX_COLUMNS:
            raise ValueError(
                f"{path} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}. "
                "Keep the ones that you need."
            )
        self.path = path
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
        """Those of ``names`` that hold text, judged by their first values, however far down."""
        verdicts = {name: self._starts_with_text(self.position(name)) for name in names}
        if undecided := [name for name, verdict in verdicts.items() if verdict is None]:
            for batch in self.batches(texts=undecided):
                for name in undecided:
                    if verdicts[name] is None:
                        cells = (cell for cell in batch.texts[name].cells if cell)
                        verdicts[name] = mostly_text(itertools.islice(cells, 200))
                if None not in verdicts.values():
                    break
        return {name for name, verdict in verdicts.items() if verdict}

    def notation(self) -> Notation:
        return Notation()

    def value_counts(self, name: str) -> Iterator[list[tuple[str, int]]]:
        """A column's values and how often each occurs, in parts that between them cover it."""
        for batch in self.batches(texts=[name]):
            texts = batch.texts[name]
            yield list(zip(texts.cells, np.bincount(texts.codes).tolist(), strict=True))

    @abc.abstractmethod
    def _starts_with_text(self, position: int) -> bool | None:
        """What the start of the file says about a column, if anything."""

    @abc.abstractmethod
    def batches(self, numbers: Sequence[str] = (), texts: Sequence[str] = ()) -> Iterator[Batch]:
        """Every row once, in order. A cell that is not what was asked for raises ValueError."""
