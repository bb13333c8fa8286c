"""An upper confidence bound on a hypothesis's error, from one-coordinate cells alone.

For h and y in {0, 1}, any function g and any constant m,

    error(h) <= E[(y - m) g] + E[h + m g + max(0, 1 - 2 h - g)].

If g is a sum of one-coordinate step functions, cell queries give the first mean, and the second
needs no labels. Here g = shift - slope * margin, with each term of h's margin averaged over its
cell, and the best shift and slope are found on a grid.
"""

import math

import attrs
import numpy as np
from scipy.special import chdtri, ndtri

from oracles.arrays import Bools, Floats, class_labels, probability
from oracles.concepts import Concept, Halfspace
from oracles.distributions import Distribution
from oracles.interface import CellAnswer, CellQuery, Oracle, Partition, Round
from oracles.interface.inputs.nodes import Nodes
from sqlearn.cells.averages import CellAverages, locate
from sqlearn.cells.score import RiskScore
from sqlearn.losses.disagreement import disagreement_query
from sqlearn.losses.margins import FALSE_ALARM, margins_differ

CELLS = 128
CELL_TOLERANCE = 2e-5  # What an exact or open-ended oracle is asked for.
DIRECT_TOLERANCE = 2e-3
INTEGRATION_SHARE = 0.01  # Of delta, for numerical integration over a formula.
FORMULA_SIZE = 2**21  # The rows that such integration is worth, when choosing g.

REFERENCE_DIFFERS = "the labelled rows and the reference are not spread alike"
RATES_DIFFER = "the sources have different label rates"

_SHIFTS, _SLOPES = (
    axis.ravel() for axis in np.meshgrid(np.linspace(-1, 1, 9), [0, *np.geomspace(0.25, 256, 31)])
)


class ErrorBound(float):
    """A float that also says which labels it is about. Where no bound is earned, it is 1."""

    about_true_labels: bool = False
    guessing: float = 0.5
    """The error of always giving the commoner label."""
    withheld: str = ""
    """Why there is no bound, if there is none."""
    mismatched: tuple[int, ...] = ()
    """The coordinates whose values in the labelled rows disagree with the inputs."""

    @classmethod
    def none(cls, reason: str, mismatched: tuple[int, ...] = ()) -> "ErrorBound":
        bound = cls(1.0)
        bound.withheld, bound.mismatched = reason, mismatched
        return bound

    @property
    def note(self) -> str:
        if self.withheld:
            return f"There is no error bound, since {self.withheld}."
        labels = "true labels" if self.about_true_labels else "observed labels, noise included"
        note = f"Bounds disagreement with the {labels}."
        if self >= self.guessing:
            note += " It is no better than guessing the commoner label."
        return note


def error_bound(oracle: Oracle, hypothesis: Concept, delta: float = 0.05) -> ErrorBound:
    """A number that the hypothesis's error exceeds with probability at most ``delta``.

    Guarantee
        Nothing is assumed about the labelling rule. Unless the oracle is `Clean`, the error is
        against observed labels. The margin covers the sampling error of the labelled rows and of
        a reference table, and any noise that the oracle adds. It holds for all weights at once
        (Scheffe's method), so the hypothesis may have been fitted on the same data. It is a normal
        approximation plus Bernstein's range term.

        The rows must be a fair sample of the inputs. Where their counts show otherwise, the result
        is 1 and its ``withheld`` says why.

    Cost
        One round of one-coordinate cell queries, which a spent budget and published counts
        still answer. An open-ended oracle with whole examples is asked for the error itself.
    """
    delta = probability(delta, "delta")
    oracle.require_two_classes("error_bound")
    query = disagreement_query([hypothesis], DIRECT_TOLERANCE)
    if oracle.can_refine and oracle.delta <= delta and oracle.can_answer(query):
        [answer] = oracle.ask([query], strict=False)
        bound = ErrorBound(np.clip(answer.value[0] + answer.tolerance, 0, 1))
    else:
        bound = _from_cells(oracle, hypothesis, delta)
    bound.about_true_labels = oracle.noise.bound == 0
    return bound


def bound_edges(inputs: Distribution, coordinate: int) -> Floats:
    """The cells that the bound asks for, unless published counts fix others."""
    return inputs.quantile_edges(coordinate, CELLS)


def _from_cells(oracle: Oracle, hypothesis: Concept, delta: float) -> ErrorBound:
    inputs, nodes = oracle.inputs, oracle.inputs.nodes()
    h = class_labels(hypothesis.predict(nodes.points), name="the hypothesis's prediction") == 1
    if not (queries := _queries(oracle)):
        return ErrorBound.none("no labelled row shows a feature")
    margin, terms = _coarsen(hypothesis, [query.partition for query in queries], nodes, h)
    answers = oracle.ask(queries, strict=False)
    reference_rows = len(nodes.weights) if inputs.support is None else inputs.effective_size
    if mismatched := _mismatched(answers, margin, reference_rows):
        return ErrorBound.none(REFERENCE_DIFFERS, mismatched)
    if _rates_differ(answers):
        return ErrorBound.none(RATES_DIFFER)
    labelled = _LabelledMean.of(answers, margin, terms, nodes)
    radius = math.sqrt(chdtri(margin.parameters + 2, delta * (1 - INTEGRATION_SHARE)))

    def bounds(shifts: Floats, slopes: Floats, sample: _Sample, size: float) -> tuple[Floats, ...]:
        """The unlabelled mean, and all that must be added to it."""
        mean, variance, slack, step = labelled.at(shifts - slopes * margin.centre, slopes)
        values = sample.integrand(shifts[:, None], slopes[:, None], labelled.rate)
        unlabelled = values @ sample.weights
        deviations = values - unlabelled[:, None]
        variance += np.square(deviations) @ sample.weights / size
        # A row unlike any seen could still be an error, which costs 1.
        step = np.maximum(step, np.abs(deviations).max(axis=1, initial=1) / size)
        return unlabelled, mean + slack + radius * np.sqrt(variance) + radius**2 * step / 2

    sample = _Sample(h, margin.centre + terms.sum(axis=0), nodes.weights)
    size = FORMULA_SIZE if inputs.support is None else inputs.effective_size
    best = [np.argmin(sum(bounds(_SHIFTS, _SLOPES, sample.binned(), size)))]
    [unlabelled], [rest] = bounds(_SHIFTS[best], _SLOPES[best], sample, inputs.effective_size)
    if inputs.support is None:

        def integrand(x: Floats) -> Floats:
            fresh = _Sample(hypothesis.predict(x) == 1, margin(x), np.ones(0))
            return fresh.integrand(_SHIFTS[best], _SLOPES[best], labelled.rate)

        answer = inputs.expect(integrand, tolerance=5e-3, delta=delta * INTEGRATION_SHARE)
        unlabelled = answer.value + answer.tolerance
    if unlabelled + rest < -1e-9:  # No error is negative, so an assumption has failed.
        return ErrorBound.none("no labelling of the reference could give these counts")
    bound = ErrorBound(np.clip(unlabelled + rest, 0, 1))
    bound.guessing = min(labelled.rate, 1 - labelled.rate)
    return bound


def _mismatched(
    answers: Round[CellAnswer], margin: "_CoarseMargin", reference_rows: float
) -> tuple[int, ...]:
    return tuple(
        cells.focus[0]
        for cells, answer, masses in zip(margin.partitions, answers, margin.masses, strict=True)
        if margins_differ(
            answer.frequencies.sum(axis=1),
            answer.effective_size,
            masses,
            reference_rows,
            features=len(answers),
            tolerance=2 * _unexplained(answer),
            added_variance=2 * (answer.added_variance or 0),
        )
    )


def _unexplained(answer: CellAnswer) -> float:
    """An answer that declares no source of error may be off by its tolerance in every cell."""
    undeclared = math.isinf(answer.effective_size) and answer.added_variance is None
    return answer.tolerance if undeclared else 0.0


def _rates_differ(answers: Round[CellAnswer]) -> bool:
    """Whether some feature's rows have another share of positives than the rest, beyond chance."""
    sizes = np.array([answer.effective_size for answer in answers])
    if not np.isfinite(sizes).all():
        return False
    rates = np.array([answer.frequencies[:, 1].sum() for answer in answers])
    pooled = np.clip(rates @ sizes / sizes.sum(), 0, 1)
    sigmas = -ndtri(FALSE_ALARM / (2 * len(sizes)))
    added = np.array([answer.noise_variance * len(answer.frequencies) for answer in answers])
    variances = pooled * (1 - pooled) / sizes + added + added @ (sizes / sizes.sum()) ** 2
    allowed = sigmas * np.sqrt(variances) + sigmas**2 / (3 * sizes)
    return bool((np.abs(rates - pooled) > allowed).any())


def _queries(oracle: Oracle) -> list[CellQuery]:
    tolerance = CELL_TOLERANCE if oracle.can_refine else None
    queries = []
    for i in range(oracle.inputs.dimension):
        if oracle.edges(i) is not None:
            views = [view for view in oracle.views if i in view.focus]
            published = [view.edges[view.focus.index(i)] for view in views if view.edges]
            queries.append(CellQuery((i,), [max(published, key=len)], tolerance))
        elif oracle.can_see((i,)):
            queries.append(CellQuery((i,), [bound_edges(oracle.inputs, i)], tolerance))
    return queries


def _nearest_halfspace(nodes: Nodes, h: Bools) -> Halfspace:
    """Least squares for the direction, and a threshold that labels as many points 1."""
    centred = nodes.points - nodes.weights @ nodes.points
    scales = np.abs(centred).max(axis=0) + np.finfo(float).tiny
    root = np.sqrt(nodes.weights)
    weights = np.linalg.lstsq(centred / scales * root[:, None], h * root)[0] / scales
    negatives = min(float(nodes.weights @ ~h), 1.0)
    scores = nodes.points @ weights
    threshold = np.quantile(scores, negatives, weights=nodes.weights, method="inverted_cdf")
    return Halfspace(weights, threshold)


@attrs.frozen(eq=False)
class _CoarseMargin:
    """The margin in standard deviations, as a centre plus a centred step for each cell."""

    partitions: list[Partition]
    steps: list[Floats]
    masses: list[Floats]
    """The share of the inputs in each cell."""
    centre: float
    parameters: int

    def __call__(self, x: Floats) -> Floats:
        steps = np.concatenate(self.steps).take(locate(x, self.partitions))
        return np.asarray(self.centre + steps.sum(axis=1))


def _coarsen(
    hypothesis: Concept, partitions: list[Partition], nodes: Nodes, h: Bools
) -> tuple[_CoarseMargin, Floats]:
    """The coarse margin, and each partition's step at each node. Before it is coarsened, it is a
    sum of one term for each coordinate, positive about where the hypothesis says 1."""
    x, seen = nodes.points, [partition.focus[0] for partition in partitions]
    if isinstance(hypothesis, RiskScore):
        effects, margins = hypothesis.effects, hypothesis.log_odds(x)
        terms = np.column_stack([effects[i].log_odds(x[:, i]) for i in seen])
        parameters = sum(max(len(effect.edges), 1) for effect in effects)
    else:
        line = hypothesis if isinstance(hypothesis, Halfspace) else _nearest_halfspace(nodes, h)
        terms, margins = x.take(seen, axis=1) * line.weights[seen], line.margin(x)
        parameters = line.dimension
    centre, varies = nodes.weights @ margins, margins.min() < margins.max()
    scale = math.sqrt(nodes.weights @ (margins - centre) ** 2) if varies else math.inf
    averages = CellAverages.of(x, nodes.weights, partitions)
    steps = averages.per_mass(averages.own_sums(terms - nodes.weights @ terms)) / scale
    ends = np.cumsum([partition.size for partition in partitions[:-1]], dtype=np.int64)
    by_partition = np.split(steps, ends), np.split(averages.masses, ends)
    margin = _CoarseMargin(partitions, *by_partition, float(centre / scale), parameters)
    return margin, steps.take(averages.cells).T


@attrs.frozen(eq=False)
class _Sample:
    """The hypothesis's label and the coarse margin at some weighted points."""

    h: Bools
    margins: Floats
    weights: Floats

    def integrand(self, shifts: Floats, slopes: Floats, rate: float) -> Floats:
        g = shifts - slopes * self.margins
        return self.h + rate * g + np.maximum(0, 1 - 2 * self.h - g)

    def binned(self) -> "_Sample":
        """Few enough points to try the whole grid on, and finest near the boundary."""
        bins = np.rint(32 * np.arcsinh(32 * self.margins)).astype(np.int64)
        bins = 2 * (bins - bins.min()) + self.h.astype(np.int64)
        masses, sums = (np.bincount(bins, self.weights * v) for v in (1, self.margins))
        used = np.flatnonzero(masses)
        return _Sample(used % 2 == 1, sums[used] / masses[used], np.asarray(masses[used], float))


@attrs.frozen(eq=False)
class _LabelledMean:
    """E[(y - rate) g] for g = level - slope * (the sum of the steps), as a linear form.

    Each answer takes a part of ``level`` in proportion to its size. Arrays run over
    [answer, coefficient], for the coefficients (level, slope).
    """

    rate: float
    means: Floats
    covariances: Floats
    """Of each answer's estimate, from the draw of its rows."""
    added: Floats
    """The covariance of the total from added noise, which no two answers share."""
    correlations: Floats
    joint: Floats | None
    """A bound on the covariance of the total, where the rows that answers share are known."""
    slack: Floats
    """What answers that rest on no rows may be off by, in all."""
    steps: Floats
    """The most that one row can move each answer's estimate."""

    @classmethod
    def of(
        cls, answers: Round[CellAnswer], margin: _CoarseMargin, terms: Floats, nodes: Nodes
    ) -> "_LabelledMean":
        sizes = np.array([answer.effective_size for answer in answers])
        parts = np.minimum(sizes, 1e30) / np.minimum(sizes, 1e30).sum()
        rate = float(np.clip(parts @ [answer.value[:, 1].sum() for answer in answers], 0, 1))
        means, covariances, steps, slack, reach = [], [], [], np.zeros(2), 0.0
        added = np.zeros((2, 2))
        for answer, part, size, step in zip(answers, parts, sizes, margin.steps, strict=True):
            basis = np.array([np.full(len(step), part), -step])
            labels = (
                answer.inverse[:, 1] - rate
            )  # Unbiased for y - rate, given each observed label.
            mean = basis @ (answer.value @ [-rate, 1 - rate])
            second = (basis * (np.maximum(answer.frequencies, 0) @ labels**2)) @ basis.T
            means.append(mean)
            covariances.append((second - np.outer(mean, mean)) / size)
            steps.append(np.abs(basis).max(axis=1) * np.ptp(labels) / size)
            reach = max(reach, np.abs(labels).max())
            slack += _unexplained(answer) * np.abs(basis).sum(axis=1)
            added += (answer.added_variance or 0) * (labels @ labels) * basis @ basis.T
        correlations = np.maximum(answers.correlation_bound, np.eye(len(sizes)))
        joint = None
        if answers.overlap_known:
            overlap = correlations / np.sqrt(np.outer(sizes, sizes))
            gram = (terms * nodes.weights) @ terms.T
            joint = reach**2 * np.diag([parts @ overlap @ parts, (overlap * gram).sum()])
        return cls(
            rate,
            np.array(means),
            np.array(covariances),
            added,
            correlations,
            joint,
            slack,
            np.array(steps),
        )

    def at(self, levels: Floats, slopes: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The estimate, a bound on its variance, its slack, and one row's greatest effect."""
        g = np.array([levels, slopes])
        each = np.sqrt(np.maximum((g * (self.covariances @ g)).sum(axis=1), 0))
        variance = (each * (self.correlations @ each)).sum(axis=0)
        if self.joint is not None:
            variance = np.minimum(variance, (g * (self.joint @ g)).sum(axis=0))
        variance += (g * (self.added @ g)).sum(axis=0)
        step = (self.correlations @ (self.steps @ np.abs(g))).max(axis=0)
        return self.means.sum(axis=0) @ g, variance, self.slack @ np.abs(g), step
