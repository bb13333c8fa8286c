"""A short search for a learner that claims nothing: rerun it at the rate that its result implies.

Without a guarantee to earn, there is no need to cover every rate.
"""

import math

import attrs

from oracles.concepts import Concept
from oracles.interface import Oracle
from sqlearn.cells.flips import highest_rate
from sqlearn.learners.fit import Fit, Learner
from sqlearn.learners.unknown_rate import selection
from sqlearn.learners.unknown_rate.shared import SharedOracle
from sqlearn.learners.unknown_rate.sweep import gain_at, rate_at, run_at

_MOST_RUNS = 7
_NOTE = "No PAC guarantee: the learner claims none."


def settled_run(learner: Learner, oracle: Oracle, epsilon: float) -> Fit[Concept] | None:
    """A run that the labels bear out, and that a clearly lower guess does not improve on. None if
    there is no such run within a few, or if the learner has a guarantee.

    Under uniform flips, each side of any hypothesis has at least the rate of contrary labels, and
    the target has just that on both. So a run is borne out if both sides show the rate guessed.
    Too high a guess can pass that test by chance, hence the lower one.
    """
    bound = highest_rate(oracle.noise)
    shared = SharedOracle(oracle, gain_at(bound), headroom=1)
    settled, least, guess = None, math.inf, rate_at(math.sqrt(shared.most_gain))
    for _ in range(_MOST_RUNS):
        fit = run_at(learner, shared, (guess, guess), math.inf).fit
        if fit is None or fit.guaranteed:
            return None
        aim = selection.aim_at(guess, epsilon)
        table = selection.agreement_tables(oracle, [fit.hypothesis], aim / 2, math.inf)[0]
        if (sides := table.sum(axis=1)).min() < epsilon:  # Too nearly constant to show two rates.
            return None
        contrary = table[[0, 1], [1, 0]]
        disagreement, rate = float(contrary.sum()), float((contrary / sides).min())
        if settled and disagreement > least - aim / 2:
            return settled
        if max(disagreement - rate, abs(guess - rate) / 2) <= aim:
            settled = attrs.evolve(fit, noise_rate=min(disagreement, bound), note=_NOTE)
            if guess <= aim:
                return settled
            least, guess = disagreement, max(rate - 4 * aim, 0)
        else:
            settled, guess = None, min(rate, bound)
    return None
