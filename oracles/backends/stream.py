"""Answers from real rows, which need not fit in memory."""

from collections.abc import Iterable, Sequence

from numpy.typing import ArrayLike

from oracles.arrays import Floats
from oracles.backends.arguments import as_inputs, declared_noise
from oracles.backends.batches import Rows
from oracles.backends.sampling import SamplingOracle
from oracles.distributions import Distribution
from oracles.interface import DEFAULT_DELTA, Bound, Focus, Request, View
from oracles.noise import Correction


class StreamOracle(SamplingOracle):
    """Any real `Rows`, such as files, that show the sets of coordinates ``views``.

    A pass reads every row, so the first round spends them all. Later rounds may ask for
    one-coordinate cells, and for the families of the first. A subclass may divide the rows.
    """

    def __init__(
        self,
        rows: Rows,
        views: Iterable[View],
        *,
        reference: Distribution | ArrayLike,
        bound: Bound | None = None,
        delta: float = DEFAULT_DELTA,
    ) -> None:
        self._rows = rows
        super().__init__(
            as_inputs(reference),
            views=views,
            noise=declared_noise(bound, rows.classes),
            correction=Correction.none(rows.classes),
            budget=rows.size,
            delta=delta,
        )

    def _chances(self, foci: Sequence[Focus]) -> Floats:
        return self._rows.overlap(foci) / self._rows.size

    def _take(self, size: int, request: Request) -> Rows:
        return self._rows
