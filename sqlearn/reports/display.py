"""What printing a result shows, and what a notebook does."""

import math
from typing import TYPE_CHECKING, Any

import attrs

from sqlearn.experiments.results import Results
from sqlearn.output import printable
from sqlearn.reports.results_text import results_text, table_sections, title, verdict_section
from sqlearn.reports.text import row_table

if TYPE_CHECKING:
    from sqlearn.experiments.planning import Plan
    from sqlearn.experiments.robustness.worst_noise import WorstNoise


def as_text(value: Any) -> str:
    if isinstance(value, Results):
        return results_text(value)
    # By name, since importing the classes would load every learner to print any result.
    match type(value).__name__:
        case "Complexity":
            tables = attrs.asdict(value, recurse=False).items()
            return "\n\n".join(f"{name}\n{row_table(rows)}" for name, rows in tables if rows)
        case "Plan":
            return _plan_text(value)
        case "WorstNoise":
            return _worst_text(value)
    from sqlearn.reports.summary import summary

    return summary(value)


def as_html(value: object) -> str | None:
    if not isinstance(value, Results):
        return None
    from sqlearn.reports.page import render

    sections = [verdict_section(value), *table_sections(value)]
    return render(title(value), value.description, sections, whole=False)


def _plan_text(plan: "Plan") -> str:
    answers = {
        "proven bound": plan.proven,
        "Cramer-Rao estimate": plan.cramer_rao,
        "simulated need": plan.simulated,
    }
    rows = [
        {"answer": name, "fragments": count, "meaning": answer.meaning}
        for name, answer in answers.items()
        for count in ["out of reach" if answer.fragments == math.inf else answer.fragments]
    ]
    return f"{printable(plan.question)}\n\n{row_table(rows)}"


def _worst_text(worst: "WorstNoise") -> str:
    lines = [f"The worst found in {worst.fits} fits is {worst.description}:", f"    {worst.model}"]
    if worst.errors:
        lines.append(
            f"Mean error {worst.error:.3g} in {len(worst.errors)} fresh trials, from "
            f"{min(worst.errors):.3g} to {max(worst.errors):.3g}."
        )
    if worst.failures:
        lines.append(f"{len(worst.failures)} raised, and count as 1: {worst.failures[0]}")
    return "\n".join(lines)
