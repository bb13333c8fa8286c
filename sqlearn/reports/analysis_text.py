"""A fitted analysis in words and figures, the same on the terminal and on the page."""

import math

from sqlearn.cells.score import Estimate
from sqlearn.fitting.findings import Coefficient, Findings
from sqlearn.output import printable

NOT_FITTED = {
    "baseline": "baseline",
    "unobserved": "never observed",
    "constant": "constant",
    "matched": "matched by design",
}


def heading(findings: Findings) -> str:
    labels = findings.labels
    return (
        f"Log odds of '{labels.positive}' against '{labels.negative}', from {findings.rows:,} "
        f"labelled rows and {findings.reference_rows:,} reference rows."
    )


def weight_rows(findings: Findings) -> list[tuple[str, ...]]:
    """The header, a row for each term, and the intercept."""
    return [
        ("feature", "weight", "95% interval", "odds ratio", "95% interval"),
        *map(_weight_row, findings.terms),
        ("(intercept)", f"{findings.intercept:.4g}", "", "", ""),
    ]


def key_figures(findings: Findings) -> list[tuple[str, str, str]]:
    """A name, a value and a remark for each."""
    noise, bound = _interval(findings.noise, ".1%"), findings.error_bound
    figures = [
        (
            "Label noise",
            f"{findings.noise.value:.1%}",
            f"95% interval {noise}" if noise else "",
        ),
        ("Error bound", "none" if bound is None else f"{bound:.1%}", findings.error_bound_note),
        ("AUC", f"{findings.auc:.3f}", "if the model is right"),
        ("Prevalence", f"{findings.prevalence:.2%}", "if the model is right"),
    ]
    if (fit := findings.goodness) is not None:
        remark = f"{fit.statistic:.1f} on {fit.degrees_of_freedom:.0f} degrees of freedom"
        figures.append(("Goodness of fit", f"p = {fit.p_value:.2g}", remark))
    return figures


def term_name(term: Coefficient) -> str:
    return printable(f"{term.feature}: {term.level}" if term.level else term.feature)


def _weight_row(term: Coefficient) -> tuple[str, ...]:
    name, weight, ratio = term_name(term), term.weight, term.odds_ratio
    if term.status != "fitted":
        return name, "0", NOT_FITTED[term.status], "", ""
    return name, f"{weight.value:.4g}", _interval(weight), f"{ratio.value:.4g}", _interval(ratio)


def _interval(estimate: Estimate, style: str = ".4g") -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    return interval_text(estimate.low, estimate.high, style)


def interval_text(low: float, high: float, style: str) -> str:
    if math.isinf(low):
        return "unbounded" if math.isinf(high) else f"{high:{style}} or less"
    if math.isinf(high):
        return f"{low:{style}} or more" if low else "unbounded"
    return f"{low:{style}} to {high:{style}}"
