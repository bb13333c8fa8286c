"""Plots of what trials recorded: decision boundaries, and histograms of the loss."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

import cattrs
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from oracles.arrays import Floats
from sqlearn.experiments.results import Results
from sqlearn.experiments.rows import Row, selected
from sqlearn.experiments.snapshots import (
    MAX_LOSS_DIMENSION,
    MAX_RECORDED,
    Boundary,
    Losses,
    Plane,
    Region,
)
from sqlearn.reports.figures import COLOURS, FAINT, GREY, INK, Style, legend
from sqlearn.reports.selection import Where, evenly, setting_name, varying
from sqlearn.reports.text import label

Column: TypeAlias = Literal["_boundary", "_losses"]

_RECORDED_FOR = {
    "_boundary": "two-dimensional worlds",
    "_losses": f"halfspaces in up to {MAX_LOSS_DIMENSION} dimensions",
}


def plot_boundaries(ax: Axes, results: Results, *, where: Where = None) -> None:
    """The target and each setting's first hypothesis, in a two-dimensional world.

    Where the chosen settings have different worlds, it draws those of the first.
    """
    draw_boundaries(ax, results, _first_world(results, "_boundary", where))


def plot_loss_histogram(ax: Axes, results: Results, *, where: Where = None) -> None:
    """The distribution of the quadratic loss on fragments, for each setting's first hypothesis.

    Where the chosen settings have different targets, it draws those of the first.
    """
    draw_losses(ax, results, _first_world(results, "_losses", where))


def by_world(results: Results, column: Column, where: Where = None) -> list[Sequence[Row]]:
    """The trials that recorded a column, grouped so that each group can share a plot."""
    worlds: dict[str, list[Row]] = {}
    for row in selected(results.trials, where) if results.kind == "learn" else ():
        if column in row:
            shared = row[column]["world" if column == "_boundary" else "target"]
            worlds.setdefault(repr(shared), []).append(row)
    return [evenly(rows, len(COLOURS)) for rows in worlds.values()]


def draw_boundaries(ax: Axes, results: Results, rows: Sequence[Row]) -> None:
    boundaries = [cattrs.structure(row["_boundary"], Boundary) for row in rows]
    world = boundaries[0].world
    pixels = world.pixels()
    entries = list(_draw_points(ax, world))
    if world.target is not None:
        levels = world.target.levels(pixels)
        if levels.max() > 0:
            ax.contourf(*pixels.T, levels.T, [0, np.inf], colors=[FAINT], alpha=0.6, zorder=0)
        entries.append(_outline(ax, world.target, pixels, "target", INK, "--", zorder=4))
    for boundary, name, colour in zip(boundaries, _names(results, rows), COLOURS, strict=False):
        entries.append(_outline(ax, boundary.hypothesis, pixels, name, colour, "-", zorder=3))
    xlim, ylim = pixels[[0, -1], [0, -1]].T
    ax.set(xlim=xlim, ylim=ylim, xlabel="first coordinate", ylabel="second coordinate")
    legend(ax, entries)


def draw_losses(ax: Axes, results: Results, rows: Sequence[Row]) -> None:
    losses = [cattrs.structure(row["_losses"], Losses) for row in rows]
    entries = []
    if (target := losses[0].target) is not None:
        entries.append(_draw_histogram(ax, target, "target", fill=True, color="#cfd4da"))
    for loss, name, colour in zip(losses, _names(results, rows), COLOURS, strict=False):
        entries.append(_draw_histogram(ax, loss.hypothesis, name, color=colour, linewidth=1.2))
    ax.set(xlabel="quadratic loss on a fragment", ylabel="probability", ylim=(0, None))
    legend(ax, entries)


def _first_world(results: Results, column: Column, where: Where) -> Sequence[Row]:
    for rows in by_world(results, column, where):
        return rows
    raise ValueError(
        f'No such trial recorded this plot. Scenarios of kind "learn" record it for '
        f"{_RECORDED_FOR[column]}, in the first trial at each of their first {MAX_RECORDED} "
        "grid points."
    )


def _names(results: Results, rows: Sequence[Row]) -> list[str]:
    labels = varying(rows, results.labels) or varying(results.trials, results.labels)
    return [label(setting_name(row, labels) or "hypothesis") for row in rows]


def _draw_histogram(ax: Axes, shares: Sequence[float], name: str, **style: Any) -> Artist:
    edges = (np.arange(len(shares) + 1) - 0.5) / (len(shares) - 1)
    mean = np.linspace(0, 1, len(shares)) @ shares
    return ax.stairs(shares, edges, label=f"{name}: mean {mean:.3f}", **style)


def _draw_points(ax: Axes, world: Plane) -> Iterator[Line2D]:
    x, y, labels = np.unique([world.x, world.y, world.labels], axis=1)
    for value, face in enumerate(("w", GREY)):
        style: Style = {"color": GREY, "mfc": face, "markersize": 3, "mew": 0.6}
        chosen = labels == value
        yield from ax.plot(x[chosen], y[chosen], "o", label=f"label {value}", **style)


def _outline(
    ax: Axes, region: Region, pixels: Floats, name: str, colour: str, dashes: str, zorder: int
) -> Line2D:
    """Draw a region's edge, and give its entry for the legend."""
    levels = region.levels(pixels)
    if levels.min() < 0 < levels.max():
        style: Style = {
            "colors": [colour],
            "linestyles": dashes,
            "linewidths": 1.3,
            "zorder": zorder,
        }
        ax.contour(*pixels.T, levels.T, [0], **style)
    else:
        name += " (no boundary in view)"
    return ax.plot([], [], dashes, color=colour, linewidth=1.3, label=name)[0]
