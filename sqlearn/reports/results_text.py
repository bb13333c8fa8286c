"""The parts of a run's page that need no figure. A notebook shows these alone."""

from collections.abc import Iterator

from sqlearn.experiments.results import Results, columns, formatted
from sqlearn.reports.page import Note, Section, Table


def verdict_sections(results: Results) -> Iterator[Section]:
    notes = [
        Note("held" if v.held else "FAILED", f"{v.claim} (found {v.found})", _tone(v.held))
        for v in results.verdicts
    ]
    notes += [Note("error", failure, _tone(False)) for failure in results.failures()]
    if notes:
        yield Section(heading="Verdicts", notes=notes)


def table_sections(results: Results) -> Iterator[Section]:
    # The shortest tables hold the conclusions.
    for name, rows, note in sorted(results.shown_tables(), key=lambda table: len(table[1])):
        header = columns(rows)
        cells = [[formatted(row.get(column)) for column in header] for row in rows]
        yield Section(heading=name[:1].upper() + name[1:], table=Table(header, cells, note))


def _tone(held: bool) -> str:
    return "good" if held else "bad"
