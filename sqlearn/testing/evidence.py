"""The sequential test of "this goes wrong with probability at most delta"."""

import math
from collections.abc import Callable

import attrs
import numpy as np

_STAKES = np.array([0.02, 0.08, 0.25, 0.6, 0.95])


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


def repeat(run: Callable[[], Run], delta: float, false_alarm: float, runs: range) -> Outcome:
    """Run at least ``runs.start`` times, and on while the misses are suspiciously many.

    Gamblers stake parts of their wealth on a miss, at odds that are fair if its chance is
    ``delta``. If it is no more, their average wealth ever reaches ``1 / false_alarm`` with
    probability at most ``false_alarm`` (Ville's inequality), whenever the runs stop.
    """
    log_wealth, done = np.zeros(len(_STAKES)), list[Run]()
    evidence, needed = 0.0, -math.log(false_alarm)
    while evidence < needed and len(done) < (runs.stop if evidence > 0 else runs.start):
        done.append(run())
        if delta:
            log_wealth += np.log1p(_STAKES * (bool(done[-1].miss) / delta - 1))
            evidence = np.logaddexp.reduce(log_wealth) - math.log(len(_STAKES))
        elif done[-1].miss:
            evidence = math.inf
    tightness = float(np.quantile([each.tightness for each in done], 1 - delta, method="higher"))
    if evidence < needed:
        return Outcome(tightness, len(done))
    misses = [each for each in done if each.miss]
    problem = max(misses, key=lambda each: each.tightness).miss
    if delta:
        problem += (
            f"\nIt went wrong in {len(misses)} of {len(done)} runs, but may do so with "
            f"probability {delta:.3g} at most."
        )
    return Outcome(tightness, len(done), problem)
