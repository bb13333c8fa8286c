"""The file commands, timed as a user runs them: each in a process of its own, start-up included.

The large file takes 1 GB in the temporary folder while its part runs.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from benchmarks.harness import main, report

FEATURES = [f"x{i}" for i in range(10)]
CELLS = ", ".join(f"floor({name} * 4)" for name in FEATURES)
SHOWN = ", ".join(f"count({name})" for name in FEATURES)


def write_rows(path, rows, *, visible, seed):
    """Correlated features and a noisy linear label; each row shows one feature, or all."""

    def uniform(stream):
        return f"(hash(range * 16 + {stream + (seed << 40)}) / 2 ** 64 - 0.5)"

    drawn = [f"2 * {uniform(i)} + {uniform(-1)} AS {name}" for i, name in enumerate(FEATURES)]
    score = " + ".join(f"{(-1) ** i * (i + 1)} * {name}" for i, name in enumerate(FEATURES))
    shown = [
        name if visible is None else f"CASE WHEN focus = {i} THEN {name} END AS {name}"
        for i, name in enumerate(FEATURES)
    ]
    query = f"""
        COPY (
            SELECT {", ".join(shown)}, (({score} > 0) != ({uniform(-2)} > 0.4))::INT AS label
            FROM (
                SELECT {", ".join(drawn)}, range, floor(({uniform(-3)} + 0.5) * 10) AS focus
                FROM range({rows})
            )
        ) TO '{path}'"""
    measured("-c", f"import duckdb; duckdb.sql({query!r})")
    return path


def measured(*arguments, python=sys.executable):
    """Seconds and peak megabytes of one Python process."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            [python, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        errors.seek(0)
        assert status == 0, errors.read().decode()
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def best(*arguments, repeats=2):
    return min(measured(*arguments) for _ in range(repeats))


def grouped_count(path, select):
    query = f"SELECT label, {select} FROM '{path}' GROUP BY ALL"
    return best("-c", f"import duckdb; duckdb.sql({query!r}).fetchall()")[0]


def fit_arguments(folder, rows):
    reference = write_rows(folder / "reference.parquet", 10**5, visible=None, seed=0)
    return ["fit", rows, "--label", "label", "--reference", reference, "--out", folder / "m.json"]


def large(options):
    """`fit` on 1e8 fragments in Parquet, against two readings of "DuckDB's own grouped count"."""
    with tempfile.TemporaryDirectory() as name:
        rows = write_rows(Path(name) / "rows.parquet", 10**8, visible=1, seed=1)
        seconds, megabytes = best("-m", "sqlearn", *fit_arguments(Path(name), rows))
        report("fit, 1e8 fragments", seconds, unit=" s")
        report("fit, peak memory", megabytes, at_most=1000, unit=" MB")
        for what, select in [("by cell and label", f"{CELLS}, count(*)"), ("by label", SHOWN)]:
            peer = grouped_count(rows, select)
            report(f"DuckDB {duckdb.__version__}, values counted {what}", peer, unit=" s")
            report(f"fit / count {what}", seconds / peer, at_most=3)


def sizes(options):
    """Each command on each format, from a small table up."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size in (10**4, 10**6, 10**7):
            for ending in ("csv", "parquet"):
                rows = write_rows(folder / f"rows.{ending}", size, visible=1, seed=1)
                fit = fit_arguments(folder, rows)
                tabulate = ["tabulate", rows, "--label", "label", "--out", folder / "counts.csv"]
                for command in (fit, tabulate, ["predict", folder / "m.json", rows]):
                    seconds, megabytes = measured("-m", "sqlearn", *command)
                    what = f"{command[0]}, {size:.0e} fragments, {ending} ({megabytes:.0f} MB)"
                    report(what, seconds, unit=" s")
                peer = grouped_count(rows, f"{CELLS}, count(*)")
                report(f"DuckDB's grouped count, {size:.0e}, {ending}", peer, unit=" s")


if __name__ == "__main__":
    main(large, sizes)
