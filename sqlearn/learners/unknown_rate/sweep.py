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
        oracle, spent = GuessedOracle(shared, gain, budget), shared.oracle.ledger.samples
        try:
            fit = learner.learn(oracle)
        except UnanswerableQuery as error:
            refusal, proven, fresh_runs = error, False, fresh_runs - 1
            shared.rounds = max(shared.rounds, 4 * oracle.ledger.rounds)
        else:
            if oracle.fell_short:
                fit = attrs.evolve(fit, guaranteed=False, status=shortfall_status(shared.oracle))
            fits.append(fit)
            proven, shared.rounds = fit.guaranteed, max(oracle.ledger.rounds, 1)
            fresh_runs -= shared.oracle.ledger.samples > spent
        guesses -= not proven
        reach = oracle.reach if proven else 0
        for part in (low, gain - reach), (gain + reach, high):
            if part[0] < part[1]:
                heapq.heappush(gaps, gap(*part))
    unproven = [low for _, low, _ in gaps] if any(fit.guaranteed for fit in fits) else [1]
    return GuessedRuns(fits, min(unproven, default=math.inf), refusal)
