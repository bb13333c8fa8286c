"""Columns out of DuckDB, in the same way for a block of CSV and a range of Parquet rows.

Fragments are mostly gaps, so only the cells that hold a number are fetched.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

import attrs
import duckdb
import numpy as np
from numpy.typing import NDArray

from sqlearn.data.files import engine
from sqlearn.data.precision import as_written
from sqlearn.data.source import Sparse, Texts

Storage: TypeAlias = Literal["text", "float32", "decimal", "wide decimal", "number"]

MOST_QUERIES = 16
"""A column to a query skips the most gaps, but a wide table would spend its time on planning."""
_FIRST_ROWS = 2**12  # They usually show every level, which spares a scan.


@attrs.frozen
class Cells:
    connection: duckdb.DuckDBPyConnection
    relation: str
    """SQL for the rows, in order: ``row`` counts from 0, and column ``i`` is called ``ci``."""
    rows: int
    text: str | None = None
    """What the rows were read from, if that is at hand: marks that it lacks are not sought."""

    def numbers(
        self, stored: Mapping[int, Storage], decimal: str
    ) -> tuple[dict[int, Sparse], dict[int, Texts]]:
        """By position, with infinity where a cell is no plain finite number; and those cells."""
        positions, found = list(stored), {}
        # DuckDB's cast would take 1_2 for 12, and +-1 for -1.
        marks = ["_", "+-"] if decimal == "." else ["_", "+-", "."]
        marks = [mark for mark in marks if self.text is None or mark[0] in self.text]
        sql = {i: _number(f"c{i}", storage, decimal, marks) for i, storage in stored.items()}
        step, every = math.ceil(len(positions) / MOST_QUERIES) or 1, None
        for group in (positions[start : start + step] for start in range(0, len(positions), step)):
            values = ", ".join(f"coalesce({sql[i]}, 'nan')" for i in group)
            filled = " OR ".join(f"c{i} IS NOT NULL" for i in group)
            rows, *columns = engine.arrays(
                self.connection, f"SELECT row, {values} FROM {self.relation} WHERE {filled}"
            )
            if len(rows) == self.rows:  # Full columns share their row numbers, to halve the memory.
                rows = every = rows if every is None else every
            for position, column in zip(group, columns, strict=True):
                shown = Sparse(rows, as_written(column))
                found[position] = shown.where(~np.isnan(column))
        odd = [i for i, shown in found.items() if np.isinf(shown.values).any()]
        return found, {i: self.texts([i], f"isinf({sql[i]})")[0] for i in odd}

    def texts(self, positions: Sequence[int], condition: str = "true") -> list[Texts]:
        """Each distinct cell is fetched once, and the rows as hashes, which is far quicker."""
        if not positions:
            return []
        rows = f"FROM {self.relation} WHERE {condition}"
        hashed = engine.arrays(
            self.connection, f"SELECT {', '.join(f'hash(c{i})' for i in positions)} {rows}"
        )
        lists = ", ".join(f"list(DISTINCT c{i}) AS c{i}" for i in positions)
        pairs = ", ".join(f"[(hash(x), x::VARCHAR) FOR x IN c{i}]" for i in positions)
        for limit in (_FIRST_ROWS, self.rows):
            [distinct] = self.connection.execute(
                f"SELECT {pairs} FROM (SELECT {lists} {rows} AND row < {limit})"
            ).fetchall()
            if all(columns := list(map(_texts, hashed, distinct))):
                break
        return list(filter(None, columns))


def _texts(hashes: NDArray[np.uint64], pairs: list[tuple[int, str | None]] | None) -> Texts | None:
    """None unless the pairs of a hash and its cell include all of these hashes."""
    cells = dict(sorted((key, (cell or "").strip()) for key, cell in pairs or ()))
    keys = np.array(list(cells), dtype=np.uint64)
    if len(keys) == 2:  # Labels, mostly, for which comparing is quicker than searching.
        second = hashes == keys[1]
        complete = (second | (hashes == keys[0])).all()
        return Texts(list(cells.values()), second.astype(np.int32)) if complete else None
    codes = keys.searchsorted(hashes)
    complete = codes.max(initial=-1) < len(keys) and np.array_equal(keys[codes], hashes)
    return Texts(list(cells.values()), codes) if complete else None


def _number(column: str, storage: Storage, decimal: str, marks: Sequence[str]) -> str:
    if storage == "float32":
        return column
    if storage == "decimal":  # DuckDB's own cast of a wide decimal can miss the nearest float.
        return f"{column}::VARCHAR::DOUBLE"
    if storage == "wide decimal":  # It arrives as a float whose last digit is unsure.
        return f"printf('%.15g', {column})::DOUBLE"
    if storage == "number":
        return f"{column}::DOUBLE"
    odd = " OR ".join(f"contains({column}, '{mark}')" for mark in marks) or "false"
    pointed = column if decimal == "." else f"replace({column}, ',', '.')"
    plain = f"CASE WHEN NOT ({odd}) THEN TRY_CAST({pointed} AS DOUBLE) END"
    return f"CASE WHEN {column} NOT IN ('', 'NA') THEN coalesce({plain}, 'inf') END"
