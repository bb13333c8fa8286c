"""Noise models, and the query transform that undoes one."""

from collections.abc import Callable

from oracles.noise.attributes import AttributeNoise
from oracles.noise.correction import Correction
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

NOISE_FAMILIES: dict[str, Callable[[float], NoiseModel]] = {
    "uniform": UniformFlips,
    "class-conditional": OneSidedFlips,
    "massart": MassartNoise,
    "tsybakov": TsybakovNoise,
    "boundary": BoundaryFlips,
    "malicious": MaliciousExamples,
    "attribute": AttributeNoise,
    "overlap": OverlappingClasses,
    "pair": PairFlips,
}
"""The noise models by name, each as a function of one rate."""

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
