"""The regions into which the hyperplanes ``w . z = 0``, one for each point z, cut weight space.

A region is a cone of weight vectors that label the points alike. Each of its edges is the normal of
a hyperplane spanned by points. Tilting that hyperplane leaves the points off it as they are, and
gives the points on it any labelling that is separable there: all of them if they are independent,
and otherwise those of the same problem one dimension down. The sum of a cone's edges lies well
inside it, so no linear program and no step size is needed.

Rounding cannot mislead the sum by more than the tolerance: a normal only ever joins labellings that
agree with it on every point further away than that.
"""

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from sqlearn.geometry import point_sets
from sqlearn.geometry.limits import check_memory
from sqlearn.geometry.point_sets import PointSets


@attrs.frozen
class _Flats:
    """Subspaces of one rank, each with the points that lie in it."""

    members: PointSets
    bases: Floats
    """Orthonormal, as [vector, coordinate, flat]; the long axis comes last for speed."""


@attrs.frozen
class _Hyperplanes:
    """Hyperplanes within flats, each spanned by members of its flat."""

    flat: Ints
    spanning: Ints
    normals: Floats
    above: PointSets
    on: PointSets


class Arrangement:
    """Points that span their homogeneous coordinates; within ``tolerance`` counts as on."""

    def __init__(self, points: Floats, tolerance: float) -> None:
        self._count = len(points)
        self._tolerance = tolerance
        self._columns = point_sets.padded_columns(points)
        width = self._columns.shape[1]
        self._singletons = point_sets.pack(np.eye(len(points), width, dtype=np.bool_))

    def regions(self) -> tuple[PointSets, Floats]:
        """Each labelling that leaves out point 0, and a weight vector from inside its region.

        Labellings that are separable only within the tolerance may be listed too, with weights
        that do not realise them.
        """
        everything = np.bitwise_or.reduce(self._singletons, keepdims=True)
        space = _Flats(everything, np.eye(len(self._columns))[:, :, None])
        planes, plane, labellings = self._tilts(space)
        # A labelling and its complement have opposite regions, so half of them are enough.
        flipped = labellings[:, :1] & 1
        labellings ^= flipped * everything
        plane += np.multiply(flipped[:, 0], len(planes.flat), dtype=np.int64, casting="unsafe")
        order, starts = point_sets.runs(labellings)
        first, edge = np.flatnonzero(starts), plane[order]
        edges = np.concatenate([planes.normals, -planes.normals], axis=1)
        sums = [np.add.reduceat(coordinate.take(edge), first) for coordinate in edges]
        return labellings[order[first]], np.stack(sums, axis=1)

    def _labellings(self, flats: _Flats) -> tuple[Ints, PointSets]:
        """How many separable labellings each flat's members have, and those, flat by flat."""
        planes, plane, labellings = self._tilts(flats)
        flat = planes.flat[plane]
        labellings = np.concatenate([labellings, labellings ^ flats.members[flat]])
        flat = np.tile(flat, 2)
        order, starts = point_sets.runs(labellings, flat)
        distinct = order[starts]
        return np.bincount(flat[distinct], minlength=len(flats.members)), labellings[distinct]

    def _tilts(self, flats: _Flats) -> tuple[_Hyperplanes, Ints, PointSets]:
        """The spanned hyperplanes, and each (hyperplane, labelling) that a small tilt gives."""
        planes = self._hyperplanes(flats)
        is_crowded = point_sets.sizes(planes.on) > len(planes.spanning)
        plane, labellings = self._free_tilts(planes, np.flatnonzero(~is_crowded))
        if is_crowded.any():
            more_planes, more = self._crowded_tilts(flats, planes, np.flatnonzero(is_crowded))
            plane, labellings = np.append(plane, more_planes), np.concatenate([labellings, more])
        return planes, plane, labellings

    def _free_tilts(self, planes: _Hyperplanes, chosen: Ints) -> tuple[Ints, PointSets]:
        """Where only its spanning points are on a hyperplane, each can go to either side."""
        check_memory(len(chosen) << len(planes.spanning), self._count)
        labellings = planes.above[chosen][None]
        for point in planes.spanning[:, chosen]:
            labellings = np.concatenate([labellings, labellings | self._singletons[point]])
        return np.tile(chosen, len(labellings)), labellings.reshape(-1, labellings.shape[2])

    def _crowded_tilts(
        self, flats: _Flats, planes: _Hyperplanes, chosen: Ints
    ) -> tuple[Ints, PointSets]:
        """Solve each distinct crowded hyperplane once, however many subsets or flats share it."""
        order, starts = point_sets.runs(planes.on[chosen], planes.flat[chosen])
        chosen = chosen[order[starts]]
        order, starts = point_sets.runs(planes.on[chosen])
        chosen, subflat = chosen[order], np.cumsum(starts) - 1
        distinct = chosen[starts]
        bases = flats.bases[:, :, planes.flat[distinct]]
        bases = _complement(bases, np.einsum("krn,rn->kn", bases, planes.normals[:, distinct]))
        counts, within = self._labellings(_Flats(planes.on[distinct], bases))
        check_memory(int(counts[subflat].sum()), self._count)
        source, row = point_sets.ranges((np.cumsum(counts) - counts)[subflat], counts[subflat])
        return chosen[source], planes.above[chosen[source]] | within[row]

    def _hyperplanes(self, flats: _Flats) -> _Hyperplanes:
        """Grow independent subsets a point at a time, so that those with one prefix share work."""
        owner, member = point_sets.unpack(flats.members)
        flat = np.arange(len(flats.members))
        following, ends = np.searchsorted(owner, flat), np.searchsorted(owner, flat, side="right")
        bases, spanning = flats.bases, np.empty((0, len(flat)), dtype=np.int64)
        while len(bases) > 1:
            choices = np.maximum(ends[flat] - following - (len(bases) - 2), 0)
            parent, position = point_sets.ranges(following, choices)
            bases = bases.take(parent, axis=2)
            offsets = np.einsum("krn,rn->kn", bases, self._columns.take(member[position], axis=1))
            independent = np.einsum("kn,kn->n", offsets, offsets) > self._tolerance**2
            if not independent.all():
                parent, position = parent[independent], position[independent]
                bases, offsets = bases[:, :, independent], offsets[:, independent]
            bases, flat, following = _complement(bases, offsets), flat[parent], position + 1
            spanning = np.concatenate([spanning.take(parent, axis=1), member[position][None]])
        above, below = point_sets.sides(bases[0].T, self._columns, self._tolerance)
        members = flats.members[flat]
        return _Hyperplanes(flat, spanning, bases[0], above & members, members & ~(above | below))


def _complement(bases: Floats, directions: Floats) -> Floats:
    """Drop from each basis a direction given in its coordinates, by a Householder reflection."""
    length = np.sqrt(np.einsum("kn,kn->n", directions, directions))
    mirror = directions.copy()
    mirror[0] += np.copysign(length, directions[0])
    shares = mirror[1:] / (length * np.abs(mirror[0]))
    return np.asarray(bases[1:] - shares[:, None] * np.einsum("krn,kn->rn", bases, mirror))
