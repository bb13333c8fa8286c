"""The uniform distribution on a convex polytope."""

import math

import attrs
import numpy as np

from oracles.arrays import Floats, array_field
from oracles.interface.inputs.distribution import Distribution, check_dimension

MAX_TRIANGULATED_DIMENSION = 7  # The number of simplices grows like a factorial.
MAX_FACETS = 2_000_000  # The most that so many vertices could have.


@attrs.frozen(slots=False)
class Polytope(Distribution):
    """Uniform on the convex hull of ``vertices``, which may span fewer dimensions than it has."""

    vertices: Floats = array_field("vertices", ndim=2)
    simplices: Floats = attrs.field(init=False, eq=False, repr=False)
    """The corners of each simplex of a triangulation."""
    shares: Floats = attrs.field(init=False, eq=False, repr=False)
    """Each simplex's part of the volume."""

    def __attrs_post_init__(self) -> None:
        check_dimension(self.vertices.shape[1])
        if len(np.unique(self.vertices, axis=0)) < 2:
            raise ValueError("A polytope needs two distinct vertices; for a point, use Atoms.")
        centred = self.vertices - self.vertices.mean(axis=0)
        extent = np.ptp(centred, axis=0)
        basis, singular, _ = np.linalg.svd(
            centred / np.where(extent > 0, extent, 1), full_matrices=False
        )
        local = basis[:, singular > 1e-10 * singular[0]]
        corners = _triangulate(local)
        volumes = np.abs(np.linalg.det(local[corners[:, 1:]] - local[corners[:, :1]]))
        object.__setattr__(self, "simplices", self.vertices[corners])
        object.__setattr__(self, "shares", volumes / volumes.sum())

    @property
    def mean(self) -> Floats:
        return np.asarray(self.shares @ self.simplices.mean(axis=1))

    @property
    def covariance(self) -> Floats:
        corners, count = self.simplices - self.mean, self.simplices.shape[1]
        rows = np.concatenate([corners, corners.sum(axis=1, keepdims=True)], axis=1)
        return np.asarray(np.einsum("s,sci,scj->ij", self.shares, rows, rows) / count / (count + 1))

    @property
    def unit_dimension(self) -> int:
        return int(self.simplices.shape[1])

    def from_unit_cube(self, u: Floats) -> Floats:
        chosen = np.searchsorted(np.cumsum(self.shares[:-1]), u[:, 0], side="right")
        points = self.simplices[chosen, 0]
        # A simplex is a cone over the face before it, with height distributed as a power.
        for corner in range(1, self.unit_dimension):
            apex = self.simplices[chosen, corner]
            points = apex + u[:, corner, None] ** (1 / corner) * (points - apex)
        return np.asarray(points)


def _triangulate(points: Floats) -> np.ndarray:
    from scipy.spatial import ConvexHull

    count, rank = points.shape
    if count == rank + 1:
        return np.arange(count)[None]
    if rank == 1:
        return np.array([[points.argmin(), points.argmax()]])
    if rank > MAX_TRIANGULATED_DIMENSION:
        raise ValueError(
            f"These vertices span {rank} dimensions, and the limit for any polytope but a simplex "
            f"is {MAX_TRIANGULATED_DIMENSION}. Use a Box, or an Empirical table of its points."
        )
    # McMullen's upper bound theorem, to within a factor of 2.
    if 2 * math.comb(count - (rank + 1) // 2, rank // 2) > MAX_FACETS:
        raise ValueError(
            f"{count:,} vertices in {rank} dimensions could give more than the limit of "
            f"{MAX_FACETS:,} facets. Use fewer, or an Empirical table of the polytope's points."
        )
    # Cones from one vertex over the facets that it is not on.
    facets = ConvexHull(points, qhull_options="QJ").simplices
    apex = facets[0, 0]
    return np.asarray(np.insert(facets[(facets != apex).all(axis=1)], 0, apex, axis=1))
