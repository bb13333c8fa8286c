"""What ``fit`` prints."""

import textwrap
from collections.abc import Iterable, Iterator

from sqlearn.analysis.findings import Diagnostic, Findings, Term
from sqlearn.learners.cell_model.score import Estimate
from sqlearn.output import printable

WIDTH = 100
_NOT_FITTED = {
    "baseline": "baseline",
    "unobserved": "never observed",
    "constant": "constant",
    "matched": "matched by design",
}


def summary(findings: Findings) -> str:
    labels = findings.labels
    heading = (
        f"Log odds of '{labels.positive}' against '{labels.negative}', from {findings.rows:,} "
        f"labelled rows and {findings.reference_rows:,} reference rows."
    )
    sections = [
        _wrapped([heading]),
        _aligned(
            [
                ("feature", "weight", "95% interval", "odds ratio", "95% interval"),
                *map(_term, findings.terms),
                ("(intercept)", f"{findings.intercept:.4g}", "", "", ""),
            ]
        ),
        _wrapped(_figures(findings)),
        notes(findings.diagnostics),
    ]
    return "\n\n".join(filter(None, sections))


def notes(diagnostics: Iterable[Diagnostic]) -> str:
    return _wrapped(f"Note: {diagnostic.message}" for diagnostic in diagnostics)


def _term(term: Term) -> tuple[str, ...]:
    name = printable(f"{term.feature}: {term.level}" if term.level else term.feature)
    if term.status != "fitted":
        return name, "0", _NOT_FITTED[term.status], "", ""
    weight, ratio = term.weight, term.odds_ratio
    return name, f"{weight.value:.4g}", _interval(weight), f"{ratio.value:.4g}", _interval(ratio)


def _interval(estimate: Estimate, style: str = ".4g") -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    return f"{estimate.low:{style}} to {estimate.high:{style}}"


def _figures(findings: Findings) -> Iterator[str]:
    interval = _interval(findings.noise, ".1%")
    yield f"Label noise: {findings.noise.value:.1%} " + (
        f"(95% interval {interval})" if interval else "(fixed)"
    )
    bound = "none" if findings.error_bound is None else f"{findings.error_bound:.1%}"
    yield f"Error bound: {bound}. {findings.error_bound_note}"
    yield f"If the model is right: AUC {findings.auc:.3f}, prevalence {findings.prevalence:.2%}"
    if (goodness := findings.goodness) is not None:
        yield (
            f"Goodness of fit: {goodness.statistic:.1f} on {goodness.degrees_of_freedom:.0f} "
            f"degrees of freedom, p = {goodness.p_value:.2g}"
        )


def _aligned(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, "<><><", widths, strict=True)
        ).rstrip()
        for row in rows
    )


def _wrapped(paragraphs: Iterable[str]) -> str:
    wrapper = textwrap.TextWrapper(
        WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(printable(paragraph)) for paragraph in paragraphs)
