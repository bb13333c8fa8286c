"""What the scenarios on Long's paper measure."""

import functools
import math
from typing import Any

import numpy as np

from oracles import Gaussian, Halfspace
from oracles.arrays import Floats, probability, whole_number
from sqlearn import nonmalicious, theory
from sqlearn.nonmalicious import OriginHalfspace, SampledExamples, StreamTeacher, random_target

STREAM_LIMIT = 10**7
SHAPES = {"gaussian": (1, 1), "ill-conditioned": (1e-4, 1), "tiny-margin": (1, 1e-4)}
"""The smallest scale of a coordinate, and the scale along the target's normal."""


def spread_gaussian(dimension: int, smallest_scale: float = 1.0) -> Gaussian:
    """Independent coordinates, whose scales fall geometrically from 1 to ``smallest_scale``."""
    scales = np.geomspace(1, smallest_scale, whole_number(dimension, "dimension"))
    return Gaussian(np.zeros(len(scales)), np.diag(scales**2))


def gaussian_error(inputs: Gaussian, target: OriginHalfspace, normal: Floats) -> float:
    return float(inputs.disagreement(Halfspace(target.normal), Halfspace(normal)).value)


def queries_for_cell(dimension: int, digits: int, rng: np.random.Generator) -> dict[str, Any]:
    """Lemma 2, for a cell that fixes the target's direction to about ``digits`` decimals."""
    width = 10.0 ** -whole_number(digits, "digits", most=12)
    frame = np.linalg.qr(rng.standard_normal((dimension, dimension)))[0]
    axis, sides = frame[0], frame[1:]
    points = np.vstack([sides + width * axis, sides - width * axis])
    teacher = nonmalicious.table_teacher(points, points @ axis >= 0)
    search = nonmalicious.vaidya_learner(teacher, dimension)
    # The cell is a pyramid, and its part up to this height lies in the unit ball.
    log_height = -math.log1p((dimension - 1) * width**2) / 2
    log_volume = (dimension - 1) * math.log(2 * width) + dimension * log_height
    log_volume -= math.log(dimension)
    return {
        "status": search.status,
        "queries": search.queries,
        "log_volume": log_volume,
        "queries_per_unit": search.queries / (dimension * math.log(dimension) - log_volume),
        "share_of_bound": search.queries / theory.vaidya_query_bound(dimension, log_volume),
    }


def algorithm_a_error(
    inputs: str, dimension: int, epsilon: float, rng: np.random.Generator
) -> dict[str, Any]:
    """Theorem 6, for a random target on a Gaussian of the named shape.

    "tiny-margin" squeezes the points against the target's boundary. No distribution that is
    independent of the target could, so that case goes beyond the theorem.
    """
    if inputs not in SHAPES:
        raise ValueError(f"inputs={inputs!r} must be one of {', '.join(SHAPES)}.")
    smallest_scale, margin = SHAPES[inputs]
    target = random_target(dimension, rng=rng)
    unit = target.normal / np.linalg.norm(target.normal)
    squeeze = np.eye(dimension) - (1 - margin) * np.outer(unit, unit)
    gaussian = spread_gaussian(dimension, smallest_scale).image(squeeze)
    source = SampledExamples(gaussian, target, rng=rng)
    fit = nonmalicious.algorithm_a(source, epsilon=epsilon, rng=rng)
    return {
        "error": gaussian_error(gaussian, target, fit.hypothesis.normal),
        "status": fit.status,
        "queries": fit.queries,
        "examples": source.drawn,
    }


def mistakes_to_reach(
    learner: str, dimension: int, accuracy: float, smallest_scale: float, rng: np.random.Generator
) -> dict[str, Any]:
    """Mistakes on a stream until the current hypothesis has error at most 1 / ``accuracy``."""
    learners: dict[str, nonmalicious.EquivalenceLearner] = {
        "vaidya": nonmalicious.vaidya_learner,
        "perceptron": nonmalicious.perceptron,
    }
    if learner not in learners:
        raise ValueError(f"learner={learner!r} must be one of {', '.join(learners)}.")
    inputs, target = spread_gaussian(dimension, smallest_scale), random_target(dimension, rng=rng)
    stream = StreamTeacher(SampledExamples(inputs, target, rng=rng), lambda _: STREAM_LIMIT)
    epsilon = probability(1 / accuracy, "1 / accuracy")
    search = learners[learner](functools.partial(until, epsilon, inputs, target, stream), dimension)
    return {
        "mistakes": stream.mistakes,
        "examples": stream.shown,
        "reached": gaussian_error(inputs, target, search.point) <= epsilon,
    }


def until(
    epsilon: float,
    inputs: Gaussian,
    target: OriginHalfspace,
    teacher: nonmalicious.Teacher,
    normal: Floats,
) -> Floats | None:
    """``teacher``, but accepting any normal of error at most ``epsilon`` on a centred Gaussian."""
    # Comparing cosines costs far less than a general disagreement, which would swamp a perceptron.
    pair = np.array([normal, target.normal])
    (own, shared), (_, other) = (pair @ inputs.covariance @ pair.T).tolist()
    return (
        None if shared > math.cos(math.pi * epsilon) * math.sqrt(own * other) else teacher(normal)
    )
