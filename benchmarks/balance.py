"""A reference that is only nearly right, sources that disagree, and no reference at all."""

import numpy as np
from scipy.special import expit

from benchmarks.harness import main, report
from oracles import CountsOracle, TableOracle
from sqlearn import LikelihoodLearner
from tests.likelihood.worlds import (
    count_table,
    estimates,
    fragments,
    gaussian_rows,
    logistic_labels,
)

SEED, TRIALS, DIMENSION, REFERENCE_ROWS = 100, 30, 6, 10_000
SHIFT, STRETCH = 0.2, 0.1


def normal(z):
    return z


def skewed(z):
    return np.exp(0.6 * z) / 0.79  # Its standard deviation is 1.


def categorical(z):
    """The last two features have three levels and two."""
    return np.column_stack([z[:, :-2], np.digitize(z[:, -2], [-0.3, 0.8]), z[:, -1] > 0.3])


def columns(x, shape):
    if shape is not categorical:
        return x
    return np.column_stack([x[:, :-2], x[:, -2] == 1, x[:, -2] == 2, x[:, -1]])


def displaced(shape, signs):
    """Each mean is off by `SHIFT` and each spread by `STRETCH`. For levels, before the cut."""

    def draw(rng):
        shift, stretch = signs(rng)
        z = gaussian_rows(REFERENCE_ROWS, DIMENSION, rng)
        x = z if shape is categorical else shape(z)
        x = x.mean(axis=0) + SHIFT * shift + (1 + STRETCH * stretch) * (x - x.mean(axis=0))
        return shape(x) if shape is categorical else x

    return draw


def selected(shape):
    """Other people: the higher the sum of two features, the likelier a row is to be drawn."""

    def draw(rng):
        z = gaussian_rows(3 * REFERENCE_ROWS, DIMENSION, rng)
        return shape(z[rng.random(len(z)) < expit(0.6 * (z[:, 0] + z[:, 1]))][:REFERENCE_ROWS])

    return draw


def references(shape):
    return {
        "all up": displaced(shape, lambda _: (1, 1)),
        "mixed signs": displaced(shape, lambda rng: rng.choice([-1, 1], (2, DIMENSION))),
        "selected": selected(shape),
    }


def counted(x, y, reference, _rng, levels=(), source=""):
    edges = list(np.quantile(x, [0.1, 0.3, 0.5, 0.7, 0.9], axis=0).T)
    for c in levels:
        edges[c] = np.arange(0.5, x[:, c].max())
    tables = [count_table(x, y, (c,), [row]) for c, row in enumerate(edges)]
    shared = np.full((DIMENSION, DIMENSION), len(y))
    return CountsOracle(tables, reference=reference, shared_rows=shared)


def shown(visible):
    return lambda x, y, reference, rng, _levels: TableOracle(
        fragments(x, rng, visible), y, reference=reference
    )


DESIGNS = {
    "fragments": (60_000, shown(1)),
    "counts": (10_000, counted),
    "half of each row": (10_000, shown(DIMENSION // 2)),
}


def trial(shape, draw, size, oracle_of, rng):
    """Coverage, squared error and width: with the reference adjusted, as given, and right."""
    levels = [DIMENSION - 2, DIMENSION - 1] if shape is categorical else []
    x, right = (shape(gaussian_rows(n, DIMENSION, rng)) for n in (size, REFERENCE_ROWS))
    design = columns(x, shape)
    truth = rng.normal(0.2, 0.5, design.shape[1])
    y, wrong = logistic_labels((design - design.mean(axis=0)) @ truth - 0.7, rng), draw(rng)
    for reference, balance in ((wrong, True), (wrong, False), (right, True)):
        oracle = oracle_of(x, y, reference, np.random.default_rng(0), levels)
        try:
            fit = LikelihoodLearner(categorical=levels, balance=balance).learn(oracle)
        except ValueError:
            yield [np.nan] * 3
            continue
        value, low, high = estimates(fit)
        covered = (low <= truth) & (truth <= high)
        yield covered.mean(), np.mean((value - truth) ** 2), np.median(high - low)


def coverage(_options):
    """Six features with correlation 0.5, random weights and 10,000 reference rows."""
    for design, (size, oracle_of) in DESIGNS.items():
        for shape in (normal, skewed, categorical):
            for name, draw in references(shape).items():
                rng, title = np.random.default_rng(SEED), f"{design}, {shape.__name__}, {name}"
                found = np.array(
                    [[*trial(shape, draw, size, oracle_of, rng)] for _ in range(TRIALS)]
                )
                covered, squares, _ = np.nanmean(found, axis=0).T
                errors, widths = np.sqrt(squares), np.nanmedian(found[:, :, 2], axis=0)
                report(f"{title}: coverage", covered[0], at_least=0.9)
                print(
                    f"  as given {covered[1]:.3f}, right {covered[2]:.3f}; errors "
                    f"{errors.round(3)}; widths {widths.round(3)}; "
                    f"refused {np.isnan(found[:, 0, 0]).sum()}"
                )


if __name__ == "__main__":
    main(coverage)
