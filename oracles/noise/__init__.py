"""Noise models, and the query transform that undoes one."""

from oracles.noise.correction import Correction
from oracles.noise.flips import UniformFlips
from oracles.noise.model import NoiseModel

__all__ = ["Correction", "NoiseModel", "UniformFlips"]
