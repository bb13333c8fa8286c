"""One column of a run against its settings, with intervals, bounds and limits."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from oracles.arrays import Floats
from sqlearn.experiments.results import Results
from sqlearn.experiments.rows import Row
from sqlearn.experiments.snapshots import LARGEST
from sqlearn.reports.charts import Chart, make_chart
from sqlearn.reports.estimates import Curve
from sqlearn.reports.figures import (
    COLOURS,
    FAINT,
    GREY,
    INK,
    MARKERS,
    Style,
    legend,
    log_ticks,
    write_numbers,
)
from sqlearn.reports.guides import Guide
from sqlearn.reports.selection import Where, numbers, setting_name
from sqlearn.reports.text import label

MAX_DOTS = 600
"""Single trials are drawn too, if there are no more than this."""
_LOG_RATIO = 50
_LEGEND_LENGTH = 64
_TITLES = {
    "need": "examples needed",
    "samples_needed": "examples needed",
    "loss": "error added by the noise",
    "factor": "1/(1 - 2 rate)²",
}
_DASHES = ("--", ":", "-.")
_LINES = ("-", *_DASHES)


def plot_curves(
    ax: Axes, results: Results, y: str = "error", *, x: str | None = None, where: Where = None
) -> None:
    """The column ``y`` against ``x``, a curve for each other setting, with 95% bands.

    ``x`` is by default the swept number with the most values. If there is none, each setting
    gets a row. ``where`` chooses settings, as in ``{"oracle": ["exact", "fragments"]}``.
    """
    chart = make_chart(results, y, x, where)
    draw_chart(ax, chart, setting_name(dict(where or {}), where or ()))


def draw_chart(ax: Axes, chart: Chart, title: str) -> None:
    entries = _draw_settings(ax, chart) if chart.x is None else _draw_curves(ax, chart)
    remarks = f"({'; '.join(chart.remarks)})" if chart.remarks else ""
    ax.set_title(f"{label(title)} {remarks}".strip())
    ax.set_axisbelow(True)
    legend(ax, list({entry.get_label(): entry for entry in entries}.values()))


def _draw_curves(ax: Axes, chart: Chart) -> list[Artist]:
    _scale_places(ax, chart)
    least, most = _scale_values(ax, ax.yaxis, chart)
    entries: list[Artist] = []
    for curve, (colour, marker, dashes) in zip(chart.curves, _curve_styles(chart), strict=True):
        value, low, high = curve.estimates
        band = np.clip(low, least, most), np.clip(high, least, most)
        if ax.get_yscale() == "log" and (low < least).any():
            # A band that reaches 0 would flood all that lies below it.
            ax.vlines(curve.places, *band, color=colour, alpha=0.35, linewidth=1)
        else:
            ax.fill_between(curve.places, *band, color=colour, alpha=0.16, linewidth=0)
        ax.plot(*_dots(chart, curve), ".", color=colour, alpha=0.5, markersize=4, mew=0)
        baseline = any(rows[0].get("_baseline") for rows in curve.rows)
        style: Style = {
            "marker": marker if len(value) <= 30 else "",
            "markersize": 4,
            "color": colour,
        }
        [line] = ax.plot(curve.places, value, ls="--" if baseline else dashes, lw=1.4, **style)
        line.set_label(label(curve.name, _LEGEND_LENGTH))
        if curve.name and not np.isnan(value).all():
            entries.append(line)
        if (beyond := value == np.inf).any():
            ax.plot(curve.places[beyond], [most] * beyond.sum(), "^", c=colour, clip_on=False)
    everywhere = np.unique(np.concatenate([curve.places for curve in chart.curves]))
    for guide, style in zip(chart.guides, _guide_styles(chart.guides), strict=True):
        if guide.expected and len(guide.places) < len(everywhere):
            style |= {"marker": "_", "markersize": 16}
            entries += ax.plot(guide.places, guide.values, **style)
        elif guide.expected or len(guide.places) == 1:
            entries.append(ax.axhline(guide.values[0], **style))
        else:
            entries += ax.plot(guide.places, guide.values, **style)
    ax.set(
        xlabel="noise rate" if chart.is_noise_sweep else _title(chart.x or ""),
        ylabel=_title(chart.y),
    )
    ax.grid(axis="y", color=FAINT, linewidth=0.6)
    if ax.get_xscale() == ax.get_yscale() == "log":
        for slope, style in zip(chart.slopes, _guide_styles(chart.slopes), strict=True):
            entries += ax.plot(slope.places, slope.values, **style)
    return entries


def _draw_settings(ax: Axes, chart: Chart) -> list[Artist]:
    [curve] = chart.curves
    least, most = _scale_values(ax, ax.xaxis, chart)
    value, low, high = np.clip(curve.estimates, least, most)
    infinite = np.isinf(curve.estimates[0])
    colours = np.array([_learner_colour(chart, rows[0]) or COLOURS[0] for rows in curve.rows])
    ax.hlines(curve.places, low, high, colors=colours.tolist(), alpha=0.3, linewidth=5)
    places, trials = _dots(chart, curve)
    for colour in dict.fromkeys(colours.tolist()):
        own, dots = colours == colour, colours[places.astype(int)] == colour
        ax.plot(trials[dots], places[dots], "|", color=colour, alpha=0.5, markersize=5)
        ax.plot(value[own & ~infinite], curve.places[own & ~infinite], "o", c=colour, markersize=5)
        if (beyond := own & infinite).any():
            ax.plot(value[beyond], curve.places[beyond], ">", color=colour, clip_on=False)
    entries: list[Artist] = [
        ax.vlines(guide.values, guide.places - 0.5, guide.places + 0.5, **style)
        for guide, style in zip(chart.guides, _guide_styles(chart.guides), strict=True)
    ]
    ax.set_yticks(curve.places, [label(name) for name in chart.settings])
    ax.set(xlabel=_title(chart.y), ylim=(len(value) - 0.5, -0.5))
    ax.grid(axis="x", color=FAINT, linewidth=0.6)
    return entries


def _learner_colour(chart: Chart, row: Row) -> str | None:
    if not 0 < len(chart.learners) <= len(COLOURS):
        return None
    return COLOURS[chart.learners.index(row["learner"])]


def _curve_styles(chart: Chart) -> list[tuple[str, str, str]]:
    """Learners have the colours, or else the first setting that varies. Others have the markers."""
    own = [_learner_colour(chart, c.rows[0][0]) if c.rows else None for c in chart.curves]
    if all(own) and (len(own) == 1 or len(set(own)) > 1):
        colours = list(map(COLOURS.index, own))
        others = _numbered(
            tuple(value for value in curve.setting if value != curve.rows[0][0]["learner"])
            for curve in chart.curves
        )
        lines = [_LINES[n % len(_LINES)] for n in others]
    else:
        colours = _numbered(curve.setting[:1] for curve in chart.curves)
        others = _numbered(curve.setting[1:] for curve in chart.curves)
        lines = ["-"] * len(others)
    styles = zip(colours, others if any(others) else colours, lines, strict=True)
    return [(COLOURS[colour], MARKERS[marker], line) for colour, marker, line in styles]


def _numbered(values: Iterable[object]) -> list[int]:
    """Equal values get one number, in order of first appearance."""
    seen: dict[object, int] = {}
    return [seen.setdefault(value, len(seen)) for value in values]


def _guide_styles(guides: Sequence[Guide]) -> list[Style]:
    return [
        {
            "label": label(guide.name, _LEGEND_LENGTH),
            "color": GREY if guide.expected else INK,
            "linestyle": _DASHES[n % len(_DASHES)],
            "linewidth": 1.1,
        }
        for guide, n in zip(guides, _numbered(guide.name for guide in guides), strict=True)
    ]


def _dots(chart: Chart, curve: Curve) -> tuple[Floats, Floats]:
    """The places and values of single trials, where they add to the means and do not swamp them."""
    counts = [len(rows) for each in chart.curves for rows in each.rows]
    rows = [row for group in curve.rows for row in group] if sum(counts) <= MAX_DOTS else []
    if max(counts, default=0) < 2 or not rows or isinstance(rows[0].get(chart.y), bool):
        return np.empty(0), np.empty(0)
    return np.repeat(curve.places, [len(group) for group in curve.rows]), numbers(rows, chart.y)


def _scale_places(ax: Axes, chart: Chart) -> None:
    places = np.unique(np.concatenate([curve.places for curve in chart.curves]))
    log = len(places) > 1 and places[0] > 1 / LARGEST
    if log and not _is_power_law(chart) and places[-1] < _LOG_RATIO * places[0]:
        log = _unevenness(np.log(places)) < _unevenness(places) - 1e-9
    _scale(ax, ax.xaxis, places, log=log)
    gaps = np.diff(np.log(places) if log else places)
    names = [f"{place:g}" for place in places]
    short = all(len(name.lstrip("0.")) < 6 and "e" not in name for name in names)
    if short and 0 < len(gaps) < 8 and gaps.min() > 0.1 * gaps.sum():
        ax.set_xticks(places, names)


def _is_power_law(chart: Chart) -> bool:
    return bool(chart.slopes) or (chart.x is not None and chart.y in ("need", "samples_needed"))


def _unevenness(places: Floats) -> float:
    gaps = np.diff(places)
    return float(gaps.max() / (gaps.sum() or 1))


def _scale_values(ax: Axes, axis: Axis, chart: Chart) -> tuple[float, float]:
    values = _finite(
        [
            *(curve.estimates[0] for curve in chart.curves),
            *(_dots(chart, curve)[1] for curve in chart.curves),
            *(guide.values for guide in chart.guides),
        ]
    )
    ends = _finite([curve.estimates[1:].ravel() for curve in chart.curves])
    # In a noise sweep what counts is the crossing of epsilon, not the digits far below it.
    log = len(values) > 0 and values.min() > 1 / LARGEST and not chart.is_noise_sweep
    log = log and (_is_power_law(chart) or values.max() > _LOG_RATIO * values.min())
    if log:
        ends = ends[ends > values.min() / 3]  # A band that reaches 0 runs off the axis.
    elif len(values) and 0 <= values.min() < 0.5 * values.max():
        ends = np.append(ends, 0)
    return _scale(ax, axis, np.concatenate([values, ends]), log=log)


def _scale(ax: Axes, axis: Axis, shown: Floats, *, log: bool) -> tuple[float, float]:
    """Set an axis's scale and limits so that it holds these values; give the limits."""
    at = np.log(shown) if log else shown
    least, most = (at.min(), at.max()) if len(at) else (0.0, 1.0)
    size = max(abs(least), abs(most), float(log))
    flat = most - least <= max(1e-9 * size, 1 / LARGEST)
    if flat and size <= 1 / LARGEST:
        most, flat = 1.0, False
    margin = 0.1 * size if flat else 0.05 * (most - least)
    limits = np.array([least - margin, most + margin])
    low, high = (np.exp(limits) if log else limits).tolist()
    name = "x" if axis is ax.xaxis else "y"
    ax.set(**{f"{name}scale": "log" if log else "linear"})
    ax.set(**{f"{name}lim": (low, high)})
    if log:
        log_ticks(axis)
    elif not 1e-4 < max(abs(low), abs(high)) < 1e6:
        write_numbers(axis, plain=False)
    return low, high


def _finite(arrays: Sequence[Floats]) -> Floats:
    values = np.concatenate(arrays)
    return values[np.isfinite(values)]


def _title(column: str) -> str:
    return label(_TITLES.get(column, column))
