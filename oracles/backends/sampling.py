"""What all example-based oracles share: sizing a round, spending it, and reusing it for cells."""

import abc
import contextlib
import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from oracles.arrays import Floats
from oracles.backends.batches import Batch, Counted, Rows, no_rows_show
from oracles.distributions import Distribution
from oracles.interface import (
    Answer,
    AnyQuery,
    CellAnswer,
    CellQuery,
    Focus,
    Noise,
    Oracle,
    Partition,
    Request,
    Round,
    Term,
    UnanswerableQuery,
    Views,
)
from oracles.interface.concentration import deviation, hoeffding_deviation, rows_needed
from oracles.noise import Correction

MAX_SAMPLES = 10**18
INTEGRATION_SHARE = 0.1  # Of a cell query's tolerance, left for error in simulated probabilities.


class SamplingOracle(Oracle):
    """Each round rests on fresh examples, which keeps the promise under adaptive queries.

    On a budget, one-coordinate cells are counted on every example spent so far, under one
    Dvoretzky-Kiefer-Wolfowitz (DKW) bound that holds for all intervals at once. They still spend
    the examples that they see first: a later query could exploit what they revealed.
    """

    def __init__(
        self,
        inputs: Distribution,
        *,
        views: Views,
        noise: Noise,
        correction: Correction,
        budget: float,
        delta: float,
    ) -> None:
        super().__init__(inputs, views=views, noise=noise, delta=delta)
        self._correction = correction
        self._budget = budget
        self._spent: list[Batch] = []
        self._first_answers: dict[Partition, CellAnswer] = {}
        self._holding_back = False

    @abc.abstractmethod
    def _chances(self, foci: Sequence[Focus]) -> Floats:
        """That an example shows both of two foci."""

    @abc.abstractmethod
    def _take(self, size: int, request: Request) -> Batch:
        """The next examples. They count as spent only if the round is answered."""

    @property
    def remaining(self) -> float:
        return self._budget - self.ledger.samples

    def answer_round(self, request: Request) -> Round[Answer]:
        if self._may_be_free(request):
            if self.remaining == 0:
                return self._checked_round(self._answer_from(self._spent, None, request), request)
            with contextlib.suppress(UnanswerableQuery):  # The spent examples may lack a focus.
                free = self._answer_from(self._spent, None, request)
                if not request.shortfall(free):
                    return free
        batch = self._take(self._size(request), request)
        answers = self._checked_round(
            self._answer_from([*self._spent, batch], batch, request), request
        )
        if math.isfinite(self._budget):
            self._spent.append(batch)
            self._holding_back = self._holding_back or request.share is not None
            self._first_answers = {
                query.partition: answer
                for query, answer in zip(request.queries, answers, strict=True)
                if isinstance(query, CellQuery) and isinstance(answer, CellAnswer)
            }
        return answers

    def _is_reusable(self, query: AnyQuery) -> bool:
        is_interval = isinstance(query, CellQuery) and len(query.focus) == 1
        return is_interval and math.isfinite(self._budget)

    def _may_be_free(self, request: Request) -> bool:
        if not (self._spent and all(map(self._is_reusable, request.queries))):
            return False
        # The best available is every example, unless a share has set the rest aside.
        wants_all = any(q.tolerance is None for q in request.queries) and not self._holding_back
        return self.remaining == 0 or (request.share is None and not wants_all)

    def _size(self, request: Request) -> int:
        wants_all = any(query.tolerance is None for query in request.queries)
        if self.remaining == 0:
            raise UnanswerableQuery(
                f"All {self.ledger.samples:,} examples are spent, and only one-coordinate cell "
                "queries may reuse them. Keep some back with ask(..., share=), or use a new oracle."
            )
        if math.isinf(self.remaining):
            if wants_all:
                raise UnanswerableQuery(
                    "This oracle draws as many examples as a tolerance needs, so it has no best "
                    "available answer. Give every query a tolerance, or the oracle a budget "
                    "(samples=)."
                )
        elif request.share is not None or wants_all:
            whole = request.share in (None, 1)  # A float cannot hold every large integer.
            return int(self.remaining if whole else max(self.remaining * (request.share or 1), 1))
        return math.ceil(min(self._examples_needed(request), self.remaining, MAX_SAMPLES))

    def _examples_needed(self, request: Request) -> float:
        needs = []
        for query in (query for query in request.queries if query.tolerance):
            chances = self._chances([term.focus for term in self._terms(query)])
            alone = np.diag(chances)
            dilution = float(np.mean(chances / np.outer(alone, alone)))
            spent = self.ledger.samples if self._is_reusable(query) else 0
            needs.append(
                max(self._rows_needed(query, request) * dilution - spent, 64 / alone.min())
            )
        return float(max(needs))

    def _rows_needed(self, query: AnyQuery, request: Request) -> float:
        """Enough for the worst variance, with room for bad luck in what examples show."""
        tolerance, terms = query.tolerance or 0.0, self._terms(query)
        width, entries = terms[0].bounds[1] - terms[0].bounds[0], self._entries(query, terms[0])
        delta = self._delta_each(request) / (2 * entries)
        if isinstance(query, CellQuery):
            width, tolerance = self._correction.gain, tolerance * (1 - INTEGRATION_SHARE)
        if self._is_reusable(query):
            width, delta = 2 * width, self._interval_delta(planned=not self._spent)
        rows = rows_needed(width, tolerance, delta)
        return rows + 8 * math.sqrt(rows) + 64 * len(terms)

    def _entries(self, query: AnyQuery, term: Term) -> int:
        if isinstance(query, CellQuery):
            return 2 * query.partition.size
        probe = self.inputs.sample(2, rng=0)[:, term.focus]
        return int(term(probe, np.arange(2)).size // 2)

    def _terms(self, query: AnyQuery) -> list[Term]:
        return [self._correction.term(term) for term in query.terms(self.inputs.dimension)]

    def _delta_each(self, request: Request) -> float:
        """Half of ``delta`` goes to the rounds, and half to the DKW bound."""
        return request.delta / (2 * len(request.queries))

    def _interval_delta(self, *, planned: bool) -> float:
        """No answer can sway the first batch or the whole table; other totals could be any."""
        return self.delta / (6 * self.inputs.dimension * (1 if planned else self._budget))

    def _answer_from(
        self, pool: Sequence[Batch], fresh: Batch | None, request: Request
    ) -> Round[Answer]:
        queries, delta = request.queries, self._delta_each(request)
        answers: dict[int, Answer] = {}
        cells = {i: q.partition for i, q in enumerate(queries) if isinstance(q, CellQuery)}
        reused = {i: cells.pop(i) for i in list(cells) if self._is_reusable(queries[i])}
        plain = [i for i, query in enumerate(queries) if not isinstance(query, CellQuery)]
        if fresh is not None and cells:
            # All of a round's partitions together, so that a simulation draws once.
            counts = fresh.count([*cells.values(), *reused.values()])
            for index, counted in zip(cells, counts, strict=False):
                answers[index] = self._cell_answer(cells[index], counted, fresh.size, delta, None)
        if reused:
            answers.update(
                zip(reused, self._intervals(list(reused.values()), pool, fresh, delta), strict=True)
            )
        if isinstance(fresh, Rows) and plain:
            estimates = fresh.estimate([self._terms(queries[i]) for i in plain], delta)
            answers.update(zip(plain, estimates, strict=True))
        ordered = [answers[index] for index in range(len(queries))]
        shared = functools.partial(self._shared_rows, queries, ordered, list(pool), fresh)
        return Round(ordered, fresh.size if fresh else 0, shared)

    def _intervals(
        self, partitions: list[Partition], pool: Sequence[Batch], fresh: Batch | None, delta: float
    ) -> list[CellAnswer]:
        if fresh is None and all(partition in self._first_answers for partition in partitions):
            first = [self._first_answers[partition] for partition in partitions]
            if all(answer.samples == self.ledger.samples for answer in first):
                return first
        samples = sum(batch.size for batch in pool)
        whole = samples == self._budget and all(isinstance(batch, Rows) for batch in pool)
        uniform = self._interval_delta(planned=whole or len(pool) == 1)
        unseen = delta if fresh is not None and len(pool) == 1 else None
        by_partition = zip(*(batch.count(partitions) for batch in pool), strict=True)
        return [
            self._cell_answer(p, functools.reduce(operator.add, counts), samples, unseen, uniform)
            for p, counts in zip(partitions, by_partition, strict=True)
        ]

    def _cell_answer(
        self,
        partition: Partition,
        counted: Counted,
        samples: int,
        fresh_delta: float | None,
        uniform_delta: float | None,
    ) -> CellAnswer:
        """The tighter of a bound for fresh examples and the DKW bound, of those that apply."""
        rows, correction = float(counted.counts.sum()), self._correction
        if rows == 0:
            raise no_rows_show(partition.focus, samples)
        frequencies, errors = counted.counts / rows, []
        if fresh_delta is not None:
            variance = correction.cell_variance(frequencies)
            errors.append(deviation(variance, correction.gain, rows, fresh_delta))
        if uniform_delta is not None:
            # Laying the two labels end to end makes each cell an interval, with two ends.
            errors.append(hoeffding_deviation(2 * correction.gain, rows, uniform_delta))
        return CellAnswer(
            correction.cells(frequencies),
            min(errors) + correction.gain * counted.bias,
            samples,
            effective_size=rows / (1 + rows / counted.worth),
            frequencies=frequencies,
            correction=correction.undone,
        )

    def _shared_rows(
        self,
        queries: Sequence[AnyQuery],
        answers: Sequence[Answer],
        pool: Sequence[Batch],
        fresh: Batch | None,
    ) -> Floats:
        terms = [query.terms(self.inputs.dimension) for query in queries]
        foci = [listed[0].focus for listed in terms]
        reused = np.array([self._is_reusable(query) for query in queries])
        shared = np.zeros((len(foci), len(foci)))
        for batch in pool:
            shared += batch.overlap(foci) * (1 if batch is fresh else np.outer(reused, reused))
        # A query with several foci may share all of its rows with any other.
        mixed = np.array([len(listed) > 1 for listed in terms])
        sizes = np.array([answer.effective_size for answer in answers])
        return np.where(mixed[:, None] | mixed, np.sqrt(np.outer(sizes, sizes)), shared)

    def _checked_round(self, answers: Round[Answer], request: Request) -> Round[Answer]:
        """A refusal leaves its rows unspent, so no figure in it may come from their values."""
        if not (request.strict and (shortfall := request.shortfall(answers))):
            return answers
        asked, used = shortfall[0], max(answer.samples for answer in answers)
        needed = self._examples_needed(request) + used - answers.samples
        if needed <= used:
            cause = f"{used:,} examples should suffice, but the inputs' numerical integration, or "
            cause += "how few of them show the focus, leaves more error"
        else:
            cause = f"it would take up to {needed:.2g} examples, and there are {used:,}"
            if math.isfinite(needed):
                cause += f", enough for about {asked * math.sqrt(needed / used):.2g}"
        raise UnanswerableQuery(
            f"tolerance={asked:.3g} is out of reach: {cause}. "
            "Ask for a wider tolerance, or pass strict=False to take the best available."
        )
