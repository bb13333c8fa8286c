"""Checks on the values of features: undeclared codes, words read as gaps, and far values."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.data.codes import ends_of, likely_codes, usual_span
from sqlearn.data.features import LARGEST_VALUE, Feature
from sqlearn.data.names import code_values, listed, number_text
from sqlearn.data.notes import Diagnostic
from sqlearn.data.source import Chunk

_MOST_NAMED = 3
_SAMPLE_ROWS = 2**12
_MOST_UNSEEN = 10_000


def screened(feature: Feature, values: Floats, where: str) -> Feature:
    """A feature of the reference with its span, once its values are seen to hold no code."""
    if feature.levels or not (ends := ends_of(values)):
        return feature
    feature.refuse_codes(ends, where)
    return attrs.evolve(feature, span=usual_span(np.array(list(ends))))


def screened_rows(features: Sequence[Feature], x: Floats) -> tuple[Feature, ...]:
    """`screened` for many rows. A column is sorted only if a sample of it leaves a doubt."""
    sample, found = x[:: len(x) // _SAMPLE_ROWS + 1], []
    for feature, column, some, extremes in zip(features, x.T, sample.T, _extremes(x), strict=True):
        Feature(feature.name).code(extremes)  # Refuses infinity.
        if not (feature.levels or np.isnan(extremes).any()):
            ends = ends_of(some)
            low, high = (ends and usual_span(np.array(list(ends)))) or (np.inf, -np.inf)
            if extremes[0] < low or extremes[1] > high or likely_codes(ends):
                # People choose round codes. Any other far value is for a robust learner to bear.
                rounded = {v: n if round(v, 2) == v else 1 for v, n in ends_of(column).items()}
                feature.refuse_codes(rounded, "the data")
            feature = attrs.evolve(feature, span=usual_span(extremes))
        found.append(feature)
    return tuple(found)


def _extremes(x: Floats) -> Floats:
    """[column, lowest or highest]. Folding rows side by side spares NumPy many short loops."""
    fold = 64 if x.flags.c_contiguous else 1
    whole = len(x) - len(x) % fold
    folded, found = x[:whole].reshape(-1, fold * x.shape[1]), []
    for extreme in (np.fmin, np.fmax):
        partial = extreme.reduce(folded, initial=np.nan).reshape(fold, -1)
        found.append(extreme.reduce(np.vstack([partial, x[whole:]])))
    return np.column_stack(found)


def gap_word_notes(found: Iterable[tuple[str, str]]) -> Iterator[Diagnostic]:
    """One note for each word, given pairs of a category's name and a word in it."""
    by_word: dict[str, list[str]] = {}
    for name, word in sorted(found):
        by_word.setdefault(word, []).append(name)
    for word, names in by_word.items():
        message = (
            f"{word!r} in {listed(names)} was read as a gap. If it is a level, add "
            f"--not-missing {word!r} (not_missing=[{word!r}] in Python)."
        )
        yield Diagnostic("reading", tuple(names), message, warn=True)


def refuse_unseen_levels(
    features: Sequence[Feature], chunks: Iterable[Chunk], label: str | None = None
) -> None:
    """Name in one message every level that a model lacks, so that one edit mends them all."""
    unseen, first = {feature: Counter[object]() for feature in features if feature.levels}, ""
    for chunk in chunks:
        for feature, counts in unseen.items():
            if (texts := chunk.texts.get(feature.name)) is None:
                continue
            texts = texts.only(chunk.filled(label) if label else None)
            cells = [feature.codes.cell(cell) for cell in texts.cells]
            strays = set(code_values(np.fromiter(cells, object), feature.levels)[1])
            rows = np.flatnonzero(np.array([c in strays for c in cells], dtype=bool)[texts.codes])
            if len(counts) < _MOST_UNSEEN:
                counts.update(cells[code] for code in texts.codes[rows].tolist())
            if len(rows) and chunk.place and not first:
                first = f"{chunk.place(int(rows[0]))}: "
    lines = [
        f"{feature.name!r} has {listed(level for level, _ in counts.most_common())}, in "
        f"{'at least ' * (len(counts) >= _MOST_UNSEEN)}{counts.total():,} row(s); the model knows "
        f"{listed(feature.levels)}."
        for feature, counts in unseen.items()
        if counts
    ]
    if lines:
        raise ValueError(
            "\n  ".join([f"{first}Some levels were never seen in fitting.", *lines])
            + "\nCorrect their spelling, or make them gaps: empty those cells, or on the command "
            "line add --missing FEATURE=LEVEL."
        ) from None


@attrs.define
class FarValues:
    """What rows to predict hold far outside the reference, gathered over batches."""

    features: Sequence[Feature]
    _rows: dict[str, int] = attrs.field(factory=dict)
    _examples: dict[str, Floats] = attrs.field(factory=dict)

    def add(self, x: Floats) -> None:
        spans = [feature.span or (-np.inf, np.inf) for feature in self.features]
        extremes, (lows, highs) = _extremes(x), np.clip(spans, -LARGEST_VALUE, LARGEST_VALUE).T
        for i in np.flatnonzero((extremes[:, 0] < lows) | (extremes[:, 1] > highs)).tolist():
            name, column = self.features[i].name, x[:, i]
            Feature(name).code(extremes[i])  # Refuses infinity.
            if (far := self.features[i].is_far(column)).any():
                self._rows[name] = self._rows.get(name, 0) + int(far.sum())
                values = np.union1d(column[far], self._examples.get(name, ()))
                farthest = np.argsort(-np.abs(values - (lows[i] + highs[i]) / 2))
                self._examples[name] = values[farthest[:_MOST_NAMED]]

    def messages(self) -> Iterator[str]:
        for name, rows in self._rows.items():
            examples = ", ".join(map(number_text, self._examples[name].tolist()))
            yield (
                f"{name!r} is far outside the values that the model was fitted on in {rows:,} "
                f"row(s), for example {examples}. They were scored as they stand. If that is a "
                "code for a missing value, empty those cells or declare it with --missing "
                "(missing= in Python)."
            )
