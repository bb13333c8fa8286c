"""What takes the place of a reference when none is given, made in one pass over the data."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np

from oracles.arrays import Bools, Floats, one_hot
from oracles.distributions import Empirical
from sqlearn.data.choice import Roles, among, read_features, without
from sqlearn.data.features import MOST_LEVELS, Feature, code_columns, describe_features
from sqlearn.data.frequencies import frequencies
from sqlearn.data.memory import WEIGHT
from sqlearn.data.names import distinct_values, listed
from sqlearn.data.notes import Diagnostic, left_out
from sqlearn.data.reference import Reference, prepare_reference
from sqlearn.data.source import Arrays, DataSource, joined, read_all

STAND_IN_CELLS, STAND_IN_ROWS = 10**7, 2**17
"""Of more complete rows than these allow, a random sample stands in for the reference."""
LEAST_COMPLETE = 50
COMPLETE_A_FEATURE = 5
LEAST_COMPLETE_SHARE = 0.05  # With fewer, a sample of all the rows would be nearly all gaps.
MOST_NEARLY_COMPLETE = 2**16  # Filling their gaps is slow, so of more a sample is taken.
UNLIKE = 3.5  # Standard errors.
VALUES_FOR_EDGES = 2**14


def complete_rows(
    sources: Sequence[DataSource], names: list[str], texts: list[str], roles: Roles
) -> Reference:
    """Let the data's own complete rows, labelled or not, stand in for a reference.

    If they are unlike the rows with a few gaps, as when one site skips a test, they would
    misdescribe the population: that is, if they lack a level, or differ in a mean or a level's
    share. Then the rows that show most features are used, with their gaps filled; or all the rows,
    if the sparser ones differ too.
    A feature that no row shows is held constant, so that it makes no row incomplete.
    """
    seen = np.zeros(len(names), dtype=bool)
    # A level that the sample lacked would be refused, so only plain numbers make do with fewer.
    most = min(STAND_IN_CELLS // len(names), STAND_IN_CELLS if texts else STAND_IN_ROWS)
    sizes = (most, MOST_NEARLY_COMPLETE, MOST_NEARLY_COMPLETE)
    complete, nearly, every = map(Reservoir, sizes)
    for columns, shown in stream(sources, names, texts, roles, "Finding complete rows"):
        if (shown.any(axis=1) & ~seen).any():  # The rows kept so far lack this feature.
            seen |= shown.any(axis=1)
            complete, nearly = Reservoir(complete.size), Reservoir(nearly.size)
        widths = shown.sum(axis=0, dtype=np.uint16)
        complete.add(columns, widths == max(seen.sum(), 1))
        nearly.add(columns, widths > seen.sum() // 2)
        every.add(columns, widths > 0)
    total = every.offered
    needed = max(LEAST_COMPLETE, COMPLETE_A_FEATURE * len(names))
    if complete.offered < min(needed, total / 2) or not complete.offered:
        raise ValueError(
            f"A reference is needed: only {complete.offered:,} of the {total:,} rows are complete, "
            f"and {needed:,} would be needed to stand in for one. Fragments say nothing of how "
            "features vary together. Give a table of unlabelled rows from the same population "
            "with --reference FILE (reference= in Python), or if the features are independent, "
            "say --reference independent."
        )
    never = [name for name, shown in zip(names, seen, strict=True) if not shown]
    texts = [name for name in texts if name not in never]
    chosen, kind = complete.rows(), "complete rows of the data"
    if nearly.offered > complete.offered and _complete_rows_are_unlike(nearly.rows(), texts):
        chosen, kind = nearly.rows(), "rows of the data that show most features"
    sparse = (
        total - nearly.offered > 0.01 * total and complete.offered >= LEAST_COMPLETE_SHARE * total
    )
    if sparse and _complete_rows_are_unlike(every.rows(), texts):
        chosen, kind = every.rows(), "rows of the data"
    weights = chosen.pop(WEIGHT, None)
    rows = len(chosen[names[0]])
    chosen |= {name: np.zeros(rows) for name in never}
    reference = prepare_reference(
        chosen, weights=weights, categorical=texts, codes=roles.codes, where="the data"
    )
    message = f"No reference was given, so {rows:,} {kind} stand in for one."
    return attrs.evolve(reference.noting([Diagnostic("reference", (), message)]), is_the_data=True)


def _complete_rows_are_unlike(columns: Arrays, categorical: Sequence[str]) -> bool:
    columns = {name: values for name, values in columns.items() if name != WEIGHT}
    features = describe_features(columns, categorical)
    points = code_columns(features, columns)
    gaps = np.isnan(points)
    complete = np.asarray(~gaps[:, ~gaps.all(axis=0)].any(axis=1))
    for feature, column, hidden in zip(features, points.T, gaps.T, strict=True):
        values, ours = column[~hidden, None], complete[~hidden]
        if ours.all() or not ours.any():
            continue
        if feature.levels:
            values = one_hot(values[:, 0], len(feature.levels))
            if not values[ours].any(axis=0).all():
                return True
        error = values.std(axis=0) * np.sqrt(1 / ours.sum() + 1 / (~ours).sum())
        difference = values[ours].mean(axis=0) - values[~ours].mean(axis=0)
        if values.min() < values.max() and (np.abs(difference) > UNLIKE * error).any():
            return True
    return False


def marginals(
    sources: Sequence[DataSource], names: list[str], texts: list[str], roles: Roles
) -> Reference:
    """Each feature's own spread of values. Enough to choose cells, but not to fit."""
    if not (columns := dict(margins(sources, names, texts, roles, VALUES_FOR_EDGES))):
        raise ValueError(f"No row has a value for {listed(names)}, so there is nothing to count.")
    features = describe_features(columns, among(columns, texts), codes=roles.codes)
    notes = left_out(without(names, columns), "since no row shows them")
    inputs = Empirical(code_columns(features, columns))
    return Reference(features, inputs, VALUES_FOR_EDGES, tuple(notes))


def margins(
    sources: Sequence[DataSource], names: list[str], texts: list[str], roles: Roles, size: int
) -> Iterator[tuple[str, np.ndarray]]:
    """``size`` evenly spaced quantiles of each feature that some row shows."""
    samples = {name: Reservoir(size) for name in names if name not in texts}
    levels: dict[str, Counter[str]] = {name: Counter() for name in texts}
    for columns, shown in stream(sources, names, texts, roles, "Reading each feature's values"):
        weights = columns.get(WEIGHT, np.ones(shown.shape[1]))
        for name, rows in zip(names, shown, strict=True):
            if name in samples:
                samples[name].add({name: columns[name], WEIGHT: weights}, rows)
            elif len(levels[name]) <= 10 * MOST_LEVELS:  # Beyond that it will be refused anyway.
                found, places = distinct_values(columns[name][rows])
                counts = np.bincount(places, weights[rows])
                levels[name].update(dict(zip(found, counts, strict=True)))
    for name in names:
        if levels.get(name):
            yield name, in_proportion(levels[name], size)
        elif name in samples and samples[name].offered:
            sample = samples[name].rows()
            order = np.argsort(Feature(name).code(sample[name]))
            below = np.cumsum(sample[WEIGHT][order])
            yield name, sample[name][order[np.searchsorted(below, even_shares(size) * below[-1])]]


def even_shares(size: int) -> Floats:
    return (np.arange(size, dtype=np.float64) + 0.5) / size


def in_proportion(rows: Mapping[str, float], size: int) -> np.ndarray:
    """A column with each level in proportion to its rows, and even the rarest once."""
    shares = np.array(list(rows.values())) / sum(rows.values())
    chosen = np.searchsorted(np.cumsum(shares)[:-1], even_shares(max(size - len(rows), 1)))
    return np.asarray(np.array(list(rows), dtype=object)[np.sort(np.r_[chosen, : len(rows)])])


def stream(
    sources: Sequence[DataSource], names: list[str], texts: list[str], roles: Roles, task: str
) -> Iterator[tuple[Arrays, Bools]]:
    """Each chunk's columns, and as [column, row] which values it shows.

    The lines of a frequency table are repeated: in full, or to about the size of a stand-in.
    Weights that are not whole numbers, which only a table in memory has, become a column.
    """
    weight, label, share = [roles.frequency] if roles.frequency else [], str(roles.label), 1.0
    if weight:
        chunks = (chunk for source in sources for chunk in source.chunks(weight, (), label))
        total = sum(frequencies(chunk, weight[0], label).sum() for chunk in chunks)
        share = min(STAND_IN_CELLS // len(names) / max(total, 1), 1)
    # Counting will reuse the sparse columns of an array, which are contiguous.
    read = functools.partial(read_features, names, texts, roles, sparse=True)
    for chunk in read_all(sources, read, task):
        columns = {name: chunk.values(name) for name in names}
        shown = np.array([chunk.filled(name) for name in names])
        if weight and ((counts := frequencies(chunk, weight[0], label)) % 1).any():
            columns[WEIGHT], shown = counts, shown & (counts > 0)
        elif weight:  # Rounding up keeps the rare levels, which the rows will need.
            repeats = np.ceil(counts * share).astype(int)
            columns = {name: values.repeat(repeats) for name, values in columns.items()}
            shown = shown.repeat(repeats, axis=1)
        yield columns, shown


class Reservoir:
    """A uniform, repeatable sample of a stream: the rows that drew the least random keys."""

    def __init__(self, size: int) -> None:
        self.size, self.offered = size, 0
        self._random = np.random.default_rng(0)
        self._parts: list[tuple[Arrays, np.ndarray]] = []
        self._keys, self._threshold = np.empty(0), 1.0
        self._waiting: tuple[Arrays, Bools] | None = None

    def add(self, columns: Arrays, wanted: Bools) -> None:
        """The latest rows wait, since most samples of a table in memory are never asked for."""
        self._draw()
        self.offered += int(np.count_nonzero(wanted))
        self._waiting = columns, wanted

    def _draw(self) -> None:
        if self._waiting is None:
            return
        (columns, wanted), self._waiting = self._waiting, None
        rows = np.flatnonzero(wanted)
        keys = self._random.random(len(rows))
        self._keys = np.concatenate([self._keys, keys.compress(keys <= self._threshold)])
        if len(self._keys) > 2 * self.size:  # Pruning copies the sample, so it is done seldom.
            self._prune()
        self._parts.append(self._kept(columns, rows, keys))

    def rows(self) -> Arrays:
        self._draw()
        if len(self._keys) > self.size:
            self._prune()
        return joined([columns for columns, _ in self._parts])

    def _prune(self) -> None:
        self._keys = np.partition(self._keys, self.size - 1)[: self.size]
        self._threshold = self._keys[-1]
        self._parts = [self._kept(part, np.arange(len(keys)), keys) for part, keys in self._parts]

    def _kept(
        self, columns: Arrays, rows: np.ndarray, keys: np.ndarray
    ) -> tuple[Arrays, np.ndarray]:
        rows, keys = rows[kept := np.flatnonzero(keys <= self._threshold)], keys[kept]
        return {n: v if len(v) == len(rows) else v[rows] for n, v in columns.items()}, keys
