"""Lines that summarise a number: means, medians and odds ratios."""

import math
import re

import numpy as np

from oracles.arrays import Floats
from sqlearn.cells.score import NORMAL_95
from sqlearn.data.files.spelling import Notation
from sqlearn.data.names import listed
from sqlearn.data.published.assembly import axis_of
from sqlearn.data.published.lines import Side
from sqlearn.data.published.summaries import Means, OddsRatios, PrintedSummary, Quantiles
from sqlearn.data.published.table_one.blocks import Characteristic, Entry
from sqlearn.data.published.table_one.counted import Share, other_side
from sqlearn.data.published.table_one.figures import Figure, hints
from sqlearn.data.published.table_one.layout import TableColumn

_BASELINE = re.compile(r"(1([.,]0+)?)? ?[(\[]?(ref\w*\.?|baseline)?[)\]]?|[- ()]+")
_PER = re.compile(r"\bper (?:(\d+(?:[.,]\d+)?)[ -]?)?(.*)")
_KINDS = "', mean (SD)', ', mean (SE)', ', median (IQR)' or ', median (range)'"


def read_summary(
    block: Characteristic, entry: Entry, general: frozenset[str], known: Floats, has_total: bool
) -> tuple[PrintedSummary, str]:
    """And how it was read. ``general`` are the hints of the header, title and footnotes."""
    column, figures, said = block.column, entry.figures(), entry.hints
    if column.values is None or len(column.values) < 2:
        raise entry.fault(
            f"{block.label!r} names no level, but in the reference {column.name!r} has the levels "
            f"{listed(column.shares)}. Write it like '{column.name} = LEVEL'"
        )
    shape = figures[0].shape
    if figures[1].shape != shape or shape == "fraction" or "geometric" in said:
        raise entry.fault(f"{listed(entry.cells)} must both be arithmetic means, or both medians")
    if not said & {"mean", "median"}:
        said = _inferred(block, entry, figures, general, known)
    elif not said & {"sd", "se", "quartiles", "range", "confidence"}:
        said |= general - {"mean", "median"}
    middles = np.array([figure.numbers[0].value for figure in figures])
    if ((middles < column.values.min()) | (middles > column.values.max())).any():
        raise entry.fault(
            f"{listed(entry.cells)} lie outside the reference's {column.name!r}, which runs from "
            f"{column.values.min():g} to {column.values.max():g}. Use the same units in both"
        )
    if "median" not in said or (shape == "plus-minus" and "mean" in said):
        return _means(block, entry, figures, said, known, has_total)
    if has_total:
        raise entry.fault(
            "the others' median does not follow from those of the cases and the total. Give a "
            "column for each outcome, or delete this line"
        )
    return _quantiles(block, entry, figures, said, known)


def _inferred(
    block: Characteristic,
    entry: Entry,
    figures: list[Figure],
    general: frozenset[str],
    known: Floats,
) -> frozenset[str]:
    """What a line holds whose label does not say."""
    shape, centres = figures[0].shape, general & {"mean", "median"}
    as_counts = shape == "pair" and all(
        f.numbers[0].value % 1 == 0 and Share(f.numbers[0].value, f.numbers[1]).agrees(size)
        for f, size in zip(figures, known, strict=True)
    )
    if as_counts or "count" in entry.hints or figures[0].numbers[-1].is_percent:
        raise entry.fault(
            f"{listed(entry.cells)} can be read as counts, but {block.column.name!r} is a number "
            f"and the line names no band or value. Write it like '{block.column.name} ≥ 65' or "
            f"'{block.column.name} = 1'; or if these are means, end the label with ', mean (SD)'"
        )
    own = entry.hints - {"percent"}
    if shape == "plain" and len(centres) != 1:
        raise entry.fault(f"{listed(entry.cells)} could be anything. End the label with {_KINDS}")
    if "quartiles" in own or (centres == {"median"} and shape != "plus-minus"):
        return (own or general) | {"median"}
    if shape == "interval" and centres != {"mean"}:
        return (own or general) - {"mean"} | {"median"}
    return (own or general) - {"median"} | {"mean"}


def _means(
    block: Characteristic,
    entry: Entry,
    figures: list[Figure],
    said: frozenset[str],
    known: Floats,
    has_total: bool,
) -> tuple[Means, str]:
    numbers = np.array([[n.value for n in figure.numbers] for figure in figures])
    means, rounding = numbers[:, 0], np.array([f.numbers[0].rounding_variance for f in figures])
    # A standard error or an interval has too few digits to give the SD, which matters little.
    spreads, reading = None, "means alone"
    if figures[0].shape == "interval" and not said & {"confidence", "range", "quartiles"}:
        raise entry.fault(
            f"it is not clear what {entry.cells[0]!r} is. End the label with {_KINDS}"
        )
    if numbers.shape[1] == 2 and ("sd" in said or "se" not in said):
        spreads, reading = numbers[:, 1], "means and SDs"
        if spreads.min() < 0:
            raise entry.fault(f"{listed(entry.cells)} give a negative SD. Correct them")
        if "sd" not in entry.hints:
            _refuse_standard_errors(block, entry, means, spreads)
    if has_total:
        parts = np.array([known[0], -known[1]]) / (known[0] - known[1])
        others = parts @ means
        if spreads is not None:
            variance = parts @ (spreads**2 + (means - others) ** 2)
            spreads = np.array([math.sqrt(max(variance, 0)), spreads[1]])
        means, rounding = np.array([others, means[1]]), np.array([parts**2 @ rounding, rounding[1]])
    return Means(block.column.name, means, spreads, rounding), reading


def _refuse_standard_errors(
    block: Characteristic, entry: Entry, means: Floats, spreads: Floats
) -> None:
    assert block.column.values is not None
    low, high = np.quantile(block.column.values, [0.25, 0.75])
    if math.hypot(spreads.max(), float(np.ptp(means)) / 2) < (high - low) / 4:
        raise entry.fault(
            f"the spreads in {listed(entry.cells)} are far below the reference's SD of "
            f"{block.column.values.std():.3g}, as standard errors would be. End the label with "
            "', mean (SE)' or ', mean (SD)'"
        )


def _quantiles(
    block: Characteristic, entry: Entry, figures: list[Figure], said: frozenset[str], known: Floats
) -> tuple[Quantiles, str]:
    values = np.array([[n.value for n in figure.numbers] for figure in figures])
    steps = np.array([[n.step for n in figure.numbers] for figure in figures])
    name, others = block.column.name, said & {"range", "confidence"}
    if figures[0].shape != "interval" or (others and "quartiles" not in said):
        return Quantiles(name, (0.5,), values[:, :1], steps[:, :1]), "medians alone"
    values, steps = values[:, [1, 0, 2]], steps[:, [1, 0, 2]]
    if (np.diff(values) < 0).any():
        raise entry.fault(
            f"in {listed(entry.cells)}, a median is outside its quartiles. Correct it"
        )
    if "quartiles" not in entry.hints:
        # Quartiles hold half of the reference, a range all, and a confidence interval little.
        column, (low, _, high) = block.column.values, values[known.argmax()]
        assert column is not None
        inside = np.mean((low < column) & (column < high))
        within = np.mean((values.min() <= column) & (column <= values.max()))
        if inside > 0.8 or within < 0.3:
            raise entry.fault(
                f"{listed(entry.cells)} do not hold half of the reference's {name!r}, as "
                f"quartiles would. End the label with {_KINDS}"
            )
    return Quantiles(name, (0.25, 0.5, 0.75), values, steps), "medians and quartiles"


def read_odds_ratios(block: Characteristic, odds: TableColumn) -> tuple[OddsRatios, str]:
    name = block.column.name
    if not block.levels:
        entry = block.summaries[0]
        if block.column.values is None or (found := _log_odds(entry, odds)) is None:
            raise entry.fault(f"{block.label!r} needs an odds ratio for a unit, or its levels")
        unit, words = _unit(block, entry, odds)
        ratios = OddsRatios(name, np.array([found[0] / unit]), np.array([found[1] / unit**2]))
        return ratios, f"an unadjusted odds ratio per {words}"
    by_level = {str(entry.level): _log_odds(entry, odds) for entry in block.levels}
    rest = block.absent or (other_side(*by_level) if len(by_level) == 1 else [])
    by_level |= dict.fromkeys(rest)
    if len(baselines := [level for level, found in by_level.items() if found is None]) != 1:
        raise block.levels[0].fault(
            f"{block.label!r} needs one baseline and an odds ratio for every other level, but "
            f"those without one are {listed(baselines)}. Mark the baseline 'Ref'"
        )
    sides = [Side(name, text=level) for level in by_level]
    try:
        axis, positions = axis_of(sides, block.column.values is None, Notation(), [])
    except ValueError as error:
        raise block.levels[0].fault(str(error)) from None
    logs, variances = np.array([found or (0, 0) for found in by_level.values()]).T
    order = np.argsort(positions)
    reading = f"unadjusted odds ratios against {baselines[0]!r}"
    return OddsRatios(name, logs[order], variances[order], axis), reading


def _log_odds(entry: Entry, odds: TableColumn) -> tuple[float, float] | None:
    """The logarithm and its variance, with that of rounding. None for a baseline."""
    if _BASELINE.fullmatch(cell := entry.line.cell(odds).lower()):
        return None
    figure = entry.figure(cell)
    if figure.shape == "interval" and min(n.value for n in figure.numbers) > 0:
        ratio, low, high = np.log([n.value for n in figure.numbers])
        doubts = [n.step / n.value for n in figure.numbers]
        if low <= ratio <= high and abs(ratio - (low + high) / 2) <= (high - low) / 4 + sum(doubts):
            width = max(high - low, doubts[0])
            return ratio, (width / (2 * NORMAL_95)) ** 2 + doubts[0] ** 2 / 12
    raise entry.fault(
        f"{cell[:60]!r} is not an odds ratio amid its 95% interval. Write it like 1.52 (1.10-2.09)"
    )


def _unit(block: Characteristic, entry: Entry, odds: TableColumn) -> tuple[float, str]:
    labels = (entry.line.level, entry.line.label, block.label, odds.heading)
    if not (per := next(filter(None, (_PER.search(text.lower()) for text in labels)), None)):
        return 1, "unit"
    times = float((per[1] or "1").replace(",", "."))
    if not times or re.search(r"\b(log|ln|doubl|fold|iqr|\w+ile|decreas|lower|decade)", per[2]):
        raise entry.fault(f"{per[0]!r} is no step up in units. Write it like 'per 10' or 'per SD'")
    if "sd" in hints(per[2]) and block.column.values is not None:
        return times * float(block.column.values.std()) or 1, f"{times:g} SD of the reference"
    return times, f"{times:g} units" if times != 1 else "unit"
