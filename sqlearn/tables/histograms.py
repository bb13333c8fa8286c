"""Counting inside DuckDB, for the rows of a Parquet file that show a single value."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.analysis.features import LARGEST_VALUE, Feature
from sqlearn.analysis.labels import Labels
from sqlearn.analysis.tally import CountingPlan, Tally
from sqlearn.tables.parquet_table import ParquetTable


def several_values(table: ParquetTable, features: Sequence[Feature]) -> str:
    """The SQL condition that a row shows more than one of the features."""
    values = [_value(table, f, nan_is_gap=True) for f in features if table.has(f.name)]
    # Nested in halves, since DuckDB limits the depth of an expression.
    terms = [f"({value} IS NOT NULL)::SMALLINT" for value in values]
    while len(terms) > 1:
        terms = [f"({' + '.join(terms[i : i + 2])})" for i in range(0, len(terms), 2)]
    return f"{terms[0]} > 1"


def count_lone_values(
    table: ParquetTable,
    plan: CountingPlan,
    label: str,
    labels: Labels,
    rows: range,
    excluded: str | None,
) -> Tally | None:
    """The same as ``plan.count`` on the rows that do not meet the condition ``excluded``.

    None if some of those rows show several values, or a value that cannot be counted.
    """
    here = [i for i, feature in enumerate(plan.features) if table.has(feature.name)]
    values = [_value(table, plan.features[i], nan_is_gap=excluded is not None) for i in here]
    histograms = [
        f"histogram({value}::VARCHAR)"
        if plan.features[i].levels
        else f"map_values(histogram({value}, {_upper_ends(plan.edges[i])}))"
        for i, value in zip(here, values, strict=True)
    ]
    group = f"c{table.position(label)}"
    empty = " AND ".join(f"{value} IS NULL" for value in values)
    groups = table.aggregate(
        f"{group}::VARCHAR, count(*), count_if({empty}), {', '.join(histograms)}",
        rows,
        "true" if excluded is None else f"NOT ({excluded})",
        group,
    )
    one_way = tuple(np.zeros((len(edges) + 1, 2)) for edges in plan.edges)
    labelled = unlabelled = 0
    try:
        for text, size, empties, *found in groups:
            [y] = labels.code([text])
            counted = [_cells(plan, i, histogram) for i, histogram in zip(here, found, strict=True)]
            if sum(filled for _, filled in counted) != size - empties:
                return None
            if math.isnan(y):
                unlabelled += size
                continue
            labelled += size
            for i, (cells, _) in zip(here, counted, strict=True):
                one_way[i][:, int(y)] += cells
    except ValueError:
        return None
    tally = Tally(one_way, unlabelled=unlabelled)
    return attrs.evolve(tally, blank=labelled - tally.rows)


def _value(table: ParquetTable, feature: Feature, *, nan_is_gap: bool) -> str:
    column = f"c{table.position(feature.name)}"
    if feature.levels:
        return column
    return f"nullif({column}::DOUBLE, 'nan'::DOUBLE)" if nan_is_gap else f"{column}::DOUBLE"


def _upper_ends(edges: Floats) -> str:
    """DuckDB's bins include their upper end, and cells do not. The outer bins catch excess."""
    ends = [*np.nextafter([-LARGEST_VALUE, *edges], -np.inf).tolist(), LARGEST_VALUE]
    return f"'{ends}'::DOUBLE[]"


def _cells(plan: CountingPlan, coordinate: int, histogram: Any) -> tuple[Floats, int]:
    """The count in each cell, and how many rows were not null."""
    feature, size = plan.features[coordinate], len(plan.edges[coordinate]) + 1
    if histogram is None:
        return np.zeros(size), 0
    if feature.levels:
        codes = feature.code(list(histogram))
        counts, known = np.array(list(histogram.values())), ~np.isnan(codes)
        by_level = np.bincount(codes[known].astype(int), counts[known], size)
        return by_level.astype(np.float64), int(counts.sum())
    if sum(cells := histogram[1 : size + 1]) != sum(histogram):
        raise ValueError(f"{feature.name!r} holds NaN or a value that is too large.")
    return np.array(cells, dtype=np.float64), sum(cells)
