"""The two kinds of query that spent examples can answer again, with the promise kept."""

import functools

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from oracles.backends.batches import Batch
from oracles.interface import AnyQuery, Member, Partition, QueryFamily, Term
from oracles.interface.answers import CellAnswer
from oracles.interface.queries import counted_on


def is_interval(query: AnyQuery) -> bool:
    return (cells := counted_on(query)) is not None and len(cells.focus) == 1


@attrs.frozen(eq=False)
class Binding:
    """A family's claim on the examples that were first spent on it."""

    delta: float
    """For all of its answers together."""
    witness: Term
    """Its first member, which must go on giving ``seen`` on the ``probe``."""
    probe: tuple[Floats, Ints]
    batches: list[Batch] = attrs.field(factory=list)

    @functools.cached_property
    def seen(self) -> Floats:
        values = self.witness.values(*self.probe)
        parts = [values] if isinstance(values, np.ndarray) else [values.left, values.right]
        return np.concatenate([part.ravel() for part in parts])

    def require_unchanged(self) -> None:
        now = attrs.evolve(self).seen
        slack = 1e-9 * np.abs(self.seen) + 1e-12
        if now.shape != self.seen.shape or (np.abs(now - self.seen) > slack).any():
            raise ValueError(
                "This family's function now gives other values at the same parameters, so the "
                "rows bound to it cannot answer. It may read a variable that has changed: put "
                "everything that changes in w."
            )


@attrs.define
class Spent:
    """The examples that a budget has used so far, and what they may still answer.

    One-coordinate cells are counted on all of them, under one Dvoretzky-Kiefer-Wolfowitz (DKW)
    bound that holds for every interval at once. A family has those that were first spent on it,
    under one union bound over its members.
    """

    batches: list[Batch] = attrs.field(factory=list)
    bindings: dict[QueryFamily, Binding] = attrs.field(factory=dict)
    latest: dict[tuple[Partition, bool], CellAnswer] = attrs.field(factory=dict)
    """The cells of the last round that spent any, which need not be counted again."""
    holding_back: bool = False
    """Whether the learner has set part of the budget aside for later rounds."""

    def pool(self, query: AnyQuery) -> list[Batch]:
        """The batches that may answer this query."""
        if isinstance(query, Member) and query.family in self.bindings:
            return self.bindings[query.family].batches
        return self.batches if is_interval(query) else []

    def size(self, query: AnyQuery) -> int:
        return sum(batch.size for batch in self.pool(query))
