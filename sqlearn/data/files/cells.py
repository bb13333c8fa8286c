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

from oracles.arrays import Ints
from sqlearn.data.files import engine
from sqlearn.data.precision import as_written
from sqlearn.data.source import Sparse, Texts

Storage: TypeAlias = Literal["text", "float32", "decimal", "wide decimal", "number"]

MOST_QUERIES = 16
"""A column to a query skips the most gaps, but a wide table would spend its time on planning."""


@attrs.frozen
class Cells:
    connection: duckdb.DuckDBPyConnection
    relation: str
    """SQL for the rows, in order: ``row`` counts from 0, and column ``i`` is called ``ci``."""
    rows: int

    def numbers(
        self, stored: Mapping[int, Storage], decimal: str
    ) -> tuple[dict[int, Sparse], dict[int, Texts]]:
        """By position, with infinity where a cell is no plain finite number; and those cells."""
        positions, found = list(stored), {}
        step = math.ceil(len(positions) / MOST_QUERIES) or 1
        for group in (positions[start : start + step] for start in range(0, len(positions), step)):
            values = ", ".join(f"coalesce({_number(i, stored[i], decimal)}, 'nan')" for i in group)
            filled = " OR ".join(_filled(i, stored[i]) for i in group)
            rows, *columns = engine.arrays(
                self.connection, f"SELECT row, {values} FROM {self.relation} WHERE {filled}"
            )
            for position, column in zip(group, columns, strict=True):
                shown = Sparse(rows, as_written(column))
                found[position] = shown.where(~np.isnan(column))
        odd = [i for i, shown in found.items() if np.isinf(shown.values).any()]
        return found, {
            i: self.texts([i], f"isinf({_number(i, stored[i], decimal)})")[0] for i in odd
        }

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
        [distinct] = self.connection.execute(
            f"SELECT {pairs} FROM (SELECT {lists} {rows})"
        ).fetchall()
        columns = []
        for hashes, pairs_found in zip(hashed, distinct, strict=True):
            cells = dict(sorted((key, (cell or "").strip()) for key, cell in pairs_found or ()))
            columns.append(Texts(list(cells.values()), _positions(hashes, list(cells))))
        return columns


def _positions(hashes: NDArray[np.uint64], keys: list[int]) -> Ints:
    """Among the ascending keys. Labels have two, for which a comparison is quicker."""
    if len(keys) == 2:
        return np.asarray(hashes == keys[1], dtype=np.int64)
    return np.array(keys, dtype=np.uint64).searchsorted(hashes)


def _filled(position: int, storage: Storage) -> str:
    return f"c{position} NOT IN ('', 'NA')" if storage == "text" else f"c{position} IS NOT NULL"


def _number(position: int, storage: Storage, decimal: str) -> str:
    column = f"c{position}"
    if storage == "float32":
        return column
    if storage == "decimal":  # DuckDB's own cast of a wide decimal can miss the nearest float.
        return f"{column}::VARCHAR::DOUBLE"
    if storage == "wide decimal":  # It arrives as a float whose last digit is unsure.
        return f"printf('%.15g', {column})::DOUBLE"
    if storage == "number":
        return f"{column}::DOUBLE"
    # DuckDB's cast would take 1_2 for 12, and +-1 for -1.
    marks = ["_", "+-"] if decimal == "." else ["_", "+-", "."]
    odd = " OR ".join(f"contains({column}, '{mark}')" for mark in marks)
    pointed = column if decimal == "." else f"replace({column}, ',', '.')"
    plain = f"CASE WHEN NOT ({odd}) THEN TRY_CAST({pointed} AS DOUBLE) END"
    return f"CASE WHEN {_filled(position, storage)} THEN coalesce({plain}, 'inf') END"
