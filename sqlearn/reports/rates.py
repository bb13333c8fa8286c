"""Observed against fitted label rates, in detail for one table and at a glance for many."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from oracles.arrays import Floats
from sqlearn.fitting.findings import Findings, RateTable
from sqlearn.fitting.shares import share_interval
from sqlearn.reports.figures import COLOURS, FAINT, GREY, Style
from sqlearn.reports.text import label

OVERVIEW_COLUMNS = 7
_OBSERVED, _FITTED = COLOURS[:2]
_SLANTED_NAMES = 8
_NAMED_LEVELS = 20


def plot_rates(ax: Axes, findings: Findings, *features: str, source: str | None = None) -> None:
    """The share of positive labels in each cell of a feature, or of a pair, against the model's.

    Among several sources, the default is the first that has such a table.
    """
    for table in findings.rates:
        if table.features == features and source in (None, table.source):
            return plot_rate_table(ax, table)
    known = ", ".join(map(table_name, findings.rates[:20]))
    raise ValueError(f"No table has the features {features!r}; name one of: {known}.")


def plot_rate_table(ax: Axes, table: RateTable) -> None:
    rows, observed, fitted = _arrays(table)
    cells = np.arange(len(rows))
    low, high = share_interval(observed * rows, rows)
    ax.vlines(cells, low, high, color=_OBSERVED, linewidth=1, alpha=0.6)
    ax.plot(cells, observed, "o", color=_OBSERVED, markersize=3.5, label="observed")
    # A step for each cell, since levels have no order for a line to follow.
    ax.stairs(fitted, np.arange(len(rows) + 1) - 0.5, baseline=None, color=_FITTED, label="fitted")
    _name_cells(ax, table.cells)
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.6g}%")
    ax.set_title(label(table_name(table), 36))


def plot_rate_overview(ax: Axes, tables: Sequence[RateTable]) -> None:
    """Small panels on one axis: an axis for each would take a minute for hundreds of tables."""
    dots, lines, frames = list[Floats](), list[Floats](), []
    for index, table in enumerate(tables):
        top, left = divmod(index, OVERVIEW_COLUMNS)
        _, observed, fitted = _arrays(table)
        seen = [rate for rate in (*table.observed, *table.fitted) if rate is not None]
        least, most = min(seen, default=0), max(seen, default=1)
        x = left + 0.9 * (np.arange(len(fitted)) + 0.5) / len(fitted)
        for curves, rates in ((dots, observed), (lines, fitted)):
            height = (rates - least) / (most - least or 1)
            curves.append(np.column_stack([x, top + 0.85 - 0.5 * height]))
        frames.append([(left, top + 0.3), (left, top + 0.9), (left + 0.9, top + 0.9)])
        ax.text(left, top + 0.14, label(table_name(table), 22), size="small")
        ax.text(left, top + 0.27, f"{least:.1%} to {most:.1%}", size="x-small", color=GREY)
    ax.add_collection(LineCollection(frames, colors=FAINT, linewidths=1))
    ax.plot(*np.vstack(dots).T, "o", color=_OBSERVED, markersize=2.5, markeredgewidth=0)
    ax.add_collection(LineCollection(lines, colors=_FITTED, linewidths=1, zorder=3))
    ax.set(xlim=(-0.01, OVERVIEW_COLUMNS), ylim=(math.ceil(len(tables) / OVERVIEW_COLUMNS), 0))
    ax.set_axis_off()


def misfit(table: RateTable) -> float:
    """The mean squared gap between observed and fitted rates, in standard errors."""
    rows, observed, fitted = _arrays(table)
    gaps = rows * (observed - fitted) ** 2 / np.maximum(fitted * (1 - fitted), 1e-3)
    return float(np.nansum(gaps) / max(np.isfinite(gaps).sum(), 1))


def table_name(table: RateTable) -> str:
    name = " & ".join(table.features)
    return f"{name} ({table.source})" if table.source else name


def _name_cells(ax: Axes, cells: Sequence[str]) -> None:
    """A few names place all the bands of a number, but each level needs its own."""
    most = _SLANTED_NAMES if cells[-1].endswith(" and over") else _NAMED_LEVELS
    count = len(cells) if len(cells) <= most else most - 2
    named = np.linspace(0, len(cells) - 1, count).round().astype(int)
    names = [label(cells[cell], 26) for cell in named]
    slant: Style = {"rotation": 35} if count <= _SLANTED_NAMES else {"rotation": 90, "va": "center"}
    ax.set_xticks(named, names, ha="right", rotation_mode="anchor", size="small", **slant)


def _arrays(table: RateTable) -> Floats:
    return np.array([table.rows, table.observed, table.fitted], dtype=np.float64)
