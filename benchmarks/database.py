"""A logistic fit on a Parquet file: through SQL, by `sqlearn fit`, and by dask-glm.

Each runs in a process of its own, start-up and reading included. The large file takes 1.7 GB in
the temporary folder. DASK_GLM_PYTHON names an interpreter that has dask-glm, if this one has not.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import main, report
from benchmarks.large_tables import fit_arguments, measured, write_rows
from sqlearn.fitting.model_file import read_model

_OURS = """
import json, sys, duckdb, numpy as np
from oracles import DatabaseOracle, TableOracle
from sqlearn import LikelihoodLearner

rows, reference, out, where = sys.argv[1:]
connection = duckdb.connect(config={"enable_external_file_cache": False})
def read(path):
    return np.column_stack(list(connection.read_parquet(path).fetchnumpy().values()))
known = read(reference)[:, :-1]
if where == "memory":
    table = read(rows)
    oracle = TableOracle(table[:, :-1], table[:, -1], reference=known)
else:
    connection.read_parquet(rows).create_view("examples")
    oracle = DatabaseOracle(connection, "examples", label="label", reference=known)
odds = LikelihoodLearner().learn(oracle).score.log_odds(np.eye(11, 10))
passes = [each.kind for each in getattr(oracle, "passes", ())]
json.dump({"weights": [*(odds[:-1] - odds[-1]), odds[-1]], "passes": passes}, open(out, "w"))
"""
# The rows are read once and kept, if `keep`. Newton's last step squares its tolerance.
_PEER = """
import json, sys, dask, dask.array as da, numpy as np, pyarrow.parquet as pq
from dask_glm import algorithms

rows, out, solver, keep = sys.argv[1:]
layout = pq.ParquetFile(rows).metadata
def read(group):
    table = pq.ParquetFile(rows).read_row_group(group, use_threads=False)
    *x, y = (column.to_numpy() for column in table.columns)
    return np.array([*x, np.ones(len(y)), y]).T
table = da.concatenate([
    da.from_delayed(dask.delayed(read)(g), (layout.row_group(g).num_rows, 12), float)
    for g in range(layout.num_row_groups)
])
X, y = table[:, :-1], table[:, -1]
if keep == "kept":
    X, y = dask.persist(X, y)
options = {"tol": 1e-3} if solver == "newton" else {}
weights = getattr(algorithms, solver)(X, y, normalize=False, **options)
json.dump({"weights": weights.tolist()}, open(out, "w"))
"""


def _cost(*arguments, **options):
    """Seconds on the clock, seconds of CPU, and peak megabytes."""
    before = sum(os.times()[2:4])
    seconds, megabytes = measured(*arguments, **options)
    return seconds, sum(os.times()[2:4]) - before, megabytes


def _compare(size, seed):
    with tempfile.TemporaryDirectory() as name:
        folder, out = Path(name), Path(name) / "out.json"
        rows = write_rows(folder / "rows.parquet", size, visible=None, seed=seed)
        command = fit_arguments(folder, rows)

        def run(*arguments, **options):
            return _cost("-c", *arguments, **options), json.loads(out.read_text())

        arguments = (_OURS, rows, folder / "reference.parquet", out)
        exact = np.array(run(*arguments, "memory")[1]["weights"])
        in_sql, found = run(*arguments, "database")
        report("DatabaseOracle, passes", len(found["passes"]), at_most=10)
        report("DatabaseOracle, passes streamed", found["passes"].count("stream"), at_most=0)
        ours = {"DatabaseOracle": (in_sql, found["weights"])}
        from_file = _cost("-m", "sqlearn", *command)
        odds = read_model(command[-1]).score.log_odds(np.eye(11, 10))
        ours["sqlearn fit"] = from_file, [*(odds[:-1] - odds[-1]), odds[-1]]

        python, peers = os.environ.get("DASK_GLM_PYTHON", sys.executable), []
        for solver, keep in [("newton", "kept"), ("lbfgs", "kept"), ("newton", "read again")]:
            cost, found = run(_PEER, rows, out, solver, keep, python=python)
            gap = np.abs(found["weights"] - exact).max()
            what = f"{cost[1]:.1f} s of CPU, {cost[2]:.0f} MB, weights within {gap:.1g}"
            report(f"dask-glm, {solver}, rows {keep} ({what})", cost[0], unit=" s")
            peers.append(cost)
        fastest = np.min(peers, axis=0)
        for what, ((seconds, cpu, megabytes), weights) in ours.items():
            report(f"{what} ({cpu:.1f} s of CPU)", seconds, unit=" s")
            report(f"{what}, peak memory", megabytes, at_most=500, unit=" MB")
            gap = np.abs(weights - exact).max()
            report(f"{what}, largest gap from the in-memory weights", gap, at_most=1e-6)
            report(f"fastest dask-glm / {what}", fastest[0] / seconds, at_least=2)
            report(f"fastest dask-glm / {what}, by CPU", fastest[1] / cpu)


def small(options):
    """1e6 rows of 10 features."""
    _compare(10**6, seed=1)


def large(options):
    """2e7 rows of 10 features."""
    _compare(2 * 10**7, seed=2)


if __name__ == "__main__":
    main(small, large)
