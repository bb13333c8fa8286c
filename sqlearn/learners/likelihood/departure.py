"""Why a study's features are spread otherwise than the reference's.

Each cause leaves its own pattern in the features' moments. Oversampling one label moves them all
along the contrast between the labels. Selecting people by a feature moves them by their covariance
with that feature. Measuring otherwise moves each feature by itself. With a normal prior on its
size, each fault of the reference has a marginal likelihood, with oversampling or without.
"""

import itertools
from collections.abc import Iterator, Sequence

import attrs
import numpy as np
from scipy.special import expit, logit, logsumexp, rel_entr

from oracles.arrays import Floats
from oracles.distributions import Nodes
from oracles.interface import Partition
from sqlearn.cells.bases import LevelBasis
from sqlearn.cells.calibrating import Margin
from sqlearn.cells.one_way import one_way
from sqlearn.cells.ranks import normal_scores
from sqlearn.cells.thinning import SAMPLE_ROWS, few_nodes
from sqlearn.learners.likelihood.population import Population

PLAIN_OVERSAMPLING = np.log(1.5)
"""In the log odds of the label."""
_OVERSAMPLINGS = np.linspace(PLAIN_OVERSAMPLING, 6, 200)
_HARMLESS = 1.5
"""The cost of a needless refusal, in log loss, over the prior odds of undeclared oversampling: 0.15
over 1 to 10. Chosen in simulations and on real tables, to refuse under 5% of faulty references."""
_RARE, _BALANCED, _UNDESIGNED = 0.3, 0.6, 0.1
"""A design oversamples a rare label until it is at most about as common as the other. Oversampling
from above the first share, or to above the second, has the third as its relative chance."""

_MOST_FEATURES = 16
_NARROW_SELECTION, _BROAD_SELECTION = 0.4, 0.15
"""The prior SD of the log chance of selection, for one SD of one of a few features, or of each."""
_SELECTION_SHAPE = np.array([1, 0.4, 0.2])
_DISPLACEMENT_SHAPE = np.array([1, 0.7, 0.35, 0.2])
"""Of a number's moments in turn, relative to its mean's."""
_LEVEL_SHAPE = 0.7
_SLACK = 0.05
"""No cause explains a departure exactly. This share of a typical feature's may be left over."""


@attrs.frozen(eq=False)
class Comparison:
    """One feature in the study and in the reference."""

    margin: Margin
    masses: Floats
    """The reference's share in each cell."""
    contrast: Floats
    """The positives' share in each cell, less the negatives'."""
    table_rows: Floats
    """How many of its rows each table gives."""

    @property
    def gap(self) -> Floats:
        """The study's moments less the reference's."""
        return (self.margin.shares - self.masses) @ self.margin.moments


def compare(population: Population, rate: float | None) -> list[Comparison]:
    """Each feature in the cells that count most rows. A ``rate`` sets the mix of the two labels."""
    tables, counts, masses = population.tables, dict[Partition, Floats](), {}
    rows = dict[Partition, Floats]()
    for table, (partition, cells) in enumerate(zip(tables.partitions, tables.slices, strict=True)):
        both = np.column_stack([tables.labelled[cells], population.averages.masses[cells]])
        for axis, c in enumerate(partition.focus):
            along = one_way(both.reshape(*partition.shape, 3), axis, values=True)
            own = Partition((c,), [partition.edges[axis]]) if partition.focus[1:] else partition
            counts[own], masses[own] = counts.get(own, 0) + along[:, :2], along[:, 2]
            rows.setdefault(own, np.zeros(len(tables.sizes)))[table] = tables.sizes[table]
    best = {}
    for own in sorted(counts, key=lambda own: counts[own].sum()):
        if (sizes := counts[own].sum(axis=0)).all() and own.size > 1:
            mix = np.array([1 - rate, rate]) if rate else sizes / sizes.sum()
            c, shares = own.focus[0], counts[own] / sizes
            ordered = type(population.design.bases[c]) is not LevelBasis
            margin = Margin(own, shares @ mix, float(1 / (mix**2 @ (1 / sizes))), ordered)
            best[c] = Comparison(margin, masses[own], shares[:, 1] - shares[:, 0], rows[own])
    return [best[c] for c in sorted(best)]


def looks_oversampled(population: Population, rate: float, implied: float) -> bool:
    """Whether to refuse a study with this share of positives, which fits the reference best at the
    ``implied`` one.

    Either way, a repaired reference would give the right weights. But if a label was oversampled,
    every risk would be wrong, while a needless refusal costs a second run. So each amount of
    oversampling counts by the log loss that ignoring it would add.
    """
    # The study is less sure of its margins at a mix of the labels that is not its own.
    inflation = implied**2 / rate + (1 - implied) ** 2 / (1 - rate)
    departure = Departure.of(population, compare(population, rate), inflation)
    rates = expit(logit(rate) + np.r_[-_OVERSAMPLINGS, _OVERSAMPLINGS])
    before, after = (np.where(rates < rate, share, 1 - share) for share in (rates, rate))
    prior = np.where((before < _RARE) & (after < _BALANCED), 1, _UNDESIGNED)
    harms = rel_entr(rates, rate) + rel_entr(1 - rates, 1 - rate)
    each = [evidence for _, evidence in departure.evidence(np.r_[0, rate - rates])]
    cohort, *oversampled = logsumexp(each, axis=0)
    harm = logsumexp(oversampled, b=prior * harms / len(_OVERSAMPLINGS))
    return bool(harm - cohort > np.log(_HARMLESS))


@attrs.frozen(eq=False)
class Departure:
    """The moments of the features that differ most, in units where their noise is standard."""

    gap: Floats
    contrast: Floats
    selections: dict[int, Floats]
    """For each feature, the gaps that standard causes would leave, as columns."""
    displacements: Floats

    @classmethod
    def of(
        cls, population: Population, compared: Sequence[Comparison], inflation: float = 1.0
    ) -> "Departure":
        """``inflation`` multiplies the variance of the study's moments."""
        compared = sorted(compared, key=lambda each: each.gap @ each.gap)[-_MOST_FEATURES:]
        margins, few = [each.margin for each in compared], few_nodes(population.nodes, SAMPLE_ROWS)
        columns = np.hstack([margin.moments_at(few.points) for margin in margins])
        weighted = (columns - few.weights @ columns).T * few.weights
        covariance, gap = weighted @ columns, np.concatenate([each.gap for each in compared])

        parts = np.sqrt([each.table_rows / each.table_rows.sum() for each in compared])
        errors = np.sqrt([inflation / margin.rows for margin in margins])
        shared = np.minimum(parts @ population.tables.overlap @ parts.T, 1) * np.outer(
            errors, errors
        )
        owners = np.repeat(np.arange(len(margins)), [m.moments.shape[1] for m in margins])
        scales = np.sqrt(np.maximum(np.diag(covariance), 1e-12))
        noise = covariance / np.outer(scales, scales) * shared[np.ix_(owners, owners)]
        noise += covariance / population.reference_rows
        noise += np.diag(0.1 * errors[owners] ** 2 + _SLACK**2 * gap @ gap / len(margins))
        variances, axes = np.linalg.eigh(noise)
        standard = (axes / np.sqrt(np.maximum(variances, 0.1 * errors.min() ** 2))).T

        shapes = [
            _DISPLACEMENT_SHAPE if m.is_smooth else [_LEVEL_SHAPE] * len(m.shares) for m in margins
        ]
        return cls(
            standard @ gap,
            standard @ np.concatenate([each.contrast @ each.margin.moments for each in compared]),
            {m.coordinate: standard @ (weighted @ _selectors(few, m)) for m in margins},
            standard * np.concatenate(shapes),
        )

    def selection(self) -> tuple[tuple[int, ...], bool]:
        """The features by which the reference was most likely selected, and whether selection is
        likelier than not. An empty tuple stands for all."""
        found = [(by, float(evidence[0])) for by, evidence in self.evidence(np.zeros(1))]
        selections = {by: evidence for by, evidence in found if by is not None}
        chance = np.exp(logsumexp([*selections.values()]) - logsumexp([e for _, e in found]))
        return max(selections, key=selections.__getitem__), bool(chance > 1 / 2)

    def evidence(self, excesses: Floats) -> Iterator[tuple[tuple[int, ...] | None, Floats]]:
        """For each fault, the features that select, and the log of its prior times its likelihood
        if the study's share of positives is higher than the reference's by each of ``excesses``."""
        both = np.column_stack([self.gap, self.contrast])
        for by, chance, loadings in self._faults():
            factor = np.linalg.cholesky(np.eye(loadings.shape[1]) + loadings.T @ loadings)
            explained = np.linalg.solve(factor, loadings.T @ both)
            (gap, across), (_, contrast) = both.T @ both - explained.T @ explained
            misfit = gap - 2 * excesses * across + excesses**2 * contrast
            yield by, np.log(chance) - np.log(np.diag(factor)).sum() - misfit / 2

    def _faults(self) -> Iterator[tuple[tuple[int, ...] | None, float, Floats]]:
        """The features that select, the prior chance, and the gaps of its standard causes."""
        for count, chance in ((1, 0.2), (2, 0.15)):
            subsets = list(itertools.combinations(self.selections, count))
            for by in subsets:
                loadings = np.hstack([self.selections[c] for c in by])
                yield by, chance / len(subsets), _NARROW_SELECTION * loadings
        broad = _BROAD_SELECTION * np.hstack([*self.selections.values()])
        yield (), 0.1, broad
        for size, chance in ((0, 0.3), (0.05, 0.08), (0.2, 0.1), (0.5, 0.02)):  # In SDs.
            yield None, chance, size * self.displacements
        yield None, 0.05, np.hstack([broad, 0.1 * self.displacements])


def _selectors(nodes: Nodes, margin: Margin) -> Floats:
    """The functions of a feature by which people may be selected, each at its relative size."""
    if not margin.is_smooth:
        return _LEVEL_SHAPE * margin.moments_at(nodes.points)
    ties = np.unique(nodes.points[:, margin.coordinate], return_inverse=True)[1]
    z = normal_scores(np.bincount(ties, nodes.weights).astype(np.float64), 0.005)[ties]
    return np.asarray(np.c_[z, z**2 / 2**0.5, (z**3 - 3 * z) / 6**0.5] * _SELECTION_SHAPE)
