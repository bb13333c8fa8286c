"""Strategies for queries, whose functions print as formulas."""

from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
from hypothesis import strategies as st
from numpy.typing import ArrayLike

from oracles import AnyQuery, CellQuery, Distribution, Focus, FragmentQuery, Outer, Query
from oracles.arrays import Floats, Ints, whole_number
from sqlearn.testing.search import Broken
from sqlearn.testing.strategies import round_between

Shape: TypeAlias = Literal["y", "above", "y and above", "y xor above", "signed", "both", "matrix"]

_SHARES = st.sampled_from([0.5, 0.25, 0.75, 0.1, 0.9])
_BOUNDS: dict[Shape, tuple[ArrayLike, ArrayLike]] = {
    "y": (0, 1),
    "above": (0, 1),
    "y and above": (0, 1),
    "y xor above": (0, 1),
    "signed": (-2, 2),
    "both": (0, 1),
    "matrix": (0, [[1, 0.1], [1, 0.1]]),
}


@attrs.frozen
class Formula:
    """A function of the label, and of whether the focus passes ``cuts``, one for each column.

    ``above`` is true where an odd number of columns reach their cuts, so every column matters.
    """

    shape: Shape
    cuts: tuple[float, ...]

    def __call__(self, x: Floats, y: Ints) -> Any:
        if x.ndim != 2 or x.shape[1] != len(self.cuts):
            raise Broken(
                f"A query about {len(self.cuts)} coordinates was shown x of shape {x.shape}. "
                "Its function must get the focus columns only: x[:, query.focus]."
            )
        above, positive = np.logical_xor.reduce((x >= self.cuts).T), y == 1
        match self.shape:
            case "y":
                return positive
            case "above":
                return above
            case "y and above":
                return positive & above
            case "y xor above":
                return positive ^ above
            case "signed":
                return np.where(positive, 1, -1) * np.clip(x[:, 0] - self.cuts[0], -2, 2)
            case "both":
                return np.column_stack([positive & above, positive & ~above, ~positive])
            case "matrix":
                return Outer(np.column_stack([positive, y == 0]), np.outer(above, [1, 0.1]))

    def query(self, focus: Focus, tolerance: float | None) -> Query:
        """``tolerance`` is a part of the width of the bounds."""
        low, high = _BOUNDS[self.shape]
        width = float(np.max(np.subtract(high, low)))
        return Query(self, focus, tolerance and tolerance * width, (low, high))


@attrs.frozen
class LabelWithGaps:
    """Its mean does not depend on what is hidden, which only the oracle knows."""

    def __call__(self, x: Floats, y: Ints) -> Any:
        return y == 1


@attrs.frozen
class FragmentFormula:
    """The `Formula` of whichever coordinates a fragment shows; ``cuts`` has one for each."""

    shape: Shape
    cuts: tuple[float, ...]

    def __call__(self, focus: Focus, x: Floats, y: Ints) -> Any:
        return Formula(self.shape, tuple(self.cuts[c] for c in focus))(x, y)


def cuts_at(inputs: Distribution, share: float) -> tuple[float, ...]:
    """For each coordinate, a round value with about this share below it; it may be an atom."""
    nearby = [share - 0.03, share + 0.03]
    cuts = []
    for column in inputs.sample(512, rng=0).T:
        # Nothing lies below the least value, so a cut there would not cut.
        second = column[column > column.min()].min(initial=column.max())
        ends = np.maximum(np.quantile(column, nearby, method="nearest"), second)
        cuts.append(round_between(*ends))
    return tuple(cuts)


def queries(
    inputs: Distribution, *, visible: int | None = None, tolerance: float | None = 0.05
) -> st.SearchStrategy[AnyQuery]:
    """Plain, vector, matrix, fragment and cell queries, each about at most ``visible`` coordinates.

    ``tolerance`` is a part of the width of each query's bounds.
    """
    most = inputs.dimension if visible is None else whole_number(visible, "visible")
    return _query(inputs, min(most, inputs.dimension), tolerance)


@st.composite
def _query(draw: st.DrawFn, inputs: Distribution, most: int, tolerance: float | None) -> AnyQuery:
    kind = draw(st.sampled_from([Query, CellQuery, FragmentQuery]))
    cuts = cuts_at(inputs, draw(_SHARES))
    order = draw(st.permutations(range(inputs.dimension)))
    focus = tuple(order[: draw(st.integers(1, most))])
    if kind is CellQuery:
        more = cuts_at(inputs, draw(_SHARES))
        return CellQuery(focus[:3], [sorted({cuts[c], more[c]}) for c in focus[:3]], tolerance)
    shape = draw(st.sampled_from(list(_BOUNDS)))
    plain = Formula(shape, tuple(cuts[c] for c in focus)).query(focus, tolerance)
    if kind is Query:
        return plain
    return FragmentQuery(FragmentFormula(shape, cuts), None, plain.tolerance, plain.bounds)
