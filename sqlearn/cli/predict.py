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
    from sqlearn.fitting.model_file import read_model
    from sqlearn.fitting.predicting import predictions
    from sqlearn.output import replacing

    check_outputs({"--out": out}, [model, rows])
    parts = map(
        str.encode, predictions(read_model(model), rows, threshold, allow_absent, missing or ())
    )
    if out is None:
        sys.stdout.buffer.writelines(parts)
        return
    with replacing(out) as scratch, scratch.open("wb") as file:
        file.writelines(parts)
