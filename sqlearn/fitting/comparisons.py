"""The study against its reference, and its sources against one another, by name."""

from collections.abc import Iterator, Sequence

import numpy as np

from sqlearn.data.features import Feature
from sqlearn.data.names import listed
from sqlearn.data.notes import Diagnostic
from sqlearn.fitting.findings import BalanceRow, SourceTest
from sqlearn.learners.likelihood import LikelihoodFit

DISAGREEMENT_LEVEL = 0.01
"""For all the features together."""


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


def adjusted(fit: LikelihoodFit, features: Sequence[Feature]) -> Iterator[Diagnostic]:
    if fit.balance:
        names = tuple(features[coordinate].name for coordinate in fit.balance.differing)
        message = (
            f"The values of {listed(names)} are spread differently in the labelled rows and in the "
            "reference, beyond chance. So the reference was adjusted to match those rows, and "
            "intervals allow for that. Check that both describe nearly one population, in the same "
            "units, and that cases were not oversampled."
        )
        yield Diagnostic("reference differs", names, message)


def disagreeing(fit: LikelihoodFit, features: Sequence[Feature]) -> Iterator[Diagnostic]:
    tests = list(source_tests(fit, features))
    if found := [test for test in tests if test.p_value * len(tests) < DISAGREEMENT_LEVEL]:
        names = tuple(test.feature for test in found)
        message = (
            f"The sources disagree on the effect of {listed(names)}, beyond chance. Each weight is "
            "their average, and its interval need not hold at any one source, or at a new one. "
            "Check that they code the feature alike, or fit them apart."
        )
        yield Diagnostic("sources disagree", names, message)
