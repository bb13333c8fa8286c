"""Integration over independent sets of Sobol points, with an estimate of its error."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from oracles.arrays import Seed
from oracles.interface.answers import ROUNDING, Answer
from oracles.interface.inputs.nodes import Moments, Nodes

DEFAULT_NODES = 2**16
MAX_NODES = 2**22
MAX_NODE_VALUES = 2**25
INTEGRATION_DELTA = 1e-6
_FIRST_NODES = 2**14
_REPLICATES = 16
_CACHED_VALUES = MAX_NODE_VALUES * 5 // 4
_CACHED_SETS = 32


class Source(Protocol):
    @property
    def dimension(self) -> int: ...

    def nodes(self, size: int, *, rng: Seed) -> Nodes: ...


_recent: dict[tuple[int, int], tuple[Source, list[Nodes]]] = {}
"""Making nodes costs more than using them. Holding each source keeps its id from being reused."""


def integrate(
    source: Source, tally: Callable[[Nodes], Moments], tolerance: float | None, delta: float
) -> Answer:
    """Add points until the tolerance is reached, or no more are affordable."""
    most = min(MAX_NODES, 2 ** int(math.log2(MAX_NODE_VALUES / source.dimension)))
    size = min(DEFAULT_NODES if tolerance is None else _FIRST_NODES, most)
    while True:
        answer = _combine([tally(nodes) for nodes in _replicates(source, size)], size, delta)
        if tolerance is None or answer.tolerance <= tolerance or size == most:
            return answer
        # The error falls no faster than 1 / size, so smaller sets are not worth trying.
        doublings = math.ceil(math.log2(answer.tolerance) - math.log2(tolerance) + 0.5)
        size = min(size << doublings, most)


def _replicates(source: Source, size: int) -> list[Nodes]:
    key = id(source), size
    entry = _recent.pop(key, None)
    if entry is None:
        room = _CACHED_VALUES - size * source.dimension
        for oldest in list(_recent):
            held = sum(n * each.dimension for (_, n), (each, _) in list(_recent.items()))
            if held > room or len(_recent) >= _CACHED_SETS:
                _recent.pop(oldest, None)
        seeds = range(1, _REPLICATES + 1)
        entry = source, [source.nodes(size // _REPLICATES, rng=seed) for seed in seeds]
        for nodes in entry[1]:  # A user's function must not change them for the next one.
            nodes.points.flags.writeable = False
    _recent[key] = entry
    return entry[1]


def _combine(replicates: list[Moments], size: int, delta: float) -> Answer:
    """Student's interval, plus room for an event so rare that every replicate missed it."""
    from scipy.special import stdtrit

    means = np.array([replicate.mean for replicate in replicates])
    squared_error = means.var(axis=0, ddof=1) / len(means)
    each = delta / (2 * squared_error.size)
    spread = -stdtrit(len(means) - 1, each / 2) * math.sqrt(squared_error.max())
    unseen = max(replicate.width for replicate in replicates) * math.log(1 / each) / size
    variance = float(np.mean([replicate.variance.sum() for replicate in replicates]))
    worth = variance / squared_error.sum() if squared_error.any() else math.inf
    return Answer(means.mean(axis=0), spread + unseen + ROUNDING, effective_size=max(worth, size))
