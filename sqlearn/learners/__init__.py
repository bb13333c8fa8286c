"""Learners. Each sees an abstract oracle and nothing else."""
