"""One round of cell queries, the tables that come back, and how each sampled the two labels."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence

import attrs
import numpy as np
from scipy.special import chdtrc, logit

from oracles.arrays import Bools, Floats, Ints
from oracles.interface import CellAnswer, CellQuery, Oracle, Partition
from sqlearn.cells.layout import MAX_CELLS
from sqlearn.cells.score import Kind
from sqlearn.learners.likelihood.result import SIGMAS, FeatureMismatch

EXACT_ROWS = 1e10
"""What an exact answer counts as. More would only fit rounding and integration error."""
OFFSET_LEVEL = 1e-3
"""The chance of giving offsets to tables that sample the labels alike."""
MOST_SHARED = 0.2
"""Of the rows of two two-way tables, for both to be fitted."""
_ROUNDING_VARIANCE = 1e-20


@attrs.frozen(slots=False, eq=False)
class CellTables:
    """Several tables, with their cells side by side."""

    partitions: tuple[Partition, ...]
    answers: tuple[CellAnswer, ...]
    """With ``frequencies`` as ``[cell, label]``. Added noise can make some of them negative."""
    overlap: Floats
    """The rows that two tables share, over the geometric mean of their sizes; 0 if unknown."""
    exact: bool
    disclosed_flips: tuple[float, float] | None
    """The flip rates of negatives and of positives in these counts, if the oracle knows them."""
    sources: tuple[str, ...]
    """The name of each table's source."""
    masses: Floats | None = None
    """The share of the inputs in each cell, which steadies `shares` against added noise."""
    trend_only: frozenset[Partition] = frozenset()
    """The tables whose views declare that only their trend is evidence."""

    @functools.cached_property
    def frequencies(self) -> Floats:
        return np.concatenate([answer.frequencies for answer in self.answers])

    @functools.cached_property
    def noise(self) -> Floats:
        """For each table, the variance that is added to each of its frequencies."""
        return np.array([answer.noise_variance for answer in self.answers])

    @functools.cached_property
    def shares(self) -> Floats:
        """Of its table's rows in each cell, before noise: the best linear predictor."""
        seen: Floats = self.frequencies.sum(axis=1)
        if self.masses is None or not self.noise.any():
            return np.maximum(seen, 0)
        gaps, noise = seen - self.masses, 2 * self.noise[self.table_of_cell]
        by_chance = [1 / answer.effective_size for answer in self.answers]
        spread = np.maximum(self.by_table(gaps**2 - noise), by_chance)[self.table_of_cell]
        noise_parts: Floats = noise / (spread * self.masses + noise + 1e-300)
        return np.maximum(seen - gaps * noise_parts, 0)

    def residuals(self, rates: Floats) -> Floats:
        """Observed less fitted label rates. They are linear in the frequencies, so that added
        noise does not bias them as it does a ratio."""
        excess: Floats = self.frequencies[:, 1] - rates * self.frequencies.sum(axis=1)
        return excess / np.where(self.shares > 0, self.shares, np.inf)

    def rate_variances(self, rates: Floats) -> tuple[Floats, Floats]:
        """Of the `residuals`, as the oracle declares them: in all, and from the draw of rows."""
        shares = np.where(self.shares > 0, self.shares, 1)
        # A fraction of a row of each label keeps a cell fitted as pure from infinite precision.
        rows = shares * self.sizes[self.table_of_cell]
        rates = (rates * rows + 0.25) / (rows + 0.5)

        def declared(answers: Iterable[CellAnswer]) -> Floats:
            each = zip(answers, self.slices, strict=True)
            return np.concatenate([a.rate_variance(shares[part], rates[part]) for a, part in each])

        total = declared(self.answers)
        if not self.noise.any():
            return total, total
        return total, declared(attrs.evolve(answer, added_variance=0.0) for answer in self.answers)

    @functools.cached_property
    def labelled(self) -> Floats:
        """As ``[cell, label]``, rows that would be as precise as the answers are declared to be.

        Checks and starting points use these. Without added noise, they are the rows counted.
        """
        return np.concatenate([_equivalent_rows(answer) for answer in self.answers])

    @property
    def negatives(self) -> Floats:
        return self.labelled[:, 0]

    @property
    def positives(self) -> Floats:
        return self.labelled[:, 1]

    @property
    def has_both_labels(self) -> Bools:
        """For each table."""
        return np.asarray((self.by_table(self.negatives) > 0) & (self.by_table(self.positives) > 0))

    @property
    def several_sources(self) -> bool:
        return len(set(self.sources)) > 1

    @functools.cached_property
    def starts(self) -> Ints:
        return np.cumsum([0, *(partition.size for partition in self.partitions)])

    @functools.cached_property
    def slices(self) -> list[slice]:
        return list(itertools.starmap(slice, itertools.pairwise(self.starts.tolist())))

    @functools.cached_property
    def table_of_cell(self) -> Ints:
        return np.repeat(np.arange(len(self.partitions)), np.diff(self.starts))

    @functools.cached_property
    def totals(self) -> Floats:
        return self.negatives + self.positives

    @functools.cached_property
    def rates(self) -> Floats:
        """Each cell's share of positives; 0 if it is empty."""
        return self.positives / np.where(self.totals > 0, self.totals, 1)

    @functools.cached_property
    def sizes(self) -> Floats:
        return self.by_table(self.totals)

    @property
    def pooled_rate(self) -> float:
        return float(self.positives.sum() / self.totals.sum())

    @property
    def only_label(self) -> int | None:
        """The label of every row, if they all have the same one."""
        return None if self.positives.any() and self.negatives.any() else int(self.positives.any())

    @property
    def shares_rows(self) -> bool:
        return bool(np.count_nonzero(self.overlap) > len(self.overlap))

    def by_table(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts[:-1])

    def added(self, groups: Sequence[Sequence[int]]) -> "CellTables":
        """One table for each group, whose tables have the same cells."""
        sizes = np.array([answer.effective_size for answer in self.answers])
        member, answers = np.zeros((len(groups), len(sizes))), []
        for row, group in zip(member, map(list, groups), strict=True):
            row[group] = parts = sizes[group] / sizes[group].sum()
            frequencies = np.tensordot(parts, [self.answers[t].frequencies for t in group], 1)
            answers.append(_answer(frequencies, sizes[group].sum(), parts**2 @ self.noise[group]))
        overlap = np.minimum(np.sqrt(member) @ self.overlap @ np.sqrt(member).T, 1)
        np.fill_diagonal(overlap, 1)
        return attrs.evolve(
            self,
            partitions=tuple(self.partitions[group[0]] for group in groups),
            answers=tuple(answers),
            overlap=overlap,
            sources=tuple(self.sources[group[0]] for group in groups),
        )

    def coarsened(self, table: int, firsts: Ints) -> "CellTables":
        """With the cells of a one-way table added up, from each of ``firsts`` to the next."""
        partitions, answers = list(self.partitions), list(self.answers)
        (focus, [edges]), answer = (
            (partitions[table].focus, partitions[table].edges),
            answers[table],
        )
        partitions[table] = Partition(focus, [edges[firsts[1:] - 1]])
        answers[table] = _answer(np.add.reduceat(answer.frequencies, firsts), answer.effective_size)
        return attrs.evolve(self, partitions=tuple(partitions), answers=tuple(answers))

    def only(self, chosen: Iterable[int]) -> "CellTables":
        return self.added([[table] for table in chosen])

    def pooled(self) -> "CellTables":
        """As if from one source."""
        if not self.several_sources:
            return self
        groups: dict[Partition, list[int]] = {}
        for table, partition in enumerate(self.partitions):
            groups.setdefault(partition, []).append(table)
        return attrs.evolve(self.added(list(groups.values())), sources=("",) * len(groups))


def _answer(frequencies: Floats, size: float, noise: float = 0.0) -> CellAnswer:
    return CellAnswer(
        frequencies, 0.0, effective_size=size, added_variance=noise, frequencies=frequencies
    )


def _equivalent_rows(answer: CellAnswer) -> Floats:
    shares = np.maximum(answer.frequencies, 0)
    if not (noise := answer.noise_variance * len(shares)):
        return shares * answer.effective_size
    # Clipping must not make a rare label commoner.
    labels = np.maximum(answer.frequencies.sum(axis=0), math.sqrt(noise))
    shares *= labels / np.maximum(shares.sum(axis=0), 1e-300)
    return np.asarray(shares / (1 / answer.effective_size + noise / labels.min()))


def ask_tables(oracle: Oracle, kinds: Sequence[Kind], queries: Sequence[CellQuery]) -> CellTables:
    guarded = [_guarded(query, oracle, kinds) for query in queries]
    answers = oracle.ask(guarded, rounds=1, strict=False)
    exact = all(math.isinf(answer.effective_size) for answer in answers)
    known = answers.overlap_known and not exact
    overlap = answers.correlation_bound if known else np.eye(len(queries))
    np.fill_diagonal(overlap, 1)
    undone = answers[0].correction
    flips = None if undone is None else (float(undone[0, 1]), float(undone[1, 0]))
    partitions, sources = zip(*((q.partition, q.source or "") for q in queries), strict=True)
    unguarded = tuple(map(_unguarded, queries, answers))
    views = itertools.islice(oracle.views, MAX_CELLS)  # No more published tables can be fitted.
    trends = frozenset(Partition(v.focus, v.edges) for v in views if v.edges and v.trend_only)
    tables = CellTables(partitions, unguarded, overlap, exact, flips, sources, trend_only=trends)
    return _without_recounted_pairs(tables, oracle)


def _without_recounted_pairs(tables: CellTables, oracle: Oracle) -> CellTables:
    """Drop the two-way tables that count each other's rows, where one-way tables have those rows.

    A row that shows many features is in the table of each of its pairs. Such tables nearly
    determine one another, so least squares leans on their small differences. Those are mostly the
    reference's noise, which the fit would take for information and so narrow its intervals.
    """
    foci = [partition.focus for partition in tables.partitions]
    singles = {focus[0] for focus in foci if len(focus) == 1}
    pairs = np.array([len(focus) == 2 for focus in foci])
    shared = (tables.overlap - np.eye(len(foci)))[:, pairs].max(axis=1, initial=0)
    recounted = [
        table
        for table in np.flatnonzero(pairs & (shared > MOST_SHARED))
        if all(c in singles and oracle.edges(c) is None for c in foci[table])
    ]
    kept = [[table] for table in range(len(foci)) if table not in recounted]
    return tables.added(kept) if recounted else tables


def _guarded(query: CellQuery, oracle: Oracle, kinds: Sequence[Kind]) -> CellQuery:
    """With a cell at each end of a reference's levels, to catch rows that have another."""
    guarded = [kinds[c] == "categorical" and oracle.edges(c) is None for c in query.focus]
    if not (any(guarded) and oracle.inputs.support):
        return query
    edges = [
        np.arange(-1, len(row) + 1) + 0.5 if guard else row
        for row, guard in zip(query.edges, guarded, strict=True)
    ]
    return attrs.evolve(query, edges=edges)


def _unguarded(query: CellQuery, answer: CellAnswer) -> CellAnswer:
    shares, noise = answer.frequencies, answer.noise_variance
    for axis, cells in enumerate(query.partition.shape):
        if shares.shape[axis] > cells:
            guards = shares.take([0, -1], axis)
            if answer.samples and (stray := guards.sum()) > SIGMAS * math.sqrt(noise * guards.size):
                raise FeatureMismatch(
                    query.focus[axis],
                    f"has a level that the reference lacks in {stray:.2%} of its labelled rows. "
                    f"Code its levels from 0 to {cells - 1} in both.",
                )
            shares = shares.take(range(1, cells + 1), axis)
    size = min(answer.effective_size, EXACT_ROWS)
    return _answer(shares.reshape(-1, 2), size, noise * (noise > _ROUNDING_VARIANCE))


def table_rates(tables: CellTables) -> Floats:
    """Each table's share of positives, kept off 0 and 1."""
    return (tables.by_table(tables.positives) + 0.5) / (tables.sizes + 1)


def rates_differ(tables: CellTables) -> bool:
    """Pearson's test. Shared rows only make it more cautious."""
    pooled = tables.pooled_rate
    gaps = tables.by_table(tables.positives) - pooled * tables.sizes
    # The continuity correction matters when positives are few.
    excess = np.maximum(np.abs(gaps) - 0.5, 0)
    statistic = np.sum(excess**2 / (np.maximum(tables.sizes, 1) * pooled * (1 - pooled) + 0.5))
    several = len(tables.partitions) > 1 and not tables.exact
    return several and bool(chdtrc(len(tables.partitions) - 1, statistic) < OFFSET_LEVEL)


def one_label(tables: CellTables) -> Bools:
    """The tables that lack a label by design, not by chance."""
    return np.asarray(~tables.has_both_labels & rates_differ(tables))


def anchor_rate(tables: CellTables) -> float:
    """The pooled label rate. A table of one label says nothing about it."""
    both = ~one_label(tables)
    if both.all() or not both.any():
        return tables.pooled_rate
    return float(tables.by_table(tables.positives)[both].sum() / tables.sizes[both].sum())


def log_odds_offsets(tables: CellTables, rate: float) -> Floats:
    """Each table's log odds against ``rate``: all the same, unless they differ beyond chance."""
    pooled = np.full(len(tables.partitions), tables.pooled_rate)
    return np.asarray(logit(table_rates(tables) if rates_differ(tables) else pooled) - logit(rate))


def informative_tables(tables: CellTables) -> CellTables:
    """Among several sources, a table of one label is explained by its intercept, and is dropped.
    One that alone shows a feature stays, to be compared with the reference."""
    if not tables.several_sources:
        return tables
    both = tables.has_both_labels
    shown = {c for table in np.flatnonzero(both) for c in tables.partitions[table].focus}
    kept = [[t] for t, p in enumerate(tables.partitions) if both[t] or not shown >= set(p.focus)]
    # Cases from one place and controls from another can only be compared with each other.
    return tables.added(kept) if both.any() else tables.pooled()


def with_both_labels(
    tables: CellTables, masses: Floats, rate: float, noise_share: float
) -> CellTables:
    """Complete each table of one label: the other label's rows are the rest of the population."""
    answers = list(tables.answers)
    for table in np.flatnonzero(one_label(tables) & (tables.sizes > 0)):
        cells, size = tables.slices[table], tables.sizes[table]
        rows = tables.labelled[cells].copy()
        seen = int(rows[:, 1].any())
        share = rate if seen else 1 - rate
        rest = np.maximum(masses[cells] - share * rows[:, seen] / size, 0)
        # As many rows as give the cells' log odds the variance that they really have.
        rows[:, 1 - seen] = rest / rest.sum() * size / ((1 - share) ** -2 - 1)
        answers[table] = _answer(rows / rows.sum(), rows.sum() / (1 + size * noise_share))
    return attrs.evolve(tables, answers=tuple(answers), masses=masses)


def with_matched_table(tables: CellTables, partition: Partition, shares: Floats) -> CellTables:
    """Add the table that matching implies: the same label rate in every band."""
    largest = tables.sizes.argmax()
    frequencies = np.outer(shares, [1 - tables.pooled_rate, tables.pooled_rate])
    overlap = np.pad(tables.overlap, (0, 1))
    overlap[-1] = overlap[:, -1] = overlap[largest]
    overlap[-1, -1] = 1
    return attrs.evolve(
        tables,
        partitions=(*tables.partitions, partition),
        answers=(*tables.answers, _answer(frequencies, tables.sizes[largest])),
        overlap=overlap,
        sources=(*tables.sources, tables.sources[largest]),
    )
