"""Counts files: read as typed by hand, and written so that they fit as their rows would."""

import csv
import io
import math
from collections.abc import Callable, Iterator
from itertools import combinations, pairwise
from pathlib import Path

import attrs
import numpy as np

from sqlearn.data.codes import NO_CODES, Declarations
from sqlearn.data.files.paths import open_table
from sqlearn.data.files.table import Table
from sqlearn.data.labels import Labels
from sqlearn.data.names import number_text, value_key
from sqlearn.data.published.assembly import PublishedCounts
from sqlearn.data.published.lines import (
    COLUMNS,
    REQUIRED,
    CountLines,
    column_of,
    parse_lines,
    require_columns,
)
from sqlearn.data.published.tables import Axis, rows_in_common, same_subjects
from sqlearn.output import spreadsheet_text, write_text

MAX_COUNTS_LINES = 50_000
_ALWAYS_WRITTEN = ("feature", "low", "high", "negatives", "positives")


def holds_counts(table: Table) -> bool:
    """Two of the three essential columns are enough: the reader then asks for the third."""
    return len(set(map(column_of, table.names)) & set(REQUIRED)) >= 2


@attrs.frozen
class _Place:
    """Finding a row's line in a CSV file is slow, so it waits until a message needs it."""

    find: Callable[[int], str]
    row: int

    def __str__(self) -> str:
        return self.find(self.row)


def read_lines(path: Path, codes: Declarations = NO_CODES) -> CountLines:
    table = open_table(path, COLUMNS)  # Without the codes: its 99 is a count.
    require_columns(table.names, str(table.path))
    names = [name for name in table.names if column_of(name)]
    rows = 0
    for chunk in table.chunks(texts=names[:1]):  # One column is enough to count the lines.
        _require_few_lines(rows := rows + chunk.rows, table.path)
    places, records = list[_Place](), list[dict[str, str]]()
    for chunk in table.chunks(texts=names):
        assert chunk.place is not None
        places += [_Place(chunk.place, row) for row in range(chunk.rows)]
        columns = [chunk.texts[name] for name in names]
        typed = zip(*(map(c.cells.__getitem__, c.codes.tolist()) for c in columns), strict=True)
        records += [dict(zip(names, cells, strict=True)) for cells in typed]
    lines = parse_lines(zip(places, records, strict=True), notation := table.notation(), codes)
    if all(line.shared is not None for line in lines):
        raise ValueError(f"{table.path} has a header but no counts.")
    return CountLines(lines, notation, table.path.name)


def _require_few_lines(lines: int, path: Path) -> None:
    if lines > MAX_COUNTS_LINES:
        raise ValueError(
            f"{path} comes to over {MAX_COUNTS_LINES:,} lines of counts, which is the limit. "
            "Merge some bands, or leave out some features."
        )


def write_counts(path: Path, counts: PublishedCounts) -> None:
    """Only the columns that these counts need are written."""
    labels = _label_cells(counts.labels or Labels())
    lines = [line | labels for line in (*_cell_lines(counts), *_shared_lines(counts))]
    _require_few_lines(len(lines), path)
    used = {*_ALWAYS_WRITTEN, *(column for line in lines for column in line)}
    text = io.StringIO()
    writer = csv.DictWriter(text, [c for c in COLUMNS if c in used], lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: spreadsheet_text(cell) for key, cell in line.items()} for line in lines)
    write_text(path, text.getvalue())


def _label_cells(labels: Labels) -> dict[str, str]:
    if (value_key(labels.negative), value_key(labels.positive)) == ("0", "1"):
        return {}
    return {"negative_label": str(labels.negative), "positive_label": str(labels.positive)}


def _cell_lines(counts: PublishedCounts) -> Iterator[dict[str, str]]:
    for table in counts.tables:
        sides = [_sides(axis, suffix) for axis, suffix in zip(table.axes, ("", "2"), strict=False)]
        for cell in np.ndindex(table.counts.shape[:-1]):
            negatives, positives = map(number_text, table.counts[cell].tolist())
            line = {"negatives": negatives, "positives": positives}
            if table.added_variance:
                line["noise_sd"] = f"{math.sqrt(table.added_variance):.4g}"
            for side, position in zip(sides, cell, strict=True):
                line |= side[position]
            yield line


def _sides(axis: Axis, suffix: str) -> list[dict[str, str]]:
    named = {f"feature{suffix}": axis.feature}
    if axis.levels:
        return [named | {f"level{suffix}": level} for level in axis.levels]
    ends = [number_text(edge) if math.isfinite(edge) else "" for edge in axis.edges]
    return [named | {f"low{suffix}": low, f"high{suffix}": high} for low, high in pairwise(ends)]


def _shared_lines(counts: PublishedCounts) -> Iterator[dict[str, str]]:
    """None, if the totals tell a reader which tables count the same rows."""
    assert counts.shared_rows is not None
    groups = same_subjects(counts.tables)
    exact = not any(table.added_variance for table in counts.tables)
    if exact and np.array_equal(rows_in_common(counts.tables, groups), counts.shared_rows):
        return
    names = [tuple(axis.feature for axis in table.axes) for table in counts.tables]
    guessed = {pair for group in groups for pair in combinations(group, 2)}
    pairs: dict[tuple[str, ...], float] = {
        name: counts.shared_rows[i, i] for i, name in enumerate(names) if len(name) == 2
    }
    for i, j in combinations([i for i, name in enumerate(names) if len(name) == 1], 2):
        if counts.shared_rows[i, j] or (i, j) in guessed or not (exact or pairs):
            pairs[names[i] + names[j]] = counts.shared_rows[i, j]
    for (first, second), rows in pairs.items():
        named = {"feature": first, "feature2": second, "negatives": "0", "positives": "0"}
        yield named | {"shared": number_text(float(rows))}
