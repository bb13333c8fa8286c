"""A run's tables and verdicts: on the terminal, in a notebook, and as parts of its page."""

from collections import Counter
from collections.abc import Iterator

import attrs

from sqlearn.experiments.results import Results
from sqlearn.experiments.rows import Row, filled, grouped
from sqlearn.output import printable
from sqlearn.reports.page import Note, PageTable, Section, render
from sqlearn.reports.text import cells, row_table

MAX_SHOWN_ROWS = 200


def results_text(results: Results) -> str:
    tables = [f"{printable(n)}\n{row_table(rows)}\n{note}" for n, rows, note in _tables(results)]
    lines = _failures(results) + [f"{note.tag}: {note.text}" for note in _verdicts(results)]
    parts = [printable(_title(results)), *tables, "\n".join(map(printable, lines))]
    return "\n\n".join(map(str.rstrip, parts)).rstrip()


def results_html(results: Results) -> str:
    sections = [*table_sections(results), *verdict_sections(results)]
    return render(_title(results), results.description, sections, whole=False)


def verdict_sections(results: Results) -> Iterator[Section]:
    if notes := _verdicts(results) + [Note("error", text, "bad") for text in _failures(results)]:
        yield Section(heading="Verdicts", notes=notes)


def table_sections(results: Results) -> Iterator[Section]:
    # The shortest tables hold the conclusions.
    for name, rows, note in sorted(_tables(results), key=lambda table: len(table[1])):
        yield Section(heading=name[:1].upper() + name[1:], table=PageTable(*cells(rows), note))


def _title(results: Results) -> str:
    return f"{results.name} (seed {results.seed})"


def _verdicts(results: Results) -> list[Note]:
    return [
        Note(
            "held" if v.held else "FAILED",
            f"{v.claim} (found {v.found})",
            "good" if v.held else "bad",
        )
        for v in results.verdicts
    ]


def _failures(results: Results) -> list[str]:
    """The commonest reasons why trials failed."""
    reasons = Counter(row["failure"] for row in results.trials if row["failure"])
    return [f"{count} failed with {reason}" for reason, count in reasons.most_common(5)]


def _tables(results: Results) -> Iterator[tuple[str, list[Row], str]]:
    """Each table's name, its first rows, and a note on any others."""
    tables = [(name, rows, len(rows)) for name, rows in results.tables.items()]
    if not results.tables.get("curves"):  # They say the same, with intervals.
        settings = list(grouped(results.trials, results.labels).values())
        first = [row for rows in settings[:MAX_SHOWN_ROWS] for row in rows]
        repeats = max(row["trial"] for row in results.trials) + 1
        name = f"means of {repeats:,} trials" if repeats > 1 else "trials"
        tables.insert(0, (name, attrs.evolve(results, trials=first).summary(), len(settings)))
    for name, rows, total in tables:
        note = f"The first {MAX_SHOWN_ROWS} of {total:,} rows." * (total > MAX_SHOWN_ROWS)
        if rows:
            yield name, filled(rows[:MAX_SHOWN_ROWS]), note
