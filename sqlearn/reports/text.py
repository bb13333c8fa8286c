"""Users' names, made fit for a table, a figure or a file name."""

import re

from sqlearn.output import printable

MAX_CELL = 200
MAX_LABEL = 48
MAX_FILE_NAME = 60


def shortened(text: str, most: int) -> str:
    """Drop the middle, since long names often differ only at their ends."""
    if len(text) <= most:
        return text
    tail = (most - 1) // 2
    return f"{text[: most - 1 - tail]}…{text[-tail:]}"


def label(text: object, most: int = MAX_LABEL) -> str:
    """Text that Matplotlib draws as it stands, and does not parse as mathematics."""
    return shortened(printable(shortened(str(text), most)), most).replace("$", r"\$")


def file_stem(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:MAX_FILE_NAME].rstrip("-")
