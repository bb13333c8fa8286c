"""What the oracle does with a user's connection, names and columns."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest

from oracles import CellQuery, PrivateOracle, Query, QueryFamily
from tests.database.tables import opened, quoted, rows, store

LABELS = QueryFamily(lambda w, x, y: np.asarray(y) if w[0] else y, parameters=1)
"""In SQL at 0, and streamed at 1."""
NAMES = ['a"; DROP TABLE kept; --', "%s ? $1 {0} \\ p0 row_number()", "x0", "mark.y é\n'"]


def label_rates(oracle):
    return [oracle.ask([LABELS.at([way])])[0].value for way in (0, 1)]


def count(connection, table="examples"):
    return connection.execute(f"SELECT COUNT(*) FROM {table}").fetchone()[0]


@pytest.mark.parametrize("table", NAMES)
def test_any_name_is_only_a_name(connect, table):
    connection, (x, y) = connect(), rows()
    store(connection, x, y, "kept")
    store(connection, x, y, table, NAMES)
    with opened(connection, table, label=NAMES[-1]) as oracle:
        assert oracle.features == tuple(NAMES[:-1])
        oracle.ask([LABELS.at([0]), CellQuery((0,), [[0.0]])], share=0.5)
        oracle.ask([LABELS.at([0])], share=1)
        assert label_rates(oracle) == pytest.approx([y.mean()] * 2)
    assert count(connection, "kept") == count(connection, quoted(table)) == len(y)


def test_other_writers_do_not_move_the_snapshot(connect):
    connection, (x, y) = connect(), rows()
    store(connection, x, y)
    with opened(connection) as oracle:
        connect().execute("UPDATE examples SET y = 1")
        assert label_rates(oracle) == pytest.approx([y.mean()] * 2)
    connection.execute("DELETE FROM examples")
    assert count(connect()) == 0
    with pytest.raises(ValueError, match="closed"):
        label_rates(oracle)


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_the_users_transaction_goes_on_unharmed(connect, ending):
    connection, (x, y) = connect(), rows(100_000 if ending == "COMMIT" else 600, 1)
    store(connection, x, y)
    connection.execute("BEGIN")
    connection.execute("INSERT INTO examples VALUES (1e-200, 1)")
    with pytest.raises(ValueError, match="absent"):
        opened(connection, "absent")
    with opened(connection, dimension=1) as oracle:
        assert oracle.remaining == len(y) + 1
        oracle.ask([Query(lambda x, y: np.tanh(x * x))], most=50, strict=False)
        oracle.ask([Query(lambda x, y: np.tanh(x * x))], share=0.5)
        PrivateOracle(oracle, privacy=(1.0, 1e-6))  # It leaves a stream half read.
    connection.execute("INSERT INTO examples VALUES (0, 1)")
    assert count(connect()) == len(y)
    connection.execute(ending)
    assert count(connect()) == len(y) + 2 * (ending == "COMMIT")


@pytest.mark.parametrize("way", [0, 1], ids=["sql", "stream"])
def test_a_change_that_no_snapshot_hides_is_refused(connect, way):
    store(connection := connect(), *rows())
    connection.execute("BEGIN")
    oracle = opened(connection)
    connection.execute("UPDATE examples SET f2 = f2 + 1e-9 WHERE f0 > 2")
    with pytest.raises(ValueError, match="has changed"):
        oracle.ask([LABELS.at([way])])


def test_a_replaced_parquet_file_is_refused(tmp_path):
    connection, path = duckdb.connect(), tmp_path / "rows.parquet"
    store(connection, *rows(), "source")
    connection.execute(f"COPY source TO '{path}'; CREATE VIEW examples AS FROM '{path}'")
    (oracle := opened(connection)).ask([LABELS.at([0])], share=0.5)
    assert "ORDER BY" not in oracle.passes[-1].sql
    connection.execute(f"COPY (SELECT f0, f1, f2, 1 - y AS y FROM source) TO '{path}'")
    with pytest.raises(ValueError, match="has changed"):
        oracle.ask([LABELS.at([0])], share=1)


def test_it_reads_the_table_that_the_user_would(connect):
    connection, (x, y) = connect(), rows()
    store(connection, x, y)
    connection.execute("CREATE SCHEMA IF NOT EXISTS other")
    connection.execute("CREATE TABLE other.examples AS SELECT * FROM examples LIMIT 50")
    with opened(connection, ("other", "examples")) as oracle:
        assert oracle.remaining == 50
    connection.execute("SET search_path = 'other'")
    with opened(connection) as oracle:
        assert oracle.remaining == 50
    connection.execute("CREATE TEMP TABLE examples AS SELECT * FROM other.examples LIMIT 7")
    assert opened(connection).remaining == 7


def test_a_view_that_would_write_is_refused(postgres):
    store(connection := postgres(), *rows())
    connection.execute("CREATE SEQUENCE ids")
    connection.execute("CREATE VIEW writing AS SELECT nextval('ids') AS id, y FROM examples")
    with pytest.raises(ValueError, match="read-only"):
        opened(connection, "writing", dimension=1)
    assert connection.execute("SELECT nextval('ids')").fetchone() == (1,)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_close_ends_only_its_own_transaction(postgres, driver):
    (x, y), writer = rows(), postgres(autocommit=True)
    store(writer, x, y)
    connection = postgres(pytest.importorskip(driver))
    with opened(connection) as oracle:
        writer.execute("INSERT INTO examples VALUES (0, 0, 0, 1)")
        assert label_rates(oracle) == pytest.approx([y.mean()] * 2)
    assert connection.info.transaction_status == 0
    with opened(connection):
        connection.rollback()
        connection.cursor().execute("DELETE FROM examples")
    connection.commit()
    assert count(writer) == 0


def test_columns_of_any_numeric_type_are_matched_to_a_frame_by_name(connect):
    connection = connect()
    connection.execute("CREATE TABLE t (id TEXT, a NUMERIC(4, 1), b BOOLEAN, c REAL, y BOOLEAN)")
    lines = "('p', 1.5, TRUE, 2, TRUE), ('q', 2.5, FALSE, 4, FALSE), ('r', 99, TRUE, 99, NULL)"
    connection.execute(f"INSERT INTO t VALUES {lines}")
    reference = pd.DataFrame({"c": [2, 4], "other": [0, 0], "b": [0, 1], "a": [1, 3]})
    oracle = opened(connection, "t", features=["a", "b", "c"], reference=reference)
    [answer] = oracle.ask([Query(lambda x, y: np.column_stack([x, y]), bounds=(0, 9))])
    assert [*answer.value] == [2, 0.5, 3, 0.5]
    assert [*oracle.inputs.mean] == [2, 0.5, 3]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ("", {"label": "Y"}, "no column 'Y'"),
        ("", {"features": ["f0", "y"]}, "not the label"),
        ("", {"dimension": 2}, "reference has 2 columns"),
        ("", {"label": "f0", "features": ["f1"], "dimension": 1}, "'f0' is the label"),
        ("ALTER TABLE examples ADD note TEXT", {}, "'note' .* neither numbers"),
        ("UPDATE examples SET y = 2 * y - 1", {}, "the label -1"),
        ("UPDATE examples SET y = NULL", {}, "no row with a label"),
        ("UPDATE examples SET f1 = '-Infinity' WHERE f0 > 1", {}, "'f1' holds an infinite"),
    ],
)
def test_bad_input_is_named_and_holds_no_transaction(connect, change, options, message):
    store(connection := connect(), *rows(50))
    connection.execute(change or "SELECT 1")
    with pytest.raises(ValueError, match=message):
        opened(connection, **options)
    connection.execute("DROP TABLE examples")


def test_another_driver_is_refused():
    with pytest.raises(ValueError, match="duckdb, psycopg or psycopg2"):
        opened(sqlite3.connect(":memory:"))
