"""A reference that is only nearly right, sources that disagree, and no reference at all."""

import contextlib
import time
from collections import defaultdict

import attrs
import numpy as np
from scipy.special import expit
from sklearn.metrics import log_loss

from benchmarks.harness import load_table, main, report
from oracles import CountsOracle, TableOracle
from sqlearn import FragmentClassifier, LikelihoodLearner
from sqlearn.fitting.comparisons import DISAGREEMENT_LEVEL
from sqlearn.learners.likelihood import OversampledCases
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


def sources(_options):
    """Four sites of 3,000 people, with their own base rates and mean shifts of SD 0.15."""
    for extra in (0, 0.25):
        rng, least = np.random.default_rng(SEED), []
        for _ in range(3 * TRIALS):
            truth, tables = rng.normal(0.2, 0.4, 3), []
            for site in range(4):
                x = gaussian_rows(3_000, 3, rng) + rng.normal(0, 0.15, 3)
                log_odds = x @ truth + rng.normal(-1, 0.5) + extra * (site == 0) * x[:, 0]
                y = logistic_labels(log_odds, rng)
                own = (count_table(x, y, (c,), [[-1, -0.3, 0.3, 1]]) for c in range(3))
                tables += [attrs.evolve(table, source=str(site)) for table in own]
            shared = np.kron(np.eye(4), np.full((3, 3), 3_000))
            oracle = CountsOracle(
                tables, reference=gaussian_rows(5_000, 3, rng), shared_rows=shared
            )
            with contextlib.suppress(OversampledCases):
                tests = LikelihoodLearner().learn(oracle).disagreements
                least.append(min(test.p_value for test in tests) * len(tests))
        noted = np.mean(np.less(least, DISAGREEMENT_LEVEL))
        report(f"one weight is {extra} higher at one site: share noted of {len(least)}", noted)


def independent(_options):
    """Six independent features and no reference: 30,000 fragments, or counts in six bands."""
    for shape in (normal, skewed):
        rng, covered = np.random.default_rng(SEED), []
        for _ in range(TRIALS):
            x, truth = shape(rng.normal(size=(30_000, DIMENSION))), rng.normal(0.2, 0.5, DIMENSION)
            y = logistic_labels((x - x.mean(axis=0)) @ truth - 0.7, rng)
            edges = np.quantile(x, [0.1, 0.3, 0.5, 0.7, 0.9], axis=0).T.tolist()
            lines = [
                {"feature": f"x{c}", "low": low, "high": high, "negatives": a, "positives": b}
                for c, row in enumerate(edges)
                for low, high, (a, b) in zip(
                    [None, *row],
                    [*row, None],
                    count_table(x[:5_000], y[:5_000], (c,), [row]).counts,
                    strict=True,
                )
            ]
            fits = (
                FragmentClassifier("independent").fit(fragments(x, rng), y).fit_,
                FragmentClassifier("independent").fit_counts(lines).fit_,
            )
            covered.append(
                [(low <= truth) & (truth <= high) for _, low, high in map(estimates, fits)]
            )
        for design, share in zip(("fragments", "counts"), np.mean(covered, (0, 2)), strict=True):
            report(f"independent, {design}, {shape.__name__}: coverage", share, at_least=0.9)


def real_tables(options):
    """Test log loss from fragments, when the reference is displaced or selected."""
    for name in ("magic", "htru2", "rice", "dry_bean") if options.data else ():
        _, x, y = load_table(options.data, name)
        rng, losses = np.random.default_rng(SEED), defaultdict(list)
        for _ in range(10):
            train, survey, test = np.split(rng.permutation(len(y)), [len(y) // 2, 5 * len(y) // 6])
            seen, right = fragments(x[train], rng), x[survey]
            shift, stretch = rng.choice([-1, 1], (2, x.shape[1]))
            middle, spread = (
                np.median(right, axis=0),
                np.subtract(*np.percentile(right, [84, 16], 0)) / 2,
            )
            ranks = right[:, rng.integers(x.shape[1])].argsort().argsort() / len(right)
            for title, reference in {
                "right": right,
                "displaced": middle
                + SHIFT * shift * spread
                + (1 + STRETCH * stretch) * (right - middle),
                "selected": right[rng.random(len(right)) < 0.4 + 0.6 * ranks],
            }.items():
                try:
                    scores = [
                        LikelihoodLearner(balance=balance)
                        .learn(TableOracle(seen, y[train], reference=reference))
                        .score
                        for balance in (True, False)
                    ]
                except ValueError:
                    continue
                losses[title].append(
                    [log_loss(y[test], expit(s.log_odds(x[test]))) for s in scores]
                )
        for title, each in losses.items():
            adjusted, given = np.mean(each, axis=0)
            report(f"{name}, {title} ({len(each)} of 10 fitted; as given {given:.4g})", adjusted)


def speed(_options):
    """CPU seconds for 1e5 fragments of 10 features and 1e5 reference rows."""
    rng = np.random.default_rng(SEED)
    x, right = gaussian_rows(10**5, 10, rng), gaussian_rows(10**5, 10, rng)
    seen, y = fragments(x, rng), logistic_labels(x @ rng.normal(0, 0.5, 10), rng)
    for title, reference, balance in (
        ("right, unchecked", right, False),
        ("right", right, True),
        ("displaced", right * (1 + STRETCH) + SHIFT, True),
    ):
        times = []
        for _ in range(5):
            start = time.process_time()
            LikelihoodLearner(balance=balance).learn(TableOracle(seen, y, reference=reference))
            times.append(time.process_time() - start)
        report(title, min(times), unit=" s")


if __name__ == "__main__":
    main(coverage, sources, independent, real_tables, speed)
