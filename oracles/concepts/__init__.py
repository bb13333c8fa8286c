"""Targets and hypotheses."""

from oracles.concepts.axis_box import AxisBox
from oracles.concepts.concept import Concept
from oracles.concepts.halfspace import Halfspace
from oracles.concepts.rules import Conjunction, DecisionList, Parity

__all__ = ["AxisBox", "Concept", "Conjunction", "DecisionList", "Halfspace", "Parity"]
