"""The values and numerics behind ``LikelihoodLearner``, one job a module."""
