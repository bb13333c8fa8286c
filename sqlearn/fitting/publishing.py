"""Counts that a site can publish under differential privacy."""

import itertools

import numpy as np

from oracles.arrays import Floats
from oracles.backends.private.accountant import count_deviation, privacy_pair, total_rho
from oracles.backends.private.randomness import Randomness, SecureRandomness
from oracles.backends.private.rounds import require_other_rows
from oracles.interface import Partition
from sqlearn.cells.layout import cell_edges
from sqlearn.data.dataset import Dataset
from sqlearn.data.labels import Labels
from sqlearn.data.names import value_key
from sqlearn.data.published.assembly import PublishedCounts
from sqlearn.data.published.tables import Axis, PublishedTable
from sqlearn.data.rows import SourceRows
from sqlearn.fitting.options import Options


def private_counts(
    dataset: Dataset, options: Options, privacy: tuple[float, float]
) -> PublishedCounts:
    """One table for each column that the data and the reference share, with noise on each count.

    The tables, their labels and their shared rows are private against replacing one row, given the
    columns' names and the two labels. The ``notes``, like any error, are for the site alone.
    """
    rho, randomness = total_rho(*privacy_pair(privacy)), SecureRandomness()
    if dataset.reference is None:
        raise ValueError(
            "Bands and levels taken from the data would reveal its values. Add --reference FILE, "
            "public rows of other people."
        )
    labels, (reference, _) = dataset.classes(Labels.of), dataset.prepare()
    features, kinds = reference.features, options.kinds(reference.features)
    edges = [cell_edges(reference.inputs, i, kind) for i, kind in enumerate(kinds)]
    rows = SourceRows(dataset, features, labels.classes, edges)
    for block in itertools.islice(rows.blocks(()), 1):
        require_other_rows(reference.inputs, block)
    # The number of shared rows costs half as much as a table.
    deviation = count_deviation(len(features) + (len(features) > 1) / 2, rho)
    counted = rows.count([Partition((i,), [row]) for i, row in enumerate(edges)])
    tables = tuple(
        PublishedTable(
            [Axis.of(feature, row)],
            randomness.noised(np.floor(each.counts).astype(np.int64), deviation),
            added_variance=deviation**2,
        )
        for feature, row, each in zip(features, edges, counted, strict=True)
    )
    together = rows.overlap([(i,) for i in range(len(features))])
    return PublishedCounts(
        tables,
        _shared_rows(together, np.array([t.counts.sum() for t in tables]), deviation, randomness),
        Labels(
            *(str(value_key(label)) for label in labels.classes)
        ),  # A spelling could be one row's.
        (*reference.diagnostics, *rows.notes()),
    )


def _shared_rows(
    together: Floats, noisy_sizes: Floats, deviation: float, randomness: Randomness
) -> Floats:
    """One noisy number, the rows that a pair of tables shares on average, spread by their sizes."""
    sizes, pairs = np.maximum(noisy_sizes, 1), np.triu_indices(len(together), 1)
    shared = np.outer(sizes, sizes)
    if count := len(pairs[0]):  # A row adds from 0 to this many to the total.
        total = randomness.noised(np.array([int(together[pairs].sum())]), count * deviation)
        shared = np.floor(shared * np.clip(total[0] / shared[pairs].sum(), 0, 1 / sizes.max()))
    np.fill_diagonal(shared, sizes)
    return shared
