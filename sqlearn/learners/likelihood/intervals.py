"""Profile intervals, from a normal approximation in the parameters where it is accurate."""

import math
from collections.abc import Iterator

import attrs
import numpy as np

from oracles.arrays import Bools, Floats
from sqlearn.cells.bases import Basis, Design, LevelBasis
from sqlearn.learners.likelihood.model import Space, gain
from sqlearn.learners.likelihood.objective import Solution
from sqlearn.learners.likelihood.prior import cautious_shape
from sqlearn.learners.likelihood.tables import CellTables

CHI_SQUARED_95 = 3.841458820694124
PRIOR_DISCOUNT = 4
"""Intervals lean on a prior twice as wide as the fit's, and wider still along collinear features,
so that they also cover unusual weights."""
COLLINEAR_DISCOUNT = 25
"""With collinear features the prior sets much of an interval, so it also spans what a prior five
times as wide gives. That one alone would not do: near a sharp rule it can tighten the inner end."""
_STEPS, _FINE_STEPS, _SECANTS = 33, 1025, 4
_LEAST_GENUINE = 0.05
_SHARP = 300.0  # A standard deviation of the log odds that stands for infinity.


@attrs.frozen(eq=False)
class Uncertainty:
    """The parameters are normal about ``centre``, which may lie outside ``space``."""

    centre: Floats
    covariance: Floats
    space: Space
    fitted: Floats
    """The best allowed point."""

    def intervals(self, contrasts: Floats) -> tuple[Floats, tuple[float, float]]:
        """The lows and highs of each row of ``contrasts @ coefficients``, and of the flip rate.

        Coefficients are linear in the parameters once the rate and the strength are fixed. So
        this searches those two, and solves for the rest. Where the region reaches the sharpest rule
        allowed, it is that limit and not the counts that stops a weight, so its end is open.
        That is common with few fragments: a sharp rule fits them as well as a steep one does.
        """
        if self.space.sharpest < _SHARP and not self.space.is_sharp(self.fitted):
            # The limit steadies the fit. Where the fit is clear of it, it must not cut an interval.
            unlimited = attrs.evolve(self.space, sharpest=_SHARP)
            return attrs.evolve(self, space=unlimited).intervals(contrasts)
        means, loadings, remaining = self._marginals(contrasts)
        if not self.space.noise.size:
            # A centre past the sharpest rule is a sign of misfit. Left there, it would squeeze the
            # region against that rule, and the worse the misfit the narrower the interval.
            excess = max(means[1] - self.space.strongest(self.fitted), 0)
            means = means - loadings[:, 1] * excess / max(loadings[1, 1], 1e-9)
        rates, strengths, scores, room = self._region(means, loadings)
        middles = means[2:, None] + loadings[2:] @ scores
        gains, radii = gain(strengths, rates), np.sqrt(remaining[2:, None] * room)
        sharp = strengths >= (1 - 2 * rates) * self.space.reach - 1e-12
        lows, highs = gains * (middles - radii), gains * (middles + radii)
        lows[sharp & (lows < 0)], highs[sharp & (highs > 0)] = -math.inf, math.inf
        ends = [lows.min(axis=1), highs.max(axis=1)]
        # A rule sharper than the fit may be would leave this much more to noise.
        highest = min(
            np.where(sharp, (1 - strengths) / 2, rates).max(), self.space.noise.highest_rate
        )
        return np.array(ends), (float(rates.min()), float(highest))

    def holding(self, contrasts: Floats) -> "Uncertainty":
        """Given that these contrasts of the coefficients keep their fitted values."""
        rows = contrasts @ self.space.coefficient_jacobian(self.fitted)
        across = self.covariance @ rows.T
        regression = across @ np.linalg.pinv(rows @ across, hermitian=True)
        centre = self.centre - regression @ rows @ (self.centre - self.fitted)
        return attrs.evolve(self, centre=centre, covariance=self.covariance - regression @ across.T)

    @property
    def evidence_of_noise(self) -> float:
        """The chi-squared that is lost by putting the flip rate at 0."""
        means, loadings, _ = self._marginals(np.empty((0, self.space.width + 1)))
        rates = np.union1d(
            np.linspace(0, self.space.noise.highest_rate, _FINE_STEPS),
            [self.space.rate(self.fitted)],
        )
        misfits = self._profile(rates, means, loadings)[-1]
        return float(misfits[0] - misfits.min())

    def _marginals(self, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
        """Of the rate, the strength and the contrasts: means, loadings on the first two's
        independent scores, and the variances that remain."""
        space, outward = self.space, self.space.strength(self.fitted)[1]
        padded = np.hstack([contrasts, np.zeros((len(contrasts), space.noise.size))])
        rows = np.vstack([space.rate_gradient, outward, padded])
        means = np.append(space.rate(self.centre), rows[1:] @ self.centre)
        covariance = rows @ self.covariance @ rows.T
        on_rate = covariance[0] / np.sqrt(max(covariance[0, 0], 1e-18))
        covariance = covariance - np.outer(on_rate, on_rate)
        on_strength = covariance[1] / np.sqrt(max(covariance[1, 1], 1e-18))
        remaining = np.maximum(np.diag(covariance) - on_strength**2, 0)
        return means, np.column_stack([on_rate, on_strength]), remaining

    def _profile(
        self, rates: Floats, means: Floats, loadings: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """At each rate: its score, the likeliest strength, and the least chi-squared allowed."""
        rate_error, strength_error = np.maximum(np.diag(loadings), 1e-9)
        scores = (rates - means[0]) / rate_error * bool(self.space.noise.size)
        likeliest = means[1] + loadings[1, 0] * scores
        excess = np.maximum(likeliest - (1 - 2 * rates) * self.space.reach, 0)
        return scores, likeliest, scores**2 + (excess / strength_error) ** 2

    def _region(self, means: Floats, loadings: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Rates and strengths that cover the 95% region, their scores and the chi-squared left."""
        space, strength_error = self.space, max(loadings[1, 1], 1e-9)
        lowest, highest = space.noise.lowest_rate, space.noise.highest_rate
        for _ in range(2):  # The first pass narrows the range of rates.
            rates = np.linspace(lowest, highest, _FINE_STEPS if space.noise.size else 1)
            rates = np.union1d(rates, [self.space.rate(self.fitted)])
            rate_scores, likeliest, misfits = self._profile(rates, means, loadings)
            threshold = misfits.min() + CHI_SQUARED_95
            inside, spacing = misfits <= threshold, (highest - lowest) / (_FINE_STEPS - 1)
            lowest = max(rates[inside].min() - spacing, space.noise.lowest_rate)
            highest = min(rates[inside].max() + spacing, space.noise.highest_rate)
        kept = np.flatnonzero(inside)
        kept = kept[np.linspace(0, len(kept) - 1, min(len(kept), _STEPS)).round().astype(int)]
        rates, rate_scores, likeliest = (
            each[kept, None] for each in (rates, rate_scores, likeliest)
        )
        limits, left = (1 - 2 * rates) * space.reach, np.maximum(threshold - rate_scores**2, 0)
        reach = strength_error * np.sqrt(left)
        low, high = np.minimum(likeliest - reach, limits), np.minimum(likeliest + reach, limits)
        strengths = low + (high - low) * np.linspace(0, 1, _STEPS)
        strength_scores = (strengths - likeliest) / strength_error
        scores = np.array([np.repeat(rate_scores, _STEPS), strength_scores.ravel()])
        room = np.maximum(left - strength_scores**2, 0).ravel()
        return np.repeat(rates, _STEPS), np.maximum(strengths, 0).ravel(), scores, room


def sandwich(
    solution: Solution,
    covariance: Floats | None,
    noise_share: float,
    discount: float = PRIOR_DISCOUNT,
) -> Uncertainty:
    """The sandwich covariance, given that of the whitened residuals if it is not the identity.

    The tangent overstates what the counts know about sharpness: it is steepest at a sharp rule,
    and there it rests on the few reference rows beside the boundary. So that one direction is
    measured over two standard errors, less the noise of a reference of 1 / ``noise_share`` rows.
    """
    at, space = solution.prediction, solution.space
    model, loss = solution.objective.model, solution.objective.loss
    noise = loss.noise and attrs.evolve(loss.noise, share=noise_share)
    ridge, shape = solution.prior.ridge / discount, cautious_shape(space.covariance)
    prior = attrs.evolve(solution.prior, ridge=ridge, favours_noise=False, shape=shape)
    correction = noise.descent(at, space) if noise else solution.correction
    solution = attrs.evolve(solution, prior=prior, correction=correction)
    # The gradient of strength / (1 - 2 rate), up to a factor.
    strength, sharpening = space.strength(at.parameters)
    sharpening += 2 * strength / at.signal * space.rate_gradient
    uncertainty, last = _linearised(solution, covariance, 0 * sharpening), 0.0
    for _ in range(_SECANTS):
        step = _two_errors(uncertainty, sharpening)
        length = float(sharpening @ step)
        if abs(length) < 1e-7 or abs(length - last) < 0.2 * abs(length):
            break
        there, along, last = model.predict(at.parameters + step), sharpening / length, length
        change = loss.whitened(at.rates, (there.rates - at.rates)[:, None])[:, 0]
        jacobian = solution.jacobian + np.outer(change - solution.jacobian @ step, along)
        spurious = noise.expected(there, less=at) if noise else 0.0
        rise = noise.expected(there) - noise.expected(at) if noise else 0.0
        correction = correction + along * ((rise - spurious) / 2 - correction @ step)
        solution = attrs.evolve(solution, jacobian=jacobian, correction=correction)
        uncertainty = _linearised(solution, covariance, along * math.sqrt(spurious))
    return uncertainty


def _linearised(solution: Solution, covariance: Floats | None, spurious: Floats) -> Uncertainty:
    """The outer product of ``spurious`` is the precision that is only noise in the Jacobian."""
    precision, descent = solution.quadratic()
    bread = np.linalg.inv(precision)
    moved = bread @ spurious
    genuine = max(1 - float(moved @ spurious), _LEAST_GENUINE)
    bread += np.outer(moved, moved) / genuine  # Sherman and Morrison's update.
    filling, jacobian = precision, solution.jacobian
    if covariance is not None:
        filling = jacobian.T @ covariance @ jacobian + solution.beside_cells()[0]
    fitted = solution.parameters
    return Uncertainty(fitted + bread @ descent, bread @ filling @ bread, solution.space, fitted)


def _two_errors(uncertainty: Uncertainty, sharpening: Floats) -> Floats:
    """The likeliest step that softens the rule by as much, or sharpens it if that has more room."""
    space, fitted = uncertainty.space, uncertainty.fitted
    strength, direction = space.strength(fitted)[0], uncertainty.covariance @ sharpening
    variance = float(direction @ sharpening)
    if variance <= 0 or strength == 0:
        return 0 * fitted
    direction /= variance
    wanted = min(2 * math.sqrt(variance), strength / 2)
    rise = float(direction @ space.rate_gradient)
    softer = min(wanted, space.rate(fitted) / rise) if rise > 0 else wanted
    outward = float(direction @ space.strength(fitted)[1]) + 2 * space.reach * rise
    sharper = min(wanted, (space.strongest(fitted) - strength) / max(outward, 1))
    length = -softer if softer >= sharper else sharper
    return space.nearest(fitted + length * direction) - fitted


def separation(tables: CellTables, design: Design, flips: Floats) -> Bools:
    """Whether each weight is unbounded below, and above, for want of a label."""
    noise = (tables.noise * tables.sizes**2)[tables.table_of_cell]
    counted, unbounded = (
        np.column_stack([tables.labelled, noise]),
        np.zeros((design.width, 2), bool),
    )
    # Two cells of one table that each have both labels rule out any threshold.
    mixed = tables.by_table(np.where(_present(counted, flips).all(axis=1), 1.0, 0.0)) > 1
    settled = {p.focus for p, is_mixed in zip(tables.partitions, mixed, strict=True) if is_mixed}
    for c, (basis, part) in enumerate(design.parts):
        if basis.status == "fitted" and not (basis.smooth and (c,) in settled):
            unbounded[part] = _separated(
                np.vstack(list(_margins(tables, counted, c))), basis, flips
            )
    return unbounded


def _separated(margins: Floats, basis: Basis, flips: Floats) -> Bools:
    lows, highs, counted = np.hsplit(margins, [1, 2])
    rows, unbounded = counted[:, :2], np.zeros((basis.width, 2), dtype=bool)
    if not rows.any(axis=0).all():  # One label alone is compared with the reference instead.
        return unbounded
    if isinstance(basis, LevelBasis):
        ends, estimated = np.r_[-math.inf, basis.edges, math.inf], np.flatnonzero(basis.centres)[1:]
        absent = ~_present(((lows < ends[1:]) & (ends[:-1] < highs)).T @ counted, flips)
        unbounded[estimated] = absent[estimated, ::-1] | absent[basis.baseline]
        return unbounded
    negative, positive = _present(counted, flips).T
    if negative.any() and positive.any() and len(np.unique(highs[rows.any(axis=1)])) > 1:
        # Some threshold has every negative on one side and every positive on the other.
        unbounded[0, 0] = lows[positive].max() < highs[negative].min()
        unbounded[0, 1] = lows[negative].max() < highs[positive].min()
    return unbounded


def _margins(tables: CellTables, counted: Floats, coordinate: int) -> Iterator[Floats]:
    """For each cell of this feature in each table: its two ends, then its sums of ``counted``."""
    for partition, cells in zip(tables.partitions, tables.slices, strict=True):
        if coordinate in partition.focus:
            axis = partition.focus.index(coordinate)
            table = np.moveaxis(counted[cells].reshape(*partition.shape, 3), axis, 0)
            ends = np.r_[-math.inf, partition.edges[axis], math.inf]
            yield np.column_stack([ends[:-1], ends[1:], table.reshape(len(table), -1, 3).sum(1)])


def _present(counted: Floats, flips: Floats) -> Bools:
    """Whether each label has more rows than flips and added noise explain. ``counted`` holds the
    negatives, the positives and the variance of that noise."""
    rows, noise = counted[:, :2], counted[:, 2:]
    stray = rows.sum(axis=1, keepdims=True) * flips[::-1]
    return np.asarray(rows > stray + np.sqrt(CHI_SQUARED_95 * (stray * (1 - flips[::-1]) + noise)))
