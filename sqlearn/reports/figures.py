"""The look that all plots share, and the one path from a plot to SVG."""

import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import attrs
import matplotlib
from markupsafe import Markup
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from sqlearn.reports.sections import Picture

Style: TypeAlias = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers do so in print.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#7f7f2a")
MARKERS = "os^DvPX*"
INK, GREY, FAINT = "#1c2128", "#6b7480", "#e3e6ea"

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # Text stays text: small, searchable and editable.
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Helvetica", "Arial"],
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # Spares a search for the place.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
}


@attrs.frozen
class Drawing:
    """A plot that is not yet drawn."""

    name: str
    caption: str
    plot: Callable[[Axes], object]
    size: tuple[float, float] = (4.4, 2.8)
    """Of the axes alone, in inches. The figure grows to hold the labels."""

    def picture(self, file: str = "") -> Picture:
        return Picture(Markup(to_svg(self)), self.caption, file)


def to_svg(drawing: Drawing) -> str:
    """An ``svg`` element, fit for a page or a file. Equal drawings give equal text."""
    # The user's matplotlibrc is set aside, since it could ask for TeX or a dark background.
    style: Any = {**matplotlib.rcParamsDefault, **_STYLE, "svg.hashsalt": drawing.name}
    del style["backend"]
    text = io.StringIO()
    with matplotlib.rc_context(style), warnings.catch_warnings():
        # Matplotlib only measures the text; the viewer's own fonts draw it.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=drawing.size, dpi=72)
        drawing.plot(figure.add_axes((0, 0, 1, 1)))
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", bbox_inches="tight", metadata=no_metadata)
    svg = text.getvalue()
    # Groups' ids would repeat in a page of several figures, and nothing refers to them.
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])


def legend(ax: Axes, entries: Sequence[Artist], *, below: float = 0.55) -> None:
    """Under the axes, by ``below`` inches, so that it hides no data."""
    if not entries:
        return
    names = [str(entry.get_label()) for entry in entries]
    width, height = ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi
    ax.legend(
        entries,
        names,
        loc="upper left",
        bbox_to_anchor=(0, -below / height),
        ncols=max(1, int((width + 0.7) / (0.062 * max(map(len, names)) + 0.45))),
        frameon=False,
        borderpad=0,
        borderaxespad=0,
        columnspacing=1.2,
    )


def log_ticks(axis: Axis) -> None:
    """Plain numbers on a logarithmic axis, once its limits are set. Mathematical text is slow."""
    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high) - math.log10(low)
    if decades < 0.9:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    elif decades < 2.5:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5), numticks=12))
    else:
        axis.set_major_locator(ticker.LogLocator(numticks=8))
    axis.set_minor_locator(ticker.NullLocator())
    write_numbers(axis, plain=low > 2e-5 and high < 5e5)


def write_numbers(axis: Axis, *, plain: bool) -> None:
    """Each tick carries its whole value, with no factor set apart at the end of the axis."""
    axis.set_major_formatter(lambda value, _: f"{value:,.10g}" if plain else _power(value))


def _power(value: float) -> str:
    mantissa, exponent = f"{value:e}".split("e")
    if int(exponent) == 0:
        return f"{value:g}"
    factor = "" if float(mantissa) == 1 else f"{float(mantissa):g}·"
    return f"{factor}10{str(int(exponent)).translate(_SUPERSCRIPTS)}"
