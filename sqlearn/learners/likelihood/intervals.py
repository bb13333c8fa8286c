"""Profile intervals, from a normal approximation in the parameters where it is accurate."""

import functools
import math
from collections.abc import Iterator

import attrs
import numpy as np

from oracles.arrays import Bools, Floats
from sqlearn.cells.bases import Basis, Design, LevelBasis
from sqlearn.cells.one_way import one_way
from sqlearn.learners.likelihood.algebra import inverse
from sqlearn.learners.likelihood.objective import Solution
from sqlearn.learners.likelihood.parameters import Space, gain
from sqlearn.learners.likelihood.prior import cautious_shape
from sqlearn.learners.likelihood.region import CHI_SQUARED_95, SEARCHED, Profile, RegionPoints
from sqlearn.learners.likelihood.tables import CellTables

PRIOR_DISCOUNT = 4
"""Intervals lean on a prior twice as wide as the fit's, and wider still along collinear features,
so that they also cover unusual weights."""
COLLINEAR_DISCOUNT = 25
"""With collinear features the prior sets much of an interval, so it also spans what a prior five
times as wide gives. That one alone would not do: near a sharp rule it can tighten the inner end."""
_SECANTS = 4
_LEAST_GENUINE = 0.05
_SHARP = 300.0  # A standard deviation of the log odds that stands for infinity.


@attrs.frozen(slots=False, eq=False)
class Uncertainty:
    """The parameters are normal about ``centre``, which may lie outside ``space``."""

    centre: Floats
    covariance: Floats
    space: Space
    fitted: Floats
    """The best allowed point."""

    def intervals(self, contrasts: Floats) -> Floats:
        """The lows and highs of each row of ``contrasts @ coefficients``.

        Coefficients are linear in the parameters once the rates and the strength are fixed. So
        this searches those, and solves for the rest. Where the region reaches the sharpest rule
        allowed, it is that limit and not the counts that stops a weight, so its end is open.
        That is common with few fragments: a sharp rule fits them as well as a steep one does.
        """
        means, loadings, remaining = self._marginals(contrasts)
        region = self._region
        middles = (means - self._misfit(means, loadings))[SEARCHED:, None]
        middles = middles + loadings[SEARCHED:] @ region.scores
        gains = gain(region.strengths, region.rates)
        radii = np.sqrt(remaining[SEARCHED:, None] * region.room)
        lows, highs = gains * (middles - radii), gains * (middles + radii)
        lows[region.sharp & (lows < 0)], highs[region.sharp & (highs > 0)] = -math.inf, math.inf
        return np.array([lows.min(axis=1), highs.max(axis=1)])

    @property
    def rate_ends(self) -> Floats:
        """The two ends for the mean flip rate, for that of negatives and for that of positives."""
        noise = self.space.noise
        if not noise.size:
            return np.column_stack([[noise.lowest_rate, *noise.known]] * 2)
        region = self._region
        each = region.rates + np.outer([0, -1, 1], region.imbalances)
        # A rule sharper than the fit may be would leave this much more to noise.
        highest = (each + region.sharp * ((1 - region.strengths) / 2 - region.rates)).max(axis=1)
        highest = np.minimum(highest, [noise.highest_rate, *noise.highest_flips])
        return np.column_stack([np.maximum(each.min(axis=1), 0), highest])

    def holding(self, contrasts: Floats) -> "Uncertainty":
        """Given that these contrasts of the coefficients keep their fitted values."""
        rows = contrasts @ self.space.coefficient_jacobian(self.fitted)
        across = self.covariance @ rows.T
        regression = across @ np.linalg.pinv(rows @ across, hermitian=True)
        centre = self.centre - regression @ rows @ (self.centre - self.fitted)
        return attrs.evolve(self, centre=centre, covariance=self.covariance - regression @ across.T)

    @property
    def evidence_of_noise(self) -> float:
        """The chi-squared that is lost by putting the flip rates at 0."""
        return self._profile(self.space).evidence_of_noise

    @functools.cached_property
    def _limits(self) -> Space:
        """The limit on sharpness steadies the fit. Where the fit is clear of it, it must not cut
        an interval."""
        if self.space.sharpest < _SHARP and not self.space.is_sharp(self.fitted):
            return attrs.evolve(self.space, sharpest=_SHARP)
        return self.space

    @functools.cached_property
    def _region(self) -> RegionPoints:
        return self._profile(self._limits).region()

    def _profile(self, space: Space) -> Profile:
        means, loadings, _ = self._marginals(np.empty((0, space.width + 1)))
        means -= self._misfit(means, loadings)
        return Profile(means, loadings, space.noise, space.reach, space.rate(self.fitted))

    def _misfit(self, means: Floats, loadings: Floats) -> Floats:
        """The part of the ``means`` that lies past the sharpest rule. Left there, it would squeeze
        the region against that rule, and the worse the misfit the narrower the interval."""
        excess = 0 if self.space.noise.size else means[2] - self._limits.strongest(self.fitted)
        return loadings[:, 2] * max(excess, 0) / max(loadings[2, 2], 1e-9)

    def _marginals(self, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
        """Of the mean rate, the imbalance, the strength and the contrasts: means, loadings on the
        first three's independent scores, and the variances that remain."""
        space, outward = self.space, self.space.strength(self.fitted)[1]
        noise, to_rates = space.noise, np.array([[0.5, 0.5], [-0.5, 0.5]])
        padded = np.hstack([contrasts, np.zeros((len(contrasts), noise.size))])
        of_rates = np.hstack([np.zeros((2, space.width + 1)), to_rates @ noise.loadings])
        rows = np.vstack([of_rates, outward, padded])
        means = rows @ self.centre
        means[:2] += to_rates @ noise.known
        across, loadings = rows @ self.covariance, np.empty((len(rows), SEARCHED))
        covariance = across[:SEARCHED] @ rows.T
        for k in range(SEARCHED):  # Cholesky's first columns, where a variance may be 0.
            loadings[:, k] = covariance[k] / np.sqrt(max(covariance[k, k], 1e-18))
            covariance = covariance - np.outer(loadings[:SEARCHED, k], loadings[:, k])
        remaining = np.einsum("ij,ij->i", across, rows) - np.square(loadings).sum(axis=1)
        return means, loadings, np.maximum(remaining, 0)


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
    prior = attrs.evolve(prior, bends=prior.bends / PRIOR_DISCOUNT)
    correction = noise.descent(at, space) if noise else solution.correction
    solution = attrs.evolve(solution, prior=prior, correction=correction)
    # The gradient of strength / (1 - 2 rate), up to a factor.
    strength, sharpening = space.strength(at.parameters)
    sharpening += 2 * strength / at.signal * space.rate_gradient
    jacobian = solution.jacobian
    filling = None if covariance is None else jacobian.T @ covariance @ jacobian
    uncertainty, last = _linearised(solution, filling, 0 * sharpening), 0.0
    for _ in range(_SECANTS):
        step = _two_errors(uncertainty, sharpening)
        length = float(sharpening @ step)
        if abs(length) < 1e-7 or abs(length - last) < 0.2 * abs(length):
            break
        there, along, last = model.predict(at.parameters + step), sharpening / length, length
        change = loss.whitened(at.rates, (there.rates - at.rates)[:, None])[:, 0]
        bend = change - jacobian @ step
        information = _bent(solution.information, jacobian, bend, bend, along)
        if filling is not None and covariance is not None:
            filling = _bent(filling, jacobian, bend, bend @ covariance, along)
        jacobian = jacobian + np.outer(bend, along)
        spurious = noise.expected(there, less=at) if noise else 0.0
        rise = noise.expected(there) - noise.expected(at) if noise else 0.0
        correction = correction + along * ((rise - spurious) / 2 - correction @ step)
        solution = attrs.evolve(
            solution, jacobian=jacobian, information=information, correction=correction
        )
        uncertainty = _linearised(solution, filling, along * math.sqrt(spurious))
    return uncertainty


def _bent(
    square: Floats, jacobian: Floats, bend: Floats, weighted: Floats, along: Floats
) -> Floats:
    """``square = jacobian.T @ W @ jacobian``, once ``outer(bend, along)`` is added to the Jacobian.
    ``weighted`` is ``W @ bend``."""
    cross = np.outer(weighted @ jacobian + weighted @ bend / 2 * along, along)
    return square + cross + cross.T


def _linearised(solution: Solution, of_cells: Floats | None, spurious: Floats) -> Uncertainty:
    """``of_cells`` is the covariance of the cells' score, if it is not their information. The outer
    product of ``spurious`` is the precision that is only noise in the Jacobian."""
    precision, descent = solution.quadratic()
    bread = inverse(precision)
    moved = bread @ spurious
    genuine = max(1 - float(moved @ spurious), _LEAST_GENUINE)
    bread += np.outer(moved, moved) / genuine  # Sherman and Morrison's update.
    filling = precision if of_cells is None else of_cells + solution.beside_cells()[0]
    for term in solution.objective.terms:
        filling = filling + term.excess_variance(solution.prediction, solution.space)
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
    if basis.roughness.any():  # A straight line costs nothing, and moves every knot.
        unbounded[:] = unbounded.any()
    return unbounded


def _margins(tables: CellTables, counted: Floats, coordinate: int) -> Iterator[Floats]:
    """For each cell of this feature in each table: its two ends, then its sums of ``counted``."""
    for partition, cells in zip(tables.partitions, tables.slices, strict=True):
        if coordinate in partition.focus:
            axis = partition.focus.index(coordinate)
            table = one_way(counted[cells].reshape(*partition.shape, 3), axis, values=True)
            ends = np.r_[-math.inf, partition.edges[axis], math.inf]
            yield np.column_stack([ends[:-1], ends[1:], table])


def _present(counted: Floats, flips: Floats) -> Bools:
    """Whether each label has more rows than flips and added noise explain. ``counted`` holds the
    negatives, the positives and the variance of that noise."""
    rows, noise = counted[:, :2], counted[:, 2:]
    stray = rows.sum(axis=1, keepdims=True) * flips[::-1]
    return np.asarray(rows > stray + np.sqrt(CHI_SQUARED_95 * (stray * (1 - flips[::-1]) + noise)))
