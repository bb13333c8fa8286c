"""The law of one coordinate and the label, on cells fine enough to tell two worlds apart."""

import attrs
import numpy as np

from oracles.arrays import Bools, Floats
from oracles.distributions import Box, Distribution, Mixture, Segment
from oracles.interface import Partition
from oracles.world import World

CELLS = 64
"""To start with, for each continuous part of a distribution."""
MAX_REFINED_CELLS = 4096
RELATIVE_ERROR = 1e-4
"""Aimed for in the squared Hellinger distance, the measure that coarse cells lose most of."""
_CLOSED_FORM = 1e-6  # Splitting cells of a larger tolerance would only resolve integration error.
_NEGLIGIBLE = 1e-14
_QUARTERS = np.array([0.25, 0.5, 0.75])


@attrs.frozen(eq=False)
class Laws:
    """``tables[world, cell, label]`` is a probability, within ``tolerance``."""

    partition: Partition
    tables: Floats
    tolerance: float

    @classmethod
    def on(cls, partition: Partition, first: World, second: World) -> "Laws":
        answers = [w.inputs.label_cells(w.target, partition) for w in (first, second)]
        tables = np.array([answer.value for answer in answers])
        return cls(partition, tables, max(answer.tolerance for answer in answers))

    @property
    def variation(self) -> Floats:
        """Each cell's part of the total variation distance."""
        return np.asarray(np.abs(self.tables[0] - self.tables[1]).sum(axis=1) / 2)

    @property
    def hellinger(self) -> Floats:
        """Each cell's part of the squared Hellinger distance."""
        roots = np.sqrt(self.tables)
        return np.asarray(np.square(roots[0] - roots[1]).sum(axis=1) / 2)


def observation_laws(first: World, second: World, coordinate: int) -> Laws:
    """Both worlds' laws, with cells split for as long as that shows more of their difference."""
    if first.inputs.dimension != second.inputs.dimension:
        raise ValueError(
            f"The worlds have {first.inputs.dimension} and {second.inputs.dimension} coordinates; "
            "only worlds of one dimension can be compared."
        )
    edges = _landmarks(first.inputs, coordinate)
    if second.inputs is not first.inputs:
        edges = np.append(edges, _landmarks(second.inputs, coordinate))
    laws = Laws.on(Partition((coordinate,), [np.unique(edges)]), first, second)
    if laws.tolerance > _CLOSED_FORM or (first.inputs.support and second.inputs.support):
        return laws
    unsettled = np.ones(laws.partition.size, dtype=np.bool_)
    while unsettled.any() and laws.partition.size + 3 * unsettled.sum() <= MAX_REFINED_CELLS:
        finer = Laws.on(_split(laws.partition, unsettled), first, second)
        laws, unsettled = finer, _still_gaining(laws, finer)
    return laws


def _landmarks(inputs: Distribution, coordinate: int) -> Floats:
    """Quantiles, and the values at which a coordinate's density is known to jump."""
    if np.isfinite(inputs.effective_size):  # A table's own rows are not the population's atoms.
        cells = int(np.clip(np.sqrt(inputs.effective_size) / 4, 2, CELLS))
        return inputs.quantile_edges(coordinate, cells)
    if isinstance(inputs, Mixture):
        return np.concatenate([_landmarks(part, coordinate) for part in inputs.components])
    if inputs.support is not None:
        return _isolating(inputs.support.points[:, coordinate])
    if isinstance(inputs, Box | Segment):
        ends = inputs.from_unit_cube(np.outer([0, 1], np.ones(inputs.unit_dimension)))
        low, high = ends[:, coordinate]
        return _isolating(ends[:, coordinate]) if low == high else np.linspace(low, high, 17)
    edges = inputs.quantile_edges(coordinate, CELLS)
    return edges if len(edges) else inputs.mean[[coordinate]]  # A constant has no quantiles.


def _isolating(atoms: Floats) -> Floats:
    return np.append(atoms, np.nextafter(atoms, np.inf))


def _split(partition: Partition, chosen: Bools) -> Partition:
    [edges] = partition.edges
    reach = (edges[-1] - edges[0]) / 2  # How far to look into the two unbounded cells.
    ends = np.concatenate([[edges[0] - reach], edges, [edges[-1] + reach]])
    cuts = ends[:-1][chosen, None] + np.diff(ends)[chosen, None] * _QUARTERS
    return Partition(partition.focus, [np.union1d(edges, cuts)])


def _still_gaining(coarse: Laws, fine: Laws) -> Bools:
    parents = fine.partition.parents(coarse.partition)
    gain = np.bincount(parents, fine.hellinger) - coarse.hellinger
    enough = max(RELATIVE_ERROR * fine.hellinger.sum(), _NEGLIGIBLE)
    # A sliver on which the worlds differ looks small until its cell is about as narrow as it is.
    hides_sliver = (gain > coarse.hellinger / 4)[parents] & (fine.variation > enough)
    return np.asarray((gain > max(enough / 16, _NEGLIGIBLE))[parents] | hides_sliver)
