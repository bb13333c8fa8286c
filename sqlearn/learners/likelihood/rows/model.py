"""The chance of each row's label, given the values that it shows.

Parameters, in order: the design's coefficients; the flip rates of negatives and of positives; an
offset in the log odds of every row; and a further offset for hiding each feature.
"""

from typing import NamedTuple

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.distributions import Nodes
from oracles.interface import Focus
from sqlearn.cells.bases import Design, LinearBasis
from sqlearn.cells.conditioning import sensitivities
from sqlearn.cells.mixture import Component, fit_mixture, matched_to
from sqlearn.cells.score import sigmoid
from sqlearn.geometry.whitening import whitening
from sqlearn.learners.likelihood.model import flipped

SKETCHES = 128
"""Random changes of the reference, over which the variance that it causes is averaged."""


class Chances(NamedTuple):
    log_odds: Floats
    """Of an observed positive."""
    jacobian: Floats
    """Of the log odds, by the parameters."""
    spreads: Floats | None = None
    """The covariance of each column with the score, given what the row shows."""


@attrs.frozen(eq=False)
class CompleteRows:
    """Every row shows the ``focus``, which holds all the features that have a weight.

    Its methods use plain array arithmetic, which a database can turn into SQL.
    """

    design: Design
    focus: Focus

    @property
    def parameters(self) -> int:
        return self.design.width + 4

    def columns(self, x: Floats) -> Floats:
        bases, ones = [self.design.bases[c] for c in self.focus], 0 * x[:, :1] + 1
        lines = [basis for basis in bases if isinstance(basis, LinearBasis) and basis.width]
        if len(lines) == len(bases):  # Keeps x's order in memory, which makes every sum quicker.
            return np.concatenate([LinearBasis.side_by_side(lines, x), ones], axis=1)
        columns = [basis.columns(x[:, i]) for i, basis in enumerate(bases) if basis.width]
        return np.column_stack([*columns, ones])

    def chances(self, parameters: Floats, x: Floats, *, spreads: bool = False) -> Chances:
        columns, first = self.columns(x), self.design.width + 1
        risks = sigmoid(columns @ parameters[:first])
        gradient = columns * (risks * (1 - risks))[:, None]
        return _observed(risks, gradient, columns[:, first - 1 :], parameters[first:])


@attrs.frozen(eq=False)
class RowsWithGaps:
    """The risk is averaged over a row's hidden features, under a mixture fitted to the inputs."""

    design: Design
    means: Floats
    scales: Floats
    """Of the design's columns in the inputs, as are the means."""
    components: tuple[Component, ...]
    """Over the standardised columns."""
    changes: Floats
    """As ``[2, column, sketch]``: draws whose covariance inverts the columns' second moments."""
    size: float
    """The effective number of points behind the mixture."""

    @classmethod
    def of(cls, design: Design, nodes: Nodes, size: float) -> "RowsWithGaps":
        columns, weights = design.matrix(nodes.points), nodes.weights
        means = weights @ columns[:, :-1]
        scales = np.sqrt(weights @ (columns[:, :-1] - means) ** 2)
        scales[scales < 1e-9] = 1
        standard = (columns[:, :-1] - means) / scales
        # Counting distinct rows gives integer weights and repeated rows the same mixture.
        distinct = len(np.unique((standard @ np.sin(np.arange(1, len(means) + 1))).round(9)))
        components = matched_to(fit_mixture(standard, weights, distinct), standard, weights)
        roots = whitening((columns.T * weights) @ columns, 1e-9)
        draws = np.random.default_rng(0).standard_normal((2, roots.shape[1], SKETCHES))
        return cls(design, means, scales, components, roots @ draws, size)

    @property
    def parameters(self) -> int:
        return self.design.width + 4 + len(self.design.bases)

    def chances(self, parameters: Floats, x: Floats, *, spreads: bool = False) -> Chances:
        first, hidden = self.design.width + 1, np.isnan(x)
        columns, coefficients = self.design.matrix(np.nan_to_num(x)), parameters[:first]
        risks = sigmoid(columns @ coefficients)
        gradient, covariances = columns * (risks * (1 - risks))[:, None], np.zeros(columns.shape)
        gaps = hidden.repeat([basis.width for basis in self.design.bases], axis=1)
        if len(rows := np.flatnonzero(gaps.any(axis=1))):
            standard = np.where(gaps[rows], np.nan, (columns[rows, :-1] - self.means) / self.scales)
            slopes, intercept = coefficients[:-1], float(coefficients[-1])
            centre = intercept + float(slopes @ self.means)
            given = sensitivities(
                self.components, slopes * self.scales, centre, standard, spreads=spreads
            )
            risks[rows], gradient[rows, -1] = given.risks, given.by_offset
            by_slopes = given.by_slopes * self.scales + given.by_offset[:, None] * self.means
            gradient[rows, :-1] = by_slopes
            if spreads:
                covariances[rows, :-1] = given.spreads * self.scales
                covariances[rows, -1] = 0
        shifts = np.column_stack([columns[:, -1], hidden])
        return _observed(risks, gradient, shifts, parameters[first:])._replace(spreads=covariances)

    def sketched(self, chances: Chances) -> Floats:
        """As ``[row, sketch]``, how the log odds would move under another reference of one row.

        To first order they move by ``jacobian' M^-1 dM M^-1 spreads`` when the columns' second
        moments M move by dM. For normal columns, the symmetrised product of two `changes` has the
        covariance of ``M^-1 dM M^-1``.
        """
        assert chances.spreads is not None
        (first, second), slopes = self.changes, chances.jacobian[:, : self.design.width + 1]
        moves = (slopes @ first) * (chances.spreads @ second)
        moves += (slopes @ second) * (chances.spreads @ first)
        return np.asarray(moves / np.sqrt(2))


def _observed(risks: Floats, gradient: Floats, shifts: Floats, parameters: Floats) -> Chances:
    """After flips, and after the offsets that multiply the columns of ``shifts``."""
    signal = 1 - parameters[0] - parameters[1]
    rates = flipped(risks, parameters[:2])
    steepness = 1 / (rates * (1 - rates))
    by_flips = [(1 - risks) * steepness, -risks * steepness]
    jacobian = np.column_stack([gradient * (signal * steepness)[:, None], *by_flips, shifts])
    return Chances(np.log(rates / (1 - rates)) + shifts @ parameters[2:], jacobian)
