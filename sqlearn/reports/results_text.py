"""A run's tables and verdicts: on the terminal, in a notebook, and as parts of its page."""

import textwrap
from collections import Counter
from collections.abc import Iterator

import attrs

from sqlearn.experiments.results import Results
from sqlearn.experiments.rows import Row, filled, grouped
from sqlearn.output import printable
from sqlearn.reports.page import Note, PageTable, Section, render
from sqlearn.reports.text import cells, row_table

MAX_SHOWN_ROWS = 200
MAX_PRINTED_ROWS = 20


def results_text(results: Results) -> str:
    lines = [f"{note.tag}: {note.text}" for note in _verdicts(results)]
    lines += _failures(results) + _warnings(results)
    # A scenario's author knows its description; a verdict on noise needs its terms beside it.
    terms = "" if results.scenario else textwrap.fill(printable(results.description), 100)
    parts = [printable(_title(results)), "\n".join(map(printable, lines)), terms]
    for name, rows, total in _shortest_first(results):
        # Curves only back up the findings. Without verdicts, the shortest table is the result.
        is_long = total > MAX_PRINTED_ROWS or (name == "curves" and total > MAX_PRINTED_ROWS / 2)
        is_needed = not results.verdicts and len(parts) == 3
        if is_long and not is_needed:
            parts.append(f"{printable(name)}: {total:,} rows, left to the report")
        else:
            parts.append(f"{printable(name)}\n{row_table(rows)}\n{_rest(total)}")
    return "\n\n".join(filter(None, map(str.rstrip, parts)))


def results_html(results: Results) -> str:
    sections = [*verdict_sections(results), *table_sections(results)]
    return render(_title(results), results.description, sections, whole=False)


def verdict_sections(results: Results) -> Iterator[Section]:
    notes = _verdicts(results) + [Note("error", text, "bad") for text in _failures(results)]
    if notes := notes + [Note("note", text) for text in _warnings(results)]:
        yield Section(heading="Verdicts", notes=notes)


def table_sections(results: Results) -> Iterator[Section]:
    for name, rows, total in _shortest_first(results):
        yield Section(
            heading=name[:1].upper() + name[1:], table=PageTable(*cells(rows), _rest(total))
        )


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


def _warnings(results: Results) -> list[str]:
    warned = grouped((row for row in results.trials if row.get("_warning")), ["learner"])
    return [
        f"{name} warned in {len(rows)} trials, first with {rows[0]['_warning'].rstrip(':')}"
        for (name,), rows in list(warned.items())[:5]
    ]


def _shortest_first(results: Results) -> list[tuple[str, list[Row], int]]:
    """The shortest tables hold the conclusions."""
    return sorted(_tables(results), key=lambda table: (table[2], table[0] == "curves"))


def _rest(total: int) -> str:
    return f"The first {MAX_SHOWN_ROWS} of {total:,} rows." * (total > MAX_SHOWN_ROWS)


def _tables(results: Results) -> Iterator[tuple[str, list[Row], int]]:
    """Each table's name, its first rows, and how many it has."""
    tables = [(name, rows, len(rows)) for name, rows in results.tables.items()]
    if not results.tables.get("curves"):  # They say the same, with intervals.
        settings = list(grouped(results.trials, results.labels).values())
        first = [row for rows in settings[:MAX_SHOWN_ROWS] for row in rows]
        repeats = max(row["trial"] for row in results.trials) + 1
        name = f"means of {repeats:,} trials" if repeats > 1 else "trials"
        tables.insert(0, (name, attrs.evolve(results, trials=first).summary(), len(settings)))
    for name, rows, total in tables:
        if rows:
            yield name, filled(rows[:MAX_SHOWN_ROWS]), total
