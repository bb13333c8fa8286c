"""Losses of one row's margin and its label of 0 or 1, with their slopes and curvatures.

Only plain NumPy arithmetic is used, so that a backend can also run them on symbolic arrays.
"""

import attrs
import numpy as np

from oracles.arrays import Floats, Ints

LEAST_FLIP = 1e-6
"""No flip is taken as rarer than this, which bounds every loss and slope."""


@attrs.frozen(eq=False)
class RowLoss:
    """A loss at each row, in factors: one matrix product of them gives gradient and Hessian."""

    value: Floats
    root: Floats
    """The square root of `curvature`."""
    residual: Floats
    extras: tuple[Floats, ...]
    """Further factors, which each loss describes."""

    @property
    def slope(self) -> Floats:
        """The derivative of the value in the margin."""
        return self.residual * self.root

    @property
    def curvature(self) -> Floats:
        """Stands for the second derivative. It is never negative, and ignores the label."""
        return self.root * self.root


@attrs.frozen
class FlipLikelihood:
    """Minus the log chance of the label, if the margin is the log odds of the true class and
    labels then flip at these rates. By default it is the logistic loss.

    The curvature is Fisher's information. The extras play the part of `RowLoss.root` for the log
    odds of each rate.
    """

    negative: float = LEAST_FLIP
    positive: float = LEAST_FLIP

    def __call__(self, margins: Floats, y: Ints) -> RowLoss:
        up, down = self.negative, self.positive
        risk = 0.5 + 0.5 * np.tanh(0.5 * margins)
        seen = up + (1 - up - down) * risk
        precision, error = 1 / np.sqrt(seen * (1 - seen)), seen - y
        low, high = (1 - risk) * precision, risk * precision
        return RowLoss(
            -np.log(1 - np.abs(error)),
            (1 - up - down) * risk * low,
            error * precision,
            (up * (1 - up) * low, -down * (1 - down) * high),
        )


@attrs.frozen
class SigmoidLoss:
    """The chance that a label drawn at the margin's log odds differs from the given one.

    It tends to the 0-1 loss as margins grow. Its two values at a row add up to 1, so flips only
    shrink what the row contributes. The curvature is the logistic loss's; the true second
    derivative is `RowLoss.root` times the one extra.
    """

    def __call__(self, margins: Floats, y: Ints) -> RowLoss:
        sign = 2.0 * y - 1
        agreement = sign * np.tanh(0.5 * margins)
        root = 0.5 * np.sqrt(1 - agreement * agreement)
        return RowLoss(0.5 - 0.5 * agreement, root, -sign * root, (root * agreement,))
