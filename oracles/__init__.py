"""The statistical-query model: queries, oracles, input distributions, targets and noise."""

# ruff: noqa: F403, F405

import importlib
from typing import TYPE_CHECKING

from oracles.backends import *
from oracles.concepts import *
from oracles.distributions import *
from oracles.interface import *
from oracles.noise import *
from oracles.world import World, random_halfspace

if TYPE_CHECKING:
    from oracles.backends.database import DatabaseOracle
    from oracles.backends.private import LocalPrivateOracle, PrivateOracle
else:
    # These are a quarter of the package, and few runs use them.
    _LAZY = {
        "DatabaseOracle": "database",
        "LocalPrivateOracle": "private",
        "PrivateOracle": "private",
    }

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'oracles' has no attribute {name!r}")
        return getattr(importlib.import_module(f"oracles.backends.{_LAZY[name]}"), name)

    def __dir__():
        return __all__


__all__ = [
    "DEFAULT_DELTA",
    "NOISE_FAMILIES",
    "ROUNDING",
    "UNLABELLED",
    "AdversarialOracle",
    "Answer",
    "AnyQuery",
    "Atoms",
    "AttributeNoise",
    "AxisBox",
    "BooleanCube",
    "BoundaryFlips",
    "Box",
    "CellAnswer",
    "CellQuery",
    "ClassFlips",
    "ClassFlipsUpTo",
    "Clean",
    "Concept",
    "Conditional",
    "Conjunction",
    "Correction",
    "CountTable",
    "CountsOracle",
    "DatabaseOracle",
    "DecisionList",
    "DecoyFlips",
    "Distribution",
    "Empirical",
    "ExactOracle",
    "Flips",
    "Focus",
    "FragmentQuery",
    "Gaussian",
    "Halfspace",
    "Ledger",
    "LinearClassifier",
    "LocalPrivateOracle",
    "MaliciousExamples",
    "MassartNoise",
    "Member",
    "Mixture",
    "Nodes",
    "Noise",
    "NoiseModel",
    "NoisyOracle",
    "OneSidedFlips",
    "Oracle",
    "OracleWrapper",
    "Outer",
    "OverlappingClasses",
    "PairFlips",
    "Parity",
    "Partition",
    "Poison",
    "Polytope",
    "PrivateOracle",
    "Product",
    "Query",
    "QueryFamily",
    "RegionFlips",
    "Request",
    "ReusableOracle",
    "Round",
    "SampleOracle",
    "Segment",
    "SimpleOracle",
    "StepFunction",
    "StreamOracle",
    "Stripes",
    "TableOracle",
    "Term",
    "TransitionFlips",
    "TsybakovNoise",
    "UnanswerableQuery",
    "UniformFlips",
    "UniformUpTo",
    "Unmodelled",
    "VersionSpaceOracle",
    "View",
    "Views",
    "World",
    "conditional_mean",
    "correlational",
    "gaussian_classes",
    "random_halfspace",
]
