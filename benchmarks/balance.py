"""A reference that is only nearly right, sources that disagree, and no reference at all."""

import time

import attrs
import numpy as np
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.metrics import log_loss

from benchmarks.harness import load_table, main, report
from oracles import CountsOracle, TableOracle
from sqlearn import FragmentClassifier, LikelihoodLearner
from sqlearn.fitting.wording import DISAGREEMENT_LEVEL
from tests.likelihood.worlds import (
    count_table,
    estimates,
    fragments,
    gaussian_rows,
    logistic_labels,
)

SEED, TRIALS, DIMENSION, REFERENCE_ROWS = 7_000, 100, 6, 10_000
REAL = ("magic", "htru2", "rice", "dry_bean", "occupancy", "banknote")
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


def counted(x, y, reference, _rng, levels=()):
    edges = list(map(np.unique, np.quantile(x, [0.1, 0.3, 0.5, 0.7, 0.9], axis=0).T))
    for c in levels:
        edges[c] = np.arange(0.5, x[:, c].max())
    tables = [count_table(x, y, (c,), [row]) for c, row in enumerate(edges)]
    shared = np.full((len(edges), len(edges)), len(y))
    return CountsOracle(tables, reference=reference, shared_rows=shared)


def shown(visible):
    return lambda x, y, reference, rng, _levels=(): TableOracle(
        fragments(x, rng, visible), y, reference=reference
    )


DESIGNS = {
    "fragments": (60_000, shown(1)),
    "counts": (10_000, counted),
    "half of each row": (10_000, shown(DIMENSION // 2)),
}


def fitted(oracle, **options):
    """None if the fit is refused."""
    try:
        return LikelihoodLearner(**options).learn(oracle)
    except ValueError:
        return None


def study(shape, size, intercept, rng):
    """Rows, labels, the true weights and the coordinates that hold levels."""
    design = columns(x := shape(gaussian_rows(size, DIMENSION, rng)), shape)
    truth = rng.normal(0.2, 0.5, design.shape[1])
    y = logistic_labels((design - design.mean(axis=0)) @ truth + intercept, rng)
    return x, y, truth, [DIMENSION - 2, DIMENSION - 1] if shape is categorical else []


def trial(shape, draw, size, oracle_of, rng):
    """Coverage, squared error and width: with the reference adjusted, and as given."""
    x, y, truth, levels = study(shape, size, -0.7, rng)
    reference = draw(rng)
    for balance in (True, False):
        oracle = oracle_of(x, y, reference, np.random.default_rng(0), levels)
        if fit := fitted(oracle, categorical=levels, balance=balance):
            value, low, high = estimates(fit)
            covered = (low <= truth) & (truth <= high)
            yield covered.mean(), np.mean((value - truth) ** 2), np.median(high - low)
        else:
            yield [np.nan] * 3


def coverage(_options):
    """Six features with correlation 0.5, random weights and 10,000 reference rows."""
    rng = np.random.default_rng(SEED)
    for design, (size, oracle_of) in DESIGNS.items():
        trials = TRIALS // 2 if design == "half of each row" else TRIALS
        for shape in (normal, skewed, categorical):
            for name, draw in references(shape).items():
                found = np.array(
                    [[*trial(shape, draw, size, oracle_of, rng)] for _ in range(trials)]
                )
                covered, squares, _ = np.nanmean(found, axis=0).T
                errors, widths = np.sqrt(squares), np.nanmedian(found[:, :, 2], axis=0)
                report(f"{design}, {shape.__name__}, {name}: coverage", covered[0], at_least=0.9)
                print(
                    f"  as given {covered[1]:.3f}; errors {errors.round(3)}; widths "
                    f"{widths.round(3)}; refused {np.isnan(found[:, 0, 0]).sum()} of {trials}"
                )


def as_many_cases_as_controls(x, y, rng):
    rare = y == (y.mean() < 0.5)
    kept = rare | (rng.random(len(y)) < rare.sum() / (~rare).sum())
    return x[kept], y[kept]


def undeclared(_options):
    """Case-control studies that are passed off as cohorts, where about 6% of people are cases."""
    rng = np.random.default_rng(SEED)
    right = {"right": lambda rng: gaussian_rows(REFERENCE_ROWS, DIMENSION, rng)}
    for name, draw in (right | references(normal)).items():
        refused = []
        for _ in range(TRIALS):
            x, y = as_many_cases_as_controls(*study(normal, 100_000, -3.5, rng)[:2], rng)
            refused += [not fitted(of(x, y, draw(rng), rng)) for of in (shown(1), counted)]
        report(f"reference {name}: refused, of {len(refused)}", np.mean(refused))


def sources(_options):
    """Four sites of 3,000 people, with their own base rates and mean shifts of SD 0.15."""
    for extra in (0, 0.25):
        rng, least = np.random.default_rng(SEED), []
        for _ in range(TRIALS):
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
            if fit := fitted(oracle):
                least.append(min(t.p_value for t in fit.disagreements) * len(fit.disagreements))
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


def real_references(right, rng):
    """Where rows are selected, the chance rises or falls with the rank of one feature or two."""
    shift, stretch = rng.choice([-1, 1], (2, right.shape[1]))
    low, middle, high = np.percentile(right, [16, 50, 84], axis=0)
    moved = middle + SHIFT * shift * (high - low) / 2 + (1 + STRETCH * stretch) * (right - middle)
    chosen = rng.choice([-1, 1]) * right[:, rng.permutation(right.shape[1])[:2]]
    chances = np.cumprod(0.4 + 0.6 * rankdata(chosen, axis=0) / len(right), axis=1)
    one, two = (right[rng.random(len(right)) < each] for each in chances.T)
    return {"right": right, "displaced": moved, "selected on one": one, "selected on two": two}


def real_trials(x, y, rng):
    """For each reference: the test log loss when it is adjusted and as given, from fragments and
    from counts, and whether a case-control study is refused when passed off as a cohort."""
    train, survey, test = np.split(rng.permutation(len(y)), [len(y) // 2, 5 * len(y) // 6])
    # Where neither class is rare, the population of the case-control study has fewer of one.
    scarce = y[survey] == (y.mean() < 0.5)
    rarer = survey[~scarce | (rng.random(len(survey)) < 0.1 / scarce.mean())]
    cases, surveys = (
        as_many_cases_as_controls(x[train], y[train], rng),
        real_references(x[rarer], rng),
    )
    for name, reference in real_references(x[survey], rng).items():
        for oracle_of in (shown(1), counted):
            oracles = [
                oracle_of(x[train], y[train], reference, np.random.default_rng(0)) for _ in range(2)
            ]
            adjusted, given = (
                log_loss(y[test], expit(fit.score.log_odds(x[test]))) if fit else np.nan
                for fit in (fitted(oracles[0]), fitted(oracles[1], balance=False))
            )
            yield name, adjusted, given, not fitted(oracle_of(*cases, surveys[name], rng))


def real_tables(options):
    rng = np.random.default_rng(SEED)
    for table in REAL if options.data else ():
        _, x, y = load_table(options.data, table)
        found = [each for _ in range(TRIALS // 10) for each in real_trials(x, y, rng)]
        for name in dict.fromkeys(each[0] for each in found):
            adjusted, given, caught = np.array([f[1:] for f in found if f[0] == name]).T
            both = ~np.isnan(adjusted + given)
            report(f"{table}, {name}: log loss", adjusted[both].mean())
            print(
                f"  as given {given[both].mean():.4g}; of {len(both)}, refused: cohorts "
                f"{np.isnan(adjusted).sum()}, case-control studies {caught.sum():.0f}"
            )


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
    main(coverage, undeclared, sources, independent, real_tables, speed)
