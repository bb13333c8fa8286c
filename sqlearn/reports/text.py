"""Names and numbers, made fit for a table, a figure or a file name."""

import re
from collections.abc import Sequence
from typing import TypeAlias

from tabulate import tabulate

from sqlearn.experiments.rows import Row, columns
from sqlearn.output import printable

Lines: TypeAlias = Sequence[Sequence[str]]
"""A table, with its header first."""

MAX_CELL = 200
MAX_LABEL = 48
MAX_FILE_NAME = 60


def shortened(text: str, most: int) -> str:
    """Drop the middle, since long names often differ only at their ends."""
    if len(text) <= most:
        return text
    tail = (most - 1) // 2
    return f"{text[: most - 1 - tail]}…{text[-tail:]}"


def formatted(value: object) -> str:
    """A table entry for people to read."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        if 0.9995 <= value < 1:  # Rounding would turn a confidence into a certainty.
            return ">0.999"
        if 100 <= abs(value) < 1e6:
            return f"{value:,.0f}"
        return f"{value:.3g}" if abs(value) < 1e300 else str(value)
    return "-" if value is None else str(value)


def row_lines(rows: Sequence[Row]) -> Lines:
    header = columns(rows)
    return [header, *([formatted(row.get(column)) for column in header] for row in rows)]


def text_table(lines: Lines, align: Sequence[str] | None = None) -> str:
    """Plain columns, which never wrap or hide a figure however narrow the terminal is."""
    safe = [[printable(shortened(cell, MAX_CELL)) for cell in line] for line in lines]
    return tabulate(safe, tablefmt="plain", disable_numparse=True, colalign=align)


def row_table(rows: Sequence[Row]) -> str:
    return text_table(row_lines(rows))


def label(text: object, most: int = MAX_LABEL) -> str:
    """Text that Matplotlib draws as it stands, and does not parse as mathematics."""
    return shortened(printable(shortened(str(text), most)), most).replace("$", r"\$")


def file_stem(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:MAX_FILE_NAME].rstrip("-")
