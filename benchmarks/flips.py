"""A flip rate for each class from fragments, and what an unknown rate or an adversary costs."""

import time
import timeit

import numpy as np

from benchmarks.harness import main, report
from oracles import (
    AdversarialOracle,
    ClassFlips,
    ExactOracle,
    Gaussian,
    Halfspace,
    NoisyOracle,
    QueryFamily,
    TableOracle,
    random_halfspace,
)
from sqlearn import Fit, LikelihoodLearner, UnknownRateLearner
from tests.likelihood import worlds

INPUTS, TARGET = Gaussian.correlated(3, 0.5), Halfspace([1, -2, 0.5], 0.3)


def two_rates(_options):
    """d = 10 and 1e7 fragments. Each trial has its own target, and two rates up to 0.4."""
    rng, inputs = np.random.default_rng(100), Gaussian.correlated(10, 0.5)
    settings = {  # What the oracle declares, and what the learner is told.
        "declared": ({"bound": 0.45}, None),
        "undeclared": ({"corrected": False}, "class-conditional"),
        "taken for uniform": ({"corrected": False}, "uniform"),
    }
    for name, (options, noise) in settings.items():
        errors, gaps, covered = [], [], []
        for _ in range(200):
            target, rates = random_halfspace(inputs, rng=rng), rng.uniform(0, 0.4, 2)
            model = ClassFlips(*rates)
            oracle = NoisyOracle(
                inputs, target, model=model, visible=1, samples=10**7, rng=rng, **options
            )
            fit = LikelihoodLearner(noise=noise, rng=rng).learn(oracle)
            errors.append(inputs.disagreement(fit.hypothesis, target).value)
            gaps.append(np.abs(fit.transition_matrix - model.transition).max())
            covered += _covered(fit, rates)
        if noise == "uniform":
            report(f"{name}: error", np.mean(errors))
            continue
        report(f"{name}: error", np.mean(errors), at_most=0.005)
        report(f"{name}: share of errors under 0.005", np.mean(np.less(errors, 0.005)))
        report(f"{name}: the worse rate's error", np.mean(gaps), at_most=0.01)
        report(f"{name}: share with both within 0.01", np.mean(np.less(gaps, 0.01)))
        report(f"{name}: coverage of the rates", np.mean(covered), at_least=0.92, at_most=0.98)


def _covered(fit, rates):
    return [found.low <= rate <= found.high for found, rate in zip(fit.flips, rates, strict=True)]


def coverage(_options):
    """Overlapping classes at d = 5, from tables with as many reference rows as fragments."""
    weights, by_class = np.array([-1.2, 0.4, 1.4, 0.0, -0.7]), (0.45, 0.45)
    settings = {  # Inputs, fragments, flip rates, bound.
        "one rate, 5,000 fragments": (worlds.gaussian_rows, 5_000, (0.1, 0.1), 0.45),
        "one higher rate, 5,000 fragments": (worlds.gaussian_rows, 5_000, (0.2, 0.2), 0.45),
        "two rates, 5,000 fragments": (worlds.gaussian_rows, 5_000, (0.25, 0.1), by_class),
        "two rates, Gaussian": (worlds.gaussian_rows, 50_000, (0.25, 0.1), by_class),
        "two rates, log-normal": (worlds.log_normal_rows, 50_000, (0.05, 0.3), by_class),
        "two rates, mixture": (worlds.mixture_rows, 50_000, (0.1, 0.2), by_class),
    }
    for name, (draw, rows, rates, bound) in settings.items():
        rng, of_weights, of_rates = np.random.default_rng(100), [], []
        for _ in range(200):
            x = draw(rows, 5, rng)
            y = worlds.flipped_by_class(worlds.logistic_labels(x @ weights + 0.5, rng), rates, rng)
            table = TableOracle(
                worlds.fragments(x, rng), y, reference=draw(rows, 5, rng), bound=bound
            )
            fit = LikelihoodLearner(rng=0).learn(table)
            _, lows, highs = worlds.estimates(fit)
            of_weights.append((lows <= weights) & (weights <= highs))
            of_rates.append(_covered(fit, rates))
        report(f"{name}: weights", np.mean(of_weights), at_least=0.92, at_most=0.98)
        report(f"{name}: rates", np.mean(of_rates), at_least=0.92, at_most=0.98)


def _mistakes(w, x, y):
    signed = np.column_stack([x, np.ones(len(x))]) * (2 * y - 1)[:, None]
    return signed * (signed @ w <= 0)[:, None]


MISTAKES = QueryFamily(_mistakes, parameters=4, norm=3)


class Perceptron:
    """That of the tutorial on backends."""

    def learn(self, oracle):
        w = np.zeros(4)
        for _ in range(40):
            w += oracle.ask([MISTAKES.at(w, tolerance=0.05)], strict=False)[0].value
        return Fit(Halfspace(w[:-1], threshold=-w[-1]))


def _cpu_seconds(action, *arguments, **options):
    timer = timeit.Timer(lambda: action(*arguments, **options), timer=time.process_time)
    return min(timer.repeat(repeat=3, number=1))


def _learn(learner, **noise):
    return learner.learn(ExactOracle(INPUTS, TARGET, **noise))


def unknown_rate(_options):
    """The perceptron on an exact oracle at d = 3, told only that the rate is at most 0.4."""
    for rate in (0.1, 0.2, 0.3, 0.35):
        wrapped = UnknownRateLearner(Perceptron())
        known = _cpu_seconds(_learn, Perceptron(), rate=rate)
        unknown = _cpu_seconds(_learn, wrapped, rate=rate, bound=0.4)
        fit = _learn(wrapped, rate=rate, bound=0.4)
        report(f"rate {rate}: time over that with it known", unknown / known, at_most=20, unit="x")
        report(f"rate {rate}: error", INPUTS.disagreement(fit.hypothesis, TARGET).value)


def adversary(_options):
    """One of the perceptron's queries, against an exact answer of the same tolerance."""

    def seconds(oracle, query):
        return _cpu_seconds(oracle.ask, [query], strict=False)

    for tolerance in (0.05, 0.02, 0.01, 0.005, 0.001):
        exact, query = ExactOracle(INPUTS, TARGET), MISTAKES.at([1, -1, 0, 0], tolerance)
        ratio = seconds(AdversarialOracle(exact, "no signal"), query) / seconds(exact, query)
        report(f'"no signal" at tolerance {tolerance}', ratio, at_most=20, unit="x")


if __name__ == "__main__":
    main(two_rates, coverage, unknown_rate, adversary)
