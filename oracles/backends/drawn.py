"""Simulated examples: rows where a function needs them, and multinomial counts for cells."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from oracles.arrays import Bools, Floats, Ints
from oracles.backends.batches import Batch, Counted, Rows
from oracles.backends.blocks import Block, shared_columns
from oracles.backends.simulation import Simulation
from oracles.interface import Focus, Partition
from oracles.interface.inputs.nodes import BLOCK_ROWS, Nodes
from oracles.world import World

_MAX_BLOCK_VALUES = 2**22
_KEPT_VALUES = 2**24
_INTEGRATION_ERROR = 0.2  # Aimed for, in units of the sampling error 1 / sqrt(rows).


class DrawnRows(Rows):
    """Rows drawn block by block from seeds, so that they take no memory and can be read again."""

    def __init__(self, truth: Simulation, size: int, rng: np.random.Generator) -> None:
        self._world, self._model, self._views = truth.world, truth.model, truth.views
        self.size, self.classes, self._passes = size, truth.world.classes, 0
        self._kept: list[Block] = []
        self._seed = int(rng.integers(2**63))
        # Grouping 1-RFA examples by their coordinate lets a round skip those it does not need.
        groups = truth.views.dimension if truth.views.visible == 1 else 1
        self._groups = rng.multinomial(size, np.full(groups, 1 / groups))

    def overlap(self, foci: Sequence[Focus]) -> Floats:
        if self._views.visible == self._views.dimension:
            return np.full((len(foci), len(foci)), float(self.size))
        if self._views.visible == 1:
            return _overlap(foci, {(c,): rows for c, rows in enumerate(self._groups.tolist())})
        return np.asarray(sum(shared_columns(visible, foci) for visible, _ in self._parts(foci)))

    def blocks(self, foci: Sequence[Focus]) -> Iterator[Block]:
        self._passes += 1
        # A family reads them in every round, so a modest batch is kept once it is read again.
        if self._passes == 2 and self.size * self._views.dimension <= _KEPT_VALUES:
            self._kept = list(self._drawn([()]))
        return iter(self._kept) if self._kept else self._drawn(foci)

    def _drawn(self, foci: Sequence[Focus]) -> Iterator[Block]:
        for visible, rng in self._parts(foci):
            world, columns = self._world, None
            if self._views.visible == 1 and self._model.transition is not None:
                # Only the coordinate shown and the label matter, however many others there are.
                world, columns = world.reduced((int(visible[:, 0].argmax()),))
            x, y = self._model.corrupt(*world.sample(visible.shape[1], rng=rng), world, rng=rng)
            shown = x if columns is None else np.broadcast_to(x[:, columns], visible.T.shape)
            yield Block(shown, y, visible)

    def _parts(self, foci: Sequence[Focus]) -> Iterator[tuple[Bools, np.random.Generator]]:
        dimension, shown = self._views.dimension, self._views.visible
        step = min(BLOCK_ROWS, _MAX_BLOCK_VALUES // dimension)
        for group, count in enumerate(self._groups):
            if shown == 1 and (group,) not in foci and () not in foci:
                continue
            for start in range(0, count, step):
                rng = np.random.default_rng([self._seed, group, start])
                first = (
                    np.arange(dimension) == group if shown == 1 else np.arange(dimension) < shown
                )
                visible = np.broadcast_to(first[:, None], (dimension, min(step, count - start)))
                yield rng.permuted(visible, axis=0) if 1 < shown < dimension else visible, rng


class DrawnAtoms(Batch):
    """Whole examples from a finite support, known by how often each (point, label) came up."""

    def __init__(
        self, world: World, support: Nodes, transition: Floats, size: int, rng: np.random.Generator
    ) -> None:
        self.size, self.classes, self._points = size, world.classes, support.points
        law = support.weights[:, None] * transition[world.labels(support.points)]
        self._counts = rng.multinomial(size, law.ravel() / law.sum()).astype(np.float64)

    def overlap(self, foci: Sequence[Focus]) -> Floats:
        return np.full((len(foci), len(foci)), float(self.size))

    def count(self, partitions: Sequence[Partition], *, alone: bool = False) -> list[Counted]:
        if alone and self._points.shape[1] > 1:
            return self.no_counts(partitions)
        labels = np.tile(np.arange(self.classes), len(self._points))
        columns = (np.repeat(self._points[:, p.focus], self.classes, axis=0) for p in partitions)
        return [
            Counted(partition.count(x, labels, self._counts, self.classes))
            for partition, x in zip(partitions, columns, strict=True)
        ]


class DrawnCounts(Batch):
    """Examples known only by their counts, each allotted to one focus.

    Asking for finer cells splits the counts by further multinomial draws, so all answers
    together have the distribution that rows would give.
    """

    def __init__(
        self, truth: Simulation, shares: dict[Focus, float], size: int, rng: np.random.Generator
    ) -> None:
        self.size, self.classes, self._truth, self._rng = size, truth.world.classes, truth, rng
        sizes = rng.multinomial(size, [*shares.values(), max(1 - sum(shares.values()), 0)])
        self._sizes = dict(zip(shares, sizes[:-1].tolist(), strict=True))
        self._drawn: dict[Focus, tuple[Partition, Counted]] = {}

    def overlap(self, foci: Sequence[Focus]) -> Floats:
        return _overlap(foci, self._sizes)

    def count(self, partitions: Sequence[Partition], *, alone: bool = False) -> list[Counted]:
        totals = self.no_counts(partitions)
        if alone and self._truth.views.visible > 1:
            return totals
        foci = [set(partition.focus) for partition in partitions]
        for focus, shown in zip(self._sizes, map(set, self._sizes), strict=True):
            if served := [index for index, wanted in enumerate(foci) if wanted <= shown]:
                fine, counted = self._refine(focus, [partitions[index] for index in served])
                for index in served:
                    merged = fine.merge(counted.counts, partitions[index])
                    bias = counted.bias * np.bincount(fine.parents(partitions[index])).max()
                    totals[index] += Counted(merged, bias, counted.precision)
        return totals

    def _refine(self, focus: Focus, wanted: Sequence[Partition]) -> tuple[Partition, Counted]:
        size, known = self._sizes[focus], self._drawn.get(focus)
        fine = (known[0] if known else Partition(focus, [[]] * len(focus))).refined(wanted)
        if known and fine == known[0]:
            return known
        aim = _INTEGRATION_ERROR / math.sqrt(size + 1)
        law = self._truth.model.cells(self._truth.world, fine, tolerance=aim)
        if known is None:
            chances, bias = law.value.ravel() + 1e-300, 0.0
            counts = self._rng.multinomial(size, chances / chances.sum()).astype(np.float64)
        else:
            coarse, earlier = known
            totals, bias = earlier.counts.ravel().astype(np.int64), earlier.bias
            parents = (
                self.classes * fine.parents(coarse)[:, None] + np.arange(self.classes)
            ).ravel()
            counts = _split(totals, parents, law.value.ravel(), self._rng)
        counts = counts.reshape(*fine.shape, -1)
        self._drawn[focus] = fine, Counted(counts, bias + law.tolerance, law.effective_size)
        return self._drawn[focus]


def _overlap(foci: Sequence[Focus], sizes: dict[Focus, int]) -> Floats:
    """`Batch.overlap`, where so many examples show each set of coordinates."""
    sets = list(map(set, sizes))
    shows = np.array([[own.issuperset(focus) for own in sets] for focus in foci], dtype=float)
    return np.asarray((shows * list(sizes.values())) @ shows.T)


def _split(counts: Ints, parents: Ints, probabilities: Floats, rng: np.random.Generator) -> Floats:
    """Share each parent's count among its children, in proportion to their probabilities."""
    order, children = np.argsort(parents, kind="stable"), np.bincount(parents)
    # Children fill each row from the right, as the last column takes what rounding leaves.
    columns = np.arange(len(parents)) - np.repeat(np.cumsum(children), children)
    # Families of like size share a table, so that one large family does not widen every row.
    classes, drawn = np.frexp(children)[1] // 4, np.empty(len(parents))
    for size_class in np.unique(classes):
        chosen = classes == size_class
        members = chosen[parents[order]]
        places = (np.cumsum(chosen) - 1)[parents[order[members]]], columns[members]
        table = np.zeros((chosen.sum(), children[chosen].max()))
        table[places] = probabilities[order[members]] + 1e-300
        table /= table.sum(axis=1, keepdims=True)
        drawn[order[members]] = rng.multinomial(counts[chosen], table)[places]
    return drawn
