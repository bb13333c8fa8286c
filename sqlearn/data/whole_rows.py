"""Labelled rows that show most features, coded and held in memory. They need no reference."""

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from oracles.arrays import MAX_CLASSES, Bools, Floats, Ints
from sqlearn.data.choice import (
    Roles,
    among,
    read_features,
    without,
)
from sqlearn.data.codes import gap_words
from sqlearn.data.dataset import Dataset
from sqlearn.data.features import Feature, describe_features, require_few_weights
from sqlearn.data.frequencies import frequencies, refuse_frequency_tables
from sqlearn.data.labels import Label, is_continuous
from sqlearn.data.memory import ArraySource
from sqlearn.data.names import distinct_values, listed
from sqlearn.data.notes import Diagnostic, left_out, rows_left_out
from sqlearn.data.screening import gap_word_notes, screened_rows
from sqlearn.data.source import MAX_CELLS_IN_MEMORY, Chunk, DataSource, Texts, read_all

LEAST_SHOWN = 0.75
"""Rows are whole if they show this share of their values."""


@attrs.frozen(eq=False)
class WholeRows:
    """Those with a label, a value and some weight. ``x`` may be the caller's own array."""

    features: tuple[Feature, ...]
    classes: tuple[Label, ...]
    x: Floats
    y: Ints
    weights: Floats | None
    gaps: Bools | None
    """Where ``x`` is NaN, if anywhere."""
    notes: tuple[Diagnostic, ...]
    place: Callable[[int], str] | None
    """Where a row is in its file."""


def starts_whole(dataset: Dataset) -> bool:
    """Judged by the headers and the first rows, so that a stream of fragments is never held."""
    names, texts, _ = dataset.choose_features()
    if any(len(among(names, source.names)) < LEAST_SHOWN * len(names) for source in dataset.rows):
        return False
    for chunk in read_features(names, texts, dataset.roles, dataset.rows[0]):
        labelled = chunk.filled(str(dataset.roles.label))
        shown = [rows for name in names if (rows := np.sum(chunk.filled(name) & labelled))]
        return bool(shown and np.mean(shown) >= LEAST_SHOWN * labelled.sum())
    return False


def read_whole_rows(dataset: Dataset) -> WholeRows:
    roles, label = dataset.roles, str(dataset.roles.label)
    classes = dataset.classes(_checked_classes, enough=math.inf)
    if roles.frequency is None:
        refuse_frequency_tables(dataset.rows, roles)
    names, texts, notes = dataset.choose_features()
    chunks = _held(dataset.rows, functools.partial(read_features, names, texts, roles), len(names))
    y = np.concatenate([chunk.class_codes(label, classes) for chunk in chunks], dtype=np.int64)
    weights, used = None, y >= 0
    if name := roles.frequency:
        weights = np.concatenate([frequencies(c, name, label) for c in chunks])
        used &= weights > 0
    starts = [0, *itertools.accumulate(chunk.rows for chunk in chunks)]
    wanted = [None if part.all() else part for part in np.split(used, starts[1:-1])]
    features = _features(names, texts, chunks, wanted, roles, notes)
    places, x = [chunk.place for chunk in chunks], _own_array(dataset.rows[0], features)
    x = _matrix(features, chunks, wanted, starts) if x is None else x
    if (gaps := np.isnan(x)).any():
        blank = used & gaps.all(axis=1)
        notes += rows_left_out(blank.sum(), "value for any feature")
        used &= ~blank
    notes += rows_left_out(int(np.count_nonzero(y < 0)), "label")
    if not used.all():
        x, y, gaps = x[used], y[used], gaps[used]
        weights = None if weights is None else weights[used]
    present = np.bincount(y, minlength=len(classes)) > 0
    if not present.all():
        classes, y = tuple(itertools.compress(classes, present)), (present.cumsum() - 1)[y]
    if len(classes) < 2:
        raise ValueError(
            f"The rows that have a value and some weight hold {len(classes)} class(es). Fitting "
            "needs rows of two classes."
        )

    def place(row: int) -> str:
        row = int(np.flatnonzero(used)[row])
        where = places[part := bisect.bisect_right(starts, row) - 1]
        return where(row - starts[part]) if where else f"row {row + 1:,}"

    features, hidden = screened_rows(features, x), gaps if gaps.any() else None
    located = place if any(places) else None
    return WholeRows(features, classes, x, y, weights, hidden, tuple(notes), located)


def _checked_classes(classes: tuple[Label, ...]) -> tuple[Label, ...]:
    if len(classes) > MAX_CLASSES or (classes[2:] and is_continuous(classes)):
        raise ValueError(
            f"The labels hold {len(classes):,} {'continuous ' * is_continuous(classes)}values: "
            f"{listed(classes)}. Give up to {MAX_CLASSES:,} classes, as text or whole numbers."
        )
    return classes


def _held(
    sources: Sequence[DataSource], read: Callable[[DataSource], Iterator[Chunk]], width: int
) -> list[Chunk]:
    chunks, rows = [], 0
    for chunk in read_all(sources, read, "Reading"):
        chunks.append(chunk)
        if (rows := rows + chunk.rows) * width > MAX_CELLS_IN_MEMORY and chunk.place:
            raise ValueError(
                f"The robust learner holds its rows in memory, up to {MAX_CELLS_IN_MEMORY:,} "
                "cells. Fit a random sample, or add --reference FILE: the likelihood learner "
                "streams, and fits uniform and class-conditional noise."
            )
    return chunks


def _features(
    names: list[str],
    texts: list[str],
    chunks: Sequence[Chunk],
    wanted: Sequence[Bools | None],
    roles: Roles,
    notes: list[Diagnostic],
) -> tuple[Feature, ...]:
    """A category's levels come from its distinct cells. Adds to ``notes``."""
    features, words = list[Feature](), set[tuple[str, str]]()
    for name in names:
        if name not in texts:  # A file refuses words among numbers as it is read.
            column: Any = () if chunks[0].place else chunks[0].values(name)
            features += describe_features({name: column}, codes=roles.codes)
            continue
        cells, counts = list[Any](), list[int]()
        for chunk, rows in zip(chunks, wanted, strict=True):
            part = (chunk.texts.get(name) or Texts(*distinct_values(chunk.values(name)))).only(rows)
            cells += part.cells
            counts += np.bincount(part.codes, minlength=len(part.cells)).tolist()
        words.update((name, word) for word in gap_words(cells))
        columns = {name: np.fromiter(cells, object)}
        [feature] = describe_features(columns, [name], np.array(counts, np.float64), roles.codes)
        features += [feature] * bool(feature.levels)
    notes += gap_word_notes(words)
    notes += left_out(without(names, (f.name for f in features)), "since no row shows them")
    if not features:
        raise ValueError("No labelled row shows any feature, so there is nothing to fit.")
    require_few_weights(sum(feature.width for feature in features))
    return tuple(features)


def _own_array(source: DataSource, features: Sequence[Feature]) -> Floats | None:
    """An array of plain numbers needs no coding, and if it is of float64 no copy."""
    array = source.array if isinstance(source, ArraySource) else None
    if array is None or array.dtype.kind not in "biuf" or array.shape[1] != len(features):
        return None
    coded = any(feature.levels or feature.codes for feature in features)
    return None if coded else array.astype(np.float64, copy=False)


def _matrix(
    features: Sequence[Feature],
    chunks: list[Chunk],
    wanted: Sequence[Bools | None],
    starts: list[int],
) -> Floats:
    """Empties ``chunks`` as it goes, so that the rows are not held twice."""
    x = np.empty((starts[-1], len(features)), order="F")
    for (start, stop), rows in zip(itertools.pairwise(starts), wanted, strict=True):
        chunk = chunks.pop(0)
        for feature, column in zip(features, x[start:stop].T, strict=True):
            chunk.coded(feature, rows).spread(column)
    return x
