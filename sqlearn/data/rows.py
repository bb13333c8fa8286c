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
from sqlearn.data.codes import gap_words
from sqlearn.data.dataset import Dataset
from sqlearn.data.features import Feature
from sqlearn.data.frequencies import frequencies
from sqlearn.data.labels import Label
from sqlearn.data.names import listed
from sqlearn.data.notes import Diagnostic
from sqlearn.data.screening import gap_word_notes
from sqlearn.data.source import Chunk, DataSource, read_all
from sqlearn.data.tally import CodedChunk, Tally
from sqlearn.progress import file_progress

KEPT_VALUES = 2**22
"""Up to this many, the rows of files are kept for later passes."""
REREAD_VALUES = 2**24
"""The same once a second pass is asked for, since several more then follow."""


def columns_to_read(source: DataSource, features: Sequence[Feature]) -> tuple[list[str], list[str]]:
    """What to ask of ``source.chunks``: the numbers and the texts that it has of these features."""
    here = [feature for feature in features if source.has(feature.name)]
    return [f.name for f in here if not f.levels], [f.name for f in here if f.levels]


@attrs.frozen
class Coder:
    """All that a worker needs to read a source as numbers."""

    features: Sequence[Feature]
    label: str
    classes: Sequence[Label]
    frequency: str | None

    def read(self, source: DataSource, sparse: bool) -> Iterator[Chunk]:
        numbers, texts = columns_to_read(source, self.features)
        numbers += [self.frequency] if self.frequency else []
        return source.chunks(numbers, texts, self.label, sparse=sparse and not self.frequency)

    def code(self, chunk: Chunk) -> CodedChunk:
        y: Any = chunk.class_codes(self.label, self.classes)
        weights = None
        if self.frequency:
            weights = frequencies(chunk, self.frequency, self.label, whole=bool(chunk.place))
            y[weights == 0] = -1
        counted = y >= 0 if y.min(initial=0) < 0 else None
        words = frozenset(
            (name, word)
            for name, texts in chunk.texts.items()
            if name != self.label
            for word in gap_words(texts.only(counted).cells)
        )
        columns = [chunk.coded(feature, counted) for feature in self.features]
        return CodedChunk(columns, y, len(self.classes), weights, words)

    def total(
        self, work: Callable[[CodedChunk], list[Any]], sparse: bool, source: DataSource
    ) -> list[Any]:
        return added(work(self.code(chunk)) for chunk in self.read(source, sparse))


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
        self._chunks: list[CodedChunk] = []
        self._kept: list[Block] = []
        self._room = KEPT_VALUES if any(source.path for source in dataset.rows) else math.inf
        self._coder = Coder(features, str(dataset.roles.label), classes, dataset.roles.frequency)
        names = [feature.name for feature in features]
        for source in dataset.rows:
            if not any(map(source.has, names)):
                raise ValueError(
                    f"{source.path} shows none of the features {listed(names)}; its columns are "
                    f"{listed(source.names)}. Name them as the reference does, or leave the file "
                    "out."
                )
        count = functools.partial(_tally, edges)
        local = self._keeping(count) if dataset.scheduler is None else count
        found = self._pass(local, "Counting", sparse=True)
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

    def _keeping(
        self, work: Callable[[CodedChunk], list[Any]]
    ) -> Callable[[CodedChunk], list[Any]]:
        """The same work, which also keeps the chunks unless they outgrow the room."""

        def keeping(chunk: CodedChunk) -> list[Any]:
            self._room -= len(chunk.y) * len(chunk.columns)
            self._chunks = [*self._chunks, chunk] if self._room >= 0 else []
            return work(chunk)

        return keeping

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
        tally = self.tally
        yield from gap_word_notes(tally.gap_words)
        for count, lack in ((tally.unlabelled, "label"), (tally.blank, "value for any feature")):
            if count:
                rows = "1 row was" if count == 1 else f"{count:,.0f} rows were"
                yield Diagnostic("left out", (), f"{rows} left out for having no {lack}.")

    def count(self, partitions: Sequence[Partition]) -> list[Counted]:
        return self._merged(self.tally.tables, partitions, super().count)

    def count_alone(self, partitions: Sequence[Partition]) -> list[Counted]:
        return self._merged(self.tally.alone, partitions, super().count_alone)

    def _merged(
        self,
        tables: Sequence[Floats],
        partitions: Sequence[Partition],
        count: Callable[[Sequence[Partition]], list[Counted]],
    ) -> list[Counted]:
        """From the first pass's ``tables`` where their cells add up to these, else by ``count``."""
        ready = {}
        for partition in partitions:
            fine = Partition(partition.focus[:1], [self._edges[partition.focus[0]]])
            if fine == partition or fine.refines(partition):
                ready[partition] = Counted(fine.merge(tables[fine.focus[0]], partition))
        if others := [partition for partition in partitions if partition not in ready]:
            ready.update(zip(others, count(others), strict=True))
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
        for source in self._dataset.rows:
            for chunk in self._coder.read(source, sparse=False):
                yield self._coder.code(chunk).block()

    def total(self, summarise: Callable[[Block], list[Any]], foci: Sequence[Focus]) -> list[Any]:
        while self._chunks:
            self._kept.append(self._chunks.pop(0).block())
        small = self.size * len(self._edges) <= REREAD_VALUES
        if small and not self._kept and self._dataset.scheduler is None:
            read = functools.partial(self._coder.read, sparse=False)
            chunks = read_all(self._dataset.rows, read, "Reading")
            self._kept = [self._coder.code(chunk).block() for chunk in chunks]
        if self._kept:
            return added(map(summarise, self._kept))
        return self._pass(lambda chunk: summarise(chunk.block()), "Reading", sparse=False)

    def _pass(self, work: Callable[[CodedChunk], list[Any]], task: str, sparse: bool) -> list[Any]:
        coder, sources, scheduler = self._coder, self._dataset.rows, self._dataset.scheduler
        if scheduler is not None:
            each = functools.partial(coder.total, work, sparse)
            return added(filter(None, _on_cluster(each, sources, scheduler, task)))
        chunks = read_all(sources, functools.partial(coder.read, sparse=sparse), task)
        return added(work(coder.code(chunk)) for chunk in chunks)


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
    with file_progress(task, paths) as report:
        try:
            for number, result in spread(work, tasks, 1, scheduler):
                if result is None:
                    raise ValueError(f"The cluster could not count {paths[number]}. {advice}")
                yield result
                report(paths[number], 1.0)
        except ImportError as error:
            raise ValueError(f"The cluster could not count ({error}). {advice}") from None
