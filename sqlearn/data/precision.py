"""Narrow floats as the decimals that were meant."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Floats

_BLOCK = 2**14  # Values worked on at once, so that they stay in the cache.


def as_written(values: NDArray[Any]) -> Floats:
    """Float64, in which a narrower float becomes the short decimal that it stands for, if any.

    A plain cast turns float32's 0.7 into 0.69999999, which is in the band below an edge at 0.7.
    """
    if values.dtype.kind != "f" or values.dtype.itemsize >= 8:
        return values.astype(np.float64, copy=False)
    kind = np.finfo(values.dtype)
    # By exponent, the finest decimal grid that is no finer than the floats: then at most one of
    # its points rounds to a given float, and every shorter decimal lies on it.
    exponents = np.arange(2**kind.nexp).clip(1) - (kind.maxexp - 1)
    scales = 10 ** np.floor((kind.nmant - exponents) * np.log10(2)).clip(0)
    narrow = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(-1)
    wide = narrow.astype(np.float64)
    for start in range(0, len(wide), _BLOCK):
        given, exact = narrow[start : start + _BLOCK], wide[start : start + _BLOCK]
        scale = scales.take(np.abs(given).view(f"u{given.itemsize}") >> kind.nmant)
        rounded = np.rint(exact * scale) / scale
        exact[:] = np.where(rounded.astype(given.dtype) == given, rounded, exact)
    return wide.reshape(values.shape)
