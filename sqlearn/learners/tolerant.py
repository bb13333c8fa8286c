"""The base of learners that are written for clean answers, and tolerate flips all the same."""

import abc
from collections.abc import Callable, Sequence
from typing import ClassVar, Generic, TypeVar, cast

import attrs
import numpy as np

from oracles.arrays import Floats, probability
from oracles.concepts import Concept
from oracles.interface import Answer, CellAnswer, CellQuery, Oracle
from sqlearn.learners.fit import Fit, shortfall_status
from sqlearn.learners.unknown_rate import UnknownRateLearner
from sqlearn.losses.disagreement import disagreement_query

Hypothesis = TypeVar("Hypothesis", bound=Concept)


@attrs.frozen
class TolerantLearner(abc.ABC, Generic[Hypothesis]):
    """A subclass gives `learn_clean`. Under noise, `UnknownRateLearner` runs that."""

    visibility: ClassVar[int | None]
    guesses: ClassVar[int] = 16

    epsilon: float = 0.05

    def __attrs_post_init__(self) -> None:
        probability(self.epsilon, "epsilon")

    @abc.abstractmethod
    def learn_clean(self, oracle: Oracle) -> Fit[Hypothesis]:
        """Learn from answers about true labels. A guarantee may assume a target in the class."""

    def learn(self, oracle: Oracle) -> Fit[Hypothesis]:
        oracle.require_two_classes(type(self).__name__)
        if oracle.noise.bound != 0:
            half = attrs.evolve(self, epsilon=self.epsilon / 2)
            bare = _Bare(half.learn_clean, self.visibility)
            wrapped = UnknownRateLearner(bare, half.epsilon, guesses=self.guesses)
            return cast(Fit[Hypothesis], wrapped.learn(oracle))
        fit = self.learn_clean(oracle)
        if fit.guaranteed and (least := self._least_error(oracle, fit.hypothesis)) > self.epsilon:
            note = f"No PAC guarantee: error over {least:.2g} shows a target of another class."
            return attrs.evolve(fit, guaranteed=False, note=note)
        return fit

    def _least_error(self, oracle: Oracle, hypothesis: Concept) -> float:
        """A lower bound, which can expose a target that the guarantee's assumption fails for."""
        query = disagreement_query([hypothesis], self.epsilon)
        if self.visibility is None and oracle.can_answer(query):
            [wrong] = oracle.ask([query], strict=False)
            return float(wrong.value[0] - wrong.tolerance)
        [labels] = oracle.ask([CellQuery((0,), [[]], self.epsilon / 2)], strict=False)
        own = oracle.inputs.expect(hypothesis.predict, bounds=(0, 1))
        return float(abs(labels.value[0, 1] - own.value) - labels.tolerance - own.tolerance)


@attrs.frozen
class _Bare:
    learn: Callable[[Oracle], Fit[Concept]]
    visibility: int | None


def fit_if_within(
    hypothesis: Hypothesis, oracle: Oracle, answers: Sequence[Answer], needed: float
) -> Fit[Hypothesis]:
    """The fit of a learner whose proof holds if every answer is within ``needed``."""
    reached = max(answer.tolerance for answer in answers)
    rate = answers[0].undone_rate if isinstance(answers[0], CellAnswer) else None
    if reached <= needed:
        note = "PAC guarantee earned, for a target in the learner's class."
        return Fit(hypothesis, rate, True, "converged", note)
    note = (
        f"No PAC guarantee: the proof needs tolerance {needed:.2g}, and answers had {reached:.2g}."
    )
    return Fit(hypothesis, rate, False, shortfall_status(oracle), note)


def positive_surplus(answer: CellAnswer, needed: float, deviations: float) -> Floats:
    """Each cell's Pr(cell, y = 1), less the most that a cell without positives would show.

    That is ``needed``, if the answer is within it. A rougher answer's tolerance would swamp
    every cell, so it is judged by this many standard ``deviations`` of such a cell.
    """
    positives, masses = answer.value[:, 1], np.maximum(answer.value.sum(axis=1), 1e-100)
    if answer.tolerance <= needed:
        return np.asarray(positives - needed)
    rate = answer.undone_rate
    spread = masses * np.sqrt(answer.rate_variance(masses, np.array(rate))) / (1 - 2 * rate)
    # A cell inside the target has about the overall share of positives, or more.
    doubt = np.minimum(deviations * spread, masses * positives.sum() / 2)
    return np.asarray(positives - np.maximum(doubt, needed))
