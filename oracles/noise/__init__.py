"""Noise models, and the query transform that undoes one."""

from oracles.noise.attributes import AttributeNoise
from oracles.noise.correction import Correction
from oracles.noise.families import NOISE_FAMILIES
from oracles.noise.flips import ClassFlips, Flips, MassartNoise, TransitionFlips, UniformFlips
from oracles.noise.malicious import MaliciousExamples
from oracles.noise.margins import BoundaryFlips, OverlappingClasses, TsybakovNoise, gaussian_classes
from oracles.noise.model import NoiseModel

__all__ = [
    "NOISE_FAMILIES",
    "AttributeNoise",
    "BoundaryFlips",
    "ClassFlips",
    "Correction",
    "Flips",
    "MaliciousExamples",
    "MassartNoise",
    "NoiseModel",
    "OverlappingClasses",
    "TransitionFlips",
    "TsybakovNoise",
    "UniformFlips",
    "gaussian_classes",
]
