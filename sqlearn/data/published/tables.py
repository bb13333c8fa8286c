"""Tables of counts as a paper prints them: by feature name, with its own bands and levels."""

from collections.abc import Sequence
from typing import Literal

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, as_tuple, by_value
from oracles.backends import CountTable
from sqlearn.data.features import Feature
from sqlearn.data.names import as_number, listed, match_columns, name_key
from sqlearn.data.reference import Reference

TOTALS_ROUNDING = 0.02  # Counts rebuilt from whole percentages are off by about this much.
COINCIDENCE = 0.05


@attrs.frozen
class Axis:
    feature: str
    edges: tuple[float, ...] = attrs.field(default=(), converter=as_tuple)
    """Every end of the bands [low, high), ascending. The outer two may be infinite."""
    levels: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)

    @classmethod
    def of(cls, feature: Feature, edges: Floats) -> "Axis":
        """A category's levels, or the bands that these inner edges make."""
        if feature.levels:
            return cls(feature.name, levels=feature.levels)
        return cls(feature.name, edges=[-np.inf, *edges.tolist(), np.inf])

    def __len__(self) -> int:
        return len(self.levels) or max(len(self.edges) - 1, 0)


def _floats(counts: ArrayLike) -> Floats:
    return np.array(counts, dtype=np.float64)


@attrs.frozen
class PublishedTable:
    axes: tuple[Axis, ...] = attrs.field(converter=as_tuple)
    counts: Floats = attrs.field(converter=_floats, eq=by_value, hash=False)
    """Negatives and positives, on the last axis."""
    unknown: tuple[float, float] = (0, 0)
    """The negatives and positives whose value was unknown, and so are in no cell."""
    source: str = ""
    """The site or study, if it is named."""
    added_variance: float = 0.0
    """Of the noise that was added to each count for privacy."""
    efficiency: float = 1.0
    """Figures that were rounded or summarised are as precise as this share of the rows, counted."""
    origin: Literal["counts", "odds ratios", "trend"] = "counts"
    """A trend is all that a mean, quartiles or an odds ratio per unit give of the bands."""

    @property
    def is_counted(self) -> bool:
        return self.origin == "counts" and self.efficiency == 1

    @property
    def name(self) -> str:
        title = " by ".join(repr(axis.feature) for axis in self.axes)
        return f"{title} from {self.source!r}" if self.source else title

    @property
    def has_rows(self) -> bool:
        """More than its noise alone would often add up to."""
        return bool(self.counts.sum() > 3 * np.sqrt(self.added_variance * self.counts.size))

    @property
    def totals(self) -> Floats:
        """The negatives and positives, with the unknown ones."""
        return np.asarray(self.counts.reshape(-1, 2).sum(axis=0) + self.unknown)


def code_table(table: PublishedTable, reference: Reference) -> CountTable:
    """The same counts, on the reference's coordinates and level codes."""
    names = [feature.name for feature in reference.features]
    focus = match_columns([axis.feature for axis in table.axes], names)
    occupied = np.nonzero(table.counts.sum(axis=-1))
    axes = zip(table.axes, occupied, focus, strict=True)
    edges, cells = zip(
        *(_code_axis(axis, used, reference, i) for axis, used, i in axes), strict=True
    )
    counts = np.zeros((*(len(row) + 1 for row in edges), 2))
    np.add.at(counts, np.ix_(*cells), table.counts)
    order = np.argsort(focus).tolist()
    counts = counts.transpose(*order, -1)
    edges = tuple(edges[i] for i in order)
    noise = table.added_variance * max(table.counts.size / counts.size, 1)  # Levels may be merged.
    return CountTable(
        sorted(focus),
        edges,
        counts * table.efficiency,
        source=table.source,
        added_variance=noise,
        trend_only=table.origin == "trend",
    )


def _code_axis(
    axis: Axis, occupied: Ints, reference: Reference, coordinate: int
) -> tuple[Floats, Ints]:
    """The inner edges, and the cell that each band or level of the axis becomes."""
    feature = reference.features[coordinate]
    if feature.levels and axis.levels:
        return feature.level_edges, feature.code(axis.levels).astype(np.int64)
    if feature.levels:
        return feature.level_edges, _bands_as_levels(axis, occupied, feature)
    if axis.levels:
        raise ValueError(
            f"The counts give {feature.name!r} by level, but elsewhere it is a number. "
            "Give all of its counts by level, or all in bands."
        )
    # An outer end matters only if the reference goes beyond it: then that cell is truly empty.
    column = reference.inputs.nodes().points[:, coordinate]
    cut_below, cut_above = column.min() < axis.edges[0], column.max() > axis.edges[-1]
    edges = axis.edges[0 if cut_below else 1 : None if cut_above else -1]
    return np.array(edges), np.arange(len(axis)) + cut_below


def _bands_as_levels(axis: Axis, occupied: Ints, feature: Feature) -> Ints:
    """Numeric codes that were counted as numbers: each band with rows must hold just one."""
    values = np.array([as_number(level) for level in feature.levels], dtype=np.float64)
    edges = np.array(axis.edges)[:, None]
    holds = (edges[:-1] <= values) & (values < edges[1:])
    if np.isnan(values).any() or (holds.sum(axis=1)[occupied] != 1).any():
        raise ValueError(
            f"{feature.name!r} is a category with the levels {listed(feature.levels)}, but its "
            "counts are in bands that do not hold one each. Give them by level, in a level column."
        )
    return np.asarray(holds.argmax(axis=1))


def same_subjects(tables: Sequence[PublishedTable]) -> list[list[int]]:
    """Groups of tables whose totals agree more closely than separate samples would.

    Two sources that publish the same table count different subjects, whatever their totals.
    """
    from scipy.special import chdtr

    totals = np.maximum([table.totals for table in tables], 0)  # Noise can make one negative.
    keys = [frozenset(name_key(axis.feature) for axis in table.axes) for table in tables]
    published: dict[str, set[frozenset[str]]] = {}
    for table, key in zip(tables, keys, strict=True):
        published.setdefault(table.source, set()).add(key)

    def may_share(first: int, second: int) -> bool:
        one, other = tables[first].source, tables[second].source
        if one == other:
            return keys[first] != keys[second]
        return published[one].isdisjoint(published[other])

    groups: list[list[int]] = []
    for index, total in enumerate(totals):
        for group in groups:
            close = np.abs(totals[group[0]] - total) <= np.maximum(1, TOTALS_ROUNDING * total)
            if close.all() and all(may_share(other, index) for other in group):
                group.append(index)
                break
        else:
            groups.append([index])

    def coincide(group: list[int]) -> bool:
        sizes, positives = totals[group].sum(axis=1), totals[group, 1]
        rate = positives.sum() / (sizes.sum() or 1)
        if np.ptp(totals[group], axis=0).max() <= 1 or rate in (0, 1):
            return True
        scatter = ((positives - rate * sizes) ** 2 / (sizes * rate * (1 - rate))).sum()
        return bool(chdtr(len(group) - 1, scatter) < COINCIDENCE)

    return [group for group in groups if len(group) > 1 and coincide(group)]


def rows_in_common(tables: Sequence[PublishedTable], groups: list[list[int]]) -> Floats:
    """Within a group, each table's unknown values are taken to fall on random subjects."""
    sizes = np.array([table.counts.sum() for table in tables])
    shared = np.zeros((len(tables), len(tables)))
    for group in groups:
        subjects = max(tables[index].totals.sum() for index in group)
        shared[np.ix_(group, group)] = np.outer(sizes[group], sizes[group]) / subjects
    np.fill_diagonal(shared, sizes)
    return shared
