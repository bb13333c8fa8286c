"""What all example-based oracles share: sizing a round, spending it, and answering from it."""

import abc
import contextlib
import functools
import math
from collections.abc import Iterable, Sequence
from typing import cast

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.backends.batches import Batch, Counted, Rows, no_rows_show, sum_queries
from oracles.backends.cell_tally import CellTally, corrected_width
from oracles.backends.confidence import Confidence, Need
from oracles.backends.reuse import Binding, Spent, is_interval
from oracles.distributions import Distribution
from oracles.interface import (
    Answer,
    AnyQuery,
    CellAnswer,
    CellQuery,
    Focus,
    Member,
    Noise,
    Oracle,
    Partition,
    QueryFamily,
    Request,
    Round,
    StepFunction,
    Term,
    UnanswerableQuery,
    View,
)
from oracles.interface.queries import counted_on, is_alone, steps_of
from oracles.noise import Correction

MAX_SAMPLES = 10**18
INTEGRATION_SHARE = 0.1  # Of a cell query's tolerance, left for error in simulated probabilities.
PROBE_ROWS = 16
_SIZING_ROWS = 1024  # Unlabelled points that foretell a step function's variance.
_WORTH_A_PILOT = 2**17  # Rows that the worst variance would need.
_LARGEST_PILOT = 2**18
_PILOT_MARGIN = 4  # Over the root of the pilot's rows, this is about 8 standard errors.


class SamplingOracle(Oracle):
    """Each round rests on fresh examples, which keeps the promise under adaptive queries.

    On a budget, one-coordinate cells and families also use examples that are `Spent`. They still
    spend those that they see first: a later query could exploit what they revealed.
    """

    def __init__(
        self,
        inputs: Distribution,
        *,
        views: Iterable[View],
        noise: Noise,
        correction: Correction,
        budget: float,
        delta: float,
    ) -> None:
        classes = len(correction.transition)
        super().__init__(inputs, views=views, noise=noise, classes=classes, delta=delta)
        self.correction = correction
        """How to undo known noise. A wrapper that takes over examples needs it too."""
        self._spent = Spent()
        self._confidence = Confidence(self.delta, self.dimension, budget)

    @abc.abstractmethod
    def _chances(self, foci: Sequence[Focus]) -> Floats:
        """That an example shows both of two foci."""

    @abc.abstractmethod
    def _take(self, size: int, request: Request) -> Batch:
        """The next examples, or more if they cannot be divided. Only `_spend` spends them."""

    def _spend(self, batch: Batch) -> None:
        self._spent.batches.append(batch)

    @functools.cached_property
    def _probe(self) -> Floats:
        """A few whole points, on which to try a function."""
        return self.inputs.sample(PROBE_ROWS, rng=0)

    @functools.cached_property
    def _sorted_columns(self) -> Floats:
        return np.sort(self.inputs.sample(_SIZING_ROWS, rng=0).T)

    @property
    def remaining(self) -> float:
        return self._confidence.budget - self.ledger.samples

    def can_answer(self, query: AnyQuery) -> bool:
        if is_alone(query) and not self._shows_alone(query.terms(self.dimension)[0].focus):
            return False
        return bool(self.remaining or self._spent.pool(query)) and super().can_answer(query)

    def simulation(self) -> np.random.Generator | None:
        """For a wrapper: a random stream of its own, unless the examples are real."""
        return None

    def unspent_rows(self, size: int | None = None) -> Rows:
        """The next examples, by default all. They stay unspent."""
        request = Request((), self.delta, None, strict=False)
        return cast(Rows, self._take(size or int(self.remaining), request))

    def hand_over(self, size: int) -> Rows:
        """Spend examples on a wrapper that keeps the promise itself. They answer nothing here."""
        if (rows := self.unspent_rows(size)).size != size:
            raise ValueError(
                f"These rows cannot be divided into a part of {size:,}: they have weights, are "
                "read as a stream, or were spent elsewhere. Give a new TableOracle without weights."
            )
        self._give_up(rows)
        return rows

    def hand_over_counts(self, size: int, partitions: Sequence[Partition]) -> list[Counted]:
        """The same, for partitions of which no example shows two."""
        return self.hand_over(size).count(partitions)

    def _give_up(self, batch: Batch) -> None:
        self._spend(batch)
        self._spent.batches.remove(batch)
        self.ledger = attrs.evolve(self.ledger, samples=self.ledger.samples + batch.size)

    def _shows_alone(self, focus: Focus) -> bool:
        return any(view.focus == focus for view in self.views)

    def answer_round(self, request: Request) -> Round[Answer]:
        if self.can_refine:
            return self._open_ended(request)
        bindings, before = self._bindings(request), self.ledger.samples
        if self._may_be_free(request):
            if self.remaining == 0:
                return self._checked_round(self._answers(request, None, bindings), request)
            with contextlib.suppress(UnanswerableQuery):  # The spent examples may lack a focus.
                if not request.shortfall(free := self._answers(request, None, bindings)):
                    return free
        batch = self._take(self._size(request), request)
        answers = self._answers(request, batch, bindings)
        if self.ledger.samples > before:  # A function read inputs that are made of these rows.
            return self.answer_round(request)
        self._checked_round(answers, request)
        self._bind(batch, request, answers, bindings)
        return answers

    def _bindings(self, request: Request) -> dict[QueryFamily, Binding]:
        """Of the round's families. A new one takes the part of ``delta`` of its first member."""
        bindings: dict[QueryFamily, Binding] = {}
        for query in request.queries:
            if not isinstance(query, Member) or query.family in bindings:
                continue
            if (binding := self._spent.bindings.get(query.family)) is None:
                [term] = query.terms(self.dimension)
                binding = Binding(self._confidence.of_query(request), term, self._probe_of(term))
            binding.require_unchanged()
            bindings[query.family] = binding
        return bindings

    def _bind(
        self,
        batch: Batch,
        request: Request,
        answers: Round[Answer],
        bindings: dict[QueryFamily, Binding],
    ) -> None:
        spent, limited = self._spent, request.share is not None or request.most < self.remaining
        self._spend(batch)
        for binding in bindings.values():
            binding.batches.append(batch)
        spent.bindings.update(bindings)
        spent.holding_back = spent.holding_back or limited
        spent.latest = {
            (query.partition, query.alone): answer
            for query, answer in zip(request.queries, answers, strict=True)
            if isinstance(query, CellQuery) and isinstance(answer, CellAnswer)
        }

    def _may_be_free(self, request: Request) -> bool:
        if not all(map(self._spent.pool, request.queries)):
            return False
        # The best available is every example, unless the rest have been set aside.
        wants_all = request.wants_best and not self._spent.holding_back
        return self.remaining == 0 or (request.share is None and not wants_all)

    def _size(self, request: Request) -> int:
        if self.remaining == 0:
            raise UnanswerableQuery(
                f"All {self.ledger.samples:,} examples are spent. Only one-coordinate cells, and "
                "the families of the round that spent them, may use them again. Ask through a "
                "QueryFamily, keep some back with ask(..., rounds=), or use a new oracle."
            )
        allowance = int(request.allowance(self.remaining))
        if request.share is None and not request.wants_best:
            return math.ceil(min(self._examples_needed(request), allowance))
        return allowance

    def _open_ended(self, request: Request) -> Round[Answer]:
        """A pilot finds the variance. Its examples answer nothing, so it needs no ``delta``."""
        if request.wants_best:
            raise UnanswerableQuery(
                "This oracle draws as many examples as a tolerance needs, so it has no best "
                "available answer. Give every query a tolerance, or the oracle a budget "
                "(samples=)."
            )

        def draw(size: float) -> Round[Answer]:
            batch = self._take(math.ceil(min(size, request.most, MAX_SAMPLES)), request)
            return self._answers(request, batch, {})

        worst = size = self._examples_needed(request)
        wasted = 0
        if pilot := self._pilot_size(request, worst):
            with contextlib.suppress(UnanswerableQuery):  # It may be too small to show a focus.
                rough = draw(pilot)
                size, wasted = self._examples_needed(request, rough), rough.samples
        answers = draw(size)
        if size < min(worst, request.most) and request.shortfall(answers):
            answers, wasted = draw(worst), wasted + answers.samples
        self._checked_round(answers, request)
        if not wasted:
            return answers
        counted = [attrs.evolve(answer, samples=answer.samples + wasted) for answer in answers]
        return attrs.evolve(answers, answers=counted, samples=answers.samples + wasted)

    def _pilot_size(self, request: Request, worst: float) -> float:
        """Zero if a pilot is not worth its while. Counting cells takes no longer with more
        examples, so there a tolerance that is only an aim gets enough for any labels."""
        if not request.strict and all(map(counted_on, request.queries)):
            return 0
        dilution = max(self._visibility(query)[1] for query in request.queries)
        if not _WORTH_A_PILOT <= (rows := min(worst, request.most) / dilution) < math.inf:
            return 0
        return min(rows / 16, 32 * math.sqrt(rows), _LARGEST_PILOT) * dilution

    def _examples_needed(self, request: Request, pilot: Round[Answer] | None = None) -> float:
        needs = []
        visibility: dict[tuple[Focus, ...], tuple[float, float]] = {}
        for index, query in enumerate(request.queries):
            if query.tolerance is None:
                continue
            need, deviation = self._need(query, query.tolerance, request), None
            if pilot is not None:
                rows = pilot[index].effective_size
                deviation = math.sqrt(pilot[index].variance.max() * rows)
                deviation += _PILOT_MARGIN * need.width / math.sqrt(rows)
            elif not request.strict and not self._spent.batches:
                deviation = self._likely_deviation(steps_of(query))
            foci = tuple(term.focus for term in query.terms(self.dimension))
            if foci not in visibility:
                visibility[foci] = self._visibility(query)
            rarest, dilution = visibility[foci]
            examples = need.rows(deviation) * dilution - self._spent.size(query)
            needs.append(max(examples, 64 / rarest))
        return float(max(needs))

    def _likely_deviation(self, steps: StepFunction | None) -> float | None:
        """With the worst label in every cell. It only sizes a round, so an estimate will do."""
        if steps is None or steps.levels is not None:
            return None
        steps.require_classes(self.classes)
        values = steps.values[:, : self.classes].reshape(len(steps.values), self.classes, -1)
        [coordinate], [edges] = steps.partition.focus, steps.partition.edges
        below = np.searchsorted(self._sorted_columns[coordinate], edges) / _SIZING_ROWS
        masses = np.diff(np.concatenate([[0], below, [1]]))
        squares = np.square(self.correction.inverse @ values).max(axis=1)
        return 1.05 * math.sqrt((masses @ squares).max())

    def _visibility(self, query: AnyQuery) -> tuple[float, float]:
        """The chance of the query's rarest focus, and its dilution: the examples that it takes to
        get one row's worth."""
        chances = self._chances([term.focus for term in query.terms(self.dimension)])
        own = chances.diagonal()
        return min(own.tolist()), float((chances / own / own[:, None]).sum()) / chances.size

    def _need(self, query: AnyQuery, tolerance: float, request: Request) -> Need:
        delta, gain = self._confidence.of_query(request), self.correction.gain
        if isinstance(query, CellQuery):
            tolerance *= 1 - INTEGRATION_SHARE
            if is_interval(query) and not self.can_refine:
                # The bound on all intervals, which is not divided between two inequalities.
                planned = not self._spent.batches
                delta = 2 * self._confidence.of_intervals(planned=planned, alone=query.alone)
                return Need(2 * gain, tolerance, delta, 1)
            return Need(gain, tolerance, delta, self.classes * query.partition.size)
        if (steps := steps_of(query)) is not None:
            tolerance *= 1 - INTEGRATION_SHARE
            if self._spent.batches and not self.can_refine:
                delta = 2 * self._confidence.of_intervals(planned=False)
                return Need(2 * gain * float(steps.intervals.max()), tolerance, delta, 1)
            levels = 1 if steps.levels is None else len(steps.levels)
            entries = steps.values[0, 0].size * levels
            return Need(corrected_width(steps, self.correction), tolerance, delta, entries)
        terms, log_choices = self._terms(query), 0.0
        if isinstance(query, Member) and not self.can_refine:
            log_choices = self._log_choices(query.family)
            delta = getattr(self._spent.bindings.get(query.family), "delta", delta)
        entries = math.prod(terms[0].values(*self._probe_of(terms[0])).shape[1:])
        return Need(terms[0].width, tolerance, delta, max(entries, 1), log_choices, len(terms))

    def _log_choices(self, family: QueryFamily) -> float:
        return family.log_members(self.classes) + self._confidence.log_totals()

    def _probe_of(self, term: Term) -> tuple[Floats, np.ndarray]:
        x = term.given(self._probe)
        return x, np.arange(len(x)) % self.classes

    def _terms(self, query: AnyQuery) -> list[Term]:
        return [self.correction.term(term) for term in query.terms(self.dimension)]

    def _answers(
        self, request: Request, fresh: Batch | None, bindings: dict[QueryFamily, Binding]
    ) -> Round[Answer]:
        queries, delta = request.queries, self._confidence.of_query(request)
        pools = [(*self._spent.pool(query), *filter(None, [fresh])) for query in queries]
        answers = self._counted(queries, pools, fresh, delta)
        functions = [index for index in range(len(queries)) if index not in answers]
        for pool in dict.fromkeys(pools[index] for index in functions):
            chosen = [index for index in functions if pools[index] == pool]
            terms = [self._terms(queries[index]) for index in chosen]
            totals = sum_queries(cast(Sequence[Rows], pool), terms)
            for index, (term, *_), sums in zip(chosen, terms, totals, strict=True):
                query, bound = queries[index], (delta, 0.0)
                if isinstance(query, Member) and bindings:
                    bound = bindings[query.family].delta, self._log_choices(query.family)
                answers[index] = sums.answer(term, sum(batch.size for batch in pool), *bound)
        ordered = [answers[index] for index in range(len(queries))]
        shared = functools.partial(self._shared_rows, queries, ordered, pools)
        return Round(ordered, fresh.size if fresh else 0, shared)

    def _counted(
        self,
        queries: Sequence[AnyQuery],
        pools: Sequence[Sequence[Batch]],
        fresh: Batch | None,
        delta: float,
    ) -> dict[int, Answer]:
        """The answers that come from counts, by the place of their queries."""
        partitions = enumerate(map(counted_on, queries))
        asked = {i: (cells, is_alone(queries[i])) for i, cells in partitions if cells}
        if fresh is None and all(isinstance(queries[i], CellQuery) for i in asked):
            known = [self._spent.latest.get(table) for table in asked.values()]
            if all(answer and answer.samples == self.ledger.samples for answer in known):
                return dict(zip(asked, cast(list[Answer], known), strict=True))
        pool_of = {table: pools[index] for index, table in asked.items()}
        counts: dict[tuple[Partition, bool], Counted] = {}
        for batch, alone in dict.fromkeys((b, t[1]) for t, pool in pool_of.items() for b in pool):
            # All of a round's partitions together, so that a simulation draws once.
            served = [t for t, pool in pool_of.items() if batch in pool and t[1] == alone]
            found = batch.count([cells for cells, _ in served], alone=alone)
            for table, new in zip(served, found, strict=True):
                counts[table] = counts[table] + new if table in counts else new
        tallies = {t: self._tally(*t, counts[t], pool, fresh, delta) for t, pool in pool_of.items()}
        answers: dict[int, Answer] = {}
        for index, table in asked.items():
            tally, steps = tallies[table], steps_of(queries[index])
            answers[index] = tally.mean(steps) if steps else tally.cells()
        return answers

    def _tally(
        self,
        partition: Partition,
        alone: bool,
        counted: Counted,
        pool: Sequence[Batch],
        fresh: Batch | None,
        delta: float,
    ) -> CellTally:
        samples, uniform = sum(batch.size for batch in pool), None
        if not np.count_nonzero(counted.counts):
            raise no_rows_show(partition.focus, samples, alone=alone)
        if len(partition.focus) == 1 and not self.can_refine:
            whole = samples == self.all_examples and all(isinstance(batch, Rows) for batch in pool)
            uniform = self._confidence.of_intervals(planned=whole or len(pool) == 1, alone=alone)
        all_fresh = len(pool) == 1 and fresh is not None
        return CellTally(counted, self.correction, samples, delta if all_fresh else None, uniform)

    def _shared_rows(
        self,
        queries: Sequence[AnyQuery],
        answers: Sequence[Answer],
        pools: Sequence[Sequence[Batch]],
    ) -> Floats:
        terms = [query.terms(self.dimension) for query in queries]
        foci = [listed[0].focus for listed in terms]
        shared = np.zeros((len(foci), len(foci)))
        for batch in dict.fromkeys(batch for pool in pools for batch in pool):
            uses = np.array([batch in pool for pool in pools])
            shared += batch.overlap(foci) * np.outer(uses, uses)
        # A query with several foci may share all of its rows with any other.
        mixed = np.array([len(listed) > 1 for listed in terms])
        sizes = np.array([answer.effective_size for answer in answers])
        for index in np.flatnonzero([is_alone(query) for query in queries]):
            within = [set(focus) <= set(foci[index]) for focus in foci]
            shared[index] = shared[:, index] = np.minimum(shared[index], sizes[index]) * within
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
