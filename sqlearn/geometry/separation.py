"""A halfspace consistent with every row of a table, by Vaidya's method."""

import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, class_labels, frozen_floats
from oracles.concepts import Halfspace
from sqlearn.geometry.overlap import apparent_overlap, proved_overlap
from sqlearn.geometry.products import product
from sqlearn.geometry.vaidya import Cut, vaidya

MAX_COLUMNS = 1000
WORKING_ROWS_PER_COLUMN = 24
LEAST_MARGIN = 16 * float(np.finfo(np.float64).eps)
"""A smaller margin, between unit vectors, may be nothing but rounding."""
FAINT = 1e-8
"""A weight this far below the largest is sought again in units that much finer."""
MAX_SEARCHES = 8
_WHOLE = 1e-3  # Rounding, in units of a last decimal, past which values look whole by chance.


class SeparationError(ValueError):
    """No consistent halfspace was returned; the subclass says why."""


class Inseparable(SeparationError):
    """Proved: the convex hulls of the two classes among ``rows`` have a point in common.

    With ``as_decimals``, that is so of the short decimals that the values were rounded from.
    """

    def __init__(self, rows: Ints, as_decimals: bool = False) -> None:
        super().__init__(rows, as_decimals)
        self.rows, self.as_decimals = rows, as_decimals

    def __str__(self) -> str:
        reading = " as decimals, so only rounding could part them" if self.as_decimals else ""
        return (
            f"The rows are proved inseparable{reading}: "
            f"among rows {self.rows.tolist()}, counted from 0, "
            "the convex hulls of the two classes meet. Check those labels, or fit a model "
            "that allows errors."
        )


class GaveUp(SeparationError):
    """Neither a halfspace nor a proof that none exists was found."""


def separate(X: ArrayLike, y: ArrayLike) -> Halfspace:
    """A halfspace that predicts 1 on the rows labelled 1, and 0 on those labelled 0 or -1.

    Guarantee
        The result's ``predict`` was checked on every row. Otherwise this raises
        ``Inseparable``, which is proved for the exact values in ``X``, or ``GaveUp``. Where only
        rounding leaves that open, a table of short decimals is decided as it was typed.

    Cost
        For m rows of n columns, about n log(m / n) cuts of O(n^3) each, and a few passes over
        ``X``, which is not copied if it is an array of doubles.

    Source
        Long, "Halfspace learning, linear programming, and nonmalicious distributions" (1994),
        Lemma 2, with the misclassified rows as counterexamples.
    """
    x, signs = signed_table(X, y)
    if (signs == signs[0]).all():
        return Halfspace(np.zeros(x.shape[1]), -signs[0])
    try:
        return _search(x, signs)
    except GaveUp:
        if (scales := _decimal_scales(x)) is None or (scales == 1).all():
            raise
        try:
            whole = _search(np.rint(x * scales), signs)
        except Inseparable as proof:
            raise Inseparable(proof.rows, as_decimals=True) from None
        halfspace = Halfspace(whole.weights * scales, whole.threshold)
        if not (halfspace.margin(x) * signs > 0).all():
            raise
        return halfspace


def _decimal_scales(x: Floats) -> Floats | None:
    """For each column, the power of ten that makes it whole, if that merges no two values."""
    scales = []
    for column in x.T:
        values = np.unique(column)
        rounding = 2 * np.spacing(np.abs(values).max())
        for scale in 10.0 ** np.arange(16):
            if rounding * scale > _WHOLE:
                return None
            whole = np.rint(values * scale)
            if np.abs(whole / scale - values).max() <= rounding and np.diff(whole).all():
                scales.append(scale)
                break
        else:
            return None
    return np.array(scales)


def _search(x: Floats, signs: Floats) -> Halfspace:
    try:
        with np.errstate(over="raise"):
            teacher = RowTeacher(x, signs)
            for _ in range(MAX_SEARCHES):
                search = vaidya(teacher, x.shape[1] + 1)
                if search.status == "found":
                    return teacher.frame.halfspace(search.point)
                teacher.try_to_refute()
                if not teacher.magnify_faint_weights(search.point):
                    break
    except FloatingPointError:
        raise GaveUp(
            "Gave up: the values of X span more than double precision can hold. Rescale them."
        ) from None
    raise GaveUp(
        f"Gave up at the {search.status}, after {search.queries:,} cuts, with neither a "
        "separating halfspace nor a proof that none exists. The classes come closer than double "
        "precision can resolve: subtract any large offset from X, or remove the rows that touch."
    )


def signed_table(X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    """Finite rows, and their labels as -1 and +1."""
    usable = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2
    x = np.asarray(X) if usable and np.isfinite(X).all() else frozen_floats(X, "X", ndim=2)
    if not x.size or x.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"X has shape {x.shape}, but must have a row, and 1 to {MAX_COLUMNS:,} columns."
        )
    labels = np.asarray(y)
    if not (labels == 0).any():
        labels = np.where(labels == -1, np.zeros_like(labels), labels)
    labels = class_labels(labels)
    if len(labels) != len(x):
        raise ValueError(f"X has {len(x):,} rows but y has {len(labels):,}; give one label a row.")
    return x, 2.0 * labels - 1


class _Frame:
    """Coordinates in which rows are well spread, whatever the columns' offsets and scales.

    The map is fitted to a sample but is always invertible, so a direction that the sample
    misses costs cuts and never a solution.
    """

    def __init__(self, x: Floats, sample: Floats) -> None:
        middle = len(sample) // 2
        self.centre = np.partition(sample, middle, axis=0)[middle]
        self.scale = np.partition(np.abs(sample - self.centre), middle, axis=0)[middle]
        flat = self.scale == 0
        spread = np.abs(x[:, flat] - self.centre[flat]).max(axis=0)
        self.scale[flat] = np.where(spread > 0, spread, np.inf)  # A constant gets no weight.
        self.whiten(sample)

    def whiten(self, sample: Floats) -> None:
        rows = self._standardised(sample)
        variances, axes = np.linalg.eigh(rows.T @ rows)
        variances[variances < 1e-14 * variances[-1]] = variances[-1]
        self.whitening = axes / np.sqrt(variances)

    def unit_rows(self, x: Floats) -> Floats:
        rows = product(self._standardised(x), self.whitening)
        rows /= np.sqrt(np.vecdot(rows, rows))[:, None]
        return np.asarray(rows)

    def halfspace(self, point: Floats) -> Halfspace:
        standard = self.whitening @ point
        weights = standard[:-1] / self.scale
        return Halfspace(weights, weights @ self.centre - standard[-1])

    def _standardised(self, x: Floats) -> Floats:
        rows = np.column_stack([(x - self.centre) / self.scale, np.ones(len(x))])
        rows /= np.abs(rows).max(axis=1, keepdims=True)  # Outliers count no more than others.
        return rows


class RowTeacher:
    """Answers each query with its worst row, looking first among those nearest the boundary."""

    def __init__(self, x: Floats, signs: Floats) -> None:
        self.x, self.signs = x, signs
        size = min(len(x), WORKING_ROWS_PER_COLUMN * (x.shape[1] + 10))
        sample = np.arange(size) * len(x) // size
        self.frame = _Frame(x, x[sample])
        self._work_on(sample)
        self.counterexamples: list[int] = []
        self.patience = 8 * (x.shape[1] + 1)

    def __call__(self, point: Floats) -> Cut | None:
        margins = product(self.rows, point)
        worst = margins.argmin()
        if margins[worst] > LEAST_MARGIN * np.sqrt(point @ point):
            return self._scan(point)
        self.counterexamples.append(self.working[worst])
        if len(self.counterexamples) >= self.patience:
            self.patience *= 2
            self.try_to_refute()
        return Cut(self.rows[worst], -margins[worst])

    def try_to_refute(self) -> None:
        """Raise ``Inseparable`` if the working rows and the counterexamples can be proved so."""
        chosen = np.union1d(self.working, self.counterexamples).astype(np.int64)
        suspects = apparent_overlap(self._signed_rows(chosen))
        if suspects is not None:
            proof = proved_overlap(self.x[chosen], self.signs[chosen], suspects)
            if proof is not None:
                raise Inseparable(chosen[proof])

    def magnify_faint_weights(self, point: Floats) -> bool:
        """Whether there were any. Outliers can confine a column's weight to less than rounding."""
        weights = np.abs(self.frame.whitening @ point)
        faint = (weights[:-1] < FAINT * weights.max()) & np.isfinite(self.frame.scale)
        self.frame.scale[faint] /= FAINT
        self.frame.whiten(self.x[self.working])
        self._work_on(self.working)
        return bool(faint.any())

    def _scan(self, point: Floats) -> Cut | None:
        """Check every row as the caller will, and go on with those of least margin."""
        margins = self.frame.halfspace(point).margin(self.x) * self.signs
        worst = margins.argmin()
        if margins[worst] > 0:
            return None
        if len(self.working) < len(margins):
            # Growth ends any cycle among sets that are separable one at a time.
            size = min(len(margins), len(self.working) * 9 // 8)
            self._work_on(np.argpartition(margins, size - 1)[:size])
        self.counterexamples.append(int(worst))
        [row] = self._signed_rows(np.array([worst]))
        return Cut(row, max(-row @ point, 0.0))

    def _work_on(self, working: Ints) -> None:
        self.working, self.rows = working, self._signed_rows(working)

    def _signed_rows(self, chosen: Ints) -> Floats:
        return self.frame.unit_rows(self.x[chosen]) * self.signs[chosen, None]
