"""One line of CSV for each row of a table, a batch at a time."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from sqlearn.analysis.model import Model
from sqlearn.analysis.names import listed
from sqlearn.output import printable, spreadsheet_text
from sqlearn.tables.counting import coded_rows, columns_to_read
from sqlearn.tables.files import open_table
from sqlearn.tables.progress import progress
from sqlearn.tables.table import Table

HEADER = "prediction,probability\n"


def predictions(model: Model, path: Path, threshold: float, allow_absent: bool) -> Iterator[str]:
    """The CSV text in parts. Nothing comes out before the first batch has been read whole."""
    if not 0 <= threshold <= 1:
        raise ValueError(f"--threshold {threshold} must be a probability, from 0 to 1.")
    table = open_table(path, [feature.name for feature in model.features])
    _require_features(model, table, allow_absent)
    negative, positive = _cell(model.labels.negative), _cell(model.labels.positive)
    header = HEADER
    with progress("Predicting", [path]) as report:
        for batch in table.batches(*columns_to_read(table, model.features)):
            chances = model.probabilities(coded_rows(batch, model.features)).tolist()
            yield header + "".join(
                [f"{positive if p > threshold else negative},{p:.10g}\n" for p in chances]
            )
            header = ""
            report(path, batch.done)
    yield header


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
