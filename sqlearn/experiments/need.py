"""The search for the budget at which something, such as a learner's trial, starts to succeed."""

import itertools
import math
from collections.abc import Callable

import attrs
import numpy as np

from oracles import Ledger, Oracle
from oracles.arrays import Floats, Seed, probability, whole_number
from oracles.backends.sampling import MAX_SAMPLES
from sqlearn.experiments.rows import Row
from sqlearn.experiments.trial import Failure, Trial, attempt

DEFAULT_DELTA = 0.1
DEFAULT_RUNS = 100
DEFAULT_MOST = 10**15
MAX_RUNS = 10**5
_AMPLE = 10**5  # A crash with this many examples is not for want of them.
_CLIMB = 8  # No budget exceeds the largest tried by more, since large ones can be slow.
# Runs below the estimate show how steep the curve is, and those above whether it levels off.
_PROBES = (1, 0.4, 1, 6)
_PLATEAU_PRIOR = 0.1
_STEP = 0.025  # Between candidate needs, in natural logarithms.
_STEEPNESS = (0.35, 0.5, 0.7, 1, 1.5, 2.5, 5, 20)


@attrs.frozen
class SampleNeed:
    """A number of examples, with a 95% interval. Infinity stands for "beyond the search"."""

    samples: float
    low: float
    high: float

    @property
    def reached(self) -> bool:
        return math.isfinite(self.samples)


def samples_needed(
    succeeds: Callable[[int, np.random.Generator], bool],
    *,
    delta: float = DEFAULT_DELTA,
    runs: int = DEFAULT_RUNS,
    most: int = DEFAULT_MOST,
    rng: Seed = None,
) -> SampleNeed:
    """The budget, up to ``most``, at which ``succeeds(budget, rng)`` fails with chance ``delta``.

    Each run is made near the current estimate, and updates a posterior over Weibull curves of
    failure against budget. The interval is that posterior's, so it assumes that failure grows
    rarer with the budget, roughly along such a curve. Curves that level off above ``delta``
    are among the candidates, and stand for a need that is out of reach.

    Cost
        ``runs`` calls near the need, and about one for each factor of 8 on the way up from 1.
        Up to ``runs`` more, at larger budgets, settle whether the need is in reach at all.

    Source
        The QUEST procedure of psychophysics (Watson and Pelli, 1983).
    """
    check_search(delta, runs, most)
    rng, curves = np.random.default_rng(rng), _Curves(delta, most)
    ceiling, done = 1, 0
    while done < runs and math.isfinite(curves.quantile(0.001)):
        aim = min(curves.estimate() * _PROBES[done % len(_PROBES)], most)
        budget = math.ceil(min(aim, ceiling))
        curves.update(budget, bool(succeeds(budget, rng)))
        done += aim <= ceiling
        ceiling = max(ceiling, _CLIMB * budget)
    for _ in range(int(runs)):
        if math.isfinite(curves.quantile(0.995)) or math.isinf(curves.quantile(0.025)):
            break
        # It is still open whether failures ever get rare enough, and a large budget tells best.
        budget = int(min(curves.estimate() * _CLIMB**2, most))
        curves.update(budget, bool(succeeds(budget, rng)))
    return SampleNeed(
        curves.quantile(0.5), min(curves.quantile(0.025), most), curves.quantile(0.975)
    )


def check_search(delta: float, runs: int, most: int) -> None:
    whole_number(most, "most", most=MAX_SAMPLES)
    if probability(delta, "delta") > 0.4:
        raise ValueError(f"delta={delta} must be at most 0.4; a coin fails only half of the time.")
    if whole_number(runs, "runs", most=MAX_RUNS) * delta < 2:
        raise ValueError(
            f"runs={runs} is too few to see failures of probability delta={delta}; "
            f"use at least {math.ceil(2 / delta):,} runs, or a larger delta."
        )


class _Curves:
    """Candidate curves: a row for each shape, and a column for each place along the budgets."""

    def __init__(self, delta: float, most: int) -> None:
        self._most = most
        self._places = np.arange(-2, math.log(most) + 3, _STEP)
        # With no examples, a learner fails always, or half the time if it picks one of two.
        # With any number it may still fail now and then, or even more often than delta.
        falling = itertools.product(_STEEPNESS, [0.5, 0.995], [delta / 100, delta / 2])
        level = itertools.product([0.7, 2.5], [0.995], [1.5 * delta, min(3 * delta, 0.8)])
        self._steepness, start, self._floor = np.array([*falling, *level]).T[:, :, None]
        self._falls, self._drop = self._floor[:, 0] < delta, start - self._floor
        # A falling curve passes through delta at its place.
        left = np.where(self._falls[:, None], delta - self._floor, self._drop / 10)
        self._decay = np.log(self._drop / left)
        prior = np.where(self._falls, 1 / self._falls.sum(), _PLATEAU_PRIOR / (~self._falls).sum())
        self._weights: Floats = np.outer(prior, np.ones(len(self._places)))

    def update(self, budget: int, succeeded: bool) -> None:
        power = np.clip(self._steepness * (math.log(budget) - self._places), -30, 5)
        failure = self._floor + self._drop * np.exp(-self._decay * np.exp(power))
        weights = self._weights * (1 - failure if succeeded else failure)
        self._weights = np.maximum(weights / weights.max(), 1e-200)

    def estimate(self) -> float:
        """The median need, supposing that there is one."""
        return self.quantile(0.5 * self._weights[self._falls].sum() / self._weights.sum())

    def quantile(self, share: float) -> float:
        below = np.cumsum(self._falls @ self._weights)
        place = np.searchsorted(below, share * self._weights.sum())
        need = math.exp(self._places[place]) if place < len(below) else math.inf
        return math.ceil(need) if need <= self._most else math.inf


@attrs.frozen
class Cost:
    need: SampleNeed
    ledger: Ledger | None
    """Of the successful run nearest to the need; None if the need is out of reach."""
    failure: Failure | None
    """Of the last run, if it raised."""
    crashes: int
    ever_succeeded: bool

    def check(self) -> None:
        """Raise the learner's own error, if no budget overcame it."""
        if self.failure and not self.ever_succeeded and self.failure.cause != "oracle refused":
            raise self.failure.error

    def columns(self) -> Row:
        self.check()
        row: Row = {"need": self.need.samples, "need_low": self.need.low}
        row |= {"need_high": self.need.high, "reached": self.ledger is not None}
        if self.ledger is not None:
            names = "queries", "rounds", "smallest_tolerance"
            row |= {name: getattr(self.ledger, name) for name in names}
        elif self.failure:
            row["refusal"] = str(self.failure.error)
        return row | ({"crashes": self.crashes} if self.crashes else {})


def learner_cost(
    trial_at: Callable[[int], Trial[Oracle]],
    epsilon: float,
    *,
    delta: float,
    runs: int,
    most: int,
    rng: np.random.Generator,
) -> Cost:
    """A run that raises has missed, since a budget can be too small to learn from at all."""
    ledgers, crashes, last = dict[int, Ledger](), list[int](), list[Failure]()

    def succeeds(samples: int, rng: np.random.Generator) -> bool:
        if not ledgers and max(crashes, default=0) >= _AMPLE:
            return False  # It is broken, and larger budgets could take hours to say so.
        trial = trial_at(samples)
        last.clear()
        if isinstance(outcome := attempt(trial.run), Failure):
            if outcome.cause == "machine":
                raise outcome.error
            last.append(outcome)
            crashes.extend([samples] * (outcome.cause == "crash"))
            return False
        if outcome.error <= epsilon:
            ledgers[samples] = trial.data.ledger
        return outcome.error <= epsilon

    need, ledger = samples_needed(succeeds, delta=delta, runs=runs, most=most, rng=rng), None
    if need.reached and ledgers:
        ledger = ledgers[min(ledgers, key=lambda samples: abs(math.log(samples / need.samples)))]
    return Cost(need, ledger, last[0] if last else None, len(crashes), bool(ledgers))
