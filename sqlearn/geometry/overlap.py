"""Proofs that the convex hulls of two classes meet, so that no halfspace separates them.

By Gordan's theorem that is so exactly when some weights, none negative and not all zero, sum
the signed rows ``sign * (x, 1)`` to zero. Floating point proposes the rows; the proof is about
the exact values of the doubles given.
"""

from typing import Any, TypeAlias

import numpy as np
import scipy  # It loads `linalg` on first use, which most commands are spared.
from numpy.typing import NDArray

from oracles.arrays import Floats, Ints

Exact: TypeAlias = NDArray[Any]
"""An array of Python integers."""

NEGLIGIBLE = 1e-11
ATTEMPTS = 8
COEFFICIENT_BITS = 36
MAX_EXACT_WORK = 6e12
"""Bit operations allowed to one exact elimination: a second or two."""


def apparent_overlap(rows: Floats) -> Ints | None:
    """Signed rows, of about unit length, that positive weights sum to zero to within rounding."""
    from scipy.optimize import nnls

    system = np.vstack([rows.T, np.ones(len(rows))])
    try:
        weights, residual = nnls(system, np.eye(len(system))[-1])
    except RuntimeError:  # Its iteration limit.
        return None
    return np.flatnonzero(weights > NEGLIGIBLE) if residual < NEGLIGIBLE else None


def proved_overlap(x: Floats, signs: Floats, suspects: Ints) -> Ints | None:
    """Rows of ``x`` whose two classes have meeting hulls: ``suspects`` if they do, else others."""
    suspected = _integers(x[suspects]), signs[suspects]
    if _proved_by_error_bound(*suspected):
        return suspects
    others = _search_exactly(x, signs)
    return suspects if others is None and _proved_by_elimination(*suspected) else others


def _search_exactly(x: Floats, signs: Floats) -> Ints | None:
    # Twice, since the first pass leaves what rounding its coefficients left.
    exact = _expose_rounding(_expose_rounding(_integers(x)))
    rows = _signed_floats(exact, signs)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    remaining = np.arange(len(x))
    for _ in range(ATTEMPTS):
        found = apparent_overlap(rows[remaining])
        if found is None:
            return None
        chosen = remaining[found]
        suspected = exact[chosen], signs[chosen]
        if _proved_by_error_bound(*suspected) or _proved_by_elimination(*suspected):
            return chosen
        remaining = np.delete(remaining, found[0])
    return None


def _integers(x: Floats) -> Exact:
    """Each column times a power of two, which changes no hull's answer."""
    fractions, exponents = np.frexp(x)
    mantissas = np.ldexp(fractions, 53).astype(np.int64).astype(object)
    return np.asarray(mantissas << (exponents - exponents.min(axis=0)).astype(object))


def _varying(exact: Exact) -> Exact:
    """Offsets from the first row, without the columns in which there are none."""
    offsets = exact - exact[0]
    return np.asarray(offsets[:, (offsets != 0).any(axis=0)])


def _signed_floats(exact: Exact, signs: Floats) -> Floats:
    """The signed rows, with each column scaled into [-1, 1] and correctly rounded."""
    scaled = (exact / np.maximum(np.abs(exact).max(axis=0), 1)).astype(np.float64)
    return np.column_stack([scaled, np.ones(len(exact))]) * signs[:, None]


def _expose_rounding(exact: Exact) -> Exact:
    """Replace each column that is nearly a combination of others by the exact remainder.

    A total stored beside its parts differs from their sum by rounding. To exact arithmetic that
    is one more dimension, which a floating-point search cannot see until it is magnified.
    """
    exact = _varying(exact)
    if not exact.size:
        return exact
    bits = np.array([peak.bit_length() for peak in np.abs(exact).max(axis=0)], dtype=object)
    exact = exact << (bits.max() - bits)
    triangle, order = scipy.linalg.qr(
        (exact / (1 << bits.max())).astype(np.float64), mode="r", pivoting=True
    )
    rank = int((np.abs(triangle.diagonal()) > NEGLIGIBLE * abs(triangle[0, 0])).sum())
    coefficients = scipy.linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:])
    rounded = np.rint(np.ldexp(coefficients, COEFFICIENT_BITS)).astype(np.int64).astype(object)
    kept, dependent = exact[:, order[:rank]], exact[:, order[rank:]]
    return _varying(np.hstack([kept, (dependent << COEFFICIENT_BITS) - kept @ rounded]))


def _proved_by_error_bound(exact: Exact, signs: Floats) -> bool:
    """Solve for the weights, and check that they exceed a rigorous bound on their own error."""
    system = np.vstack([_signed_floats(_varying(exact), signs).T, np.ones(len(signs))])
    identity = np.eye(len(system))
    # Twice the worst rounding of a dot product, which also covers that of the entries.
    rounding = (len(system) + 2) * np.finfo(np.float64).eps
    if len(system) != len(signs) or not np.linalg.cond(system) < 1 / rounding:
        return False
    inverse = np.linalg.inv(system)
    weights = inverse[:, -1]
    defect = np.abs(identity - inverse @ system) + rounding * np.abs(inverse) @ np.abs(system)
    residual = np.abs(identity[-1] - system @ weights) + rounding * np.abs(system) @ np.abs(weights)
    # With a defect below 1/2, the exact inverse magnifies less than twice as much as this one.
    error = 2 * (np.abs(inverse) @ residual).max()
    return bool(defect.sum(axis=1).max() < 0.4 and weights.min() > error)


def _proved_by_elimination(exact: Exact, signs: Floats) -> bool:
    """Whether fraction-free Gauss-Jordan elimination meets a null vector with no negative entry."""
    system = np.vstack([_varying(exact).T, np.ones(len(signs), dtype=object)])
    system = system * signs.astype(np.int64).astype(object)
    system = system // np.maximum(np.gcd.reduce(system, axis=1), 1)[:, None]
    size = system.shape[1]
    bits = int(np.abs(system).max()).bit_length()
    if system.size * size * (size * bits) ** 2 > MAX_EXACT_WORK:
        return False
    determinant = 1
    for column in range(size):
        pivots = column + np.flatnonzero(system[column:, column])
        if not len(pivots):
            # This column is a combination of the earlier ones, with these coefficients.
            return bool((system[:column, column] * determinant <= 0).all())
        system[[column, pivots[0]]] = system[[pivots[0], column]]
        row = system[column].copy()
        system = (system * row[column] - np.outer(system[:, column], row)) // determinant
        system[column], determinant = row, row[column]
    return False
