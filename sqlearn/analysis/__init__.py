"""From named columns or counts to a model and its findings, for the estimator and the commands."""
