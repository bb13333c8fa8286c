"""A printed table's title, header, lines and footnotes, and what each of its columns holds."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal, TypeAlias

import attrs

from sqlearn.data.names import is_missing
from sqlearn.data.published.lines import column_of
from sqlearn.data.published.table_one.figures import (
    decimal_mark,
    hints,
    plain_text,
    read_figure,
    without_hints,
)

Role: TypeAlias = Literal[
    "outcome", "total", "cases of total", "missing", "adjusted", "odds", "interval", "other"
]

MAX_LINES, MAX_COLUMNS = 2_000, 50
_HEADER_LINES = 3
WHOLE_NUMBER = r"\d{1,3}(?:[,.' ]\d{3}){1,4}(?!\d)|\d{1,15}"
_SIZE = re.compile(rf"[(\[]?\bn ?[=:] ?({WHOLE_NUMBER})(?:[,;]? ?\(?[\d.,]+ ?%\)?)?[)\]]?")
_SIZE_LINE = re.compile(
    r"(total,? )?\(?(n|no\.?|number)\)?( of (patients|participants|subjects|people))?"
    r"|total|overall|all|sample size|(all |total )?(patients|participants|subjects)"
)
_ROLES: dict[Role, str] = {
    "cases of total": r"(cases|events|deaths) ?/ ?(total|n\b|no\b|participants|patients)",
    "adjusted": r"\b(adjusted|adj|aor|multivaria\w+)\b",
    "odds": r"\bodds ratios?\b|^((un-?adjusted|crude|univaria\w+) )?c?or\b",
    "total": r"^(total|overall|all|combined|(whole|entire|full) \w+)"
    r"( (patients|participants|subjects|cohort|sample|population))?$",
    "missing": r"^(missing|unknown)\b",
    "other": r"^(p|q|p[ -.]?val\w*|q-value|p for .*|sig\w*\.?|s[mt]?d|smd.*|test.*|(\w+ )?statistic"
    r"|t|z|χ.?|chi.*|(\w+ )?difference|hr|rr|(hazard|risk) ratio|units?|notes?|comments?)"
    r"( ?\(.*)?$",
}
_LABEL_HEADINGS = {"characteristic", "characteristics", "variable", "variables"}
_LEVEL_HEADINGS = {"", "level", "levels", "category", "categories", "value", "group", "statistic"}
_NUMERIC = re.compile(r"[<>≤≥=]? ?[+-]?[.,]?\d[^a-z]*", re.IGNORECASE)
_UNNAMED = re.compile(r"Unnamed: \d+(_level_\d)?|\.\.\.\d+")


@attrs.frozen
class TableColumn:
    positions: tuple[int, ...]
    """Two, where "n" and "%" or an estimate and its interval are printed side by side."""
    name: str
    heading: str
    """All of its header, in lower case."""
    role: Role
    size: float | None = None


@attrs.frozen
class TableLine:
    number: int
    label: str
    level: str
    """From a column of levels, if the table has one."""
    cells: tuple[str, ...]

    def cell(self, column: TableColumn) -> str:
        first, *rest = (self.cells[position] for position in column.positions)
        if first and rest and rest[0]:
            return f"{first} ({rest[0].strip('()[]')})"
        return first or "".join(rest)


@attrs.frozen
class TableOne:
    """Before it meets a reference, which tells a characteristic from a level."""

    name: str
    """Of the file, as messages give it."""
    header_line: int
    columns: tuple[TableColumn, ...]
    lines: tuple[TableLine, ...]
    remarks: str
    """The title, the heading of the labels, and the footnotes, in lower case."""
    decimal: str

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def with_role(self, role: Role) -> list[TableColumn]:
        return [column for column in self.columns if column.role == role]


def find_table_one(rows: Iterable[tuple[int, Sequence[str]]], name: str) -> TableOne | None:
    """From numbered lines of cells. None if they are rows of data, or a counts file."""
    numbers, grid = _grid(rows)
    grid = _labels_first(grid)
    body = next((i for i, cells in enumerate(grid) if i and _has_figures(cells)), 0)
    end = next((i + 1 for i in reversed(range(body)) if _has_words(grid[i])), 0)
    if not end or any(map(_is_counts_header, grid[:body])):
        return None
    start = end - 1
    while start > max(end - _HEADER_LINES, 0) and _continues_header(grid, start):
        start -= 1
    if _numbers_its_rows([cells[0] for cells in grid[end:]], grid[end - 1][0]):
        grid = [cells[1:] for cells in grid]
    headings = list(zip(*grid[start:end], strict=True))
    levelled = len(headings) > 2 and " ".join(headings[1]).strip().lower() in _LEVEL_HEADINGS
    lines = [
        TableLine(number, cells[0], cells[1] * levelled, tuple(cells))
        for number, cells in zip(numbers[end:], grid[end:], strict=True)
        if cells != grid[end - 1]  # The header again, on a second page.
    ]
    last = max((i for i, line in enumerate(lines) if _has_digits(line, levelled)), default=-1)
    remarks = [*grid[:start], headings[0], *(line.cells for line in lines[last + 1 :])]
    cells = [cell for row in grid[start : end + last + 1] for cell in row[1 + levelled :]]
    columns = [  # Remarks are no outcome.
        column
        for column in _columns(headings, 1 + levelled)
        if column.size is not None or any(re.match(r"\W*\d", x.cell(column)) for x in lines)
    ]
    table = TableOne(
        name,
        numbers[end - 1],
        tuple(columns),
        tuple(lines[: last + 1]),
        " ".join(cell for row in remarks for cell in row if cell).lower(),
        decimal_mark(cells),
    )
    if not _is_printed(table := _with_sizes(table)):
        return None
    if len(grid) > MAX_LINES or len(headings) > MAX_COLUMNS:
        raise ValueError(
            f"{name} is over the limit for a printed table, which is {MAX_LINES:,} lines and "
            f"{MAX_COLUMNS} columns. Keep the ones that you need."
        )
    return table


def printed_count(text: str) -> float:
    return float(re.sub(r"\D", "", text))


def _grid(rows: Iterable[tuple[int, Sequence[str]]]) -> tuple[list[int], list[list[str]]]:
    """A rectangle, with no empty line or column. It stops just past the limits."""
    found: dict[int, list[str]] = {}
    for number, cells in rows:
        texts = ["" if _is_empty(cell) else plain_text(cell) for cell in cells[: MAX_COLUMNS + 2]]
        if any(texts):
            found[number] = texts
        if len(found) > MAX_LINES:
            break
    used = sorted({i for cells in found.values() for i, cell in enumerate(cells) if cell})
    grid = [[cells[i] if i < len(cells) else "" for i in used] for cells in found.values()]
    return list(found), grid


def _labels_first(grid: list[list[str]]) -> list[list[str]]:
    """A last column that is headed as the labels is moved to the front."""
    if any(cells[-1].lower() in _LABEL_HEADINGS for cells in grid[:_HEADER_LINES]):
        return [[cells[-1], *cells[:-1]] for cells in grid]
    return grid


def _is_empty(cell: str) -> bool:
    return not cell.strip() or bool(_UNNAMED.fullmatch(cell))


def _has_figures(cells: Sequence[str]) -> bool:
    figures = [cell for cell in cells[1:] if _NUMERIC.fullmatch(cell.replace(" to ", "-"))]
    if _names_zero_and_one(cells):
        return False
    return len(figures) > 1 or any(re.search(r"\d ?[(\[/]", cell) for cell in figures)


def _names_zero_and_one(cells: Sequence[str]) -> bool:
    """A header whose outcomes are called 0 and 1, or 1 and 2."""
    numeric = sorted(cell for cell in cells[1:] if _NUMERIC.fullmatch(cell))
    labelled = cells[0] and cells[0].lower() not in _LABEL_HEADINGS
    return numeric in (["0", "1"], ["1", "2"]) and not labelled


def _has_words(cells: Sequence[str]) -> bool:
    words = [c for c in cells[1:] if not (is_missing(c) or _NUMERIC.fullmatch(c) or c == "-")]
    worded = any(not re.match(r"(?i)ref|1\S* \(ref|ns$|exact$", word) for word in words)
    # The label of a heading may be in the second column, beside the number of its row.
    return (worded and not cells[0].isdigit()) or _names_zero_and_one(cells)


def _has_digits(line: TableLine, levelled: bool) -> bool:
    return any(re.match(r"(?i)\W*(\d|ref)", cell) for cell in line.cells[1 + levelled :])


def _continues_header(grid: Sequence[Sequence[str]], start: int) -> bool:
    """Whether the line above belongs to the header too, and is no title."""
    above, below = grid[start - 1], grid[start]
    unnamed = not any(_column_name([cell]) for cell in below[1:] if _role(cell.lower()) != "other")
    return _has_words(above) and (unnamed or not above[0] or not below[0])


def _is_counts_header(cells: Sequence[str]) -> bool:
    columns = set(map(column_of, cells))
    if "feature" in columns:
        return bool(columns & {"level", "low", "high"} and columns & {"negatives", "positives"})
    return {"low", "high", "negatives", "positives"} <= columns


def _numbers_its_rows(labels: Sequence[str], heading: str) -> bool:
    numbered = not heading and all(label.isdecimal() for label in labels)
    return numbered and all(int(a) < int(b) for a, b in pairwise(labels))


def _column_name(cells: Sequence[str]) -> str:
    """The lowest part of a header that is more than a size or a kind of figure."""
    for cell in reversed(cells):
        if name := without_hints(_SIZE.sub("", cell.lower())):
            start = cell.lower().find(name)
            return cell[start : start + len(name)] if start >= 0 else name
    return ""


def _role(name: str) -> Role:
    name = name.replace("un-adjusted", "unadjusted")
    return next((role for role, form in _ROLES.items() if re.search(form, name)), "outcome")


def _columns(headings: Sequence[Sequence[str]], first: int) -> list[TableColumn]:
    columns: list[TableColumn] = []
    for position, cells in enumerate(headings[first:], start=first):
        heading, name = " ".join(filter(None, cells)).lower(), _column_name(cells)
        role, said = _role(name.lower()), hints(cells[-1])
        if role == "odds" and _role(heading) == "adjusted":
            role = "adjusted"
        before = columns[-1] if columns and len(columns[-1].positions) == 1 else None
        second = said in ({"percent"}, {"sd"}, {"quartiles"}, {"confidence"}) and "=" not in heading
        if before and second and name in ("", before.name):
            both = f"{before.heading} ({cells[-1].lower()})"
            positions = (*before.positions, position)
            columns[-1] = attrs.evolve(before, positions=positions, heading=both)
            continue
        size = _SIZE.search(heading)
        if not name:  # A bare "N", or "N = 200".
            role = "total" if size or said == {"count"} else "other"
        stated = printed_count(size[1]) if size else None
        columns.append(TableColumn((position,), name, heading, role, stated))
    return columns


def _with_sizes(table: TableOne) -> TableOne:
    """A line called "n" gives the sizes that the header does not."""

    def gives_sizes(index: int, line: TableLine) -> bool:
        label = without_hints(line.label) or line.label.lower().split(" ")[0]
        near = [other.label.lower() for other in table.lines[max(index - 1, 0) : index + 2]]
        is_level = line.level or (index and label == "no") or (label == "n" and "y" in near)
        return not is_level and bool(_SIZE_LINE.fullmatch(label))

    def sized(column: TableColumn, line: TableLine) -> TableColumn:
        size = re.fullmatch(rf"({WHOLE_NUMBER})(?:\.0)?(?: ?[(\[].*)?", line.cell(column))
        if column.size is None and size and column.role in ("outcome", "total"):
            return attrs.evolve(column, size=printed_count(size[1]))
        return column

    columns = table.columns
    # A "Total" further down may be that of one characteristic.
    for index, line in enumerate(table.lines):
        if gives_sizes(index, line) and (index == 0 or line.label.lower() == "n"):
            columns = tuple(sized(column, line) for column in columns)
    lines = tuple(line for i, line in enumerate(table.lines) if not gives_sizes(i, line))
    return attrs.evolve(table, columns=columns, lines=lines)


def _is_printed(table: TableOne) -> bool:
    """Rows of data have no sizes, no figures such as 847 (48.5), and no cases beside totals."""
    names = {column.name.lower() for column in table.columns}
    figures = (
        read_figure(line.cell(column), table.decimal)
        for line in table.lines[:50]
        for column in table.columns
    )
    return (
        any(column.size is not None for column in table.columns)
        or ("cases" in names and bool("controls" in names or table.with_role("total")))
        or bool(table.with_role("cases of total"))
        or any(f and (f.shape not in ("plain", "fraction")) for f in figures)
    )
