"""Answers from simulated examples, clean or noisy, whole or in fragments."""

import math
from collections.abc import Sequence

import numpy as np

from oracles.arrays import Floats, Seed, whole_number
from oracles.backends.batches import Batch, Counted, Rows
from oracles.backends.drawn import DrawnAtoms, DrawnCounts, DrawnRows
from oracles.backends.sampling import MAX_SAMPLES, SamplingOracle
from oracles.backends.simulation import Simulation
from oracles.concepts import UNLABELLED, Concept
from oracles.distributions import Distribution, Nodes
from oracles.interface import (
    DEFAULT_DELTA,
    Answer,
    Bound,
    Focus,
    Partition,
    Request,
    Round,
    UnanswerableQuery,
)
from oracles.interface.queries import counted_on
from oracles.noise import NoiseModel
from oracles.world import World

MAX_DRAWN_ROWS = 10**8
MAX_SHARED_VALUES = 2 * 10**7
"""Rows times coordinates, up to which an example counts toward every cell query that it shows."""


class NoisyOracle(SamplingOracle):
    """Simulated examples with labels flipped at ``rate``, or corrupted by another ``model``.

    Known noise is undone where it can be, so that answers are about clean labels; with
    ``corrected=False`` it is left in. With ``bound``, only that limit on the rate is disclosed,
    and answers are about the observed labels.

    Each example shows ``visible`` coordinates, drawn uniformly, or all of them by default.
    ``samples`` is a budget of examples; without it, each round draws what its tolerances need.
    """

    def __init__(
        self,
        inputs: Distribution,
        target: Concept,
        rate: float | None = None,
        *,
        model: NoiseModel | None = None,
        bound: Bound | None = None,
        corrected: bool = True,
        visible: int | None = None,
        samples: int | None = None,
        delta: float = DEFAULT_DELTA,
        rng: Seed = None,
    ) -> None:
        if rate is None and model is None:
            raise ValueError("Give a flip rate (rate=) or a noise model (model=).")
        truth = Simulation.of(World(inputs, target), rate, model, bound, corrected, visible)
        self._truth, self._subsets, self._rng = truth, truth.views, np.random.default_rng(rng)
        budget = math.inf if samples is None else whole_number(samples, "samples", most=MAX_SAMPLES)
        super().__init__(
            truth.world.inputs,
            views=truth.views,
            noise=truth.declared,
            correction=truth.correction,
            budget=budget,
            delta=delta,
        )

    def simulation(self) -> np.random.Generator:
        return self._rng.spawn(1)[0]

    def unspent_rows(self, size: int | None = None) -> Rows:
        return DrawnRows(self._truth, size or int(self.remaining), self._rng)

    def hand_over_counts(self, size: int, partitions: Sequence[Partition]) -> list[Counted]:
        shares = {tuple(sorted(p.focus)): self._subsets.chance(len(p.focus)) for p in partitions}
        self._give_up(batch := DrawnCounts(self._truth, shares, size, self._rng))
        return batch.count(partitions)

    def _chances(self, foci: Sequence[Focus]) -> Floats:
        return self._subsets.chances(foci)

    def _shows_alone(self, focus: Focus) -> bool:
        return self._subsets.visible == 1

    def _examples_needed(self, request: Request, pilot: Round[Answer] | None = None) -> float:
        needed = super()._examples_needed(request, pilot)
        if self._finite_law(request) is not None:
            return needed
        shares = self._allotment(request, needed)
        if shares is None:
            return needed if request.strict else min(needed, self._most_examples(request))
        return needed * max(
            self._subsets.chance(len(cells.focus))
            / sum(share for focus, share in shares.items() if set(cells.focus).issubset(focus))
            for cells in set(filter(None, map(counted_on, request.queries)))
        )

    def _take(self, size: int, request: Request) -> Batch:
        if (law := self._finite_law(request)) is not None:
            return DrawnAtoms(self._truth.world, *law, size, self._rng)
        if (shares := self._allotment(request, size)) is not None:
            return DrawnCounts(self._truth, shares, size, self._rng)
        if size > math.ceil(self._most_examples(request)):
            raise UnanswerableQuery(
                f"This round would draw {size:.2g} examples, and a round may run functions on at "
                f"most {MAX_DRAWN_ROWS:.0e}. Ask for a wider tolerance or a smaller share, or ask "
                "only cell queries, whose cost does not grow with the examples."
            )
        return DrawnRows(self._truth, size, self._rng)

    def _finite_law(self, request: Request) -> tuple[Nodes, Floats] | None:
        """The support and the flips, if one multinomial over them can answer the whole round."""
        whole = self._subsets.visible == self.dimension
        if not (whole and all(map(counted_on, request.queries))):
            return None
        support, transition = self.inputs.support, self._truth.model.transition_among(self.classes)
        return None if support is None or transition is None else (support, transition)

    def _most_examples(self, request: Request) -> float:
        """1-RFA examples that show a coordinate which nobody asked about are never drawn."""
        dimension = self.dimension
        foci = {term.focus for query in request.queries for term in query.terms(dimension)}
        skips = self._subsets.visible == 1 and () not in foci
        return MAX_DRAWN_ROWS * (dimension / len(foci) if skips else 1)

    def _allotment(self, request: Request, size: float) -> dict[Focus, float] | None:
        """The share of examples counted on each focus, or None where rows are drawn instead.

        An example that shows several of the foci counts toward each if rows are affordable.
        Past that it counts toward just one, which wastes examples but no time.
        """
        asked = list(filter(None, map(counted_on, request.queries)))
        if len(asked) < len(request.queries):
            return None
        foci = {frozenset(cells.focus) for cells in asked}
        if not self.can_refine:  # Later rounds may reuse these for any coordinate.
            foci |= {frozenset([coordinate]) for coordinate in range(self.dimension)}
        wide = [focus for focus in foci if len(focus) > 1]
        largest = sorted(tuple(sorted(f)) for f in foci if not any(f < other for other in wide))
        rivals = self._subsets.most_shown(largest)
        if rivals > 1 and size * self.dimension <= MAX_SHARED_VALUES:
            return None
        return {focus: self._subsets.chance(len(focus)) / rivals for focus in largest}


class SampleOracle(NoisyOracle):
    """Simulated examples with clean labels. The options are those of `NoisyOracle`."""

    def __init__(
        self,
        inputs: Distribution,
        target: Concept = UNLABELLED,
        *,
        visible: int | None = None,
        samples: int | None = None,
        delta: float = DEFAULT_DELTA,
        rng: Seed = None,
    ) -> None:
        super().__init__(
            inputs, target, 0.0, visible=visible, samples=samples, delta=delta, rng=rng
        )
