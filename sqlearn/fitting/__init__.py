"""From data, through an oracle and a learner, to a model and its findings."""
