"""Simulated populations and studies, shared by the tests and the benchmarks."""

import attrs
import numpy as np
from scipy.special import expit

from oracles import CellQuery, CountsOracle, CountTable, Empirical, Gaussian
from oracles.interface import Partition
from oracles.interface.wrapper import OracleWrapper


def gaussian_rows(size, dimension, rng):
    return Gaussian.correlated(dimension, 0.5).sample(size, rng=rng)


def log_normal_rows(size, dimension, rng):
    return np.exp(gaussian_rows(size, dimension, rng))


def mixture_rows(size, dimension, rng):
    centres = np.random.default_rng(0).normal(scale=1.5, size=(3, dimension))
    return gaussian_rows(size, dimension, rng) + centres[rng.choice(3, size, p=[0.5, 0.3, 0.2])]


def fragments(x, rng, visible=1):
    """Each row with all but ``visible`` of its values hidden."""
    shown = rng.random(x.shape).argsort(axis=1) < visible
    return np.where(shown, x, np.nan)


def flipped(labels, rate, rng):
    return (labels.astype(bool) ^ (rng.random(len(labels)) < rate)).astype(int)


def flipped_by_class(labels, rates, rng):
    return flipped(labels, np.take(rates, labels.astype(int)), rng)


def logistic_labels(log_odds, rng, noise_rate=0.0):
    return flipped(rng.random(len(log_odds)) < expit(log_odds), noise_rate, rng)


def count_table(x, y, focus, edges):
    return CountTable(focus, edges, Partition(focus, edges).count(x[:, list(focus)], y))


class OnlyCells(OracleWrapper):
    def can_answer(self, query):
        return isinstance(query, CellQuery) and super().can_answer(query)


class Blurred(OnlyCells):
    """Adds normal noise to each cell's frequency, as a private oracle does."""

    def __init__(self, oracle, deviation, rng, *, declared=True):
        super().__init__(oracle)
        self._deviation, self._rng, self._declared = deviation, rng, declared

    def answer_round(self, request):
        answers = super().answer_round(request)
        return attrs.evolve(answers, answers=map(self._blurred, answers))

    def _blurred(self, answer):
        noisy = self._rng.normal(answer.frequencies, self._deviation)
        return attrs.evolve(
            answer,
            value=noisy,
            tolerance=answer.tolerance + 6 * self._deviation,
            frequencies=noisy,
            added_variance=self._deviation**2 if self._declared else None,
        )


class Disease:
    """Age, pressure, a body mass with a U-shaped risk and three smoking levels, all correlated."""

    PREVALENCE = 0.01
    BANDED, CATEGORICAL = [2], [3]
    EDGES = ([40, 50, 60, 70], [110, 125, 140, 155], [21, 25, 30], [0.5, 1.5])
    SLOPES, BANDS, LEVELS = [0.05, 0.015], [0, -0.5, -0.3, 0.3], [0, 0.35, 0.8]
    LOG_ODDS_RATIOS = np.array([*SLOPES, *BANDS[1:], *LEVELS[1:]])
    SPREADS = np.array([12, 18, 1, 1, 1, 1, 1])
    """What each ratio is taken over: one standard deviation, or one step from the baseline."""
    _CORRELATION = ((1, 0.5, 0.3, 0.3), (0.5, 1, 0.4, 0.2), (0.3, 0.4, 1, 0.2), (0.3, 0.2, 0.2, 1))

    def __init__(self):
        self.intercept = 0.0
        scores = self.log_odds(self.people(10**6, np.random.default_rng(0)))
        for _ in range(8):
            self.intercept += np.log(self.PREVALENCE / expit(scores + self.intercept).mean())

    def people(self, size, rng):
        z = Gaussian(np.zeros(4), self._CORRELATION).sample(size, rng=rng)
        mass, smoking = 26 * np.exp(0.17 * z[:, 2]), np.digitize(z[:, 3], [0, 0.8])
        return np.column_stack([52 + 12 * z[:, 0], 130 + 18 * z[:, 1], mass, smoking])

    def log_odds(self, x):
        steps = np.take(self.BANDS, np.digitize(x[:, 2], self.EDGES[2]))
        steps += np.take(self.LEVELS, x[:, 3].astype(int))
        return self.intercept + x[:, :2] @ self.SLOPES + steps

    def survey(self, size, rng):
        """It oversamples the old, and its weights undo that."""
        x = self.people(3 * size, rng)
        chances = np.where(x[:, 0] > 60, 1.0, 0.4)
        kept = np.flatnonzero(rng.random(len(x)) < chances)[:size]
        return Empirical(x[kept], 1 / chances[kept])

    def study(self, side, rng, *, match_ages=False):
        """``side`` cases, then as many controls."""
        x = self.people(round(1.25 * side / self.PREVALENCE), rng)
        ill = logistic_labels(self.log_odds(x), rng) == 1
        cases, well = x[ill][:side], x[~ill]
        controls = well[:side]
        if match_ages:
            wanted, bands = (np.digitize(rows[:, 0], self.EDGES[0]) for rows in (cases, well))
            controls = np.vstack([well[bands == b][: np.sum(wanted == b)] for b in set(wanted)])
        return np.vstack([cases, controls]), np.repeat([1, 0], [len(cases), len(controls)])

    def published(self, x, y, reference, coordinates=range(4)):
        tables = [count_table(x, y, (c,), [self.EDGES[c]]) for c in coordinates]
        shared = np.full((len(tables), len(tables)), len(y))
        return CountsOracle(tables, reference=reference, shared_rows=shared)


def estimates(fit):
    """Value, low and high of every weight that was estimated."""
    weights = [weight for effect in fit.score.effects for weight in effect.weights]
    return np.array([(w.value, w.low, w.high) for w in weights if w.low is not None]).T


def assert_near(fit, truth, *, width):
    """Within 4.9 standard errors (a false alarm of 1e-6 each), with intervals under ``width``."""
    values, lows, highs = estimates(fit)
    assert (highs - lows < width).all(), highs - lows
    assert (np.abs(values - truth) < 1.25 * (highs - lows)).all(), values


def assert_rate_near(fit, truth, *, width):
    """As `assert_near`, for the flip rate. Narrow intervals leave no room for a rate of 0."""
    noise = fit.noise
    assert noise.high - noise.low < width, noise
    assert abs(noise.value - truth) < 1.25 * (noise.high - noise.low) < truth, noise
