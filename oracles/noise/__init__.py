"""Noise models, and the query transform that undoes one."""

from oracles.noise.attributes import AttributeNoise
from oracles.noise.correction import Correction
from oracles.noise.families import NOISE_FAMILIES
from oracles.noise.flips import (
    ClassFlips,
    Flips,
    MassartNoise,
    OneSidedFlips,
    PairFlips,
    TransitionFlips,
    UniformFlips,
)
from oracles.noise.malicious import MaliciousExamples
from oracles.noise.margins import BoundaryFlips, OverlappingClasses, TsybakovNoise, gaussian_classes
from oracles.noise.model import NoiseModel
from oracles.noise.targeted import DecoyFlips, Poison, RegionFlips

__all__ = [
    "NOISE_FAMILIES",
    "AttributeNoise",
    "BoundaryFlips",
    "ClassFlips",
    "Correction",
    "DecoyFlips",
    "Flips",
    "MaliciousExamples",
    "MassartNoise",
    "NoiseModel",
    "OneSidedFlips",
    "OverlappingClasses",
    "PairFlips",
    "Poison",
    "RegionFlips",
    "TransitionFlips",
    "TsybakovNoise",
    "UniformFlips",
    "gaussian_classes",
]
