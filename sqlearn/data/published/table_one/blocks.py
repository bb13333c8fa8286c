"""The lines of a printed table, gathered under the reference's columns.

Indentation is not used, since workbooks and frames lose it: a line is a level of the heading
above if the reference says so.
"""

import re

import attrs

from sqlearn.data.names import is_missing, listed
from sqlearn.data.published.table_one.figures import (
    Figure,
    hints,
    read_figure,
    without_hints,
)
from sqlearn.data.published.table_one.layout import TableLine, TableOne
from sqlearn.data.published.table_one.matching import Matcher, ReferenceColumn, is_unknown
from sqlearn.data.published.table_one.outcomes import Outcomes

_CENTRES = {"mean", "median"}
_TWO_LEVELS = re.compile(r"(.*?)[ ,(]*(\w+) ?[/:] ?(\w+)\)?")
_TWO_COUNTS = re.compile(r"([^/:]+?) ?[/:] ?([^/:(]+(?:\([^/:]*\))?)(?: ?\(.*\))?")
_SOMEONE_ELSE = re.compile(r"(?i)famil|parent|[mp]aternal|mother|father|partner|spous|donor")


@attrs.frozen
class Entry:
    """A line with figures."""

    line: TableLine
    place: str
    level: str | None
    """None for a summary of the whole column."""
    hints: frozenset[str]
    """From its label, or else from the nearest heading that has any."""
    cells: tuple[str, ...]
    """One for each outcome. Empty if the line gives an odds ratio only."""
    decimal: str

    def figures(self) -> list[Figure]:
        return [self.figure(cell) for cell in self.cells]

    def figure(self, cell: str) -> Figure:
        found = read_figure(cell, self.decimal, expect_interval="median" in self.hints)
        if found is None:
            raise self.fault(
                f"{cell[:60]!r} is not a figure. Write it like 847 (48.5), 48.5%, 61.2 ± 9.8 or "
                "61 [54, 68], and a count of nobody as 0"
            )
        return found

    def fault(self, problem: str) -> ValueError:
        return ValueError(f"{self.place}: {problem}.")


@attrs.define
class Characteristic:
    """The lines that describe one column of the reference."""

    column: ReferenceColumn
    first: TableLine
    label: str
    hints: frozenset[str] = frozenset()
    levels: list[Entry] = attrs.Factory(list)
    summaries: list[Entry] = attrs.Factory(list)
    unknown: Entry | None = None

    @property
    def absent(self) -> list[str]:
        """The reference's levels that no line gives. Bands of numbers have none."""
        given = {entry.level for entry in self.levels}
        if not given <= self.column.shares.keys():
            return []
        return [level for level in self.column.shares if level not in given]


class BlockFinder:
    def __init__(self, table: TableOne, outcomes: Outcomes, matcher: Matcher) -> None:
        self._table, self._outcomes, self._matcher = table, outcomes, matcher
        self.blocks: list[Characteristic] = []
        self.unmatched: list[tuple[TableLine, str]] = []
        self._open: Characteristic | None = None
        self._section = frozenset[str]()
        self._section_label = ""
        above = ""
        for line in table.lines:
            try:
                if line.level and line.label not in ("", above):
                    self._heading(line, line.label)
                above = line.label or above
                self._read(line, line.level or line.label)
            except ValueError as error:
                raise ValueError(f"{table.place(line.number)}: {error}.") from None

    def _read(self, line: TableLine, label: str) -> None:
        cells, odds = self._outcomes.cells(line), self._outcomes.odds
        if all(is_missing(cell) or cell == "-" for cell in cells):
            cells = []
        has_odds = odds is not None and not is_missing(line.cell(odds))
        if not (cells or has_odds):
            if label and not (self._open and self._open.column.level(label)):
                self._heading(line, label)
            elif label and odds:  # The baseline of odds ratios may be blank.
                self._continues(line, label, ())
        elif not (self._splits(line, label, cells) or self._continues(line, label, tuple(cells))):
            self._alone(line, label, tuple(cells))

    def _heading(self, line: TableLine, label: str) -> None:
        if not without_hints(label) and self._open:  # "n (%)" on a line of its own.
            self._open.hints = hints(label)
        elif column := self._matcher.named(label):
            self._start(Characteristic(column, line, label, hints(label) or self._section))
            self._section_label = ""
        else:
            self._open, self._section, self._section_label = None, hints(label), label
            self.unmatched.append((line, label))

    def _start(self, block: Characteristic) -> None:
        self._open = block
        self.blocks.append(block)

    def _entry(
        self, line: TableLine, label: str, level: str | None, cells: tuple[str, ...]
    ) -> Entry:
        said = hints(label) or (self._open.hints if self._open else frozenset())
        return Entry(line, self._table.place(line.number), level, said, cells, self._table.decimal)

    def _splits(self, line: TableLine, label: str, cells: list[str]) -> bool:
        """Read a line such as "Sex (M/F)", whose cells count both levels."""
        named = _TWO_LEVELS.fullmatch(without_hints(label))
        counts = [match for cell in cells if (match := _TWO_COUNTS.fullmatch(cell))]
        if not named or len(counts) < 2:
            return False
        found = self._matcher.with_level(" ".join(named.group(1, 2)).strip())
        if found is None or (other := found[0].level(named[3])) is None:
            return False
        self._start(block := Characteristic(found[0], line, label, frozenset({"count"})))
        for group, level in enumerate((found[1], other), start=1):
            parts = tuple(match[group].strip() for match in counts)
            block.levels.append(self._entry(line, label, level, parts))
        return True

    def _continues(self, line: TableLine, label: str, cells: tuple[str, ...]) -> bool:
        """Add the line to the characteristic above, if it belongs there."""
        block, bare = self._open, without_hints(label)
        if block is None:
            return is_unknown(label) or not bare
        level = block.column.level(label) if label else None
        # A band below a lone line, or a level that is given already, starts something else.
        if level is not None and level not in (entry.level for entry in block.levels):
            block.levels.append(self._entry(line, label, level, cells))
        elif is_unknown(label):
            if block.unknown is not None:
                raise ValueError(f"{block.label!r} has two lines of unknown values. Add them up")
            block.unknown = self._entry(line, label, None, cells)
        elif not bare:
            if hints(label) & _CENTRES:  # Lines for the range or the SD alone add nothing.
                block.summaries.append(self._entry(line, label, None, cells))
            elif block.column.yes and not block.levels:
                block.levels.append(self._entry(line, label, block.column.yes, cells))
        else:
            return False
        return True

    def _alone(self, line: TableLine, label: str, cells: tuple[str, ...]) -> None:
        above, found = self._open, None
        if not line.level or above is None:
            column = self._matcher.named(label)
            found = (column, column.yes) if column else self._matcher.with_level(label)
        if found is None:
            self._refuse_stray_level(line, label)
            self._open = None
            self.unmatched.append((line, label))
            return
        column, level = found
        if _SOMEONE_ELSE.search(self._section_label) and not _SOMEONE_ELSE.search(column.name):
            raise ValueError(
                f"{label!r} follows the heading {self._section_label!r}, so it may not be the "
                f"reference's {column.name!r}. If it is, delete the heading; if not, the line"
            )
        if hints(label) & _CENTRES:
            level = None
        if above is None or above.column is not column or (level is None and above.summaries):
            under = f"{self._section_label}: " * bool(line.level)
            self._start(Characteristic(column, line, under + label, self._section))
        assert self._open is not None
        entries = self._open.summaries if level is None else self._open.levels
        entries.append(self._entry(line, label, level, cells))

    def _refuse_stray_level(self, line: TableLine, label: str) -> None:
        """A line that nothing else explains, below a heading that still lacks levels."""
        block = self._open
        if block is None or (block.summaries and not line.level):
            return
        headed = not block.levels or block.levels[0].line is not block.first
        lacking = not block.levels or (block.absent and len(block.column.shares) > 2)
        if line.level or (headed and lacking):
            column = block.column
            known = f"has the levels {listed(column.shares)}" if column.shares else "is a number"
            remedy = "Use the same levels in both" if column.shares else "Write a band, like 50-59"
            raise ValueError(
                f"{label!r} is under {block.label!r}, but in the reference {column.name!r} "
                f"{known}. {remedy}"
            )
