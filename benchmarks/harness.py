"""What the benchmarks share: a clock, a memory gauge, the data folder and the verdict lines."""

import argparse
import resource
import time
from pathlib import Path

import numpy as np


def timed(action, *, repeats=1):
    """The least wall-clock time over ``repeats`` calls, and the last result."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = action()
        best = min(best, time.perf_counter() - start)
    return best, result


def peak_megabytes(who=resource.RUSAGE_SELF):
    return resource.getrusage(who).ru_maxrss / 1024


def report(name, value, *, at_least=None, at_most=None, unit=""):
    """Print one figure beside its target, if it has one."""
    limits = [] if at_least is None else [f">= {at_least:g}"]
    if at_most is not None:
        limits.append(f"<= {at_most:g}")
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    verdict = f"  [{'met' if met else 'MISSED'}: {', '.join(limits)}]" if limits else ""
    print(f"{name}: {value:.4g}{unit}{verdict}", flush=True)


def load_table(folder, name):
    """Feature names, features and 0/1 labels of ``NAME.csv.gz``, whose last column is the label."""
    table = np.genfromtxt(Path(folder) / f"{name}.csv.gz", delimiter=",", names=True)
    columns = np.column_stack([table[column] for column in table.dtype.names])
    return list(table.dtype.names[:-1]), columns[:, :-1], columns[:, -1].astype(int)


def main(*parts):
    """Run the parts named on the command line, or all. Each takes the parsed options."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(by_name)}")
    parser.add_argument("--data", type=Path, help="a folder of NAME.csv.gz tables")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(by_name):
        parser.error(f"no part is called {', '.join(sorted(unknown))}")
    for name in options.parts or by_name:
        print(f"# {name}", flush=True)
        by_name[name](options)
