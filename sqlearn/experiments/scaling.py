"""How measured needs grow: exponents with intervals, and the comparison with a formula."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc, stdtrit

from oracles.arrays import Floats
from sqlearn.experiments.expectations import grouped, is_number
from sqlearn.experiments.kinds import Row

FORMULA_FALSE_ALARM = 0.01
_NORMAL_95 = 1.96
_LEAST_ERROR = 0.02  # The search's resolution, in the logarithm of a need.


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
            weights = _errors(reached) ** -2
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


def _errors(rows: Sequence[Row]) -> Floats:
    """Standard errors of the logarithms of the needs."""
    low, need, high = (_logs(rows, column) for column in ("need_low", "need", "need_high"))
    width = np.where(np.isfinite(high), high - low, 2 * (need - low))
    # A need of a few examples is also rounded.
    return np.hypot(np.maximum(width / (2 * _NORMAL_95), _LEAST_ERROR), 0.3 * np.exp(-need))


def _slopes(rows: Sequence[Row], columns: Sequence[str]) -> list[Row]:
    """Weighted least squares. Scatter beyond the needs' own errors widens the intervals."""
    design = np.column_stack([np.ones(len(rows)), *(_logs(rows, column) for column in columns)])
    spare = len(rows) - design.shape[1]
    if spare < 0 or np.linalg.matrix_rank(design) < design.shape[1]:
        return [{"exponent": None, "low": None, "high": None} for _ in columns]
    errors = _errors(rows)
    scaled, needs = design / errors[:, None], _logs(rows, "need") / errors
    inverse = np.linalg.pinv(scaled)
    slopes = inverse @ needs
    misfit = float(np.sum((needs - scaled @ slopes) ** 2))
    factor = _NORMAL_95
    if spare and misfit > spare:
        # Only misfit that chance cannot explain leaves the error to be estimated from it.
        quantile = stdtrit(spare, 0.975) if chdtrc(spare, misfit) < 0.01 else _NORMAL_95
        factor = quantile * math.sqrt(misfit / spare)
    margins = factor * np.linalg.norm(inverse, axis=1)
    return [
        {"exponent": slope, "low": slope - margin, "high": slope + margin}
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
