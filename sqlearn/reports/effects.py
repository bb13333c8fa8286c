"""A curved effect, with its band."""

import attrs
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sqlearn.data.names import listed
from sqlearn.fitting.findings import Findings
from sqlearn.reports.figures import COLOURS, GREY, log_ticks
from sqlearn.reports.text import label

_WIDEST = 200.0  # In log odds; their exponentials must leave Matplotlib room for its ticks.


def plot_effect(ax: Axes, findings: Findings, feature: str) -> None:
    """A smooth feature's odds ratio against its baseline, with the 95% interval at each knot."""
    curves = {curve.feature: curve for curve in findings.curves}
    if (curve := curves.get(feature)) is None:
        others = f"those of {listed(list(curves))} are" if curves else "name it in smooth="
        raise ValueError(f"The effect of {feature!r} is not a curve; {others}.")
    heights = np.nan_to_num(np.array([attrs.astuple(w) for w in curve.weights], dtype=np.float64))
    value = heights[:, 0]
    # One vast interval must not flatten the curve.
    room = np.ptp(value) + 1
    least = max(heights.min(), value.min() - room, -_WIDEST) - 0.05
    most = min(heights.max(), value.max() + room, _WIDEST) + 0.05
    value, low, high = np.exp(np.clip(heights, least - room, most + room).clip(-700, 700)).T
    ax.set(yscale="log", ylim=np.exp([least, most]), xlabel=label(feature), ylabel="odds ratio")
    ax.axhline(1, color=GREY, linewidth=0.8)
    ax.fill_between(curve.knots, low, high, color=COLOURS[0], alpha=0.2, linewidth=0)
    ax.plot(curve.knots, value, "-o", color=COLOURS[0], markersize=2.5, linewidth=1.4)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    log_ticks(ax.yaxis)
