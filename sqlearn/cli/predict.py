"""``sqlearn predict``"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sqlearn.cli import table_options as shared


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="Written by 'sqlearn fit'.")],
    rows: Annotated[Path, typer.Argument(metavar="ROWS", help="CSV or Parquet; gaps are fine.")],
    threshold: Annotated[
        float, typer.Option(metavar="P", help="Predict the positive label above this probability.")
    ] = 0.5,
    allow_absent: Annotated[
        bool, typer.Option("--allow-absent", help="Take a feature without a column as hidden.")
    ] = False,
    missing: shared.Missing = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write here. Default: standard output.")
    ] = None,
) -> None:
    """Write a line of CSV, prediction,probability, for each row."""
    from sqlearn.data.files.paths import check_outputs
    from sqlearn.data.screening import FarValues
    from sqlearn.fitting.model_file import read_model
    from sqlearn.fitting.predicting import probabilities
    from sqlearn.output import printable, replacing
    from sqlearn.reports.predictions import predictions_csv

    if not 0 <= threshold <= 1:
        raise ValueError(f"--threshold {threshold} must be a probability, from 0 to 1.")
    check_outputs({"--out": out}, [model, rows])
    far = FarValues((fitted := read_model(model)).features)
    chances = probabilities(fitted, rows, far, allow_absent, missing or ())
    parts = predictions_csv(chances, fitted.labels, threshold)
    if out is None:
        sys.stdout.buffer.writelines(parts)
    else:
        with replacing(out) as scratch, scratch.open("wb") as file:
            file.writelines(parts)
    for message in far.messages():
        print(f"Note: {printable(message)}", file=sys.stderr)
