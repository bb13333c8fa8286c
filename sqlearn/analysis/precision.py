"""Narrow floats as the decimals that were meant."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Floats


def as_written(values: NDArray[Any]) -> Floats:
    """Float64, in which a narrower float becomes the shortest decimal that it stands for.

    A plain cast turns float32's 0.7 into 0.69999999, which is in the band below an edge at 0.7.
    """
    if values.dtype.kind != "f" or values.dtype.itemsize >= 8:
        return values.astype(np.float64, copy=False)
    wide = values.astype(np.float64, order="C")
    flat, fewest = wide.reshape(-1), np.finfo(values.dtype).precision
    left = np.flatnonzero(np.isfinite(flat) & (flat != np.rint(flat)))
    for digits in range(fewest, fewest + 3):
        exact = flat[left]
        scale = 10 ** np.maximum(digits - 1 - np.floor(np.log10(np.abs(exact))), 0)
        rounded = np.rint(exact * scale) / scale
        same = rounded.astype(values.dtype) == exact
        flat[left[same]] = rounded[same]
        left = left[~same]
    return wide
