"""Sequential tests of "this goes wrong with probability at most delta".

Both raise the alarm by likelihood ratios of higher miss rates to ``delta``. If the claim is true,
their average ever reaches ``1 / false_alarm`` with probability at most ``false_alarm`` (Ville's
inequality), whenever the runs stop.
"""

import math
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from sqlearn.experiments.evidence import higher_rates, log_evidence, log_ratio, with_odds_times

POWER = 0.99
"""The least chance that `decide` catches the miss rate that it reports as detectable."""

_LEAST_ODDS_RATIO = 1.25  # Telling closer rates apart would take runs without end.


@attrs.frozen
class Run:
    """One random trial of a case."""

    tightness: float
    """How near it came to going wrong; larger is nearer."""
    miss: str = ""
    """What went wrong, if anything did."""


@attrs.frozen
class Outcome:
    """What became of one case."""

    tightness: float
    runs: int = 1
    problem: str = ""
    detectable: float | None = None
    """A miss rate this high would have been caught, with probability `POWER`."""


def repeat(run: Callable[[], Run], delta: float, false_alarm: float, runs: range) -> Outcome:
    """A first look: ``runs.start`` runs, and more while the misses are suspiciously many."""
    rates = higher_rates(delta)

    def is_cleared(misses: int, done: int) -> bool:
        return done >= runs.stop or (
            done >= runs.start and log_evidence(misses, done, delta, rates) <= 0
        )

    return _test(run, delta, false_alarm, rates, is_cleared)


def decide(run: Callable[[], Run], delta: float, false_alarm: float, clean_runs: int) -> Outcome:
    """Run until the claim is refuted, or `detectable_rate` is ruled out.

    A subject that never misses takes ``clean_runs`` runs, and each miss adds more. This is Wald's
    test: a miss rate of at least the detectable one is cleared with probability ``1 - POWER`` at
    most, by Ville's inequality for the inverse ratio.
    """
    rate = detectable_rate(delta, clean_runs)

    def is_cleared(misses: int, done: int) -> bool:
        return log_ratio(misses, done, delta, rate) <= math.log(1 - POWER)

    outcome = _test(run, delta, false_alarm, [rate, *higher_rates(delta)], is_cleared)
    return attrs.evolve(outcome, detectable=rate)


def detectable_rate(delta: float, clean_runs: int) -> float:
    """The miss rate that so many runs without a miss rule out, in favour of ``delta``."""
    # The slack keeps rounding from asking for one more run.
    rate = 1 - (1 - delta) * math.pow(1 - POWER, (1 + 1e-9) / clean_runs)
    return max(rate, with_odds_times(delta, _LEAST_ODDS_RATIO))


def _test(
    run: Callable[[], Run],
    delta: float,
    false_alarm: float,
    rates: Sequence[float],
    is_cleared: Callable[[int, int], bool],
) -> Outcome:
    tightnesses, misses, problem = list[float](), list[Run](), ""
    while not (problem or is_cleared(len(misses), len(tightnesses))):
        result = run()
        tightnesses.append(result.tightness)
        if result.miss:  # Only a miss adds evidence.
            misses.append(result)
            if log_evidence(len(misses), len(tightnesses), delta, rates) >= -math.log(false_alarm):
                problem = max(misses, key=lambda each: each.tightness).miss
    if problem and delta:
        problem += (
            f"\nIt went wrong in {len(misses)} of {len(tightnesses)} runs, but may do so with "
            f"probability {delta:.3g} at most."
        )
    tightness = float(np.quantile(tightnesses, 1 - delta, method="higher"))
    return Outcome(tightness, len(tightnesses), problem)
