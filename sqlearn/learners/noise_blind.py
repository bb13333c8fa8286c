"""A learner that ignores noise, to compare with those that tolerate it."""

import attrs

from oracles.concepts import Concept
from oracles.interface import Clean, Oracle, OracleWrapper
from sqlearn.learners.fit import Fit, Learner
from sqlearn.learners.gradient import GradientLearner
from sqlearn.learners.wrapper import Wrapper, check_learns


@attrs.frozen
class NoiseBlindLearner(Wrapper):
    """Tells ``learner`` that the labels are clean. By default that is logistic regression."""

    learner: Learner = attrs.field(factory=GradientLearner, validator=check_learns)

    def learn(self, oracle: Oracle) -> Fit[Concept]:
        if oracle.noise.bound == 0:
            return self.learner.learn(oracle)
        fit = self.learner.learn(OracleWrapper(oracle, noise=Clean()))
        return Fit(fit.hypothesis, None, False, fit.status, "No PAC guarantee: noise was ignored.")
