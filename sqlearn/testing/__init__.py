"""Property tests for oracles, learners and bounds. It needs the ``testing`` extra."""

from sqlearn.testing.bound_check import check_bound
from sqlearn.testing.inputs import distributions
from sqlearn.testing.learner_check import check_learner
from sqlearn.testing.oracle_check import check_oracle
from sqlearn.testing.query_strategies import queries
from sqlearn.testing.search import Summary
from sqlearn.testing.strategies import flip_rates, halfspaces, noise_models, worlds

__all__ = [
    "Summary",
    "check_bound",
    "check_learner",
    "check_oracle",
    "distributions",
    "flip_rates",
    "halfspaces",
    "noise_models",
    "queries",
    "worlds",
]
