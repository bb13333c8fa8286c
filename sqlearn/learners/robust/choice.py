"""Fitting the candidates for one kind of noise, or for an unknown one, and choosing among them."""

import math

import attrs
import numpy as np
from scipy.special import chdtri

from sqlearn.learners.robust import evidence
from sqlearn.learners.robust.descent import (
    MARGIN,
    PenalisedLoss,
    Position,
    is_crowded,
    least_left_out,
    relaxed,
    settled,
)
from sqlearn.learners.robust.measuring import Freedom
from sqlearn.learners.robust.parameters import Flipping, Rule
from sqlearn.learners.robust.result import Assumed
from sqlearn.learners.robust.rounds import Rounds

_LEVEL = 0.01  # Of each likelihood-ratio test.
_VARYING = 0.05  # Flip rates with a smaller standard deviation count as constant.
_UNTOUCHED = 0.985  # A class that keeps more of its labels is as good as clean.
_HINT = 0.02  # Of a trend: enough where the likelihood may be hiding one.
_LOPSIDED = 0.1
_MANY_SLOPES = 25
_ABRUPT = 50.0**2  # The likelihood reaches this size only at a true boundary, not a tilted one.
_FLAT = 0.01  # A rule of this size has given up, as where a class loses most of its labels.


@attrs.frozen
class Contender:
    position: Position
    converged: bool
    assumed: Assumed

    @property
    def rule(self) -> Rule:
        return self.position.rule


def choose(rounds: Rounds, noise: str) -> Contender:
    plain = _logistic(rounds)
    if noise == "uniform":
        return _cross_validated(_with_flips(plain, "uniform"))
    full = _with_flips(plain, "class-conditional")
    if noise == "class-conditional":
        return _cross_validated(full)
    if noise == "massart":
        return _sharpened(plain, full, "massart")
    best = _sharpened(plain, full, "malicious") if noise == "malicious" else _inferred(plain, full)
    return _without_cluster(plain, best) if rounds.blank.classes == 2 else best


def on_all_rows(choice: Contender) -> Contender:
    """The same candidate, continued on any rows that the choice did not use."""
    old = choice.position.objective
    before = old.rounds.rows
    if not old.rounds.use_all_rows():
        return choice
    objective = attrs.evolve(old, ridge=old.ridge * old.rounds.rows / before)
    return Contender(*relaxed(objective.at(choice.rule)), choice.assumed)


def calibrated(choice: Contender) -> Rule:
    """The sigmoid loss fits only a boundary. The likelihood then gives it a scale and flips."""
    old = choice.position.objective
    if not old.sigmoid:
        return choice.rule
    objective = PenalisedLoss(old.rounds, Freedom("class-conditional", scale_only=True), old.ridge)
    rule = settled(objective.at(choice.rule.flipping_at(0.1)), roughness=5)[0].rule
    # Labels that say nothing could give the scale either sign.
    return rule if np.sum(rule.weights * choice.rule.weights) > 0 else choice.rule.scaled(1e-6)


def _logistic(rounds: Rounds) -> Contender:
    start = PenalisedLoss(rounds, Freedom("none"), rounds.blank.weights.shape[1]).at(rounds.blank)
    return Contender(*relaxed(start), "none")


def _with_flips(start: Contender, flipping: Flipping) -> Contender:
    rule, loss, old = start.rule, max(start.position.found.value, 0.0), start.position.objective
    rounds, ridge = old.rounds, old.ridge
    if start.assumed == "none":
        rate = min(max(loss, 1.0) / rounds.rows / 4, 0.15)
        rule = rule.flipping_at(rate).scaled(1 + 3 * rate)
        if rate > 0.01:  # Flips free the scores to sharpen, which they must do in steps.
            ridge = max(ridge, 0.01 * loss / max(rule.size, 1e-3))
    else:
        rule = rule.flipping_at(min(float(rounds.shares @ (1 - rule.transition.diagonal())), 0.45))
    return Contender(*relaxed(PenalisedLoss(rounds, Freedom(flipping), ridge).at(rule)), flipping)


def _sharpened(plain: Contender, full: Contender, assumed: Assumed) -> Contender:
    """The sigmoid loss, from whichever of the two misses fewer labels."""
    rounds = plain.position.rounds
    errors = evidence.contest(rounds, plain.rule, full.rule)
    rule = (plain if errors.first < errors.second else full).rule.flipping_at(0)
    length = math.sqrt(rule.size) or 1
    rule = rule.scaled(float(np.clip(length, 4, 8)) / length)
    here = PenalisedLoss(rounds, Freedom("none"), 1.0, sigmoid=True).at(rule)
    # The ridge that just holds the weights at their length.
    pull = -float(here.found.gradient[: rule.weights.size] @ rule.weights.ravel())
    return Contender(*relaxed(here.under(max(pull, here.determined) / (rule.size or 1))), assumed)


def _inferred(plain: Contender, full: Contender) -> Contender:
    """Observed error cannot choose: under one-sided flips it favours a boundary that has moved.
    So the sigmoid loss is taken where flip rates vary with the input, and else the likelihood."""
    rounds = plain.position.rounds
    # Scores that a strong ridge holds back would show a trend of their own, so it is eased first.
    wide = plain.position.determined > _MANY_SLOPES and is_crowded(plain.position)
    if wide:
        full = _cross_validated(_simplest(plain, full), full)
    trend, kept = evidence.flip_trend(rounds, full.rule), full.rule.transition.diagonal()
    if max(trend.across, trend.outward) > _VARYING:
        return _sharpened(plain, full, "malicious" if trend.outward > trend.across else "massart")
    if wide:
        return full
    if kept.max() > _UNTOUCHED and (np.ptp(kept) > _LOPSIDED or trend.across > _HINT):
        # The likelihood may have cut off a clean region as one class, and so hidden the trend.
        sharp = _sharpened(plain, full, "massart")
        rule = calibrated(sharp)
        if rule.size > _FLAT and evidence.flip_trend(rounds, rule).across > _HINT:
            return sharp
    return _cross_validated(_simplest(plain, full), full)


def _cross_validated(first: Contender, flipping: Contender | None = None) -> Contender:
    """With few rows a feature, soft scores can pass for flips until the ridge is eased. So
    ``flipping`` gets another chance against a ``first`` that found none."""
    if not is_crowded(first.position):
        return first
    here, converged, least = least_left_out(first.position, first.converged)
    if flipping and first.assumed == "none":
        there, reached, loss = least_left_out(flipping.position, flipping.converged)
        if loss < (1 - MARGIN) * least:
            return Contender(there, reached, flipping.assumed)
    return Contender(here, converged, first.assumed)


def _simplest(plain: Contender, full: Contender) -> Contender:
    """Each further flip rate must be earned by a likelihood-ratio test."""
    one, rest = chdtri([1, full.rule.odds.size - 1], _LEVEL) / 2
    none, free = _costs(plain, full)
    if none - free < one:
        return plain
    rates = 1 - full.rule.transition.diagonal()
    if np.ptp(rates) > 2 * _LOPSIDED and none - free > 100 * rest:
        return full
    candidates = plain, _with_flips(full, "uniform"), full
    return candidates[int(np.argmin(np.add(_costs(*candidates), [0, one, one + rest])))]


def _costs(*choices: Contender) -> list[float]:
    """Akaike's estimate of each one's loss on new rows, apart from the flip rates' part."""
    objective, found = choices[0].position.objective, [each.position.found for each in choices]
    if objective.rounds.fresh:
        found = objective.measured(*(each.rule for each in choices), curved=False)
    return [m.value + each.position.determined for m, each in zip(found, choices, strict=True)]


def _without_cluster(plain: Contender, best: Contender) -> Contender:
    """A tight cluster with one label can tilt any loss. It is left out if it holds the boundary
    in place, and the other rows then fit another rule with a quarter of the mistakes.

    It is sought in the pull on the logistic rule. A sharper rule that has moved to take the cluster
    in has no doubt of it left."""
    rounds = best.position.rounds
    frame = rounds.frame
    if not best.position.objective.sigmoid and best.rule.size > _ABRUPT:
        return best
    if (ball := evidence.pulling_cluster(rounds, plain.rule)) is None:
        return best
    rounds.frame = attrs.evolve(frame, hole=ball[0], hole_size=ball[1])
    plain = _logistic(rounds)
    other = _sharpened(plain, _with_flips(plain, "class-conditional"), "malicious")
    errors = evidence.contest(rounds, best.rule, other.rule)
    if errors.counted > 0.8 and 4 * errors.second + 3 * errors.deviation < errors.first:
        return other
    rounds.frame = frame
    return best
