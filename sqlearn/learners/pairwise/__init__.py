"""Which of two halfspaces labels the data?"""

from sqlearn.learners.pairwise.learner import PairwiseLearner

__all__ = ["PairwiseLearner"]
