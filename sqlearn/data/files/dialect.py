"""Finding the delimiter and the header in the first lines of a CSV file."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import attrs

from sqlearn.data.files.spelling import MISSING_NUMBER, looks_like_number, tidy
from sqlearn.data.names import name_key

MAX_ROWS_ABOVE_HEADER = 50
DELIMITERS = "\t;|,"  # Commas lose a tie: they also occur inside numbers.
SAMPLE_CELLS = 2_000


class Record(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]


def records(text: str, delimiter: str) -> Iterator[Record]:
    """Every line of ``text`` as cells; a quoted cell may span lines. Lines count from 1."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 0
    try:
        for cells in reader:
            yield Record(line + 1, reader.line_num, cells)
            line = reader.line_num
    except csv.Error:  # A cell past the module's size limit; Arrow judges such a record.
        return


def is_blank(cells: list[str]) -> bool:
    return len(cells) <= 1 and not "".join(cells).strip()


@attrs.frozen
class Dialect:
    delimiter: str
    header: tuple[str, ...]
    header_line: int
    sample: tuple[list[str], ...]
    """The first rows of data."""
    trailing: int = 0
    """How many empty cells every row has beyond the header's, as some programs write them."""


def find_dialect(path: Path, head: str, expected: Collection[str]) -> Dialect:
    """``expected`` holds names that tell the header from a title or from notes above it."""
    if "\0" in head.partition("\n")[0]:
        raise ValueError(f"{path} is neither CSV text nor Parquet. Save it as CSV UTF-8.")
    keys = {name_key(name) for name in expected}
    delimiter = _delimiter(head, keys)
    rows = _first_records(head, delimiter)
    if not rows:
        raise ValueError(f"{path} is empty. It needs a header and rows.")
    width = _usual_width(rows)[0]
    header = max(rows[: MAX_ROWS_ABOVE_HEADER + 1], key=lambda r: _as_header(r.cells, keys, width))
    body = [row.cells for row in rows if row.first_line > header.last_line]
    names = [cell.strip() for cell in header.cells]
    if head.startswith('"') and _has_row_names(names, body):
        names.insert(0, "")
    width = len(names)
    trailing = max(min((len(cells) - width for cells in body if any(cells)), default=0), 0)
    sample = [cells[:width] for cells in body if len(cells) == width + trailing]
    first_rows = tuple(sample[: 1 + SAMPLE_CELLS // width])
    return Dialect(delimiter, tuple(names), header.last_line, first_rows, trailing)


def _first_records(head: str, delimiter: str) -> list[Record]:
    filled = (record for record in records(head, delimiter) if not is_blank(record.cells))
    return list(itertools.islice(filled, 4 * MAX_ROWS_ABOVE_HEADER))


def _usual_width(rows: list[Record]) -> tuple[int, int]:
    """The commonest number of cells, if any row has several, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _delimiter(head: str, keys: set[str]) -> str:
    by_delimiter = {delimiter: _first_records(head, delimiter) for delimiter in DELIMITERS}
    support = {delimiter: _usual_width(rows)[1] for delimiter, rows in by_delimiter.items()}
    revealing = [d for d, rows in by_delimiter.items() if _shows_a_name(rows, keys)]
    best = max(revealing or DELIMITERS, key=support.__getitem__)
    if re.match(r'"[^"\n]*" "', head):
        return " "  # R's write.table.
    lines = ["".join(row.cells) for row in by_delimiter[";"]]
    one_column = best == "," and lines and "," not in lines[0]
    if one_column and all(looks_like_number(x) or tidy(x) in MISSING_NUMBER for x in lines[1:]):
        return ";"  # Its commas are decimal marks.
    return best if support[best] else ","


def _shows_a_name(rows: list[Record], keys: set[str]) -> bool:
    split = (row.cells for row in rows[: MAX_ROWS_ABOVE_HEADER + 1] if len(row.cells) > 1)
    return any(keys.intersection(map(name_key, filter(None, cells))) for cells in split)


def _as_header(cells: list[str], keys: set[str], width: int) -> tuple[int, bool, int]:
    """Rank a row as the header. The first column does not count: pandas and R leave it unnamed."""
    words = sum(tidy(c) not in MISSING_NUMBER and not looks_like_number(c) for c in cells[1:])
    found = len(keys.intersection(map(name_key, cells)))
    return found, len(cells) in (width, width - 1), words


def _has_row_names(names: list[str], body: list[list[str]]) -> bool:
    """R's write.table starts each row with its number, which the header does not announce."""
    return (
        all(len(cells) == len(names) + 1 and cells[0].isdigit() for cells in body)
        and any(cells[-1].strip() for cells in body)
        and len({cells[0] for cells in body}) == len(body)
    )
