"""The lines that curves are held against: bounds from theory, and expectations' limits."""

import itertools
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.experiments.expectations import Expectation
from sqlearn.experiments.rows import Row, selected
from sqlearn.experiments.snapshots import LARGEST
from sqlearn.reports.estimates import Curve, estimated_curve
from sqlearn.reports.selection import numbers

MAX_LIMITS = 6
BOUND_SUFFIXES = ("_bound", "_lower_bound", "_upper_bound")

# Columns of the kinds that have a name of their own in place of these suffixes.
_BOUNDS = {
    "need": {"formula": "formula"},
    "error": {"_epsilon": "epsilon"},
    "loss": {"_excess_epsilon": "epsilon"},
    "excess": {"_excess_epsilon": "epsilon"},
    "samples_needed": {"_samples_predicted": "growth as 1/(1 - 2 rate)²"},
}


@attrs.frozen(eq=False)
class Guide:
    """A bound from theory, or an expectation's limit."""

    name: str
    places: Floats
    values: Floats
    expected: bool = False


def bounds(curves: Sequence[Curve], y: str) -> Iterator[Guide]:
    names = {y + suffix: (y + suffix).replace("_", " ") for suffix in BOUND_SUFFIXES}
    for column, name in (names | _BOUNDS.get(y, {})).items():
        lines = {}
        for curve in curves:
            values = estimated_curve(curve.places, curve.rows, column).estimates[0]
            if np.isfinite(values).any():
                lines[curve.places.tobytes(), values.tobytes()] = Guide(name, curve.places, values)
        yield from lines.values()


def limits(
    curves: Sequence[Curve], y: str, x: str | None, expected: Sequence[Expectation]
) -> Iterator[Guide]:
    for each in expected:
        if each.column != y or each.against:
            continue
        places = {
            place
            for curve in curves
            for place, rows in zip(curve.places, curve.rows, strict=True)
            if _is_about(each, rows)
        }
        # Where the line lies says which places it is about; only the curves need naming.
        where = {name: value for name, value in each.where.items() if x and name != x}
        name, at = f"expected: {attrs.evolve(each, where=where).claim}", np.array(sorted(places))
        for limit in _ends(each) if places else ():
            yield Guide(name, at, np.full(len(at), limit), expected=True)


def slopes(
    curves: Sequence[Curve], y: str, x: str, expected: Sequence[Expectation]
) -> Iterator[Guide]:
    for each in expected:
        if (y, each.table, each.column) == ("need", "exponents", "exponent") and x != "formula":
            claim = each.claim
        elif (each.table, each.column, each.against) == ("trials", y, x):
            claim = each.claim.replace(f"log-log slope of {y} on {x}", "slope")
        else:
            continue
        about = [c for c in curves if c.rows and _is_about(each, [c.rows[0][0] | {"parameter": x}])]
        for curve, slope in itertools.product(about[:1], _ends(each)):
            with np.errstate(all="ignore"):
                line = curve.estimates[0, 0] * (curve.places / curve.places[0]) ** slope
            line = np.clip(line, 1 / LARGEST, LARGEST)
            yield Guide(f"expected: {claim}", curve.places, line, expected=True)


def _ends(expectation: Expectation) -> Floats:
    ends = expectation.at_least, expectation.at_most, expectation.equals
    values = numbers([{"end": end} for end in ends], "end")
    return values[np.isfinite(values)]


def _is_about(expectation: Expectation, rows: Sequence[Row]) -> bool:
    try:
        return bool(selected(rows, expectation.where))
    except ValueError:
        return False
