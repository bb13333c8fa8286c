"""What a trial of a learner saves for the report's boundary plot and loss histogram."""

import functools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from attrs.validators import deep_iterable, ge, in_, le, max_len, min_len, optional

from oracles import Concept, Halfspace, TableOracle, World
from oracles.arrays import Floats, Ints
from oracles.backends.arguments import as_inputs
from sqlearn.experiments.rows import Row
from sqlearn.experiments.trial import Failure, attempt
from sqlearn.experiments.worlds import Split
from sqlearn.losses.histogram import histogram_loss

MAX_RECORDED = 16
"""Only the first trial is recorded, of this many grid points and as many cases at each."""
MAX_LOSS_DIMENSION = 50
LARGEST = 1e100
"""Matplotlib's arithmetic overflows on numbers much beyond it."""
PIXELS = 160
_SHOWN_POINTS = 300
_LOSS_ROWS = 10_000
_LOSS_TOLERANCE = 0.051  # Twenty bins.

_DRAWABLE: Any = deep_iterable([ge(-LARGEST), le(LARGEST)])
_HISTOGRAM: Any = [_DRAWABLE, min_len(2)]


@attrs.frozen
class Region:
    """Where a concept says 1."""

    line: tuple[float, float, float] | None = attrs.field(validator=optional(_DRAWABLE))
    """A halfspace's weights and threshold."""
    changes: tuple[int, ...] = attrs.field(validator=deep_iterable(in_(range(PIXELS**2))))
    """For any other concept, the pixels whose label differs from the one before."""

    def levels(self, pixels: Floats) -> Floats:
        """A square array that is positive inside the region."""
        if self.line is not None:
            return Halfspace(np.array(self.line[:2]), self.line[2]).margin(pixels)
        flips = np.bincount(np.array(self.changes, dtype=np.int64), minlength=PIXELS**2)
        return np.reshape(flips.cumsum() % 2 - 0.5, (PIXELS, PIXELS))


@attrs.frozen
class Plane:
    """A two-dimensional world. A real table has no target."""

    x: tuple[float, ...] = attrs.field(validator=[_DRAWABLE, min_len(1), max_len(_SHOWN_POINTS)])
    y: tuple[float, ...] = attrs.field(validator=_DRAWABLE)
    labels: tuple[int, ...] = attrs.field(validator=deep_iterable(in_((0, 1))))
    target: Region | None = None

    def __attrs_post_init__(self) -> None:
        if not len(self.x) == len(self.y) == len(self.labels):
            raise ValueError("Each point needs two coordinates and a label.")

    def pixels(self) -> Floats:
        """A square grid of points that covers the plot."""
        return np.stack(np.meshgrid(_across(self.x), _across(self.y)), axis=-1)


@attrs.frozen
class Boundary:
    world: Plane
    hypothesis: Region


@attrs.frozen
class Losses:
    """`HistogramLoss.histogram`, on true labels, for the hypothesis and a halfspace target."""

    hypothesis: tuple[float, ...] = attrs.field(validator=_HISTOGRAM)
    target: tuple[float, ...] | None = attrs.field(validator=optional(_HISTOGRAM))


SNAPSHOTS: dict[str, type] = {"_boundary": Boundary, "_losses": Losses}


def is_recorded(place: tuple[int, ...]) -> bool:
    point, case, repeat = place
    return repeat == 0 and max(point, case) < MAX_RECORDED


def snapshots(world: World | Split, hypothesis: Concept) -> Row:
    """Columns drawn with a generator and an oracle of their own, so the trial's stay untouched."""
    columns: Row = {}
    for column, record in (("_boundary", _boundary), ("_losses", _losses)):
        with np.errstate(all="ignore"):
            snapshot = attempt(functools.partial(record, world, hypothesis))
        # A user's concept may refuse these points, which must cost a picture and not a trial.
        if isinstance(snapshot, Failure):
            columns["_undrawn"] = str(snapshot)
        elif snapshot is not None:
            columns[column] = attrs.asdict(snapshot)
    return columns


def _boundary(world: World | Split, hypothesis: Concept) -> Boundary | None:
    if _dimension(world) != 2:
        return None
    points, labels = _examples(world, _SHOWN_POINTS)
    x, y = map(tuple, points.T.tolist())
    plane = Plane(x, y, tuple(labels.tolist()))
    if isinstance(world, World):
        plane = attrs.evolve(plane, target=_region(world.target, plane))
    return Boundary(plane, _region(hypothesis, plane))


def _region(concept: Concept, plane: Plane) -> Region:
    if isinstance(concept, Halfspace):
        first, second = concept.weights.tolist()
        return Region((first, second, concept.threshold), ())
    labels = np.asarray(concept.predict(plane.pixels().reshape(-1, 2)), dtype=np.int64)
    return Region(None, tuple(np.flatnonzero(np.diff(labels, prepend=0)).tolist()))


def _across(values: Sequence[float]) -> Floats:
    low, high = min(values), max(values)
    margin = max(0.05 * (high - low), 1e-9 * abs(high)) or 1.0
    return np.linspace(low - margin, high + margin, PIXELS)


def _losses(world: World | Split, hypothesis: Concept) -> Losses | None:
    if not isinstance(hypothesis, Halfspace) or _dimension(world) > MAX_LOSS_DIMENSION:
        return None
    x, y = _examples(world, _LOSS_ROWS)
    inputs = as_inputs(x if isinstance(world, World) else world.reference)

    def histogram(halfspace: Halfspace) -> tuple[float, ...]:
        # On a table the cost is the same for any inputs; integrating some takes seconds.
        oracle = TableOracle(x, y, reference=inputs, rng=0)
        loss = histogram_loss(oracle, halfspace, tolerance=_LOSS_TOLERANCE)
        return tuple(loss.histogram.round(6).tolist())

    target = world.target if isinstance(world, World) else None
    return Losses(
        histogram(hypothesis), histogram(target) if isinstance(target, Halfspace) else None
    )


def _dimension(world: World | Split) -> int:
    return world.inputs.dimension if isinstance(world, World) else world.x.shape[1]


def _examples(world: World | Split, size: int) -> tuple[Floats, Ints]:
    if isinstance(world, World):
        return world.sample(size, rng=0)
    rows = np.arange(size) % len(world.test_y)
    return world.test_x[rows], world.test_y[rows]
