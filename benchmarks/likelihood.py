"""The likelihood learner against its peers and the Cramer-Rao limit, and its intervals."""

import time
from collections import defaultdict

import numpy as np
from sklearn import datasets
from sklearn.linear_model import LogisticRegression

from benchmarks import peers
from benchmarks.harness import load_table, main, report, timed
from oracles import Gaussian, Halfspace, NoisyOracle, TableOracle, random_halfspace
from sqlearn import LikelihoodLearner
from sqlearn.theory.cramer_rao import cramer_rao_error
from tests.likelihood import worlds
from tests.likelihood.worlds import estimates, flipped, fragments, logistic_labels

ROWS, NOISE = 100_000, 0.2
BOUND = 0.45
"""Declares that labels may be flipped, and says next to nothing of the rate."""
SHAPES = {
    "Gaussian": worlds.gaussian_rows,
    "log-normal": worlds.log_normal_rows,
    "mixture": worlds.mixture_rows,
}
TABLES = ["occupancy", "htru2", "shuttle", "dry_bean", "magic", "rice", "banknote", "heart_gaps"]


def learn(x, y, reference, bound=BOUND):
    return LikelihoodLearner(rng=0).learn(TableOracle(x, y, reference=reference, bound=bound))


def rivals(data, bound=BOUND):
    """Our ``predict`` and every peer's, by group and name."""
    groups = {
        "ours": {"likelihood": learn(*data, bound).hypothesis.predict},
        "off the shelf": peers.off_the_shelf(*data),
        "strong": peers.strong(*data),
    }
    return {(group, name): rule for group, rules in groups.items() for name, rule in rules.items()}


def best_of_groups(title, errors):
    """Print each group's least mean error, so that a peer's variant is chosen with hindsight."""
    best = {}
    for group, name in sorted(errors, key=lambda key: np.mean(errors[key])):
        if group not in best:
            best[group] = np.mean(errors[group, name])
            report(f"{title}: {group} ({name})", best[group])
    return best


def noisy_halfspace(draw, dimension, rng):
    """A random rule with 30 to 70% positives; its fragments, their labels and a reference."""
    x, weights = draw(ROWS, dimension, rng), rng.normal(size=dimension)
    target = Halfspace(weights, np.quantile(x @ weights, rng.uniform(0.3, 0.7)))
    y = flipped(target.predict(x), NOISE, rng)
    return target, (fragments(x, rng), y, draw(ROWS, dimension, rng))


def simulated(_options):
    """d = 10, 1e5 fragments, 1e5 reference rows and 20% flips at a rate that nobody is told."""
    for shape, draw in SHAPES.items():
        rng, errors = np.random.default_rng(0), defaultdict(list)
        for _ in range(8):
            target, data = noisy_halfspace(draw, 10, rng)
            test = draw(ROWS, 10, rng)
            for key, predict in rivals(data).items():
                errors[key].append(np.mean(predict(test) != target.predict(test)))
        best = best_of_groups(shape, errors)
        ours = best.pop("ours")
        for group, error in best.items():
            report(f"{shape}: {group} over ours", error / ours, at_least=1)


def cramer_rao(_options):
    """The same Gaussian world. The limit takes the inputs as known; the learner has a table."""
    rng, inputs = np.random.default_rng(0), Gaussian.correlated(10, 0.5)
    errors, limits, rates = [], [], []
    for _ in range(100):
        target, data = noisy_halfspace(worlds.gaussian_rows, 10, rng)
        fit = learn(*data)
        errors.append(inputs.disagreement(fit.hypothesis, target).value)
        limits.append(cramer_rao_error(inputs, target, samples=ROWS, noise_rate=NOISE))
        rates.append((fit.noise.value, fit.noise.low <= NOISE <= fit.noise.high))
    report("error", np.mean(errors))
    report("Cramer-Rao limit", np.mean(limits))
    report("ratio", np.mean(errors) / np.mean(limits), at_most=1.1)
    values, covered = np.transpose(rates)
    report("noise rate, median", np.median(values))
    report("noise rate, share put at 0", np.mean(values == 0))
    report("noise rate, coverage", covered.mean())


def excess_errors(x, y, flips, seeds):
    """Test error above logistic regression on complete rows with clean labels, in points."""
    x = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
    excess = defaultdict(list)
    for rng in map(np.random.default_rng, seeds):
        cuts = [int(0.35 * len(y)), int(0.8 * len(y))]
        reference, train, test = np.split(rng.permutation(len(y)), cuts)
        data = fragments(x[train], rng), flipped(y[train], flips, rng), x[reference]
        complete = np.mean(peers.complete_data(x[train], y[train])(x[test]) != y[test])
        for key, predict in rivals(data, BOUND if flips else None).items():
            excess[key].append(100 * (np.mean(predict(x[test]) != y[test]) - complete))
    return excess


def compare_on(tables, seeds, at_most):
    for flips in (0, NOISE):
        pooled, hindsight = defaultdict(list), []
        for name, (x, y) in tables.items():
            excess = excess_errors(x, y, flips, seeds)
            best = best_of_groups(f"{flips:.0%} flips, {name}", excess)
            hindsight.append(min(best["off the shelf"], best["strong"]))
            for key, values in excess.items():
                pooled[key] += values
        best = best_of_groups(f"{flips:.0%} flips, all tables", pooled)
        report(f"{flips:.0%} flips: the best peer for each table", np.mean(hindsight))
        ratio = best.pop("ours") / min(best.values())
        report(f"{flips:.0%} flips: ours over the best peer", ratio, at_most=at_most)
        own = np.array(pooled.pop(("ours", "likelihood")))
        gaps = own - min(pooled.values(), key=np.mean)
        report(f"{flips:.0%} flips: standard error of the gap", gaps.std() / len(gaps) ** 0.5)


def real_tables(options):
    """35% reference, 45% fragments and 20% test. Gaps are filled with the column's mean."""
    tables = {name: load_table(options.data, name)[1:] for name in TABLES}
    compare_on(tables, range(100, 108), at_most=0.5)


def bundled_tables(_options):
    """scikit-learn's own tables, which leave 4 to 20 fragments for each feature."""
    digits, diabetes, wine = datasets.load_digits(), datasets.load_diabetes(), datasets.load_wine()
    tables = {
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "even digits": (digits.data, 1 - digits.target % 2),
        "diabetes": (diabetes.data, (diabetes.target > np.median(diabetes.target)).astype(int)),
        "wine": (wine.data, (wine.target == 0).astype(int)),
    }
    # A test set has as few as 36 rows, so it takes many splits to see a gap of one point.
    compare_on(tables, range(100, 180), at_most=1)


def coverage(_options):
    """Overlapping classes at d = 5, with a flip rate that the learner is not told."""
    weights = np.array([1.5, -1.0, 0.5, 0.0, 1.0])
    settings = {  # Inputs, fragments, values that each shows, reference rows, flip rate.
        "Gaussian": (worlds.gaussian_rows, 50_000, 1, 20_000, 0.1),
        "log-normal": (worlds.log_normal_rows, 50_000, 1, 20_000, 0.2),
        "mixture": (worlds.mixture_rows, 50_000, 1, 20_000, 0.1),
        "clean labels": (worlds.gaussian_rows, 50_000, 1, 20_000, 0.0),
        "small reference": (worlds.gaussian_rows, 100_000, 1, 2_000, 0.1),
        "few fragments": (worlds.gaussian_rows, 5_000, 1, 5_000, 0.1),
        "pairs": (worlds.gaussian_rows, 20_000, 2, 20_000, 0.1),
        "four values a row": (worlds.gaussian_rows, 20_000, 4, 20_000, 0.1),
    }
    for name, (draw, rows, visible, reference_rows, rate) in settings.items():
        rng, trials = np.random.default_rng(0), []
        for _ in range(200):
            x, reference = draw(rows, 5, rng), draw(reference_rows, 5, rng)
            y = logistic_labels(x @ weights - 1, rng, rate)
            fit = learn(fragments(x, rng, visible), y, reference)
            _, lows, highs = estimates(fit)
            covered = np.mean((lows <= weights) & (weights <= highs))
            noise = fit.noise.low <= rate <= fit.noise.high
            trials.append((covered, noise, fit.goodness.p_value < 0.05))
        of_weights, of_noise, poor = np.mean(trials, axis=0)
        report(f"{name}: weights", of_weights, at_least=0.92, at_most=0.98)
        report(f"{name}: noise rate", of_noise, at_least=0.92, at_most=0.98)
        report(f"{name}: goodness of fit below 0.05", poor)


def wide_fit(dimension, rows, reference_rows):
    """The CPU seconds of a fit, the error of its rule, and its inputs, target and data."""
    rng, inputs = np.random.default_rng(0), Gaussian.correlated(dimension, 0.5)
    target, reference = random_halfspace(inputs, rng=rng), inputs.sample(reference_rows, rng=rng)
    x, y = np.full((rows, dimension), np.nan), np.empty(rows, dtype=int)
    for block in np.split(np.arange(rows), 50):
        drawn, shown = inputs.sample(len(block), rng=rng), rng.integers(dimension, size=len(block))
        x[block, shown] = drawn[np.arange(len(block)), shown]
        y[block] = flipped(target.predict(drawn), NOISE, rng)
    start = time.process_time()
    fit = learn(x, y, reference)
    seconds = time.process_time() - start
    return (
        seconds,
        inputs.disagreement(fit.hypothesis, target).value,
        inputs,
        target,
        (x, y, reference),
    )


def wide(_options):
    """d = 200 with 1e6 fragments and 5e4 reference rows."""
    seconds, error, inputs, target, data = wide_fit(200, 10**6, 50_000)
    strong, test = peers.strong(*data).values(), inputs.sample(20_000, rng=1)
    report("fit, CPU time", seconds, unit=" s")
    report("error", error)
    report("strong peer", min(np.mean(peer(test) != target.predict(test)) for peer in strong))
    report("Cramer-Rao limit", cramer_rao_error(inputs, target, samples=10**6, noise_rate=NOISE))


def widest(_options):
    """d = 1,000, the most that a fit takes, with 1e5 fragments and 1e4 reference rows."""
    seconds, error, *_ = wide_fit(1000, 10**5, 10**4)
    report("fit, CPU time", seconds, at_most=10.5, unit=" s")
    report("error", error)


def sweep_trial(_options):
    """One simulated trial at d = 5 with 1e7 fragments, against drawing and fitting the rows."""
    rng, inputs, size = np.random.default_rng(0), Gaussian.correlated(5, 0.5), 10**7
    targets = [random_halfspace(inputs, rng=rng) for _ in range(100)]

    def trial(target):
        oracle = NoisyOracle(
            inputs, target, rate=NOISE, bound=0.4, visible=1, samples=size, rng=rng
        )
        return inputs.disagreement(
            LikelihoodLearner(rng=rng).learn(oracle).hypothesis, target
        ).value

    def by_rows():
        x = inputs.sample(size, rng=rng)
        LogisticRegression().fit(x, flipped(targets[0].predict(x), NOISE, rng))

    seconds, errors = timed(lambda: [trial(target) for target in targets], repeats=2)
    limits = [cramer_rao_error(inputs, t, samples=size, noise_rate=NOISE) for t in targets]
    report("a trial", 1000 * seconds / len(targets), unit=" ms")
    report("speed-up", timed(by_rows)[0] * len(targets) / seconds, at_least=100, unit="x")
    report("error over the Cramer-Rao limit", np.mean(errors) / np.mean(limits), at_most=1.1)


if __name__ == "__main__":
    main(simulated, cramer_rao, real_tables, bundled_tables, coverage, wide, widest, sweep_trial)
