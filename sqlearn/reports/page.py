"""The one template that turns sections into HTML."""

import functools
import re
from collections.abc import Iterable

import jinja2
from markupsafe import Markup

from sqlearn.output import printable
from sqlearn.reports.sections import Section
from sqlearn.reports.text import MAX_CELL, Lines, shortened

MAX_TEXT = 2_000


def render(
    title: str, subtitle: str, sections: Iterable[Section | None], *, whole: bool = True
) -> str:
    """A page that loads and runs nothing; unless ``whole``, only a part to put in a notebook."""
    shown = list(filter(None, sections))
    return _template().render(title=title, subtitle=subtitle, sections=shown, whole=whole)


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    cell = functools.partial(shortened, most=MAX_CELL)
    environment.filters.update(listing=_listing, numeric=_numeric, cell=cell)
    return environment.get_template("page.html")


def _shown(value: object) -> object:
    return value if isinstance(value, Markup) else printable(shortened(str(value), MAX_TEXT))


def _listing(code: str) -> Markup:
    """Whole, and with its white space, so that it can be copied."""
    return Markup.escape(re.sub(r"\S+", lambda word: printable(word[0]), code))


def _numeric(table: Lines) -> list[bool]:
    """For each column, whether it holds figures, which are set flush right."""
    return [
        any(re.match(r"[->]?\d", cell) and len(cell) < 30 for cell in column[1:])
        for column in zip(*table, strict=True)
    ]
