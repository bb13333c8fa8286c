"""A fitted model: all that prediction needs, and no row of the data or the reference."""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, frozen_floats
from oracles.distributions import Distribution
from oracles.interface.inputs.nodes import Nodes
from sqlearn.cells.conditioning import conditional_risks
from sqlearn.cells.gap_offsets import GapOffsets
from sqlearn.cells.mixture import Component, fit_mixture
from sqlearn.cells.score import Effect, RiskScore, sigmoid
from sqlearn.cells.thinning import few_nodes
from sqlearn.data.features import Feature
from sqlearn.data.labels import Label, Labels
from sqlearn.fitting.transitions import Matrix, check_transitions

SUMMARY_ROWS = 1 << 14
MOST_KNOTS = 32
LEAST_KNOTS = 8
ROWS_A_KNOT = 100
FARTHEST = 1e6  # Standard deviations, beyond which squared distances would lose all precision.


def logit(risks: Floats) -> Floats:
    """Finite, since an average of 0 or 1 is only rounding."""
    clipped = np.clip(risks, 1e-15, 1 - 1e-15)
    return np.log(clipped) - np.log1p(-clipped)


@attrs.frozen
class Marginal:
    """One feature in the reference. A category or banded feature is measured by its log odds."""

    mean: float
    scale: float
    knots: tuple[float, ...] = ()
    risks: tuple[float, ...] = ()
    """The mean risk of the rows around each knot. Empty if the reference is small."""

    def __attrs_post_init__(self) -> None:
        frozen_floats([self.mean, self.scale, *self.knots], "A feature's summary", ndim=1)
        if not (
            self.scale > 0
            and len(self.knots) == len(self.risks)
            and (np.diff(self.knots) >= 0).all()
            and all(0 <= risk <= 1 for risk in self.risks)
        ):
            raise ValueError(
                "A feature's summary needs a positive scale, and a risk in [0, 1] for each of its "
                "ascending knots."
            )


@attrs.frozen
class InputSummary:
    """Averages over the reference, from which a row's hidden features are integrated out."""

    prevalence: float
    marginals: tuple[Marginal, ...]
    components: tuple[Component, ...]
    """A mixture over the standardised measures: the features, then each smooth one's log odds."""


@attrs.frozen
class Model:
    """The true class is positive with the chance sigmoid(score.log_odds(x)), and then labelled."""

    labels: Labels
    features: tuple[Feature, ...]
    score: RiskScore
    transition_matrix: Matrix
    inputs: InputSummary
    gap_offsets: GapOffsets | None = None

    def __attrs_post_init__(self) -> None:
        check_transitions(self.transition_matrix, 2)
        frozen_floats(self.score.intercept, "The intercept", ndim=0)
        curves = sum(effect.kind == "smooth" for effect in self.score.effects)
        widths = {len(self.features), len(self.score.effects), len(self.inputs.marginals) - curves}
        widths.update(len(component.mean) - curves for component in self.inputs.components)
        if len(widths) > 1 or not self.inputs.components or not 0 <= self.inputs.prevalence <= 1:
            raise ValueError(
                "The model's features, effects and summary of the inputs must be equally wide, "
                "with at least one component and a prevalence in [0, 1]."
            )
        for feature, effect in zip(self.features, self.score.effects, strict=True):
            _check_effect(feature, effect)
        if self.gap_offsets and len(self.gap_offsets.hidden) != len(self.features):
            raise ValueError("The gap offsets need one number for each feature.")

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.labels.classes

    @property
    def used(self) -> list[str]:
        """The features that bear on a prediction."""
        pairs = zip(self.features, self.score.effects, strict=True)
        return [feature.name for feature, effect in pairs if effect.status == "fitted"]

    def log_chances(self, x: ArrayLike) -> Floats:
        """Of each true class."""
        log_odds = self.log_odds(x)
        return np.asarray(-np.logaddexp(0, [log_odds, -log_odds]).T)

    def probabilities(self, x: ArrayLike) -> Floats:
        """The chance of the positive label for each coded row. NaN marks a hidden value."""
        (_, of_negatives), (_, of_positives) = self.transition_matrix
        return of_negatives + (of_positives - of_negatives) * sigmoid(self.log_odds(x))

    def log_odds(self, x: ArrayLike) -> Floats:
        """Of the true label, before any flip, given what each row shows.

        A row with one value is read off that feature's risk curve in the reference. Other rows
        with gaps use a Gaussian mixture fitted to the reference, which is an approximation.
        """
        measures, slopes = _measure(self.score, np.asarray(x, dtype=np.float64))
        weighted = slopes != 0  # A hidden feature without weight changes nothing.
        used = measures if weighted.all() else measures[:, weighted]
        log_odds: Floats = self.score.intercept + used @ slopes[weighted]
        if (partial := np.isnan(log_odds)).any():
            log_odds[partial] = logit(self._partial_risks(measures[partial], slopes))
        if self.gap_offsets:
            log_odds += self.gap_offsets.of(np.isnan(measures[:, : len(self.features)]))
        return log_odds

    def _partial_risks(self, measures: Floats, slopes: Floats) -> Floats:
        hidden = np.isnan(measures[:, : (width := len(self.features))])
        shown = width - hidden.sum(axis=1)
        risks = np.where(shown == 0, self.inputs.prevalence, np.nan)
        for column, marginal in enumerate(self.inputs.marginals[:width]):
            if marginal.knots:
                alone = np.flatnonzero((shown == 1) & ~hidden[:, column])
                risks[alone] = np.interp(measures[alone, column], marginal.knots, marginal.risks)
        if (rest := np.isnan(risks)).any():
            means, scales = np.array([(m.mean, m.scale) for m in self.inputs.marginals]).T
            risks[rest] = conditional_risks(
                self.inputs.components,
                slopes * scales,
                self.score.intercept + float(slopes @ means),
                np.clip((measures[rest] - means) / scales, -FARTHEST, FARTHEST),
            )
        return risks


def _check_effect(feature: Feature, effect: Effect) -> None:
    values = [*effect.edges, *(weight.value for weight in effect.weights)]
    frozen_floats(values, f"The effect of {feature.name!r}", ndim=1)
    if feature.levels:
        fits = effect.kind == "categorical" and np.array_equal(effect.edges, feature.level_edges)
    elif effect.kind == "smooth":
        fits = len(effect.edges) > 1 and effect.limits is not None
    else:
        fits = effect.kind == "banded" or (effect.kind == "linear" and not effect.edges)
    ascending = (np.diff(effect.edges) > 0).all()
    if not (
        fits and ascending and len(effect.weights) == len(effect.edges) + (effect.kind != "smooth")
    ):
        raise ValueError(f"The effect of {feature.name!r} needs one weight a level, band or knot.")


def _measure(score: RiskScore, x: Floats) -> tuple[Floats, Floats]:
    """One number for each feature, and the slopes that make the log odds linear in them.

    A smooth feature has two. Its value, which has no slope, tells of the hidden features even
    where its curve is flat or doubles back. Its log odds follow all the features.
    """
    if x.ndim != 2 or x.shape[1] != len(score.effects):
        raise ValueError(f"x has shape {x.shape}, but needs {len(score.effects)} columns.")
    linear = all(effect.kind == "linear" for effect in score.effects)
    measures, slopes = x if linear else np.array(x, order="F"), np.empty(x.shape[1])
    curves = []
    for column, effect in enumerate(score.effects):
        if effect.kind == "linear":
            slopes[column] = effect.weights[0].value
        elif effect.kind == "smooth":
            curves.append(effect.log_odds(x[:, column]))
            slopes[column] = 0
        else:
            measures[:, column] = effect.log_odds(x[:, column])
            slopes[column] = any(weight.value for weight in effect.weights)
    if curves:
        return np.column_stack([measures, *curves]), np.append(slopes, np.ones(len(curves)))
    return measures, slopes


def summary_nodes(inputs: Distribution) -> Nodes:
    """The reference, thinned to a size at which averages are quick and still accurate."""
    return few_nodes(inputs.nodes(SUMMARY_ROWS), SUMMARY_ROWS)


def summarise_inputs(score: RiskScore, inputs: Distribution) -> InputSummary:
    nodes = summary_nodes(inputs)
    weights, size = nodes.weights, min(inputs.effective_size, len(nodes.weights))
    measures, slopes = _measure(score, nodes.points)
    risks = sigmoid(score.intercept + measures @ slopes)
    knots = int(min(MOST_KNOTS, size / ROWS_A_KNOT))
    marginals = [_marginal(column, weights, risks, knots) for column in measures.T]
    means, scales = np.array([(marginal.mean, marginal.scale) for marginal in marginals]).T
    return InputSummary(
        min(float(weights @ risks), 1.0),
        tuple(marginals),
        fit_mixture((measures - means) / scales, weights, size),
    )


def _marginal(values: Floats, weights: Floats, risks: Floats, knots: int) -> Marginal:
    if values.min() == values.max():
        return Marginal(float(values[0]), 1.0)
    mean = float(weights @ values)
    scale = float(np.sqrt(weights @ (values - mean) ** 2)) or 1.0
    if knots < LEAST_KNOTS:
        return Marginal(mean, scale)
    order = np.argsort(values)
    values, weights, risks = values[order], weights[order], risks[order]
    cuts = values[np.searchsorted(np.cumsum(weights), np.arange(1, knots) / knots)]
    # A value that many rows share gets a knot of its own.
    first, after = np.searchsorted(values, cuts), np.searchsorted(values, cuts, side="right")
    shared = (after - first >= ROWS_A_KNOT) & (len(values) - after >= ROWS_A_KNOT)
    starts = np.unique(np.r_[0, first, after[shared]])
    totals = np.add.reduceat([weights, weights * values, weights * risks], starts, axis=1)
    centres, rates = np.sort(totals[1] / totals[0]), np.clip(totals[2] / totals[0], 0, 1)
    return Marginal(mean, scale, tuple(centres.tolist()), tuple(rates.tolist()))
