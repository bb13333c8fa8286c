"""What an oracle tells a learner about itself."""

import abc
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import ClassVar, TypeAlias

import attrs
import numpy as np

from oracles.arrays import Floats, as_tuple, flip_rate
from oracles.interface.partition import as_focus, edges_key


@attrs.frozen
class View:
    """A source that shows these coordinates together; published counts also fix the edges."""

    focus: tuple[int, ...] = attrs.field(converter=as_focus)
    edges: tuple[Floats, ...] | None = attrs.field(default=None, eq=edges_key)
    source: str = ""
    """The site or study that published the counts, if it is named."""


class Views(abc.ABC):
    """All the sources of an oracle. A backend with very many need not list them to be asked."""

    @abc.abstractmethod
    def __iter__(self) -> Iterator[View]: ...

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int) -> View:
        # Only a negative index needs the length, which may be too large for `len`.
        for view in itertools.islice(self, index if index >= 0 else range(len(self))[index], None):
            return view
        raise IndexError(f"There is no view {index}.")

    def shows(self, focus: Iterable[int]) -> bool:
        wanted = set(focus)
        return any(wanted.issubset(view.focus) for view in self)

    def edges(self, coordinate: int) -> Floats | None:
        return None


@attrs.frozen
class ListedViews(Views):
    views: tuple[View, ...] = attrs.field(converter=as_tuple)

    def __iter__(self) -> Iterator[View]:
        return iter(self.views)

    def edges(self, coordinate: int) -> Floats | None:
        published = [
            view.edges[view.focus.index(coordinate)]
            for view in self.views
            if view.edges is not None and coordinate in view.focus
        ]
        return functools.reduce(np.intersect1d, published) if published else None


@attrs.frozen
class Clean:
    """Answers are about true labels: there is no noise, or known noise has been undone."""

    bound: ClassVar[float] = 0.0


def _bound(value: float) -> float:
    return flip_rate(value, "bound")


@attrs.frozen
class UniformUpTo:
    """Answers are about observed labels, each flipped at one unknown rate up to ``bound``."""

    bound: float = attrs.field(converter=_bound)


@attrs.frozen
class Unmodelled:
    """Answers are about observed examples, and nothing is promised about their noise."""

    bound: ClassVar[None] = None


Noise: TypeAlias = Clean | UniformUpTo | Unmodelled
"""Each has a ``bound``: the highest flip rate left in the answers, or None if none is promised."""
