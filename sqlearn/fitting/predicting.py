"""A saved model's predictions for the rows of a file, a chunk at a time."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from sqlearn.data.choice import among, require_known
from sqlearn.data.codes import Codes, Declarations
from sqlearn.data.files.paths import open_table
from sqlearn.data.files.table import Table
from sqlearn.data.names import listed, name_key
from sqlearn.data.screening import FarValues, refuse_unseen_levels
from sqlearn.data.source import Chunk, Texts, as_matrix, read_all
from sqlearn.fitting.model import Model
from sqlearn.fitting.model_file import SavedModel


class Predicted(NamedTuple):
    chunk: Chunk
    kept: list[Texts]
    """The columns that are carried through."""
    chosen: Ints
    """The position of each row's predicted class."""
    log_chances: Floats
    """Of each true class."""
    stated: Floats
    """What ``predict`` writes: a column for the positive label of two, or else one a class."""


@attrs.define
class Predictor:
    model: SavedModel
    threshold: float | None = None
    """On the stated chance of the positive label. None chooses the likeliest true class."""
    allow_absent: bool = False
    missing: Sequence[str] = ()
    far: FarValues = attrs.field(init=False)
    """Gathers the values that lie far outside those that were fitted."""

    def __attrs_post_init__(self) -> None:
        self.far = FarValues(self.model.features)
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise ValueError(f"--threshold {self.threshold} must be a probability, from 0 to 1.")
        if self.threshold is not None and len(self.model.classes) > 2:
            raise ValueError(
                f"--threshold is for two classes, and this model has {len(self.model.classes)}. "
                "Leave it out."
            )

    def read(
        self,
        path: Path,
        keep: Sequence[str] = (),
        label: str | None = None,
        weight: str | None = None,
    ) -> Iterator[Predicted]:
        """With ``label``, the rows that lack one count as showing nothing."""
        features, others = self.model.features, list(filter(None, (label, weight)))
        names = [feature.name for feature in features]
        if taken := among(others, names):
            raise ValueError(f"{listed(taken)} is a feature of the model. Name another column.")
        table = open_table(path, [*names, *others], self._codes(others))
        table.refuse_units()
        self._require_features(table)
        here = [feature for feature in features if table.has(feature.name)]
        numbers, texts = [f.name for f in here if not f.levels], [f.name for f in here if f.levels]
        numbers += [weight] if weight else []
        wanted = list(dict.fromkeys([*texts, *keep]))
        for chunk in read_all([table], lambda t: t.chunks(numbers, wanted, label), "Predicting"):
            kept = [chunk.texts[name] for name in keep]
            for name in set(keep) & set(numbers):  # A number is coded from its parsed values.
                del chunk.texts[name]
            labelled = chunk.filled(label) if label else None
            try:
                columns = [chunk.coded(feature, labelled) for feature in features]
            except ValueError:
                refuse_unseen_levels(features, table.chunks((), texts, label), label)
                raise
            self.far.add(x := as_matrix(columns, chunk.rows))
            with _refusing_overflow():
                found = self._predict(x)
            yield Predicted(chunk, kept, *found)

    def _predict(self, x: Floats) -> tuple[Ints, Floats, Floats]:
        log_chances = self.model.log_chances(x)
        stated = np.exp(log_chances)
        if isinstance(self.model, Model):
            stated = stated @ np.array(self.model.transition_matrix)
        chosen = log_chances.argmax(axis=1)
        if self.threshold is not None:
            chosen = (stated[:, 1] > self.threshold).astype(np.int64)
        return chosen, log_chances, stated[:, 1:] if stated.shape[1] == 2 else stated

    def _codes(self, others: Sequence[str]) -> Declarations:
        """The codes that the model remembers, and those declared now."""
        now, features = Declarations.of(self.missing, None), self.model.features
        require_known(now.by_column, [*(feature.name for feature in features), *others])
        remembered = {
            name_key(f.name): Codes(
                (*f.codes.missing, *now.for_column(f.name).missing), f.codes.not_missing
            )
            for f in features
        }
        return Declarations(by_column={**now.by_column, **remembered})

    def _require_features(self, table: Table) -> None:
        """A misspelled heading must not quietly turn into a hidden feature."""
        names = [feature.name for feature in self.model.features]
        if not any(map(table.has, names)):
            raise ValueError(
                f"{table.path} has none of the model's features, {listed(names)}; its columns are "
                f"{listed(table.names)}. Name them as in the data that were fitted."
            )
        absent = [name for name in self.model.used if not table.has(name)]
        if absent and not self.allow_absent:
            raise ValueError(
                f"{table.path} has no column {listed(absent)}, only {listed(table.names)}. Correct "
                "the name, or add --allow-absent to predict from the other features alone."
            )


@contextlib.contextmanager
def _refusing_overflow() -> Iterator[None]:
    try:
        with np.errstate(over="raise", invalid="raise"):
            yield
    except (FloatingPointError, np.linalg.LinAlgError):
        raise ValueError("The model holds numbers too extreme to use. Fit it again.") from None
