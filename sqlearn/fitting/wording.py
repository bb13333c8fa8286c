"""A learner's results, which know only coordinates, put in terms of names and levels."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from oracles.arrays import Floats
from oracles.concepts import Concept
from sqlearn.cells.gap_offsets import GapOffsets
from sqlearn.cells.score import Effect, RiskScore
from sqlearn.data.dataset import Dataset
from sqlearn.data.features import Feature
from sqlearn.data.labels import Labels
from sqlearn.data.names import listed
from sqlearn.data.notes import Diagnostic
from sqlearn.fitting.findings import Coefficient, EffectCurve, RateTable, TermStatus
from sqlearn.learners.fit import Fit
from sqlearn.learners.likelihood import GoodnessOfFit, LikelihoodFit, TableFit

MOST_SOURCES = 12
FEW_KNOTS = 7
UNNAMED = "(unnamed)"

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


def stopped_early(fit: Fit[Concept]) -> Iterator[Diagnostic]:
    if fit.status != "converged":
        message = f"The learner stopped early ({fit.status}). {fit.note}".strip()
        yield Diagnostic("not converged", (), message)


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
        _names(table, features),
        tuple(" & ".join(cell) for cell in itertools.product(*axes)),
        tuple(round(share * (table.size or 0), 6) for share in table.shares),
        table.observed,
        table.fitted,
        table.source,
    )


def unfitted(score: RiskScore, features: Sequence[Feature]) -> Iterator[Diagnostic]:
    for status in ("unobserved", "constant", "matched"):
        pairs = zip(features, score.effects, strict=True)
        if names := tuple(feature.name for feature, effect in pairs if effect.status == status):
            yield Diagnostic(status, names, _UNFITTED[status].format(listed(names)))


def duplicates(
    groups: Iterable[tuple[int, ...]], features: Sequence[Feature]
) -> Iterator[Diagnostic]:
    for group in groups:
        names = tuple(features[coordinate].name for coordinate in group)
        message = (
            f"In the reference, one of {listed(names)} is determined by the rest, so they share an "
            "effect and the data cannot say how. Predictions are unharmed; for weights that can be "
            "read, leave one out."
        )
        yield Diagnostic("duplicate", names, message)


def open_ends(fit: LikelihoodFit, features: Sequence[Feature]) -> Iterator[Diagnostic]:
    """Why intervals are open, or leave out their estimate."""
    if names := tuple(features[coordinate].name for coordinate in fit.separated):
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


def sources(fit: LikelihoodFit) -> Iterator[Diagnostic]:
    intercepts = {table.source: table.intercept for table in fit.tables}
    if len(intercepts) > 1:
        ranked = sorted(intercepts.items(), key=lambda pair: -abs(pair[1]))
        each = [f"{name or UNNAMED!r} {shift:+.2f}" for name, shift in ranked[:MOST_SOURCES]]
        message = (
            f"Each of the {len(ranked)} sources has its own intercept, so effects are measured "
            f"within sources. In log odds against their mean: {', '.join(each)}"
            f"{' and smaller ones' * (len(ranked) > len(each))}. Predictions use the overall rate."
        )
        yield Diagnostic("sources", (), message)
    if fit.left_out:
        message = (
            f"The rows from {listed([name or UNNAMED for name in fit.left_out])} have one label "
            "only, so they say nothing of effects within a source."
        )
        yield Diagnostic("sources", (), message)


def reference_differs(
    coordinates: Sequence[int], features: Sequence[Feature], *, adjusted: bool = False
) -> Iterator[Diagnostic]:
    if names := tuple(features[coordinate].name for coordinate in coordinates):
        message = "Adjusting the reference was not enough. " * adjusted + (
            f"The values of {listed(names)} are spread differently in the labelled rows and in the "
            "reference, beyond chance. The weights may be biased by more than their intervals "
            "allow. Check that both describe one population, and that gaps do not depend on values."
        )
        yield Diagnostic("reference differs", names, message)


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
        each = (f"{_title(table, features)} {table.offset:+.2f}" for table in shifted)
        message = (
            "The sources' label rates differ beyond chance, so each was given its own offset in "
            f"log odds: {', '.join(each)}. Predictions use the pooled rate."
        )
        names = dict.fromkeys(name for table in shifted for name in _names(table, features))
        yield Diagnostic("offset", tuple(names), message)


def telling_gaps(offsets: GapOffsets, features: Sequence[Feature]) -> Diagnostic:
    pairs = [(f.name, offset) for f, offset in zip(features, offsets.hidden, strict=True) if offset]
    pairs.sort(key=lambda pair: -abs(pair[1]))
    each = [f"{name!r} {offset:+.2f}" for name, offset in pairs[:MOST_SOURCES]]
    message = (
        "Which values are missing predicts the label, so predictions use that too. In log odds, a "
        f"gap adds: {', '.join(each)}{' and smaller ones' * (len(pairs) > len(each))}. A complete "
        f"row gets {offsets.complete:+.2f}. This holds only where gaps arise as in these rows."
    )
    return Diagnostic("offset", tuple(name for name, _ in pairs), message)


def poor_fit(
    goodness: GoodnessOfFit, tables: Sequence[TableFit], features: Sequence[Feature], *, noisy: bool
) -> Iterator[Diagnostic]:
    if goodness.poor:
        worst = max(tables, key=_misfit)
        causes = ["a curved effect (try --smooth FEATURE, or smooth= in Python)"]
        if not noisy:
            causes.append("flipped labels (--noise uniform, or noise='uniform')")
        if worst.source:
            causes.append("effects that vary between sources")
        message = (
            f"No linear rule explains the counts (chi-squared {goodness.statistic:.0f} on "
            f"{goodness.degrees_of_freedom:.0f} degrees of freedom), so the intervals may be too "
            f"narrow. The fit is worst for {_title(worst, features)}. The cause may be "
            f"{', '.join(causes)}, or a reference that differs from the labelled rows' population."
        )
        yield Diagnostic("poor fit", _names(worst, features), message)


def _misfit(table: TableFit) -> float:
    cells = zip(table.shares, table.observed, table.fitted, strict=True)
    return (table.size or 1) * sum(
        share * (observed - fitted) ** 2 / max(fitted * (1 - fitted), 1e-3)
        for share, observed, fitted in cells
        if observed is not None and fitted is not None
    )


def _title(table: TableFit, features: Sequence[Feature]) -> str:
    title = " by ".join(map(repr, _names(table, features)))
    return f"{title} from {table.source!r}" if table.source else title


def _names(table: TableFit, features: Sequence[Feature]) -> tuple[str, ...]:
    return tuple(features[coordinate].name for coordinate in table.focus)
