"""Tables of counts as a paper prints them: by feature name, with its own bands and levels."""

import attrs
import numpy as np

from oracles.arrays import Floats, by_value


@attrs.frozen
class Axis:
    feature: str
    edges: tuple[float, ...] = attrs.field(default=(), converter=tuple[float, ...])
    """Every end of the bands [low, high), ascending. The outer two may be infinite."""
    levels: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])

    def __attrs_post_init__(self) -> None:
        if bool(self.levels) == bool(self.edges) or len(self) < 1:
            raise ValueError(f"The counts for {self.feature!r} need either bands or levels.")
        if not (np.diff(self.edges) > 0).all():
            raise ValueError(f"The band ends of {self.feature!r} must ascend: {self.edges}.")

    def __len__(self) -> int:
        return len(self.levels) or max(len(self.edges) - 1, 0)


@attrs.frozen
class PublishedTable:
    axes: tuple[Axis, ...] = attrs.field(converter=tuple[Axis, ...])
    counts: Floats = attrs.field(
        converter=lambda counts: np.array(counts, dtype=np.float64), eq=by_value, hash=False
    )
    """Negatives and positives, on the last axis."""
    unknown: tuple[float, float] = (0, 0)
    """The negatives and positives whose value was unknown, and so are in no cell."""

    def __attrs_post_init__(self) -> None:
        shape = (*map(len, self.axes), 2)
        if self.counts.shape != shape or not (np.isfinite(self.counts) & (self.counts >= 0)).all():
            raise ValueError(
                f"The counts for {self.name} must be numbers of at least 0, with shape {shape}."
            )

    @property
    def name(self) -> str:
        return " by ".join(repr(axis.feature) for axis in self.axes)
