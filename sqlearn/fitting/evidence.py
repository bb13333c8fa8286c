"""From a dataset to the oracle that answers for it."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats
from oracles.backends import CountsOracle, PooledOracle, StreamOracle, TableOracle
from oracles.interface import Oracle
from sqlearn.cells.layout import cell_edges, standard_queries
from sqlearn.data.dataset import Dataset
from sqlearn.data.labels import Labels
from sqlearn.data.names import listed
from sqlearn.data.notes import Diagnostic
from sqlearn.data.published.assembly import PublishedCounts, agreed_labels
from sqlearn.data.published.pooling import pooled
from sqlearn.data.published.tables import (
    Axis,
    PublishedTable,
    code_table,
    rows_in_common,
    same_subjects,
)
from sqlearn.data.reference import Reference
from sqlearn.data.rows import SourceRows
from sqlearn.fitting.options import Options
from sqlearn.learners.likelihood import LikelihoodLearner
from sqlearn.losses.error_bound import bound_edges


@attrs.frozen(eq=False)
class OracleOfData:
    """An oracle, and the names behind its coordinates and classes."""

    oracle: Oracle
    reference: Reference
    """With the notes on how the data were read."""
    labels: Labels
    rows: int
    """How many labelled rows show a feature."""
    outcomes: tuple[float, ...] = ()
    """Those rows by class. Empty for counts, whose tables may overlap."""
    shown: tuple[float, ...] = ()
    """How many of them show each feature. Empty for counts."""
    counted: bool = attrs.field(default=True, kw_only=True)
    """False if some counts were rebuilt from rounded or summarised figures."""


def oracle_of(dataset: Dataset, options: Options) -> OracleOfData:
    if dataset.counts and dataset.reference is None and not dataset.independent:
        raise ValueError(
            "Counts say nothing of how features vary together, so a reference is needed. Give a "
            "table of unlabelled rows from the same population with --reference FILE, or if the "
            "features are independent, say --reference independent."
        )
    labels = dataset.classes(Labels.of) if dataset.rows else Labels()
    reference, parts = dataset.prepare(prevalence=options.prevalence)
    if not parts:
        return _of_rows(dataset, reference, labels, options)
    if any(part.summaries for part in parts):
        from sqlearn.data.published.tilting import with_summaries_counted  # Slow to import.

        shaped = (*options.banded, *options.smooth)
        parts = [with_summaries_counted(p, reference, options.prevalence, shaped) for p in parts]
    if not dataset.rows:
        return _of_counts(pooled(parts), reference, options)
    rows = _of_rows(dataset, reference, labels, options, alone=False)
    counts, fragments = pooled(parts), all(len(view.focus) == 1 for view in rows.oracle.views)
    one_class = not (all(rows.outcomes) and _outcomes(counts.tables).all())
    if fragments or one_class or not isinstance(options.learner, LikelihoodLearner | None):
        # They join the counts as one more source.
        return _of_counts(
            pooled([*parts, _standard_counts(rows, options)]), rows.reference, options
        )
    agreed = agreed_labels([each for each in (counts.labels, labels) if each is not None])
    published = _of_counts(attrs.evolve(counts, labels=agreed), rows.reference, options)
    oracle = PooledOracle(rows.oracle, published.oracle)
    return attrs.evolve(published, oracle=oracle, rows=rows.rows + published.rows)


def tabulate(dataset: Dataset, options: Options) -> PublishedCounts:
    """The answers to the cell queries that a fit would ask, by name."""
    labels, (reference, _) = dataset.classes(Labels.of), dataset.prepare(only_cells=True)
    rows = _of_rows(dataset, reference, labels, options, alone=False)
    return attrs.evolve(_standard_counts(rows, options), notes=rows.reference.diagnostics)


def _of_rows(
    dataset: Dataset, reference: Reference, labels: Labels, options: Options, alone: bool = True
) -> OracleOfData:
    """The first pass counts the cells that the default learner and the error bound will ask for."""
    inputs, edges = reference.inputs, []
    for i, kind in enumerate(options.kinds(reference.features)):
        # The learner looks on both sides of a category's levels for strays.
        others = [-0.5, len(reference.features[i].levels) - 0.5] * (kind == "categorical")
        others += bound_edges(inputs, i).tolist() if options.bound_error and alone else []
        edges.append(np.union1d(cell_edges(inputs, i, kind), others))
    rows = SourceRows(dataset, reference.features, labels.classes, edges)
    if alone:
        _require_both(rows.tally.outcomes, labels)
    oracle: Oracle = StreamOracle(rows, rows.views(), reference=inputs, bound=options.noise_rate)
    if not isinstance(options.learner, LikelihoodLearner | None):  # It may want fresh rows.
        x, y, weights = zip(*((b.x, b.y, b.weights) for b in rows.blocks(())), strict=True)
        oracle = TableOracle(
            np.concatenate(x),
            np.concatenate(y),
            reference=inputs,
            weights=np.concatenate(weights) if dataset.roles.frequency else None,
            bound=options.noise_rate,
            rng=options.seed,
        )
    noted = attrs.evolve(reference, diagnostics=(*reference.diagnostics, *rows.notes()))
    outcomes, shown = rows.tally.outcomes.tolist(), rows.tally.together.diagonal().tolist()
    return OracleOfData(oracle, noted, labels, round(sum(outcomes)), tuple(outcomes), tuple(shown))


def _standard_counts(data: OracleOfData, options: Options) -> PublishedCounts:
    features = data.reference.features
    queries = standard_queries(data.oracle, options.kinds(features))
    answers = data.oracle.ask(queries, strict=False)
    tables = (
        PublishedTable(
            [
                Axis.of(features[i], edges)
                for i, edges in zip(query.focus, query.edges, strict=True)
            ],
            np.rint(answer.frequencies * answer.effective_size),
        )
        for query, answer in zip(queries, answers, strict=True)
    )
    return PublishedCounts(tuple(tables), answers.shared_rows, data.labels)


def _of_counts(counts: PublishedCounts, reference: Reference, options: Options) -> OracleOfData:
    tables, labels = counts.tables, counts.labels or Labels()
    _require_both(_outcomes(tables), labels)
    groups = same_subjects(tables) if counts.shared_rows is None else []
    shared = rows_in_common(tables, groups) if counts.shared_rows is None else counts.shared_rows
    kept = [index for index, table in enumerate(tables) if table.has_rows]
    if not kept:
        raise ValueError(
            "No table counts more rows than its privacy noise could explain. Count more rows or "
            "fewer features, or publish at a larger epsilon."
        )
    # A table of lower efficiency is like a random part of its rows.
    shared = shared * np.outer(parts := [table.efficiency for table in tables], parts)
    oracle = CountsOracle(
        [code_table(tables[index], reference) for index in kept],
        reference=reference.inputs,
        shared_rows=shared[np.ix_(kept, kept)],
        bound=options.noise_rate,
    )
    notes = (*counts.notes, *reference.diagnostics, *_published_notes(tables, groups, labels))
    noted = attrs.evolve(reference, diagnostics=notes)
    rebuilt = [round(table.counts.sum()) for table in tables if not table.is_counted]
    rows = max([int(oracle.all_examples), *rebuilt])
    return OracleOfData(oracle, noted, labels, rows, counted=not rebuilt)


def _outcomes(tables: Sequence[PublishedTable]) -> Floats:
    return sum((table.totals - table.unknown for table in tables), np.zeros(2))


def _require_both(totals: ArrayLike, labels: Labels) -> None:
    negatives, positives = np.asarray(totals)
    if not (negatives or positives):
        raise ValueError("No labelled row shows any feature, so there is nothing to fit.")
    if not (negatives and positives):
        raise ValueError(
            "The rows that show a feature hold one class only, "
            f"{labels.positive if positives else labels.negative!r}. Fitting needs both."
        )


def _published_notes(
    tables: Sequence[PublishedTable], groups: list[list[int]], labels: Labels
) -> Iterator[Diagnostic]:
    if noisy := [table for table in tables if table.added_variance]:
        message = (
            f"{len(noisy):,} table(s) carry privacy noise, of up to "
            f"{max(table.added_variance for table in noisy) ** 0.5:.3g} rows a count (one standard "
            "deviation). The weights and intervals allow for it."
        )
        if lost := [table.name for table in noisy if not table.has_rows]:
            message += f" Left out, as they may be noise alone: {', '.join(lost)}."
        yield Diagnostic("reading", (), message)
    for table in tables:
        if any(table.unknown):
            message = (
                f"The unknown values of {table.name} were left out: {table.unknown[0]:,.0f} "
                f"labelled {labels.negative!r} and {table.unknown[1]:,.0f} labelled "
                f"{labels.positive!r}."
            )
            yield Diagnostic("left out", tuple(axis.feature for axis in table.axes), message)
    for group in groups:
        names = tuple(dict.fromkeys(axis.feature for i in group for axis in tables[i].axes))
        sources = list(dict.fromkeys(tables[i].source for i in group if tables[i].source))
        where = f" from {listed(sources)}" if sources else ""
        message = (
            f"The tables of {listed(names)}{where} have the same totals, so they are taken to "
            "count the same subjects."
        )
        yield Diagnostic("shared rows", names, message)
