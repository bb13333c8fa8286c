"""The DuckDB connection. Users' column names never enter SQL: columns go by position."""

import functools
import glob
import os
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray


@functools.cache
def _database(process: int) -> duckdb.DuckDBPyConnection:
    """One for each process, since a connection does not survive a fork."""
    database = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    database.execute("SET GLOBAL parquet_metadata_cache = true")
    # Each byte is read once, and scratch files are rewritten under the same name.
    database.execute("SET GLOBAL enable_external_file_cache = false")
    return database


def cursor() -> duckdb.DuckDBPyConnection:
    """A connection for one thread to use and close."""
    connection = _database(os.getpid()).cursor()
    connection.execute("SET enable_progress_bar = false")  # It would write to stdout.
    return connection


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """Exactly this local file: DuckDB would otherwise expand wildcards in its name."""
    return literal(glob.escape(str(path.absolute())))


def first_line(error: duckdb.Error) -> str:
    return str(error).partition("\n")[0].rstrip(".")


def selected(position: int, *, number: bool) -> str:
    """SQL for a column as numbers with NaN for a gap, or as text."""
    return f"coalesce(c{position}::DOUBLE, 'nan')" if number else f"c{position}::VARCHAR"


def arrays(query: str) -> list[NDArray[Any]]:
    with cursor() as connection:
        return [np.asanyarray(column) for column in connection.execute(query).fetchnumpy().values()]
