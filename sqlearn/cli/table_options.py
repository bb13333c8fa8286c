"""The arguments that the commands for tables share."""

from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA", help="CSV, Parquet or .xlsx files, or folders of them.", show_default=False
    ),
]
Positive = Annotated[
    str | None,
    typer.Option(metavar="VALUE", help="The positive label. Default: yes, true or the greater."),
]
ReferenceWeight = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The reference's column of survey weights.")
]
Categorical = Annotated[
    list[str] | None,
    typer.Option(metavar="FEATURE", help="Read this feature's numbers as levels. Repeatable."),
]
Banded = Annotated[
    list[str] | None,
    typer.Option(metavar="FEATURE", help="Give this feature one weight a band. Repeatable."),
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Leave this column out. Repeatable.")
]
Weight = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="In a frequency table, how many rows each line stands for."
    ),
]
Missing = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[COLUMN=]VALUE", help="Read this code, such as -999, as a gap. Repeatable."
    ),
]
NotMissing = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[COLUMN=]VALUE", help="Keep this far value, or a level such as NA. Repeatable."
    ),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Count each file on this Dask cluster.")
]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Save an HTML report.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="Written by 'sqlearn fit'.")]
RowsFile = Annotated[Path, typer.Argument(metavar="ROWS", help="CSV, Parquet or .xlsx.")]
Threshold = Annotated[
    float | None,
    typer.Option(
        metavar="P",
        help="Predict the positive label above this probability. Default: the likeliest class.",
    ),
]
AllowAbsent = Annotated[
    bool, typer.Option("--allow-absent", help="Take a feature without a column as hidden.")
]
