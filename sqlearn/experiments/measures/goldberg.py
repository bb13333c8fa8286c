"""What the scenarios on Goldberg's paper, and on the questions that it left open, measure."""

import math

import numpy as np

from oracles import Distribution, Halfspace, TableOracle, World, random_halfspace
from oracles.arrays import Floats, Ints, probability
from sqlearn import theory
from sqlearn.experiments.rows import Row
from sqlearn.learners.cover import CoverLearner
from sqlearn.learners.likelihood import LikelihoodLearner
from sqlearn.learners.pairwise import PairwiseLearner
from sqlearn.theory.constructions import Growth, Rivals


def confusion(worlds: Rivals, samples: int, rng: np.random.Generator) -> Row:
    """The worse error in the two worlds: told the true inputs, or always told the first's."""
    learner = PairwiseLearner([world.target for world in worlds])
    known, unknown = list[float](), list[float]()
    for world in worlds:
        x, y = _fragments(world, samples, rng)
        for errors, assumed in ((known, world.inputs), (unknown, worlds[0].inputs)):
            fit = learner.learn(TableOracle(x, y, reference=assumed, bound=0.0, rng=rng))
            errors.append(world.error(fit.hypothesis))
    return {
        "total_variation": theory.total_variation(*worlds),
        "error_inputs_known": max(known),
        "error_inputs_unknown": max(unknown),
    }


def _fragments(world: World, samples: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    x, y = world.sample(samples, rng=rng)
    shown = rng.integers(x.shape[1], size=(len(x), 1)) == np.arange(x.shape[1])
    return np.where(shown, x, np.nan), y


def excess_and_bound(inputs: Distribution, step: float, rng: np.random.Generator) -> Row:
    """Theorem 18, for a random target and the same turned about the mean by about ``step``."""
    target = random_halfspace(inputs, rng=rng)
    turn = rng.standard_normal(inputs.dimension)
    turn -= target.weights * (turn @ target.weights) / (target.weights @ target.weights)
    turn *= step * np.linalg.norm(target.weights) / np.linalg.norm(turn)
    hypothesis = Halfspace(target.weights + turn, target.threshold + float(turn @ inputs.mean))
    error = theory.disagreement(inputs, target, hypothesis)
    excess = theory.excess_loss(inputs, target, hypothesis)
    bound = theory.excess_lower_bound(error, theory.kappa(inputs).value)
    return {
        "error": error,
        "excess": excess,
        "excess_lower_bound": bound,
        "bound_over_excess": bound / excess,
        "excess_over_error": excess / error,
    }


def nested_segments_at(growth: Growth, epsilon: float) -> Rivals:
    """Theorem 12's closest rivals that still differ by at least ``epsilon``."""
    return theory.nested_segments(growth, _level(epsilon))


def nested_segments_bound(growth: Growth, epsilon: float, delta: float) -> int:
    """The fragments without which no learner tells those rivals apart."""
    variation = theory.nested_segments_variation(growth, _level(epsilon))
    return theory.necessary_sample_size(variation, delta)


def _level(epsilon: float) -> int:
    return math.floor(-math.log2(probability(epsilon, "epsilon")))


def rivals(inputs: Distribution, targets: list[Halfspace]) -> list[World]:
    return [World(inputs, target) for target in targets]


def rate_for(signal: float) -> float:
    """The flip rate at which ``1 - 2 rate`` is the signal."""
    return (1 - probability(signal, "signal")) / 2


def unknown_marginals(
    inputs: Distribution, target: Halfspace, samples: int, rng: np.random.Generator
) -> Row:
    """The learner is told only that the coordinates are independent."""
    world = World(inputs, target)
    x, y = _fragments(world, samples, rng)
    shown = [column[~np.isnan(column)] for column in x.T]
    reference = np.column_stack([rng.choice(values, len(x)) for values in shown])
    fit = LikelihoodLearner().learn(TableOracle(x, y, reference=reference))
    return {"error": world.error(fit.hypothesis)}


def imputation(
    inputs: Distribution, target: Halfspace, samples: int, rng: np.random.Generator
) -> Row:
    """Fill each fragment with the means, or by regression on its value, and fit least squares."""
    world = World(inputs, target)
    x, y = _fragments(world, samples, rng)
    centred = np.nan_to_num(x - inputs.mean)
    regressed = centred / np.diag(inputs.covariance) @ inputs.covariance
    fit = CoverLearner(0.002, rng=rng).learn(TableOracle(x, y, reference=inputs, bound=0))
    return {
        "error_of_means": _least_squares_error(world, centred, y),
        "error_of_regression": _least_squares_error(world, regressed, y),
        "error_of_cover": world.error(fit.hypothesis),
    }


def _least_squares_error(world: World, filled: Floats, y: Ints) -> float:
    """The threshold is the one that gives the inputs the observed share of positives."""
    weights, nodes = np.linalg.lstsq(filled, y - y.mean())[0], world.inputs.nodes()
    threshold = np.quantile(
        nodes.points @ weights, 1 - y.mean(), weights=nodes.weights, method="inverted_cdf"
    )
    return world.error(Halfspace(weights, threshold))
