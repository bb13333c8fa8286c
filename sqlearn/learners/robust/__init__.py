"""A linear rule from whole examples, whatever the noise."""

from sqlearn.learners.robust.learner import NOISE_KINDS, RobustLearner
from sqlearn.learners.robust.result import RobustFit, other_class_chances

__all__ = ["NOISE_KINDS", "RobustFit", "RobustLearner", "other_class_chances"]
