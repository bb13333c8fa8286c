"""Which columns of a printed table are the negatives and the positives, and how many each has."""

import re

import attrs

from sqlearn.data.labels import NEGATIVE_WORDS, POSITIVE_WORDS
from sqlearn.data.names import listed, value_key
from sqlearn.data.published.table_one.layout import (
    WHOLE_NUMBER,
    TableColumn,
    TableLine,
    TableOne,
    printed_count,
)

_POSITIVE = POSITIVE_WORDS | {"1", "died", "dead", "death", "deaths", "deceased", "event", "events"}
_POSITIVE |= {"nonsurvivor", "nonsurvivors"}
_NEGATIVE = NEGATIVE_WORDS | {"0", "alive", "survived", "survivor", "survivors"}
_NEGATION = re.compile(r"\b(?:no|not|without|did not)\b|\bnon-?|-free\b")
_UNADJUSTED = re.compile(r"\b(un-?adjusted|crude|univaria\w+|cor)\b")


@attrs.frozen
class Outcomes:
    columns: tuple[TableColumn, ...]
    """The negatives' or the total's, then the positives'. One holds "cases/total"; or none."""
    sizes: tuple[float, float] | None
    """Of the two columns, as printed."""
    odds: TableColumn | None

    @property
    def has_total(self) -> bool:
        """Whether the first of each pair of figures is everyone's, and not the negatives'."""
        return bool(self.columns) and self.columns[0].role != "outcome"

    def cells(self, line: TableLine) -> list[str]:
        cells = [line.cell(column) for column in self.columns]
        if len(cells) == 1:
            cases, _, total = cells[0].partition("(")[0].partition("/")
            return [total.strip(), cases.strip()]
        return cells

    def describe(self) -> str:
        if len(self.columns) < 2:
            return "the cases are the positives (1), and the others the negatives (0)"
        first, second = (repr(column.name or column.heading) for column in self.columns)
        rest = "the rest of " * self.has_total
        return f"{second} are the positives (1), and {rest}{first} the negatives (0)"


def find_outcomes(table: TableOne, positive: object) -> Outcomes:
    groups, totals = table.with_role("outcome"), table.with_role("total")
    odds = sorted(table.with_role("odds"), key=lambda c: not _UNADJUSTED.search(c.heading))
    place, columns = table.place(table.header_line), table.with_role("cases of total")[:1]
    if len(groups) == 2:
        columns = _ordered(groups, positive, place)
    elif len(groups) == 1 and totals:
        _require_positive(groups[0], positive, place)
        columns = [totals[-1], groups[0]]
    elif groups or not (columns or odds):
        raise ValueError(
            f"{place}: a table needs a column for each of two outcomes, or for the cases and the "
            f"total, but its groups are {listed(c.name for c in groups)}. Delete any "
            "others. Odds ratios alone need the heading 'Unadjusted OR'."
        )
    elif positive is not None:
        raise ValueError(f"{place}: there are no outcomes for --positive to name. Leave it out.")
    sizes = [column.size for column in columns] if columns else _sizes_in_words(table)
    if len(known := [size for size in sizes if size is not None]) < 2:
        return Outcomes(tuple(columns), None, odds[0] if odds else None)
    outcomes = Outcomes(tuple(columns), (known[0], known[1]), odds[0] if odds else None)
    if min(known[1], known[0] - known[1] * outcomes.has_total) < 1:
        raise ValueError(f"{place}: these sizes leave one outcome with nobody. Correct them.")
    return outcomes


def is_unadjusted(table: TableOne, column: TableColumn) -> bool:
    remarks = table.remarks
    in_remarks = _UNADJUSTED.search(remarks) and not re.search(r"(?<![\w-])adjust", remarks)
    return bool(_UNADJUSTED.search(column.heading) or in_remarks)


def _sizes_in_words(table: TableOne) -> list[float | None]:
    text = " ".join([table.remarks, *(column.heading for column in table.columns)])
    found = (
        re.search(rf"({WHOLE_NUMBER}) {word}|(?<!non-){word},? \(?n ?= ?({WHOLE_NUMBER})", text)
        for word in ("(?:controls|non-cases)", "cases")
    )
    return [printed_count(match[1] or match[2]) if match else None for match in found]


def _leaning(column: TableColumn) -> int:
    """1 for a name that says it is the event, -1 for one that says it is not, and else 0."""
    name = re.sub(r"\bnon[- ]", "non", column.name.lower())
    words = set(re.findall(r"[\w+]+", name))
    leaning = bool(words & _POSITIVE) - bool(words & (_NEGATIVE - {"no"}))
    if len(words) > 1 and words & {"0", "1"} and "=" not in name:  # "Group 1" says nothing.
        return 0
    negated = _NEGATION.search(name) and not name.startswith("nonsurv")
    return (-leaning or -1) if negated else leaning


def _is_named(column: TableColumn, positive: object) -> bool:
    return value_key(positive) in (value_key(column.name), value_key(column.heading))


def _ordered(groups: list[TableColumn], positive: object, place: str) -> list[TableColumn]:
    names = listed(column.name for column in groups)
    if positive is not None:
        ranks = [int(_is_named(column, positive)) for column in groups]
    else:
        ranks = [_leaning(column) for column in groups]
        if {column.name for column in groups} == {"1", "2"}:
            ranks = [0, 0]
    if ranks[0] == ranks[1]:
        wrong = "" if positive is None else f"{positive!r} names no column, so "
        raise ValueError(
            f"{place}: {wrong}it is not clear which of {names} is the positive outcome. Name it "
            "with --positive NAME (positive= in Python)."
        )
    return groups if ranks[0] < ranks[1] else groups[::-1]


def _require_positive(column: TableColumn, positive: object, place: str) -> None:
    if not (_leaning(column) > 0 if positive is None else _is_named(column, positive)):
        raise ValueError(
            f"{place}: beside the total, the only group is {column.name!r}. If that is the "
            f"positive outcome, add --positive {column.name!r} (positive= in Python)."
        )
