"""The likelihood fit on whole rows, where every answer costs privacy."""

import math

import numpy as np

from oracles.arrays import Seed
from oracles.interface import Oracle, Query
from sqlearn.cells.score import Effect, Estimate, RiskScore, implied_auc, sigmoid
from sqlearn.learners.frugal import NOTE, FlipRates, fit_frugally
from sqlearn.learners.likelihood.parameters import FlipModel
from sqlearn.learners.likelihood.result import GoodnessOfFit, LikelihoodFit
from sqlearn.learners.likelihood.summary import rates_within_bounds

_PILOT_SHARE = 0.02
_FLIP_PATTERNS = FlipRates.of("class-conditional", 2).patterns


def has_whole_rows(oracle: Oracle) -> bool:
    """Whether a third of the rows are complete. Gaps are private, so finding out costs a little."""
    anything = Query(lambda x, y: 0.5)
    if not oracle.can_answer(anything) or oracle.remaining * _PILOT_SHARE < 1:
        return False
    [answer] = oracle.ask([anything], share=_PILOT_SHARE)
    return answer.effective_size >= answer.samples / 3


def private_fit(oracle: Oracle, noise: FlipModel, rng: Seed) -> LikelihoodFit:
    known = np.eye(2) + np.tensordot(noise.known, _FLIP_PATTERNS, 1)
    patterns = np.tensordot(noise.loadings.T, _FLIP_PATTERNS, 1)
    found = fit_frugally(oracle, FlipRates(known, patterns, np.array(noise.bounds)), rng)
    weights, intercepts = found.scores.weights, found.scores.intercepts
    effects = tuple(
        Effect("linear", (Estimate(weight, -math.inf, math.inf),))
        for weight in (weights[1] - weights[0]).tolist()
    )
    score = RiskScore(float(intercepts[1] - intercepts[0]), effects)
    mean, *flips = rates_within_bounds(found.transition[[0, 1], [1, 0]], noise)
    nodes = oracle.inputs.nodes(rng=rng)
    risks = sigmoid(score.log_odds(nodes.points))
    return LikelihoodFit(
        hypothesis=score.simplest(),
        noise_rate=mean.value,
        status="converged" if found.converged else "iteration limit",
        note=NOTE,
        score=score,
        noise=mean,
        flips=(flips[0], flips[1]),
        tables=(),
        goodness=GoodnessOfFit(0.0, 0.0, 1.0),
        auc=implied_auc(risks, nodes.weights),
        prevalence=float(risks @ nodes.weights),
    )
