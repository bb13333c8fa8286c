"""Any learner under flips at an unknown rate: guess many rates, then select a run."""

from sqlearn.learners.unknown_rate.learner import UnknownRateLearner

__all__ = ["UnknownRateLearner"]
