"""One line of CSV for each row of a table, a batch at a time."""

import csv
import io
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from oracles.arrays import Floats
from sqlearn.data.choice import require_known
from sqlearn.data.codes import Codes, Declarations
from sqlearn.data.features import Feature
from sqlearn.data.files.paths import open_table
from sqlearn.data.files.table import Table
from sqlearn.data.names import listed, name_key
from sqlearn.data.rows import columns_to_read
from sqlearn.data.screening import FarValues
from sqlearn.data.source import Batch
from sqlearn.fitting.model import Model
from sqlearn.output import printable, spreadsheet_text
from sqlearn.progress import file_progress

HEADER = "prediction,probability\n"


def predictions(
    model: Model, path: Path, threshold: float, allow_absent: bool, missing: Sequence[str] = ()
) -> Iterator[str]:
    """The CSV text in parts. Nothing comes out before the first batch has been read whole."""
    if not 0 <= threshold <= 1:
        raise ValueError(f"--threshold {threshold} must be a probability, from 0 to 1.")
    table = open_table(path, [f.name for f in model.features], _codes(model, missing))
    table.refuse_units()
    _require_features(model, table, allow_absent)
    negative, positive = _cell(model.labels.negative), _cell(model.labels.positive)
    header, far = HEADER, FarValues(model.features)
    with file_progress("Predicting", [path]) as report:
        for batch in table.batches(*columns_to_read(table, model.features)):
            far.add(x := _coded_rows(batch, model.features))
            chances = model.probabilities(x).tolist()
            yield header + "".join(
                [f"{positive if p > threshold else negative},{p:.10g}\n" for p in chances]
            )
            header = ""
            report(path, batch.done)
    yield header
    for message in far.messages():
        print(f"Note: {printable(message)}", file=sys.stderr)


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


def _coded_rows(batch: Batch, features: Sequence[Feature]) -> Floats:
    """One column for each feature; all NaN for a feature that the batch lacks."""
    x = np.full((batch.rows, len(features)), np.nan, order="F")
    for column, feature in zip(x.T, features, strict=True):
        if feature.name in batch.texts:
            column[:] = batch.coded(batch.texts[feature.name], feature.code)
        elif feature.name in batch.shown:
            rows, values = batch.shown[feature.name]
            column[rows] = feature.code(values)
    return x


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


def _cell(label: object) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow([spreadsheet_text(printable(label))])
    return text.getvalue()
