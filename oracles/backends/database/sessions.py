"""How each database is read from one snapshot, without harm to its user's own transaction."""

import abc
import contextlib
import itertools
import json
import sys
from collections.abc import Generator, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from oracles.arrays import Floats
from oracles.backends.database.statements import SqlDialect

_CURSORS = itertools.count()


class Session(abc.ABC):
    """``table`` holds the parts of a table's name. Only SELECTs are ever run on it."""

    dialect: ClassVar[SqlDialect]

    def __init__(self, connection: Any, table: tuple[str, ...], error: type[Exception]) -> None:
        self._connection, self.error = connection, error
        self.table = ".".join(map(self.dialect.quoted, table))

    @abc.abstractmethod
    def columns(self) -> dict[str, str]:
        """For each column, "number", "boolean" or "other"."""

    @abc.abstractmethod
    def fetch(self, sql: str) -> list[tuple[Any, ...]]: ...

    @abc.abstractmethod
    def stream(self, sql: str, rows: int) -> Generator[Floats, None, None]:
        """The result in batches, with NaN for NULL."""

    @abc.abstractmethod
    def keeps_order(self, sql: str) -> bool:
        """Whether the query gives its rows in the same order each time, as a plain scan does."""

    def numpy_may_succeed(self, error: Exception) -> bool:
        """Whether a statement failed only for its arithmetic or its size."""
        return False

    @abc.abstractmethod
    def close(self) -> None:
        """Give up the snapshot."""


def open_session(connection: Any, table: tuple[str, ...]) -> Session:
    for kind in type(connection).__mro__:
        driver = kind.__module__.partition(".")[0].lstrip("_")
        if driver in _SESSIONS and hasattr(connection, "cursor"):
            return _SESSIONS[driver](connection, table, sys.modules[driver].Error)
    raise ValueError(
        f"connection is a {type(connection).__module__}.{type(connection).__name__}. Give an open "
        "connection from duckdb, psycopg or psycopg2; an SQLAlchemy engine has one as "
        "engine.raw_connection().driver_connection."
    )


def _only_scans(plan: Any, kind: str, below: str, scans: tuple[str, ...]) -> bool:
    steps = plan.get(below, ())
    return plan[kind].strip() in scans and all(_only_scans(s, kind, below, scans) for s in steps)


class DuckDbSession(Session):
    """Reads in a transaction on a second connection, unless only the user's sees the same rows."""

    dialect = SqlDialect(
        "duckdb",
        row_hash="CAST(hash({}) >> 32 AS BIGINT)",
        place_hash="CAST(hash(xor(hash({}), CAST({} AS UBIGINT))) >> 2 AS BIGINT)",
    )
    _NUMBERS = ("tinyint", "smallint", "integer", "bigint", "hugeint", "float", "double", "decimal")
    _SCANS = ("PROJECTION", "FILTER", "SEQ_SCAN", "READ_PARQUET", "PARQUET_SCAN", "READ_CSV")

    def __init__(self, connection: Any, table: tuple[str, ...], error: type[Exception]) -> None:
        super().__init__(connection, table, error)
        self._is_own = False
        # Any error would abort the user's transaction, so the name is looked up before its use.
        if not (catalogs := self._catalogs_holding(table)):
            raise ValueError(
                f"There is no table or view {self.table}. Give a schema's table as a pair, "
                "(schema, name), and a file as a view: CREATE VIEW name AS FROM 'rows.parquet'."
            )
        state = "SELECT txid_current(), current_setting('search_path'), count(*)"
        [(first, path, variables)], [(second, *_)] = (
            self.fetch(f"{state} FROM duckdb_variables()") for _ in range(2)
        )
        if first != second and not variables and "temp" not in catalogs:
            own = connection.cursor()
            try:
                own.execute("SET search_path = ?", [path]).execute(f"DESCRIBE {self.table}")
            except error:  # A view of something that only the user's connection has.
                own.close()
            else:
                own.execute("SET enable_progress_bar = false; BEGIN TRANSACTION READ ONLY")
                self._connection, self._is_own = own, True

    def _catalogs_holding(self, table: tuple[str, ...]) -> list[str]:
        listed = self.fetch(
            "SELECT table_catalog, table_schema, table_name, "
            "in_search_path(table_catalog, table_schema) FROM information_schema.tables"
        )
        wanted, found = [part.encode().lower() for part in table], []  # It folds ASCII only.
        for *parts, in_path in listed:
            catalog, schema, name = (part.encode().lower() for part in parts)
            spellings = [[catalog, schema, name], [schema, name], *[[name]] * in_path]
            if wanted in spellings or (wanted, schema) == ([catalog, name], b"main"):
                found.append(parts[0])
        return found

    def columns(self) -> dict[str, str]:
        described = self._connection.execute(f"SELECT * FROM {self.table} LIMIT 0").description
        kinds = dict.fromkeys(self._NUMBERS, "number") | {"boolean": "boolean"}
        return {name: kinds.get(kind.id.removeprefix("u"), "other") for name, kind, *_ in described}

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return list(self._connection.execute(sql).fetchall())

    def stream(self, sql: str, rows: int) -> Generator[Floats, None, None]:
        with self._connection.sql(sql).to_arrow_reader(rows) as batches:
            for batch in batches:
                columns = [column.to_numpy(zero_copy_only=False) for column in batch.columns]
                yield np.array(columns, dtype=np.float64).T

    def keeps_order(self, sql: str) -> bool:
        [(_, plan)] = self.fetch(f"EXPLAIN (FORMAT JSON) {sql}")
        [(ordered,)] = self.fetch("SELECT current_setting('preserve_insertion_order')")
        return ordered and _only_scans(json.loads(plan)[0], "name", "children", self._SCANS)

    def close(self) -> None:
        if self._is_own:
            self._connection.close()


class PostgresSession(Session):
    """Holds a read-only, repeatable-read transaction, unless the user has one open.

    Each statement runs read-only inside a savepoint, so neither its settings nor its failure
    outlast it.
    """

    dialect = SqlDialect(
        "postgres",
        row_hash="(hash_array_extended(ARRAY[{}], 0) >> 32)",
        place_hash=f"(hashint8extended({{}}, {{}}) & {2**62 - 1})",
        fence=" OFFSET 0",
        least_factor=1e-75,
    )
    _KINDS: ClassVar = {16: "boolean"} | dict.fromkeys((20, 21, 23, 700, 701, 1700), "number")
    _IDLE, _IN_TRANSACTION = 0, 2
    _BAD_ARITHMETIC, _TOO_COMPLEX = "22", "54"  # Classes of SQLSTATE. Underflow is an error here.
    # Compiling a long expression takes longer than running it.
    _SETTINGS = "SET LOCAL jit = off; SET LOCAL extra_float_digits = 3"
    _IN_ORDER = (
        "SET LOCAL synchronize_seqscans = off; SET LOCAL max_parallel_workers_per_gather = 0"
    )
    _began: Any = None
    """When the transaction that this opened began, which tells it from any later one."""

    def columns(self) -> dict[str, str]:
        with self._savepoint() as cursor:
            cursor.execute(f"SELECT * FROM {self.table} LIMIT 0")
            return {each[0]: self._KINDS.get(each[1], "other") for each in cursor.description}

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        with self._savepoint() as cursor:
            cursor.execute(self._SETTINGS)
            if sql.startswith(("FETCH", "EXPLAIN")) or "row_number()" in sql:
                cursor.execute(self._IN_ORDER)
            return self._rows(cursor, sql)

    def numpy_may_succeed(self, error: Exception) -> bool:
        code = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or ""
        return code.startswith((self._BAD_ARITHMETIC, self._TOO_COMPLEX))

    def stream(self, sql: str, rows: int) -> Generator[Floats, None, None]:
        """No savepoint stays open between batches, since the reader may never come back."""
        name = f"sqlearn_rows_{next(_CURSORS)}"
        with self._savepoint(keep=True) as cursor:
            cursor.execute(f"DECLARE {name} NO SCROLL CURSOR FOR {sql}")
        try:
            while batch := self.fetch(f"FETCH {rows} FROM {name}"):
                yield np.array(batch, dtype=np.float64)
        finally:
            if self._status == self._IN_TRANSACTION:
                with contextlib.suppress(self.error), self._savepoint(keep=True) as cursor:
                    cursor.execute(f"CLOSE {name}")

    def keeps_order(self, sql: str) -> bool:
        [([plan],)] = self.fetch(f"EXPLAIN (FORMAT JSON) {sql}")
        scans = ("Seq Scan", "Append", "Subquery Scan", "Result")
        return _only_scans(plan["Plan"], "Node Type", "Plans", scans)

    def close(self) -> None:
        began, self._began = self._began, None
        if began and self._status == self._IN_TRANSACTION and self.fetch("SELECT now()") == began:
            with self._connection.cursor() as cursor:
                if self._connection.autocommit:
                    cursor.execute("ROLLBACK")
                else:
                    self._connection.rollback()

    @property
    def _status(self) -> int:
        return -1 if self._connection.closed else int(self._connection.info.transaction_status)

    @staticmethod
    def _rows(cursor: Any, sql: str) -> list[tuple[Any, ...]]:
        cursor.execute(sql)
        return [tuple(r.values() if isinstance(r, Mapping) else r) for r in cursor.fetchall()]

    @contextlib.contextmanager
    def _savepoint(self, *, keep: bool = False) -> Iterator[Any]:
        with self._connection.cursor() as cursor:
            if self._status == self._IDLE:
                start = "BEGIN" if self._connection.autocommit else "SET TRANSACTION"
                cursor.execute(f"{start} ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                self._began = self._rows(cursor, "SELECT now()")
            cursor.execute("SAVEPOINT sqlearn; SET LOCAL transaction_read_only = on")
            undo = "ROLLBACK TO SAVEPOINT sqlearn; "
            try:
                yield cursor
                undo *= not keep
            finally:
                if not self._connection.closed:
                    cursor.execute(f"{undo}RELEASE SAVEPOINT sqlearn")


_SESSIONS: dict[str, type[Session]] = {
    "duckdb": DuckDbSession,
    "psycopg": PostgresSession,
    "psycopg2": PostgresSession,
}
