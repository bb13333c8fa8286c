"""The budget that a learner needs, found by running trials."""

import math
from collections.abc import Callable

import attrs
import numpy as np

from oracles import Ledger, Oracle
from sqlearn.experiments.need import SampleNeed, samples_needed
from sqlearn.experiments.rows import Row
from sqlearn.experiments.trial import Failure, Trial, attempt

_AMPLE = 10**5  # A crash with this many examples is not for want of them.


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
