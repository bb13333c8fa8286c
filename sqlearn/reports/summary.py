"""What ``fit`` and ``evaluate`` print."""

from sqlearn.fitting.evaluation import Evaluation
from sqlearn.fitting.findings import ClassFindings, Findings
from sqlearn.reports import analysis_text as words
from sqlearn.reports.evaluation_text import class_rows, evaluation_heading, measured_facts
from sqlearn.reports.sections import Section, notes, plain_text, wrapped
from sqlearn.reports.text import text_table

WIDEST_MATRIX = 4
MOST_SUSPECTS = 10
MOST_TERMS = 30
"""Of a robust fit. The page has them all."""
_WEIGHT_COLUMNS = ("left", "right", "left", "right", "left", "left")


def summary(findings: Findings | ClassFindings) -> str:
    if isinstance(findings, ClassFindings):
        weights = plain_text(words.class_weights(findings)) * (len(findings.terms) <= MOST_TERMS)
        suspects = words.suspect_rows(findings.suspects[:MOST_SUSPECTS])
        title = "Rows most likely mislabelled:"
        details = [Section("Suspects", title, table=suspects)] * bool(findings.suspects)
    else:
        lines, details = words.weight_rows(findings), list(words.comparisons(findings))
        weights = text_table(lines, _WEIGHT_COLUMNS[: len(lines[0])])
    return plain_text(
        wrapped([words.heading(findings), words.learner_text(findings)]),
        weights,
        Section("Summary", facts=words.facts(findings)),
        words.transitions(findings, WIDEST_MATRIX),
        *details,
        notes(findings.diagnostics),
    )


def evaluation_summary(evaluation: Evaluation) -> str:
    return plain_text(
        wrapped([evaluation_heading(evaluation)]),
        Section("Summary", facts=measured_facts(evaluation)),
        text_table(class_rows(evaluation)),
        notes(evaluation.diagnostics),
    )
