"""The page that ``sqlearn fit --report`` writes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from sqlearn.data.notes import Diagnostic
from sqlearn.fitting.findings import ClassFindings, Findings, Provenance, RateTable
from sqlearn.output import write_text
from sqlearn.reports import analysis_text as words
from sqlearn.reports.effects import plot_effect
from sqlearn.reports.figures import Drawing
from sqlearn.reports.forest import plot_forest
from sqlearn.reports.page import Note, PageTable, Section, render
from sqlearn.reports.rates import OVERVIEW_COLUMNS, misfit, plot_rate_overview, plot_rate_table

MAX_FOREST_TERMS = 600
MAX_RATE_TABLES = 420
MAX_DETAILED_TABLES = 16
MAX_CLASSES_ACROSS = 12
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
        title, heading = "Fitted classifier", words.class_heading(findings)
        figures, details = words.class_figures(findings), list(_class_sections(findings))
    else:
        title, heading = "Fitted risk score", words.heading(findings)
        weights = Section(
            heading="Weights",
            text="For one unit of a number, or for a level, band or point of a curve against "
            "its baseline.",
            table=page_table(words.weight_rows(findings)),
        )
        figures = words.key_figures(findings)
        details = [_forest(findings), *_curves(findings), *_rates(findings), weights]
        details += _comparisons(findings)
    sections = [
        Section(heading="Summary", text=words.learner_text(findings), facts=figures),
        diagnostics_section(findings.diagnostics),
        *_transitions(findings),
        *details,
        *_provenance(findings.provenance),
    ]
    write_text(Path(path), render(title, heading, sections))


def page_table(lines: words.Lines) -> PageTable:
    return PageTable(lines[0], lines[1:])


def diagnostics_section(diagnostics: Iterable[Diagnostic]) -> Section:
    notes = [
        Note(each.kind, each.message, "bad" if each.kind in _WARNINGS else "plain")
        for each in diagnostics
    ]
    return Section(heading="Diagnostics", text="" if notes else "Nothing to report.", notes=notes)


def _transitions(findings: Findings | ClassFindings) -> Iterator[Section]:
    if words.shows_transitions(findings) and findings.transitions:
        table = page_table(words.transition_rows(findings.transitions, MAX_CLASSES_ACROSS))
        yield Section(heading="Label noise", text=words.TRANSITIONS, table=table)


def _class_sections(findings: ClassFindings) -> Iterator[Section]:
    if findings.suspects:
        yield Section(
            heading="Rows most likely mislabelled",
            text="Check these first. A row that no linear rule suits looks mislabelled too.",
            table=page_table(words.suspect_rows(findings.suspects)),
        )
    if len(findings.classes) <= MAX_CLASSES_ACROSS:
        table = page_table(words.class_weight_rows(findings))
        yield Section(heading="Weights", text=words.class_weights_text(findings), table=table)


def _provenance(data: Provenance) -> Iterator[Section]:
    total = sum(rows for _, rows in data.outcomes)

    def counted(header: tuple[str, ...], counts: Iterable[tuple[object, float]]) -> PageTable:
        return PageTable(header, [(str(k), f"{n:,.0f}", f"{n / total:.1%}") for k, n in counts])

    if data.files:
        yield Section(heading="Inputs", table=PageTable(("holds", "file"), data.files))
    if total:
        yield Section(heading="Outcomes", table=counted(("label", "rows", "share"), data.outcomes))
    if total and any(rows for _, rows in data.gaps):
        yield Section(
            heading="Gaps", table=counted(("feature", "rows without", "share"), data.gaps)
        )
    elif total and data.gaps:
        yield Section(heading="Gaps", text="Every row shows every feature.")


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
    return Section(heading="Odds ratios", text=text, pictures=pictures)


def _comparisons(findings: Findings) -> Iterator[Section]:
    if findings.balance:
        table = page_table(words.balance_rows(findings))
        yield Section(heading="Balance", text=words.BALANCE, table=table)
    if findings.source_tests:
        table = page_table(words.source_test_rows(findings))
        yield Section(heading="Sources", text=words.SOURCE_TESTS, table=table)


def _curves(findings: Findings) -> Iterator[Section]:
    plots = [partial(plot_effect, findings=findings, feature=c.feature) for c in findings.curves]
    if plots:
        yield Section(
            heading="Curved effects",
            text="Odds ratios against a value near the median, adjusted for the other features, "
            "with the 95% interval at each dot. The dots span 99% of the reference. A curve "
            "goes on straight to the ends of its range, and is level beyond.",
            pictures=[
                Drawing(f"curve {index}", "", plot, (2.75, 1.9)).picture()
                for index, plot in enumerate(plots)
            ],
        )


def _rates(findings: Findings) -> Iterator[Section]:
    tables: Sequence[RateTable] = findings.rates
    if not tables:
        return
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
    yield Section(heading="Observed against fitted", text=text, pictures=pictures)


def _overviews(tables: Sequence[RateTable]) -> Iterator[Drawing]:
    for start in range(0, len(tables), _OVERVIEW_TABLES):
        part = tables[start : start + _OVERVIEW_TABLES]
        size = (1.65 * OVERVIEW_COLUMNS, 1.05 * math.ceil(len(part) / OVERVIEW_COLUMNS))
        yield Drawing(f"overview {start}", "", partial(plot_rate_overview, tables=part), size)
