"""From saved rows to what a plot of one column shows."""

import itertools
from collections.abc import Sequence

import attrs
import numpy as np

from sqlearn.experiments.names import suggestion
from sqlearn.experiments.results import Results
from sqlearn.experiments.rows import Row, columns, grouped, is_number, selected
from sqlearn.reports.estimates import Curve, estimated_curve
from sqlearn.reports.guides import MAX_LIMITS, Guide, bounds, limits, slopes
from sqlearn.reports.selection import Where, evenly, numbers, numeric_labels, setting_name, varying
from sqlearn.reports.text import formatted

MAX_CURVES = 8
MAX_POINTS = 200
MAX_SETTINGS = 40


@attrs.frozen(eq=False, kw_only=True)
class Chart:
    y: str
    x: str | None
    """None if no numeric setting varies; the one curve then has a place for each of `settings`."""
    settings: Sequence[str]
    curves: Sequence[Curve]
    guides: Sequence[Guide]
    slopes: Sequence[Guide]
    """Limits on the log-log slope, from the start of the first curve that each is about."""
    remarks: Sequence[str]
    """What is left out."""
    is_noise_sweep: bool
    learners: Sequence[object] = ()
    """All of the run's, if it has several, so that each keeps its colour from figure to figure."""


def plotted_rows(results: Results) -> Sequence[Row]:
    """The trials, unless the kind has pooled them into curves, with intervals of its own."""
    if "curves" not in results.tables:
        return results.trials
    keys = [name for name in results.labels if name != "rate"]
    findings = grouped(results.tables.get("findings", []), keys)
    return [
        _robustness_row(row, findings.get(tuple(map(row.get, keys)), [{}])[0])
        for row in results.tables["curves"]
    ]


def _robustness_row(row: Row, finding: Row) -> Row:
    epsilon = finding.get("_epsilon")
    return {
        **row,
        **{name.lstrip("_"): value for name, value in row.items()},
        "samples_needed_low": row.get("_samples_low"),
        "samples_needed_high": row.get("_samples_high"),
        "_epsilon": epsilon if finding.get("_goal") == "target" else None,
        "_excess_epsilon": epsilon,
        "_baseline": finding.get("_baseline"),
        "_verdict": finding.get("verdict"),
    }


def make_chart(results: Results, y: str, x: str | None, where: Where) -> Chart:
    rows = selected(plotted_rows(results), where)
    finished = [row for row in rows if not row.get("failure")]
    for column in filter(None, (y, x)):
        if not any(is_number(row.get(column)) for row in finished):
            raise ValueError(
                f"No finished trial has a number in the column {column!r}. "
                + suggestion(column, set(columns(finished)) - {column})
            )
    x = x or next(iter(numeric_labels(rows, results.labels)), None)
    remarks = _failures(results, where)
    settings: list[str] = []
    if x is None:
        labels = varying(rows, results.labels) or results.labels
        groups = _thinned(list(grouped(rows, labels).values()), MAX_SETTINGS, "settings", remarks)
        settings = [setting_name(group[0], labels) or results.name for group in groups]
        curves = [estimated_curve(np.arange(len(groups), dtype=np.float64), groups, y)]
    else:
        labels = curve_labels(rows, results.labels, x)
        groups = _thinned(list(grouped(finished, labels).values()), MAX_CURVES, "curves", remarks)
        curves = [_named(_along(x, g, y, remarks), g[0], labels, results, x) for g in groups]
    if infinite := sum(np.isinf(curve.estimates[0]).sum() for curve in curves):
        remarks.append(f"{infinite} out of range")
    table = "curves" if "curves" in results.tables else "trials"
    expectations = [each for each in results.expectations if each.table in (table, "exponents")]
    named = results.trials if "learner" in results.labels else []
    learners = list(dict.fromkeys(row["learner"] for row in named))
    return Chart(
        y=y,
        x=x,
        settings=settings,
        curves=curves,
        guides=[
            *bounds(curves, y),
            *itertools.islice(limits(curves, y, x, expectations), MAX_LIMITS),
        ],
        slopes=list(slopes(curves, y, x, expectations))[:MAX_LIMITS] if x else [],
        remarks=list(dict.fromkeys(remarks)),
        is_noise_sweep=results.kind == "robustness" and x == "rate",
        learners=learners if len(learners) > 1 else (),
    )


def curve_labels(rows: Sequence[Row], labels: Sequence[str], x: str) -> list[str]:
    """The labels that tell curves apart: all that vary, but for numbers that ``x`` determines."""
    if x in labels:
        return [name for name in varying(rows, labels) if name != x]
    places = len(set(map(repr, numbers(rows, x))))
    implied = [
        name
        for name in numeric_labels(rows, labels)
        if len({(repr(row.get(x)), row.get(name)) for row in rows}) <= places
    ]
    return [name for name in varying(rows, labels) if name not in implied]


def _failures(results: Results, where: Where) -> list[str]:
    setting = {name: value for name, value in (where or {}).items() if name in results.labels}
    failed = sum(bool(row["failure"]) for row in selected(results.trials, setting))
    return [f"{failed:,} failed trial{'s' * (failed > 1)} left out"] if failed else []


def _thinned(
    groups: Sequence[list[Row]], most: int, noun: str, remarks: list[str]
) -> Sequence[list[Row]]:
    if len(groups) > most:
        remarks.append(f"{most} of {len(groups):,} {noun}")
    return evenly(groups, most)


def _along(x: str, rows: Sequence[Row], y: str, remarks: list[str]) -> Curve:
    placed = [row for row, known in zip(rows, np.isfinite(numbers(rows, x)), strict=True) if known]
    ordered = [group for _, group in sorted(grouped(placed, [x]).items())]
    groups = _thinned(ordered, MAX_POINTS, "points", remarks)
    return estimated_curve(numbers([group[0] for group in groups], x), groups, y)


def _named(curve: Curve, row: Row, labels: Sequence[str], results: Results, x: str) -> Curve:
    """By its setting, and by what the kind's tables conclude about it."""
    name, finding = setting_name(row, labels), ""
    if x == "rate":
        finding = str(row.get("_verdict") or "")
    # Over a narrow range an exponent means nothing.
    if len(curve.places) > 1 and curve.places[-1] >= 2 * curve.places[0]:
        finding = finding or _exponent(results, row, x)
    name = ": ".join(filter(None, [name, finding]))
    return attrs.evolve(curve, name=name, setting=tuple(map(row.get, labels)))


def _exponent(results: Results, row: Row, x: str) -> str:
    for found in results.tables.get("formula" if x == "formula" else "exponents", []):
        same = all(found[name] == row.get(name) for name in results.labels if name in found)
        if same and found.get("parameter", x) == x and is_number(found.get("exponent")):
            value, low, high = (formatted(found.get(key)) for key in ("exponent", "low", "high"))
            return f"exponent {value} ({low} to {high})"
    return ""
