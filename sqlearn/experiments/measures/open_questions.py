"""Evidence on the questions that Goldberg left open."""

import numpy as np

from oracles import Distribution, Halfspace, TableOracle, World
from oracles.arrays import Floats, Ints
from sqlearn.experiments.measures.goldberg import fragments
from sqlearn.experiments.rows import Row
from sqlearn.learners.cover import CoverLearner
from sqlearn.learners.likelihood import LikelihoodLearner


def unknown_marginals(
    inputs: Distribution, target: Halfspace, samples: int, rng: np.random.Generator
) -> Row:
    """The learner is told only that the coordinates are independent."""
    world = World(inputs, target)
    x, y = fragments(world, samples, rng)
    shown = [column[~np.isnan(column)] for column in x.T]
    reference = np.column_stack([rng.choice(values, len(x)) for values in shown])
    fit = LikelihoodLearner().learn(TableOracle(x, y, reference=reference))
    return {"error": world.error(fit.hypothesis)}


def imputation(
    inputs: Distribution, target: Halfspace, samples: int, rng: np.random.Generator
) -> Row:
    """Fill each fragment with the means, or by regression on its value, and fit least squares."""
    world = World(inputs, target)
    x, y = fragments(world, samples, rng)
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
