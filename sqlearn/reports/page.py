"""What a page holds, and the one template that turns it into HTML."""

import functools
import re
from collections.abc import Sequence

import attrs
import jinja2
from markupsafe import Markup

from sqlearn.output import printable
from sqlearn.reports.text import MAX_CELL, shortened

MAX_TEXT = 2_000


@attrs.frozen
class PageTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds figures, which are set flush right."""
        return [
            any(re.match(r"[->]?\d", row[column]) and len(row[column]) < 30 for row in self.rows)
            for column in range(len(self.header))
        ]


@attrs.frozen
class Picture:
    svg: Markup
    caption: str
    file: str = ""


@attrs.frozen
class Note:
    tag: str
    text: str
    tone: str = "plain"
    """Or "good" or "bad"."""


@attrs.frozen(kw_only=True)
class Section:
    heading: str
    text: str = ""
    facts: Sequence[tuple[str, str, str]] = ()
    """Headline figures: a name, a value and a remark."""
    notes: Sequence[Note] = ()
    pictures: Sequence[Picture] = ()
    table: PageTable | None = None
    listings: Sequence[tuple[str, str]] = ()
    """Titled blocks of code."""


def render(title: str, subtitle: str, sections: Sequence[Section], *, whole: bool = True) -> str:
    """A page that loads and runs nothing; unless ``whole``, only a part to put in a notebook."""
    return _template().render(title=title, subtitle=subtitle, sections=sections, whole=whole)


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
    environment.filters.update(listing=_listing, cell=functools.partial(shortened, most=MAX_CELL))
    return environment.get_template("page.html")


def _shown(value: object) -> object:
    return value if isinstance(value, Markup) else printable(shortened(str(value), MAX_TEXT))


def _listing(code: str) -> Markup:
    """Whole, and with its white space, so that it can be copied."""
    return Markup.escape(re.sub(r"\S+", lambda word: printable(word[0]), code))
