"""The uniform box, with closed forms by inclusion and exclusion over its corners."""

import math

import attrs
import numpy as np

from oracles.arrays import Floats, array_field
from oracles.concepts import AxisBox, Concept, Halfspace
from oracles.distributions.cube_series import positive_below
from oracles.distributions.independent import Independent
from oracles.interface import ROUNDING, Answer, Partition
from oracles.interface.inputs.distribution import Conditional, check_dimension
from oracles.interface.inputs.nodes import BLOCK_VALUES

MAX_CLOSED_FORM_DIMENSION = 8  # The formula has a term for each corner.
_SERIES_TOLERANCE = 1e-7  # Numerical integration takes over where the series is rougher.


@attrs.frozen(slots=False)
class Box(Independent):
    """Uniform between the corners ``low`` and ``high``. A side may have no length."""

    low: Floats = array_field("low", ndim=1)
    high: Floats = array_field("high", ndim=1)

    def __attrs_post_init__(self) -> None:
        check_dimension(len(self.low))
        if self.low.shape != self.high.shape or (self.low > self.high).any():
            raise ValueError(
                f"low={self.low} and high={self.high} must have the same length, "
                "with low <= high in every coordinate."
            )

    @property
    def sides(self) -> Floats:
        return self.high - self.low

    @property
    def mean(self) -> Floats:
        return (self.low + self.high) / 2

    @property
    def covariance(self) -> Floats:
        return np.diag(self.sides**2 / 12)

    def from_unit_cube(self, u: Floats) -> Floats:
        return self.low + u * self.sides

    def quantile_edges(self, coordinate: int, cells: int) -> Floats:
        edges = self.low[coordinate] + self.sides[coordinate] * np.arange(1, cells) / cells
        return np.unique(edges[edges > self.low[coordinate]])

    def marginal_weight(self, coordinate: int, values: Floats) -> tuple[Floats, Floats]:
        return uniform_weight(self.low[coordinate], self.high[coordinate], values)

    def label_cells(
        self, concept: Concept, partition: Partition, *, tolerance: float | None = None
    ) -> Answer:
        """A box is cheap in any dimension. So is one halfspace: by a series, or its few slopes."""
        # A subclass may predict otherwise than its corners say.
        if type(concept) is AxisBox and len(concept.low) == self.dimension:
            return self._box_cells(concept, partition)
        if self._has_positive_below or not isinstance(concept, Halfspace) or partition.focus[1:]:
            return super().label_cells(concept, partition, tolerance=tolerance)
        self._check_coordinates(partition.focus)
        weights, thresholds = self._halfspaces(concept.weights, concept.threshold)
        [coordinate], edges = partition.focus, np.append(partition.edges[0], np.inf)
        shares, slopes = self._shares_below(coordinate, edges), concept.weights * self.sides / 2
        if np.count_nonzero(slopes) <= MAX_CLOSED_FORM_DIMENSION:
            below = self._positive_below(weights, thresholds, coordinate, edges)
        else:
            offset = float(concept.weights @ self.mean - concept.threshold)
            below = positive_below(slopes, offset, coordinate, shares)
        if below.tolerance > _SERIES_TOLERANCE:
            return super().label_cells(concept, partition, tolerance=tolerance)
        positive = np.ravel(below.value)
        table = np.diff([shares - positive, positive], axis=1, prepend=0).T
        return Answer(np.maximum(table, 0), 2 * below.tolerance)

    def _box_cells(self, box: AxisBox, partition: Partition) -> Answer:
        """A cell and its part inside the box are both products of intervals."""
        self._check_coordinates(partition.focus)
        edges = dict(zip(partition.focus, partition.edges, strict=True))
        cells = inside = np.ones((1, 1))
        for c in [*edges, *(c for c in range(self.dimension) if c not in edges)]:
            ends = np.r_[-np.inf, edges.get(c, []), np.inf]
            within = np.clip(ends, box.low[c], box.high[c])
            cells = np.outer(cells, np.diff(self._shares_below(c, ends)))
            inside = np.outer(inside, np.diff(self._shares_below(c, within)))
        table = np.stack([np.maximum(cells - inside, 0), inside], axis=-1)
        return Answer(table.reshape(*partition.shape, 2), ROUNDING * self.dimension)

    def _shares_below(self, coordinate: int, edges: Floats) -> Floats:
        offsets, side = edges - self.low[coordinate], self.sides[coordinate]
        return np.asarray(np.clip(offsets / side, 0, 1) if side else offsets > 0, dtype=np.float64)

    @property
    def _has_positive_below(self) -> bool:
        return self.dimension <= MAX_CLOSED_FORM_DIMENSION

    def _positive_below(
        self, weights: Floats, thresholds: Floats, coordinate: int, edges: Floats
    ) -> Answer:
        parts = self._shares_below(coordinate, edges)
        # Below an edge lies a smaller box.
        slopes = np.repeat((weights * self.sides)[:, None], len(edges), axis=1)
        slopes[:, :, coordinate] *= parts
        share = _share_above(slopes, (thresholds - weights @ self.low)[:, None])
        return Answer(share.value * parts, share.tolerance.max())

    def _positive_given(
        self, weights: Floats, thresholds: Floats, coordinate: int, values: Floats
    ) -> Conditional:
        if not self._has_positive_below:
            return super()._positive_given(weights, thresholds, coordinate, values)
        others, needed = self._rest_must_exceed(weights, thresholds, coordinate, values)
        slopes = np.repeat((others * self.sides)[:, None], len(values), axis=1)
        return _share_above(slopes, needed - (others @ self.low)[:, None])


def uniform_weight(low: float, high: float, values: Floats) -> tuple[Floats, Floats]:
    """Point mass and density of a uniform interval, which may be a single point."""
    inside = ((low <= values) & (values <= high)).astype(np.float64)
    return (inside, 0 * inside) if low == high else (0 * inside, inside / (high - low))


def _share_above(slopes: Floats, levels: Floats) -> Conditional:
    """Pr(slopes @ u > level) for u uniform in the unit cube, along the last axis of ``slopes``.

    The formula divides by every slope. One so small that rounding would cost more than ignoring
    it is replaced by its mean, and either cost goes into the tolerance.
    """
    shape, dimension = slopes.shape[:-1], slopes.shape[-1]
    offsets = (slopes.sum(axis=-1) / 2 - levels).ravel()  # The margin at the centre.
    sizes = np.sort(np.abs(slopes).reshape(-1, dimension), axis=1)[:, ::-1].T
    constant = sizes[0] == 0
    scale = np.where(constant, 1, sizes[0])
    sizes = sizes / scale
    kept_sums, counts = np.cumsum(sizes, axis=0), np.arange(1, dimension + 1)[:, None]
    volumes = np.maximum(np.cumprod(sizes * counts, axis=0), 1e-200)
    errors = 2e-16 * counts * kept_sums**counts / volumes + (kept_sums[-1] - kept_sums) / 2
    kept = errors.argmin(axis=0) + 1

    tails = np.zeros(len(offsets))
    for count in np.unique(kept[~constant]):
        chosen = np.flatnonzero((kept == count) & ~constant)
        for rows in np.array_split(chosen, math.ceil(len(chosen) * 2**count / BLOCK_VALUES)):
            # By symmetry, only the smaller tail is needed; it has the smaller terms.
            reach = kept_sums[count - 1, rows] / 2
            depth = reach - np.minimum(np.abs(offsets[rows]), reach * scale[rows]) / scale[rows]
            tails[rows] = _corner_sum(sizes[:count, rows], depth) / volumes[count - 1, rows]
    shares = np.clip(np.where(offsets > 0, 1 - tails, tails), 0, 1)
    return Conditional(shares.reshape(shape), (errors.min(axis=0) + ROUNDING).reshape(shape))


def _corner_sum(sizes: Floats, depth: Floats) -> Floats:
    corners, signs = depth[None], np.ones(1)
    for size in sizes:
        corners, signs = np.vstack([corners, corners - size]), np.append(signs, -signs)
    corners = np.maximum(corners, 0)
    powers = corners.copy()
    for _ in sizes[1:]:  # Several times faster than a general power.
        powers *= corners
    return signs @ powers
