"""The parts of a report. Each is written once, for the terminal and for a page alike."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import attrs

from sqlearn.data.notes import Diagnostic
from sqlearn.output import printable
from sqlearn.reports.text import Lines, text_table

WIDTH = 100

Fact: TypeAlias = tuple[str, str, str]
"""A headline figure: a name, a value and a remark."""


@attrs.frozen
class Picture:
    svg: str
    caption: str
    file: str = ""


@attrs.frozen
class Note:
    tag: str
    text: str
    tone: str = "plain"
    """Or "good" or "bad"."""


@attrs.frozen
class Section:
    """The terminal shows its text, facts and table. A page shows it all."""

    heading: str
    text: str = ""
    facts: Sequence[Fact] = ()
    notes: Sequence[Note] = ()
    pictures: Sequence[Picture] = ()
    table: Lines = ()
    footnote: str = ""
    listings: Sequence[tuple[str, str]] = ()
    """Titled blocks of code."""


def plain_text(*parts: Section | str | None) -> str:
    """For the terminal, with an empty line between the parts that hold anything."""
    texts = (_section_text(part) if isinstance(part, Section) else part for part in parts)
    return "\n\n".join(filter(None, texts))


def wrapped(paragraphs: Iterable[str]) -> str:
    wrapper = textwrap.TextWrapper(
        WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(printable(paragraph)) for paragraph in paragraphs if paragraph)


def notes(diagnostics: Iterable[Diagnostic]) -> str:
    return wrapped(f"Note: {diagnostic.message}" for diagnostic in diagnostics)


def _section_text(section: Section) -> str:
    facts = (
        f"{name}: {value}" + (f" ({remark.rstrip('.')})" if remark else "")
        for name, value, remark in section.facts
    )
    return "\n".join(filter(None, [wrapped([section.text, *facts]), text_table(section.table)]))
