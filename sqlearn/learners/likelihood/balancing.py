"""A fit on a reference that is only nearly right, such as one from another year or region.

The two can come apart in two ways. If other people were selected, new weights repair the reference,
and its correlations change with them. If the same kind of people measure otherwise, moving its
values repairs it, and correlations stay. Each repair is fitted. The one that the margins favour
gives the estimates, unless another fits the label rates far better. Intervals span those of all
that the label rates do not refute.
"""

from collections.abc import Callable, Collection, Iterator

import attrs
import numpy as np

from oracles.distributions import Distribution, Empirical, Nodes
from sqlearn.cells.calibrating import Margin, can_move, cells_of, moved, reweighted
from sqlearn.cells.score import Estimate
from sqlearn.learners.likelihood.departure import Comparison, Departure, compare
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
_FAR_SHARPER = 0.05
"""In AUC."""
_PLAINLY, _PASSING = 30.0, 0.05
"""A ratio of two fits' p-values, and a p-value that raises no doubt."""


@attrs.frozen(eq=False)
class Imbalance:
    """Margins of a study, some of which differ from the reference's beyond chance."""

    inputs: Empirical
    population: Population
    compared: list[Comparison]
    differing: tuple[int, ...]

    @classmethod
    def find(
        cls,
        inputs: Distribution,
        population: Population,
        prevalence: float | None,
        unfair: Collection[int] = (),
    ) -> "Imbalance | None":
        """The ``unfair`` features are not shown by a fair sample. A formula is taken as exact."""
        if not isinstance(inputs, Empirical) or population.tables.exact:
            return None
        found = [c for c in compare(population, prevalence) if c.margin.coordinate not in unfair]
        rows, count = population.reference_rows, len(found)
        differing = tuple(
            each.margin.coordinate
            for each in found
            if margins_differ(
                each.margin.shares, each.margin.rows, each.masses, rows, features=count
            )
        )
        return cls(inputs, population, found, differing) if differing else None

    def fit(
        self, refit: Callable[[Distribution], LikelihoodFit], *, spanning: bool = True
    ) -> LikelihoodFit:
        """Unless ``spanning``, the weights do not depend on the reference, and one fit serves."""
        fits, refusals = [], []
        for adjusted in self._repairs():
            inputs = attrs.evolve(self.inputs, points=adjusted.points, weights=adjusted.weights)
            try:
                fits.append((refit(inputs), inputs))
            except (FeatureMismatch, ImpossibleCounts, OversampledCases) as refusal:
                refusals.append(refusal)  # Then this repair is no explanation of the counts.
            if fits and not spanning:
                break
        if not fits:
            raise refusals[0]
        fit, inputs = fits[0]
        for other, its_inputs in fits[1:]:
            if _fits_better(other, fit):
                fit, inputs = other, its_inputs
        for other, _ in fits:
            if not (other.goodness.poor and fit.goodness.p_value > _PASSING):
                fit = _spanning(fit, other)
        before, after = self.inputs.nodes(), inputs.nodes()
        lines = tuple(line for each in self.compared for line in _lines(each.margin, before, after))
        return attrs.evolve(fit, balance=Balance(self.differing, lines, inputs))

    def _repairs(self) -> Iterator[Nodes]:
        """The reference as each repair leaves it, first the one that the margins favour."""
        nodes, margins = self.inputs.nodes(), [each.margin for each in self.compared]
        selecting, likelier = Departure.of(self.population, self.compared).selection()
        selected = reweighted(nodes, margins, selecting)
        # Moving features one by one would hide that they determine one another.
        tied = {c for group in dependence_in(self.population).groups for c in group}
        numbers = [m for m in margins if m.coordinate not in tied and can_move(nodes, m)]
        plausible = _size(selected) > LEAST_KEPT * _size(nodes)
        if not numbers or (plausible and likelier):
            yield selected
        if numbers:
            levels = [margin for margin in margins if margin not in numbers]
            yield reweighted(moved(reweighted(nodes, levels), numbers), margins)
            if plausible and not likelier:
                yield selected
        if plausible and likelier and len(selecting) != 1:
            # Margins cannot say whether features select one by one, as so far, or by a joint score.
            # A logistic chance of such a score adds about half the square of the log weights.
            logs = np.log(selected.weights / nodes.weights)
            joint = nodes.weights * np.exp(np.minimum((logs - nodes.weights @ logs) ** 2 / 2, 1))
            yield reweighted(Nodes(nodes.points, joint / joint.sum()), margins, selecting)


def _size(nodes: Nodes) -> float:
    return float(1 / (nodes.weights @ nodes.weights))


def _fits_better(fit: LikelihoodFit, favoured: LikelihoodFit) -> bool:
    """Whether the label rates overrule the repair that the margins favoured."""
    ours, theirs = fit.goodness.p_value, favoured.goodness.p_value
    if max(ours, theirs) < POOR_FIT_LEVEL:
        return fit.auc < favoured.auc - _FAR_SHARPER  # Under misfit, a sharp rule is an artefact.
    return ours > _PLAINLY * theirs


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
