"""How people write gaps and numbers in a cell."""

import math
import re
import unicodedata
from collections.abc import Iterable

import attrs

from sqlearn.data.names import MISSING_TEXT

DASHES = frozenset({"-", "--", "\N{EN DASH}", "\N{EM DASH}"})
# These are gaps among numbers, but can be real levels or labels: "none", or "-" beside "+".
MISSING_NUMBER = MISSING_TEXT | DASHES | {"-nan", "none", ".."}

_TRUTH = {"true": 1.0, "false": 0.0}
_PLAIN = re.compile(r"[+-]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?|inf|infinity)")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_LONGEST_NUMBER = 400  # Keeps the patterns quick on a cell that is a page of digits.


def tidy(cell: str) -> str:
    """Fold case, no-break spaces, full-width digits and the typeset minus sign."""
    return unicodedata.normalize("NFKC", cell).strip().lower().replace("\N{MINUS SIGN}", "-")


def looks_like_number(cell: str) -> bool:
    text = tidy(cell)
    return len(text) <= _LONGEST_NUMBER and bool(
        text in _TRUTH or _PLAIN.fullmatch(text) or _GROUPED.fullmatch(text)
    )


@attrs.frozen
class Notation:
    """Settles what 1,234 and 1.234 mean. Every other number can be read in one way only."""

    decimal: str = "."
    groups_thousands: bool = False

    @classmethod
    def of(cls, cells: Iterable[str], delimiter: str) -> "Notation":
        votes, grouping = {".": 0, ",": 0}, set()
        for text in map(tidy, cells):
            if len(text) > _LONGEST_NUMBER or _EITHER_WAY.fullmatch(text):
                continue
            if grouped := _GROUPED.fullmatch(text):
                grouping.add(grouped[1])
                text = text.replace(grouped[1], "")
            if _PLAIN.fullmatch(text):
                for mark in votes:
                    votes[mark] += mark in text
        # Spreadsheets separate cells by semicolons where the comma is taken by decimals.
        decimal = max(",." if delimiter == ";" else ".,", key=votes.__getitem__)
        return cls(decimal, groups_thousands=bool(grouping & (set(votes) - {decimal})))

    def number(self, cell: str) -> float:
        """The cell's value, or NaN for a gap. The error's text follows the cell in a message."""
        text = tidy(cell)
        if text in MISSING_NUMBER:
            return math.nan
        if text in _TRUTH:
            return _TRUTH[text]
        if not looks_like_number(text):
            raise ValueError("is not a number. Correct it, or leave the cell empty")
        if either := _EITHER_WAY.fullmatch(text):
            if either[1] == self.decimal:
                return float(text.replace(",", "."))
            if not self.groups_thousands:
                raise ValueError(
                    f"could have a decimal mark or a thousands separator in {either[1]!r}. "
                    "Save the file with plain numbers, like 1234.5"
                )
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        return float(text.replace(",", "."))
