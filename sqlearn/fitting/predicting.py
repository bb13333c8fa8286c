"""A model's probabilities for the rows of a file, a chunk at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from oracles.arrays import Floats
from sqlearn.data.choice import require_known
from sqlearn.data.codes import Codes, Declarations
from sqlearn.data.files.paths import open_table
from sqlearn.data.files.table import Table
from sqlearn.data.names import listed, name_key
from sqlearn.data.rows import columns_to_read
from sqlearn.data.screening import FarValues
from sqlearn.data.source import as_matrix, read_all
from sqlearn.fitting.model import Model


def probabilities(
    model: Model, path: Path, far: FarValues, allow_absent: bool, missing: Sequence[str] = ()
) -> Iterator[Floats]:
    """``far`` gathers the values that lie far outside the reference."""
    table = open_table(path, [f.name for f in model.features], _codes(model, missing))
    table.refuse_units()
    _require_features(model, table, allow_absent)
    columns = columns_to_read(table, model.features)
    for chunk in read_all([table], lambda source: source.chunks(*columns), "Predicting"):
        far.add(x := as_matrix([chunk.coded(feature) for feature in model.features], chunk.rows))
        try:
            with np.errstate(over="raise", invalid="raise"):
                chances = model.probabilities(x)
        except FloatingPointError:
            raise ValueError("The model holds numbers too extreme to use. Fit it again.") from None
        yield chances


def _codes(model: Model, missing: Sequence[str]) -> Declarations:
    """The codes that the model remembers, and those declared now."""
    now = Declarations.of(missing, None)
    require_known(now.by_column, [feature.name for feature in model.features])
    return Declarations(
        by_column={
            name_key(f.name): Codes(
                (*f.codes.missing, *now.for_column(f.name).missing), f.codes.not_missing
            )
            for f in model.features
        }
    )


def _require_features(model: Model, table: Table, allow_absent: bool) -> None:
    """A misspelled heading must not quietly turn into a hidden feature."""
    names = [feature.name for feature in model.features]
    if not any(map(table.has, names)):
        raise ValueError(
            f"{table.path} has none of the model's features, {listed(names)}; its columns are "
            f"{listed(table.names)}. Name them as in the data that were fitted."
        )
    used = zip(names, model.score.effects, strict=True)
    absent = [name for name, effect in used if effect.status == "fitted" and not table.has(name)]
    if absent and not allow_absent:
        raise ValueError(
            f"{table.path} has no column {listed(absent)}, only {listed(table.names)}. Correct "
            "the name, or add --allow-absent to predict from the other features alone."
        )
