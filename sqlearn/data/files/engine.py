"""The DuckDB connection. Users' column names never enter SQL: columns go by position."""

import contextlib
import functools
import glob
import os
from collections.abc import Iterator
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
    # Two readers query at once, and each works on its own query. More threads would only contend.
    [(cores,)] = database.execute("SELECT current_setting('threads')").fetchall()
    database.execute(f"SET GLOBAL threads = {max(cores - 1, 1)}")
    database.execute("SET GLOBAL parquet_metadata_cache = true")
    # Nothing is joined, and this planner would go through every row group for each query.
    database.execute("SET GLOBAL disabled_optimizers = 'join_order'")
    # Each byte is read once, and scratch files are rewritten under the same name.
    database.execute("SET GLOBAL enable_external_file_cache = false")
    return database


@contextlib.contextmanager
def cursor() -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection for one thread."""
    with _database(os.getpid()).cursor() as connection:
        connection.execute("SET enable_progress_bar = false")  # It would write to stdout.
        yield connection


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """Exactly this local file: DuckDB would otherwise expand wildcards in its name."""
    return literal(glob.escape(str(path.absolute())))


def first_line(error: duckdb.Error) -> str:
    return str(error).partition("\n")[0].rstrip(".")


def arrays(connection: duckdb.DuckDBPyConnection, query: str) -> list[NDArray[Any]]:
    return [np.asarray(column) for column in connection.execute(query).fetchnumpy().values()]
