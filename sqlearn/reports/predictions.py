"""What ``predict`` writes."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from oracles.arrays import Ints
from sqlearn.data.choice import among
from sqlearn.data.labels import Label
from sqlearn.data.names import listed
from sqlearn.fitting.predicting import Predicted
from sqlearn.output import printable, spreadsheet_text

_PLAIN = re.compile(r"\w[\w .:/-]*", re.ASCII)


def predictions_csv(
    parts: Iterable[Predicted], classes: Sequence[Label], keep: Sequence[str]
) -> Iterator[bytes]:
    """Nothing comes out before the first part has been read whole."""
    chances = [f"probability_{label}" for label in classes] if classes[2:] else ["probability"]
    if taken := among(keep, ["prediction", *chances]):
        raise ValueError(f"--keep {listed(taken)}: the output has such a column. Rename yours.")
    header = ",".join(map(_cell, [*keep, "prediction", *chances])) + "\n"
    line = "%s," * (len(keep) + 1) + ",".join(["%.10g"] * len(chances)) + "\n"
    for part in parts:
        texts = [*(_cells(t.cells, t.codes) for t in part.kept), _cells(classes, part.chosen)]
        lines = map(line.__mod__, zip(*texts, *part.stated.T.tolist(), strict=True))
        yield (header + "".join(lines)).encode()
        header = ""
    yield header.encode()


def _cells(distinct: Sequence[object], rows: Ints) -> list[str]:
    return list(np.array([_cell(value) for value in distinct], dtype=object)[rows])


def _cell(value: object) -> str:
    if not (plain := str(value)) or _PLAIN.fullmatch(plain):  # Most identifiers, and quickly.
        return plain
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow([spreadsheet_text(printable(plain))])
    return text.getvalue()
