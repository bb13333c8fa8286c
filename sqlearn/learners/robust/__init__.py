"""A linear rule from whole examples, whatever the noise."""

from sqlearn.learners.robust.learner import RobustLearner
from sqlearn.learners.robust.result import RobustFit, other_class_chances

__all__ = ["RobustFit", "RobustLearner", "other_class_chances"]
