"""From a printed table and a reference to counts and summaries, with a note on each reading."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.data.choice import Roles
from sqlearn.data.files.spelling import Notation
from sqlearn.data.names import listed
from sqlearn.data.notes import Diagnostic
from sqlearn.data.published.lines import CountLines, Line, Side
from sqlearn.data.published.summaries import PrintedSummary
from sqlearn.data.published.table_one import counted
from sqlearn.data.published.table_one.blocks import BlockFinder, Characteristic
from sqlearn.data.published.table_one.figures import hints, read_figure
from sqlearn.data.published.table_one.layout import TableOne
from sqlearn.data.published.table_one.matching import Matcher
from sqlearn.data.published.table_one.measured import read_odds_ratios, read_summary
from sqlearn.data.published.table_one.outcomes import Outcomes, find_outcomes, is_unadjusted
from sqlearn.data.source import DataSource

_COUNTS, _MEANS, _MEDIANS, _ONE_BAND, _ODDS = range(5)
"""If a column is given in several ways, the first of these is used."""


def read_table_one(table: TableOne, reference: DataSource, roles: Roles) -> CountLines:
    outcomes, matcher = find_outcomes(table, roles.positive), Matcher(reference, roles)
    found = BlockFinder(table, outcomes, matcher)
    blocks = [block for block in found.blocks if block.levels or block.summaries]
    taken = [block.column.name for block in blocks]
    for line, label in found.unmatched:
        for name in matcher.resembling(label, taken):
            levels = matcher.column(name).shares
            example = f", as in '{name} = LEVEL' with one of {listed(levels)}" * bool(levels)
            raise ValueError(
                f"{table.place(line.number)}: {label!r} is not in the reference, but {name!r} is. "
                f"If they are the same, use the reference's name{example}. If not, delete the "
                f"line, or on the command line add --ignore {name!r}."
            )
    if not (blocks := [block for block in blocks if roles.candidates([block.column.name])]):
        raise ValueError(
            f"{table.name} and the reference share no feature: the table has "
            f"{listed(label for _, label in found.unmatched)}, and the "
            f"reference has {listed(reference.names)}. Give each feature the same name in both."
        )
    chosen, unused = _best_of_each(table, blocks)
    reader = _Reader(table, outcomes, chosen)
    readings = [
        f"line {block.first.number}, {block.label!r}, is {block.column.name!r}, as "
        + reader.read(block)
        for block in chosen
    ]
    negatives, positives = reader.by_outcome(reader.sizes)
    message = (
        f"In {table.name}, {outcomes.describe()}: {positives:,.0f} and {negatives:,.0f} people. "
        f"{'; '.join(readings).replace('line', 'Line', 1)}."
    )
    notes = [Diagnostic("reading", tuple(block.column.name for block in chosen), message)]
    lacking = [
        f"{label!r} (line {line.number})"
        for line, label in found.unmatched
        if any(outcomes.cells(line)) or (outcomes.odds and line.cell(outcomes.odds))
    ]
    for lines, reason in ((lacking, "the reference lacks them"), (unused, "other lines say more")):
        if lines:
            message = f"Left out of {table.name}, since {reason}: {', '.join(lines)}."
            notes.append(Diagnostic("left out", (), message, warn=lines is lacking))
    summaries = tuple(reader.summaries)
    return CountLines(reader.lines, Notation(table.decimal), table.name, summaries, tuple(notes))


def _ways(block: Characteristic) -> Iterator[tuple[int, Characteristic]]:
    """Each way in which a characteristic is given, as a block of its own."""
    if block.levels:
        rank = _ONE_BAND if len(block.levels) < 3 and not block.column.shares else _COUNTS
        printed = any(entry.cells for entry in block.levels)
        yield rank if printed else _ODDS, attrs.evolve(block, summaries=[])
    for entry in block.summaries:
        rank = _MEDIANS if "median" in entry.hints else _MEANS
        alone = attrs.evolve(block, first=entry.line, levels=[], summaries=[entry])
        yield rank if entry.cells else _ODDS, alone


def _best_of_each(
    table: TableOne, blocks: Sequence[Characteristic]
) -> tuple[list[Characteristic], list[str]]:
    """One block for each column, and the lines that this leaves unused."""
    ways: dict[str, list[tuple[int, Characteristic]]] = {}
    for block in blocks:
        ways.setdefault(block.column.name, []).extend(_ways(block))
    chosen, unused = [], []
    for name, found in ways.items():
        (rank, best), *others = sorted(found, key=lambda way: way[0])
        if others and others[0][0] == rank:
            raise ValueError(
                f"{table.place(others[0][1].first.number)} gives {name!r} again, after line "
                f"{best.first.number}. Delete one, or put its levels on adjacent lines."
            )
        chosen.append(best)
        unused += [f"{block.label!r} (line {block.first.number})" for _, block in others]
    return chosen, unused


class _Reader:
    """Holds what the whole table settles about any one characteristic."""

    def __init__(
        self, table: TableOne, outcomes: Outcomes, blocks: Sequence[Characteristic]
    ) -> None:
        self._table, self._outcomes = table, outcomes
        self.lines: list[Line] = []
        self.summaries: list[PrintedSummary] = []
        headed = frozenset().union(*(hints(column.heading) for column in outcomes.columns))
        self._general = headed | hints(table.remarks)
        printed = [b for b in blocks if any(entry.cells for entry in b.levels)]
        for entry in (entry for block in printed for entry in block.levels if not entry.cells):
            raise entry.fault("this level has no counts, as the others have. Write 0 for nobody")
        plain = counted.shows_plain_counts(printed, outcomes.sizes)
        said = headed if headed & {"count", "percent", "percent first"} else self._general
        said -= {"percent"} if plain else set()
        self._shares = {b.column.name: counted.read_shares(b, said, plain) for b in printed}
        self._refuse_row_percentages(printed)
        self.sizes = np.array(outcomes.sizes or self._counted_sizes(printed), dtype=np.float64)

    def by_outcome(self, columns: Floats) -> Floats:
        """Negatives and positives, from the figures of the two columns on the last axis."""
        if not self._outcomes.has_total:
            return columns
        return np.stack([columns[..., 0] - columns[..., 1], columns[..., 1]], axis=-1)

    def read(self, block: Characteristic) -> str:
        known = self.sizes - self._unknown(block)
        if self.by_outcome(known).min() < 1:
            place = self._table.place(block.first.number)
            raise ValueError(f"{place}: {block.label!r} is unknown for a whole outcome. Delete it.")
        if block.column.name in self._shares:
            return self._read_counts(block, known)
        summary: PrintedSummary
        if block.summaries and block.summaries[0].cells:
            summary, reading = read_summary(
                block, block.summaries[0], self._general, known, self._outcomes.has_total
            )
        else:
            odds = self._outcomes.odds
            assert odds is not None
            if not is_unadjusted(self._table, odds):
                raise ValueError(
                    f"{self._table.place(self._table.header_line)}: only unadjusted odds ratios "
                    f"can be used. If those under {odds.name!r} are, head them 'Unadjusted OR'."
                )
            summary, reading = read_odds_ratios(block, odds)
        rows, unknown = self.by_outcome(known), self.by_outcome(self.sizes - known)
        place = self._table.place(block.first.number)
        self.summaries.append(attrs.evolve(summary, rows=rows, unknown=unknown, place=place))
        return reading

    def _read_counts(self, block: Characteristic, known: Floats) -> str:
        found = counted.level_counts(block, self._shares[block.column.name], self.sizes, known)
        counts = self.by_outcome(found.counts)
        if (counts < -np.sqrt(12 * found.rounding.sum(axis=1, keepdims=True))).any():
            raise block.levels[0].fault(
                f"{block.label!r} has more cases than its total. Correct it"
            )
        counts = np.maximum(counts, 0)
        unknown = np.maximum(self.by_outcome(self.sizes) - counts.sum(axis=0), 0)
        if found.rounding.any() and (unknown <= np.sqrt(12 * found.rounding).sum()).all():
            unknown = np.zeros(2)  # Only rounding keeps these from their sizes.
        # The variance of each level's log odds, from sampling and from rounding.
        cells = counts + 0.5
        drawn = (1 / cells - 1 / cells.sum(axis=0)).sum(axis=1) + 1e-12
        efficiency = float((drawn / (drawn + (found.rounding / cells**2).sum(axis=1))).min())
        places = [entry.place for entry in block.levels]
        rows = zip([*found.levels, "unknown"], [*counts, unknown], strict=True)
        for index, (level, (negatives, positives)) in enumerate(rows):
            self.lines.append(
                Line(
                    places[min(index, len(places) - 1)],
                    sides=(Side(block.column.name, text=level),),
                    counts=(float(negatives), float(positives)),
                    efficiency=efficiency,
                )
            )
        return found.reading

    def _unknown(self, block: Characteristic) -> Floats:
        """From a line of unknown values, or shared out from a column that counts them."""
        if block.unknown is not None or block.first.level:
            return counted.unknown_counts(block, self.sizes)
        everyone = self.by_outcome(self.sizes).sum()
        for column in self._table.columns:
            counts_known = column.role == "total" and not column.name and column.size is None
            figure = read_figure(block.first.cell(column), self._table.decimal)
            if figure and (column.role == "missing" or (counts_known and block.summaries)):
                number = figure.numbers[0]
                share = number.value / (
                    100 if number.is_percent or "%" in column.heading else everyone
                )
                if 0 <= (share := 1 - share if counts_known else share) < 1:
                    return np.asarray(share * self.sizes)
        return np.zeros(2)

    def _refuse_row_percentages(self, blocks: Sequence[Characteristic]) -> None:
        """Percentages without counts must be of columns, and one line can show that all are."""
        rows = [
            (entry, row)
            for block in blocks
            for entry, row in zip(block.levels, self._shares[block.column.name], strict=True)
            if row[1].percent is not None
        ]
        bare = [(entry, row) for entry, row in rows if row[1].count is None]
        if not bare or "column" in self._table.remarks:
            return
        if self._outcomes.has_total:
            suspect = any(row[0].percent is None for _, row in bare)
        else:
            suspect = all(counted.adds_up_across(row) for _, row in rows)
        if suspect or "row %" in self._table.remarks or "row percent" in self._table.remarks:
            raise bare[0][0].fault(
                f"{listed(bare[0][0].cells)} may be percentages of the line, and not of each "
                "column. If so, give counts. If not, add the footnote 'Column percentages'"
            )

    def _counted_sizes(self, blocks: Sequence[Characteristic]) -> Floats:
        """Without sizes in the header, the largest that any characteristic counts in full."""
        sums = []
        for block in blocks:
            rows = self._shares[block.column.name]
            if all(share.out_of for share in rows[0]):
                sums.append([share.out_of or 0 for share in rows[0]])
            elif (
                rows[1:] and not block.absent and all(s.count is not None for r in rows for s in r)
            ):
                known = np.sum([[s.count or 0 for s in r] for r in rows], axis=0)
                sums.append(known + counted.unknown_counts(block, known))
        if not sums or self.by_outcome(np.max(sums, axis=0)).min() < 1:
            raise ValueError(
                f"{self._table.place(self._table.header_line)}: the table does not say how many "
                "people have each outcome. Head each column like 'Cases (n = 412)', or give odds "
                "ratios a title like '412 cases and 980 controls'."
            )
        return np.asarray(np.max(sums, axis=0))
