"""Halfspaces in polynomial time: search for the Chow vector, then bound the error."""

from sqlearn.learners.cutting_plane.learner import CuttingPlaneLearner

__all__ = ["CuttingPlaneLearner"]
