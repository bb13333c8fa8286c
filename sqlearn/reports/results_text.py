"""A run's tables and verdicts: on the terminal, in a notebook, and as parts of its page."""

import textwrap
from collections import Counter
from collections.abc import Iterator

import attrs

from sqlearn.experiments.results import Results
from sqlearn.experiments.rows import filled, grouped
from sqlearn.output import printable
from sqlearn.reports.sections import WIDTH, Note, Section, plain_text
from sqlearn.reports.text import row_lines, text_table

MAX_SHOWN_ROWS = 200
MAX_PRINTED_ROWS = 20


def results_text(results: Results) -> str:
    lines = [f"{note.tag}: {note.text}" for note in _verdicts(results)]
    lines += _failures(results) + _warnings(results)
    # A scenario's author knows its description; a verdict on noise needs its terms beside it.
    terms = "" if results.scenario else textwrap.fill(printable(results.description), WIDTH)
    parts = [printable(title(results)), "\n".join(map(printable, lines)), terms]
    for place, (name, section, total) in enumerate(_tables(results)):
        # Curves only back up the findings. Without verdicts, the shortest table is the result.
        is_long = total > MAX_PRINTED_ROWS / (2 if name == "curves" else 1)
        if is_long and (results.verdicts or place):
            parts.append(f"{printable(name)}: {total:,} rows, left to the report")
        else:
            parts.append(f"{printable(name)}\n{text_table(section.table)}\n{section.footnote}")
    return plain_text(*map(str.rstrip, parts))


def title(results: Results) -> str:
    return f"{results.name} (seed {results.seed})"


def verdict_section(results: Results) -> Section | None:
    notes = _verdicts(results) + [Note("error", text, "bad") for text in _failures(results)]
    notes += [Note("note", text) for text in _warnings(results)]
    return Section("Verdicts", notes=notes) if notes else None


def table_sections(results: Results) -> list[Section]:
    return [section for _, section, _ in _tables(results)]


def _verdicts(results: Results) -> list[Note]:
    marks = {True: ("held", "good"), False: ("FAILED", "bad")}
    return [
        Note(tag, f"{verdict.claim} (found {verdict.found})", tone)
        for verdict in results.verdicts
        for tag, tone in [marks[verdict.held]]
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


def _tables(results: Results) -> Iterator[tuple[str, Section, int]]:
    """Each table's name, its first rows, and how many it has. The shortest hold the conclusions."""
    tables = [(name, rows, len(rows)) for name, rows in results.tables.items()]
    if not results.tables.get("curves"):  # They say the same, with intervals.
        settings = list(grouped(results.trials, results.labels).values())
        first = [row for rows in settings[:MAX_SHOWN_ROWS] for row in rows]
        repeats = max(row["trial"] for row in results.trials) + 1
        name = f"means of {repeats:,} trials" if repeats > 1 else "trials"
        tables.insert(0, (name, attrs.evolve(results, trials=first).summary(), len(settings)))
    for name, rows, total in sorted(tables, key=lambda table: (table[2], table[0] == "curves")):
        if rows:
            lines = row_lines(filled(rows[:MAX_SHOWN_ROWS]))
            rest = f"The first {MAX_SHOWN_ROWS} of {total:,} rows." * (total > MAX_SHOWN_ROWS)
            yield name, Section(name[:1].upper() + name[1:], table=lines, footnote=rest), total
