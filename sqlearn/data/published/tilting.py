"""From means, quartiles and odds ratios to counts, by tilting the reference's margin.

The margin is split between the outcomes by a logistic curve, and each part is reweighted until it
matches what was printed. That invents the detail of a number's bands, so such a table is declared
`trend_only`, and a learner fits just each outcome's mean. Means are the sufficient statistics of
a cohort's logistic regression, so little is lost. Rounding, the doubt in the invented detail, and
what quartiles or a published interval know less than a mean would, lower the table's `efficiency`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from oracles.arrays import Floats, Ints
from oracles.distributions import Distribution
from sqlearn.cells.averages import CellAverages
from sqlearn.cells.calibrating import calibration_shift, entropy_ratios
from sqlearn.cells.ranks import normal_scores
from sqlearn.data.features import Feature
from sqlearn.data.names import match_columns, name_key
from sqlearn.data.notes import Diagnostic
from sqlearn.data.published.assembly import PublishedCounts
from sqlearn.data.published.summaries import Means, OddsRatios, PrintedSummary, Quantiles
from sqlearn.data.published.tables import Axis, PublishedTable
from sqlearn.data.reference import Reference

_BANDS, _BANDS_IN_ALL, _POINTS = 32, 2_000, 1_024
_RIDGE = 1e-5
"""Keeps a tilt finite when no weighting of the reference can quite match."""
_SPREAD_RIDGE = 1e-3
"""The SD of a heavy tail rests on a few rows, so it is matched less strictly than the mean."""
_MILD = 0.15
_SIGMAS = 2.5
_HEAVY_TAILS = 10.0
"""Beyond this kurtosis, two samples' variances are too erratic to compare."""
_STEEPEST = 30.0
_LEAST_EFFICIENCY, _NOTED_EFFICIENCY = 1e-3, 0.25


@attrs.frozen(eq=False)
class _Margin:
    """A number's distribution in the reference, in standard units, with close values merged."""

    values: Floats
    weights: Floats
    bands: Ints
    centre: float
    scale: float
    rows: float
    """The reference's effective size."""

    @classmethod
    def of(cls, inputs: Distribution, coordinate: int, edges: Floats) -> "_Margin":
        nodes = inputs.nodes()
        column = nodes.points[:, coordinate]
        groups = np.digitize(column, np.union1d(edges, inputs.quantile_edges(coordinate, _POINTS)))
        weights, sums = (np.bincount(groups, nodes.weights * x) for x in (1, column))
        used, bands = weights > 0, np.zeros(len(weights), dtype=np.int64)
        bands[groups] = np.digitize(column, edges)
        centre = float(nodes.weights @ column)
        scale = float(np.sqrt(nodes.weights @ (column - centre) ** 2)) or 1.0
        values = (sums[used] / weights[used] - centre) / scale
        return cls(
            values,
            np.asarray(weights[used], np.float64),
            bands[used],
            centre,
            scale,
            inputs.effective_size,
        )

    @property
    def band_means(self) -> Floats:
        """For each value, the mean of its band."""
        sums, masses = (np.bincount(self.bands, self.weights * x) for x in (self.values, 1))
        return np.asarray(sums[self.bands] / masses[self.bands])

    def curve(self, bend: float) -> Floats:
        """A skewed feature's log odds may be straight in its value (0) or, through the features
        that go with it, in its rank (1). No printed figure says which."""
        return (1 - bend) * self.values + bend * normal_scores(self.weights, 1e-6)

    def scores(self, counts: Floats) -> Floats:
        """What a row of each outcome and value adds to the trend's score, which has variance 1."""
        risks, values = counts[1] / counts.sum(axis=0), self.band_means
        weights = counts[0] * risks + 1e-300
        centred = values - weights @ values / weights.sum()
        return np.asarray([-risks, 1 - risks] * centred / np.sqrt(weights @ centred**2 + 1e-300))

    def variances(self, parts: Floats) -> Floats:
        return np.maximum(parts @ self.values**2 - (parts @ self.values) ** 2, 1e-12)

    def slope_information(self, slope: float, rate: float, rows: Floats) -> float:
        """What the trend of counts in these bands would know of the slope."""
        banded = attrs.evolve(self, values=self.band_means)
        near = [_split(self.weights, (slope + h) * self.values, rate) for h in (1e-3, -1e-3)]
        change = np.diff((near[0] - near[1]) @ banded.values)[0] / 2e-3
        return float(change**2 / (banded.variances(near[0]) @ (1 / rows))) + 1e-12

    def misplaced(self, parts: Floats, rate: float) -> float:
        """The share of the two outcomes together that would have to change band to match."""
        gaps = np.array([1 - rate, rate]) @ parts - self.weights
        return float(np.abs(np.bincount(self.bands, gaps)).sum() / 2)


def with_summaries_counted(
    counts: PublishedCounts, reference: Reference, prevalence: float | None, banded: Collection[str]
) -> PublishedCounts:
    """``prevalence`` is that of a case-control study's population."""
    names, tables = [feature.name for feature in reference.features], list(counts.tables)
    for summary in counts.summaries:
        [coordinate] = match_columns([summary.feature], names)
        feature, rate = reference.features[coordinate], summary.rows[1] / summary.rows.sum()
        if isinstance(summary, OddsRatios) and summary.axis is not None:
            shares = _shares(summary.axis, feature, reference.inputs, coordinate)
            tables.append(_by_level(summary, summary.axis, shares, prevalence or rate))
        elif feature.levels or name_key(feature.name) in map(name_key, banded):
            raise ValueError(
                f"{summary.place} gives one figure for {feature.name!r}, which cannot have a "
                "curve, or a weight for each band or level. Do not name it as smooth, banded or "
                "categorical."
            )
        else:
            edges = _edges(summary, reference.inputs, coordinate)
            margin = _Margin.of(reference.inputs, coordinate, edges)
            tables.append(_by_band(summary, Axis.of(feature, edges), margin, prevalence or rate))
    notes = (*counts.notes, *_discounts(tables))
    return attrs.evolve(counts, tables=tuple(tables), notes=notes, summaries=())


def _discounts(tables: Iterable[PublishedTable]) -> Iterator[Diagnostic]:
    if weak := [table for table in tables if table.efficiency < _NOTED_EFFICIENCY]:
        each = (f"{table.name} as {table.efficiency:.1%}" for table in weak)
        message = (
            f"Some printed figures count as only part of their rows: {', '.join(each)}. They are "
            "coarsely rounded, have wide intervals, or do not fit the reference's spread. Check "
            "that both describe one population."
        )
        yield Diagnostic("reading", tuple(table.axes[0].feature for table in weak), message)


def _edges(summary: PrintedSummary, inputs: Distribution, coordinate: int) -> Floats:
    """Quantiles say nothing of the tails, so their bands are cut only where they lie."""
    if not isinstance(summary, Quantiles):
        bands = max(min(_BANDS, _BANDS_IN_ALL // inputs.dimension), 2)
        return inputs.quantile_edges(coordinate, bands)
    values = np.unique(inputs.nodes().points[:, coordinate])
    above = np.searchsorted(values, summary.values.ravel()).clip(1, len(values) - 1)
    return np.asarray(values[np.unique(above[above > 0])])


def _split(weights: Floats, log_odds: Floats, rate: float) -> Floats:
    """Each outcome's distribution, as ``[outcome, value]``, when ``rate`` of all are positive."""
    log_odds = log_odds + logit(rate)
    log_odds += calibration_shift(log_odds, weights / weights.sum(), rate)
    parts = weights * expit(np.outer([-1, 1], log_odds)) + 1e-300
    return np.asarray(parts / parts.sum(axis=1, keepdims=True))


def _table(
    summary: PrintedSummary, axis: Axis, shares: Floats, efficiency: float, *, trend_only: bool
) -> PublishedTable:
    return PublishedTable(
        [axis],
        shares.T * summary.rows,
        (float(summary.unknown[0]), float(summary.unknown[1])),
        efficiency=float(np.clip(efficiency, _LEAST_EFFICIENCY, 1)),
        origin="trend" if trend_only else "odds ratios",
    )


def _shares(axis: Axis, feature: Feature, inputs: Distribution, coordinate: int) -> Floats:
    nodes = inputs.nodes()
    column = nodes.points[:, coordinate]
    if axis.levels:
        return np.array([nodes.weights @ (column == code) for code in feature.code(axis.levels)])
    return np.diff([nodes.weights @ (column < edge) for edge in axis.edges])


def _by_level(ratios: OddsRatios, axis: Axis, shares: Floats, rate: float) -> PublishedTable:
    if not shares.all():
        raise ValueError(
            f"{ratios.place}: a band of {ratios.feature!r} holds no row of the reference. Use the "
            "same units in both, or delete that band."
        )
    parts = _split(shares, ratios.logs, rate)
    woolf = (1 / (parts.T * ratios.rows)).sum(axis=1)
    others = ratios.variances > 0
    implied = woolf[others] + woolf[~others].sum()
    efficiency = float(np.mean(implied / ratios.variances[others]))
    return _table(ratios, axis, parts, efficiency, trend_only=False)


def _by_band(summary: PrintedSummary, axis: Axis, margin: _Margin, rate: float) -> PublishedTable:
    if len(axis) < 2:  # The reference has one value, and the fit will say so.
        parts, efficiency = np.tile(margin.weights, (2, 1)), 1.0
    elif isinstance(summary, Means):
        parts, efficiency = _from_means(summary, margin, rate)
    elif isinstance(summary, Quantiles):
        parts, efficiency = _from_quantiles(summary, margin, rate)
    else:
        assert isinstance(summary, OddsRatios)
        parts, efficiency = _from_odds_ratio(summary, margin, rate)
    shares = np.array([np.bincount(margin.bands, part, len(axis)) for part in parts], np.float64)
    if isinstance(summary, Means) and not _means_differ(summary, margin, rate):
        # Invented bands must not pass for a study that differs from the reference. So they get
        # the reference's totals, and keep their odds ratios.
        masses = np.bincount(margin.bands, margin.weights, len(axis)).astype(np.float64)
        logs = np.log(shares + 1e-300)
        shares = _split(masses, logs[1] - logs[0], rate)
    return _table(summary, axis, shares, efficiency, trend_only=True)


def _from_odds_ratio(printed: OddsRatios, margin: _Margin, rate: float) -> tuple[Floats, float]:
    slope = float(printed.logs[0]) * margin.scale
    if abs(slope) > _STEEPEST:
        raise ValueError(
            f"{printed.place}: this odds ratio is far too strong for one unit of "
            f"{printed.feature!r}. Add its step to the label, like 'per 10'."
        )
    information = margin.slope_information(slope, rate, printed.rows)
    parts = _split(margin.weights, slope * margin.values, rate)
    return parts, 1 / (information * printed.variances[0] * margin.scale**2)


def _means_differ(printed: Means, margin: _Margin, rate: float) -> bool:
    """Whether the two outcomes together have another mean or variance than the reference."""
    mix, means = np.array([1 - rate, rate]), (printed.means - margin.centre) / margin.scale
    chance, variance = mix**2 @ (1 / printed.rows) + 1 / margin.rows, 1.0
    if printed.deviations is not None:
        variance = mix @ ((printed.deviations / margin.scale) ** 2 + (means - mix @ means) ** 2)
    doubt = chance * max(variance, 1) + mix**2 @ printed.rounding / margin.scale**2
    kurtosis = margin.weights @ margin.values**4
    spread = kurtosis < _HEAVY_TAILS and (variance - 1) ** 2 > _SIGMAS**2 * chance * kurtosis
    return bool(spread or (mix @ means) ** 2 > _SIGMAS**2 * doubt)


def _from_means(printed: Means, margin: _Margin, rate: float) -> tuple[Floats, float]:
    """The curve is taken halfway between value and rank, and the efficiency allows for either."""
    means = (printed.means - margin.centre) / margin.scale
    by_value, start, by_rank = (_with_gap(margin, means, rate, bend) for bend in (0, 1 / 2, 1))
    deviations = np.zeros(2) if printed.deviations is None else printed.deviations / margin.scale
    expected, spreads = margin.variances(start), bool(deviations.all())
    variances = deviations**2 if spreads else expected
    standard = (margin.values - means[:, None]) / np.sqrt(variances)[:, None]
    moments = np.stack([standard, standard**2 - 1], axis=-1)
    if spreads:
        parts = np.array([*map(_tilted, start, moments, [[_RIDGE, _SPREAD_RIDGE]] * 2)])
        # An outlier that the reference lacks can raise an SD beyond what any mild tilt gives.
        spreads = margin.misplaced(parts, rate) < _MILD or bool((variances < expected).all())
    rounding = printed.rounding / margin.scale**2
    if not spreads:
        moments = moments[..., :1]
        parts = np.array([*map(_tilted, start, moments, [[_RIDGE]] * 2)])
        doubts = np.maximum(variances, expected) / printed.rows + rounding
        by_chance = (np.abs(start @ margin.values - means) < 4 * np.sqrt(doubts)).all()
        if by_chance and margin.misplaced(parts, rate) >= _MILD:
            parts = start
    # An SD is taken to be rounded as its mean is. Its square is off by twice as much.
    errors = np.outer(rounding / variances, [1, 4])[:, : moments.shape[-1]]
    excess = _excess_variance(margin, printed.rows, parts, moments, errors, by_rank - by_value)
    drawn, shown = np.dot([margin.variances(parts), variances], 1 / printed.rows)
    return parts, 1 / (max(shown / drawn, 1) + excess)


def _with_gap(margin: _Margin, means: Floats, rate: float, bend: float) -> Floats:
    """The split whose means differ as these do."""
    from scipy.optimize import brentq

    curve = margin.curve(bend)

    def gap(slope: float) -> float:
        parts = _split(margin.weights, slope * curve, rate)
        return float(np.diff(parts @ margin.values - means)[0])

    slope = _STEEPEST if means[1] > means[0] else -_STEEPEST
    if gap(0) * gap(slope) <= 0:
        slope = brentq(gap, 0, slope, xtol=1e-4)
    return _split(margin.weights, slope * curve, rate)


def _excess_variance(
    margin: _Margin, rows: Floats, parts: Floats, moments: Floats, errors: Floats, bend: Floats
) -> float:
    """What rebuilding adds to the variance of the trend's score, over its variance in true counts.

    Each outcome's score is regressed on the printed ``moments``. Their rounding ``errors`` pass
    through the slopes. The residuals are what the reference must supply: it does so with sampling
    error, and under a curve that may be anywhere along the difference ``bend`` of two splits.
    """
    rounded, unseen, bent = 0.0, 0.0, 0.0
    for label, scores in enumerate(margin.scores(parts * rows[:, None])):
        size, part, roots = rows[label], parts[label], np.sqrt(parts[label])
        design = np.column_stack([moments[label], np.ones(len(part))])
        slopes = np.linalg.lstsq(design * roots[:, None], scores * roots)[0]
        residuals = scores - design @ slopes
        rounded += size**2 * errors[label] @ slopes[:-1] ** 2
        unseen += size * part @ residuals**2
        bent += size * bend[label] @ residuals
    unseen *= 1 + rows.sum() / margin.rows
    return float(rounded + unseen + bent**2 / 12)


def _tilted(weights: Floats, columns: Floats, ridges: ArrayLike) -> Floats:
    """The weights nearest to these under which each column has mean 0."""
    own = CellAverages(weights, np.arange(len(weights), dtype=np.int32)[:, None], len(weights))
    return weights * entropy_ratios(own, columns, np.asarray(ridges, dtype=np.float64)) + 1e-300


def _from_quantiles(printed: Quantiles, margin: _Margin, rate: float) -> tuple[Floats, float]:
    """As for means, the curve may lie anywhere between value and rank."""
    by_value, efficiency = _with_quantiles(printed, margin, rate, 0)
    by_rank, rows = _with_quantiles(printed, margin, rate, 1)[0], printed.rows[:, None]
    parts = (by_value + by_rank) / 2
    bent = np.sum(rows * (by_rank - by_value) * margin.scores(rows * parts))
    return parts, float(1 / (1 / efficiency + bent**2 / 12))


def _with_quantiles(
    printed: Quantiles, margin: _Margin, rate: float, bend: float
) -> tuple[Floats, float]:
    """Least squares on the shares below each quantile, for the slope and a shift of both outcomes,
    and then a tilt to those shares. Among the values that round to a quantile, the share may lie
    anywhere.
    """
    from scipy.optimize import least_squares

    scores, curve = margin.curve(1), margin.curve(bend)
    shares = np.array(printed.shares)
    below, through = (
        margin.values < ((printed.values + half - margin.centre) / margin.scale)[..., None]
        for half in (-printed.steps / 2, printed.steps / 2)
    )
    middles, ties = (below.astype(float) + through) / 2, through & ~below
    sampling = np.minimum.outer(shares, shares) - np.outer(shares, shares)

    def parts_at(parameters: Floats) -> Floats:
        slope, shift = parameters
        return _split(margin.weights * np.exp(shift * scores), slope * curve, rate)

    def misfit(start: Floats) -> Callable[[Floats], Floats]:
        tied = np.einsum("cqv,cv->cq", ties, parts_at(start))
        factors = np.linalg.cholesky(
            [sampling / n + np.diag(t**2 / 12) for n, t in zip(printed.rows, tied, strict=True)]
        )

        def whitened(parameters: Floats) -> Floats:
            gaps = np.einsum("cqv,cv->cq", middles, parts_at(parameters)) - shares
            return np.append(np.linalg.solve(factors, gaps[..., None]), parameters / [10, 1])

        return whitened

    found, limits = np.zeros(2), np.array([_STEEPEST, 3])
    for _ in range(2):  # The ties' share of each outcome depends on the fit.
        fit = least_squares(misfit(found), found, bounds=(-limits, limits))
        found = fit.x
    # Where the curve fits badly, the shares between the quantiles are that much less sure.
    dispersion = max(2 * fit.cost / printed.values.size, 1)
    variance = np.linalg.inv(fit.jac.T @ fit.jac)[0, 0] * dispersion
    parts = parts_at(found)
    for outcome, rows in enumerate(printed.rows):
        ridges = _RIDGE + rows * (ties[outcome] @ parts[outcome]) ** 2 / 12
        parts[outcome] = _tilted(parts[outcome], middles[outcome].T - shares, ridges)
    return parts, 1 / (variance * margin.slope_information(found[0], rate, printed.rows))
