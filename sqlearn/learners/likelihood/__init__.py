"""A risk score and its intervals, by maximum likelihood on one round of cell counts."""

from sqlearn.learners.likelihood.errors import FeatureMismatch, ImpossibleCounts, OversampledCases
from sqlearn.learners.likelihood.learner import LikelihoodLearner
from sqlearn.learners.likelihood.result import GoodnessOfFit, LikelihoodFit, TableFit

__all__ = [
    "FeatureMismatch",
    "GoodnessOfFit",
    "ImpossibleCounts",
    "LikelihoodFit",
    "LikelihoodLearner",
    "OversampledCases",
    "TableFit",
]
