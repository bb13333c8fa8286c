"""What an oracle gives back, and what it has cost."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import attrs
import numpy as np

from oracles.arrays import Floats, as_tuple

ROUNDING = 1e-12
"""The tolerance of a closed form or a finite sum."""


def _plain(value: Any) -> Any:
    return float(value) if np.ndim(value) == 0 else np.asarray(value, dtype=np.float64)


@attrs.frozen(eq=False)
class Answer:
    """Every entry of ``value`` (a float or an array) is within ``tolerance`` of the truth."""

    value: Any = attrs.field(converter=_plain)
    tolerance: float = attrs.field(converter=float)
    samples: int = 0
    """All the examples looked at, including fragments that showed other coordinates."""
    effective_size: float = attrs.field(default=math.inf, kw_only=True)
    """How many independent examples of this focus the value is worth; infinite if exact."""


@attrs.frozen(eq=False, kw_only=True)
class CellAnswer(Answer):
    """``value[..., label]`` is the probability of each (cell, label)."""

    frequencies: Floats
    """The same table as observed, before any correction for noise."""
    correction: Floats | None = None
    """The matrix of P(observed label | true label) that was undone, a row for each true label."""

    @property
    def undone_rate(self) -> float:
        """The flip rate that was corrected for, averaged over the two labels."""
        return 0.0 if self.correction is None else float(np.fliplr(self.correction).trace() / 2)


def weighted_sum(answers: Iterable[Answer], weights: Iterable[float]) -> Answer:
    """A combination of answers, within the same combination of their tolerances."""
    parts = list(zip(answers, weights, strict=True))
    spread = sum(abs(weight) / answer.effective_size for answer, weight in parts)
    return Answer(
        sum(weight * answer.value for answer, weight in parts),
        sum(abs(weight) * answer.tolerance for answer, weight in parts),
        sum(answer.samples for answer, _ in parts),
        effective_size=1 / spread if spread else math.inf,
    )


Answer_co = TypeVar("Answer_co", bound=Answer, covariant=True)


@attrs.frozen(eq=False)
class Round(Generic[Answer_co]):
    """The answers of one `Oracle.ask`, in order, and how they depend on each other."""

    answers: tuple[Answer_co, ...] = attrs.field(converter=as_tuple)
    samples: int = 0
    """Examples newly spent."""
    count_shared_rows: Callable[[], Floats] | None = attrs.field(default=None, repr=False)
    """None where the overlap of the answers' rows is unknown."""

    def __iter__(self) -> Iterator[Answer_co]:
        return iter(self.answers)

    def __len__(self) -> int:
        return len(self.answers)

    def __getitem__(self, index: int) -> Answer_co:
        return self.answers[index]

    @property
    def overlap_known(self) -> bool:
        return self.count_shared_rows is not None

    @property
    def shared_rows(self) -> Floats:
        """Rows behind both of two answers; the most possible, unless `overlap_known`."""
        if self.count_shared_rows is not None:
            return self.count_shared_rows()
        sizes = np.nan_to_num([answer.effective_size for answer in self], posinf=0)
        return np.asarray(np.minimum.outer(sizes, sizes), dtype=np.float64)

    @property
    def correlation_bound(self) -> Floats:
        """Two answers' covariance is at most this times their standard deviations."""
        shared = self.shared_rows
        root = np.sqrt(np.diag(shared))
        scale = np.outer(root, root)
        bound: Floats = np.divide(shared, scale, out=np.zeros(shared.shape), where=scale > 0)
        return bound


@attrs.frozen
class Ledger:
    """What an oracle has answered so far. Refused rounds are not in it."""

    queries: int = 0
    rounds: int = 0
    samples: int = 0
    values: int = 0
    """Scalar queries: a vector-valued or cell query counts once for each entry."""
    smallest_tolerance: float = math.inf
    """The smallest asked for; where the best available was asked for, the one given."""
