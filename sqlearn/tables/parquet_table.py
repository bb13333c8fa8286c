"""Parquet files, read by DuckDB a range of rows at a time."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb

from oracles.arrays import Ints
from sqlearn.tables import engine
from sqlearn.tables.spelling import Notation
from sqlearn.tables.table import Batch, Table, Texts, parse_numbers

BATCH_CELLS = 2**23
PIECE_ROWS = 2**24
"""DuckDB aggregates this many rows between two reports of progress."""
MAX_GROUPS = 1_000
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|BOOLEAN|DECIMAL\(.*\)")


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = f"read_parquet({engine.file_literal(path)}, hive_partitioning = false)"
        with self._reading(), engine.cursor() as connection:
            described = connection.execute(f"DESCRIBE FROM {self._file}").fetchall()
            [(self.rows,)] = connection.execute(f"SELECT count(*) FROM {self._file}").fetchall()
        self._numeric = [bool(_NUMERIC.fullmatch(kind)) for _, kind, *_ in described]
        super().__init__(path, [name.strip() for name, *_ in described])

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            raise ValueError(
                f"{self.path} cannot be read as Parquet ({engine.first_line(error)}). "
                "Write or copy it again."
            ) from None

    def stores_numbers(self, name: str) -> bool:
        return self._numeric[self.position(name)]

    def _starts_with_text(self, position: int) -> bool | None:
        return False if self._numeric[position] else None

    def _rows(self, rows: range, condition: str) -> str:
        """SQL for some of the rows, in which column ``i`` of the file is called ``ci``."""
        aliases = ", ".join(f"c{i}" for i in range(len(self._numeric)))
        return (
            f"FROM {self._file} AS file({aliases}) WHERE file_row_number >= {rows.start} "
            f"AND file_row_number < {rows.stop} AND ({condition})"
        )

    def pieces(self) -> Iterator[range]:
        return _split(range(self.rows), PIECE_ROWS)

    def aggregate(self, columns: str, rows: range, condition: str, group: str) -> list[Any]:
        """At most `MAX_GROUPS` groups: labels never have so many, and the caller will say so."""
        query = f"SELECT {columns} {self._rows(rows, condition)} GROUP BY {group}"
        with self._reading(), engine.cursor() as connection:
            return connection.execute(f"{query} ORDER BY {group} LIMIT {MAX_GROUPS}").fetchall()

    def share(self, condition: str, rows: range) -> float:
        """The part of these rows that meets an SQL condition."""
        with self._reading():
            [[meeting]] = engine.arrays(f"SELECT count(*) {self._rows(rows, condition)}")
        return int(meeting) / len(rows)

    def value_counts(self, name: str) -> Iterator[list[tuple[str, int]]]:
        column = f"c{self.position(name)}"
        for rows in self.pieces():
            yield self.aggregate(f"coalesce({column}::VARCHAR, ''), count(*)", rows, "true", column)

    def batches(
        self,
        numbers: Sequence[str] = (),
        texts: Sequence[str] = (),
        rows: range | None = None,
        condition: str = "true",
    ) -> Iterator[Batch]:
        typed = {name for name in numbers if self.stores_numbers(name)}
        names = (*numbers, *texts)
        columns = ", ".join(engine.selected(self.position(n), number=n in typed) for n in names)
        # A cell of text costs several times the memory of a number.
        step = BATCH_CELLS // (len(typed) + 8 * (len(names) - len(typed)))
        for part in _split(range(self.rows) if rows is None else rows, step):
            with self._reading():
                positions, *values = engine.arrays(
                    f"SELECT file_row_number, {columns} {self._rows(part, condition)}"
                )
            fetched = dict(zip(names, values, strict=True))
            place = functools.partial(self._place, positions)
            cells = {name: Texts.of(fetched[name]) for name in names if name not in typed}
            parsed = {
                name: fetched[name]
                if name in typed
                else parse_numbers(name, cells.pop(name), Notation(), place)
                for name in numbers
            }
            yield Batch(parsed, cells, part.stop / self.rows, place)

    def _place(self, positions: Ints, row: int) -> str:
        return f"{self.path}, row {positions[row] + 1:,}"


def _split(rows: range, step: int) -> Iterator[range]:
    return (rows[start : start + step] for start in range(0, len(rows), step))
