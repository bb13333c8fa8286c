"""Matrix products in pieces that BLAS runs on the calling thread.

A search takes thousands of small products. OpenBLAS would share each among its threads, and on a
busy machine every one then waits for a core, far longer than the arithmetic takes.
"""

import numpy as np
import scipy  # It loads `linalg` on first use, which most commands are spared.

from oracles.arrays import Floats

SERIAL_WORK = 430_000
"""Multiplications below which OpenBLAS keeps gemm, gemv and syrk on one thread."""
WIDEST = 56
"""Columns in a piece. One about as tall as it is wide runs at full speed."""
FEWEST_ROWS = 8
"""Thinner pieces are slow, and a product that needs them is large enough to be worth threads."""


def product(rows: Floats, other: Floats, *, upper: bool = False) -> Floats:
    """``rows @ other``, for a vector or a matrix. An ``upper`` triangular one costs less."""
    if not FEWEST_ROWS <= SERIAL_WORK // other.size < len(rows):
        return rows @ other
    columns = other.reshape(len(other), -1)
    result = np.empty((len(rows), columns.shape[1]))
    step = SERIAL_WORK // columns[:, :WIDEST].size
    for left in range(0, columns.shape[1], WIDEST):
        used = slice(left + WIDEST if upper else None)
        tile, out = columns[used, left : left + WIDEST], result[:, left : left + WIDEST]
        for top in range(0, len(rows), step):
            np.matmul(rows[top : top + step, used], tile, out=out[top : top + step])
    return result.reshape(len(rows), *other.shape[1:])


def upper_gram(rows: Floats) -> Floats:
    """``rows.T @ rows`` on and above the diagonal; what lies below is unspecified."""
    size = rows.shape[1]
    step = SERIAL_WORK // (size * (size + 1))
    if not FEWEST_ROWS <= step < len(rows):
        return rows.T @ rows
    total = np.zeros((size, size), order="F")
    for start in range(0, len(rows), step):
        scipy.linalg.blas.dsyrk(1.0, rows[start : start + step].T, 1.0, total, overwrite_c=True)
    return total
