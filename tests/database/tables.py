"""Rows for the tests, and a way to put them in either database."""

import duckdb
import numpy as np

from oracles import DatabaseOracle, Gaussian, TableOracle


def rows(size=600, dimension=3, *, gaps=0.0, sharpness=1.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((size, dimension))
    score = sharpness * x @ np.linspace(1.5, -1, dimension)
    y = (score + rng.logistic(size=size) > 0.3).astype(int)
    return np.where(rng.random(x.shape) < gaps, np.nan, x), y


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def store(connection, x, y, table="examples", names=None):
    """A hidden value is NaN in rows of label 1, and NULL in the rest."""
    names = [*map(quoted, names or [*(f"f{i}" for i in range(x.shape[1])), "y"])]
    columns = ", ".join(f"{name} FLOAT8" for name in names[:-1])
    connection.execute(f"CREATE TABLE {quoted(table)} ({columns}, {names[-1]} INTEGER)")
    if isinstance(connection, duckdb.DuckDBPyConnection):
        connection.register("given", {f"c{i}": c.copy() for i, c in enumerate([*x.T, y])})
        hidden = f"CASE WHEN c{x.shape[1]} = 1 THEN CAST('nan' AS DOUBLE) END"
        values = ", ".join(f"COALESCE(c{i}, {hidden})" for i in range(x.shape[1]))
        connection.execute(f"INSERT INTO {quoted(table)} SELECT {values}, c{x.shape[1]} FROM given")
        connection.unregister("given")
        return
    with connection.cursor().copy(f"COPY {quoted(table)} FROM STDIN") as copy:
        for values, label in zip(x.tolist(), y.tolist(), strict=True):
            copy.write_row([*(v if v == v or label else None for v in values), label])


def opened(connection, table="examples", dimension=3, **options):
    options = {"label": "y", "reference": Gaussian.correlated(dimension), "rng": 0} | options
    return DatabaseOracle(connection, table, **options)


def twins(connection, x, y, **options):
    """The same rows in the database and in memory."""
    store(connection, x, y)
    options = {"reference": Gaussian.correlated(x.shape[1]), "rng": 0} | options
    return opened(connection, **options), TableOracle(x, y, **options)


def streamed(oracle):
    return [each.reason for each in oracle.passes if each.kind == "stream"]
