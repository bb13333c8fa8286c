"""Plots of a fit's odds ratios: the forest of all its terms, and one curved effect."""

from collections.abc import Sequence

import attrs
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from oracles.arrays import Floats
from sqlearn.data.names import listed
from sqlearn.fitting.findings import Coefficient, Findings
from sqlearn.reports.analysis_text import NOT_FITTED, ratio_texts, term_name
from sqlearn.reports.figures import COLOURS, GREY, INK, Style, log_ticks
from sqlearn.reports.text import label

_WIDEST = 200.0  # In log odds; their exponentials must leave Matplotlib room for its ticks.


def plot_forest(ax: Axes, findings: Findings, *, rows: slice = slice(None)) -> None:
    """Odds ratios and 95% intervals: for a stated step in a number, or against a baseline.

    ``rows`` takes a part of a long list, on the scale of the whole.
    """
    steps = _steps(findings)
    weights = [attrs.astuple(term.weight) for term in findings.terms]
    log_odds = np.array(weights, dtype=np.float64) * steps[:, None]  # NaN without an interval.
    least, most = _limits(log_odds)
    terms, (value, low, high) = findings.terms[rows], log_odds[rows].T
    places = np.arange(len(terms))
    fitted = np.array([term.status == "fitted" for term in terms])
    baseline = np.array([term.status == "baseline" for term in terms])

    def ratios(log_odds: Floats) -> Floats:
        return np.exp(np.clip(log_odds, least, most))

    ax.set(xscale="log", xlim=np.exp([least, most]), ylim=(len(terms) - 0.4, -0.6), yticks=[])
    ax.axvline(1, color=GREY, linewidth=0.8)
    ax.hlines(places, ratios(low), ratios(high), color=COLOURS[0], linewidth=1.4)
    ax.plot(ratios(value[fitted]), places[fitted], "s", color=COLOURS[0], markersize=4.5)
    ax.plot(ratios(value[baseline]), places[baseline], "s", color=GREY, mfc="w", markersize=4.5)
    for ends, beyond, arrow in ((low, low < least, "<"), (high, high > most, ">")):
        if beyond.any():
            ax.plot(ratios(ends[beyond]), places[beyond], arrow, color=COLOURS[0], clip_on=False)
    _name_rows(ax, terms, steps[rows])
    log_ticks(ax.xaxis)
    ax.set_xlabel(f"odds ratio for {label(repr(findings.labels.positive))}")
    ax.spines[["left", "right", "top"]].set_visible(False)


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


def _steps(findings: Findings) -> Floats:
    """A round step near each term's standard deviation; 1 for a feature coded like 0 and 1."""
    two_valued = {table.features for table in findings.rates if len(table.cells) == 2}
    return np.array(
        [
            1 if (term.feature,) in two_valued and 0.01 < term.spread < 0.6 else term.step
            for term in findings.terms
        ]
    )


def _limits(log_odds: Floats) -> tuple[float, float]:
    """Every estimate shows, but one vast interval does not squeeze the others."""
    reach = min(3 * np.abs(log_odds[:, 0]).max() + 1, _WIDEST)
    least, most = np.clip([np.nanmin(log_odds), np.nanmax(log_odds)], -reach, reach)
    margin = 0.05 * (most - least) + 0.05
    return min(least, 0) - margin, max(most, 0) + margin


def _name_rows(ax: Axes, terms: Sequence[Coefficient], steps: Floats) -> None:
    """As plain text, which costs a fraction of what ticks do."""
    beside: Style = {"transform": ax.get_yaxis_transform(), "va": "center"}
    for place, term in enumerate(terms):
        name = label(term_name(term))
        if term.status != "fitted":
            remark, colour = NOT_FITTED[term.status], GREY
        else:
            value, interval = ratio_texts(term.odds_ratio_per(float(steps[place])), 3)
            remark = f"{value} ({interval})" if interval else value
            name, colour = name if term.level else f"{name}, per {steps[place]:g}", INK
        ax.text(-0.02, place, name, ha="right", color=colour, **beside)
        ax.text(1.02, place, remark, color=colour, **beside)
