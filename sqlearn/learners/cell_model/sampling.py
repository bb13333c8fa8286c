"""How each table sampled the two labels, and what matching did to the population."""

import attrs
import numpy as np
from scipy.special import chdtrc, logit

from oracles.arrays import Bools, Floats
from oracles.interface import Partition
from sqlearn.learners.cell_model.counts import Counts
from sqlearn.learners.cell_model.population import Population

OFFSET_LEVEL = 1e-3
"""The chance of giving offsets to tables that sample the labels alike."""
_RAKING_SWEEPS = 20


def table_rates(counts: Counts) -> Floats:
    """Each table's share of positives, kept off 0 and 1."""
    return (counts.by_table(counts.positives) + 0.5) / (counts.sizes + 1)


def rates_differ(counts: Counts) -> bool:
    """Pearson's test. Shared rows only make it more cautious."""
    pooled = counts.pooled_rate
    gaps = counts.by_table(counts.positives) - pooled * counts.sizes
    # The continuity correction matters when positives are few.
    excess = np.maximum(np.abs(gaps) - 0.5, 0)
    statistic = np.sum(excess**2 / (np.maximum(counts.sizes, 1) * pooled * (1 - pooled) + 0.5))
    several = len(counts.partitions) > 1 and not counts.exact
    return several and bool(chdtrc(len(counts.partitions) - 1, statistic) < OFFSET_LEVEL)


def _one_label(counts: Counts) -> Bools:
    """The tables that lack a label by design, not by chance."""
    rarer = np.minimum(counts.by_table(counts.negatives), counts.by_table(counts.positives))
    return np.asarray((rarer == 0) & rates_differ(counts))


def anchor_rate(counts: Counts) -> float:
    """The pooled label rate. A table of one label says nothing about it."""
    both = ~_one_label(counts)
    if both.all() or not both.any():
        return counts.pooled_rate
    return float(counts.by_table(counts.positives)[both].sum() / counts.sizes[both].sum())


def log_odds_offsets(counts: Counts, rate: float) -> Floats:
    """Each table's log odds against ``rate``: all the same, unless they differ beyond chance."""
    pooled = np.full(len(counts.partitions), counts.pooled_rate)
    return np.asarray(logit(table_rates(counts) if rates_differ(counts) else pooled) - logit(rate))


def with_both_labels(counts: Counts, masses: Floats, rate: float, noise_share: float) -> Counts:
    """Complete each table of one label: the other label's rows are the rest of the population."""
    labelled = np.array([counts.negatives, counts.positives])
    for table in np.flatnonzero(_one_label(counts) & (counts.sizes > 0)):
        cells, size = counts.slices[table], counts.sizes[table]
        seen = int(counts.positives[cells].any())
        share = rate if seen else 1 - rate
        rest = np.maximum(masses[cells] - share * labelled[seen, cells] / size, 0)
        # As many rows as give the cells' log odds the variance that they really have.
        labelled[1 - seen, cells] = rest / rest.sum() * size / ((1 - share) ** -2 - 1)
        labelled[:, cells] /= 1 + size * noise_share
    return attrs.evolve(counts, negatives=labelled[0], positives=labelled[1])


def with_matched_table(counts: Counts, partition: Partition, shares: Floats) -> Counts:
    """Add the table that matching implies: the same label rate in every band."""
    totals = shares * counts.sizes.max()
    overlap = np.pad(counts.overlap, (0, 1))
    overlap[-1] = overlap[:, -1] = overlap[counts.sizes.argmax()]
    overlap[-1, -1] = 1
    return attrs.evolve(
        counts,
        partitions=(*counts.partitions, partition),
        negatives=np.append(counts.negatives, totals * (1 - counts.pooled_rate)),
        positives=np.append(counts.positives, totals * counts.pooled_rate),
        overlap=overlap,
    )


def as_matched(population: Population, counts: Counts, matched: tuple[int, ...]) -> Population:
    """Reweight the rows until the matched features are distributed as in the study."""
    tables = [t for t, p in enumerate(counts.partitions) if set(p.focus) <= set(matched)]
    wanted = counts.totals / np.maximum(counts.sizes, 1e-300)[counts.table_of_cell]
    weights = population.weights
    for table in tables * (_RAKING_SWEEPS if len(tables) > 1 else 1):
        cells = population.cells[:, table]
        shares = np.bincount(cells, weights, minlength=population.size)
        weights = weights * (wanted / np.where(shares > 0, shares, 1))[cells]
    return (
        attrs.evolve(population, weights=weights / weights.sum()) if weights.any() else population
    )
