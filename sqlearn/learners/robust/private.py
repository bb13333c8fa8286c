"""The robust fit, where every answer costs privacy."""

import numpy as np
from scipy.special import softmax

from oracles.arrays import Seed
from oracles.interface import Oracle
from sqlearn.learners.frugal import NOTE, FlipRates, fit_frugally
from sqlearn.learners.robust.result import Assumed, RobustFit, as_hypothesis


def private_fit(oracle: Oracle, noise: str, rng: Seed) -> RobustFit:
    """Privacy leaves no answers with which to test kinds of noise, so the fit is to flip rates.
    Each row's pull is bounded anyway, which limits what other noise can do."""
    assumed: Assumed = (
        "class-conditional" if noise in ("unknown", "class-conditional") else "uniform"
    )
    found = fit_frugally(oracle, FlipRates.of(assumed, oracle.classes), rng)
    nodes = oracle.inputs.nodes(rng=rng)
    classes = nodes.weights @ softmax(found.scores.scores(nodes.points), axis=1)
    return RobustFit(
        as_hypothesis(found.scores),
        noise_rate=float(1 - classes @ found.transition.diagonal()),
        status="converged" if found.converged else "iteration limit",
        note=f"{NOTE} The flips were taken to be {assumed}.",
        scores=found.scores,
        transition_matrix=found.transition,
        transition_low=np.zeros_like(found.transition),
        transition_high=np.ones_like(found.transition),
        assumed=assumed,
    )
