"""Counting labelled rows into cells, file by file, here or on a Dask cluster."""

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import attrs
import numpy as np

from sqlearn.cluster import connect
from sqlearn.data.codes import NO_CODES, Declarations, gap_words
from sqlearn.data.features import Feature
from sqlearn.data.files.paths import open_table
from sqlearn.data.files.table import Table
from sqlearn.data.labels import Labels, find_labels
from sqlearn.data.names import listed, value_key
from sqlearn.data.source import Batch
from sqlearn.data.tally import CountingPlan, Shown, Tally
from sqlearn.data.weights import frequencies
from sqlearn.progress import file_progress

MAX_LABEL_SPELLINGS = 1_000


def read_labels(tables: Sequence[Table], label: str, positive: str | None) -> Labels:
    """Read only as far as the second class. Counting refuses a third, wherever it is."""
    found: list[tuple[str, int]] = []
    for counted in (part for table in tables for part in table.value_counts(label)):
        if len(counted) >= MAX_LABEL_SPELLINGS:
            raise ValueError(
                f"The column {label!r} has at least {MAX_LABEL_SPELLINGS:,} different values, "
                "and a label needs two classes. Check --label."
            )
        found += counted
        if len({value_key(value) for value, _ in found} - {None}) > 1:
            break
    try:
        return find_labels([v for v, _ in found], [n for _, n in found], positive=positive)
    except ValueError as error:
        raise ValueError(f"{tables[0].path}, column {label!r}: {error}") from None


def columns_to_read(table: Table, features: Sequence[Feature]) -> tuple[list[str], list[str]]:
    """What to ask of ``table.batches``: the numbers and the texts that it has of these features."""
    here = [feature for feature in features if table.has(feature.name)]
    return [f.name for f in here if not f.levels], [f.name for f in here if f.levels]


@attrs.frozen(eq=False)
class Counter:
    """All that a worker needs to count a file. The cells are shared, so the counts add."""

    plan: CountingPlan
    label: str
    labels: Labels
    codes: Declarations = NO_CODES
    frequency: str | None = None

    def count_file(self, path: Path) -> Tally:
        table = open_table(
            path, [self.label, *(feature.name for feature in self.plan.features)], self.codes
        )
        return self.total(tally for tally, _ in self.pieces(table))

    def total(self, tallies: Iterable[Tally]) -> Tally:
        nothing = self.plan.count(np.empty((0, len(self.plan.features))), np.empty(0))
        return functools.reduce(operator.add, tallies, nothing)

    def pieces(self, table: Table) -> Iterator[tuple[Tally, float]]:
        """The counts of each part of a table, with the share of it that is then done."""
        numbers, texts = columns_to_read(table, self.plan.features)
        numbers += [self.frequency] if self.frequency else []
        for batch in table.batches(numbers, texts, self.label, sparse=True):
            yield self._count(batch), batch.done

    def _count(self, batch: Batch) -> Tally:
        """Rows that are not counted are not coded either, so a stray value there does no harm."""
        y = batch.coded(batch.texts[self.label], self.labels.code)
        weights = frequencies(batch, self.frequency, self.label) if self.frequency else None
        if weights is not None:
            y[weights == 0] = np.nan
        counted, columns, words = ~np.isnan(y), [], set[tuple[str, str]]()
        everywhere = counted.all()
        for feature in self.plan.features:
            if feature.name in batch.texts:
                texts = batch.texts[feature.name].only(counted)
                columns.append(Shown.of(batch.coded(texts, feature.code)))
                words.update((feature.name, word) for word in gap_words(texts.cells))
            else:
                shown = batch.shown.get(feature.name, Shown.of(np.empty(0)))
                rows, values = shown if everywhere else shown.where(counted[shown.rows])
                columns.append(Shown(rows, feature.code(values) if len(rows) else values))
        tally = self.plan.count_shown(columns, y, weights)
        return attrs.evolve(tally, gap_words=frozenset(words))


def count_tables(counter: Counter, tables: Sequence[Table], scheduler: str | None) -> Tally:
    names = [feature.name for feature in counter.plan.features]
    for table in tables:
        if not any(map(table.has, names)):
            raise ValueError(
                f"{table.path} shows none of the features {listed(names)}; its columns are "
                f"{listed(table.names)}. Name them as the reference does, or leave the file out."
            )
    paths = [table.path for table in tables]
    parts = _here(counter, tables) if scheduler is None else _on_cluster(counter, paths, scheduler)
    total = counter.total(())
    with file_progress("Counting", paths) as report:
        for path, tally, done in parts:
            total += tally
            report(path, done)
    if not total.rows:
        raise ValueError(f"No row has both a label and a value for one of {listed(names)}.")
    for feature, ends in zip(counter.plan.features, total.ends, strict=True):
        if not feature.levels:
            feature.refuse_codes(ends, "the data")
    return total


def _here(counter: Counter, tables: Sequence[Table]) -> Iterator[tuple[Path, Tally, float]]:
    for table in tables:
        for tally, done in counter.pieces(table):
            yield table.path, tally, done


def _on_cluster(
    counter: Counter, paths: Sequence[Path], scheduler: str
) -> Iterator[tuple[Path, Tally, float]]:
    """One task for each file. Dask repeats the tasks of a lost worker, and each is added once."""
    with connect(scheduler) as client:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker, as_completed

        absolute = [path.absolute() for path in paths]
        waiting = dict(
            zip(client.map(counter.count_file, absolute, pure=False), paths, strict=True)
        )
        for future in as_completed(list(waiting), loop=client.loop):
            path = waiting.pop(future)
            try:
                yield path, future.result(), 1.0
            except (KilledWorker, CancelledError, ImportError) as error:
                raise ValueError(
                    f"The cluster could not count {path} ({error}). Check that the scheduler is "
                    "up, and that each worker has this sqlearn and 1 GB of memory for each thread."
                ) from None
            future.release()
