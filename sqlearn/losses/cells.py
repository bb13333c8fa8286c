"""The shared-cell loss: one round of cell queries scores any number of halfspaces.

It is Goldberg's quadratic loss, the mean of (label - Pr(h = 1 | x_i))^2 over fragments, with
x_i coarsened to its cell.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from oracles.arrays import Floats, whole_number
from oracles.concepts import Halfspace
from oracles.distributions import Distribution
from oracles.interface import Answer, CellAnswer, Oracle, Partition, cell_queries
from sqlearn.cells.flips import RateProfile, squared_profile
from sqlearn.cells.partitions import DEFAULT_CELLS, MAX_CELLS, coordinate_partitions


def check_hypothesis(hypothesis: object) -> None:
    if not isinstance(hypothesis, Halfspace):
        raise ValueError(f"hypothesis={hypothesis!r} must be a Halfspace, such as fit.hypothesis.")


def cell_chances(positives: Floats, masses: Floats) -> Floats:
    """Pr(h = 1 | cell). A cell that the inputs never reach favours no hypothesis."""
    return np.clip(np.where(masses > 1e-14, positives / np.maximum(masses, 1e-14), 0.5), 0, 1)


@attrs.frozen(eq=False)
class CellLoss:
    """The answers of one round, with every coordinate's cells side by side."""

    inputs: Distribution
    partitions: Sequence[Partition]
    answers: Sequence[CellAnswer]
    integration: float | None = 1.0
    """The aim for probabilities without a closed form. The coarsest suits a whole cover."""
    observed: Floats = attrs.field(init=False)
    """The answered probability of each (cell, label)."""
    masses: Answer = attrs.field(init=False)
    """The probability of each cell under the inputs."""

    @observed.default
    def _observed(self) -> Floats:
        return np.vstack([answer.value for answer in self.answers])

    @masses.default
    def _masses(self) -> Answer:
        always = self.positives(np.zeros((1, self.inputs.dimension)), np.array([-1.0]))
        return attrs.evolve(always, value=always.value[0])

    @classmethod
    def ask(
        cls,
        oracle: Oracle,
        partitions: Sequence[Partition],
        tolerance: float | None,
        *,
        rounds: int | None = None,
    ) -> "CellLoss":
        answers = oracle.ask(cell_queries(partitions, tolerance), rounds=rounds, strict=False)
        return cls(oracle.inputs, partitions, answers.answers)

    @property
    def tolerances(self) -> Floats:
        """Of each entry of `observed`."""
        return np.vstack([answer.tolerances for answer in self.answers])

    def positives(self, weights: Floats, thresholds: Floats) -> Answer:
        return self.inputs.positive_cells(
            weights, thresholds, self.partitions, tolerance=self.integration
        )

    def score(self, positives: Floats, noise_bound: float = 0.0) -> RateProfile:
        """Each row's least loss over flip rates up to the bound, and the rate that gives it."""
        chances = cell_chances(positives, self.masses.value)
        return squared_profile(chances, self.observed / len(self.partitions), noise_bound)


def cell_loss(
    oracle: Oracle,
    hypothesis: Halfspace,
    *,
    tolerance: float | None = None,
    cells: int = DEFAULT_CELLS,
) -> Answer:
    """The coarsened quadratic loss. ``tolerance`` is an aim; the answer has the one reached.

    It works on counts, and on a table whose rows are spent. The coarsened loss exceeds that of
    `histogram_loss` by the variation of Pr(h = 1 | x_i) within cells, for the target itself.
    """
    oracle.require_two_classes("cell_loss")
    check_hypothesis(hypothesis)
    partitions = coordinate_partitions(oracle, whole_number(cells, "cells", most=MAX_CELLS))
    widest = max(partition.size for partition in partitions)
    loss = CellLoss.ask(oracle, partitions, tolerance and tolerance / (2 * widest))
    loss = attrs.evolve(loss, integration=tolerance and tolerance / (16 * widest))
    positives = loss.positives(hypothesis.weights[None], np.array([hypothesis.threshold]))
    [rates], [value] = (
        cell_chances(positives.value, loss.masses.value),
        loss.score(positives.value).losses,
    )
    error = np.sum(loss.tolerances * np.square(rates[:, None] - [0, 1]))
    # An error in a rate moves a cell's loss by at most twice that, times the cell's mass.
    error += 2 * (positives.tolerance + loss.masses.tolerance) * len(rates)
    return Answer(value, error / len(partitions), max(a.samples for a in loss.answers))
