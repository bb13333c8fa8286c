"""Parquet files, read by DuckDB a range of rows at a time."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb

from sqlearn.data.codes import Declarations
from sqlearn.data.files import engine
from sqlearn.data.files.cells import Cells, Storage
from sqlearn.data.files.table import Piece, Table

BATCH_CELLS = 2**22
_EXACT_DIGITS = 38  # Of a decimal in DuckDB.
_USUAL_GROWTH, _MOST_GROWTH = 2, 6  # Four pieces are in memory at once.
_FEW_PIECES = 40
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
            schema = connection.execute(
                f"SELECT name, num_children, precision FROM parquet_schema({file})"
            )
            names, digits = zip(*_top_level(schema.fetchall()), strict=True)
        self._stored = [_storage(row[1], n) for row, n in zip(described, digits, strict=True)]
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

    def _pieces(
        self, numbers: Sequence[int], texts: Sequence[int], sparse: bool
    ) -> Iterator[Piece]:
        # At least 8 columns are allowed for, since the work on a row takes memory too.
        step = max(BATCH_CELLS // max(len(numbers) + len(texts), 8), 1)
        if sparse and self._rows > step:
            step = self._sparse_step(step, len(numbers) + len(texts))
        for start in range(0, self._rows, step):
            rows = range(start, min(start + step, self._rows))
            cells = functools.partial(self._cells, rows, numbers)
            yield Piece(cells, rows.stop / self._rows, functools.partial(self._place, start))

    def _sparse_step(self, step: int, columns: int) -> int:
        """More rows if most cells are null, in whole row groups: each query has a fixed cost."""
        with self._connection() as connection:
            [(filled, group)] = connection.execute(f"""
                SELECT max(cells / rows), max(rows) FROM (
                    SELECT sum(num_values - coalesce(stats_null_count, 0)) AS cells,
                        greatest(any_value(row_group_num_rows), 1) AS rows
                    FROM parquet_metadata({engine.file_literal(self.path)}) GROUP BY row_group_id
                )""").fetchall()
        # That cost grows with the number of row groups, so long files repay larger pieces.
        wanted = min(max(self._rows / step / _FEW_PIECES, _USUAL_GROWTH), _MOST_GROWTH)
        step = int(step * min(max(columns / (filled or 1), 1), wanted))
        return step - step % int(group) or step

    @contextlib.contextmanager
    def _cells(self, rows: range, numbers: Sequence[int]) -> Iterator[Cells]:
        aliases = ", ".join(f"c{i}" for i in range(len(self._stored)))
        spelled = {i for i in numbers if self._stored[i] == "text"}  # Text, or any other type.
        columns = (
            f"c{i}::VARCHAR AS c{i}" if i in spelled else f"c{i}" for i in range(len(self._stored))
        )
        relation = (
            f"(SELECT (file_row_number - {rows.start})::INT AS row, {', '.join(columns)} "
            f"FROM {self._file} AS file({aliases}) "
            f"WHERE file_row_number >= {rows.start} AND file_row_number < {rows.stop})"
        )
        with self._connection() as connection:
            yield Cells(connection, relation, len(rows))

    def _place(self, start: int, row: int) -> str:
        return f"{self.path}, row {start + row + 1:,}"


def _storage(kind: str, digits: int) -> Storage:
    if kind == "DOUBLE" and digits > _EXACT_DIGITS:
        return "wide decimal"
    if kind.startswith("DECIMAL") and kind.endswith(")"):
        return "decimal"
    return "float32" if kind == "FLOAT" else "number" if _NUMERIC.fullmatch(kind) else "text"


def _top_level(schema: Sequence[tuple[str, int | None, int | None]]) -> list[tuple[str, int]]:
    """Each column's name and decimal digits. The schema lists a node before its descendants."""
    names, descendants = [], 0
    for name, children, digits in schema[1:]:
        if descendants:
            descendants -= 1
        else:
            names.append((name, digits or 0))
        descendants += children or 0
    return names
