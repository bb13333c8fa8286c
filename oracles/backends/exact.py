"""Answers by computation, with no examples."""

from oracles.backends.simulation import Simulation
from oracles.concepts import UNLABELLED, Concept
from oracles.distributions import Distribution
from oracles.interface import (
    DEFAULT_DELTA,
    Answer,
    Bound,
    CellAnswer,
    CellQuery,
    Query,
    SimpleOracle,
)
from oracles.noise import NoiseModel
from oracles.world import World

_FINE_CELLS = 2e-5  # The aim for cells without a closed form, when the best is asked for.


class ExactOracle(SimpleOracle):
    """Closed forms and finite sums where they exist; otherwise numerical integration.

    A numerical answer states its error, which assumes that the function has no large feature
    on a set too small for the points to meet. The options are those of `NoisyOracle`.
    """

    finest_aim = 0.0
    cheap_cells = True

    def __init__(
        self,
        inputs: Distribution,
        target: Concept = UNLABELLED,
        *,
        rate: float | None = None,
        model: NoiseModel | None = None,
        bound: Bound | None = None,
        corrected: bool = True,
        visible: int | None = None,
        delta: float = DEFAULT_DELTA,
    ) -> None:
        truth = Simulation.of(World(inputs, target), rate, model, bound, corrected, visible)
        self._world, self._model, self._correction = truth.world, truth.model, truth.correction
        super().__init__(
            self._world.inputs,
            views=truth.views,
            noise=truth.declared,
            classes=self._world.classes,
            delta=delta,
        )

    def answer(self, query: Query, delta: float) -> Answer:
        [term] = query.terms(self.dimension)
        if self._correction.undone is not None:  # Undone exactly, it leaves the clean mean.
            return self._world.expect(term, tolerance=query.tolerance, delta=delta)
        return self._model.expect(self._world, term, tolerance=query.tolerance, delta=delta)

    def answer_cells(self, query: CellQuery, delta: float) -> CellAnswer:
        correction = self._correction
        aim = query.tolerance / correction.gain if query.tolerance else _FINE_CELLS
        observed = self._model.cells(self._world, query.partition, tolerance=aim)
        return CellAnswer(
            correction.cells(observed.value),
            observed.tolerance * correction.gain,
            effective_size=observed.effective_size,
            frequencies=observed.value,
            correction=correction.undone,
        )
