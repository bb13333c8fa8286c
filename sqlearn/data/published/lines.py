"""One line of a counts table: its cell, its two counts, and the table that it belongs to."""

import functools
import math
import re
from collections.abc import Hashable, Iterable, Mapping

import attrs

from sqlearn.data.codes import Declarations
from sqlearn.data.files.spelling import Notation, looks_like_number, tidy
from sqlearn.data.frequencies import MAX_COUNT
from sqlearn.data.names import is_missing, listed, name_key
from sqlearn.data.notes import Diagnostic
from sqlearn.data.published.summaries import PrintedSummary
from sqlearn.output import from_spreadsheet_text

REQUIRED = ("feature", "negatives", "positives")
_OTHER_NAMES = {"controls": "negatives", "cases": "positives", "band": "level", "band2": "level2"}
COLUMNS = (
    *("feature", "low", "high", "level", "feature2", "low2", "high2", "level2"),
    *("negatives", "positives", "shared", "negative_label", "positive_label", "source"),
    "noise_sd",
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


@functools.lru_cache
def column_of(name: Hashable) -> str | None:
    """The column of the format that a heading means, if any."""
    key = re.sub(r"[ _]2$", "2", name_key(name)).replace(" ", "_")
    key = _OTHER_NAMES.get(key, key)
    return key if key in COLUMNS else None


def require_columns(names: Iterable[Hashable], where: str) -> None:
    headings = list(names)
    columns = [column for name in headings if (column := column_of(name))]
    if twice := [column for column in columns if columns.count(column) > 1]:
        raise ValueError(f"{where} has two columns for {twice[0]!r}. Delete one.")
    absent = [column for column in REQUIRED if column not in columns]
    two_way = "feature2" in columns and "shared" not in columns
    for suffix in ("", "2") if two_way else ("",):
        ends = [f"{end}{suffix}" for end in ("low", "high") if f"{end}{suffix}" not in columns]
        if len(ends) == 1 or (ends and f"level{suffix}" not in columns):
            absent += ends
    if absent:
        raise ValueError(
            f"{where} has no column {listed(absent)}, only {listed(headings)}. Counts need "
            "feature, low, high, negatives and positives; level can stand for low and high."
        )


@attrs.frozen
class Side:
    """A line's place on one feature: ends from the columns low and high, or else a text."""

    feature: str
    low: float = -math.inf
    high: float = math.inf
    text: str = ""

    @property
    def is_blank(self) -> bool:
        return not self.text and (self.low, self.high) == (-math.inf, math.inf)

    @property
    def is_unknown(self) -> bool:
        return bool(self.text) and is_missing(self.text)


@attrs.frozen
class Line:
    place: object
    """Prints as where the line is."""
    sides: tuple[Side, ...]
    counts: tuple[float, float]
    source: str = ""
    has_blank_count: bool = False
    shared: float | None = None
    """If given, the line is no cell: it says how many rows two one-way tables both count."""
    labels: tuple[str, str] = ("", "")
    noise_sd: float = 0.0
    """Of the noise that was added to each of its counts for privacy."""
    efficiency: float = 1.0
    """As in `PublishedTable`."""


@attrs.frozen
class CountLines:
    """A counts file before it meets a reference, which says whether 50-59 is a band or a level."""

    lines: list[Line]
    notation: Notation
    name: str = ""
    summaries: tuple[PrintedSummary, ...] = ()
    notes: tuple[Diagnostic, ...] = ()
    """On how a printed table was read. Counts in their own format have none."""

    @property
    def features(self) -> list[str]:
        counted = (side.feature for line in self.lines for side in line.sides)
        return [*dict.fromkeys(counted), *(summary.feature for summary in self.summaries)]

    @classmethod
    def of(cls, records: Iterable[Mapping[str, object]], codes: Declarations) -> "CountLines":
        """From one mapping for each line, of column names to texts or numbers."""
        placed = [(f"The counts, row {n}", record) for n, record in enumerate(records, start=1)]
        if not placed:
            raise ValueError("The counts have no rows.")
        require_columns(placed[0][1], "The table of counts")
        return cls(parse_lines(placed, Notation(), codes), Notation())


def parse_lines(
    records: Iterable[tuple[object, Mapping[str, object]]], notation: Notation, codes: Declarations
) -> list[Line]:
    """Each record comes with its place, for messages. Headings and empty lines are passed over."""
    rows = [(place, _cells(record)) for place, record in records]
    counts = [tidy(cells[column]) for _, cells in rows for column in ("negatives", "positives")]
    # Among whole numbers, 1,234 is not a fraction of a person.
    whole = all(_THOUSANDS.fullmatch(c) or not re.search("[.,]", c) for c in counts)
    lines, feature = [], ""
    for place, cells in rows:
        if column_of(cells["negatives"]) == "negatives":  # The header again, from joined files.
            continue
        feature = cells["feature"] or feature  # Papers name a feature on its first line only.
        for column, owner in (("level", feature), ("level2", cells["feature2"])):
            if (level := codes.for_column(owner).cell(cells[column])) != cells[column]:
                cells[column] = level or "unknown"
        if any(cells[column] for column in COLUMNS[1:11]):
            try:
                lines.append(_line(place, cells | {"feature": feature}, notation, whole))
            except ValueError as error:
                raise ValueError(f"{place}: {error}.") from None
    return lines


def _cells(record: Mapping[str, object]) -> dict[str, str]:
    cells = dict.fromkeys(COLUMNS, "")
    for name, value in record.items():
        if (column := column_of(name)) and (isinstance(value, str) or not is_missing(value)):
            cells[column] = from_spreadsheet_text(str(value).strip())
    return cells


def _line(place: object, cells: dict[str, str], notation: Notation, whole: bool) -> Line:
    if not cells["feature"]:
        raise ValueError("the feature is not named. Name it on the first line of its table")
    sides = [_side(cells, "", notation)]
    if not is_missing(cells["feature2"]):
        sides.append(_side(cells, "2", notation))
        if name_key(sides[0].feature) == name_key(sides[1].feature):
            raise ValueError("feature2 repeats feature. A two-way table needs two features")
    shared = None
    if not is_missing(cells["shared"]):
        shared = _count(cells, "shared", notation, whole)
        if len(sides) != 2:
            raise ValueError("'shared' is about two features. Name the other one in feature2")
    noise = 0.0 if is_missing(cells["noise_sd"]) else _count(cells, "noise_sd", notation, False)
    negatives, positives = (
        _count(cells, column, notation, whole, signed=noise > 0)
        for column in ("negatives", "positives")
    )
    return Line(
        place,
        tuple(sides),
        (negatives, positives),
        cells["source"],
        not (cells["negatives"] and cells["positives"]),
        shared,
        (cells["negative_label"], cells["positive_label"]),
        noise,
    )


def _side(cells: dict[str, str], suffix: str, notation: Notation) -> Side:
    feature, low, high, level = (cells[f"{c}{suffix}"] for c in COLUMNS[:4])
    if low and not high and not level and not _is_end(low):
        return Side(feature, text=low)  # A typed band, or "unknown", in the column low.
    ends = [_number(f"low{suffix}", low, notation), _number(f"high{suffix}", high, notation)]
    if all(map(math.isnan, ends)):
        return Side(feature, text="" if level == "NA" else level)
    return Side(
        feature,
        -math.inf if math.isnan(ends[0]) else ends[0],
        math.inf if math.isnan(ends[1]) else ends[1],
    )


def _is_end(cell: str) -> bool:
    return cell == "NA" or looks_like_number(cell)


def _number(column: str, cell: str, notation: Notation) -> float:
    try:
        return notation.number(cell)
    except ValueError as error:
        raise ValueError(f"{cell[:60]!r} in the column {column!r} {error}") from None


def _count(
    cells: dict[str, str], column: str, notation: Notation, whole: bool, signed: bool = False
) -> float:
    cell = tidy(cells[column]) or "0"
    if whole and _THOUSANDS.fullmatch(cell):
        return float(re.sub("[.,]", "", cell))
    count = _number(column, cell, notation) if looks_like_number(cell) else math.nan
    if not -MAX_COUNT * signed <= count <= MAX_COUNT:
        raise ValueError(
            f"{cells[column][:60]!r} in the column {column!r} is not a count. "
            f"Give a number of rows from 0 to {MAX_COUNT:g}"
            + ", or for counts with privacy noise, its size in a column noise_sd"
            * (count < 0)
        )
    return count
