"""What a fit has to tell its user, in words and by the features' names: notes and refusals."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from oracles.concepts import Concept
from sqlearn.cells.gap_offsets import GapOffsets
from sqlearn.cells.score import RiskScore
from sqlearn.data.dataset import Dataset
from sqlearn.data.features import Feature
from sqlearn.data.labels import Labels
from sqlearn.data.names import listed
from sqlearn.data.notes import Diagnostic
from sqlearn.fitting.naming import names_of
from sqlearn.learners.fit import Fit
from sqlearn.learners.likelihood import (
    FeatureMismatch,
    ImpossibleCounts,
    LikelihoodFit,
    OversampledCases,
    TableFit,
)

MOST_LISTED = 12
UNNAMED = "(unnamed)"
DISAGREEMENT_LEVEL = 0.01
"""For all the features together."""

_DIFFERENT = (
    "The values of {} are spread differently in the labelled rows and in the reference, beyond "
    "chance. "
)
_UNFITTED = {
    "unobserved": "No labelled row shows {}, so no weight was fitted: it is 0.",
    "constant": "The reference has a single value for {}, so no weight was fitted: it is 0.",
    "matched": "Controls were matched on {}, an effect that the study therefore cannot identify. "
    "Its weight is set to 0, so risks do not vary with it.",
}


def input_files(dataset: Dataset) -> tuple[tuple[str, str], ...]:
    """What each file holds, and its path as it was given."""
    paths = [
        *(("rows", source.path) for source in dataset.rows),
        *(("counts", counts.name) for counts in dataset.counts),
        ("reference", getattr(dataset.reference, "path", None)),
    ]
    return tuple((role, str(path)) for role, path in paths if path)


@contextlib.contextmanager
def named_refusals(features: Sequence[Feature], advice: str) -> Iterator[None]:
    """``advice`` is added to the message if a feature disagrees with the reference."""
    try:
        yield
    except FeatureMismatch as error:
        message = f"{features[error.coordinate].name!r} {error.problem} {advice}"
        raise _NamedMismatch(error.coordinate, message.rstrip()) from None
    except OversampledCases as error:
        raise _AdvisedOversampling(error.sample_rate, error.implied_rate) from None
    except ImpossibleCounts as error:
        names = listed(names_of(error.coordinates, features))
        raise ImpossibleCounts(error.coordinates, names) from None


class _AdvisedOversampling(OversampledCases):
    def __str__(self) -> str:
        return (
            f"{super().__str__()} A case-control study needs --case-control --prevalence P "
            "(case_control=True, prevalence=P in the estimator)."
        )


class _NamedMismatch(FeatureMismatch):
    """Its ``problem`` is the whole message, with the feature's name."""

    def __str__(self) -> str:
        return self.problem


def stopped_early(fit: Fit[Concept]) -> Iterator[Diagnostic]:
    if fit.status != "converged":
        message = f"The learner stopped early ({fit.status}). {fit.note}".strip()
        yield Diagnostic("not converged", (), message)


def fit_notes(
    fit: LikelihoodFit, features: Sequence[Feature], labels: Labels
) -> Iterator[Diagnostic]:
    yield from _unfitted(fit.score, features)
    yield from _duplicates(fit.dependent, features)
    yield from _open_ends(fit, features)
    yield from _sources(fit)
    yield from _disagreeing(fit, features)
    yield from _adjusted(fit, features)
    yield from _one_class(fit.tables, features, labels)
    if fit.gap_offsets:
        yield _telling_gaps(fit.gap_offsets, features)
    else:
        yield from _offsets(fit.tables, features)
    if fit.goodness.poor:
        yield _poor_fit(fit, features)


def _unfitted(score: RiskScore, features: Sequence[Feature]) -> Iterator[Diagnostic]:
    for status in ("unobserved", "constant", "matched"):
        pairs = zip(features, score.effects, strict=True)
        if names := tuple(feature.name for feature, effect in pairs if effect.status == status):
            yield Diagnostic(status, names, _UNFITTED[status].format(listed(names)))


def _duplicates(
    groups: Iterable[tuple[int, ...]], features: Sequence[Feature]
) -> Iterator[Diagnostic]:
    for group in groups:
        names = names_of(group, features)
        message = (
            f"In the reference, one of {listed(names)} is determined by the rest, so they share an "
            "effect and the data cannot say how. Predictions are unharmed; for weights that can be "
            "read, leave one out."
        )
        yield Diagnostic("duplicate", names, message)


def _open_ends(fit: LikelihoodFit, features: Sequence[Feature]) -> Iterator[Diagnostic]:
    """Why intervals are open, or leave out their estimate."""
    if names := names_of(fit.separated, features):
        message = (
            f"Some level or range of {listed(names)} has rows of one label at most (separation), "
            "so the data set no limit to the effect on one side. The interval is open there, and "
            "the weight shown is only a finite stand-in."
        )
        yield Diagnostic("separation", names, message)
    explained = {*fit.separated, *itertools.chain(*fit.dependent)}
    sharp, shrunk = [], []
    for coordinate, effect in enumerate(fit.score.effects):
        ends = [(w.low, w.value, w.high) for w in effect.weights]
        lows, values, highs = np.array(ends, dtype=np.float64).T
        if coordinate in explained:
            continue
        if np.isinf([lows, highs]).any():
            sharp.append(features[coordinate].name)
        elif ((values < lows) | (values > highs)).any():
            shrunk.append(features[coordinate].name)
    if sharp:
        message = (
            "The counts cannot rule out a rule that separates the labels perfectly, and such a "
            f"rule has infinite weights. So the intervals of {listed(sharp)} are open-ended. The "
            "weights' ratios, and so the boundary, are better known than their size."
        )
        yield Diagnostic("separation", tuple(sharp), message)
    if shrunk:
        message = (
            f"A weight of {listed(shrunk)} lies outside its interval. Weights are shrunk to "
            "predict well, and intervals less so: for the size of the effect, read the interval."
        )
        yield Diagnostic("shrunk", tuple(shrunk), message)


def _sources(fit: LikelihoodFit) -> Iterator[Diagnostic]:
    intercepts = {table.source: table.intercept for table in fit.tables}
    if len(intercepts) > 1:
        shifts = [(name or UNNAMED, shift) for name, shift in intercepts.items()]
        message = (
            f"Each of the {len(shifts)} sources has its own intercept, so effects are measured "
            f"within sources. In log odds against their mean: {_largest(shifts)}. Predictions use "
            "the overall rate."
        )
        yield Diagnostic("sources", (), message)
    if fit.left_out:
        message = (
            f"The rows from {listed([name or UNNAMED for name in fit.left_out])} have one label "
            "only, so they say nothing of effects within a source."
        )
        yield Diagnostic("sources", (), message)


def _disagreeing(fit: LikelihoodFit, features: Sequence[Feature]) -> Iterator[Diagnostic]:
    tests = fit.disagreements
    found = (test.coordinate for test in tests if test.p_value * len(tests) < DISAGREEMENT_LEVEL)
    if names := names_of(found, features):
        message = (
            f"The sources disagree on the effect of {listed(names)}, beyond chance. Each weight is "
            "their average, and its interval need not hold at any one source, or at a new one. "
            "Check that they code the feature alike, or fit them apart."
        )
        yield Diagnostic("sources disagree", names, message)


def _adjusted(fit: LikelihoodFit, features: Sequence[Feature]) -> Iterator[Diagnostic]:
    if fit.balance:
        names = names_of(fit.balance.differing, features)
        message = _DIFFERENT.format(listed(names)) + (
            "So the reference was adjusted to match those rows, and intervals allow for that. "
            f"Risks are now for a population in which {100 * fit.prevalence:.3g}% are positive. "
            "Check that this is yours, and that both use the same units. If cases were "
            "oversampled, declare a case-control study."
        )
        yield Diagnostic("reference differs", names, message)


def reference_differs(
    coordinates: Sequence[int], features: Sequence[Feature], *, adjusted: bool
) -> Iterator[Diagnostic]:
    if names := names_of(coordinates, features):
        message = "Adjusting the reference was not enough. " * adjusted
        message += _DIFFERENT.format(listed(names)) + (
            "The weights may be biased by more than their intervals allow. Check that both "
            "describe one population, and that gaps do not depend on values."
        )
        yield Diagnostic("reference differs", names, message)


def _one_class(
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


def _offsets(tables: Sequence[TableFit], features: Sequence[Feature]) -> Iterator[Diagnostic]:
    shifted = sorted((table for table in tables if table.offset), key=lambda t: -abs(t.offset))
    if shifted:
        each = (f"{_title(table, features)} {table.offset:+.2f}" for table in shifted)
        message = (
            "The sources' label rates differ beyond chance, so each was given its own offset in "
            f"log odds: {', '.join(each)}. Predictions use the pooled rate."
        )
        coordinates = dict.fromkeys(c for table in shifted for c in table.focus)
        yield Diagnostic("offset", names_of(coordinates, features), message)


def _telling_gaps(offsets: GapOffsets, features: Sequence[Feature]) -> Diagnostic:
    pairs = [(f.name, offset) for f, offset in zip(features, offsets.hidden, strict=True) if offset]
    pairs.sort(key=lambda pair: -abs(pair[1]))
    message = (
        "Which values are missing predicts the label, so predictions use that too. In log odds, a "
        f"gap adds: {_largest(pairs)}. A complete row gets {offsets.complete:+.2f}. This holds "
        "only where gaps arise as in these rows."
    )
    return Diagnostic("offset", tuple(name for name, _ in pairs), message)


def _largest(shifts: Sequence[tuple[str, float]]) -> str:
    ranked = sorted(shifts, key=lambda pair: -abs(pair[1]))
    each = ", ".join(f"{name!r} {shift:+.2f}" for name, shift in ranked[:MOST_LISTED])
    return each + " and smaller ones" * (len(ranked) > MOST_LISTED)


def _poor_fit(fit: LikelihoodFit, features: Sequence[Feature]) -> Diagnostic:
    worst, goodness = max(fit.tables, key=_misfit), fit.goodness
    causes = ["a curved effect (try --smooth FEATURE, or smooth= in Python)"]
    if not fit.noise.value and fit.noise.high is None:
        causes.append("flipped labels (--noise uniform, or noise='uniform')")
    if worst.source:
        causes.append("effects that vary between sources")
    message = (
        f"No linear rule explains the counts (chi-squared {goodness.statistic:.0f} on "
        f"{goodness.degrees_of_freedom:.0f} degrees of freedom), so the intervals may be too "
        f"narrow. The fit is worst for {_title(worst, features)}. The cause may be "
        f"{', '.join(causes)}, or a reference that differs from the labelled rows' population."
    )
    return Diagnostic("poor fit", names_of(worst.focus, features), message)


def _misfit(table: TableFit) -> float:
    cells = zip(table.shares, table.observed, table.fitted, strict=True)
    return (table.size or 1) * sum(
        share * (observed - fitted) ** 2 / max(fitted * (1 - fitted), 1e-3)
        for share, observed, fitted in cells
        if observed is not None and fitted is not None
    )


def _title(table: TableFit, features: Sequence[Feature]) -> str:
    title = " by ".join(map(repr, names_of(table.focus, features)))
    return f"{title} from {table.source!r}" if table.source else title
