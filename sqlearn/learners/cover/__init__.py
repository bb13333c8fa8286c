"""Goldberg's learner, with the scores and the search of its covers."""

from sqlearn.learners.cover.learner import CoverLearner

__all__ = ["CoverLearner"]
