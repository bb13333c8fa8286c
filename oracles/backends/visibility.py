"""Simulated fragments, each showing a uniformly drawn set of coordinates."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import attrs
import numpy as np

from oracles.arrays import Floats, whole_number
from oracles.distributions import Distribution
from oracles.interface import Focus, View, Views


@attrs.frozen
class Subsets(Views):
    """Every view of ``visible`` coordinates, listed on demand since there may be very many."""

    dimension: int
    visible: int

    def __iter__(self) -> Iterator[View]:
        return map(View, itertools.combinations(range(self.dimension), self.visible))

    def __len__(self) -> int:
        return math.comb(self.dimension, self.visible)

    def shows(self, focus: Iterable[int]) -> bool:
        wanted = set(focus)
        return len(wanted) <= self.visible and all(0 <= c < self.dimension for c in wanted)

    def chance(self, size: int) -> float:
        """That a fragment shows a given set of this many coordinates."""
        return math.perm(self.visible, size) / math.perm(self.dimension, size)

    def chances(self, foci: Sequence[Focus]) -> Floats:
        """That a fragment shows both of two foci."""
        if len(foci) == 1:  # As for most queries, and so for each of a round's.
            return np.array([[self.chance(len(foci[0]))]])
        members = np.zeros((len(foci), self.dimension))
        for row, focus in zip(members, foci, strict=True):
            row[list(focus)] = 1
        sizes = members.sum(axis=1)
        unions = (sizes[:, None] + sizes - members @ members.T).astype(int)
        return np.asarray(np.take([self.chance(size) for size in range(unions.max() + 1)], unions))

    def most_shown(self, foci: Iterable[Focus]) -> int:
        """A limit on how many of these sets one fragment can show. Repeats count each time."""
        by_size: dict[int, list[int]] = {}
        for focus, repeats in Counter(map(frozenset, foci)).most_common():
            by_size.setdefault(len(focus), []).append(repeats)
        return sum(sum(each[: math.comb(self.visible, size)]) for size, each in by_size.items())


def subsets(inputs: Distribution, visible: int | None) -> Subsets:
    shown = inputs.dimension if visible is None else visible
    return Subsets(inputs.dimension, whole_number(shown, "visible", most=inputs.dimension))
