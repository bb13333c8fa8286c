"""One printed cell, such as 847 (48.5), and the words that say what kind of figure it is."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias

import attrs

from sqlearn.data.features import LARGEST_VALUE

Shape: TypeAlias = Literal["plain", "fraction", "plus-minus", "pair", "interval"]

LONGEST_CELL = 300
_MARKS = re.compile(
    r"[*†‡§¶‖\u00ad\u200b\u00b9\u00b2\u00b3\u00aa\u02b0-\u02b8\u1d2c-\u1dbf\u2070-\u2079]"
    r"|<sup>.*?</sup>|</?(b|i|em|strong)>|\x00"
    r"|\^\w\^?|\[[a-z]\]|(?<=[\d)\]%]) ?[a-f](,[a-f])*$|(?<=\S) [a-f]$|(?<=\w)__\b|\b__(?=\w)"
)
_SPELLINGS = {
    "[\u2010-\u2015\u2212]": "-",
    r"(?<=\d)·(?=\d)": ".",
    r"\+ ?/ ?-|\+-": "±",
    r"<br ?/?>|&nbsp;": " ",
}
_HINTS = {
    "percent first": r"% ?[(\[](n|no\.?)(/n)?[)\]]",
    "count": r"\b(n|no\.?|number|count|frequency)( ?/ ?(n|total( no\.?)?))?,? ?[(\[]%[)\]]"
    r"|(?:^|[,(-] ?)(n|no\.|count)\)?$",
    "percent": r"%|\bper ?cent(age)?s?\b",
    "geometric": r"\bgeometric\b",
    "mean": r"\b(means?|average)\b",
    "median": r"\bmedians?\b",
    "sd": r"\b(sds?|s\.d\.?|std|standard deviations?)(?!\w)",
    "se": r"\b(sem?|s\.e\.(m\.)?|standard errors?)(?!\w)",
    "quartiles": r"\b(iqrs?|inter-?quartile( ranges?)?|q1\W+q3|p25\W+p75|25(th|%)\W+75(th|%)"
    r"( percentiles?)?)(?!\w)",
    "range": r"\b(range|min(imum)?\W+max(imum)?|minimum|maximum)\b",
    "confidence": r"(\b95 ?% ?)?\b(ci|confidence intervals?)\b",
}
_HINT = re.compile("|".join(f"(?P<h{i}>{form})" for i, form in enumerate(_HINTS.values())))


def plain_text(cell: str) -> str:
    """Without footnote marks, and with one kind of space and of dash."""
    text = unicodedata.normalize("NFKC", _MARKS.sub("", cell.strip()[:LONGEST_CELL]))
    for form, plain in _SPELLINGS.items():
        text = re.sub(form, plain, text)
    return " ".join(text.split())


def hints(text: str) -> frozenset[str]:
    """The kinds of figure that a label, a heading or a footnote names."""
    kinds = list(_HINTS)
    return frozenset(kinds[int(str(m.lastgroup)[1:])] for m in _HINT.finditer(text.lower()))


def without_hints(text: str) -> str:
    """In lower case, and without the brackets and commas that the hints leave behind."""
    text = re.sub(r"[(\[][\s,;±]*[)\]]", "", _HINT.sub("", text.lower()))
    return " ".join(re.sub(r"[(\[]\s*[)\]]", "", text).split()).strip(" ,;:±").removesuffix(" -")


class Printed(NamedTuple):
    value: float
    step: float
    """One unit of its last digit."""
    is_percent: bool = False

    @property
    def rounding_variance(self) -> float:
        return self.step**2 / 12


@attrs.frozen
class Figure:
    shape: Shape
    numbers: tuple[Printed, ...]


def decimal_mark(cells: Iterable[str]) -> str:
    """Square brackets do not count, since [45,60] is two numbers."""
    text = " ".join(re.sub(r"\[.*", "", cell) for cell in cells)
    points, commas = (
        len(re.findall(rf"\d[{mark}]\d\d?(?!\d)|(?<!\d)0[{mark}]\d", text)) for mark in ".,"
    )
    if points == commas:
        return "," if re.search(r"(?i)n ?= ?\d+\.\d{3}", text) else "."
    return "," if commas > points else "."


@functools.cache
def _forms(decimal: str) -> dict[Shape, re.Pattern[str]]:
    group = "[., ']".replace(decimal, "")
    whole = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+"
    n = rf"((?:< ?)?[+-]?(?:(?:{whole})(?:[{decimal}]\d+)?|[{decimal}]\d+)(?:e[+-]?\d\d?)? ?%?)"
    between = " ?(?:-|to|;|,) ?" if decimal == "." else " ?(?:-|to|;|, ) ?"
    forms: dict[Shape, str] = {
        "plain": n,
        "fraction": rf"{n} ?(?:/|of) ?{n}(?: ?[(\[]{n}[)\]])?",
        "plus-minus": rf"{n} ?(?:± ?{n}|\(± ?{n}\))",
        "pair": rf"{n} ?[(\[] ?(?:(?:sd|iqr)[ :=]*)?{n} ?[)\]]",
        "interval": rf"{n} ?[(\[] ?(?:(?:iqr|95% ci)[ :,]*)?{n}{between}{n} ?[)\]]",
    }
    return {shape: re.compile(form) for shape, form in forms.items()}


def read_figure(cell: str, decimal: str, *, expect_interval: bool = False) -> Figure | None:
    """150 (120,180) is an interval only if one is expected, or its brackets are square."""
    found: dict[Shape, Figure] = {}
    for shape, form in _forms(decimal).items():
        if match := form.fullmatch(cell.lower()):
            numbers = [_printed(text, decimal) for text in match.groups() if text]
            # "<0.1" is a rounded percentage, but "<5" on its own is a count that was withheld.
            withheld = cell.startswith("<") and not numbers[0].is_percent
            if not withheld and all(abs(n.value) < LARGEST_VALUE for n in numbers):
                found[shape] = Figure(shape, tuple(numbers))
    if "interval" in found and (expect_interval or "[" in cell):
        middle, low, high = found["interval"].numbers
        if low.value <= middle.value <= high.value:
            return found["interval"]
    return next(iter(found.values()), None)


def _printed(text: str, decimal: str) -> Printed:
    number = Decimal(re.sub(rf"[^\de+{decimal}-]", "", text).replace(",", "."))
    if text.startswith("<"):
        return Printed(float(number) / 2, float(number), "%" in text)
    return Printed(float(number), 10.0 ** int(number.as_tuple().exponent), "%" in text)
