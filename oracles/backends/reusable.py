"""Any adaptive queries on one table: a guess from one part, checked against the other."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Bools, Floats
from oracles.backends.batches import Rows, no_rows_show, sum_queries
from oracles.backends.cell_tally import CellTally
from oracles.backends.sampled import MAX_DRAWN_ROWS
from oracles.backends.sampling import SamplingOracle
from oracles.interface import (
    Answer,
    AnyQuery,
    CellAnswer,
    CellQuery,
    Oracle,
    OracleWrapper,
    Request,
    Round,
    UnanswerableQuery,
)
from oracles.interface.concentration import bernstein_deviation, hoeffding_deviation
from oracles.interface.queries import is_alone

HOLDOUT_SHARE = 0.65
_STEP = 1 / 4  # Of a tolerance: the grid on which a wrong guess is moved, or its tolerance widened.
_HORIZON = 256
_ANOTHER_MISS = 1 / 4
_MISS_CHANCE = 1 / 500  # Aimed for, where the oracle chooses the tolerance.


def _log_odds_of(number: Any, horizon: int = 1) -> Any:
    """Against one of 1, 2, 3 and so on, under weights that add to 1 and are even at first."""
    return np.log((horizon + number - 1.0) * (horizon + number) / horizon)


@attrs.define
class Transcript:
    """All that the holdout has revealed: which guesses missed, and how each was repaired.

    Every transcript has a weight, and the weights add to at most 1. A transcript fixes the queries
    that an analyst asks next, so a bound at ``delta`` times its weight holds for all of them.
    """

    log_odds: float = 0.0
    asked: int = 0
    last_miss: int = 0

    def log_choices(self, ahead: int) -> float:
        """For the query that is this many places ahead, in the round to come."""
        gap = self.asked + ahead - self.last_miss
        return float(self.log_odds + _log_odds_of(gap, _HORIZON) - math.log1p(-_ANOTHER_MISS))

    def record(self, moves: Floats, widenings: int) -> None:
        self.asked += 1
        if not (len(moved := np.abs(moves[moves != 0])) or widenings):
            return
        self.log_odds += float(
            _log_odds_of(self.asked - self.last_miss, _HORIZON)
            - math.log(_ANOTHER_MISS)
            + _log_odds_of(widenings + 1)
            + _log_odds_of(len(moved) + 1)
            + np.sum(math.log(2 * moves.size) + _log_odds_of(moved))
        )
        self.last_miss = self.asked


@attrs.frozen(eq=False)
class _HoldoutError:
    """The holdout's sampling error for one query."""

    width: Any
    delta: float
    log_choices: float
    by_variance: Bools | bool = False

    def both(self, seen: Answer, rows: float) -> tuple[Any, Any]:
        variance, level = seen.variance * seen.effective_size, (self.delta, self.log_choices)
        plain = hoeffding_deviation(self.width, rows, *level)
        return plain, bernstein_deviation(variance, self.width, rows, *level)

    def of(self, seen: Answer, rows: float) -> Floats:
        plain, varied = self.both(seen, rows)
        return np.asarray(np.minimum(np.where(self.by_variance, varied, plain), self.width))


class ReusableOracle(OracleWrapper):
    """Answers any number of adaptive queries from the same rows, with tolerances that stay true.

    An answer is the mean over a third of the rows, if the other rows confirm it to within the
    tolerance. A confirmation reveals almost nothing of them. A guess that they refute is moved,
    and that narrows what later rounds can promise, so an analyst who overfits is soon refused.

    Source
        Rogers, Roth, Smith, Srebro, Thakkar and Woodworth, "Guaranteed validity for empirical
        approaches to adaptive data analysis", 2020.
    """

    def __init__(self, oracle: Oracle) -> None:
        if not (isinstance(oracle, SamplingOracle) and 4 <= oracle.remaining <= MAX_DRAWN_ROWS):
            raise ValueError(
                f"ReusableOracle needs from 4 to {MAX_DRAWN_ROWS:,} unspent rows. Give it a new "
                "TableOracle, or a simulation with a budget (samples=)."
            )
        super().__init__(oracle)
        _ = oracle.inputs.mean  # A table that is its own reference now sets those rows aside.
        self._size, self._correction = int(oracle.remaining), oracle.correction
        self._holdout = oracle.hand_over(int(self._size * HOLDOUT_SHARE))
        self._training = oracle.hand_over(self._size - self._holdout.size)
        self._transcript = Transcript()

    @property
    def remaining(self) -> float:
        """The first round spends every row, and later ones use them again."""
        return self._size - self.ledger.samples

    def can_answer(self, query: AnyQuery) -> bool:
        return not is_alone(query) and Oracle.can_answer(self, query)

    def answer_round(self, request: Request) -> Round[Answer]:
        queries = request.queries
        if any(map(is_alone, queries)):
            raise UnanswerableQuery(
                "ReusableOracle does not count rows by what else they show; leave out alone=True."
            )
        guesses = self._means(self._training, queries)
        plans = [
            self._plan(query, guess, self._transcript.log_choices(ahead), request.strict)
            for ahead, (query, guess) in enumerate(zip(queries, guesses, strict=True), start=1)
        ]
        parts = zip(guesses, self._means(self._holdout, queries), plans, strict=True)
        answers = [self._confirmed(guess, check, *plan) for guess, check, plan in parts]
        return Round(answers, int(self.remaining))

    def _plan(
        self, query: AnyQuery, guess: Answer, log_choices: float, strict: bool
    ) -> tuple[_HoldoutError, Floats]:
        """Which bound to use, and the tolerance to confirm. The holdout has no say in either."""
        terms = query.terms(self.dimension)
        low, high = self._correction.term(terms[0]).bounds
        width = self._correction.gain if isinstance(query, CellQuery) else high - low
        entries = max(int(np.size(guess.value)), 1)
        rows = guess.effective_size * self._holdout.size / self._training.size
        margin = _HoldoutError(width, self.delta / entries, log_choices)
        if len(terms) == 1:
            plain, varied = margin.both(guess, rows)
            margin = attrs.evolve(margin, by_variance=varied < plain)
        expected = margin.of(guess, rows)
        if strict and query.tolerance:
            if (least := expected.max(initial=0) / (1 - _STEP / 2)) > query.tolerance:
                raise UnanswerableQuery(
                    f"tolerance={query.tolerance:.3g} is out of reach: after what the holdout has "
                    f"revealed so far, it can confirm {least:.3g}. Ask for a wider tolerance, or "
                    "pass strict=False to take the best available."
                )
            return margin, np.full(expected.shape, query.tolerance)
        apart = np.sqrt(guess.variance * (1 + guess.effective_size / rows))
        roomy = 1.1 * expected + apart * math.sqrt(2 * math.log(entries / _MISS_CHANCE))
        return margin, np.maximum(roomy, query.tolerance or 0)

    def _confirmed(
        self, guess: Answer, check: Answer, margin: _HoldoutError, aim: Floats
    ) -> Answer:
        gap, step = np.asarray(check.value - guess.value), _STEP * aim
        room = aim - margin.of(check, check.effective_size)
        # With half a step of room, some point of the grid is near enough.
        lacking = np.where(np.abs(gap) > room, 0.5 - room / step, 0)
        widenings = math.ceil(lacking.max(initial=0))
        moves = np.sign(gap) * np.maximum(np.ceil((np.abs(gap) - room) / step) - widenings, 0)
        self._transcript.record(np.atleast_1d(moves), widenings)
        value, tolerance = guess.value + moves * step, aim + widenings * step
        answer = attrs.evolve(guess, value=value, tolerance=tolerance, samples=self._size)
        if not moves.any():
            return answer
        # A guess that was fitted to its rows is off by more than they vary.
        answer = attrs.evolve(answer, sampling=None, added_variance=(answer.tolerance / 2) ** 2)
        if isinstance(answer, CellAnswer):
            return attrs.evolve(answer, frequencies=value @ self._correction.transition)
        return answer

    def _means(self, rows: Rows, queries: Sequence[AnyQuery]) -> list[Answer]:
        """Their tolerances are not used."""
        correction, dimension = self._correction, self.dimension
        cells = [query.partition for query in queries if isinstance(query, CellQuery)]
        terms = [
            list(map(correction.term, query.terms(dimension)))
            for query in queries
            if not isinstance(query, CellQuery)
        ]
        counted = iter(rows.count(cells) if cells else ())
        summed = zip(sum_queries([rows], terms) if terms else (), terms, strict=True)
        answers: list[Answer] = []
        for query in queries:
            if not isinstance(query, CellQuery):
                sums, (term, *_) = next(summed)
                answers.append(sums.answer(term, rows.size, self.delta))
                continue
            if not (found := next(counted)).counts.any():
                raise no_rows_show(query.focus, rows.size)
            answers.append(CellTally(found, correction, rows.size, None, None).cells())
        return answers
