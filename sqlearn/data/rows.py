"""Labelled sources as the rows behind an oracle, read here or on a Dask cluster."""

import copy
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.backends.batches import Counted, Rows, added
from oracles.backends.blocks import Block, shared_columns
from oracles.interface import Focus, Partition, View
from sqlearn.cluster import spread
from sqlearn.data.choice import Roles, read_features
from sqlearn.data.codes import gap_words
from sqlearn.data.dataset import Dataset
from sqlearn.data.features import Feature
from sqlearn.data.frequencies import frequencies
from sqlearn.data.labels import Label
from sqlearn.data.names import listed
from sqlearn.data.notes import Diagnostic, rows_left_out
from sqlearn.data.screening import gap_word_notes
from sqlearn.data.source import Chunk, DataSource, read_all
from sqlearn.data.tally import CodedChunk, Tally
from sqlearn.progress import progress

KEPT_VALUES = 2**24
"""Up to this many, the rows of files are kept for later passes."""
_FIRST_PASS, _LATER_PASS = "Counting", "Reading"


@attrs.frozen
class Coder:
    """All that a worker needs to read a source as numbers."""

    features: Sequence[Feature]
    classes: Sequence[Label]
    roles: Roles

    def chunks(self, sources: Sequence[DataSource], task: str | None) -> Iterator[CodedChunk]:
        """One pass over the sources. Progress shows under the name of the ``task``, if any."""
        names, texts = [f.name for f in self.features], {f.name for f in self.features if f.levels}
        read = functools.partial(read_features, names, texts, self.roles, sparse=True)
        return map(self._code, read_all(sources, read, task))

    def total(self, work: Callable[[CodedChunk], list[Any]], source: DataSource) -> list[Any]:
        return added(map(work, self.chunks([source], None)))

    def _code(self, chunk: Chunk) -> CodedChunk:
        label, weights = str(self.roles.label), None
        y: Any = chunk.class_codes(label, self.classes)
        if self.roles.frequency:
            weights = frequencies(chunk, self.roles.frequency, label)
            y[weights == 0] = -1
        counted = y >= 0 if y.min(initial=0) < 0 else None
        words = frozenset(
            (name, word)
            for name, texts in chunk.texts.items()
            if name != label
            for word in gap_words(texts.only(counted).cells)
        )
        columns = [chunk.coded(feature, counted) for feature in self.features]
        return CodedChunk(columns, y, len(self.classes), weights, words, chunk.done)


class SourceRows(Rows):
    """The labelled rows of a dataset. Making it takes one pass, which finds the `views`.

    That pass also counts each feature at its ``edges``. Cells that these refine cost nothing
    more; any other round is a pass.
    """

    def __init__(
        self,
        dataset: Dataset,
        features: Sequence[Feature],
        classes: Sequence[Label],
        edges: Sequence[Floats],
    ) -> None:
        self._dataset, self._edges = dataset, edges
        self._kept: list[Block] = []
        self._coder = Coder(features, classes, dataset.roles)
        names = [feature.name for feature in features]
        for source in dataset.rows:
            if not any(map(source.has, names)):
                raise ValueError(
                    f"{source.path} shows none of the features {listed(names)}; its columns are "
                    f"{listed(source.names)}. Name them as the reference does, or leave the file "
                    "out."
                )
        found = self._pass(functools.partial(_tally, edges), _FIRST_PASS)
        if not (found and found[0].rows):
            raise ValueError(
                f"No labelled row shows any feature ({listed(names)}), so there is nothing to fit."
            )
        self.tally: Tally = found[0]
        for i, feature in enumerate(features):
            if not feature.levels:
                feature.refuse_codes(self.tally.ends[i], "the data")
        self.size, self.classes = round(self.tally.rows + self.tally.blank), len(classes)
        self._overlaps: dict[tuple[Focus, ...], Floats] = {}

    def views(self) -> list[View]:
        """Sets of three or more features are not all listed. Where they differ, each feature is a
        view instead."""
        tally = self.tally
        features = tuple(np.flatnonzero(shown := tally.together.diagonal()).tolist())
        if np.allclose(shown[list(features)], tally.rows, rtol=1e-12):
            return [View(features)]
        if tally.wide_views:
            return [View(focus) for focus in (*zip(features), *sorted(tally.wide_views))]
        pairs = np.argwhere(np.triu(tally.together, 1)).tolist()
        return [
            View(focus) for focus in (*((i,) for i in features if tally.alone[i].any()), *pairs)
        ]

    def notes(self) -> Iterator[Diagnostic]:
        yield from gap_word_notes(self.tally.gap_words)
        yield from rows_left_out(self.tally.unlabelled, "label")
        yield from rows_left_out(self.tally.blank, "value for any feature")

    def count(self, partitions: Sequence[Partition], *, alone: bool = False) -> list[Counted]:
        """From the first pass's tables where their cells add up to these, else by another."""
        tables = self.tally.alone if alone else self.tally.tables
        ready = {}
        for partition in partitions:
            fine = Partition(partition.focus[:1], [self._edges[partition.focus[0]]])
            if fine == partition or fine.refines(partition):
                ready[partition] = Counted(fine.merge(tables[fine.focus[0]], partition))
        if others := [partition for partition in partitions if partition not in ready]:
            ready.update(zip(others, super().count(others, alone=alone), strict=True))
        return [ready[partition] for partition in partitions]

    def overlap(self, foci: Sequence[Focus]) -> Floats:
        if all(len(focus) < 2 for focus in foci):
            shown = np.append(self.tally.together.diagonal(), self.size)  # All rows show ().
            both = np.vstack([np.column_stack([self.tally.together, shown[:-1]]), shown])
            places = [focus[0] if focus else -1 for focus in foci]
            return both[np.ix_(places, places)]
        if (key := tuple(foci)) not in self._overlaps:
            [self._overlaps[key]] = self.total(
                lambda block: [shared_columns(block.visible, key, block.weights)], key
            )
        return self._overlaps[key]

    def blocks(self, foci: Sequence[Focus]) -> Iterator[Block]:
        return iter(self._kept or (chunk.block for chunk in self._read(_LATER_PASS)))

    def total(self, summarise: Callable[[Block], list[Any]], foci: Sequence[Focus]) -> list[Any]:
        if self._kept:
            return super().total(summarise, foci)
        return self._pass(lambda chunk: summarise(chunk.block), _LATER_PASS)

    def _pass(self, work: Callable[[CodedChunk], list[Any]], task: str) -> list[Any]:
        if (scheduler := self._dataset.scheduler) is None:
            return added(map(work, self._read(task)))
        each = functools.partial(self._coder.total, work)
        return added(filter(None, _on_cluster(each, self._dataset.rows, scheduler, task)))

    def _read(self, task: str) -> Iterator[CodedChunk]:
        """The rows are kept, unless they are on course to outgrow the room. Fragments seldom
        need a second pass, so the first keeps none."""
        kept, values, sources = list[Block](), 0, self._dataset.rows
        room = KEPT_VALUES if sources[0].path else math.inf
        for chunk in self._coder.chunks(sources, task):
            values += len(chunk.y) * len(chunk.columns)
            if values > room * chunk.done or (task == _FIRST_PASS and chunk.is_fragments):
                kept, room = [], 0
            else:
                kept.append(chunk.block)
            yield chunk
        self._kept = kept


def _tally(edges: Sequence[Floats], chunk: CodedChunk) -> list[Tally]:
    return [Tally.of(edges, chunk)]


def _on_cluster(
    work: Callable[[DataSource], list[Any]],
    sources: Sequence[DataSource],
    scheduler: str,
    task: str,
) -> Iterator[list[Any]]:
    """One task for each file. Dask repeats the tasks of a lost worker, and each is added once."""
    paths, files = [source.path for source in sources if source.path], map(copy.copy, sources)
    tasks = dict(enumerate(files))
    for number, path in enumerate(paths):
        tasks[number].path = path.absolute()
    advice = "Check that each worker has this sqlearn and 1 GB of memory for each thread."
    with progress(task) as show:
        try:
            for done, (number, result) in enumerate(spread(work, tasks, 1, scheduler), start=1):
                if result is None:
                    raise ValueError(f"The cluster could not count {paths[number]}. {advice}")
                yield result
                show(done, len(paths))
        except ImportError as error:
            raise ValueError(f"The cluster could not count ({error}). {advice}") from None
