"""What `RobustLearner` finds: a rule, the chance of each true class, and how labels go wrong."""

from typing import Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from oracles.arrays import Floats, class_labels
from oracles.concepts import Halfspace, LinearClassifier
from sqlearn.learners.fit import Fit

Assumed: TypeAlias = Literal["none", "uniform", "class-conditional", "massart", "malicious"]


@attrs.frozen(kw_only=True, eq=False)
class RobustFit(Fit[Halfspace | LinearClassifier]):
    """The ``hypothesis`` is a `Halfspace` for two classes. It picks the highest of ``scores``."""

    scores: LinearClassifier
    """The softmax of its scores is the chance of each true class."""
    transition_matrix: Floats
    """P(observed label | true class), a row for each true class. Where flip rates vary with the
    input, it holds their averages."""
    transition_low: Floats
    transition_high: Floats
    """The ends of a 95% interval for each entry: wide where no input makes a class certain."""
    assumed: Assumed
    """The kind of noise that the fit went by. ``note`` says why."""

    def probabilities(self, x: ArrayLike) -> Floats:
        """Of each true class, a row for each row of ``x``."""
        return np.asarray(softmax(self.scores.scores(x), axis=1))

    def label_issues(self, x: ArrayLike, y: ArrayLike) -> Floats:
        """The chance that each given label is wrong."""
        others = other_class_chances(self.probabilities(x), self.transition_matrix, y)
        return np.asarray(others.sum(axis=1))


def other_class_chances(
    probabilities: Floats, transition_matrix: ArrayLike, y: ArrayLike
) -> Floats:
    """P(true class | input, ``y``) by Bayes' rule, with 0 for ``y`` itself. So each row adds up to
    the chance that its label is wrong.

    No flip is taken as impossible, so that rows are ranked even where no noise was found.
    """
    flips = np.maximum(transition_matrix, 1e-4)
    if len(labels := class_labels(y, len(flips), "y")) != len(probabilities):
        raise ValueError(
            f"There are {len(labels)} labels for {len(probabilities)} rows; give one for each."
        )
    chances: Floats = probabilities * flips.T[labels]
    chances /= chances.sum(axis=1, keepdims=True)
    chances[np.arange(len(labels)), labels] = 0
    return chances


def as_hypothesis(scores: LinearClassifier) -> Halfspace | LinearClassifier:
    if scores.classes > 2:
        return scores
    threshold = scores.intercepts[0] - scores.intercepts[1]
    return Halfspace(scores.weights[1] - scores.weights[0], threshold)
