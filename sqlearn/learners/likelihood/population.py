"""The inputs, laid out against the tables that were counted, and their mean risk in each cell."""

import functools
import math
from collections.abc import Collection, Sequence
from typing import TypeAlias

import attrs
import numpy as np
from scipy.special import ndtr

from oracles.arrays import Floats, Seed
from oracles.distributions import Distribution, Gaussian, Nodes
from oracles.distributions.gaussian import bivariate_normal, normal_density
from oracles.interface import Partition
from sqlearn.cells.averages import CellAverages
from sqlearn.cells.bases import (
    LEAST_VARIANCE,
    BandBasis,
    Basis,
    Design,
    LevelBasis,
    LinearBasis,
    StratumBasis,
)
from sqlearn.cells.conditioning import LOGISTIC_SCALES, LOGISTIC_SHARES
from sqlearn.cells.score import Kind, sigmoid
from sqlearn.cells.splines import SplineBasis
from sqlearn.cells.thinning import SAMPLE_ROWS, thinned
from sqlearn.learners.likelihood.tables import CellTables, with_matched_table

NODES = 2**16
"""Points that stand for a formula with no closed form."""
SOFTEST_LIMIT, SHARPEST_LIMIT, EXACT_LIMIT = 5.0, 30.0, 300.0
_SHARPNESS_PER_DETAIL = 0.45
_REPEATS = 20
_BENDS = 4
"""The further functions of a table's axis that a curved effect needs."""
_COLLINEAR = 0.05  # Of a principal component's variance; two features reach it at correlation 0.95.
_RAKING_SWEEPS = 20
_NEGLIGIBLE_SLOPE = 1e-4
_FAR = 9.0
_LEAST_MASS = 1e-10  # A smaller difference of probabilities is mostly rounding.


@attrs.frozen(slots=False, eq=False)
class DesignRows:
    """Weighted rows, with their columns of the model and the cells that they fall in."""

    design: Floats
    cells: CellAverages
    _latest: dict[bytes, Floats] = attrs.field(factory=dict, init=False, repr=False)

    @property
    def masses(self) -> Floats:
        return self.cells.masses

    def row_risks(self, coefficients: Floats) -> Floats:
        """The latest answer is kept, since a step of the fit asks for it several times."""
        if (key := coefficients.tobytes()) not in self._latest:
            self._latest.clear()
            self._latest[key] = sigmoid(self.design @ coefficients)
            self._latest[key].flags.writeable = False
        return self._latest[key]

    def risks(self, coefficients: Floats) -> Floats:
        return self.cells.means(self.row_risks(coefficients))

    def jacobian(self, coefficients: Floats) -> Floats:
        risks = self.row_risks(coefficients)
        slopes = risks * (1 - risks)
        # Under a sharp rule, most rows are too far from the boundary to matter.
        near = np.flatnonzero(slopes > _NEGLIGIBLE_SLOPE * (slopes @ self.cells.weights))
        if 2 * len(near) > len(slopes):
            return self.cells.per_mass(self.cells.scaled_sums(self.design, slopes))
        sums = self.cells.subset(near).scaled_sums(self.design.take(near, axis=0), slopes[near])
        return self.cells.per_mass(sums)

    def correlation(self, *deviations: Floats) -> Floats:
        """Between the cells' sums of ``deviations``, which hold a value for each of ``cells``."""
        cells, roots = self.cells, np.sqrt(self.cells.weights)[:, None]
        gram = np.zeros((cells.size, cells.size))
        for deviation in deviations:
            values = deviation * roots
            spread = cells.spread(values * (np.abs(values) >= 1e-12))  # Subnormals are very slow.
            gram += spread.T @ spread
        scale = 1 / np.sqrt(np.maximum(np.diag(gram), 1e-20))
        gram *= scale
        gram *= scale[:, None]
        np.fill_diagonal(gram, 1)
        return gram


class GaussianAverages:
    """For one-way tables and linear features that all vary.

    The sigmoid is the chance that the log odds exceed a logistic variable. With a normal one in
    its place, that event and ``x_i < edge`` are jointly normal.
    """

    def __init__(self, inputs: Gaussian, design: Design, partitions: Sequence[Partition]) -> None:
        fitted = [c for c, basis in enumerate(design.bases) if basis.width]
        scales = np.array([design.bases[c].scale for c in fitted])
        deviations = np.sqrt(np.diag(inputs.covariance))
        coordinates = np.concatenate([np.full(p.size + 1, p.focus[0]) for p in partitions])
        edges = np.concatenate([[-np.inf, *p.edges[0], np.inf] for p in partitions])
        with_columns = inputs.covariance[:, fitted] / scales

        self._mean = design.matrix(inputs.mean[None])[0]
        self.covariance = with_columns[fitted] / scales[:, None]
        self._loadings = (with_columns / deviations[:, None])[coordinates]
        standard = (edges - inputs.mean[coordinates]) / deviations[coordinates]
        self._edges = np.clip(standard, -_FAR, _FAR)[:, None]
        self._lower = np.flatnonzero(edges < np.inf)
        masses = self._between_edges(ndtr(self._edges))[:, 0]
        self.masses = np.where(masses > _LEAST_MASS, masses, 0)
        self._inverse_masses = 1 / np.where(self.masses > 0, self.masses, np.inf)

    def risks(self, coefficients: Floats) -> Floats:
        _, heights, cosines, sines = self._geometry(coefficients)
        below = bivariate_normal(self._edges, heights, -cosines, sines) @ LOGISTIC_SHARES
        return np.clip(self._between_edges(below) * self._inverse_masses, 0, 1)

    def jacobian(self, coefficients: Floats) -> Floats:
        spreads, heights, cosines, sines = self._geometry(coefficients)
        on_boundary = (self._edges + cosines * heights) / sines
        density = LOGISTIC_SHARES * normal_density(heights) / spreads
        by_height = density * ndtr(on_boundary)
        by_cosine = -density * normal_density(on_boundary) / sines
        by_variance = -(heights * by_height + cosines * by_cosine) @ (1 / spreads)
        below = by_height.sum(axis=1)[:, None] * self._mean
        below[:, :-1] += by_cosine.sum(axis=1)[:, None] * self._loadings
        below[:, :-1] += by_variance[:, None] * (self.covariance @ coefficients[:-1])
        return self._between_edges(below) * self._inverse_masses[:, None]

    def _geometry(self, coefficients: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Of the log odds less each normal: its SD, its mean in SDs and its angle to each axis."""
        weights = coefficients[:-1]
        spreads = np.sqrt(weights @ self.covariance @ weights + LOGISTIC_SCALES**2)
        cosines = (self._loadings @ weights)[:, None] / spreads
        return spreads, self._mean @ coefficients / spreads, cosines, np.sqrt(1 - cosines**2)

    def _between_edges(self, below: Floats) -> Floats:
        return below[self._lower + 1] - below[self._lower]


Averages: TypeAlias = DesignRows | GaussianAverages
"""Each gives the cells' ``masses``, their mean ``risks`` and the ``jacobian`` of those."""


@attrs.frozen(slots=False, eq=False)
class Population:
    """All that a fit knows before it starts."""

    tables: CellTables
    design: Design
    nodes: Nodes
    """The population itself."""
    rows: DesignRows
    """The same rows, weighted as the study drew them."""
    sample: DesignRows
    """A thinned copy."""
    averages: Averages
    column_covariance: Floats
    reference_rows: float
    """The averages' effective sample size; infinite if they are exact."""
    sampled: bool
    """Whether the rows are a random sample, not the whole population or evenly spread points."""

    @property
    def closed_form(self) -> bool:
        return self.averages is not self.rows

    @functools.cached_property
    def detail(self) -> float:
        """How finely the rows resolve a rule: the root of the rows for each weight.

        Distinct rows are counted, so that integer weights and repeated rows agree, unless they
        repeat so often that the features must be discrete.
        """
        if math.isinf(self.reference_rows):
            return math.inf
        design = self.rows.design
        fingerprints = np.sort(design @ np.sin(np.arange(1, design.shape[1] + 1)))
        distinct = 1 + np.count_nonzero(np.diff(fingerprints) > 1e-12)
        return math.sqrt(max(distinct, self.reference_rows / _REPEATS) / design.shape[1])

    @property
    def sharpest(self) -> float:
        """The limit on the log odds' SD. Beyond it, too few rows lie near the boundary."""
        if math.isinf(self.detail):
            return EXACT_LIMIT
        return min(max(_SHARPNESS_PER_DETAIL * self.detail, SOFTEST_LIMIT), SHARPEST_LIMIT)

    @functools.cached_property
    def collinear(self) -> bool:
        """Whether some of the numeric features nearly determine another."""
        slopes = [p.start for b, p in self.design.parts if b.width and b.smooth]
        variances = np.linalg.eigvalsh(self.column_covariance[np.ix_(slopes, slopes)])
        return bool((variances < _COLLINEAR).any())

    @property
    def least_noise(self) -> float:
        """One over the reference's rows, if a row of the least weight is one row."""
        return float(self.nodes.weights.min()) * self.sampled

    def resolution(self, partition: Partition) -> list[int]:
        """How many smooth functions of each axis of this table to fit."""
        smooth = max(1 + 0.8 * math.sqrt(self.detail), 2)
        bases = [self.design.bases[c] for c in partition.focus]
        return [
            round(min(smooth + basis.roughness.any() * _BENDS, cells)) if basis.smooth else cells
            for basis, cells in zip(bases, partition.shape, strict=True)
        ]


def lay_out(
    inputs: Distribution,
    tables: CellTables,
    kinds: Sequence[Kind],
    steps: dict[int, Floats],
    matched: tuple[int, ...],
    rng: Seed,
    design: Design | None = None,
) -> Population:
    """``steps`` holds the edges of each feature that has a weight for each level, band or knot."""
    gaussian = None if steps else _plain_gaussian(inputs, tables)
    nodes = inputs.nodes(SAMPLE_ROWS if gaussian else NODES, rng=rng)
    observed = {c for partition in tables.partitions for c in partition.focus}
    if gaussian:
        return _in_closed_form(
            gaussian, nodes, tables, design or _standardising(gaussian, observed)
        )
    chosen, weights = thinned(nodes.weights, SAMPLE_ROWS)
    few = Nodes(nodes.points[chosen], weights)
    design = design or design_of(nodes, few, kinds, steps, matched, observed)
    for c in sorted(set(matched) - observed):
        tables = with_matched_table(tables, Partition((c,), [steps[c]]), design.bases[c].centres)

    cells = CellAverages.of(nodes.points, nodes.weights, tables.partitions)
    if matched:
        cells = raked(cells, tables, matched)
        chosen, weights = thinned(cells.weights, SAMPLE_ROWS)
    rows = DesignRows(design.matrix(nodes.points), cells)
    # Sobol points count as no more than random ones. Raking makes the weights less even.
    size = inputs.effective_size if inputs.support else len(nodes.points)
    size /= float(cells.weights @ (cells.weights / nodes.weights))
    return Population(
        tables=tables,
        design=design,
        nodes=nodes,
        rows=rows,
        sample=DesignRows(rows.design[chosen], cells.subset(chosen, weights)),
        averages=rows,
        column_covariance=design.covariance(few),
        reference_rows=size,
        sampled=math.isfinite(inputs.effective_size),
    )


def _standardising(inputs: Gaussian, observed: set[int]) -> Design:
    scales = enumerate(np.sqrt(inputs.covariance.diagonal()).tolist())
    bases = (
        LinearBasis(inputs.mean[[c]], "fitted" if c in observed else "unobserved", scale)
        for c, scale in scales
    )
    return Design(tuple(bases))


def _in_closed_form(
    inputs: Gaussian, nodes: Nodes, tables: CellTables, design: Design
) -> Population:
    """The few ``nodes`` serve only for checks and summaries."""
    cells = CellAverages.of(nodes.points, nodes.weights, tables.partitions)
    rows = DesignRows(design.matrix(nodes.points), cells)
    averages = GaussianAverages(inputs, design, tables.partitions)
    covariance = averages.covariance + LEAST_VARIANCE * np.eye(design.width)
    return Population(tables, design, nodes, rows, rows, averages, covariance, math.inf, False)


def design_of(
    nodes: Nodes,
    few: Nodes,
    kinds: Sequence[Kind],
    steps: dict[int, Floats],
    matched: tuple[int, ...],
    observed: set[int],
) -> Design:
    """``few`` is a thinned copy of ``nodes``."""
    bases = [_basis(nodes, few, c, kind, steps.get(c)) for c, kind in enumerate(kinds)]
    for c in {*matched, *(set(range(len(kinds))) - observed)}:
        bases[c] = attrs.evolve(bases[c], status="matched" if c in matched else "unobserved")
    return Design(tuple(bases))


def _basis(nodes: Nodes, few: Nodes, c: int, kind: Kind, edges: Floats | None) -> Basis:
    """``few`` is a thinned copy of ``nodes``."""
    if edges is not None and kind == "smooth":
        if len(edges) > 2:  # Otherwise there is nothing to bend.
            return SplineBasis.of(few.points[:, c], few.weights, edges)
    elif edges is not None:
        stepped = {"categorical": LevelBasis, "banded": BandBasis, "linear": StratumBasis}[kind]
        return stepped.of(nodes.points[:, c], nodes.weights, edges)
    basis = LinearBasis.of(few.points[:, c], few.weights)
    return basis if basis.width else LinearBasis.of(nodes.points[:, c], nodes.weights, tail=0)


def _plain_gaussian(inputs: Distribution, tables: CellTables) -> Gaussian | None:
    one_way = all(len(partition.focus) == 1 for partition in tables.partitions)
    one_way &= not (tables.several_sources or tables.trend_only)
    if one_way and isinstance(inputs, Gaussian) and np.diag(inputs.covariance).all():
        return inputs
    return None


def raked(cells: CellAverages, tables: CellTables, features: Collection[int]) -> CellAverages:
    """Reweight the rows until these features are distributed as in the tables."""
    chosen = [t for t, p in enumerate(tables.partitions) if set(p.focus) <= set(features)]
    wanted = np.zeros(cells.size)
    for table in chosen:  # Several sources may have counted the same cells.
        alike = [t for t in chosen if tables.partitions[t] == tables.partitions[table]]
        totals = np.sum([tables.totals[tables.slices[t]] for t in alike], axis=0)
        wanted[tables.slices[table]] = totals / max(totals.sum(), 1e-300)
    weights = cells.weights
    for table in chosen * (_RAKING_SWEEPS if len(chosen) > 1 else 1):
        shares = np.bincount(cells.cells[:, table], weights, minlength=cells.size)
        weights = weights * (wanted / np.where(shares > 0, shares, 1))[cells.cells[:, table]]
    return attrs.evolve(cells, weights=weights / weights.sum()) if weights.any() else cells
