"""The page that ``sqlearn fit --report`` writes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from sqlearn.data.notes import Diagnostic
from sqlearn.fitting.findings import ClassFindings, Findings, Provenance, RateTable
from sqlearn.output import write_text
from sqlearn.reports import analysis_text as words
from sqlearn.reports.figures import Drawing
from sqlearn.reports.odds_ratios import plot_effect, plot_forest
from sqlearn.reports.page import render
from sqlearn.reports.rates import OVERVIEW_COLUMNS, misfit, plot_rate_overview, plot_rate_table
from sqlearn.reports.sections import Note, Section

MAX_FOREST_TERMS = 600
MAX_RATE_TABLES = 420
MAX_DETAILED_TABLES = 16
_WORST_TABLES = 6
_FOREST_ROWS = 50
_OVERVIEW_TABLES = 10 * OVERVIEW_COLUMNS
_WARNINGS = (
    "poor fit",
    "not converged",
    "one class",
    "separation",
    "reference differs",
    "sources disagree",
)


def write_analysis_report(path: str | Path, findings: Findings | ClassFindings) -> None:
    """Write one self-contained HTML page."""
    if isinstance(findings, ClassFindings):
        title, details = "Fitted classifier", _class_sections(findings)
    else:
        title, details = "Fitted risk score", _score_sections(findings)
    sections = [
        Section("Summary", words.learner_text(findings), words.facts(findings)),
        diagnostics_section(findings.diagnostics),
        words.transitions(findings, words.MOST_CLASSES_ACROSS),
        *details,
        *_provenance(findings.provenance),
    ]
    write_text(Path(path), render(title, words.heading(findings), sections))


def diagnostics_section(diagnostics: Iterable[Diagnostic]) -> Section:
    notes = [
        Note(each.kind, each.message, "bad" if each.kind in _WARNINGS else "plain")
        for each in diagnostics
    ]
    return Section("Diagnostics", "" if notes else "Nothing to report.", notes=notes)


def _class_sections(findings: ClassFindings) -> Iterator[Section | None]:
    if findings.suspects:
        text = "Check these first. A row that no linear rule suits looks mislabelled too."
        yield Section(
            "Rows most likely mislabelled", text, table=words.suspect_rows(findings.suspects)
        )
    yield words.class_weights(findings)


def _score_sections(findings: Findings) -> Iterator[Section | None]:
    yield from (_forest(findings), _curves(findings), _rates(findings))
    text = (
        "For one unit of a number, or for a level, band or point of a curve against its baseline."
    )
    yield Section("Weights", text, table=words.weight_rows(findings))
    yield from words.comparisons(findings)


def _provenance(data: Provenance) -> Iterator[Section]:
    total = sum(rows for _, rows in data.outcomes)

    def counted(counts: Iterable[tuple[object, float]]) -> list[tuple[str, ...]]:
        return [(str(name), f"{rows:,.0f}", f"{rows / total:.1%}") for name, rows in counts]

    if data.files:
        yield Section("Inputs", table=[("holds", "file"), *data.files])
    if total:
        yield Section("Outcomes", table=[("label", "rows", "share"), *counted(data.outcomes)])
    if total and any(rows for _, rows in data.gaps):
        yield Section("Gaps", table=[("feature", "rows without", "share"), *counted(data.gaps)])
    elif total and data.gaps:
        yield Section("Gaps", "Every row shows every feature.")


def _forest(findings: Findings) -> Section:
    count = min(len(findings.terms), MAX_FOREST_TERMS)
    step = math.ceil(count / math.ceil(count / _FOREST_ROWS))
    pictures = [
        Drawing(
            f"forest {start}",
            "",
            partial(plot_forest, findings=findings, rows=slice(start, stop)),
            (4.5 if step == count else 2.4, 0.2 * (stop - start) + 0.1),
        ).picture()
        for start in range(0, count, step)
        for stop in [min(start + step, count)]
    ]
    text = (
        "Each is adjusted for the other features, with its 95% interval where the learner gives "
        "one. A number's odds ratio is for the step beside its name: a round figure near its "
        "standard deviation, so that all share a scale."
    )
    if count < len(findings.terms):
        text += f" The first {count} of {len(findings.terms):,} are drawn; the table has them all."
    return Section("Odds ratios", text, pictures=pictures)


def _curves(findings: Findings) -> Section | None:
    plots = [partial(plot_effect, findings=findings, feature=c.feature) for c in findings.curves]
    pictures = [
        Drawing(f"curve {i}", "", plot, (2.75, 1.9)).picture() for i, plot in enumerate(plots)
    ]
    text = (
        "Odds ratios against a value near the median, adjusted for the other features, with the "
        "95% interval at each dot. The dots span 99% of the reference. A curve goes on straight "
        "to the ends of its range, and is level beyond."
    )
    return Section("Curved effects", text, pictures=pictures) if pictures else None


def _rates(findings: Findings) -> Section | None:
    tables: Sequence[RateTable] = findings.rates
    if not tables:
        return None
    text = (
        f"The share of rows labelled {findings.labels.positive!r} in each cell: observed (blue, "
        "with 95% intervals) and fitted (orange). A curve that the fit misses calls for --smooth."
    )
    drawings = []
    if len(tables) <= MAX_DETAILED_TABLES:
        detailed = tables
    else:
        tables = sorted(tables, key=misfit, reverse=True)[:MAX_RATE_TABLES]
        detailed, drawings = tables[:_WORST_TABLES], list(_overviews(tables))
        shown = "all" if len(tables) == len(findings.rates) else f"{len(tables)} of the"
        text += (
            f" The worst fits come first: {len(detailed)} in detail, then {shown} "
            f"{len(findings.rates):,} tables, each on its own scale."
        )
    drawings[:0] = [
        Drawing(f"rates {index}", "", partial(plot_rate_table, table=table), (2.75, 1.6))
        for index, table in enumerate(detailed)
    ]
    pictures = [drawing.picture() for drawing in drawings]
    return Section("Observed against fitted", text, pictures=pictures)


def _overviews(tables: Sequence[RateTable]) -> Iterator[Drawing]:
    for start in range(0, len(tables), _OVERVIEW_TABLES):
        part = tables[start : start + _OVERVIEW_TABLES]
        size = (1.65 * OVERVIEW_COLUMNS, 1.05 * math.ceil(len(part) / OVERVIEW_COLUMNS))
        yield Drawing(f"overview {start}", "", partial(plot_rate_overview, tables=part), size)
