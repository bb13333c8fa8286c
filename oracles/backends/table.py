"""Answers from a user's rows, with gaps."""

import functools
from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, Seed
from oracles.backends.arguments import (
    as_inputs,
    as_labels,
    as_numbers,
    as_weights,
    in_order_of,
    require_complete_rows,
)
from oracles.backends.batches import Batch, Rows
from oracles.backends.blocks import Block, Patterns, shared_columns
from oracles.backends.sampling import PROBE_ROWS
from oracles.backends.stream import StreamOracle
from oracles.distributions import Distribution, Empirical
from oracles.interface import DEFAULT_DELTA, Bound, Focus, Request


@attrs.frozen(eq=False)
class _TableRows(Rows):
    rows: Block
    size: int
    classes: int
    places: Ints | slice
    """In the whole table."""

    def overlap(self, foci: Sequence[Focus]) -> Floats:
        return shared_columns(self.rows.visible, foci, self.rows.weights)

    def blocks(self, foci: Sequence[Focus]) -> Iterator[Block]:
        yield self.rows


class OwnRows(Empirical):
    """A table's own rows as its inputs. None is chosen until more than the dimension is read."""

    def __init__(self, dimension: int, reveal: Callable[[], Empirical]) -> None:
        vars(self).update(_dimension=dimension, _reveal=reveal)

    def __repr__(self) -> str:
        return "Empirical(<rows set aside from the table>)"

    def __getattr__(self, name: str) -> Floats:
        if name not in ("points", "weights"):
            raise AttributeError(name)
        revealed = vars(self).pop("_reveal")()
        vars(self).update(points=revealed.points, weights=revealed.weights)
        return np.asarray(vars(self)[name])

    @property
    def dimension(self) -> int:
        return int(vars(self)["_dimension"])


class TableOracle(StreamOracle):
    """Rows ``X``, in which NaN marks a hidden value, with labels ``y`` from 0 up, or with none.

    ``reference`` is the input distribution, or a table of other, unlabelled rows whose complete
    ones stand for it. Without one, `inputs` are complete rows of ``X``. A learner could build
    queries to fit those, so reading `inputs` spends half of them.

    The promise assumes independent rows, hidden independently of their values and labels.
    ``weights`` say how many examples each row stands for; such a table is spent whole by its
    first round. ``bound`` declares uniform flips up to that rate; a pair declares flips by
    class, up to those rates for true negatives and true positives. ``rng`` decides which rows
    each round gets. ``X`` is not copied, so leave it unchanged.
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        reference: Distribution | ArrayLike | None = None,
        classes: int | None = None,
        weights: ArrayLike | None = None,
        bound: Bound | None = None,
        delta: float = DEFAULT_DELTA,
        rng: Seed = None,
    ) -> None:
        x = as_numbers(X, "X")
        labels, classes = as_labels(y, len(x), classes)
        inputs: Distribution = OwnRows(x.shape[1], self._set_aside)
        reference = in_order_of(getattr(X, "columns", ()), reference)
        if not (reference is None or _is_same_table(reference, x)):
            inputs = as_inputs(reference)
        if x.shape != (len(labels), inputs.dimension):
            raise ValueError(
                f"X has shape {x.shape}, but there are {len(labels)} labels and the reference "
                f"has {inputs.dimension} columns; they must match."
            )
        counts = None if weights is None else as_weights(weights, len(x))
        table = Block.with_gaps(x, labels, counts)
        self._table = table if counts is None or counts.all() else table[np.flatnonzero(counts)]
        self._is_spent = np.zeros(len(self._table), dtype=np.bool_)
        self._rng = np.random.default_rng(rng)
        if isinstance(inputs, OwnRows):
            complete = np.flatnonzero(self._table.visible.all(axis=0))
            require_complete_rows(len(complete))
            self._probe = self._table.x[complete[:PROBE_ROWS]]
        size = len(x) if counts is None else round(counts.sum())
        rows, views = (
            _TableRows(self._table, size, classes, slice(None)),
            Patterns(self._table.visible),
        )
        super().__init__(rows, views, reference=inputs, bound=bound, delta=delta)

    @functools.cached_property
    def _order(self) -> Ints:
        """Tables are often sorted by label or time, so parts of one are drawn at random."""
        return self._rng.permutation(len(self._table))

    def _take(self, size: int, request: Request) -> Rows:
        return self._rows if size == self.all_examples else self._part(lambda order: order[:size])

    def _part(self, choose: Callable[[Ints], Ints]) -> Rows:
        """Those chosen among the unspent rows, in their order. Part of a table of frequencies
        would be no fair sample, so that comes whole."""
        if self._table.weights is not None:
            return self._rows
        places = np.sort(choose(self._order[~self._is_spent[self._order]]))
        return _TableRows(self._table[places], len(places), self.classes, places)

    def _spend(self, batch: Batch) -> None:
        assert isinstance(batch, _TableRows)
        super()._spend(batch)
        self._is_spent[batch.places] = True

    def _set_aside(self) -> Empirical:
        """Spent rows can be shown, since all that they still answer holds for every query."""
        complete, table = np.asarray(self._table.visible.all(axis=0)), self._table
        lacking = max(complete.sum() // 2, 2) - np.count_nonzero(complete & self._is_spent)
        if lacking > 0:
            self._spend(batch := self._part(lambda order: order[complete[order]][:lacking]))
            self.ledger = attrs.evolve(self.ledger, samples=self.ledger.samples + batch.size)
        shown = table[np.flatnonzero(complete & self._is_spent)]
        return Empirical(shown.x, shown.weights)  # type: ignore[arg-type]


def _is_same_table(reference: Distribution | ArrayLike, x: Floats) -> bool:
    if isinstance(reference, Distribution):
        return False
    rows = as_numbers(reference, "reference")
    return rows.shape == x.shape and np.array_equal(rows, x, equal_nan=True)
