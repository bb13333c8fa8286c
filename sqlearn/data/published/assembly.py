"""From the lines of a counts table to one table of counts for each feature or pair."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.cells.layout import MAX_CELLS
from sqlearn.data.files.spelling import Notation, tidy
from sqlearn.data.labels import Labels
from sqlearn.data.names import listed, name_key, number_text, value_key
from sqlearn.data.notes import Diagnostic
from sqlearn.data.published.bands import Band, edges_of, typed_band
from sqlearn.data.published.lines import CountLines, Line, Side
from sqlearn.data.published.summaries import OddsRatios, PrintedSummary
from sqlearn.data.published.tables import TOTALS_ROUNDING, Axis, PublishedTable

MAX_TABLES = 5_000
_TOTALS = {"total", "totals", "all", "overall", "sum"}


@attrs.frozen(eq=False)
class PublishedCounts:
    tables: tuple[PublishedTable, ...]
    shared_rows: Floats | None = None
    """The rows that each two tables both count. None if the lines do not say."""
    labels: Labels | None = None
    notes: tuple[Diagnostic, ...] = ()
    name: str = ""
    """Of the file. Among several files, it is the source of the tables that name none."""
    summaries: tuple[PrintedSummary, ...] = ()
    """Still to be made tables, which takes the reference."""

    @property
    def axes(self) -> list[Axis]:
        of_ratios = (s.axis for s in self.summaries if isinstance(s, OddsRatios) and s.axis)
        return [*(axis for table in self.tables for axis in table.axes), *of_ratios]


def assemble(file: CountLines, categorical: Collection[str] = ()) -> PublishedCounts:
    """A ``level`` such as "50-59" is a band, unless its feature is among the ``categorical``."""
    lines, notation = list(accumulate(file.lines, _with_source)), file.notation
    groups: dict[tuple[str, ...], list[Line]] = {}
    for line in lines:
        if line.shared is None:
            groups.setdefault(_table_key(line.source, line.sides), []).append(line)
    require_few_tables(len(groups))
    notes = list(file.notes)
    levelled = set(map(name_key, categorical))
    tables = {key: _table(group, levelled, notation, notes) for key, group in groups.items()}
    spellings = {key[0]: group[0].source for key, group in groups.items()}
    tables = {key: attrs.evolve(t, source=spellings[key[0]]) for key, t in tables.items()}
    if not file.notes:  # A printed table says which of its figures are percentages.
        notes += _whole_percentages(list(tables.values()))
    named = [Labels(*line.labels) for line in lines if any(line.labels)]
    shared = _shared_rows([line for line in lines if line.shared is not None], tables)
    return PublishedCounts(
        tuple(tables.values()),
        shared,
        agreed_labels(named),
        tuple(notes),
        file.name,
        file.summaries,
    )


def _with_source(above: Line, line: Line) -> Line:
    """A source, like a feature, may be named on its first line only."""
    return line if line.source or not above.source else attrs.evolve(line, source=above.source)


def require_few_tables(tables: int) -> None:
    if tables > MAX_TABLES:
        raise ValueError(
            f"The counts hold {tables:,} tables; the limit is {MAX_TABLES:,}. "
            "Add up the tables that have the same bands."
        )


def agreed_labels(named: Sequence[Labels]) -> Labels | None:
    """Sites may spell their labels differently, but must not count opposite classes."""
    pairs = {(value_key(labels.negative), value_key(labels.positive)) for labels in named}
    if opposed := [pair for pair in pairs if pair[::-1] in pairs]:
        raise ValueError(
            f"The counts disagree on which of {listed(sorted(map(str, opposed[0])))} is positive. "
            "Tabulate each site with the same --positive."
        )
    return named[0] if named else None


def _table_key(source: str, sides: Iterable[Side]) -> tuple[str, ...]:
    return (name_key(source), *(name_key(side.feature) for side in sides))


def _table(
    lines: list[Line], levelled: set[str], notation: Notation, notes: list[Diagnostic]
) -> PublishedTable:
    features = tuple(side.feature for side in lines[0].sides)
    title = " by ".join(map(repr, features))
    title += f" from {lines[0].source!r}" if lines[0].source else ""
    _require_few_cells(len(lines), lines[0])
    known, unknown = _without_unknown(_without_totals(lines))
    if not any(any(line.counts) or line.noise_sd for line in known):
        raise ValueError(f"{lines[0].place}: the table of {title} counts no rows. Delete it.")
    if _are_shares(np.array([line.counts for line in known]), unknown):
        raise ValueError(
            f"{lines[0].place}: the table of {title} holds percentages or shares, which do not "
            "say how many rows there were. Multiply them by the size of each group."
        )
    try:
        axes, positions = zip(
            *(
                axis_of(sides, name_key(sides[0].feature) in levelled, notation, notes)
                for sides in zip(*(line.sides for line in known), strict=True)
            ),
            strict=True,
        )
    except ValueError as error:
        raise ValueError(f"{lines[0].place} and on, the table of {title}: {error}.") from None
    if blanks := sum(line.has_blank_count for line in known):
        message = f"The table of {title} has a blank count on {blanks} line(s); it was read as 0."
        notes.append(Diagnostic("reading", features, message))
    counts = _filled(axes, zip(*positions, strict=True), known)
    noise = max(line.noise_sd for line in lines)
    return PublishedTable(axes, counts, unknown, lines[0].source, noise**2, lines[0].efficiency)


def _are_shares(counts: Floats, unknown: tuple[float, float]) -> bool:
    """Fractions that add up to 100, or to 1, down each column, along each line or in all."""
    sums = (counts.sum(axis=0) + unknown, counts.sum(axis=1), counts.sum() + sum(unknown))
    return bool((counts % 1).any()) and any(
        np.allclose(total, whole, rtol=TOTALS_ROUNDING) for total in sums for whole in (1, 100)
    )


def _whole_percentages(tables: Sequence[PublishedTable]) -> list[Diagnostic]:
    """A note on each source whose tables all add up to 100: by column, by line or in all.

    They are not refused, since a study may well have 100 cases and 100 controls.
    """

    def hundreds(sums: Floats, terms: float) -> bool:
        return bool((np.abs(sums - 100) <= min(terms // 2, 2)).all())

    def cells(table: PublishedTable) -> Floats:
        return table.counts.reshape(-1, 2)

    def adds_up(table: PublishedTable) -> bool:
        rows = cells(table)
        sums = (table.totals, rows.sum(axis=0), rows.sum(keepdims=True))
        whole = any(hundreds(each, len(rows)) for each in sums) or hundreds(rows.sum(axis=1), 0)
        return whole and not table.added_variance

    counted = {table.source for table in tables if len(cells(table)) > 1 and not adds_up(table)}
    if not (suspects := [t for t in tables if len(cells(t)) > 1 and t.source not in counted]):
        return []
    message = (
        f"The numbers for {', '.join(table.name for table in suspects[:5])} add up to 100, as "
        "percentages do. They were read as counts of rows. If they are percentages, the intervals "
        "and the intercept are wrong: multiply them by the size of each group."
    )
    features = dict.fromkeys(axis.feature for table in suspects for axis in table.axes)
    return [Diagnostic("reading", tuple(features), message)]


def _without_totals(lines: list[Line]) -> list[Line]:
    """Margins are recognised by name, and in a one-way table by their sum too."""
    cells = [line for line in lines if not any(tidy(s.text) in _TOTALS for s in line.sides)]
    margins = sum(sum(line.counts) for line in lines) - (
        total := sum(sum(line.counts) for line in cells)
    )
    return cells if len(lines[0].sides) == 2 or margins >= 0.8 * total > 0 else lines


def _without_unknown(lines: list[Line]) -> tuple[list[Line], tuple[float, float]]:
    """A line with no band is the whole range if it stands alone, and else the unknown values."""
    axes = zip(*(line.sides for line in lines), strict=True)
    divided = [not all(side.is_blank or side.is_unknown for side in sides) for sides in axes]
    known, unknown = [], np.zeros(2)
    for line in lines:
        sides = zip(line.sides, divided, strict=True)
        if any(side.is_unknown or (side.is_blank and others) for side, others in sides):
            unknown += line.counts
        else:
            known.append(line)
    return known, (float(unknown[0]), float(unknown[1]))


def axis_of(
    sides: Sequence[Side], levelled: bool, notation: Notation, notes: list[Diagnostic]
) -> tuple[Axis, list[int]]:
    """One feature's bands or levels, and the position of each line among them."""
    feature = sides[0].feature
    spelled = {
        side: typed_band(side.text, notation) if side.text else Band(side.low, False, side.high)
        for side in sides
    }
    ranges = any(band is not None and band.low != band.high for band in spelled.values())
    if all(side.text for side in spelled) and (levelled or not ranges):
        levels = {value_key(side.text): side.text for side in sides}
        order = {key: position for position, key in enumerate(levels)}
        return Axis(feature, levels=levels.values()), [order[value_key(s.text)] for s in sides]
    bands = {side: band for side, band in spelled.items() if band is not None}
    if strays := [side.text[:60] for side in spelled if side not in bands]:
        raise ValueError(
            f"{listed(strays)} is not a band, as the other lines are. Type bands like <50, "
            f"50-59 and 60+, or declare {feature!r} categorical"
        )
    ranks = {band: rank for rank, band in enumerate(sorted(set(bands.values())))}
    edges, stepped = edges_of(list(ranks))
    if stepped:
        ends = ", ".join(number_text(edge) for edge in edges if math.isfinite(edge))
        message = f"The bands of {feature!r} were read as including both ends, so as cut at {ends}."
        notes.append(Diagnostic("reading", (feature,), message))
    return Axis(feature, edges=edges), [ranks[bands[side]] for side in sides]


def _require_few_cells(cells: int, first: Line) -> None:
    if cells > MAX_CELLS:
        raise ValueError(
            f"{first.place}: this table has {cells:,} cells; the limit is {MAX_CELLS:,}. "
            "Merge some bands."
        )


def _filled(axes: Sequence[Axis], cells: Iterable[tuple[int, ...]], lines: list[Line]) -> Floats:
    """A two-way table may omit its empty cells."""
    shape = tuple(map(len, axes))
    _require_few_cells(math.prod(shape), lines[0])
    counts, places = np.zeros((*shape, 2)), dict[tuple[int, ...], object]()
    for cell, line in zip(cells, lines, strict=True):
        if cell in places:
            raise ValueError(
                f"{line.place} counts the same cell of {line.sides[0].feature!r} as "
                f"{places[cell]}. Delete one. If they count different sites, give each site its "
                "own file or a column 'source'."
            )
        counts[cell], places[cell] = line.counts, line.place
    return counts


def _shared_rows(
    lines: Sequence[Line], tables: Mapping[tuple[str, ...], PublishedTable]
) -> Floats | None:
    if not lines:
        return None
    position = {key: index for index, key in enumerate(tables)}
    # Noise can bring a table's total below 0.
    shared = np.diag([max(t.counts.sum(), t.added_variance > 0) for t in tables.values()])
    for (source, *pair), index in position.items():
        for feature in pair if len(pair) == 2 else ():
            # Where sharing is declared, a one-way table counts the two-way tables' rows as well.
            if (margin := position.get((source, feature))) is not None:
                common = min(shared[index, index], shared[margin, margin])
                shared[index, margin] = shared[margin, index] = common
    for line in lines:
        first, second = (position.get(_table_key(line.source, [side])) for side in line.sides)
        if first is None or second is None:  # One of the two has no one-way table.
            continue
        shared[first, second] = shared[second, first] = line.shared
        if shared[first, second] > min(shared[first, first], shared[second, second]):
            raise ValueError(
                f"{line.place}: the two tables cannot share more rows than one of them counts. "
                "Correct the column 'shared'."
            )
    return shared
