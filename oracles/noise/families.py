"""The noise models by name, each as a function of one rate."""

from collections.abc import Callable

from oracles.noise.attributes import AttributeNoise
from oracles.noise.flips import MassartNoise, OneSidedFlips, PairFlips, UniformFlips
from oracles.noise.malicious import MaliciousExamples
from oracles.noise.margins import BoundaryFlips, OverlappingClasses, TsybakovNoise
from oracles.noise.model import NoiseModel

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
