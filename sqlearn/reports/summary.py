"""What ``fit`` and ``evaluate`` print."""

import textwrap
from collections.abc import Iterable

from sqlearn.data.notes import Diagnostic
from sqlearn.fitting.evaluation import Evaluation
from sqlearn.fitting.findings import ClassFindings, Findings
from sqlearn.output import printable
from sqlearn.reports import analysis_text as words
from sqlearn.reports.evaluation_text import class_rows, evaluation_heading, measured_figures
from sqlearn.reports.text import text_table

WIDTH = 100
MOST_SUSPECTS = 10
MOST_CLASSES = 12
MOST_WEIGHTS = 30
"""Of a robust fit. The page has them all."""


def summary(findings: Findings | ClassFindings) -> str:
    if isinstance(findings, ClassFindings):
        return _class_summary(findings)
    weights = words.weight_rows(findings)
    return _joined(
        _wrapped([words.heading(findings), words.learner_text(findings)]),
        text_table(weights, ("left", "right", "left", "right", "left", "left")[: len(weights[0])]),
        _figures(words.key_figures(findings)),
        _transitions(findings),
        _titled(words.BALANCE, words.balance_rows(findings)) if findings.balance else "",
        _titled(words.SOURCE_TESTS, words.source_test_rows(findings)) * bool(findings.source_tests),
        notes(findings.diagnostics),
    )


def _class_summary(findings: ClassFindings) -> str:
    weights, suspects = words.class_weight_rows(findings), findings.suspects[:MOST_SUSPECTS]
    few = len(weights) <= MOST_WEIGHTS + 2 and len(findings.classes) <= MOST_CLASSES
    return _joined(
        _wrapped([words.class_heading(findings), words.learner_text(findings)]),
        _titled(words.class_weights_text(findings), weights) if few else "",
        _figures(words.class_figures(findings)),
        _transitions(findings),
        _titled("Rows most likely mislabelled:", words.suspect_rows(suspects)) if suspects else "",
        notes(findings.diagnostics),
    )


def evaluation_summary(evaluation: Evaluation) -> str:
    return _joined(
        _wrapped([evaluation_heading(evaluation)]),
        _figures(measured_figures(evaluation)),
        text_table(class_rows(evaluation)),
        notes(evaluation.diagnostics),
    )


def notes(diagnostics: Iterable[Diagnostic]) -> str:
    return _wrapped(f"Note: {diagnostic.message}" for diagnostic in diagnostics)


def _transitions(findings: Findings | ClassFindings) -> str:
    if not words.shows_transitions(findings) or findings.transitions is None:
        return ""
    return _titled(words.TRANSITIONS, words.transition_rows(findings.transitions))


def _titled(title: str, lines: words.Lines) -> str:
    return f"{_wrapped([title])}\n{text_table(lines)}"


def _figures(figures: Iterable[words.Figure]) -> str:
    return _wrapped(
        f"{name}: {value}" + (f" ({remark.rstrip('.')})" if remark else "")
        for name, value, remark in figures
    )


def _joined(*sections: str) -> str:
    return "\n\n".join(filter(None, sections))


def _wrapped(paragraphs: Iterable[str]) -> str:
    wrapper = textwrap.TextWrapper(
        WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(printable(paragraph)) for paragraph in paragraphs if paragraph)
