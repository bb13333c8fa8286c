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
from scipy.special import expit, logit, logsumexp, rel_entr, softmax

from oracles.arrays import Floats
from oracles.distributions import Nodes
from oracles.interface import Partition
from sqlearn.cells.bases import LevelBasis, LinearBasis
from sqlearn.cells.calibrating import Margin, reweighted
from sqlearn.cells.one_way import one_way
from sqlearn.cells.ranks import normal_scores
from sqlearn.cells.thinning import SAMPLE_ROWS, few_nodes
from sqlearn.learners.likelihood.population import Population

PLAIN_OVERSAMPLING = np.log(1.5)
"""In the log odds of the label."""
_OVERSAMPLINGS = np.linspace(PLAIN_OVERSAMPLING, 6, 200)
_HARMLESS = 1.5
"""The cost of a needless refusal, in log loss, over the prior odds of undeclared oversampling: 0.15
over 1 to 10. Chosen in simulations and on real tables."""
_RARE, _BALANCED, _UNDESIGNED = 0.3, 0.6, 0.03
"""A design oversamples a rare label until it is at most about as common as the other. Oversampling
from above the first share, or to above the second, has the third as its relative chance."""

_MOST_FEATURES = 16
_NARROW_SELECTION, _BROAD_SELECTION = 0.4, 0.15
"""The prior SD of the log chance of selection, for one SD of one of a few features, or of each."""
_BENDS = (0.1, 0.4)
"""How far the chance of selection may bend, against its slope: a little, or as at a cut-off."""
_STRAYS, _LEVEL_SHAPE = np.array([0.4, 0.4, 0.3, 0.2]), 0.7
"""Against a shift: how far a number's moments stray by themselves, and any change in a level."""
_EFFECT = 0.5
"""The prior SD of a moment's weight in the log odds."""
_SHIFT = 0.2
"""A typical displacement, in SDs. Spreads change by half as much."""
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
    departure = Departure.of(population, compare(population, rate))
    rates = expit(logit(rate) + np.r_[-_OVERSAMPLINGS, _OVERSAMPLINGS])
    before, after = (np.where(rates < rate, share, 1 - share) for share in (rates, rate))
    prior = np.where((before < _RARE) & (after < _BALANCED), 1, _UNDESIGNED)
    harms = rel_entr(rates, rate) + rel_entr(1 - rates, 1 - rate)
    cohort = logsumexp(departure.evidence(np.zeros(1)))
    noise = departure.noise + (rate - implied) ** 2 * departure.contrast_noise
    oversampled = attrs.evolve(departure, noise=noise).evidence(rate - rates)
    harm = logsumexp(oversampled, b=prior * harms / len(_OVERSAMPLINGS))
    return bool(harm - cohort > np.log(_HARMLESS))


@attrs.frozen(eq=False)
class Fault:
    """Something that may be wrong with a reference."""

    chance: float
    """Relative to that of a reference that is right."""
    loadings: Floats
    """It leaves a gap of these columns times standard normal sizes."""
    selecting: tuple[int, ...] | None = None
    """If its rows were selected, by which features. Empty for all of them."""


@attrs.frozen(eq=False)
class Departure:
    """The moments of the features that differ most."""

    gap: Floats
    contrast: Floats
    noise: Floats
    """The covariance of ``gap`` when nothing is wrong."""
    contrast_noise: Floats
    faults: list[Fault]
    """The first is that nothing is wrong."""

    @classmethod
    def of(cls, population: Population, compared: Sequence[Comparison]) -> "Departure":
        compared = sorted(compared, key=lambda each: each.gap @ each.gap)[-_MOST_FEATURES:]
        margins, few = [each.margin for each in compared], few_nodes(population.nodes, SAMPLE_ROWS)
        columns = np.hstack([margin.moments_at(few.points) for margin in margins])
        # Covariances halfway between the reference and the study predict a large gap far better.
        halfway = np.sqrt(few.weights * reweighted(few, margins).weights)
        halfway /= halfway.sum()
        weighted = (columns - halfway @ columns).T * halfway
        covariance, gap = weighted @ columns, np.concatenate([each.gap for each in compared])
        # The study's moments are correlated as the reference's are, where they share rows.
        parts = np.sqrt([each.table_rows / each.table_rows.sum() for each in compared])
        owners = np.repeat(np.arange(len(margins)), [m.moments.shape[1] for m in margins])
        shared = np.minimum(parts @ population.tables.overlap @ parts.T, 1)[np.ix_(owners, owners)]
        variances = np.array([1 / margin.rows for margin in margins])[owners]
        scales = np.sqrt(variances / np.maximum(np.diag(covariance), 1e-12))
        drawn = covariance * shared * np.outer(scales, scales) + np.diag(0.1 * variances)
        noise = drawn + covariance / population.reference_rows
        noise += _SLACK**2 * gap @ gap / len(margins) * np.eye(len(gap))
        # The contrast is a covariance with the risk, so correlated features smooth its noise.
        rate = population.tables.pooled_rate
        prior = _EFFECT**2 * (covariance @ covariance + 0.02 * np.eye(len(gap)))
        smoother = prior @ np.linalg.pinv(prior + drawn / (rate * (1 - rate)), hermitian=True)
        contrast = smoother @ np.concatenate([c.contrast @ c.margin.moments for c in compared])
        faults = list(_faults(few, margins, weighted))
        return cls(gap, contrast, noise, prior - smoother @ prior, faults)

    def selection(self) -> tuple[tuple[int, ...], bool]:
        """The features by which the reference was most likely selected, and whether selection is
        the likelier kind of fault. An empty tuple stands for all."""
        faults, evidence = self.faults[1:], self.evidence(np.zeros(1))[1:, 0]
        selected = np.array([fault.selecting is not None for fault in faults])
        best = faults[np.where(selected, evidence, -np.inf).argmax()]
        return best.selecting or (), bool(softmax(evidence)[selected].sum() > 1 / 2)

    def evidence(self, excesses: Floats) -> Floats:
        """As ``[fault, excess]``, the log of the fault's chance times its likelihood, if the
        study's share of positives exceeds the reference's by so much."""
        variances, axes = np.linalg.eigh(self.noise)
        scales = np.sqrt(np.maximum(variances, 1e-6 * variances[-1]))
        standard = (axes / scales).T
        both, found = standard @ np.column_stack([self.gap, self.contrast]), []
        for fault in self.faults:
            loadings = standard @ fault.loadings
            factor = np.linalg.cholesky(np.eye(loadings.shape[1]) + loadings.T @ loadings)
            explained = np.linalg.solve(factor, loadings.T @ both)
            (gap, across), (_, contrast) = both.T @ both - explained.T @ explained
            misfit = gap - 2 * excesses * across + excesses**2 * contrast
            found.append(np.log(fault.chance) - np.log(np.diag(factor)).sum() - misfit / 2)
        return np.asarray(found - np.log(scales).sum())


def _faults(nodes: Nodes, margins: Sequence[Margin], weighted: Floats) -> Iterator[Fault]:
    """``weighted`` takes a function of the nodes to its covariance with each moment."""
    from scipy.linalg import block_diag

    yield Fault(1.0, np.zeros((len(weighted), 0)))
    slopes, bends = zip(
        *([weighted @ f for f in _selectors(nodes, m)] for m in margins), strict=True
    )
    for (count, chance), bend in itertools.product(((1, 0.1), (2, 0.075)), _BENDS):
        subsets = list(itertools.combinations(range(len(margins)), count))
        for subset in subsets:
            loadings = np.hstack([np.c_[slopes[i], bend * bends[i]] for i in subset])
            selecting = tuple(margins[i].coordinate for i in subset)
            yield Fault(chance / len(subsets), _NARROW_SELECTION * loadings, selecting)
    yield Fault(0.1, broad := _BROAD_SELECTION * np.hstack(slopes), ())

    shifts = [_shifts(nodes, margin) for margin in margins]
    strays = [_STRAYS if m.is_smooth else [_LEVEL_SHAPE] * len(m.shares) for m in margins]
    apart = _SHIFT * np.hstack([block_diag(*shifts), np.diag(np.concatenate(strays))])
    for chance, size in ((0.08, 0.25), (0.1, 1), (0.02, 2.5)):
        yield Fault(chance, size * apart)
    yield Fault(0.03, np.hstack([_SHIFT * np.vstack(shifts), 0.15 * apart]))  # All drift alike.
    yield Fault(0.05, np.hstack([broad, 0.5 * apart]))


def _shifts(nodes: Nodes, margin: Margin) -> Floats:
    """How a number's moments change with a shift of its values, and with a stretch."""
    if not margin.is_smooth:
        return np.zeros((len(margin.shares), 2))
    values = nodes.points[:, margin.coordinate]
    line = LinearBasis.of(values, nodes.weights)
    steps = _SHIFT * np.c_[np.full(len(values), line.scale), (values - line.centres) / 2]
    cells = np.digitize(
        [values[:, None] + steps, values[:, None] - steps], margin.partition.edges[0]
    )
    above, below = np.einsum("n,snkm->smk", nodes.weights, margin.moments[cells])
    return np.asarray((above - below) / (2 * _SHIFT))


def _selectors(nodes: Nodes, margin: Margin) -> tuple[Floats, Floats]:
    """The functions of a feature by which people may be selected: straight ones, and bends."""
    moments = margin.moments_at(nodes.points)
    if not margin.is_smooth:
        return _LEVEL_SHAPE * moments, moments[:, :0]
    ties = np.unique(nodes.points[:, margin.coordinate], return_inverse=True)[1]
    z = normal_scores(np.bincount(ties, nodes.weights).astype(np.float64), 0.005)[ties]
    return z[:, None], np.c_[z**2, z - moments[:, 0], moments[:, 1:]] / 2
