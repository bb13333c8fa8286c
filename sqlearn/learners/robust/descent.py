"""Minimising one loss under a ridge, and easing it as far as the evidence supports: or, for two
classes with few rows a feature, as far as the leave-one-out loss does."""

import functools
import math
from collections.abc import Callable

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.learners.robust import statistics
from sqlearn.learners.robust.measuring import (
    Curvature,
    Freedom,
    Measurement,
    WholeCurvature,
    curvature_period,
    measure,
)
from sqlearn.learners.robust.parameters import Rule, off_diagonal
from sqlearn.learners.robust.rounds import Rounds
from sqlearn.learners.solver import minimise

_MEMORY = 12
_LONGEST_ODDS_FALL, _LONGEST_ODDS_RISE = 2.5, 1.0  # Newton's step overshoots a rising log.
_SHARP, _STIFFENING = 100.0, 3.0
"""Under flips, Fisher's information understates the curvature along weights of more than this
`Rule.size`, and their length swings. The ridge matters in that direction alone, so it stands in."""
_STAGES = 16
_CROWDING = 100.0
_STEEPEST_RELAXATION = 27.0  # Triples the weights, where the boundary is sharp.
_RIDGES = (1e-14, 1e6)
_INTERCEPT_RIDGE = 1e-4  # Of the slopes'.
_PRIOR_FLIPS, _PRIOR_KEPT = 0.5, 2.0
"""Imagined examples of each class, with wrong labels and right."""
_CROWDED = 0.01  # Determined slopes a row. With fewer, the ridge hardly moves the boundary.
_EASING, _EASINGS, _PATIENCE = 4.0, 6, 3
MARGIN = 0.02  # Of the loss: a smaller change decides nothing.


@attrs.frozen(eq=False)
class PenalisedLoss:
    """The total loss, plus minus the log of a prior on the slopes and on the flips."""

    rounds: Rounds
    freedom: Freedom
    ridge: float
    sigmoid: bool = False

    def prior(self, rule: Rule) -> tuple[float, Floats, Floats]:
        """Its value, gradient and diagonal curvature."""
        ridges = np.full(rule.weights.shape, self.ridge, dtype=np.float64)
        ridges[:, -1] *= _INTERCEPT_RIDGE
        wrong, flips = off_diagonal(rule.classes), rule.transition
        imagined = np.where(wrong, _PRIOR_FLIPS / (rule.classes - 1), _PRIOR_KEPT)
        expected = (_PRIOR_FLIPS + _PRIOR_KEPT) * flips
        value = np.sum(ridges * rule.weights**2) / 2 - np.sum(imagined * np.log(flips))
        gradient = np.append(ridges * rule.weights, (expected - imagined)[wrong])
        return float(value), gradient, np.append(ridges, np.maximum(expected, imagined)[wrong])

    def measured(self, *rules: Rule, curved: bool = True) -> list[Measurement]:
        return measure(self.rounds, rules, sigmoid=self.sigmoid, curved=curved)

    def at(self, rule: Rule) -> "Position":
        [found] = self.measured(rule)
        assert found.curvature is not None
        return Position(self, found, found.curvature)


@attrs.frozen(eq=False, slots=False)
class Position:
    """An objective about one rule, as the solver sees it: along the line of Newton's step, which
    earlier steps correct (L-BFGS) for what the curvature leaves out."""

    objective: PenalisedLoss
    found: Measurement
    curvature: Curvature
    memory: tuple[tuple[Floats, Floats], ...] = ()
    """Steps, each with the change that it made in the gradient."""
    steps: int = 0
    roughness: float = 1.0
    """How many times the usual `resolution` will do."""

    @property
    def rule(self) -> Rule:
        return self.found.rule

    @property
    def rounds(self) -> Rounds:
        return self.objective.rounds

    @functools.cached_property
    def _prior(self) -> tuple[float, Floats, Floats]:
        return self.objective.prior(self.rule)

    @property
    def value(self) -> float:
        return self.found.value + self._prior[0]

    @property
    def resolution(self) -> float:
        """A small part of what fitting pure chance gains; all of it, if the rows keep changing."""
        chance = (self.rule.weights.size + 4) / 2
        if self.rounds.fresh:
            return 2 * chance
        return self.roughness * 0.02 * math.sqrt(chance)

    @functools.cached_property
    def _line(self) -> tuple[Floats, float]:
        """The step, and the slope along it."""
        _, pull, prior = self._prior
        gradient = rest = self.found.gradient + pull
        parts = []
        for step, change in reversed(self.memory):
            parts.append(step @ rest / (step @ change))
            rest = rest - parts[-1] * change
        count, two = self.rule.weights.size, self.rule.classes == 2
        if self.objective.freedom.flipping != "none" and self.rule.size > _SHARP and two:
            prior = np.append(_STIFFENING * prior[:count], prior[count:])
        line = self.curvature.solver(prior, self.objective.freedom, self.rule)(rest)
        for (step, change), part in zip(self.memory, reversed(parts), strict=True):
            line = line + (part - change @ line / (step @ change)) * step
        fall, rise = line[count:].max(), -line[count:].min()
        line = line / max(fall / _LONGEST_ODDS_FALL, rise / _LONGEST_ODDS_RISE, 1)
        return -line, max(float(gradient @ line), 1e-300)

    def quadratic(self) -> tuple[Floats, Floats]:
        half = self._line[1] / 2
        return np.array([[half]]), np.array([half])

    def constraints(self) -> tuple[Floats, Floats]:
        return np.empty((0, 1)), np.empty(0)

    def trial(self, step: Floats) -> tuple[float, Callable[[], "Position"]]:
        curved = (self.steps + 1) % curvature_period(self.rule) == 0
        rule = self.rule.at(self.rule.vector + step[0] * self._line[0])
        gain, change, after = self._compared(rule, curved)
        moved = rule.vector - self.rule.vector
        memory = (*self.memory, (moved, change)) if moved @ change > 0 else ()
        there = attrs.evolve(
            self,
            found=after,
            curvature=after.curvature or self.curvature,
            memory=memory[-1 if rule.classes == 2 else -_MEMORY :],
            steps=self.steps + 1,
        )
        return self.value - gain, lambda: there

    def _compared(self, rule: Rule, curved: bool) -> tuple[float, Floats, Measurement]:
        """The gain from moving to ``rule`` and the change in gradient, on the same examples."""
        if self.rounds.fresh:
            after, before = self.objective.measured(rule, self.rule, curved=curved)
        else:
            [after], before = self.objective.measured(rule, curved=curved), self.found
        value, pull, _ = self.objective.prior(rule)
        gain = before.value + self._prior[0] - after.value - value
        return gain, after.gradient + pull - before.gradient - self._prior[1], after

    def under(self, ridge: float) -> "Position":
        objective = attrs.evolve(self.objective, ridge=float(np.clip(ridge, *_RIDGES)))
        return Position(objective, self.found, self.curvature)

    def or_scaled(self, factor: float) -> "Position":
        """With sharper scores, if those are better. Newton's steps are slow to find them."""
        gain, _, after = self._compared(self.rule.scaled(factor), True)
        return (
            Position(self.objective, after, after.curvature or self.curvature) if gain > 0 else self
        )

    @property
    def held_back(self) -> bool:
        """Whether Newton's step would lengthen the weights by much."""
        weights = self.rule.weights.ravel()
        return bool(self._line[0][: weights.size] @ weights > 0.15 * (weights @ weights))

    @functools.cached_property
    def determined(self) -> float:
        return max(self.curvature.determined(self.objective.ridge), 1e-3)

    @property
    def supported_ridge(self) -> float:
        """MacKay's fixed point for the ridge of greatest evidence. The sigmoid loss is on the
        scale of a log-likelihood once it is multiplied by twice its contrast.

        With few rows a weight, that ridge lets the rule memorise wrong labels, so it is raised."""
        crowding = 1 + _CROWDING * (self.determined / self.rounds.rows) ** 2
        return crowding * self.determined / max(2 * self.found.contrast * self.rule.size, 1e-300)


def settled(here: Position, roughness: float = 1.0) -> tuple[Position, bool]:
    return minimise(attrs.evolve(here, roughness=roughness))


def relaxed(here: Position) -> tuple[Position, bool]:
    """The minimum under the ridge that the evidence supports, and whether it was reached.

    Where labels change abruptly at the boundary, each easing of the ridge sharpens the scores,
    until only about as many rows as weights are still in doubt. Small steps keep the rule in the
    right valley of a loss that has many.
    """
    eased = False
    for _ in range(_STAGES):
        here, _ = settled(here, roughness=20)
        ridge = here.objective.ridge
        ratio = float(np.clip(here.supported_ridge, *_RIDGES)) / ridge
        if 0.6 < ratio < 1.5 or (ratio > 1 and (here.objective.sigmoid or eased)):
            break
        # At a sharp boundary the supported ridge follows the ridge to the power 2/3.
        factor = min(ratio, 10) if ratio > 1 else max(ratio**2, 1 / _STEEPEST_RELAXATION)
        here, eased = here.under(ridge * factor), ratio < 1
        if factor < 0.3 and here.held_back:
            here = here.or_scaled(factor ** (-1 / 3))
    return settled(here)


def is_crowded(here: Position) -> bool:
    return here.rule.classes == 2 and here.determined > _CROWDED * here.rounds.rows


def least_left_out(here: Position, converged: bool) -> tuple[Position, bool, float]:
    """The minimum under the ridge of least leave-one-out loss, whether it was reached, and that
    loss. Laplace's approximation to the evidence asks for far too strong a ridge where many
    features nearly separate the classes."""
    loss, rounds = here.objective, here.rounds
    # At the blank rule, every row's curvature is a quarter.
    moments = 4 * _hessian(loss.at(rounds.blank)) / rounds.rows
    best, least, idle = (here, converged), _left_out(here, moments), 0
    # The loss may be level for some steps before flip rates emerge.
    patience = 1 if loss.freedom.flipping == "none" else _PATIENCE
    for _ in range(_EASINGS):
        here, converged = settled(here.under(here.objective.ridge / _EASING), roughness=3)
        found, idle = _left_out(here, moments), idle + 1
        if found < (1 - MARGIN) * least:
            best, least, idle = (here, converged), found, 0
        elif found > (1 + MARGIN) * least or idle == patience:
            break
    return *best, least


def _hessian(here: Position) -> Floats:
    assert isinstance(here.curvature, WholeCurvature)
    count = here.rule.weights.size
    return here.curvature.matrix[:count, :count]


def _left_out(here: Position, moments: Floats) -> float:
    """Leaving a row z out moves its margin by its slope times z' H^-1 z, for the Hessian H of the
    other rows. With many features that factor is much the same for every row: its mean is used."""
    rounds, hessian = here.rounds, _hessian(here)
    ridges = here.objective.prior(here.rule)[2][: len(hessian)]
    factor = float(np.trace(np.linalg.solve(hessian + np.diag(ridges), moments)))
    [mean] = rounds.ask([rounds.member(statistics.left_out_loss, here.rule, factor)])
    return float(mean)
