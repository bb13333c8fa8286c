"""The parts of `UnknownRateLearner`: correct for a guessed rate, try many, select a run."""
