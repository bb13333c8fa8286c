"""The cover learner's accuracy, speed and reach, and the cost of a simulated cell query."""

import functools
import time

import numpy as np

from benchmarks.harness import load_table, main, peak_megabytes, report, timed
from oracles import (
    Box,
    CellQuery,
    ExactOracle,
    Gaussian,
    Mixture,
    NoisyOracle,
    SampleOracle,
    TableOracle,
    World,
    random_halfspace,
)
from sqlearn import CoverLearner

EPSILON = 0.02
INPUTS = {
    "gaussian": lambda d: Gaussian.correlated(d, 0.6),
    "box": lambda d: Box(np.zeros(d), np.arange(1, d + 1)),
    "mixture": lambda d: Mixture(
        [Gaussian.correlated(d, 0.6), Gaussian(np.linspace(2, -1, d), np.eye(d) / 2)], [0.6, 0.4]
    ),
}
ORACLES = {
    "exact": lambda inputs, target, rng: ExactOracle(inputs, target),
    "clean": lambda inputs, target, rng: SampleOracle(inputs, target, visible=1, rng=rng),
    "known": lambda inputs, target, rng: NoisyOracle(inputs, target, 0.4, visible=1, rng=rng),
    "bounded": lambda inputs, target, rng: NoisyOracle(
        inputs, target, 0.4, bound=0.45, visible=1, rng=rng
    ),
}


def fits(inputs, make_oracle, trials, seed, epsilon=EPSILON, loss="cells"):
    """The error and the seconds of each trial, each with a new random target."""
    outcomes = []
    for rng in np.random.default_rng(seed).spawn(trials):
        world = World(inputs, random_halfspace(inputs, rng=rng))
        oracle = make_oracle(inputs, world.target, rng)
        start = time.process_time()
        fit = CoverLearner(epsilon, loss=loss, rng=rng).learn(oracle)
        outcomes.append((world.error(fit.hypothesis), time.process_time() - start))
    return np.array(outcomes).T


def accuracy(options):
    shares, worst = [], 0
    for d in (2, 3, 4):
        for i, (name, inputs) in enumerate(INPUTS.items()):
            for j, (kind, make_oracle) in enumerate(ORACLES.items()):
                errors, seconds = fits(inputs(d), make_oracle, 20, [d, i, j])
                shares.append(np.mean(errors <= EPSILON))
                worst = max(worst, errors.max())
                print(f"d={d} {name} {kind}: {shares[-1]:.0%} in {np.median(seconds):.2f} s")
    report("least share within epsilon", min(shares), at_least=0.95)
    report("largest error", worst)
    report("peak memory", peak_megabytes(), at_most=1000, unit=" MB")


def speed(options):
    for d in (2, 3, 4):
        _, seconds = fits(INPUTS["gaussian"](d), ORACLES["bounded"], 9, d)
        report(f"Gaussian fit, d={d}", np.median(seconds), at_most=0.5, unit=" s")


def histogram(options):
    """The paper's own loss, with 30% flips that are known or bounded by 0.4."""

    def noisy(bound, inputs, target, rng):
        return NoisyOracle(inputs, target, 0.3, bound=bound, visible=1, rng=rng)

    _, seconds = fits(INPUTS["gaussian"](2), functools.partial(noisy, 0.4), 9, 7, 0.1, "histogram")
    report("d=2, epsilon 0.1, bounded: slowest fit", seconds.max(), at_most=3, unit=" s")
    for d in (2, 3):
        for i, (name, inputs) in enumerate(INPUTS.items()):
            for bound in (None, 0.4):
                oracles, seed = functools.partial(noisy, bound), [7, d, i, bool(bound)]
                errors, seconds = fits(inputs(d), oracles, 20, seed, 0.05, "histogram")
                label = f"d={d} {name}, bound {bound}, {np.median(seconds):.2f} s a fit"
                report(f"{label}: share within 0.05", np.mean(errors <= 0.05), at_least=0.95)


def reach(options):
    for d in (5, 6, 7, 8):
        errors, seconds = fits(INPUTS["gaussian"](d), ORACLES["bounded"], 20, d)
        report(f"d={d}, {np.median(seconds):.1f} s a fit: share", np.mean(errors <= EPSILON))
    report("peak memory", peak_megabytes(), at_most=1000, unit=" MB")


def cell_query(options):
    inputs = INPUTS["gaussian"](4)
    target = random_halfspace(inputs, rng=0)
    query = CellQuery((0,), [inputs.quantile_edges(0, 16)])

    def seconds(samples):
        def ask():
            return SampleOracle(inputs, target, visible=1, samples=samples, rng=0).ask([query])

        return timed(ask, repeats=200)[0]

    report("1e4 examples", seconds(10**4) * 1e3, unit=" ms")
    report("time on 1e12 examples / time on 1e4", seconds(10**12) / seconds(10**4), at_most=2)


def occupancy(options):
    if options.data is None:
        print("skipped: it needs --data")
        return
    names, x, y = load_table(options.data, "occupancy")
    x = x[:, [names.index(name) for name in ("temperature", "light", "co2")]]
    for rate, bound in ((0.0, None), (0.2, None), (0.2, 0.3)):
        errors = []
        for rng in np.random.default_rng(0).spawn(20):
            cuts = [int(0.35 * len(y)), int(0.8 * len(y))]
            reference, train, test = np.split(rng.permutation(len(y)), cuts)
            shown = rng.integers(3, size=(len(train), 1)) == np.arange(3)
            labels = y[train] ^ (rng.random(len(train)) < rate)
            fragments = np.where(shown, x[train], np.nan)
            oracle = TableOracle(fragments, labels, reference=x[reference], bound=bound, rng=rng)
            fit = CoverLearner(epsilon=EPSILON, rng=rng).learn(oracle)
            errors.append(np.mean(fit.hypothesis.predict(x[test]) != y[test]))
        report(f"test error, flips {rate}, bound {bound}", np.mean(errors), at_most=0.025)


if __name__ == "__main__":
    main(accuracy, speed, histogram, reach, cell_query, occupancy)
