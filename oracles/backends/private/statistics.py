"""What one row adds to a private answer. Whatever the row holds, that is bounded and silent."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from oracles.arrays import Floats, Ints, slices
from oracles.backends.blocks import Block
from oracles.backends.sums import origin
from oracles.interface import AnyQuery, CellQuery, Focus, Partition, Term
from oracles.interface.inputs.nodes import rows_at_once
from oracles.interface.queries import counted_on
from oracles.interface.values import evaluate, require_within, shortened
from oracles.noise import Correction

_HUGE = 1e100  # Its square is finite.


@attrs.frozen(eq=False)
class CellCounts:
    """A row adds 1 to its (cell, label)."""

    partition: Partition
    classes: int

    @property
    def focus(self) -> Focus:
        return self.partition.focus

    @property
    def entries(self) -> int:
        return self.partition.size * self.classes

    def total(self, block: Block) -> Ints:
        shown = block.showing(self.focus)
        return self.partition.count(shown.x, shown.y, None, self.classes).ravel().astype(np.int64)


@attrs.frozen(eq=False)
class BallSum:
    """A row adds its value less ``centre``, over ``radius``: a vector of length at most 1."""

    term: Term
    shape: tuple[int, ...]
    centre: Floats
    radius: float
    reach: Floats
    """How far each entry can be from the centre."""

    @property
    def focus(self) -> Focus:
        return self.term.focus

    @property
    def entries(self) -> int:
        return len(self.centre)

    def vectors(self, block: Block) -> Iterator[Floats]:
        """Of the rows that show the focus, a few at a time."""
        shown = block.seen_by(self.term)
        for rows in slices(len(shown.y), rows_at_once(self.entries)):
            x, y = shown.x[rows], shown.y[rows]
            values = np.reshape(self.term.function(x, y), (len(y), -1))
            yield np.asarray(shortened((values - self.centre) / self.radius, 1.0))


Statistic = CellCounts | BallSum


def statistics_of(
    queries: Sequence[AnyQuery], probe: Floats, correction: Correction, count_all: bool = False
) -> list[list[Statistic]]:
    """Those behind each query. Only the public points ``probe`` shape them.

    Queries that one table of counts can answer share it, and are paid for once. A step function
    by itself is more precise as a sum, unless ``count_all`` asks for the speed of counts.
    """
    tables = {
        partition: CellCounts(partition, len(correction.transition))
        for partition, uses in Counter(map(counted_on, queries)).items()
        if partition is not None and (uses > 1 or count_all)
    }

    def behind(query: AnyQuery) -> list[Statistic]:
        if (partition := counted_on(query)) in tables:
            return [tables[partition]]
        if isinstance(query, CellQuery):
            return [CellCounts(query.partition, len(correction.transition))]
        return [_ball_sum(term, probe, correction) for term in query.terms(probe.shape[1])]

    return list(map(behind, queries))


def _ball_sum(term: Term, probe: Floats, correction: Correction) -> BallSum:
    labels = np.arange(len(probe)) % len(correction.transition)
    tried = evaluate(term.function, term.given(probe), labels)
    if np.shape(term.bounds[0]) not in ((), shape := tried.shape[1:]):
        require_within(tried, term.bounds)  # It names both shapes.
    if 0 in shape:
        raise ValueError(f"The function returned shape {shape} for each row, which holds nothing.")
    safe = correction.term(attrs.evolve(term, function=_Silent(term, shape), norm=None))
    low, high = (np.broadcast_to(end, shape).ravel() for end in safe.bounds)
    norm = (term.norm or math.inf) * correction.stretch
    if (corner := float(np.linalg.norm(high - low)) / 2) <= norm:
        return BallSum(safe, shape, (low + high) / 2, corner, (high - low) / 2)
    return BallSum(safe, shape, np.zeros(len(low)), norm, np.minimum(np.maximum(-low, high), norm))


@attrs.frozen
class _Silent:
    """A term's function, which no row can make raise, warn or leave its bounds."""

    term: Term
    shape: tuple[int, ...]

    def __call__(self, x: Floats, y: Ints) -> Floats:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            values = np.clip(self._values(x, y), -_HUGE, _HUGE)
            np.copyto(values, origin(self.term), where=np.isnan(values))
            if self.term.norm is not None:
                values = np.asarray(shortened(values, self.term.norm))
            return np.asarray(np.clip(values, *self.term.bounds))

    def _values(self, x: Floats, y: Ints) -> Floats:
        """NaN for just the rows at fault, since one row must not change what the others add."""
        # A function may squeeze a lone row's value, so such a row goes in twice.
        rows: list[int] | slice = [0, 0] if len(y) == 1 else slice(None)
        try:
            values = np.asarray(evaluate(self.term.function, x[rows], y[rows]))
        except Exception:
            values = np.empty(0)
        if values.size and values.shape[1:] == self.shape:
            return values[: len(y)]
        if not (half := len(y) // 2):
            return np.full((1, *self.shape), np.nan)
        return np.concatenate([self._values(x[:half], y[:half]), self._values(x[half:], y[half:])])


def thinned(block: Block, visible: int) -> Block:
    """A row that shows more than ``visible`` coordinates keeps that many, drawn uniformly. Privacy
    holds whichever they are, so this draw need not be secure."""
    if not len(wide := np.flatnonzero(block.visible.sum(axis=0) > visible)):
        return block
    shown = np.array(block.visible)
    keys = np.random.default_rng().random((len(shown), len(wide))) + ~shown[:, wide]
    shown[:, wide] = keys.argsort(axis=0).argsort(axis=0) < visible
    return attrs.evolve(block, visible=shown)
