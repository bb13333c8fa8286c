"""Levels and bands with counts or percentages, as the numbers of each outcome."""

import math
from collections.abc import Sequence

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.data.files.spelling import Notation
from sqlearn.data.names import listed, number_text
from sqlearn.data.published.bands import typed_band
from sqlearn.data.published.table_one.blocks import Characteristic, Entry
from sqlearn.data.published.table_one.figures import Figure, Printed

_FEW = 0.02
_LEAST_KNOWN = 0.5
"""Of a group. A percentage that implies fewer known values is more likely a slip."""


@attrs.frozen
class Share:
    """What one cell says of a level."""

    count: float | None
    percent: Printed | None
    out_of: float | None = None

    def agrees(self, whole: float) -> bool:
        """Within a whole last digit, as some tables truncate or round twice."""
        if self.count is None or self.percent is None:
            return True
        return whole > 0 and abs(100 * self.count / whole - self.percent.value) <= self.percent.step


@attrs.frozen(eq=False)
class LevelCounts:
    levels: list[str]
    counts: Floats
    """As ``[level, column]``."""
    rounding: Floats
    """The variance that rounding adds to each."""
    reading: str


def read_shares(
    block: Characteristic, general: frozenset[str], plain_counts: bool
) -> list[list[Share]]:
    """``general`` are the header's hints. ``plain_counts`` says that bare whole numbers count."""
    figures = [entry.figures() for entry in block.levels]
    bare = [f.numbers[0] for row in figures for f in row if _is_bare(f)]
    scale = 1.0
    if bare and max(n.value for n in bare) <= 1 and any(n.value % 1 for n in bare):
        # A workbook stores 48.5% as 0.485. The reference tells that from 0.485%.
        expected = sum(block.column.shares.get(str(entry.level), 0.5) for entry in block.levels)
        scale = 100.0 if sum(n.value for n in bare) / 2 < 10 * expected else 1.0
    return [
        [_share(entry, figure, entry.hints or general, plain_counts, scale) for figure in row]
        for entry, row in zip(block.levels, figures, strict=True)
    ]


def shows_plain_counts(blocks: Sequence[Characteristic], sizes: tuple[float, float] | None) -> bool:
    """Whether some bare number is too large for a percentage, or they add up to the sizes."""
    for block in blocks:
        rows = [entry.figures() for entry in block.levels if entry.cells]
        if rows and all(_is_bare(figure) for row in rows for figure in row):
            sums = np.sum([[figure.numbers[0].value for figure in row] for row in rows], axis=0)
            if sums.max() > 100 + len(rows) or tuple(sums) == sizes:
                return True
    return False


def _is_bare(figure: Figure) -> bool:
    return figure.shape == "plain" and not figure.numbers[0].is_percent


def _share(
    entry: Entry, figure: Figure, said: frozenset[str], plain_counts: bool, scale: float
) -> Share:
    first, *rest = figure.numbers
    share = None
    if figure.shape == "fraction":
        share = Share(first.value, rest[1] if rest[1:] else None, rest[0].value)
    elif figure.shape == "pair" and (first.is_percent or "percent first" in said):
        share = Share(rest[0].value, first)
    elif figure.shape == "pair":
        share = Share(first.value, rest[0])
    elif figure.shape == "plain" and (first.is_percent or scale > 1):
        share = Share(None, first if first.is_percent else Printed(*np.multiply(first[:2], scale)))
    elif figure.shape == "plain" and "percent" in said and "count" not in said:
        share = Share(None, first)
    elif figure.shape == "plain" and (plain_counts or "count" in said or not first.value):
        share = Share(first.value, None)
    elif figure.shape == "plain":
        raise entry.fault(
            f"{number_text(first.value)} could be a count or a percentage. End the label with "
            "', n' or ', %'"
        )
    if share is None or (share.count or 0) % 1 or min(n.value for n in figure.numbers) < 0:
        raise entry.fault(
            f"{listed(entry.cells)} should count the level {entry.level!r}, like 847 (48.5) or "
            "48.5%. If these are means, end the label with ', mean (SD)'"
        )
    return share


def adds_up_across(row: Sequence[Share]) -> bool:
    percents = [share.percent for share in row if share.percent]
    slack = sum(percent.step for percent in percents) / 2 + 1e-9
    return len(percents) == 2 and abs(sum(p.value for p in percents) - 100) <= slack


def unknown_counts(block: Characteristic, sizes: Floats) -> Floats:
    if block.unknown is None or not block.unknown.cells:
        return np.zeros(2)
    entry, counts = block.unknown, []
    for cell, size in zip(entry.cells, sizes, strict=True):
        figure = entry.figure("0" if cell in ("", "-") else cell)
        share = _share(entry, figure, entry.hints, True, 1)
        counts.append(_count(share, size))
    return np.array(counts)


def _count(share: Share, whole: float) -> float:
    if share.count is not None:
        return share.count
    assert share.percent is not None
    return share.percent.value * whole / 100


def level_counts(
    block: Characteristic, shares: list[list[Share]], sizes: Floats, known: Floats
) -> LevelCounts:
    """``known`` is each column's size less its unknown values, as far as the table gives them."""
    levels, rest = [str(entry.level) for entry in block.levels], _rest(block)
    columns = [_column(block, shares, side, sizes, known[side], bool(rest)) for side in (0, 1)]
    counts, rounding, wholes = map(np.array, zip(*columns, strict=True))
    counts, rounding, left = counts.T, rounding.T, np.maximum(wholes - counts.sum(axis=1), 0)
    counted = all(share.count is not None for row in shares for share in row)
    reading = "counts" if counted else "column percentages"
    uncounted = (left > np.sqrt(12 * rounding).sum(axis=0)).any()
    if uncounted and not rest and _share_outside(block) > _FEW:
        raise block.levels[-1].fault(
            f"the bands of {block.label!r} leave out some people, and some of the reference's "
            "values. Add the last band, or a line 'Missing'"
        )
    if uncounted and len(rest) > 1:
        raise block.levels[-1].fault(
            f"{block.label!r} does not say how the others divide among {listed(rest)}, which "
            f"{block.column.name!r} has in the reference. Add their lines, or merge those levels "
            "in the reference"
        )
    if len(rest) == 1:
        counts, rounding = np.vstack([counts, left]), np.vstack([rounding, rounding.sum(axis=0)])
        reading += f" for {listed(levels)}, with the rest as {rest[0]!r}"
        levels += rest
    return LevelCounts(levels, np.rint(counts), rounding, reading)


def other_side(band_text: str) -> list[str]:
    """The band that completes one such as "≥65", if there is one."""
    band = typed_band(band_text, Notation())
    if band is not None and band.high == math.inf:
        return [f"<{'=' * band.excludes_low}{number_text(band.low)}"]
    if band is not None and band.low == -math.inf:
        return [f">{'=' * (band.high_end != 'included')}{number_text(band.high)}"]
    return []


def _share_outside(block: Characteristic) -> float:
    """Of the reference, below or above all the bands."""
    bands = [band for e in block.levels if (band := typed_band(str(e.level), Notation()))]
    if (values := block.column.values) is None or not bands:
        return 0.0
    low, high = min(band.low for band in bands), max(band.high for band in bands)
    return float(np.mean((values < low) | (values > high)))


def _rest(block: Characteristic) -> list[str]:
    """The levels or the band that hold whoever the lines do not count."""
    if block.absent or len(block.levels) > 1 or len(block.column.shares) == 1:
        return block.absent
    if not (rest := other_side(str(block.levels[0].level))):
        raise block.levels[0].fault(
            f"one band of {block.column.name!r} does not say on which side the others lie. Add "
            "their lines"
        )
    return rest


def _column(
    block: Characteristic,
    shares: list[list[Share]],
    side: int,
    sizes: Floats,
    known: float,
    partial: bool,
) -> tuple[Floats, Floats, float]:
    """One column's counts, the variance of their rounding, and how many values are known."""
    own, size, doubt = [row[side] for row in shares], sizes[side], 0.0
    whole = next((share.out_of for share in own if share.out_of), known)
    if all(share.count is not None for share in own):
        counts = np.array([share.count for share in own], dtype=np.float64)
        across = [sum(share.count or 0 for share in row) for row in shares]
        bases = [[base] * len(own) for base in (whole, size, counts.sum(), sizes.sum())]
        bases += [across, [row[0].count or 0 for row in shares]]
        if not any(all(map(Share.agrees, own, base)) for base in bases):
            whole, doubt = _implied_whole(block, own, side, size if partial else 0)
        rounding, slack = np.full(len(own), doubt), 0.0
    else:
        steps = np.array([share.percent.step if share.percent else 0 for share in own]) / 100
        total = sum(_count(share, whole) for share in own) / whole
        if not partial and abs(total * size - whole) < abs(total - 1) * size:
            whole = size  # The unknown values have their share of the 100%.
        counts = np.array([_count(share, whole) for share in own])
        # A step under one person leaves a single count that the percentage can stand for.
        rounding = np.where(steps * whole > 1, (steps * whole) ** 2 / 12, 0)
        slack = steps.sum() * whole / 2 + 1e-6
    if counts.sum() > min(whole, size) + slack:
        raise block.levels[-1].fault(
            f"the lines of {block.label!r} come to {counts.sum():,.0f} in a group of "
            f"{min(whole, size):,.0f}. Correct them, or the group's size; each person must be on "
            "one line only, and percentages must be of each column"
        )
    return counts, rounding, whole


def _implied_whole(
    block: Characteristic, own: Sequence[Share], side: int, most: float
) -> tuple[float, float]:
    """Percentages of fewer than the whole group reveal unknown values. Also a count's variance."""
    largest = max(own, key=lambda share: (share.percent is not None, share.count))
    assert largest.percent is not None
    whole = round(100 * (largest.count or 0) / max(largest.percent.value, 1e-9))
    if _LEAST_KNOWN * most <= whole <= most and all(share.agrees(whole) for share in own):
        return whole, largest.percent.rounding_variance * (whole / 100) ** 2
    total = most or sum(share.count or 0 for share in own)
    entry = next((e for e, s in zip(block.levels, own, strict=True) if not s.agrees(total)))
    cell = entry.cells[side]
    raise entry.fault(
        f"in {cell!r}, the percentage is not the count's share of its column or of its line. "
        f"Correct it, or add any line that {block.label!r} lacks. If the percentages are "
        "weighted, give them alone"
    )
