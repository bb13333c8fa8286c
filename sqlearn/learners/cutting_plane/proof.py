"""What a proof needs of the answers, and the rounds that go after it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.distributions import Gaussian
from oracles.interface import Oracle, Partition, cell_queries
from sqlearn.cells.chow_vector import ChowEstimate
from sqlearn.cells.formulas import FormulaMoments, parts_of, spread_edges
from sqlearn.cells.scaling import CellMoments, Scaling
from sqlearn.geometry.separation import SeparationError, separate
from sqlearn.learners.cutting_plane.certificate import certified_error
from sqlearn.learners.cutting_plane.moments import CoarseChow, moment_queries
from sqlearn.learners.cutting_plane.search import (
    Match,
    allowed_signal,
    fit_halfspace,
    least_signal,
    match_moments,
)

MAX_ROUNDS = 5
FINE_CELLS = 2048
_CELL_SHARE = 0.6  # Of a moment's tolerance: cells then need no more examples than it does.


class BoundedMatch(NamedTuple):
    estimate: ChowEstimate
    match: Match
    bound: float = 1.0


@attrs.frozen
class Proof:
    """Each round asks for the cells of ``model``, which test the fit, and for the moments."""

    oracle: Oracle
    model: CellMoments
    epsilon: float
    cells: int | None

    def obstacle(self) -> str:
        """Why no tolerance could earn the guarantee, if that is so."""
        oracle, inputs = self.oracle, self.oracle.inputs
        if oracle.noise.bound is None:
            return "the noise is unmodelled"
        if math.isfinite(inputs.effective_size):
            return "the inputs are known only from a sample"
        if len(self.model.partitions) < inputs.dimension:
            return "some coordinates are never shown"
        # That proof takes long integrals and seldom succeeds, so it must be asked for.
        fine, listed = (self.cells or 0) * self.epsilon**2 >= 1, inputs.support is not None
        if not (fine or listed or parts_of(self.model.scaling)):
            return "the cells are too coarse for a proof on inputs with no closed forms"
        # Listed points may all be far from the boundary, and then need little.
        radius = self.epsilon if listed else self._radius
        if (
            oracle.all_examples
            < inputs.dimension * (self.model.scaling.amplification / radius) ** 2
        ):
            return "the budget is too small for a proof"
        return ""

    def seek(self, cell_tolerance: float | None, *, once: bool) -> BoundedMatch:
        """Ask more finely while the oracle can, and while that lowers the bound on the error."""
        oracle, fine = self.oracle, self._fine_model()
        aim = self._radius / self.model.scaling.amplification
        tolerance, stalled = aim * least_signal(oracle), 1.0
        if once and cell_tolerance:
            tolerance = cell_tolerance / _CELL_SHARE
        elif oracle.can_refine and oracle.noise.bound:
            tolerance = max(tolerance, aim * self._pilot_signal())
        for attempt in range(1, MAX_ROUNDS + 1):
            estimate, chow = self._ask(fine, tolerance, cell_tolerance)
            reached, outcomes = chow.errors.max(), self._outcomes(estimate, chow)
            first = next(outcomes)
            needed = aim * allowed_signal(oracle, first.match)
            # Answers far finer than was asked are exact, and rougher ones are all that there is.
            final = once or attempt == MAX_ROUNDS or not tolerance / 100 < reached <= 2 * tolerance
            if first.bound <= self.epsilon or final or stalled < first.bound < 0.5:
                break
            if tolerance > 1.2 * needed:
                tolerance = needed
            else:
                shrink = 0.6 * (self.epsilon / first.bound) ** self._power
                tolerance, stalled = tolerance * max(shrink, 1 / 16), 0.9 * first.bound
        if first.bound <= self.epsilon:
            return first
        # Without a proof, the fit to the cells is the better one: it allows for their error.
        second = next(outcomes, first)
        return second if second.bound <= self.epsilon or oracle.can_refine else first

    @property
    def _power(self) -> int:
        """The error follows the Chow vector's on a Gaussian, and elsewhere its square root."""
        return 1 if isinstance(self.oracle.inputs, Gaussian) else 2

    @property
    def _radius(self) -> float:
        """The whitened error, for each unit of signal, at which the bound is usually epsilon."""
        if self._power == 2:
            return self.epsilon**2 / 4
        # Turning costs 0.4 of the radius, a doubtful signal 0.3, and E[s] half of one tolerance.
        cost = (0.7 if self.oracle.noise.bound else 0.4) + 0.5 / self.model.scaling.amplification
        return 0.8 * self.epsilon / cost

    def _pilot_signal(self) -> float:
        """A halfspace's whitened Chow vector is about 0.9 long, so few examples show the signal."""
        scaling = self.model.scaling
        tolerance = self.epsilon / scaling.amplification
        queries = cell_queries(self.model.partitions, tolerance)
        pilot = ChowEstimate(self.model, self.oracle.ask(queries, strict=False))
        return min(float(np.linalg.norm(pilot.first @ scaling.whitening)) / 0.9, 1)

    def _fine_model(self) -> CellMoments:
        """Cells whose coarsening, which falls as their number squared, is a tenth of the radius."""
        scaling = self.model.scaling
        if self.oracle.inputs.support is not None or not (parts := parts_of(scaling)):
            return self.model
        enough = math.sqrt(13 * scaling.amplification / self._radius)
        cells = self.cells or math.ceil(min(enough, FINE_CELLS))
        published = [self.oracle.edges(i) for i in scaling.columns]
        partitions = [
            Partition((i,), [spread_edges(parts, i, cells) if edges is None else edges])
            for i, edges in zip(scaling.columns, published, strict=True)
        ]
        return FormulaMoments(parts, partitions)

    def _ask(
        self, fine: CellMoments, tolerance: float, cell_tolerance: float | None
    ) -> tuple[ChowEstimate, CoarseChow]:
        each = min(cell_tolerance or 1, _CELL_SHARE * tolerance)
        cells = cell_queries(self.model.partitions, each)
        queries = [*cells, *moment_queries(self.oracle, fine, tolerance)]
        answers = self.oracle.ask(queries, strict=False)
        return (
            ChowEstimate(self.model, answers.part(slice(len(cells)))),
            CoarseChow.of(fine, answers.answers[len(cells) :]),
        )

    def _outcomes(self, estimate: ChowEstimate, chow: CoarseChow) -> Iterator[BoundedMatch]:
        """The fits to the moments and to the cells. A budget puts the cells first."""

        def bounded(match: Match) -> BoundedMatch:
            match = match._replace(weights=_clear_of_atoms(match.weights, self.model.scaling))
            signal = allowed_signal(self.oracle, match)
            bound = certified_error(
                chow, match.weights, signal, self.epsilon, least_signal(self.oracle)
            )
            return BoundedMatch(estimate, match, bound)

        if self.oracle.can_refine:
            yield bounded(match_moments(chow, self.epsilon))
        yield bounded(fit_halfspace(estimate, self.epsilon))
        within_reach = self.model.scaling.longest(chow.errors) <= 4 * self._radius
        if within_reach and not self.oracle.can_refine:
            yield bounded(match_moments(chow, self.epsilon))


def _clear_of_atoms(weights: Floats, scaling: Scaling) -> Floats:
    """The same labelling of a finite support, from a boundary that does not graze its points."""
    if scaling.inputs.support is None:
        return weights
    z = scaling.standardise(scaling.inputs.support.points)
    try:
        halfspace = separate(z[:, :-1], z @ weights > 0)
    except SeparationError:  # The labels of points on the boundary were decided by rounding.
        return weights
    return np.append(halfspace.weights, -halfspace.threshold)
