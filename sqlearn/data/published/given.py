"""Published figures as Python callers give them: a path, a frame, or a mapping for each line."""

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sqlearn.data.choice import Roles
from sqlearn.data.frames import as_records, is_frame
from sqlearn.data.names import is_missing
from sqlearn.data.published.lines import COLUMNS, CountLines
from sqlearn.data.published.table_one.layout import find_table_one
from sqlearn.data.published.table_one.reading import read_table_one
from sqlearn.data.source import DataSource


def read_published(given: Any, reference: DataSource | None, roles: Roles) -> CountLines:
    if isinstance(given, str | os.PathLike):
        from sqlearn.data.files.paths import open_table
        from sqlearn.data.published.counts_file import read_lines

        path = Path(given)
        printed = find_table_one(open_table(path, COLUMNS).typed_lines(), str(path))
    else:
        path, given = None, given if is_frame(given) else list(given)
        printed = find_table_one(enumerate(_typed(given), start=1), "Table 1")
    if printed is not None:
        if reference is None:
            raise ValueError(
                "A printed table needs unlabelled rows from the same population, to name its lines "
                "and give its means a shape. Pass them as reference=."
            )
        return read_table_one(printed, reference, roles)
    if roles.positive is not None:
        raise ValueError("positive is for rows: counts have a column 'positives'. Leave it out.")
    return read_lines(path, roles.codes) if path else CountLines.of(as_records(given), roles.codes)


def _typed(frame: Any) -> Iterable[Sequence[str]]:
    """The lines that a frame would be saved as."""
    if hasattr(frame, "to_csv"):  # pandas may keep labels in its index, and several headers.
        return csv.reader(io.StringIO(frame.to_csv(index=frame.index.dtype.kind not in "iu")))
    records: list[Mapping[str, object]] = list(as_records(frame))
    names = list(dict.fromkeys(name for record in records for name in record))
    lines: list[Sequence[object]] = [
        names,
        *([record.get(name) for name in names] for record in records),
    ]
    return ([str(c) if isinstance(c, str) or not is_missing(c) else "" for c in x] for x in lines)
