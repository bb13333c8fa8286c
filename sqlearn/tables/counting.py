"""Counting labelled rows into cells, file by file, here or on a Dask cluster."""

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.analysis.features import Feature
from sqlearn.analysis.labels import Labels, find_labels
from sqlearn.analysis.names import listed, value_key
from sqlearn.analysis.tally import CountingPlan, Tally
from sqlearn.cluster import connect
from sqlearn.tables.files import open_table
from sqlearn.tables.histograms import count_lone_values, several_values
from sqlearn.tables.parquet_table import MAX_GROUPS, ParquetTable
from sqlearn.tables.progress import progress
from sqlearn.tables.table import Batch, Table

_PROBED_ROWS = 2**12  # The start of a piece chooses how it is counted; every way gives the same.


def read_labels(tables: Sequence[Table], label: str, positive: str | None) -> Labels:
    """Read only as far as the second class. Counting refuses a third, wherever it is."""
    found: list[tuple[str, int]] = []
    for counted in (part for table in tables for part in table.value_counts(label)):
        if len(counted) >= MAX_GROUPS:
            raise ValueError(
                f"The column {label!r} has at least {MAX_GROUPS:,} different values, and a label "
                "needs two classes. Check --label."
            )
        found += counted
        if len({value_key(value) for value, _ in found} - {None}) > 1:
            break
    try:
        return find_labels([v for v, _ in found], [n for _, n in found], positive=positive)
    except ValueError as error:
        raise ValueError(f"{tables[0].path}, column {label!r}: {error}") from None


def columns_to_read(
    table: Table, features: Sequence[Feature], also: Sequence[str] = ()
) -> tuple[list[str], list[str]]:
    """What to ask of ``table.batches``: the numbers and the texts that it has of these features."""
    here = [feature for feature in features if table.has(feature.name)]
    return [f.name for f in here if not f.levels], [*(f.name for f in here if f.levels), *also]


def coded_rows(batch: Batch, features: Sequence[Feature]) -> Floats:
    """One column for each feature; all NaN for a feature that the batch lacks."""
    x = np.full((batch.rows, len(features)), np.nan, order="F")
    for column, feature in zip(x.T, features, strict=True):
        if feature.name in batch.texts:
            column[:] = batch.coded(feature.name, feature.code)
        elif feature.name in batch.numbers:
            column[:] = feature.code(batch.numbers[feature.name])
    return x


@attrs.frozen(eq=False)
class Counter:
    """All that a worker needs to count a file. The cells are shared, so the counts add."""

    plan: CountingPlan
    label: str
    labels: Labels

    def count_file(self, path: Path) -> Tally:
        table = open_table(path, [self.label, *(feature.name for feature in self.plan.features)])
        return self.total(tally for tally, _ in self.pieces(table))

    def total(self, tallies: Iterable[Tally]) -> Tally:
        nothing = self.plan.count(np.empty((0, len(self.plan.features))), np.empty(0))
        return functools.reduce(operator.add, tallies, nothing)

    def pieces(self, table: Table) -> Iterator[tuple[Tally, float]]:
        """The counts of each part of a table, with the share of it that is then done."""
        numbers, texts = columns_to_read(table, self.plan.features, [self.label])
        if isinstance(table, ParquetTable) and all(map(table.stores_numbers, numbers)):
            yield from self._parquet_pieces(table, numbers, texts)
        else:
            yield from ((self._count(batch), batch.done) for batch in table.batches(numbers, texts))

    def _parquet_pieces(
        self, table: ParquetTable, numbers: list[str], texts: list[str]
    ) -> Iterator[tuple[Tally, float]]:
        """DuckDB counts the rows that show one value; only the others reach Python."""
        count = functools.partial(count_lone_values, table, self.plan, self.label, self.labels)
        several = several_values(table, self.plan.features)
        all_lone = True  # The quicker query, until a piece shows that it does not do.
        for rows in table.pieces():
            share, tally = table.share(several, rows[:_PROBED_ROWS]), None
            if all_lone and share == 0:
                if (tally := count(rows, None)) is not None:
                    yield tally, rows.stop / table.rows
                    continue
                all_lone = False
            if share < 0.5 and (tally := count(rows, several)) is not None:
                yield tally, rows.start / table.rows
            # If DuckDB met a bad value, every row is read, so that the message can name the row.
            for batch in table.batches(numbers, texts, rows, "true" if tally is None else several):
                yield self._count(batch), batch.done

    def _count(self, batch: Batch) -> Tally:
        y = batch.coded(self.label, self.labels.code)
        return self.plan.count(coded_rows(batch, self.plan.features), y)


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
    with progress("Counting", paths) as report:
        for path, tally, done in parts:
            total += tally
            report(path, done)
    if not total.rows:
        raise ValueError(f"No row has both a label and a value for one of {listed(names)}.")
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
