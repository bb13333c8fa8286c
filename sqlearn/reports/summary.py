"""What ``fit`` prints."""

import textwrap
from collections.abc import Iterable

from sqlearn.data.notes import Diagnostic
from sqlearn.fitting.findings import Findings
from sqlearn.output import printable
from sqlearn.reports.analysis_text import heading, key_figures, weight_rows
from sqlearn.reports.text import text_table

WIDTH = 100


def summary(findings: Findings) -> str:
    figures = (
        f"{name}: {value}" + (f" ({remark.rstrip('.')})" if remark else "")
        for name, value, remark in key_figures(findings)
    )
    sections = [
        _wrapped([heading(findings)]),
        text_table(weight_rows(findings), ("left", "right", "left", "right", "left")),
        _wrapped(figures),
        notes(findings.diagnostics),
    ]
    return "\n\n".join(filter(None, sections))


def notes(diagnostics: Iterable[Diagnostic]) -> str:
    return _wrapped(f"Note: {diagnostic.message}" for diagnostic in diagnostics)


def _wrapped(paragraphs: Iterable[str]) -> str:
    wrapper = textwrap.TextWrapper(
        WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(printable(paragraph)) for paragraph in paragraphs)
