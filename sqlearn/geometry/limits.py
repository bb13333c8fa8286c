"""How many labellings there are, and which enumerations are too large to start."""

import math

from oracles.arrays import whole_number
from sqlearn.geometry.point_sets import padded_width

MAX_BYTES = 2**30
MAX_SIDE_TESTS = 2 * 10**9
"""Comparisons of a point with a spanned hyperplane."""

_REMEDY = "Use fewer points or fewer dimensions."


def cover_count(n_points: int, dimension: int) -> int:
    """The labellings of points in general position by halfspaces with a threshold; else the most.

    Source
        Cover's function-counting theorem (1965).
    """
    n_points = whole_number(n_points, "n_points", least=0)
    dimension = whole_number(dimension, "dimension", least=0)
    if n_points <= dimension + 1:
        return 1 << n_points
    total = binomial = 1
    for k in range(1, dimension + 1):  # Far faster than math.comb when n_points is astronomical.
        binomial = binomial * (n_points - k) // k
        total += binomial
    return 2 * total


def check_size(n_points: int, dimension: int) -> None:
    """Refuse distinct points that span ``dimension`` dimensions, if general position would."""
    hyperplanes = math.comb(n_points, dimension)
    if hyperplanes * n_points > MAX_SIDE_TESTS:
        raise ValueError(
            f"Listing the labellings would take too long: {n_points:,} of the points, in "
            f"{dimension} dimensions, span up to {_rounded(hyperplanes)} hyperplanes. Each is "
            f"compared with every point, and the limit is {MAX_SIDE_TESTS:.0e} comparisons. "
            + _REMEDY
        )
    check_memory(hyperplanes << dimension, n_points)


def check_memory(tilts: int, n_points: int) -> None:
    """Refuse to hold this many pairs of a hyperplane and a labelling."""
    # Measured: three copies of a labelling and five indices are alive at the peak.
    needed = tilts * (3 * padded_width(n_points) // 8 + 40)
    if needed > MAX_BYTES:
        raise ValueError(
            f"Listing the labellings of {n_points:,} distinct points would take about "
            f"{_rounded(needed >> 20)} MB of memory; the limit is {MAX_BYTES >> 20:,} MB. {_REMEDY}"
        )


def _rounded(count: int) -> str:
    return f"{count:,}" if count < 10**12 else f"1e{math.log10(count):.0f}"
