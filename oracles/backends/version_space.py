"""An adversary that has not chosen its target, and keeps as many possible as it can."""

import functools
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Floats, Ints, probability
from oracles.concepts import Concept
from oracles.distributions import Distribution, Nodes
from oracles.interface import (
    DEFAULT_DELTA,
    Answer,
    AnyQuery,
    CellAnswer,
    CellQuery,
    Oracle,
    Request,
    Round,
    Term,
)
from oracles.interface.concept import classes_of, label_table
from oracles.interface.inputs.nodes import Moments, rows_at_once

_INTEGRATION_SHARE = 1 / 8  # Of each tolerance, the aim where the inputs have no finite support.


class VersionSpaceOracle(Oracle):
    """Gives the answer that is valid for the most of ``concepts`` that are still `alive`.

    The promise holds for every concept that is alive at the end. No answer is finer than
    ``tolerance``, as a part of the width of its bounds. The entries of a vector are chosen in
    turn, so each counts as a query: see ``ledger.values``.
    """

    def __init__(
        self,
        inputs: Distribution,
        concepts: Iterable[Concept],
        *,
        tolerance: float = 0.1,
        delta: float = DEFAULT_DELTA,
    ) -> None:
        self._concepts, self._least = tuple(concepts), probability(tolerance, "tolerance")
        # Trying them now names a bad concept here, and not in the learner's first round.
        label_table(self._concepts, inputs.sample(2, rng=0))
        classes = max(map(classes_of, self._concepts))
        super().__init__(inputs.population, classes=classes, delta=delta)
        self._alive = np.arange(len(self._concepts))
        self._labels = functools.lru_cache(16)(lambda n: label_table(self._concepts, n.points))

    @property
    def alive(self) -> tuple[Concept, ...]:
        """The concepts for which every answer so far is within its tolerance."""
        return tuple(self._concepts[index] for index in self._alive)

    def worst_error(self, hypothesis: Concept) -> float:
        """Against the concept alive that it is furthest from: the target, for all anyone knows."""
        return max(float(self.inputs.disagreement(c, hypothesis).value) for c in self.alive)

    def answer_round(self, request: Request) -> Round[Answer]:
        alive, answers = self._alive, []
        for query in request.queries:
            answer, alive = self._answer(query, alive, request.delta / len(request.queries))
            answers.append(answer)
        if not (request.strict and request.shortfall(answers)):  # A refusal rules nothing out.
            self._alive = alive
        return Round(answers)

    def _answer(self, query: AnyQuery, alive: Ints, delta: float) -> tuple[Answer, Ints]:
        terms = query.terms(self.dimension, self.classes)
        allowed = max(query.tolerance or 0, self._least * terms[0].width)

        def tally(nodes: Nodes) -> Moments:
            labels = self._labels(nodes)[alive]
            means = np.mean([self._means(term, nodes, labels) for term in terms], axis=0)
            return Moments(means, np.zeros_like(means), terms[0].width)

        truths = self.inputs.integrate(tally, allowed * _INTEGRATION_SHARE, delta)
        allowed = max(allowed, truths.tolerance)
        value, kept = _most_popular(truths.value, allowed - truths.tolerance)
        if not isinstance(query, CellQuery):
            return Answer(value, allowed), alive[kept]
        value = value.reshape(*query.partition.shape, self.classes)
        return CellAnswer(value, allowed, frequencies=value), alive[kept]

    def _means(self, term: Term, nodes: Nodes, labels: NDArray[np.int16]) -> Floats:
        """For each concept. The function runs once for each label, however many they are."""
        total, start = np.zeros(()), 0
        while start < len(nodes.points):
            step = rows_at_once(total.size // len(labels) + len(labels) if start else None)
            rows, start = slice(start, start + step), start + step
            x = term.given(nodes.points[rows])
            for label in range(self.classes):
                weights = (labels[:, rows] == label) * nodes.weights[rows]
                total = total + np.tensordot(weights, term(x, np.full(len(x), label)), 1)
        return total


def _most_popular(truths: Floats, slack: float) -> tuple[Floats, Ints]:
    """For each entry in turn, the value within ``slack`` of the most rows left; and those rows."""
    kept, value = np.arange(len(truths)), []
    for entry in truths.reshape(len(truths), -1).T:
        ordered = np.sort(entry[kept])
        stops = np.searchsorted(ordered, ordered + 2 * slack, side="right")
        first = int(np.argmax(stops - np.arange(len(stops))))
        low, high = ordered[first], ordered[stops[first] - 1]
        kept = kept[(low <= entry[kept]) & (entry[kept] <= high)]
        value.append((low + high) / 2)
    return np.reshape(value, truths.shape[1:]), kept
