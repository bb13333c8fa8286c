"""``sqlearn predict``"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sqlearn.cli import table_options as shared


def command(
    model: shared.ModelFile,
    rows: shared.RowsFile,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy this column, such as an id. Repeatable."),
    ] = None,
    threshold: shared.Threshold = None,
    allow_absent: shared.AllowAbsent = False,
    missing: shared.Missing = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write here. Default: standard output.")
    ] = None,
) -> None:
    """Write a line of CSV, prediction,probability, for each row."""
    from sqlearn.data.files.paths import check_outputs
    from sqlearn.fitting.model_file import read_model
    from sqlearn.fitting.predicting import Predictor
    from sqlearn.output import printable, replacing
    from sqlearn.reports.predictions import predictions_csv

    check_outputs({"--out": out}, [model, rows])
    predictor = Predictor(read_model(model), threshold, allow_absent, missing or ())
    parts = predictions_csv(predictor.read(rows, keep or ()), predictor.model.classes, keep or ())
    if out is None:
        sys.stdout.buffer.writelines(parts)
    else:
        with replacing(out) as scratch, scratch.open("wb") as file:
            file.writelines(parts)
    for message in predictor.far.messages():
        print(f"Note: {printable(message)}", file=sys.stderr)
