"""A fit on a reference that is only nearly right, such as one from another year or region.

The two can come apart in two ways. If other people were selected, new weights repair the reference,
and its correlations change with them. If the same kind of people measure otherwise, moving its
values repairs it, and correlations stay. Both repairs are fitted. The likelier gives the estimates,
and intervals span those of both, unless the label rates refute just one.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence

import attrs
import numpy as np
from scipy.special import rel_entr

from oracles.arrays import Floats
from oracles.distributions import Distribution, Empirical, Nodes
from oracles.interface import Partition
from sqlearn.cells.calibrating import Margin, can_move, cells_of, moved, reweighted
from sqlearn.cells.one_way import one_way
from sqlearn.cells.score import Estimate, Kind
from sqlearn.learners.likelihood.population import Population
from sqlearn.learners.likelihood.result import (
    POOR_FIT_LEVEL,
    Balance,
    BalanceLine,
    FeatureMismatch,
    ImpossibleCounts,
    LikelihoodFit,
    OversampledCases,
)
from sqlearn.learners.likelihood.summary import dependence_in
from sqlearn.losses.margins import margins_differ

LEAST_KEPT = 0.1
"""Of the reference's effective size. If weights alone leave less, selection is no explanation."""
_MOSTLY = 0.75
_FAR_SHARPER = 0.05
"""In AUC."""
_PLAINLY, _PASSING = 30.0, 0.05
"""A ratio of two fits' p-values, and a p-value that raises no doubt."""


@attrs.frozen(eq=False)
class Imbalance:
    """Margins of a study, some of which differ from the reference's beyond chance."""

    inputs: Empirical
    population: Population
    margins: list[Margin]
    differing: tuple[int, ...]

    @classmethod
    def find(
        cls,
        inputs: Distribution,
        population: Population,
        kinds: Sequence[Kind],
        prevalence: float | None,
        unfair: Collection[int] = (),
    ) -> "Imbalance | None":
        """The ``unfair`` features are not shown by a fair sample. A formula is taken as exact."""
        if not isinstance(inputs, Empirical) or population.tables.exact:
            return None
        found = [
            pair
            for pair in _margins(population, kinds, prevalence)
            if pair[0].coordinate not in unfair
        ]
        differing = tuple(
            margin.coordinate
            for margin, masses in found
            if margins_differ(
                margin.shares, margin.rows, masses, population.reference_rows, features=len(found)
            )
        )
        return cls(inputs, population, [m for m, _ in found], differing) if differing else None

    def fit(
        self, refit: Callable[[Distribution], LikelihoodFit], *, spanning: bool = True
    ) -> LikelihoodFit:
        """Unless ``spanning``, the weights do not depend on the reference, and one fit serves."""
        nodes, margins = self.inputs.nodes(), self.margins
        # Moving features one by one would hide that they determine one another.
        tied = {c for group in dependence_in(self.population).groups for c in group}
        numbers = [m for m in margins if m.coordinate not in tied and can_move(nodes, m)]
        levels = [margin for margin in margins if margin not in numbers]
        adjusted = reweighted(moved(reweighted(nodes, levels), numbers), margins)
        fit, other = refit(self._as_inputs(adjusted)), None
        if numbers and spanning:
            selected = reweighted(nodes, margins)
            if _size(selected.weights) > LEAST_KEPT * _size(nodes.weights):
                # A repair that the counts refuse is no explanation of them either.
                with contextlib.suppress(FeatureMismatch, ImpossibleCounts, OversampledCases):
                    other = refit(self._as_inputs(selected))
            if other and _favours_selection(fit, other, nodes, selected, margins):
                fit, other, adjusted = other, fit, selected
        if other and not (other.goodness.poor and fit.goodness.p_value > _PASSING):
            fit = _spanning(fit, other)
        lines = tuple(line for margin in margins for line in _lines(margin, nodes, adjusted))
        return attrs.evolve(fit, balance=Balance(self.differing, lines, self._as_inputs(adjusted)))

    def _as_inputs(self, nodes: Nodes) -> Empirical:
        return attrs.evolve(self.inputs, points=nodes.points, weights=nodes.weights)


def _favours_selection(
    fit: LikelihoodFit,
    reweighted_fit: LikelihoodFit,
    nodes: Nodes,
    selected: Nodes,
    margins: Sequence[Margin],
) -> bool:
    """Selection shifts correlated features together, so weights undo it all for less than they
    would one by one. Features that were displaced apart cost more together. And selection
    mostly moves means: weights that change spreads also change correlations, on little evidence."""
    ours, theirs = fit.goodness.p_value, reweighted_fit.goodness.p_value
    if max(ours, theirs) > max(_PLAINLY * min(ours, theirs), POOR_FIT_LEVEL):
        return theirs > ours
    if max(ours, theirs) < POOR_FIT_LEVEL and abs(fit.auc - reweighted_fit.auc) > _FAR_SHARPER:
        return reweighted_fit.auc < fit.auc  # Under misfit, a leap to a sharp rule is an artefact.
    ratios = selected.weights / nodes.weights
    together, apart, of_means, of_all = selected.weights @ np.log(ratios), 0.0, 0.0, 0.0
    for margin in margins:
        cells = cells_of(nodes, [margin])
        apart += float(rel_entr(after := cells.sums(ratios), cells.masses).sum())
        squares = ((after - cells.masses) @ margin.moments()[0]) ** 2
        of_means += squares[0] if margin.is_smooth else squares.sum()
        of_all += squares.sum()
    return bool(together < apart and of_means > _MOSTLY * of_all)


def _size(weights: Floats) -> float:
    return float(1 / (weights @ weights))


def _margins(
    population: Population, kinds: Sequence[Kind], prevalence: float | None
) -> list[tuple[Margin, Floats]]:
    """For each feature the margin of most rows, and the inputs' mass in its cells.

    A case-control study's labels are mixed at the ``prevalence``.
    """
    tables, rows, masses = population.tables, dict[Partition, Floats](), {}
    for partition, cells in zip(tables.partitions, tables.slices, strict=True):
        both = np.column_stack([tables.labelled[cells], population.averages.masses[cells]])
        for axis, c in enumerate(partition.focus):
            along = one_way(both.reshape(*partition.shape, 3), axis, values=True)
            own = Partition((c,), [partition.edges[axis]]) if partition.focus[1:] else partition
            rows[own], masses[own] = rows.get(own, 0) + along[:, :2], along[:, 2]
    best = {}
    for partition, counts in sorted(rows.items(), key=lambda pair: pair[1].sum()):
        if (sizes := counts.sum(axis=0)).all() and partition.size > 1:
            mix = np.array([1 - prevalence, prevalence]) if prevalence else sizes / sizes.sum()
            c, size = partition.focus[0], float(1 / (mix**2 @ (1 / sizes)))
            margin = Margin(partition, counts @ (mix / sizes), size, kinds[c] != "categorical")
            best[c] = margin, masses[partition]
    return [best[c] for c in sorted(best)]


def _spanning(fit: LikelihoodFit, other: LikelihoodFit) -> LikelihoodFit:
    def span(ours: Estimate, theirs: Estimate) -> Estimate:
        if ours.low is None or ours.high is None or theirs.low is None or theirs.high is None:
            return ours
        return Estimate(ours.value, min(ours.low, theirs.low), max(ours.high, theirs.high))

    effects = tuple(
        attrs.evolve(ours, weights=tuple(map(span, ours.weights, theirs.weights)))
        if (ours.kind, ours.baseline) == (theirs.kind, theirs.baseline)
        else ours
        for ours, theirs in zip(fit.score.effects, other.score.effects, strict=True)
    )
    score, (a, b) = attrs.evolve(fit.score, effects=effects), map(span, fit.flips, other.flips)
    noise = span(fit.noise, other.noise)
    return attrs.evolve(fit, score=score, hypothesis=score.simplest(), noise=noise, flips=(a, b))


def _lines(margin: Margin, before: Nodes, after: Nodes) -> Iterator[BalanceLine]:
    c, cells = margin.coordinate, cells_of(after, [margin])
    if not margin.ordered:
        shares = np.column_stack([margin.shares, cells_of(before, [margin]).masses, cells.masses])
        bounds = np.r_[-np.inf, margin.partition.edges[0], np.inf].tolist()
        for cell, (study, given, adjusted) in enumerate(shares.tolist()):
            scale = np.sqrt((study * (1 - study) + given * (1 - given)) / 2)
            span = bounds[cell], bounds[cell + 1]
            yield BalanceLine(c, "share", study, given, adjusted, float(scale), span)
        return
    # The study gives only its cells' shares, so within a cell it is taken to be like the reference.
    ratios = (margin.shares / np.where(cells.masses > 0, cells.masses, np.inf))[cells.cells[:, 0]]
    means, spreads = [], []
    for nodes, factors in ((after, ratios), (before, 1), (after, 1)):
        values, weights = nodes.points[:, c], nodes.weights * factors
        means.append(mean := float(np.average(values, weights=weights)))
        spreads.append(float(np.sqrt(np.average((values - mean) ** 2, weights=weights))))
    yield BalanceLine(c, "mean", means[0], means[1], means[2], spreads[0])
    yield BalanceLine(c, "SD", spreads[0], spreads[1], spreads[2], spreads[0])
