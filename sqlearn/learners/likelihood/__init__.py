"""A risk score and its intervals, by maximum likelihood on one round of cell counts."""

from sqlearn.learners.likelihood.learner import LikelihoodLearner
from sqlearn.learners.likelihood.result import (
    Balance,
    Disagreement,
    FeatureMismatch,
    GoodnessOfFit,
    ImpossibleCounts,
    LikelihoodFit,
    OversampledCases,
    TableFit,
)

__all__ = [
    "Balance",
    "Disagreement",
    "FeatureMismatch",
    "GoodnessOfFit",
    "ImpossibleCounts",
    "LikelihoodFit",
    "LikelihoodLearner",
    "OversampledCases",
    "TableFit",
]
