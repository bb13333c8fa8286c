"""Targets and hypotheses."""

from oracles.concepts.axis_box import AxisBox
from oracles.concepts.classes import UNLABELLED, LinearClassifier
from oracles.concepts.rules import Conjunction, DecisionList, Parity
from oracles.concepts.stripes import Stripes
from oracles.interface.concept import Concept
from oracles.interface.halfspace import Halfspace

__all__ = [
    "UNLABELLED",
    "AxisBox",
    "Concept",
    "Conjunction",
    "DecisionList",
    "Halfspace",
    "LinearClassifier",
    "Parity",
    "Stripes",
]
