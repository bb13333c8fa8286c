"""The noise models by name, each as a function of one rate."""

import functools
from collections.abc import Callable

from oracles.noise.attributes import AttributeNoise
from oracles.noise.flips import ClassFlips, MassartNoise, UniformFlips
from oracles.noise.malicious import MaliciousExamples
from oracles.noise.margins import BoundaryFlips, OverlappingClasses, TsybakovNoise
from oracles.noise.model import NoiseModel

NOISE_FAMILIES: dict[str, Callable[[float], NoiseModel]] = {
    "uniform": UniformFlips,
    "class-conditional": functools.partial(ClassFlips, 0.0),
    "massart": MassartNoise,
    "tsybakov": TsybakovNoise,
    "boundary": BoundaryFlips,
    "malicious": MaliciousExamples,
    "attribute": AttributeNoise,
    "overlap": OverlappingClasses,
}
