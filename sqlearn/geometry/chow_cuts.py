"""Cuts on the mean counterexample, which lead from a Chow vector to its halfspace."""

import math

from oracles.arrays import Floats
from sqlearn.geometry.vaidya import Cut


class ChowCuts:
    """Cuts towards the halfspace whose Chow vector E[h z] is a multiple of ``target``.

    If ``target`` is E[s z] for true labels s, half of ``target - E[h z]`` is the mean of the
    counterexamples s z to h, so it is a valid cut. Label noise and inexact answers change the
    length of ``target``. It is therefore stretched by the least ratio E|u.z| / u.target yet
    seen, which keeps every cut valid for the u that minimises that ratio.
    """

    def __init__(self, target: Floats) -> None:
        self.target = target
        self.stretch = math.inf

    def observe(self, weights: Floats, chow: Floats) -> None:
        """Note that the halfspace with these weights has this Chow vector."""
        agreement = float(weights @ self.target)
        if agreement > 0:
            self.stretch = min(self.stretch, float(weights @ chow) / agreement)

    def cut(self, point: Floats, chow: Floats) -> Cut:
        normal = self.target if math.isinf(self.stretch) else self.stretch * self.target - chow
        return Cut.through_origin(normal, point)
