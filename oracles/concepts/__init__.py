"""Targets and hypotheses."""

from oracles.concepts.concept import Concept
from oracles.concepts.halfspace import Halfspace

__all__ = ["Concept", "Halfspace"]
