"""Listing separable labellings: published counts, and speed beside HiGHS and Sage.

Sage is optional: pip install passagemath-polyhedra passagemath-modules passagemath-graphs
passagemath-flint.
"""

import itertools
from functools import partial

import numpy as np
from scipy.optimize import linprog

from benchmarks.harness import main, peak_megabytes, report, timed
from sqlearn.geometry import cover_count, dichotomies

CUBE_COUNTS = {1: 4, 2: 14, 3: 104, 4: 1882, 5: 94572}  # OEIS A000609
GRID_COUNTS = {1: 2, 2: 14, 3: 58, 7: 1498, 12: 12790, 20: 97870, 30: 493382}  # OEIS A114146


def cube(dimension):
    return np.array(list(itertools.product([0.0, 1.0], repeat=dimension)))


def grid(side):
    return np.array(list(itertools.product(range(side), repeat=2)), dtype=float)


def realised(points, weights, thresholds):
    """The distinct labellings that the halfspaces give, each as packed bytes."""
    found = set()
    for start in range(0, len(weights), 1024):
        block = slice(start, start + 1024)
        labels = (points @ weights[block].T > thresholds[block]).T
        found.update(map(bytes, np.packbits(labels, axis=1)))
    return found


def by_linear_programs(points):
    """Goldberg's method: extend each labelling both ways, with one HiGHS program for each."""
    lifted = np.column_stack([points, -np.ones(len(points))])

    def separable(signs):
        rows = -np.array(signs)[:, None] * lifted[: len(signs)]
        return linprog(np.zeros(lifted.shape[1]), rows, -np.ones(len(rows)), bounds=(None, None))

    labellings = [()]
    for _ in points:
        extended = [(*signs, sign) for signs in labellings for sign in (-1, 1)]
        labellings = [signs for signs in extended if separable(signs).success]
    return {bytes(np.packbits(np.array(signs) > 0)) for signs in labellings}


def counts(_options):
    rng = np.random.default_rng(0)
    cases = [(f"cube {n}", cube(n), count) for n, count in CUBE_COUNTS.items()]
    cases += [(f"grid {n}", grid(n), count) for n, count in GRID_COUNTS.items()]
    cases.append(("grid 30, spacing 0.1, offset 1000", grid(30) / 10 + 1000, GRID_COUNTS[30]))
    for n, d in [(10, 2), (20, 3), (12, 4), (30, 4), (500, 2), (20, 7)]:
        cases.append((f"{n} Gaussian points, d = {d}", rng.normal(size=(n, d)), cover_count(n, d)))
    for name, points, expected in cases:
        seconds, (weights, thresholds) = timed(partial(dichotomies, points))
        distinct = len(realised(points, weights, thresholds))
        print(f"{name}: {len(weights):,} rows, {distinct:,} labellings, {seconds:.3g} s")
        report(
            "  missing or repeated", abs(distinct - expected) + len(weights) - distinct, at_most=0
        )
    report("peak memory", peak_megabytes(), unit=" MB")


def small(_options):
    """The sizes at which a cover learner calls it."""
    rng = np.random.default_rng(1)
    for n, d in [(26, 2), (26, 3), (12, 4), (16, 5), (12, 7)]:
        seconds, _ = timed(partial(dichotomies, rng.normal(size=(n, d))), repeats=20)
        report(f"{n} points, d = {d}", 1e3 * seconds, unit=" ms")


def highs(_options):
    points = np.random.default_rng(2).normal(size=(20, 2))
    ours, halfspaces = timed(partial(dichotomies, points), repeats=20)
    theirs, labellings = timed(partial(by_linear_programs, points))
    assert realised(points, *halfspaces) == labellings
    _compare("HiGHS, 20 points in the plane", ours, theirs, at_least=2000)


def sage(_options):
    try:
        from passagemath_polyhedra import QQ, HyperplaneArrangements
    except ImportError:
        print("Skipped: Sage is not installed. The top of this file names its packages.")
        return
    # Integer coordinates keep Sage's exact arithmetic cheap.
    points = np.random.default_rng(3).integers(-1000, 1000, size=(50, 2))
    planes = [[(int(x), int(y), -1), 0] for x, y in points]
    arrangement = HyperplaneArrangements(QQ, ("u", "v", "t"))(*planes)
    ours, halfspaces = timed(partial(dichotomies, points), repeats=20)
    theirs, regions = timed(arrangement.regions)
    assert len(realised(points, *halfspaces)) == len(regions)
    _compare("Sage, 50 points in the plane", ours, theirs, at_least=1000)


def _compare(name, ours, theirs, *, at_least):
    print(f"{name}: {theirs:.3g} s; dichotomies: {1e3 * ours:.3g} ms")
    report("  speed-up", theirs / ours, at_least=at_least, unit="x")


if __name__ == "__main__":
    main(counts, small, highs, sage)
