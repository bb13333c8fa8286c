"""Bands as people type them (50-59, <50, 70+), and the edges that they mean."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Literal

import attrs

from sqlearn.data.files.spelling import Notation, tidy
from sqlearn.data.names import number_text

_NUMBER = r"[+-]?(?:inf|(?:\d+(?:[.,]\d+)*|\.\d+)(?:e[+-]?\d+)?)"
_UNIT = r"(?: ?(?:%|(?!(?:to|and|or|plus)\b)[^\W\d][\w/]*))?"
_LOW, _HIGH = f"(?P<low>{_NUMBER}){_UNIT}", f"(?P<high>{_NUMBER}){_UNIT}"
_BELOW = "(?P<below><|under|below|less than)"
_ABOVE = "(?P<above>>|over|above|more than)"
_FORMS = [
    re.compile(form)
    for form in (
        rf"(?P<low>(?P<high>(?P<through>){_NUMBER}))",
        rf"{_ABOVE}? ?{_LOW} ?(?:-|to) ?{_BELOW}? ?{_HIGH}",
        rf"(?:\[|(?P<above>\()){_LOW} ?[,;] ?{_HIGH}(?:(?P<through>\])|(?P<below>\)))",
        rf"(?:{_BELOW}|(?P<through><=|≤|up to)) ?{_HIGH}",
        rf"{_HIGH} (?P<through>and|or) (?:under|below|less|fewer|younger)",
        rf"(?:{_ABOVE}|>=|≥|at least) ?{_LOW}",
        rf"{_LOW} ?(?:\+|plus|(?:and|or) (?:over|above|more|older)){_UNIT}",
    )
]
_LONGEST_BAND = 80


@attrs.frozen(order=True)
class Band:
    low: float
    excludes_low: bool
    high: float
    high_end: Literal["included", "excluded", "unsaid"] = "unsaid"
    text: str = attrs.field(default="", eq=False)
    """As typed in one cell; empty if its ends came from the columns low and high."""

    def __str__(self) -> str:
        return repr(self.text or f"{number_text(self.low)} to {number_text(self.high)}")


def typed_band(cell: str, notation: Notation) -> Band | None:
    """The band that a cell spells, if any."""
    text = " ".join(re.sub("[\N{HYPHEN}-\N{EM DASH}]", "-", tidy(cell)).split())
    if len(text) > _LONGEST_BAND:
        return None
    for form in _FORMS:
        if match := form.fullmatch(text):
            said = {part: value for part, value in match.groupdict().items() if value is not None}
            try:
                low = notation.number(said.get("low", "-inf"))
                high = notation.number(said.get("high", "inf"))
            except ValueError:
                return None
            if "through" in said:
                return Band(low, "above" in said, high, "included", cell)
            return Band(
                low, "above" in said, high, "excluded" if "below" in said else "unsaid", cell
            )
    return None


def edges_of(bands: Sequence[Band]) -> tuple[list[float], bool]:
    """Every end of sorted bands as [low, high), and whether they were typed like 50-59, 60-69."""
    for band in bands:
        if band.low > band.high or band.low == math.inf or band.high == -math.inf:
            raise ValueError(f"the band {band} ends before it starts. Correct its ends")
    joins = list(pairwise(bands))
    steps = [_step(before, after) for before, after in joins]
    _require_one_style(bands, steps)
    step = min(filter(None, steps), default=Decimal(0))
    inner = [_past(band.low, step) if band.excludes_low else band.low for band in bands]
    last = bands[-1]
    closed = last.high_end == "included" or (step > 0 and last.high_end == "unsaid")
    edges = [*inner, _past(last.high, step) if closed else last.high]
    for band, (low, high) in zip(bands, pairwise(edges), strict=True):
        if not low < high:
            raise ValueError(f"the band {band} holds no value. Bands run from low to under high")
    return edges, step > 0


def _step(before: Band, after: Band) -> Decimal:
    """0 if the bands touch, or one unit of the last digit if they follow on as 59 and 60 do."""
    high, low = Decimal(number_text(before.high)), Decimal(number_text(after.low))
    if high > low or (high == low and before.high_end == "included" and not after.excludes_low):
        raise ValueError(
            f"the bands {before} and {after} overlap. End one where the next starts. If they "
            "count different sites, give each site its own file or a column 'source'"
        )
    if high == low and not (before.high_end == "excluded" and after.excludes_low):
        return Decimal(0)
    unit = Decimal(10) ** min(0, int(high.as_tuple().exponent), int(low.as_tuple().exponent))
    if low - high == unit and before.high_end != "excluded" and not after.excludes_low:
        return unit
    raise _gap(before, after)


def _require_one_style(bands: Sequence[Band], steps: Sequence[Decimal]) -> None:
    """A step of one unit may also be a forgotten band, unless the other bands rule that out."""
    joins = list(zip(bands, bands[1:], steps, strict=False))
    touching = any(
        not step
        and band.high_end == "unsaid"
        and math.isfinite(band.low)
        and not after.excludes_low
        for band, after, step in joins
    )
    for before, after, step in joins:
        if step and before.high_end == "unsaid":
            widths = {band.high - band.low for band in bands} - {math.inf}
            unit_wide = bool(widths) and all(math.isclose(width, step) for width in widths)
            if (touching and math.isfinite(before.low)) or (unit_wide and not before.text):
                raise _gap(before, after)


def _gap(before: Band, after: Band) -> ValueError:
    return ValueError(
        f"there is a gap between the bands {before} and {after}. End the first at "
        f"{number_text(after.low)}, or add the band between them, with counts of 0 if it is empty"
    )


def _past(end: float, step: Decimal) -> float:
    """The edge that leaves ``end`` in the band below it."""
    if math.isinf(end):
        return end
    return float(Decimal(number_text(end)) + step) if step else math.nextafter(end, math.inf)
