"""What ``fit`` prints."""

import textwrap
from collections.abc import Iterable

from sqlearn.analysis.findings import Diagnostic, Findings
from sqlearn.output import printable
from sqlearn.reports.analysis_text import heading, key_figures, weight_rows

WIDTH = 100


def summary(findings: Findings) -> str:
    figures = (
        f"{name}: {value}" + (f" ({remark.rstrip('.')})" if remark else "")
        for name, value, remark in key_figures(findings)
    )
    sections = [
        _wrapped([heading(findings)]),
        _aligned(weight_rows(findings)),
        _wrapped(figures),
        notes(findings.diagnostics),
    ]
    return "\n\n".join(filter(None, sections))


def notes(diagnostics: Iterable[Diagnostic]) -> str:
    return _wrapped(f"Note: {diagnostic.message}" for diagnostic in diagnostics)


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
