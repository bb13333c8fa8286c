"""Halfspaces with a margin under Massart noise, with a proof."""

import functools
import math
from typing import ClassVar

import attrs
import numpy as np

from oracles.arrays import Floats, Ints, flip_rate, probability, whole_number
from oracles.concepts import Halfspace
from oracles.interface import Oracle, QueryFamily
from sqlearn.learners.fit import Fit, Status, require_whole_examples, shortfall_status

_MOST_ROWS = 10**5  # For a step's direction. The certificate takes what it needs.
_PRIVATE_STEPS = 50  # Among which an oracle's privacy is divided.


def leaky_gradient(rate: float, margin: float, w: Floats, x: Floats, y: Ints) -> Floats:
    """Each row's part of the proof's g, times ``margin / 2`` to keep it within [-1, 1]."""
    u = np.column_stack([x, np.ones(len(x))])
    u /= np.linalg.norm(u, axis=1, keepdims=True)
    scores = u @ w
    slopes = (1 - 2 * rate) * np.where(scores > 0, 1, -1) - (2 * y - 1)
    return np.asarray(u * (slopes * margin / 2 / (np.abs(scores) + margin))[:, None])


def _mistakes(w: Floats, x: Floats, y: Ints) -> Floats:
    return np.asarray(_halfspace(w).predict(x) != y, dtype=np.float64)


def _halfspace(w: Floats) -> Halfspace:
    return Halfspace(w[:-1], -w[-1])


@attrs.frozen
class MassartLearner:
    """Descent on the leaky ReLU loss, with each row weighted by its nearness to the boundary.

    Guarantee
        Let u be (x, 1) scaled to length 1. Suppose a unit vector v labels the inputs with
        ``|v.u| >= margin``, and no label flips with probability above ``rate``. Then, whatever the
        answers within tolerance, the result misses at most ``rate + epsilon`` of the observed
        labels. `Fit.guaranteed` rests on the measured error, so it holds without the margin too.

    Cost
        At most ``25 / (epsilon * margin) ** 2`` steps of two queries, and usually a few dozen.
        A run also stops at ``max_steps``, and a direction uses at most 100,000 fresh examples.

    Proof
        With labels s = -1 or 1, let g = E[((1 - 2 rate) sign(w.u) - s) u / (|w.u| + margin)].
        At each input, whether w and v agree there or not, g.(w - v) >= 2 (error - rate). While
        the measured error is above ``rate + 3 epsilon / 4``, the tolerances leave at least
        a = 2 (measured - rate) - epsilon >= epsilon / 2 of that. A step of a / |g|^2 then takes
        a^2 / |g|^2 from |w - v|^2, which starts at 1, and |g| <= 2.5 / margin.

    Source
        The update of Chandrasekaran, Kontonis, Stavropoulos and Tian, "Learning noisy halfspaces
        with a margin: Massart is no harder than random" (2024), with Polyak's step.
    """

    visibility: ClassVar[None] = None

    rate: float = 0.2
    margin: float = 0.1
    epsilon: float = 0.05
    max_steps: int = 500

    def __attrs_post_init__(self) -> None:
        flip_rate(self.rate, "rate")
        probability(self.margin, "margin")
        probability(self.epsilon, "epsilon")
        whole_number(self.max_steps, "max_steps")

    def learn(self, oracle: Oracle) -> Fit[Halfspace]:
        oracle.require_two_classes("MassartLearner")
        require_whole_examples(oracle, "MassartLearner")
        size, epsilon = oracle.dimension + 1, self.epsilon
        errors = QueryFamily(_mistakes, size)
        function = functools.partial(leaky_gradient, self.rate, self.margin)
        gradients = QueryFamily(function, size, bounds=(-1, 1))
        w, best = np.zeros(size), (math.inf, math.inf, np.zeros(size))
        status: Status = "iteration limit"
        steps = self.max_steps
        if oracle.privacy_noise:
            steps = max(int(min(steps, _PRIVATE_STEPS, oracle.remaining)), 1)
            status = shortfall_status(oracle)
        for left in range(steps, 0, -1):
            if oracle.can_refine:
                fine = epsilon * self.margin / (8 * math.sqrt(size))
                [error] = oracle.ask([asked := errors.at(w, epsilon / 4)], strict=False)
                [slope] = oracle.ask([gradients.at(w, fine)], strict=False, most=_MOST_ROWS)
            else:
                error, slope = oracle.ask([asked := errors.at(w), gradients.at(w)], rounds=left)
            if error.value < best[0]:
                best = error.value, error.tolerance, asked.w
            if error.value <= self.rate + 3 * epsilon / 4:
                status = shortfall_status(oracle)
                break
            g = slope.value * 2 / self.margin
            w = w - (2 * (error.value - self.rate) - epsilon) * g / max(g @ g, 1e-12)
            w = w / max(float(np.linalg.norm(w)), 1)
        earned = best[0] + best[1] <= self.rate + epsilon
        note = (
            f"It misses at most {best[0] + best[1]:.3g} of the observed labels, which is "
            f"{'within' if earned else 'above'} rate + epsilon."
        )
        return Fit(_halfspace(best[2]), None, earned, "converged" if earned else status, note)
