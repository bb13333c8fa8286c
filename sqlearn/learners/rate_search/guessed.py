"""An oracle that undoes a guessed flip rate, and finds which true rates that was right for."""

import math
from typing import Any

import attrs
import numpy as np

from oracles.interface import Answer, AnyQuery, CellAnswer, CellQuery, Oracle, Request, Round
from oracles.interface.queries import flipped
from oracles.noise import Correction, UniformFlips
from sqlearn.learners.allowance import ask_within


@attrs.define
class Source:
    """The noisy oracle, as all the runs of one sweep share it."""

    oracle: Oracle
    most_gain: float
    """``1 / (1 - 2 * rate)`` at the bound on the rate."""
    purse: float
    """The examples that the sweep may still spend."""
    rounds: int = 1
    """How many a run is expected to take, to ration its examples by."""
    answered: dict[tuple[AnyQuery, ...], Round[Any]] = attrs.field(factory=dict)

    def ask(self, queries: tuple[AnyQuery, ...], allowance: float) -> Round[Any]:
        # Only cells are remembered: the same function object may compute something else later.
        is_plain = all(isinstance(query, CellQuery) for query in queries)
        if is_plain and queries in self.answered:
            return self.answered[queries]
        answers = ask_within(self.oracle, queries, min(allowance, self.purse))
        self.purse -= answers.samples
        if is_plain:
            self.answered[queries] = answers
        return answers


class GuessedOracle(Oracle):
    """Declares clean answers, which they are if the true gain is within `reach` of ``gain``.

    A corrected answer is linear in the gain, ``1 / (1 - 2 * rate)``. Half of each tolerance goes
    to the source's own error, and half to the error of the guess.
    """

    def __init__(self, source: Source, gain: float, allowance: float) -> None:
        super().__init__(source.oracle.inputs, views=source.oracle.views)
        self._source, self._gain, self._allowance = source, gain, allowance
        self._correction = Correction(UniformFlips((1 - 1 / gain) / 2).transition)
        self.reach = math.inf
        self.fell_short = False

    @property
    def remaining(self) -> float:
        return max(self._allowance - self.ledger.samples, 0)

    def answer_round(self, request: Request) -> Round[Answer]:
        queries = [self._tightened(query) for query in request.queries]
        mirrors = [flipped(query) for query in queries if not isinstance(query, CellQuery)]
        observed = self._source.ask((*queries, *mirrors), self._ration(request))
        count, mirrored = len(queries), iter(observed.answers[len(queries) :])
        answers = [
            self._corrected(
                query,
                answer,
                None if isinstance(query, CellQuery) else next(mirrored),
                request.strict,
            )
            for query, answer in zip(request.queries, observed, strict=False)
        ]
        shared = observed.count_shared_rows
        return Round(answers, observed.samples, shared and (lambda: shared()[:count, :count]))

    def _ration(self, request: Request) -> float:
        """A learner that leaves the spending to the oracle must not use it all in one round."""
        if request.share is not None or self._source.rounds == 1:
            return self.remaining * (request.share or 1)
        return self.remaining / (1 + max(self._source.rounds - self.ledger.rounds, 1))

    def _tightened(self, query: AnyQuery) -> AnyQuery:
        # Cells are asked alike for every guess, so that one answer serves them all.
        gain = self._source.most_gain if isinstance(query, CellQuery) else self._gain
        return attrs.evolve(query, tolerance=query.tolerance and query.tolerance / (2.001 * gain))

    def _corrected(
        self, query: AnyQuery, answer: Answer, mirror: Answer | None, strict: bool
    ) -> Answer:
        pairs = answer.value if mirror is None else np.stack([answer.value, mirror.value], axis=-1)
        error = max(answer.tolerance, (mirror or answer).tolerance)
        tolerance = max(query.tolerance or 0, 2 * self._gain * error)
        if strict and query.tolerance and tolerance > query.tolerance:
            # A run on rough answers beats a refusal: its reach shrinks, and selection judges it.
            tolerance, self.fell_short = query.tolerance, True
        slope = np.abs(np.diff(pairs)).max() / 2 + error
        self.reach = min(self.reach, (tolerance - self._gain * error) / (slope or 1))
        clean = self._correction.cells(pairs)
        if isinstance(answer, CellAnswer):
            return attrs.evolve(
                answer, value=clean, tolerance=tolerance, correction=self._correction.undone
            )
        return attrs.evolve(answer, value=clean[..., 0], tolerance=tolerance)
