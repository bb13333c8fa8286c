"""A learner's figures, which know only coordinates, put in terms of names and levels."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from oracles.arrays import Floats
from sqlearn.cells.score import Effect, RiskScore
from sqlearn.data.features import Feature
from sqlearn.fitting.findings import (
    BalanceRow,
    Coefficient,
    EffectCurve,
    RateTable,
    SourceTest,
    TermStatus,
)
from sqlearn.learners.likelihood import LikelihoodFit, TableFit

FEW_KNOTS = 7


def names_of(coordinates: Iterable[int], features: Sequence[Feature]) -> tuple[str, ...]:
    return tuple(features[coordinate].name for coordinate in coordinates)


def terms(score: RiskScore, features: Sequence[Feature], spreads: Floats) -> Iterator[Coefficient]:
    for feature, effect, spread in zip(features, score.effects, spreads.tolist(), strict=True):
        if effect.kind == "linear":
            yield Coefficient(feature.name, "", effect.weights[0], effect.status, spread)
            continue
        if effect.kind == "smooth":
            levels = [f"at {knot:.10g}" for knot in effect.edges]
        else:
            levels = feature.describe_cells(effect.edges)
        for index, (level, weight) in enumerate(zip(levels, effect.weights, strict=True)):
            if effect.kind == "smooth" and not _is_listed(index, effect):
                continue
            is_baseline = index == effect.baseline and effect.status == "fitted"
            status: TermStatus = "baseline" if is_baseline else effect.status
            yield Coefficient(feature.name, level, weight, status)


def _is_listed(knot: int, effect: Effect) -> bool:
    """Of many knots, every other inner one: about the 5th, 20th, 50th, 80th and 95th centiles."""
    away, count = knot - (effect.baseline or 0), len(effect.edges)
    return count <= FEW_KNOTS or not away or (0 < knot < count - 1 and away % 2 == 0)


def curves(score: RiskScore, features: Sequence[Feature]) -> Iterator[EffectCurve]:
    for feature, effect in zip(features, score.effects, strict=True):
        if effect.kind == "smooth":
            yield EffectCurve(feature.name, effect.edges, effect.weights)


def rate_table(table: TableFit, features: Sequence[Feature]) -> RateTable:
    axes = [features[i].describe_cells(e) for i, e in zip(table.focus, table.edges, strict=True)]
    return RateTable(
        names_of(table.focus, features),
        tuple(" & ".join(cell) for cell in itertools.product(*axes)),
        tuple(round(share * (table.size or 0), 6) for share in table.shares),
        table.observed,
        table.fitted,
        table.source,
    )


def balance_rows(fit: LikelihoodFit, features: Sequence[Feature]) -> Iterator[BalanceRow]:
    for line in fit.balance.lines if fit.balance else ():
        feature, (low, high) = features[line.coordinate], line.cell
        level = ", ".join(name for code, name in enumerate(feature.levels) if low < code < high)
        figures = np.array([line.study, line.before, line.after])
        gaps = (figures[1:] - line.study) / (line.scale or np.inf)
        yield BalanceRow(feature.name, level, line.statistic, *figures.tolist(), *gaps.tolist())


def source_tests(fit: LikelihoodFit, features: Sequence[Feature]) -> Iterator[SourceTest]:
    for test in fit.disagreements:
        name = features[test.coordinate].name
        yield SourceTest(name, test.sources, test.statistic, test.degrees_of_freedom, test.p_value)
