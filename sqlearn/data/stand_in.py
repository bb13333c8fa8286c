"""The reference that a command works with: a file, or a stand-in made from the data."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from oracles.arrays import Bools, Ints
from oracles.distributions import Empirical
from sqlearn.cells.layout import MAX_WEIGHTS
from sqlearn.data.choice import (
    Roles,
    among,
    find_identifiers,
    left_out,
    left_out_identifiers,
    require_known,
    unshared,
    without,
)
from sqlearn.data.features import MOST_LEVELS, describe_features
from sqlearn.data.files.arrays import Columns, joined, read_columns
from sqlearn.data.files.table import Table
from sqlearn.data.names import listed
from sqlearn.data.reference import (
    MOST_NEARLY_COMPLETE,
    Reference,
    complete_rows,
    prepare_reference,
    show_most,
)
from sqlearn.data.source import Batch
from sqlearn.data.weights import frequencies
from sqlearn.fitting.findings import Diagnostic
from sqlearn.progress import file_progress

STAND_IN_CELLS = 10**7
"""Of more complete rows than this allows, a random sample stands in for the reference."""
VALUES_FOR_EDGES = 2**14


def read_reference(table: Table, data_names: Sequence[str], roles: Roles) -> Reference:
    """The features are the columns that the data and the reference both have."""
    require_known(roles.named, without([*data_names, *table.names], ()))
    offered, wanted = roles.candidates(table.names), roles.candidates(data_names)
    notes, names = unshared(wanted, offered), among(offered, wanted)
    _require_few(names)
    texts = table.text_columns(without(names, roles.categorical)) | {
        *among(names, roles.categorical)
    }
    weight = [roles.weight] if roles.weight else []
    columns = read_columns(table, [*without(names, texts), *weight], among(names, texts))
    filled = np.any([_shown(values) for values in columns.values()], axis=0)
    if not filled.all():  # Spreadsheets leave rows of bare separators.
        columns = {name: values[filled] for name, values in columns.items()}
    weights = columns.pop(roles.weight) if roles.weight else None
    identifiers = among(names, find_identifiers(columns, roles.wanted))
    features = {name: columns[name] for name in without(names, identifiers)}
    reference = prepare_reference(
        features, weights=weights, categorical=among(features, texts), codes=roles.codes
    )
    return reference.noting([*notes, *left_out_identifiers(identifiers)])


def complete_rows_of(tables: Sequence[Table], roles: Roles) -> Reference:
    """Let the rows that show every feature stand in for a reference."""
    names, texts, notes = _own_features(tables, roles)
    shown_so_far = np.zeros(len(names), dtype=bool)
    sample, nearly, total = _Sample(STAND_IN_CELLS // len(names)), _Sample(MOST_NEARLY_COMPLETE), 0
    for columns in _stream(tables, names, texts, roles, "Finding complete rows"):
        shown = np.array([_shown(columns[name]) for name in names])
        if (shown.any(axis=1) & ~shown_so_far).any():  # The rows kept so far lack this feature.
            shown_so_far |= shown.any(axis=1)
            sample, nearly = _Sample(sample.size), _Sample(nearly.size)
        sample.add(columns, np.asarray(shown[shown_so_far].all(axis=0)))
        nearly.add(columns, show_most(shown[shown_so_far]))
        total += int(shown.any(axis=0).sum())
    reference = complete_rows(
        sample.rows(),
        total_rows=total,
        nearly_complete=nearly.rows(),
        categorical=among(names, texts),
        codes=roles.codes,
    )
    return reference.noting(notes)


def marginals_of(tables: Sequence[Table], roles: Roles) -> Reference:
    """Each feature's own spread of values. Enough to choose cells, but not to fit."""
    names, texts, notes = _own_features(tables, roles)
    samples = {name: _Sample(VALUES_FOR_EDGES) for name in without(names, texts)}
    levels: dict[str, set[str]] = {name: set() for name in texts}
    for columns in _stream(tables, names, texts, roles, "Choosing bands"):
        for name, sample in samples.items():
            sample.add({name: columns[name]}, _shown(columns[name]))
        for name, seen in levels.items():
            if len(seen) <= 10 * MOST_LEVELS:  # Beyond that it will be refused anyway.
                seen.update(set(columns[name].tolist()) - {None})
    values = {name: np.sort(sample.rows()[name]) for name, sample in samples.items()}
    values |= {name: np.array(sorted(seen), dtype=object) for name, seen in levels.items()}
    filled = {name: values[name] for name in names if len(values[name])}
    if not filled:
        raise ValueError(f"No row has a value for {listed(names)}, so there is nothing to count.")
    features = describe_features(filled, among(filled, texts), codes=roles.codes)
    coded = [feature.code(filled[feature.name]) for feature in features]
    rows = VALUES_FOR_EDGES
    points = np.column_stack([column[np.arange(rows) * len(column) // rows] for column in coded])
    notes += left_out(without(names, filled), "since no row shows them")
    return Reference(features, Empirical(points), rows, tuple(notes))


def _own_features(
    tables: Sequence[Table], roles: Roles
) -> tuple[list[str], list[str], list[Diagnostic]]:
    """With no reference to go by: the features, those that are text, and what was left out."""
    every = without((name for table in tables for name in table.names), ())
    require_known(roles.named, every)
    names = roles.candidates(every)
    _require_few(names)
    texts, identifiers, unjudged = set(among(names, roles.categorical)), [], names
    for table in tables:
        if not (here := among(unjudged, table.names)):
            continue
        texts |= table.text_columns(without(here, texts))
        for batch in table.batches(without(here, texts), among(here, texts), roles.label):
            columns = batch.columns()
            identifiers += find_identifiers({name: columns[name] for name in here}, roles.wanted)
            unjudged = without(unjudged, here)
            break
    if not (features := without(names, identifiers)):
        raise ValueError(f"None of the columns {listed(every)} is a feature. Add one.")
    return features, among(features, texts), left_out_identifiers(identifiers)


def _require_few(names: Sequence[str]) -> None:
    if len(names) > MAX_WEIGHTS:
        raise ValueError(
            f"There are {len(names):,} features; the limit is {MAX_WEIGHTS:,}. "
            "Keep those that matter most."
        )


def _stream(
    tables: Sequence[Table], names: Sequence[str], texts: Sequence[str], roles: Roles, task: str
) -> Iterator[Columns]:
    """Every batch of every table, with gaps for the columns that its table lacks."""
    paths: list[Path] = [table.path for table in tables]
    yield {name: np.empty(0, object if name in texts else float) for name in names}
    weight = [roles.frequency] if roles.frequency else []
    repeats = _repeats(tables, roles, STAND_IN_CELLS // len(names)) if weight else None
    with file_progress(task, paths) as report:
        for table in tables:
            if not (here := among(names, table.names)):
                continue
            numbers = [*without(here, texts), *weight]
            for batch in table.batches(numbers, among(here, texts), roles.label):
                found = {
                    n: batch.texts[n].values() if n in texts else batch.numbers(n) for n in here
                }
                for name in without(names, here):
                    found[name] = np.full(batch.rows, None if name in texts else np.nan)
                if repeats is not None:
                    rows = np.repeat(np.arange(batch.rows), repeats(batch))
                    found = {name: values[rows] for name, values in found.items()}
                yield {name: found[name] for name in names}
                report(table.path, batch.done)


def _repeats(tables: Sequence[Table], roles: Roles, most: int) -> Callable[[Batch], Ints]:
    """How often to take each line of a frequency table: in full, or about ``most`` rows in all."""
    assert roles.frequency is not None
    assert roles.label is not None
    counts = functools.partial(frequencies, name=roles.frequency, label=roles.label)
    batches = (b for table in tables for b in table.batches([roles.frequency], (), roles.label))
    share = most / max(sum(counts(batch).sum() for batch in batches), most)
    # Rounding up keeps the rare levels, which the rows will need.
    return lambda batch: np.ceil(counts(batch) * share).astype(np.int64)


def _shown(values: np.ndarray) -> np.ndarray:
    return values.astype(bool) if values.dtype == object else np.asarray(~np.isnan(values))


class _Sample:
    """A uniform, repeatable sample of a stream: the rows that drew the least random keys."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._random = np.random.default_rng(0)
        self._parts: list[Columns] = []
        self._keys = np.empty(0)
        self._threshold = 1.0

    def add(self, columns: Columns, wanted: Bools) -> None:
        rows = np.flatnonzero(wanted)
        keys = self._random.random(len(rows))
        kept = np.flatnonzero(keys <= self._threshold)
        self._parts.append({name: values[rows[kept]] for name, values in columns.items()})
        self._keys = np.concatenate([self._keys, keys[kept]])
        if len(self._keys) > 2 * self.size:  # Pruning copies the sample, so it is done seldom.
            self._parts = [self.rows()]
            self._keys = self._keys[self._keys <= self._threshold]

    def rows(self) -> Columns:
        if len(self._keys) > self.size:
            self._threshold = np.partition(self._keys, self.size - 1)[self.size - 1]
        kept = np.flatnonzero(self._keys <= self._threshold)
        return {name: values[kept] for name, values in joined(self._parts).items()}
