"""Bringing counts together from several files, and down to the reference's features."""

from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from sqlearn.data.names import name_key
from sqlearn.data.published.assembly import PublishedCounts, agreed_labels, require_few_tables
from sqlearn.data.published.tables import PublishedTable, rows_in_common, same_subjects


def pooled(parts: Sequence[PublishedCounts]) -> PublishedCounts:
    """A part that declares its shared rows is taken to share none with the other parts."""
    require_few_tables(sum(len(part.tables) for part in parts))
    tables = parts[0].tables if len(parts) == 1 else _with_sources(parts)
    labels = agreed_labels([part.labels for part in parts if part.labels is not None])
    notes = tuple(note for part in parts for note in part.notes)
    if all(part.shared_rows is None for part in parts):
        return PublishedCounts(tables, None, labels, notes)
    shared, silent, start = np.zeros((len(tables), len(tables))), list[int](), 0
    for part in parts:
        span = range(start, start := start + len(part.tables))
        if part.shared_rows is None:
            silent += span
        else:
            shared[np.ix_(span, span)] = part.shared_rows
    if guessed := [tables[index] for index in silent]:
        shared[np.ix_(silent, silent)] = rows_in_common(guessed, same_subjects(guessed))
    return PublishedCounts(tables, shared, labels, notes)


def _with_sources(parts: Sequence[PublishedCounts]) -> tuple[PublishedTable, ...]:
    """Each file is a source, unless its lines name one or it counts another file's subjects."""
    given = [part.name or "labelled rows" for part in parts]
    names = [f"{n} ({i})" if given.count(n) > 1 else n for i, n in enumerate(given, start=1)]
    spellings = {name_key(t.source): t.source for part in parts for t in part.tables}
    tables, unsure = [], []
    for part, name in zip(parts, names, strict=True):
        for table in part.tables:
            tables.append(attrs.evolve(table, source=spellings[name_key(table.source)] or name))
            if part.shared_rows is None and not table.source:
                unsure.append(tables[-1])
    merged = {name: name for name in names}
    for group in same_subjects(unsure) if unsure else ():
        alike = {merged[unsure[index].source] for index in group}
        first = min(alike, key=names.index)
        merged = {name: first if source in alike else source for name, source in merged.items()}
    if len({merged.get(table.source, table.source) for table in tables}) == 1:
        return tuple(attrs.evolve(table, source="") for table in tables)
    return tuple(attrs.evolve(t, source=merged.get(t.source, t.source)) for t in tables)


def restricted(counts: PublishedCounts, features: Iterable[str]) -> PublishedCounts:
    """One file's tables on these features. A two-way table may be summed over its other one."""
    keys = set(map(name_key, features))
    one_way = {name_key(table.axes[0].feature) for table in counts.tables if len(table.axes) == 1}
    kept: dict[int, PublishedTable] = {}
    for index, table in enumerate(counts.tables):
        wanted = [name_key(axis.feature) in keys for axis in table.axes]
        if all(wanted):
            kept[index] = table
        elif any(wanted) and name_key((axis := table.axes[wanted[-1]]).feature) not in one_way:
            margin = table.counts.sum(axis=wanted.index(False))
            noise = table.added_variance * table.counts.size / margin.size
            kept[index] = attrs.evolve(table, axes=[axis], counts=margin, added_variance=noise)
    shared = counts.shared_rows
    return attrs.evolve(
        counts,
        tables=tuple(kept.values()),
        summaries=tuple(s for s in counts.summaries if name_key(s.feature) in keys),
        shared_rows=None if shared is None else shared[np.ix_(list(kept), list(kept))],
    )
