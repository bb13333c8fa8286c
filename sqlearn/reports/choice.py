"""Which figures a run's report shows."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

from sqlearn.experiments.results import Results
from sqlearn.experiments.rows import Row, columns, grouped, is_number
from sqlearn.reports.breakdowns import breakdown_drawing, has_breakdowns
from sqlearn.reports.charts import MAX_CURVES, Chart, curve_labels, make_chart, plotted_rows
from sqlearn.reports.curves import draw_chart
from sqlearn.reports.figures import Drawing
from sqlearn.reports.guides import BOUND_SUFFIXES
from sqlearn.reports.selection import evenly, numeric_labels, setting_name, varying
from sqlearn.reports.snapshots import by_world, draw_boundaries, draw_losses

MAX_CHARTS = 24
MAX_COLUMNS = 6
MAX_PANELS = 8
MAX_WORLDS = 3


def drawings(results: Results) -> Iterator[Drawing]:
    if has_breakdowns(results):
        yield breakdown_drawing(results)
    yield from itertools.islice(_charts(results), MAX_CHARTS)
    # Hypotheses are beside the point of a run that is about something else, such as its queries.
    if results.expectations and all(each.column != "error" for each in results.expectations):
        return
    for rows in evenly(by_world(results, "_boundary"), MAX_WORLDS):
        caption = "Decision boundaries in the first trial, among points with their true labels."
        draw = partial(draw_boundaries, results=results, rows=rows)
        yield Drawing("boundaries", _about(results, rows) + caption, draw, (3.6, 3.2))
    if "histogram" not in results.scenario.lower():  # Such as a learner's loss, or its description.
        return
    for rows in evenly(by_world(results, "_losses"), MAX_WORLDS):
        caption = (
            "The histogram of (label - Pr(h = 1 | one coordinate's cell))² for the first trial's "
            "hypothesis, estimated on a sample with true labels."
        )
        draw = partial(draw_losses, results=results, rows=rows)
        yield Drawing("loss histogram", _about(results, rows) + caption, draw)


def _charts(results: Results) -> Iterator[Drawing]:
    rows = [row for row in plotted_rows(results) if not row.get("failure")]
    for y, x in _axes(results, rows):
        measured = [
            row for row in rows if is_number(row.get(y)) and (not x or is_number(row.get(x)))
        ]
        for where in _panels(results, measured, x) if measured else ():
            chart, title = make_chart(results, y, x, where), setting_name(where, where)
            if has_breakdowns(results) and all(len(c.places) < 2 for c in chart.curves):
                continue  # One rate makes no curve, and the first picture has its verdict.
            size = (4.4, 2.8) if x else (3.6, 0.3 * len(chart.settings) + 0.2)
            name = f"{y} by {x} {title}" if x else y
            draw = partial(draw_chart, chart=chart, title=title)
            yield Drawing(name, _caption(results, chart), draw, size)


def _axes(results: Results, rows: Sequence[Row]) -> list[tuple[str, str | None]]:
    """Pairs of a column and what it is drawn against; the expectations' come first."""
    swept: Sequence[str | None] = numeric_labels(plotted_rows(results), results.labels) or [None]
    if "curves" in results.tables:
        goals = [row.get("_goal") for row in results.tables.get("findings", [])]
        if "loss" in goals:
            return [("loss", "rate")]
        excess = [("excess", "rate")] * any(goal != "target" for goal in goals)
        return [*excess, ("error", "rate"), ("samples_needed", "factor")]
    if results.kind == "complexity":
        return [*(("need", x) for x in swept), ("need", "formula")]
    expected = [
        (each.column, each.against or swept[0])
        for each in results.expectations
        if each.table == "trials" and (each.equals is None or _differs(rows, each.column))
    ]
    usual = ["error", "samples"] if results.kind == "learn" else _measured(results, rows)
    if results.kind == "learn" and (expected or "samples" in results.labels):
        usual = ["error"]
    others = [y for y in usual if y not in dict(expected)]
    # A constant is dull, unless it is all that there is.
    others = [y for y in others if y == "error" or _differs(rows, y)] or others * (not expected)
    return list(dict.fromkeys([*expected, *((y, swept[0]) for y in others)]))[:MAX_COLUMNS]


def _measured(results: Results, rows: Sequence[Row]) -> list[str]:
    names = [c for c in columns(rows) if c not in (*results.labels, "trial", "seconds", "failure")]
    attached = {name + suffix for name in names for suffix in (*BOUND_SUFFIXES, "_low", "_high")}
    return [c for c in names if c not in attached and any(is_number(row.get(c)) for row in rows)]


def _differs(rows: Sequence[Row], column: str) -> bool:
    return len({row[column] for row in rows if is_number(row.get(column))}) > 1


def _panels(results: Results, rows: Sequence[Row], x: str | None) -> Sequence[Row]:
    """Settings that each get a figure, so that none has more curves than colours."""
    if x is None:
        return [{}]
    if "curves" in results.tables:
        apart = [name for name in results.labels if name not in ("learner", "rate")]
    else:
        apart, together = [], curve_labels(rows, results.labels, x)
        while len(together) > 1 and len(grouped(rows, together)) > MAX_CURVES:
            apart.append(together.pop(0))
    return evenly([dict(zip(apart, key, strict=True)) for key in grouped(rows, apart)], MAX_PANELS)


def _caption(results: Results, chart: Chart) -> str:
    groups = [rows for curve in chart.curves for rows in curve.rows]
    trials = max(map(len, groups), default=0)
    if "curves" in results.tables and chart.y != "samples_needed":
        return "Medians over the trials, with confidence bands."
    if any(f"{chart.y}_low" in rows[0] for rows in groups):
        return "Estimates with their intervals" + ", as medians over trials" * (trials > 1) + "."
    if trials > 1:
        uneven = "up to " * any(len(rows) < trials for rows in groups)
        return f"Means of {uneven}{trials:,} trials, with 95% confidence intervals."
    return "One trial of each setting, so there are no intervals."


def _about(results: Results, rows: Sequence[Row]) -> str:
    """What these trials have in common, and others do not."""
    shared = [c for c in varying(results.trials, results.labels) if not varying(rows, [c])]
    return f"Setting: {setting_name(rows[0], shared)}. " if shared and len(rows) > 1 else ""
