"""What an oracle gives back, how it refuses, and what it has cost."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import attrs
import numpy as np

from oracles.arrays import Floats, as_tuple

ROUNDING = 1e-12
"""The tolerance of a closed form or a finite sum."""
MAX_COVARIANCE_ENTRIES = 10_000


class UnanswerableQuery(ValueError):
    """The oracle cannot see a focus or reach a tolerance. The message says what would help."""


def _plain(value: Any) -> Any:
    array = np.asarray(value, dtype=np.float64)
    return array if array.ndim else float(array)


@attrs.frozen(eq=False)
class Answer:
    """Every entry of ``value`` (a float or an array) is within ``tolerance`` of the truth.

    A backend may give a tolerance for each entry. It says how the value varies from run to run
    by ``sampling`` and ``added_variance``; learners read `variance` and `covariance`.
    """

    value: Any = attrs.field(converter=_plain)
    _tolerance: Any = attrs.field(converter=_plain)
    samples: int = 0
    """All the examples looked at, including fragments that showed other coordinates."""
    effective_size: float = attrs.field(default=math.inf, kw_only=True)
    """How many independent examples of this focus were averaged; infinite if exact."""
    sampling: Floats | None = attrs.field(default=None, kw_only=True, repr=False)
    """From the draw of examples: the flattened entries' covariance, or only their variances."""
    added_variance: float | None = attrs.field(default=None, kw_only=True, repr=False)
    """Of noise that is added to each entry independently, as for privacy."""

    @property
    def tolerance(self) -> float:
        plain = isinstance(self._tolerance, float)
        return float(self._tolerance if plain else self._tolerance.max(initial=0))

    @property
    def tolerances(self) -> Floats:
        """Each entry's own, which is less than `tolerance` where its range or variance is."""
        return np.full(np.shape(self.value), self._tolerance)

    @property
    def variance(self) -> Floats:
        """Of each entry. Where nothing is declared, the square of its tolerance bounds it."""
        if self.sampling is None and self.added_variance is None:
            return np.square(self.tolerances)
        drawn = np.zeros(np.size(self.value)) if self.sampling is None else self.sampling
        diagonal = drawn if drawn.ndim == 1 else drawn.diagonal()
        return diagonal.reshape(np.shape(self.value)) + (self.added_variance or 0)

    @property
    def covariance(self) -> Floats:
        """Of the flattened entries. Where only variances are known, a matrix that bounds it."""
        entries = self._few_entries()
        added = (self.added_variance or 0) * np.eye(entries)
        if self.sampling is not None and self.sampling.ndim == 2:
            return self.sampling + added
        # By Cauchy and Schwarz, no correlation makes any combination vary more than this.
        drawn = np.ravel(self.variance) - added.diagonal()
        return entries * np.diag(drawn) + added

    def _few_entries(self) -> int:
        if (entries := int(np.size(self.value))) > MAX_COVARIANCE_ENTRIES:
            raise ValueError(
                f"This answer has {entries:,} entries, and a covariance is made for at most "
                f"{MAX_COVARIANCE_ENTRIES:,}. Use its variance, or ask for fewer entries."
            )
        return entries


@attrs.frozen(eq=False, kw_only=True)
class CellAnswer(Answer):
    """``value[..., label]`` is the probability of each (cell, label).

    The frequencies vary as a multinomial of ``effective_size`` draws, plus ``added_variance``.
    """

    frequencies: Floats
    """The same table as observed, before any correction for noise."""
    correction: Floats | None = None
    """The matrix of P(observed label | true label) that was undone, a row for each true label."""

    @property
    def undone_rate(self) -> float:
        """The flip rate that was corrected for, averaged over the labels."""
        if self.correction is None:
            return 0.0
        classes = len(self.correction)
        return float(self.correction[~np.eye(classes, dtype=bool)].sum() / classes)

    @property
    def noise_variance(self) -> float:
        """What each frequency varies by beyond a multinomial's. With no examples behind it and
        nothing declared, only the tolerance says how far off it is."""
        if self.added_variance is None and math.isinf(self.effective_size):
            return self.tolerance**2
        return self.added_variance or 0.0

    def rate_variance(self, masses: Floats, rates: Floats) -> Floats:
        """Of a label's observed share in cells of these ``masses``, if the truth is ``rates``.

        A learner passes its model's rates, since a thin cell's own would mislead it.
        """
        drawn = rates * (1 - rates) / (masses * self.effective_size)
        others = self.frequencies.shape[-1] - 1
        added = self.noise_variance * ((1 - rates) ** 2 + others * rates**2) / masses**2
        return np.asarray(drawn + added)

    @property
    def variance(self) -> Floats:
        shares, inverse = np.clip(self.frequencies, 0, 1), self.inverse
        each_example = np.maximum(shares @ inverse**2 - (shares @ inverse) ** 2, 0)
        added = self.noise_variance * np.square(inverse).sum(axis=0)
        return np.asarray(each_example / self.effective_size + added)

    @property
    def covariance(self) -> Floats:
        self._few_entries()
        shares, inverse = np.clip(self.frequencies, 0, 1).ravel(), self.inverse
        observed = np.diag(shares / self.effective_size + self.noise_variance)
        observed -= np.outer(shares, shares) / (self.effective_size * max(shares.sum(), 1))
        by_cell = (len(shares), -1, len(inverse))
        half = (observed.reshape(by_cell) @ inverse).reshape(observed.shape)
        return np.asarray(half.T.reshape(by_cell) @ inverse).reshape(observed.shape)

    @property
    def inverse(self) -> Floats:
        """The matrix that turned `frequencies` into `value`."""
        if self.correction is None:
            return np.eye(self.frequencies.shape[-1])
        return np.asarray(np.linalg.inv(self.correction), dtype=np.float64)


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

    def part(self, places: slice) -> "Round[Any]":
        """These answers alone. Their cost is still that of the whole round."""
        rows = self.count_shared_rows
        return Round(self.answers[places], self.samples, rows and (lambda: rows()[places, places]))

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
