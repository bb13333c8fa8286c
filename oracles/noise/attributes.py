"""Noise in the inputs, with labels left as they were."""

import functools
import itertools
import math

import attrs
import numpy as np

from oracles.arrays import Floats, Ints, Seed
from oracles.distributions import Box
from oracles.interface import Answer, Focus, Partition, Term
from oracles.interface.answers import weighted_sum
from oracles.interface.inputs.nodes import Moments, Nodes
from oracles.noise.model import NoiseModel, rate_field
from oracles.world import World

_MAX_SUMMED_CELLS = 2**22  # Cells times subsets of the focus; past it, integration is cheaper.


@attrs.frozen
class AttributeNoise(NoiseModel):
    """Each coordinate, with probability ``rate``, shows its value in a second, unrelated example.

    Every marginal stays as it was. On the uniform Boolean cube, each bit flips at ``rate / 2``.
    """

    rate: float = rate_field()

    def corrupt(self, x: Floats, y: Ints, world: World, *, rng: Seed) -> tuple[Floats, Ints]:
        rng = np.random.default_rng(rng)
        return np.where(rng.random(x.shape) < self.rate, world.inputs.sample(len(x), rng=rng), x), y

    def cells(self, world: World, partition: Partition, *, tolerance: float | None) -> Answer:
        if _is_summable(partition.shape):
            return self._summed_cells(world, partition, tolerance)

        def tally(nodes: Nodes) -> Moments:
            x, y = self._observe(world, partition.focus, nodes.points)
            return Moments.of_events(partition.count(x, y, nodes.weights, world.classes))

        return _randomness(world, partition.focus).integrate(tally, tolerance)

    def expect(self, world: World, term: Term, *, tolerance: float | None, delta: float) -> Answer:
        if not term.focus:
            return world.expect(term, tolerance=tolerance, delta=delta)
        if (support := world.inputs.support) is not None:
            values = [np.unique(support.points[:, coordinate]) for coordinate in term.focus]
            if _is_summable(tuple(map(len, values))):
                return self._sum_over_grid(world, term, values)
        return _randomness(world, term.focus).expect(
            lambda u: term(*self._observe(world, term.focus, u)),
            bounds=term.bounds,
            tolerance=tolerance,
            delta=delta,
        )

    def _summed_cells(self, world: World, partition: Partition, tolerance: float | None) -> Answer:
        """Given which coordinates were replaced, they are independent of the rest and the label."""
        clean = world.inputs.label_cells(
            world.target, partition, tolerance=tolerance and tolerance / 4
        )
        axes = range(len(partition.focus))
        masks = list(itertools.product([False, True], repeat=len(axes)))
        return weighted_sum(
            (_decoupled(clean, tuple(itertools.compress(axes, mask))) for mask in masks),
            (self.rate ** sum(mask) * (1 - self.rate) ** mask.count(False) for mask in masks),
        )

    def _sum_over_grid(self, world: World, term: Term, values: list[Floats]) -> Answer:
        law = self._summed_cells(world, Partition(term.focus, [row[1:] for row in values]), None)
        grids = np.meshgrid(*values, np.arange(world.classes), indexing="ij")
        *columns, y = (grid.ravel() for grid in grids)
        x, weights = np.column_stack(columns), law.value.ravel()
        seen = weights > 0
        mean = np.tensordot(weights[seen], term(x[seen], y[seen]), 1)
        return Answer(mean, law.tolerance * np.abs(term.bounds).max())

    def _observe(self, world: World, focus: Focus, u: Floats) -> tuple[Floats, Ints]:
        """The observed fragments that points of `_randomness` stand for."""
        width = world.inputs.unit_dimension
        own, other, coins = np.split(u, [width, 2 * width], axis=1)
        x, donor = world.inputs.from_unit_cube(own), world.inputs.from_unit_cube(other)
        return np.where(coins < self.rate, donor[:, focus], x[:, focus]), world.labels(x)


def _is_summable(shape: tuple[int, ...]) -> bool:
    return math.prod(shape) << len(shape) <= _MAX_SUMMED_CELLS


def _decoupled(table: Answer, axes: tuple[int, ...]) -> Answer:
    """The product of the table's marginal on these axes and its marginal on the others."""
    if not axes:
        return table
    others = tuple(axis for axis in range(table.value.ndim) if axis not in axes)
    first, second = (table.value.sum(axis=summed, keepdims=True) for summed in (others, axes))
    # Each marginal adds up as many entries as the other has.
    growth = second.size * second.max() + first.size * (first.max() + second.size * table.tolerance)
    return attrs.evolve(table, value=first * second, tolerance=table.tolerance * growth)


def _randomness(world: World, focus: Focus) -> Box:
    return _unit_cube(2 * world.inputs.unit_dimension + len(focus))


@functools.lru_cache(maxsize=2)
def _unit_cube(dimension: int) -> Box:
    """Cached, since a distribution keeps its integration points."""
    return Box(np.zeros(dimension), np.ones(dimension))
