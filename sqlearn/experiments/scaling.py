"""How measured needs grow: exponents with intervals, and the comparison with a formula."""

import math
from collections.abc import Sequence

import attrs
import numpy as np
from scipy.special import chdtrc, stdtrit

from oracles.arrays import Floats
from sqlearn.cells.score import NORMAL_95
from sqlearn.experiments.need import SampleNeed
from sqlearn.experiments.rows import Row, grouped, is_number

FORMULA_FALSE_ALARM = 0.01
_LEAST_ERROR = 0.02  # The search's resolution, in the logarithm of a need.


@attrs.frozen
class Exponent:
    """With a 95% interval. None where the needs do not determine it."""

    exponent: float | None = None
    low: float | None = None
    high: float | None = None


def exponents(rows: Sequence[Row], cases: Sequence[str], grid: Sequence[str]) -> list[Row]:
    """Fit ``need = constant * parameter ** exponent * ...`` for each case.

    A swept name that is not always a positive number splits the rows, as a case does.
    """
    parameters = [
        name
        for name in grid
        if all(is_number(row[name]) and 0 < row[name] < math.inf for row in rows)
        and len({row[name] for row in rows}) > 1
    ]
    labels, found = [*cases, *(name for name in grid if name not in parameters)], []
    for setting, group in grouped(rows, labels).items():
        reached = [row for row in group if row["reached"]]
        counts = {"points": len(reached), "out_of_reach": len(group) - len(reached)}
        for name, slope in zip(parameters, _slopes(reached, parameters), strict=True):
            named = dict(zip(labels, setting, strict=True)) | {"parameter": name}
            found.append(named | slope | _local(reached, name, parameters) | counts)
    return found


def against_formula(rows: Sequence[Row], cases: Sequence[str]) -> list[Row]:
    """Whether one constant times the ``formula`` column explains each case's needs."""
    found = []
    for setting, group in grouped(rows, cases).items():
        reached = [row for row in group if row["reached"]]
        summary: Row = {"constant": None, "spread": None, "agrees": None}
        if len(reached) > 1:
            ratios = _logs(reached, "need") - _logs(reached, "formula")
            weights = _errors(_needs(reached)) ** -2
            centre = np.average(ratios, weights=weights)
            fits = chdtrc(len(ratios) - 1, weights @ (ratios - centre) ** 2) > FORMULA_FALSE_ALARM
            # A need beyond the search still contradicts a formula that puts it well inside.
            missed = any(
                math.log(row["need_low"]) - math.log(row["formula"]) > ratios.max() + 1
                for row in group
                if not row["reached"]
            )
            summary = {
                "constant": math.exp(centre),
                "spread": math.exp(np.ptp(ratios)),
                "agrees": bool(fits and not missed),
            }
        [slope] = _slopes(reached, ["formula"])
        found.append(dict(zip(cases, setting, strict=True)) | summary | slope)
    return found


def _logs(rows: Sequence[Row], column: str) -> Floats:
    return np.array([math.log(row[column]) for row in rows])  # Also of a huge integer.


def _needs(rows: Sequence[Row]) -> list[SampleNeed]:
    return [SampleNeed(row["need"], row["need_low"], row["need_high"]) for row in rows]


def _errors(needs: Sequence[SampleNeed]) -> Floats:
    """Standard errors of the logarithms of the needs."""
    need, low, high = np.log(np.array(list(map(attrs.astuple, needs)), dtype=np.float64)).T
    width = np.where(np.isfinite(high), high - low, 2 * (need - low))
    # A need of a few examples is also rounded.
    errors: Floats = np.hypot(
        np.maximum(width / (2 * NORMAL_95), _LEAST_ERROR), 0.3 * np.exp(-need)
    )
    return errors


def _slopes(rows: Sequence[Row], columns: Sequence[str]) -> list[Row]:
    found = power_law(_needs(rows), [_logs(rows, column) for column in columns])
    return list(map(attrs.asdict, found))


def power_law(needs: Sequence[SampleNeed], logs: Sequence[Floats]) -> list[Exponent]:
    """The exponent of each quantity whose ``logs`` are given, by weighted least squares.

    Scatter beyond the needs' own errors widens the intervals.
    """
    design = np.column_stack([np.ones(len(needs)), *logs])
    spare = len(needs) - design.shape[1]
    if spare < 0 or np.linalg.matrix_rank(design) < design.shape[1]:
        return [Exponent()] * len(logs)
    errors = _errors(needs)
    scaled, target = design / errors[:, None], np.log([float(n.samples) for n in needs]) / errors
    inverse = np.linalg.pinv(scaled)
    slopes = inverse @ target
    misfit = float(np.sum((target - scaled @ slopes) ** 2))
    factor = NORMAL_95
    if spare and misfit > spare:
        # Only misfit that chance cannot explain leaves the error to be estimated from it.
        quantile = stdtrit(spare, 0.975) if chdtrc(spare, misfit) < 0.01 else NORMAL_95
        factor = quantile * math.sqrt(misfit / spare)
    margins = factor * np.linalg.norm(inverse, axis=1)
    return [
        Exponent(slope, slope - margin, slope + margin)
        for slope, margin in zip(slopes[1:].tolist(), margins[1:].tolist(), strict=True)
    ]


def _local(rows: Sequence[Row], name: str, parameters: Sequence[str]) -> Row:
    """Exponents between neighbouring values, which keep growing if no polynomial bounds them."""
    levels = [
        {others: _logs(same, "need").mean() for others, same in by_others.items()}
        for group in grouped(rows, [name]).values()
        for by_others in [grouped(group, [other for other in parameters if other != name])]
    ]
    shared = [others for others in levels[0] if all(others in e for e in levels)] if levels else []
    if len(levels) < 2 or not shared:
        return {"first": None, "last": None, "steepening": None}
    means = [np.mean([level[others] for others in shared]) for level in levels]
    values = [math.log(value) for (value,) in grouped(rows, [name])]
    steps = (np.diff(means) / np.diff(values)).tolist()
    rises = np.diff(np.abs(steps)).tolist()
    return {"first": steps[0], "last": steps[-1], "steepening": min(rises, default=None)}
