"""How each table sampled the two labels, and what matching did to the population."""

import attrs
import numpy as np
from scipy.special import chdtrc, logit

from oracles.arrays import Bools, Floats
from oracles.interface import Partition
from sqlearn.learners.likelihood.counts import Counts
from sqlearn.learners.likelihood.population import Population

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


def one_label(counts: Counts) -> Bools:
    """The tables that lack a label by design, not by chance."""
    return np.asarray(~counts.has_both_labels & rates_differ(counts))


def anchor_rate(counts: Counts) -> float:
    """The pooled label rate. A table of one label says nothing about it."""
    both = ~one_label(counts)
    if both.all() or not both.any():
        return counts.pooled_rate
    return float(counts.by_table(counts.positives)[both].sum() / counts.sizes[both].sum())


def log_odds_offsets(counts: Counts, rate: float) -> Floats:
    """Each table's log odds against ``rate``: all the same, unless they differ beyond chance."""
    pooled = np.full(len(counts.partitions), counts.pooled_rate)
    return np.asarray(logit(table_rates(counts) if rates_differ(counts) else pooled) - logit(rate))


def informative_tables(counts: Counts) -> Counts:
    """Among several sources, a table of one label is explained by its intercept, and is dropped.
    One that alone shows a feature stays, to be compared with the reference."""
    if not counts.several_sources:
        return counts
    both = counts.has_both_labels
    shown = {c for table in np.flatnonzero(both) for c in counts.partitions[table].focus}
    kept = [[t] for t, p in enumerate(counts.partitions) if both[t] or not shown >= set(p.focus)]
    # Cases from one place and controls from another can only be compared with each other.
    return counts.added(kept) if both.any() else counts.pooled()


def with_both_labels(counts: Counts, masses: Floats, rate: float, noise_share: float) -> Counts:
    """Complete each table of one label: the other label's rows are the rest of the population."""
    labelled = np.array([counts.negatives, counts.positives])
    for table in np.flatnonzero(one_label(counts) & (counts.sizes > 0)):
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
    largest = counts.sizes.argmax()
    totals, rate = shares * counts.sizes[largest], counts.pooled_rate
    overlap = np.pad(counts.overlap, (0, 1))
    overlap[-1] = overlap[:, -1] = overlap[largest]
    overlap[-1, -1] = 1
    return attrs.evolve(
        counts,
        partitions=(*counts.partitions, partition),
        negatives=np.append(counts.negatives, totals * (1 - rate)),
        positives=np.append(counts.positives, totals * rate),
        overlap=overlap,
        sources=(*counts.sources, counts.sources[largest]),
    )


def as_matched(population: Population, counts: Counts, matched: tuple[int, ...]) -> Population:
    """Reweight the rows until the matched features are distributed as in the study."""
    tables = [t for t, p in enumerate(counts.partitions) if set(p.focus) <= set(matched)]
    wanted = np.zeros(len(counts.totals))
    for table in tables:  # Several sources may have counted the same cells.
        alike = [t for t in tables if counts.partitions[t] == counts.partitions[table]]
        totals = np.sum([counts.totals[counts.slices[t]] for t in alike], axis=0)
        wanted[counts.slices[table]] = totals / max(totals.sum(), 1e-300)
    weights = population.weights
    for table in tables * (_RAKING_SWEEPS if len(tables) > 1 else 1):
        cells = population.cells[:, table]
        shares = np.bincount(cells, weights, minlength=population.size)
        weights = weights * (wanted / np.where(shares > 0, shares, 1))[cells]
    return (
        attrs.evolve(population, weights=weights / weights.sum()) if weights.any() else population
    )
