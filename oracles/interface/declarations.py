"""What an oracle tells a learner about itself."""

import abc
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, TypeAlias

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
    trend_only: bool = False
    """Whether the counts were rebuilt from means or the like. Then each label's total and mean
    are evidence, and the finer detail of the cells is not."""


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

    @functools.cached_property
    def _showing(self) -> dict[int, list[View]]:
        """By coordinate, so that asking about each of many does not scan all the views."""
        showing: dict[int, list[View]] = {}
        for view in self.views:
            for coordinate in view.focus:
                showing.setdefault(coordinate, []).append(view)
        return showing

    def shows(self, focus: Iterable[int]) -> bool:
        wanted = set(focus)
        candidates = self._showing.get(min(wanted), ()) if wanted else self.views
        return any(wanted.issubset(view.focus) for view in candidates)

    def edges(self, coordinate: int) -> Floats | None:
        published = [
            view.edges[view.focus.index(coordinate)]
            for view in self._showing.get(coordinate, ())
            if view.edges is not None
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


def flip_rate_pair(value: Any, name: str) -> tuple[float, float]:
    """The flip rates of true negatives and of true positives. One number stands for both."""
    if np.ndim(value) == 0:
        return (flip_rate(value, name),) * 2
    try:
        of_negatives, of_positives = map(float, value)
    except (TypeError, ValueError):
        of_negatives = of_positives = np.nan
    if not (of_negatives >= 0 and of_positives >= 0 and of_negatives + of_positives < 1):
        raise ValueError(
            f"{name}={value!r} must be one flip rate, or two: those of true negatives and of true "
            "positives, that is 1 - specificity and 1 - sensitivity. Neither may be negative, and "
            "they must add up to less than 1, where labels carry no information."
        )
    return of_negatives, of_positives


def _bounds(value: float | tuple[float, float]) -> tuple[float, float]:
    return flip_rate_pair(value, "bound")


@attrs.frozen
class ClassFlipsUpTo:
    """Answers are about observed labels of two classes, each flipped at its own unknown rate.

    ``bounds`` limit the rates of true negatives and of true positives; one number limits both.
    """

    bounds: tuple[float, float] = attrs.field(converter=_bounds)
    bound: ClassVar[None] = None


@attrs.frozen
class Unmodelled:
    """Answers are about observed examples, and nothing is promised about their noise."""

    bound: ClassVar[None] = None


Noise: TypeAlias = Clean | UniformUpTo | ClassFlipsUpTo | Unmodelled
"""Each has a ``bound``: the highest rate of uniform flips left in the answers. It is None unless
the noise is promised to be uniform, so a proof that needs uniform flips cannot be misapplied."""

Bound: TypeAlias = float | tuple[float, float]
"""A backend's ``bound=``. A number declares `UniformUpTo`, and a pair `ClassFlipsUpTo`."""
