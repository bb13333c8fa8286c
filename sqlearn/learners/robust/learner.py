"""The likelihood of noisy labels under a transition matrix."""

from typing import Any, ClassVar

import attrs
import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from oracles.arrays import Floats, Ints, Seed
from oracles.concepts import LinearClassifier
from oracles.interface import Oracle, Outer, QueryFamily
from sqlearn.learners.robust.result import RobustFit, as_hypothesis

NOISE_KINDS = ("unknown", "uniform", "class-conditional", "massart", "malicious")


@attrs.frozen
class RobustLearner:
    """A linear rule from whole examples with noisy labels."""

    visibility: ClassVar[None] = None

    noise: str = attrs.field(default="unknown", validator=attrs.validators.in_(NOISE_KINDS))
    epsilon: float | None = None
    rng: Seed = None

    def learn(self, oracle: Oracle) -> RobustFit:
        d, k = oracle.dimension, oracle.classes

        def rows(w: Floats, x: Floats, y: Ints) -> Any:
            z = np.column_stack([(x - w[:d]) / w[d : 2 * d], np.ones(len(x))])
            p = softmax(z @ w[2 * d + k * k :].reshape(-1, k), axis=1)
            joint = p * softmax(w[2 * d : 2 * d + k * k].reshape(k, k), axis=1).T[y] + 1e-300
            seen = joint.sum(axis=1, keepdims=True)
            left = np.column_stack([z, np.eye(k)[y]])
            return Outer(left, np.column_stack([p, joint / seen, np.log(seen), z]))

        family = QueryFamily(rows, 2 * d + k * (k + d + 1), bounds=(-1e60, 1e60), bits=64)
        frame = np.r_[np.zeros(d), np.ones(d)]

        def ask(theta: Floats) -> Any:
            tolerance = 1e-3 if oracle.can_refine else None
            most = 20_000 if oracle.can_refine else np.inf
            query = family.at(np.r_[frame, theta], tolerance)
            return oracle.ask([query], strict=False, most=most)[0]

        theta = np.r_[2 * np.eye(k).ravel(), np.zeros(k * (d + 1))]
        first = ask(theta)
        moments, n = first.value[: d + 1, 2 * k + 1 :], min(first.effective_size, 1e6)
        variances = np.maximum(moments.diagonal() - moments[d] ** 2, 0)[:d]
        frame = np.r_[moments[d, :d], np.where(variances > 0, np.sqrt(variances), 1)]

        def objective(theta: Floats) -> tuple[float, Floats]:
            sums, w = ask(theta).value, theta[k * k :].reshape(-1, k)
            counts = sums[d + 1 :, k : 2 * k].T
            t = softmax(theta[: k * k].reshape(k, k), axis=1)
            by_t = t * counts.sum(axis=1, keepdims=True) - counts
            by_w = sums[: d + 1, :k] - sums[: d + 1, k : 2 * k] + w / n
            return (w**2).sum() / (2 * n) - sums[d, 2 * k], np.r_[by_t.ravel(), by_w.ravel()]

        theta = minimize(objective, theta, jac=True, method="L-BFGS-B", options={"maxiter": 60}).x
        w, t = theta[k * k :].reshape(-1, k), softmax(theta[: k * k].reshape(k, k), axis=1)
        weights = w[:d].T / frame[d:]
        scores = LinearClassifier(weights, w[d] - weights @ frame[:d])
        return RobustFit(
            as_hypothesis(scores),
            noise_rate=float(1 - t.diagonal().mean()),
            note="Labels were taken to flip at rates that depend on the true class alone.",
            scores=scores,
            transition_matrix=t,
            transition_low=np.zeros((k, k)),
            transition_high=np.ones((k, k)),
            assumed="class-conditional",
        )
