"""Run a learner at one guessed rate after another, until every rate has had a valid run."""

import heapq
import math

import attrs

from oracles.concepts import Concept
from oracles.interface import UnanswerableQuery
from sqlearn.learners.fit import Fit, Learner, shortfall_status
from sqlearn.learners.unknown_rate.guessed import GuessedOracle
from sqlearn.learners.unknown_rate.shared import SharedOracle

MAX_RUNS = 2000
_ZOOM = 0.05  # Guesses crowd within about this relative distance of an estimated gain.


@attrs.frozen
class GuessedRuns:
    fits: list[Fit[Concept]]
    proven_below: float
    """At every true gain below this, some run had valid answers and earned its guarantee."""
    refusal: UnanswerableQuery | None


@attrs.frozen
class GuessedRun:
    fit: Fit[Concept] | None
    refusal: UnanswerableQuery | None
    reach: float
    """How far the true gain may be from the guess, for the run to have had valid answers."""
    fresh: bool
    """Whether it spent examples, or was refused."""


def run_at(
    learner: Learner, shared: SharedOracle, rates: tuple[float, float], budget: float
) -> GuessedRun:
    oracle, spent = GuessedOracle(shared, rates, budget), shared.oracle.ledger.samples
    try:
        fit = learner.learn(oracle)
    except UnanswerableQuery as error:
        shared.rounds = max(shared.rounds, 4 * oracle.ledger.rounds)
        return GuessedRun(None, error, 0, fresh=True)
    if oracle.fell_short:
        fit = attrs.evolve(fit, guaranteed=False, status=shortfall_status(shared.oracle))
    shared.rounds = max(oracle.ledger.rounds, 1)
    return GuessedRun(fit, None, oracle.reach, shared.oracle.ledger.samples > spent)


def gain_at(rate: float) -> float:
    return 1 / (1 - 2 * rate)


def rate_at(gain: float) -> float:
    return (1 - 1 / gain) / 2


def sweep(
    learner: Learner,
    shared: SharedOracle,
    *,
    budget: float,
    guesses: int,
    fresh_runs: int,
    estimate: float | None = None,
) -> GuessedRuns:
    """Guess in the widest range of gains not yet covered, favouring those near ``estimate``."""

    def gap(low: float, high: float) -> tuple[float, float, float]:
        distance = abs(math.log(math.sqrt(low * high) / estimate)) if estimate else 0
        return -math.log(high / low) / (distance + _ZOOM) ** 2, low, high

    gaps, fits, refusal = [gap(1, shared.most_gain)], [], None
    for number in range(MAX_RUNS):
        if not (gaps and guesses and fresh_runs):
            break
        _, low, high = heapq.heappop(gaps)
        gain = math.sqrt(low * high) if number else estimate or high
        run = run_at(learner, shared, (rate_at(gain),) * 2, budget)
        proven, refusal = bool(run.fit and run.fit.guaranteed), run.refusal or refusal
        fits += [run.fit] if run.fit else []
        guesses, fresh_runs = guesses - (not proven), fresh_runs - run.fresh
        reach = run.reach if proven else 0
        for part in (low, gain - reach), (gain + reach, high):
            if part[0] < part[1]:
                heapq.heappush(gaps, gap(*part))
    unproven = [low for _, low, _ in gaps] if any(fit.guaranteed for fit in fits) else [1]
    return GuessedRuns(fits, min(unproven, default=math.inf), refusal)
