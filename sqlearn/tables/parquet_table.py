"""Parquet files, read by DuckDB a range of rows at a time."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb

from sqlearn.analysis.codes import Declarations
from sqlearn.tables import engine
from sqlearn.tables.cells import Cells, Storage
from sqlearn.tables.table import Piece, Table

BATCH_CELLS = 2**23
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DOUBLE|BOOLEAN")


class ParquetTable(Table):
    def __init__(self, path: Path, codes: Declarations) -> None:
        self.path = path
        file = engine.file_literal(path)
        self._file = f"read_parquet({file}, hive_partitioning = false)"
        with self._connection() as connection:
            described = connection.execute(f"DESCRIBE FROM {self._file}").fetchall()
            [(self._rows,)] = connection.execute(f"SELECT count(*) FROM {self._file}").fetchall()
            # DESCRIBE would rename a column whose name differs from another's only in case.
            schema = connection.execute(f"SELECT name, num_children FROM parquet_schema({file})")
            names = _top_level(schema.fetchall())
        self._stored = [_storage(kind) for _, kind, *_ in described]
        super().__init__(path, [name.strip() for name in names], codes)

    @contextlib.contextmanager
    def _connection(self) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with engine.cursor() as connection:
                yield connection
        except duckdb.Error as error:
            raise ValueError(
                f"{self.path} cannot be read as Parquet ({engine.first_line(error)}). "
                "Write or copy it again."
            ) from None

    def _storage(self, position: int) -> Storage:
        return self._stored[position]

    def _starts_with_text(self, name: str) -> bool | None:
        return None if self._stored[self.position(name)] == "text" else False

    def _pieces(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Piece]:
        # At least 8 columns are allowed for, since the work on a row takes memory too.
        step = max(BATCH_CELLS // max(len(numbers) + len(texts), 8), 1)
        for start in range(0, self._rows, step):
            rows = range(start, min(start + step, self._rows))
            cells = functools.partial(self._cells, rows, numbers)
            yield Piece(cells, rows.stop / self._rows, functools.partial(self._place, start))

    @contextlib.contextmanager
    def _cells(self, rows: range, numbers: Sequence[int]) -> Iterator[Cells]:
        aliases = ", ".join(f"c{i}" for i in range(len(self._stored)))
        spelled = {i for i in numbers if self._stored[i] == "text"}  # Text, or any other type.
        columns = (
            f"c{i}::VARCHAR AS c{i}" if i in spelled else f"c{i}" for i in range(len(self._stored))
        )
        relation = (
            f"(SELECT file_row_number - {rows.start} AS row, {', '.join(columns)} "
            f"FROM {self._file} AS file({aliases}) "
            f"WHERE file_row_number >= {rows.start} AND file_row_number < {rows.stop})"
        )
        with self._connection() as connection:
            yield Cells(connection, relation, len(rows))

    def _place(self, start: int, row: int) -> str:
        return f"{self.path}, row {start + row + 1:,}"


def _storage(kind: str) -> Storage:
    if kind.startswith("DECIMAL") and kind.endswith(")"):
        return "decimal"
    return "float32" if kind == "FLOAT" else "number" if _NUMERIC.fullmatch(kind) else "text"


def _top_level(schema: Sequence[tuple[str, int | None]]) -> list[str]:
    """The root's children, from a schema that lists each node before its descendants."""
    names, descendants = [], 0
    for name, children in schema[1:]:
        if descendants:
            descendants -= 1
        else:
            names.append(name)
        descendants += children or 0
    return names
