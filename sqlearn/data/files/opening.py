"""The files that a command is given, sorted into rows, counts and the reference."""

from collections.abc import Sequence
from pathlib import Path

from sqlearn.data.choice import Roles
from sqlearn.data.dataset import Dataset
from sqlearn.data.files.paths import open_table
from sqlearn.data.names import listed
from sqlearn.data.published.counts_file import holds_counts, read_lines
from sqlearn.data.published.lines import COLUMNS


def open_dataset(
    paths: Sequence[Path], reference: Path | None, roles: Roles, scheduler: str | None = None
) -> Dataset:
    if roles.weight is not None and reference is None:
        raise ValueError("--reference-weight names a column of the reference; add --reference.")
    label, rows, counts = roles.label, [], []
    for path in paths:
        table = open_table(path, [label] if label else COLUMNS, roles.codes)
        if holds_counts(table) and not (label and table.has(label)):
            counts.append(read_lines(path, roles.codes))
        elif label:
            table.position(label)
            rows.append(table)
        else:
            raise ValueError(
                f"{path} has the columns {listed(table.names)}. If it holds rows, name their "
                "label with --label COLUMN. Counts need feature, low, high, negatives, positives."
            )
    if roles.frequency is not None and not rows:
        raise ValueError("--weight is for rows: counts say how many there are. Leave it out.")
    if roles.positive is not None and not rows:
        raise ValueError("--positive is for rows: counts have a column 'positives'. Leave it out.")
    names = {side.feature for file in counts for line in file.lines for side in line.sides}
    names.update(*(table.names for table in rows))
    survey = None if reference is None else open_table(reference, names, roles.codes)
    return Dataset(rows, counts, survey, roles, scheduler)
