"""The learner's side of its talk with the oracle: which rows answer, and in what frame."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from oracles.interface import Answer, Oracle, Query, QueryFamily, UnanswerableQuery
from sqlearn.learners.robust import statistics
from sqlearn.learners.robust.parameters import Frame, Rule
from sqlearn.learners.robust.statistics import LARGEST_VALUE, Setting, Statistic

_FIRST_ROWS = 25_000
_FIRST_ROWS_A_WEIGHT = 100
_MOST_ROWS = 3 * 10**7
_MOST_FRESH_ROWS = 10**6
_WILDEST = 1e100
_REACH = 4.0  # Times the typical squared length of a row.
_TRIMMINGS = 5


def _moments(x: Floats, y: Ints) -> Floats:
    tame = np.clip(x, -_WILDEST, _WILDEST)
    return np.column_stack([tame, tame * tame])


class Rounds:
    """Asks one family. On a budget it starts with a part of the rows, until `use_all_rows`."""

    def __init__(self, oracle: Oracle, epsilon: float) -> None:
        dimension = oracle.dimension
        self._oracle, self.blank = oracle, Rule.blank(dimension, oracle.classes)
        self.frame = Frame.of_moments(np.zeros(dimension), np.ones(dimension))
        self._no_balls = np.zeros((2, dimension + 1))
        setting = Setting(self.frame, self.blank, self.blank, 0, self._no_balls)
        self._family = QueryFamily(
            functools.partial(statistics.evaluated, self.blank),
            len(statistics.packed(statistics.label_shares, setting)),
            bounds=(-LARGEST_VALUE, LARGEST_VALUE),
            bits=64,
        )
        self._tolerance: float | None = None
        self._most = math.inf
        self.rows = 0.0
        """How many examples an answer is worth."""
        self.shares = self._open_unlimited(epsilon) if oracle.can_refine else self._open_budget()
        """Of each observed label."""
        self._trim_frame()

    @property
    def fresh(self) -> bool:
        """Whether each round has examples of its own, so that only its own answers compare."""
        return self._tolerance is not None

    def member(
        self,
        statistic: Statistic,
        rule: Rule,
        option: float = 0,
        other: Rule | None = None,
        balls: Floats | None = None,
    ) -> Query:
        balls = self._no_balls if balls is None else balls
        w = statistics.packed(statistic, Setting(self.frame, rule, other or rule, option, balls))
        return self._family.at(w, self._tolerance)

    def ask(self, queries: Sequence[Query]) -> list[Floats]:
        return [answer.value for answer in self._answers(queries, most=self._most)]

    def use_all_rows(self) -> bool:
        """Whether there were any more."""
        if self._oracle.can_refine or not self._oracle.remaining:
            return False
        labels = self.member(statistics.label_shares, self.blank)
        self.shares = self._answers([labels], share=1, most=_MOST_ROWS)[0].value
        return True

    def _answers(self, queries: Sequence[Query], **spending: Any) -> list[Answer]:
        answers = list(self._oracle.ask(queries, strict=False, **spending))
        # An exact answer is given the worth of many examples, so that the ridge stays finite.
        if "share" in spending or not self.rows:
            self.rows = min(answers[0].effective_size, _MOST_ROWS)
        return answers

    def _open_budget(self) -> Floats:
        first = max(_FIRST_ROWS, _FIRST_ROWS_A_WEIGHT * self.blank.weights.size)
        queries = [
            self.member(statistics.label_shares, self.blank),
            Query(_moments, bounds=(-_WILDEST, _WILDEST**2)),
        ]
        most = first if self._oracle.remaining > 2 * first else math.inf
        labels, moments = self._answers(queries, most=most)
        mean, square = moments.value.reshape(2, -1)
        self.frame = Frame.of_moments(mean, square - mean**2)
        return np.asarray(labels.value)

    def _open_unlimited(self, epsilon: float) -> Floats:
        inputs = self._oracle.inputs
        self.frame = Frame.of_moments(inputs.mean, inputs.covariance.diagonal())
        try:
            [shares] = self.ask([self.member(statistics.label_shares, self.blank)])
        except UnanswerableQuery:  # It draws examples, so it has no best answer.
            self._tolerance = epsilon
            self._most = min(math.ceil(50 * self.blank.weights.size / epsilon), _MOST_FRESH_ROWS)
            [shares] = self.ask([self.member(statistics.label_shares, self.blank)])
        self.rows = min(self.rows, self._most if self.fresh else 2**16)
        return shares

    def _trim_frame(self) -> None:
        for left in reversed(range(_TRIMMINGS)):
            [moments] = self.ask([self.member(statistics.trimmed_moments, self.blank)])
            better = self.frame.trimmed(*moments[:-1].reshape(3, -1))
            if better is None or not left:
                break
            self.frame = better
        reach = _REACH * math.exp(min(moments[-1], math.log(LARGEST_VALUE / 100)))
        self.frame = attrs.evolve(self.frame, reach=reach)
