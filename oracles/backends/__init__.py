"""Concrete oracles. No learner imports these."""

from oracles.backends.adversarial import AdversarialOracle
from oracles.backends.counts import CountsOracle, CountTable
from oracles.backends.exact import ExactOracle
from oracles.backends.pooled import PooledOracle
from oracles.backends.reusable import ReusableOracle
from oracles.backends.sampled import NoisyOracle, SampleOracle
from oracles.backends.stream import StreamOracle
from oracles.backends.table import TableOracle
from oracles.backends.version_space import VersionSpaceOracle

__all__ = [
    "AdversarialOracle",
    "CountTable",
    "CountsOracle",
    "ExactOracle",
    "NoisyOracle",
    "PooledOracle",
    "ReusableOracle",
    "SampleOracle",
    "StreamOracle",
    "TableOracle",
    "VersionSpaceOracle",
]
