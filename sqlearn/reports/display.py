"""What printing an experiment's result shows, and what a notebook does."""

import math

import attrs

from sqlearn.experiments.results import Results
from sqlearn.output import printable
from sqlearn.reports.results_text import results_html, results_text
from sqlearn.reports.text import formatted, row_table


def as_text(value: object) -> str:
    if isinstance(value, Results):
        return results_text(value)
    # These load only now, since showing saved results has no use for the learners.
    from sqlearn.experiments.complexity import Complexity
    from sqlearn.experiments.planning import Plan
    from sqlearn.fitting.findings import ClassFindings, Findings
    from sqlearn.reports.summary import summary

    if isinstance(value, Findings | ClassFindings):
        return summary(value)
    if isinstance(value, Complexity):
        tables = attrs.asdict(value, recurse=False).items()
        return "\n\n".join(f"{name}\n{row_table(rows)}" for name, rows in tables if rows)
    assert isinstance(value, Plan)
    answers = {
        "proven bound": value.proven,
        "Cramer-Rao estimate": value.cramer_rao,
        "simulated need": value.simulated,
    }
    rows = [
        {"answer": name, "fragments": _count(answer.fragments), "meaning": answer.meaning}
        for name, answer in answers.items()
    ]
    return f"{printable(value.question)}\n\n{row_table(rows)}"


def as_html(value: object) -> str | None:
    return results_html(value) if isinstance(value, Results) else None


def _count(fragments: float | None) -> str:
    return "out of reach" if fragments == math.inf else formatted(fragments)
