"""Differentially private oracles: with a trusted curator, or with none."""

from oracles.backends.private.central import PrivateOracle
from oracles.backends.private.local import LocalPrivateOracle

__all__ = ["LocalPrivateOracle", "PrivateOracle"]
