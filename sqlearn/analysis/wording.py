"""A learner's results, which know only coordinates, put in terms of names and levels."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from oracles.arrays import Floats
from sqlearn.analysis.features import Feature
from sqlearn.analysis.findings import Diagnostic, RateTable, Term, TermStatus
from sqlearn.analysis.labels import Labels
from sqlearn.analysis.names import listed
from sqlearn.learners.cell_model.result import GoodnessOfFit, TableFit
from sqlearn.learners.cell_model.score import RiskScore

DUPLICATE_CORRELATION = 1 - 1e-9

_UNFITTED = {
    "unobserved": "No labelled row shows {}, so no weight was fitted: it is 0.",
    "constant": "The reference has a single value for {}, so no weight was fitted: it is 0.",
    "matched": "Controls were matched on {}, an effect that the study therefore cannot identify. "
    "Its weight is set to 0, so risks do not vary with it.",
}


def terms(score: RiskScore, features: Sequence[Feature], spreads: Floats) -> Iterator[Term]:
    for feature, effect, spread in zip(features, score.effects, spreads.tolist(), strict=True):
        if effect.kind == "linear":
            yield Term(feature.name, "", effect.weights[0], effect.status, spread)
            continue
        levels = feature.describe_cells(effect.edges)
        for index, (level, weight) in enumerate(zip(levels, effect.weights, strict=True)):
            is_baseline = index == effect.baseline and effect.status == "fitted"
            status: TermStatus = "baseline" if is_baseline else effect.status
            yield Term(feature.name, level, weight, status)


def rate_table(table: TableFit, features: Sequence[Feature]) -> RateTable:
    axes = [features[i].describe_cells(e) for i, e in zip(table.focus, table.edges, strict=True)]
    return RateTable(
        _names(table, features),
        tuple(" & ".join(cell) for cell in itertools.product(*axes)),
        tuple(round(share * (table.size or 0), 6) for share in table.shares),
        table.observed,
        table.fitted,
    )


def unfitted(score: RiskScore, features: Sequence[Feature]) -> Iterator[Diagnostic]:
    for status in ("unobserved", "constant", "matched"):
        pairs = zip(features, score.effects, strict=True)
        if names := tuple(feature.name for feature, effect in pairs if effect.status == status):
            yield Diagnostic(status, names, _UNFITTED[status].format(listed(names)))


def duplicates(
    covariance: Floats, features: Sequence[Feature], score: RiskScore
) -> Iterator[Diagnostic]:
    numbers = [i for i, e in enumerate(score.effects) if (e.kind, e.status) == ("linear", "fitted")]
    spreads = np.sqrt(np.diag(covariance))[numbers]
    alike = np.abs(covariance[np.ix_(numbers, numbers)]) > DUPLICATE_CORRELATION * np.outer(
        spreads, spreads
    )
    for group in dict.fromkeys(tuple(np.flatnonzero(row)) for row in alike if row.sum() > 1):
        names = tuple(features[numbers[index]].name for index in group)
        message = f"{listed(names)} are one measurement in the reference, so they share its effect."
        yield Diagnostic("duplicate", names, message)


def one_class(
    tables: Sequence[TableFit], features: Sequence[Feature], labels: Labels
) -> Iterator[Diagnostic]:
    """By feature, since a small two-way table often has one class by chance."""
    for coordinate, feature in enumerate(features):
        rates = {rate for t in tables if coordinate in t.focus for rate in t.observed} - {None}
        if rates in ({0.0}, {1.0}):
            label = labels.positive if 1.0 in rates else labels.negative
            message = (
                f"Every row that shows {feature.name!r} has the label {label!r}, so its weight "
                "rests on comparing those rows with the reference."
            )
            yield Diagnostic("one class", (feature.name,), message)


def offsets(tables: Sequence[TableFit], features: Sequence[Feature]) -> Iterator[Diagnostic]:
    shifted = sorted((table for table in tables if table.offset), key=lambda t: -abs(t.offset))
    if shifted:
        each = (f"{' by '.join(map(repr, _names(t, features)))} {t.offset:+.2f}" for t in shifted)
        message = (
            "The sources' label rates differ beyond chance, so each was given its own offset in "
            f"log odds: {', '.join(each)}. Predictions use the pooled rate."
        )
        names = dict.fromkeys(name for table in shifted for name in _names(table, features))
        yield Diagnostic("offset", tuple(names), message)


def poor_fit(
    goodness: GoodnessOfFit, tables: Sequence[TableFit], features: Sequence[Feature]
) -> Iterator[Diagnostic]:
    if goodness.poor:
        names = _names(max(tables, key=_misfit), features)
        message = (
            f"No linear rule explains the counts (chi-squared {goodness.statistic:.0f} on "
            f"{goodness.degrees_of_freedom:.0f} degrees of freedom), so the intervals are too "
            f"narrow. The fit is worst for {listed(names)}; if the effect is curved, try bands."
        )
        yield Diagnostic("poor fit", names, message)


def _misfit(table: TableFit) -> float:
    cells = zip(table.shares, table.observed, table.fitted, strict=True)
    return (table.size or 1) * sum(
        share * (observed - fitted) ** 2 / max(fitted * (1 - fitted), 1e-3)
        for share, observed, fitted in cells
        if observed is not None and fitted is not None
    )


def _names(table: TableFit, features: Sequence[Feature]) -> tuple[str, ...]:
    return tuple(features[coordinate].name for coordinate in table.focus)
