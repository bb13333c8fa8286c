"""Known input distributions."""

from oracles.distributions.box import Box
from oracles.distributions.finite import Atoms, Empirical
from oracles.distributions.gaussian import Gaussian
from oracles.distributions.independent import BooleanCube, Product
from oracles.distributions.mixture import Mixture
from oracles.distributions.polytope import Polytope
from oracles.distributions.segment import Segment
from oracles.interface.inputs.distribution import Conditional, Distribution
from oracles.interface.inputs.nodes import Nodes

__all__ = [
    "Atoms",
    "BooleanCube",
    "Box",
    "Conditional",
    "Distribution",
    "Empirical",
    "Gaussian",
    "Mixture",
    "Nodes",
    "Polytope",
    "Product",
    "Segment",
]
