"""The one family that a fit asks of whole rows, and the sums that come back."""

import enum
import itertools
from collections.abc import Sequence

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from oracles.interface import Focus, Oracle, Outer, Partition, QueryFamily, UnanswerableQuery
from sqlearn.cells.bases import Design
from sqlearn.cells.layout import MAX_LISTED_VIEWS
from sqlearn.cells.score import sigmoid
from sqlearn.learners.likelihood.rows.model import Chances, CompleteRows, RowsWithGaps

_BOUND = 1e30
"""No row is clipped, so tolerances say nothing. A fit goes by the information instead."""
_HEADER = 4
_OUTLYING = 2.5


class Sum(enum.IntEnum):
    """What the family's first parameter selects."""

    CENSUS = 0
    LOGISTIC = 1
    NEWTON = 2
    BY_CELL = 3
    SKETCH = 4
    BY_GAP = 5


@attrs.define(slots=False, eq=False)  # With slots, an unset field cannot be sent to a cluster.
class RowFunction:
    """After the choice of `Sum`, ``w`` holds the fewest features that a row must show to count, an
    affine map of the label, and the parameters of the ``model``.

    The model and the cells depend on the oracle's inputs alone, and the census needs neither. So
    they are filled in after it: a table that is its own reference shows its rows for free only
    once they are bound.
    """

    gaps: bool
    model: CompleteRows | RowsWithGaps = attrs.field(init=False)
    cells: Sequence[tuple[int, Partition]] = ()
    """Each with the column of ``x`` that it divides."""

    def __call__(self, w: Floats, x: Floats, y: Ints) -> Floats | Outer:
        if w[0] == Sum.CENSUS:
            return _census(x, y) if self.gaps else np.column_stack([0 * y + 1, y])
        model, labels = self.model, w[2] + w[3] * y
        if w[0] == Sum.BY_GAP:
            return _by_gap(model.design, x, labels)
        parameters = w[_HEADER : _HEADER + model.parameters]
        if w[0] == Sum.LOGISTIC and isinstance(model, CompleteRows):
            columns = model.columns(x)
            return _newton(Chances(columns @ parameters[:-3], columns), labels)
        if not self.gaps or (counted := (~np.isnan(x)).sum(axis=1) >= w[1]).all():
            return self._of_rows(Sum(int(w[0])), parameters, x, labels)
        rows = np.flatnonzero(counted)
        found = self._of_rows(Sum(int(w[0])), parameters, x[rows], labels[rows])
        left, right = (np.zeros((len(x), size)) for size in found.shape[1:])
        left[rows], right[rows] = found.left, found.right
        return Outer(left, right)

    def _of_rows(self, chosen: Sum, parameters: Floats, x: Floats, labels: Floats) -> Outer:
        chances = self.model.chances(parameters, x, spreads=chosen == Sum.SKETCH)
        if chosen == Sum.NEWTON:
            return _newton(chances, labels)
        rates = sigmoid(chances.log_odds)
        weighted = chances.jacobian * (rates * (1 - rates))[:, None]
        if chosen == Sum.SKETCH and isinstance(self.model, RowsWithGaps):
            return Outer(weighted, self.model.sketched(chances))
        cells = [
            (partition.locate(x[:, [c]])[:, None] == np.arange(partition.size))
            & ~np.isnan(x[:, [c]])
            for c, partition in self.cells
        ]
        within = np.column_stack([*cells, chances.jacobian])
        return Outer(np.column_stack([weighted, labels, rates, np.ones(len(x))]), within)


def _census(x: Floats, y: Ints) -> Outer:
    """By label, the rows that show anything, then those that show each feature alone."""
    widths = (shown := ~np.isnan(x)).sum(axis=1, keepdims=True)
    kinds = np.column_stack([widths > 0, shown & (widths == 1)])
    return Outer(kinds, np.column_stack([np.ones(len(y)), y]))


def _by_gap(design: Design, x: Floats, labels: Floats) -> Outer:
    """For all rows, then those that hide each feature: how many show each column, its square and
    the label; the sums of those values; and the sums of their squares."""
    hidden = np.isnan(x)
    columns = np.clip(design.matrix(np.nan_to_num(x))[:, :-1], -_OUTLYING, _OUTLYING)
    shown = ~hidden.repeat([basis.width for basis in design.bases], axis=1)
    known = np.column_stack([shown, shown, ~hidden.all(axis=1)])
    values = np.column_stack([columns, columns**2, labels]) * known
    return Outer(np.column_stack([np.ones(len(x)), hidden]), np.hstack([known, values, values**2]))


def _newton(chances: Chances, labels: Floats) -> Outer:
    """The information and the score; and the deviance, in the row of a column of ones."""
    log_odds, jacobian, _ = chances
    rates = sigmoid(log_odds)
    losses = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.minimum(np.abs(log_odds), 100)))
    weighted = jacobian * (rates * (1 - rates))[:, None]
    deviances = 2 * (losses - labels * log_odds)
    return Outer(jacobian, np.column_stack([weighted, labels - rates, deviances]))


@attrs.frozen(eq=False)
class RowSums:
    """Minus twice the rows' log likelihood, about some ``parameters``."""

    parameters: Floats
    deviance: float
    score: Floats
    information: Floats


@attrs.frozen(eq=False)
class RowQueries:
    """An oracle's rows, bound to the family."""

    oracle: Oracle
    family: QueryFamily
    function: RowFunction
    census: Floats
    """Rows and positives: in all, then for each feature of the rows that show it alone."""
    undone: tuple[float, float] = (0.0, 0.0)
    """The flips that the oracle corrects for. The likelihood needs the labels as observed."""
    narrowest: int = 1
    """The fewest features that a row must show to count."""

    @classmethod
    def bind(cls, oracle: Oracle, most_weights: int, *, gaps: bool) -> "RowQueries | None":
        """None where cells must serve. Rows with gaps are taken only if ``gaps`` allows."""
        # Without a budget the rows would be drawn anew in each round, and cells are far cheaper.
        # Privacy noise would drown sums that are not clipped.
        if oracle.can_refine or oracle.privacy_noise or 2 * oracle.remaining < oracle.all_examples:
            return None
        views = itertools.islice(oracle.views, MAX_LISTED_VIEWS)
        if not any(v.edges is None and len(v.focus) >= min(oracle.dimension, 2) for v in views):
            return None
        if (focus := _only_view(oracle)) is None and not gaps:
            return None
        function = RowFunction(gaps=focus is None)
        parameters = _HEADER + most_weights + 4 + oracle.dimension
        family = QueryFamily(
            function, parameters, focus, (-_BOUND, _BOUND), gaps=function.gaps, bits=64
        )
        if not oracle.can_answer(census := family.at(np.zeros(parameters))):
            return None
        try:
            [answer] = oracle.ask([census], strict=False)
        except UnanswerableQuery:  # Such as a budget that is too large to draw.
            return None
        if answer.added_variance:
            return None
        return cls(oracle, family, function, np.atleast_2d(answer.value * answer.effective_size))

    @property
    def model(self) -> CompleteRows | RowsWithGaps:
        return self.function.model

    @property
    def counted(self) -> tuple[float, float]:
        """The number of rows that count, and their share of observed positives."""
        rows, positives = self.census[0] - (self.narrowest > 1) * self.census[1:].sum(axis=0)
        return rows, self.undone[0] + (1 - sum(self.undone)) * positives / rows

    def total(self, chosen: Sum, parameters: Floats) -> Floats:
        # Every sum is affine in the label, so mapping it through the flips cancels their undoing.
        header = [chosen, self.narrowest, self.undone[0], 1 - sum(self.undone)]
        w = np.zeros(self.family.parameters)
        w[: _HEADER + len(parameters)] = np.r_[header, parameters]
        [answer] = self.oracle.ask([self.family.at(w)], strict=False)
        return np.asarray(answer.value * answer.effective_size)

    def sums(self, chosen: Sum, parameters: Floats) -> RowSums:
        total, width = self.total(chosen, parameters), self.model.design.width
        ones = width if chosen == Sum.LOGISTIC else width + 3
        return RowSums(parameters, float(total[ones, -1]), total[:, -2], total[:, :-2])


def _only_view(oracle: Oracle) -> Focus | None:
    first, *others = itertools.islice(oracle.views, 2)
    return None if others else first.focus
