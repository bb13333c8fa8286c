"""A ridge on the slopes that does not take sides between noise and overlap."""

import math

import attrs
import numpy as np

from oracles.arrays import Floats

FAINT_RIDGE = 1e-3
"""Keeps the intercept and the rate finite when the counts say nothing of them."""
_IMAGINED_WEIGHTS, _TYPICAL_SQUARE = 3, 0.4
_HIGHEST_SCORE = 1.5


@attrs.frozen(eq=False)
class Prior:
    """As it stands near the parameters ``at``.

    To explain the same counts with more noise, the rarer label must become rarer still and the
    slopes steeper. The ridge eases by as much, or it would favour clean labels for no reason.
    """

    ridge: float
    lean: float
    at: Floats

    def penalty(self, parameters: Floats) -> float:
        slopes, others = parameters[:-2], parameters[-2:]
        eased = self.ridge * math.exp(-2 * self._steepening() * (parameters[-1] - self.at[-1]))
        return float(
            eased * slopes @ slopes + FAINT_RIDGE * others @ others - self.lean * others[1]
        )

    def terms(self) -> tuple[Floats, Floats]:
        """The precision, and minus half the penalty's gradient."""
        slopes = self.at[:-2]
        jacobian = np.eye(len(slopes), len(self.at))
        jacobian[:, -1] = -self._steepening() * slopes
        precision, pull = self.ridge * jacobian.T @ jacobian, -self.ridge * slopes @ jacobian
        precision[-2:, -2:] += FAINT_RIDGE * np.eye(2)
        pull[-2:] += [0, self.lean / 2] - FAINT_RIDGE * self.at[-2:]
        return precision, pull

    def updated(self, slopes: Floats, variances: Floats) -> "Prior":
        """One step of MacKay's rule toward the ridge under which the counts are most likely."""
        determined = max(len(slopes) - self.ridge * variances.sum(), 0)
        # As if a few more weights of typical size had been seen, to steady it on weak counts.
        imagined = _IMAGINED_WEIGHTS * _TYPICAL_SQUARE / max(len(slopes), 1)
        ridge = (determined + _IMAGINED_WEIGHTS) / (slopes @ slopes + imagined)
        return attrs.evolve(self, ridge=float(ridge))

    def _steepening(self) -> float:
        """The derivative of the slopes' logarithm by the rate, for a normal score."""
        signal = 1 - 2 * self.at[-1]
        score = min(abs(self.at[-2]) / signal, _HIGHEST_SCORE)
        density = math.exp(-(score**2) / 2) / math.sqrt(2 * math.pi)
        return float(score * math.erf(score / math.sqrt(2)) / (signal * density))
