"""The files that a command is given, sorted into rows, counts and the reference."""

from collections.abc import Sequence
from pathlib import Path

from sqlearn.data.choice import Roles
from sqlearn.data.dataset import Dataset
from sqlearn.data.files.paths import open_table
from sqlearn.data.names import listed
from sqlearn.data.published.counts_file import holds_counts, read_lines
from sqlearn.data.published.lines import COLUMNS
from sqlearn.data.published.table_one.layout import find_table_one
from sqlearn.data.published.table_one.reading import read_table_one


def open_dataset(
    paths: Sequence[Path], reference: Path | None, roles: Roles, scheduler: str | None = None
) -> Dataset:
    if roles.weight is not None and reference is None:
        raise ValueError("--reference-weight names a column of the reference; add --reference.")
    label, rows, counts, printed = roles.label, [], [], []
    for path in paths:
        table = open_table(path, [label] if label else COLUMNS, roles.codes)
        if label and table.has(label):
            table.position(label)
            rows.append(table)
        elif found := find_table_one(table.typed_lines(), str(path)):
            printed.append(found)
        elif holds_counts(table):
            counts.append(read_lines(path, roles.codes))
        elif label:
            table.position(label)
        else:
            raise ValueError(
                f"{path} has the columns {listed(table.names)}. If it holds rows, name their "
                "label with --label COLUMN. Counts need feature, low, high, negatives, positives, "
                "and a printed table a column for each outcome, headed like 'Cases (n = 412)'."
            )
    if roles.frequency is not None and not rows:
        raise ValueError("--weight is for rows: counts say how many there are. Leave it out.")
    if roles.positive is not None and not (rows or printed):
        raise ValueError("--positive is for rows: counts have a column 'positives'. Leave it out.")
    names = {name for file in counts for name in file.features}
    names.update(*(table.names for table in rows))
    survey = None if reference is None else open_table(reference, names, roles.codes)
    for each in printed:
        if survey is None:
            raise ValueError(
                f"{each.name} is read as a printed table, which needs unlabelled rows from the "
                "same population, even for independent features: they settle what each line "
                "means. Add --reference FILE. If it holds rows, add --label COLUMN."
            )
        counts.append(read_table_one(each, survey, roles))
    return Dataset(rows, counts, survey, roles, scheduler)
