"""Answers that keep the promise, and are otherwise as unhelpful as they can be."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Floats, Seed, probability
from oracles.backends.exact import ExactOracle
from oracles.concepts import Concept
from oracles.interface import (
    Answer,
    AnyQuery,
    CellAnswer,
    CellQuery,
    Oracle,
    OracleWrapper,
    Request,
    Round,
)
from oracles.interface.queries import with_label

STRATEGIES = ("round", "no signal", "decoy", "high", "low", "random")
_TRUTH_SHARE = 1 / 8  # Of each tolerance, the aim for the wrapped oracle's own error.
_MARGIN = 1 - 1e-6  # Of the slack that is used, so that rounding cannot make an answer illegal.


class AdversarialOracle(OracleWrapper):
    """Moves each answer of an exact ``oracle``, noisy or not, as far as its tolerance allows.

    ========== ===============================================================================
    round      to the coarsest grid that the tolerance permits, which hides small differences
    no signal  toward the answer for labels that are fair coins
    decoy      toward the answer for ``decoy``, another target or another exact oracle
    high, low  up, or down
    random     up or down at random, entry by entry
    ========== ===============================================================================

    A query that asks for the best available gets ``tolerance``. ``pushes`` overrides the
    strategy for the first answers: each is the part of the slack, from -1 to 1, to add to each
    entry. The attribute of that name records those made, so a search can vary and replay them.
    """

    def __init__(
        self,
        oracle: Oracle,
        strategy: str = "round",
        *,
        decoy: Concept | Oracle | None = None,
        tolerance: float = 1e-3,
        pushes: Sequence[Floats] = (),
        rng: Seed = None,
    ) -> None:
        if not (isinstance(oracle, Oracle) and oracle.can_refine):
            raise ValueError(f"oracle={oracle!r} must be one with no budget: an ExactOracle.")
        if strategy not in STRATEGIES:
            raise ValueError(f"strategy={strategy!r} must be one of {', '.join(STRATEGIES)}.")
        if (strategy == "decoy") != (decoy is not None):
            raise ValueError('strategy="decoy" and decoy=, the target to pull toward, go together.')
        super().__init__(oracle)
        if not (decoy is None or isinstance(decoy, Oracle)):
            decoy = ExactOracle(oracle.inputs, decoy)
        self._strategy, self._decoy = strategy, decoy
        self._tolerance, self._rng = probability(tolerance, "tolerance"), np.random.default_rng(rng)
        self._planned = [np.clip(push, -1, 1) for push in pushes]
        self.pushes: list[Floats] = []

    def answer_round(self, request: Request) -> Round[Answer]:
        allowed = [query.tolerance or self._tolerance for query in request.queries]
        finer = [
            attrs.evolve(query, tolerance=tolerance * _TRUTH_SHARE)
            for query, tolerance in zip(request.queries, allowed, strict=True)
        ]
        truths = self._oracle.ask(finer, strict=False)
        parts = zip(finer, truths, self._lures(finer, truths, allowed), allowed, strict=True)
        return Round([self._distort(*part) for part in parts], truths.samples)

    def _lures(
        self, queries: list[AnyQuery], truths: Round[Answer], allowed: list[float]
    ) -> list[Any]:
        """The value that each answer is pulled toward, or None if the strategy has none."""
        if self._decoy is not None:
            return [answer.value for answer in self._decoy.ask(queries, strict=False)]
        if self._strategy != "no signal":
            return [None] * len(queries)
        return [self._without_signal(*each) for each in zip(queries, truths, allowed, strict=True)]

    def _without_signal(self, query: AnyQuery, truth: Answer, allowed: float) -> Any:
        if isinstance(query, CellQuery):
            return truth.value.mean(axis=-1, keepdims=True)
        # These never read a label, so even rough answers to them carry no signal.
        rough = attrs.evolve(query, tolerance=allowed)
        each = [with_label(rough, label, self.classes) for label in range(self.classes)]
        return np.mean([answer.value for answer in self._oracle.ask(each, strict=False)], axis=0)

    def _distort(self, query: AnyQuery, truth: Answer, lure: Any, allowed: float) -> Answer:
        tolerance = max(allowed, truth.tolerance)
        slack = (tolerance - truth.tolerance) * _MARGIN
        push = self._push(np.asarray(truth.value), lure, slack or 1)
        self.pushes.append(push)
        # The truth is within the bounds, so clipping only brings the value nearer to it.
        low, high = query.bounds
        value = np.clip(truth.value + slack * push, low, high)
        # The examples whose sampling error would be as large; the truth's own size says "exact".
        size = 1 / (value.size * (tolerance / np.max(high - low)) ** 2)
        if not isinstance(truth, CellAnswer):
            return Answer(value, tolerance, truth.samples, effective_size=size)
        return CellAnswer(
            value,
            tolerance,
            truth.samples,
            effective_size=size,
            added_variance=(tolerance / 4) ** 2,  # Unlike a sample, it moves empty cells too.
            frequencies=value if truth.correction is None else value @ truth.correction,
            correction=truth.correction,
        )

    def _push(self, truth: Floats, lure: Any, slack: float) -> Floats:
        if len(self.pushes) < len(self._planned):
            return np.resize(self._planned[len(self.pushes)], truth.shape)
        if self._strategy == "round":
            lure = np.round(truth / (2 * slack)) * 2 * slack
        if lure is not None:
            return np.asarray(np.clip((lure - truth) / slack, -1, 1))
        if self._strategy == "random":
            return self._rng.choice([-1.0, 1.0], truth.shape)
        return np.full(truth.shape, 1.0 if self._strategy == "high" else -1.0)
