"""What ``predict`` writes."""

import csv
import io
from collections.abc import Iterable, Iterator

from oracles.arrays import Floats
from sqlearn.data.labels import Labels
from sqlearn.output import printable, spreadsheet_text


def predictions_csv(parts: Iterable[Floats], labels: Labels, threshold: float) -> Iterator[bytes]:
    """Nothing comes out before the first part has been read whole."""
    (negative, positive), header = map(_cell, labels.classes), "prediction,probability\n"
    for part in parts:
        lines = [f"{positive if p > threshold else negative},{p:.10g}\n" for p in part.tolist()]
        yield (header + "".join(lines)).encode()
        header = ""
    yield header.encode()


def _cell(label: object) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow([spreadsheet_text(printable(label))])
    return text.getvalue()
