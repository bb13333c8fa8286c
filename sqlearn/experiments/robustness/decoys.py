"""The linear decoys that most mislead a logistic regression, as first guesses for any subject.

The fit depends on the labels only through their sums against the inputs. So to first order, the
relabelling that raises its error most gives each point the class with the highest score under
``inverse(Hessian) @ gradient(error)``: a linear rule. Repeating that step climbs to a local worst.
"""

import attrs
import numpy as np
import scipy

from oracles.arrays import Floats, Ints

_RIDGE = 1e-4
_STEPS = 8
_BLUR = 0.15  # Of the scores' spread: the width over which a mistake fades in.


@attrs.frozen(eq=False)
class StandIn:
    """A multinomial logistic regression on whitened points, whose last coordinate is 1."""

    points: Floats
    labels: Ints
    classes: int

    def climbed(self, decoy: Floats, rate: float) -> tuple[float, Floats]:
        """The highest error on the way up from this decoy, and the decoy that gave it."""
        weights, visited = np.zeros_like(decoy), []
        one_hot = np.eye(self.classes)
        for _ in range(_STEPS):
            decoy = _unit(decoy)
            forged = (self.points @ decoy).argmax(axis=1)
            weights = self._fitted(
                (1 - rate) * one_hot[self.labels] + rate * one_hot[forged], weights
            )
            error = np.mean((self.points @ weights).argmax(axis=1) != self.labels)
            visited.append((float(error), decoy))
            decoy = decoy / 2 + _unit(self._steepest(weights))
        return max(visited, key=lambda pair: pair[0])

    def _fitted(self, shares: Floats, start: Floats) -> Floats:
        def loss(flat: Floats) -> tuple[float, Floats]:
            logs = scipy.special.log_softmax(self.points @ flat.reshape(start.shape), axis=1)
            value = _RIDGE * flat @ flat / 2 - np.vdot(shares, logs) / len(logs)
            return value, self._pulled_back(np.exp(logs) - shares) + _RIDGE * flat

        found = scipy.optimize.minimize(
            loss, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 25, "gtol": 3e-4}
        )
        return np.asarray(found.x.reshape(start.shape))

    def _steepest(self, weights: Floats) -> Floats:
        scores = self.points @ weights
        fitted = scipy.special.softmax(scores, axis=1)
        lead = np.diff(np.sort(scores, axis=1)[:, -2:]).mean()
        sharp = scipy.special.softmax(scores / (_BLUR * lead + 1e-12), axis=1)
        gradient = self._pulled_back(_through(sharp, -np.eye(self.classes)[self.labels]))

        def curvature(flat: Floats) -> Floats:
            moved = self.points @ flat.reshape(weights.shape)
            return self._pulled_back(_through(fitted, moved)) + _RIDGE * flat

        hessian = scipy.sparse.linalg.LinearOperator((weights.size,) * 2, curvature, dtype=float)
        direction, _ = scipy.sparse.linalg.cg(hessian, gradient, rtol=1e-2, maxiter=20)
        return np.asarray(direction.reshape(weights.shape))

    def _pulled_back(self, by_score: Floats) -> Floats:
        return (self.points.T @ by_score).ravel() / len(by_score)


def _through(chances: Floats, change: Floats) -> Floats:
    """The softmax's Jacobian at these chances, times a change of the scores."""
    return np.asarray(chances * (change - (chances * change).sum(axis=1, keepdims=True)))


def _unit(scores: Floats) -> Floats:
    centred = scores - scores.mean(axis=1, keepdims=True)
    return np.asarray(centred / (np.linalg.norm(centred) or 1))
