"""Checks on the values of features: undeclared codes, words read as gaps, and far values."""

from collections.abc import Iterable, Iterator, Sequence

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.data.codes import ends_of, usual_span
from sqlearn.data.features import Feature
from sqlearn.data.names import listed, number_text
from sqlearn.data.notes import Diagnostic

_MOST_NAMED = 3


def screened(feature: Feature, values: Floats, where: str) -> Feature:
    """A feature of the reference with its span, once its values are seen to hold no code."""
    if feature.levels or not (ends := ends_of(values)):
        return feature
    feature.refuse_codes(ends, where)
    return attrs.evolve(feature, span=usual_span(np.array(list(ends))))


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


@attrs.define
class FarValues:
    """What rows to predict hold far outside the reference, gathered over batches."""

    features: Sequence[Feature]
    _rows: dict[str, int] = attrs.field(factory=dict)
    _examples: dict[str, Floats] = attrs.field(factory=dict)

    def add(self, x: Floats) -> None:
        for feature, column, extremes in zip(self.features, x.T, _extremes(x), strict=True):
            Feature(feature.name).code(extremes)  # Refuses infinity.
            low, high = feature.span or (-np.inf, np.inf)
            if (extremes[0] < low or extremes[1] > high) and (far := feature.is_far(column)).any():
                name = feature.name
                self._rows[name] = self._rows.get(name, 0) + int(far.sum())
                values = np.union1d(column[far], self._examples.get(name, ()))
                farthest = np.argsort(-np.abs(values - (low + high) / 2))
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
