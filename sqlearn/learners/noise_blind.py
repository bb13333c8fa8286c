"""A learner that ignores noise, to show what tolerating it is worth."""

import attrs

from oracles.concepts import Concept
from oracles.interface import Answer, Clean, Oracle, Request, Round
from sqlearn.learners.fit import Fit, Learner
from sqlearn.learners.gradient import GradientLearner
from sqlearn.learners.wrapper import Wrapper, check_learns


@attrs.frozen
class NoiseBlindLearner(Wrapper):
    """Tells ``learner`` that the labels are clean. By default that is logistic regression."""

    learner: Learner = attrs.field(factory=GradientLearner, validator=check_learns)

    def learn(self, oracle: Oracle) -> Fit[Concept]:
        if isinstance(oracle.noise, Clean):
            return self.learner.learn(oracle)
        fit = self.learner.learn(_TakenAsClean(oracle))
        return Fit(fit.hypothesis, None, False, fit.status, "No PAC guarantee: noise was ignored.")


class _TakenAsClean(Oracle):
    def __init__(self, oracle: Oracle) -> None:
        super().__init__(oracle.inputs, views=oracle.views, delta=oracle.delta)
        self._oracle = oracle

    @property
    def remaining(self) -> float:
        return self._oracle.remaining

    def answer_round(self, request: Request) -> Round[Answer]:
        return self._oracle.ask(request.queries, share=request.share, strict=request.strict)
