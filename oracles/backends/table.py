"""Answers from a user's labelled rows, with gaps."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Bools, Floats, Seed, binary_labels
from oracles.backends.batches import Block, Rows, shared_columns, showing
from oracles.backends.sampling import SamplingOracle
from oracles.distributions import Distribution, Empirical
from oracles.interface import DEFAULT_DELTA, Focus, Request, UniformUpTo, Unmodelled, View, Views
from oracles.interface.inputs.nodes import BLOCK_ROWS
from oracles.noise.correction import NO_CORRECTION


def as_inputs(reference: Distribution | ArrayLike) -> Distribution:
    """A distribution as it is, or the complete rows of a reference table."""
    if isinstance(reference, Distribution):
        return reference
    rows = _numbers(reference, "reference")
    gaps = np.isnan(rows)
    complete = rows[~gaps.any(axis=1)] if gaps.any() else rows
    if len(complete) < 2:
        raise ValueError(
            f"The reference has {len(complete)} complete rows. Fragments say nothing of how "
            "features vary together, so pass reference=, a table of unlabelled, complete rows."
        )
    return Empirical(complete)


def _numbers(table: ArrayLike, name: str) -> Floats:
    try:
        if hasattr(table, "iloc"):  # NumPy cannot read the NA of a pandas frame.
            table = table.astype(np.float64)  # type: ignore[union-attr]
        rows = np.asarray(np.ma.filled(np.asanyarray(table, dtype=np.float64), np.nan))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with NaN for a gap: {error}") from None
    if rows.ndim != 2 or 0 in rows.shape:
        raise ValueError(f"{name} has shape {rows.shape}, but must have rows and columns.")
    if (infinite := np.isinf(rows)).any():
        row, column = np.argwhere(infinite)[0]
        raise ValueError(
            f"{name} holds {rows[row, column]} in row {row}, column {column}. "
            "Replace it with a number, or with NaN if the value is unknown."
        )
    return rows


def _in_order_of(X: Any, reference: Any) -> Any:
    """Where both are data frames, the reference's columns are matched to those of X by name."""
    names, known = (list(getattr(table, "columns", ())) for table in (X, reference))
    if not names or not known or names == known:
        return reference
    if missing := [name for name in names if name not in known]:
        raise ValueError(
            f"The reference lacks the columns {missing} of X. Give both the same names, or pass "
            "the reference as an array with its columns in the order of X."
        )
    return reference[names]


@attrs.frozen(eq=False, repr=False)
class _Patterns(Views):
    """The sets of coordinates that rows show."""

    visible: Bools

    def __repr__(self) -> str:
        return repr(tuple(self))

    def __iter__(self) -> Iterator[View]:
        return iter(self._listed)

    @functools.cached_property
    def _listed(self) -> list[View]:
        # Rows that show one coordinate, or all, are most rows, and need no sorting.
        shown = self.visible.sum(axis=0, dtype=np.uint16)
        alone, whole = shown == 1, shown == len(self.visible)
        foci: set[Focus] = {(i,) for i, row in enumerate(self.visible) if (row & alone).any()}
        if whole.any():
            foci.add(tuple(range(len(self.visible))))
        rest = self.visible[:, (shown > 1) & ~whole]
        packed = np.ascontiguousarray(np.packbits(rest, axis=0).T)
        _, first = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True)
        foci.update(tuple(np.flatnonzero(rest[:, row]).tolist()) for row in first)
        return [View(focus) for focus in sorted(foci)]

    def shows(self, focus: Iterable[int]) -> bool:
        wanted = tuple(focus)
        in_range = all(0 <= coordinate < len(self.visible) for coordinate in wanted)
        return in_range and bool(showing(self.visible, wanted).any())


@attrs.frozen(eq=False)
class _TableRows(Rows):
    rows: Block
    size: int

    def overlap(self, foci: Sequence[Focus]) -> Floats:
        return shared_columns(self.rows.visible, foci)

    def blocks(self, foci: Sequence[Focus]) -> Iterator[Block]:
        yield self.rows


class TableOracle(SamplingOracle):
    """Labelled rows ``X``, in which NaN marks a hidden value, and labels ``y`` of 0 and 1.

    ``reference`` is the input distribution, or a table of unlabelled rows whose complete ones
    stand for it; by default, the complete rows of ``X``. The promise assumes independent rows,
    hidden independently of their values and labels. ``bound`` declares uniform flips up to that
    rate. ``rng`` decides which rows each round gets. ``X`` is not copied, so leave it unchanged.
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        reference: Distribution | ArrayLike | None = None,
        bound: float | None = None,
        delta: float = DEFAULT_DELTA,
        rng: Seed = None,
    ) -> None:
        x, labels = _numbers(X, "X"), binary_labels(y)
        inputs = as_inputs(x if reference is None else _in_order_of(X, reference))
        if x.shape != (len(labels), inputs.dimension):
            raise ValueError(
                f"X has shape {x.shape}, but there are {len(labels)} labels and the reference "
                f"has {inputs.dimension} columns; they must match."
            )
        visible = np.empty(x.shape[::-1], dtype=np.bool_)
        for start in range(0, len(x), BLOCK_ROWS // 8):  # Transposing in blocks stays in cache.
            part = slice(start, start + BLOCK_ROWS // 8)
            visible[:, part] = ~np.isnan(x[part]).T
        self._table = Block(x, labels, visible)
        self._rng = np.random.default_rng(rng)
        super().__init__(
            inputs,
            views=_Patterns(visible),
            noise=Unmodelled() if bound is None else UniformUpTo(bound),
            correction=NO_CORRECTION,
            budget=len(x),
            delta=delta,
        )

    @functools.cached_property
    def _order(self) -> np.ndarray:
        """Tables are often sorted by label or time, so parts of one are drawn at random."""
        return self._rng.permutation(len(self._table.y))

    def _chances(self, foci: Sequence[Focus]) -> Floats:
        return shared_columns(self._table.visible, foci) / len(self._table.y)

    def _take(self, size: int, request: Request) -> Rows:
        table = self._table
        if size == len(table.y):
            return _TableRows(table, size)
        rows = np.sort(self._order[self.ledger.samples :][:size])
        return _TableRows(
            Block(table.x[rows], table.y[rows], table.visible.take(rows, axis=1)), size
        )
