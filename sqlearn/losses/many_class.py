"""The losses of `sqlearn.losses.two_class`, for any number of classes.

Arrays have a row for each class and a column for each example.
"""

import attrs
import numpy as np

from oracles.arrays import Floats, Ints


@attrs.frozen(eq=False)
class ClassLoss:
    value: Floats
    slopes: Floats
    """The derivative of the value in each class's score."""


def flip_likelihood(chances: Floats, y: Ints, transition: Floats) -> ClassLoss:
    """``chances`` minus the slopes are the chances of each true class, given the label too."""
    joint = chances * transition[:, y]
    seen = joint.sum(axis=0)
    return ClassLoss(-np.log(seen), chances - joint / seen)


def flip_information(chances: Floats, transition: Floats, first: Ints, second: Ints) -> Floats:
    """Fisher's information in the scores, for each listed pair of classes."""
    shared = (transition[first] * transition[second]) @ (1 / (transition.T @ chances))
    return np.asarray(chances[first] * chances[second] * (shared - 1))


def sigmoid_loss(chances: Floats, y: Ints) -> ClassLoss:
    examples = np.arange(len(y))
    own = chances[y, examples]
    slopes = chances * own
    slopes[y, examples] -= own
    return ClassLoss(1 - own, slopes)
