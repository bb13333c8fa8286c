"""Bytes to text, for plain and gzipped files, a block of whole lines at a time."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, cast

MAX_LINE_CHARACTERS = 2**20
HEAD_BYTES = 2**20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@contextmanager
def _open_bytes(path: Path) -> Iterator[tuple[BinaryIO, BinaryIO]]:
    """The file's content, and the file as stored, whose position measures progress."""
    with path.open("rb") as stored:
        zipped = path.suffix.lower() == ".gz"
        try:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=stored) if zipped else stored), stored
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{path} is not a whole gzip file ({error}). Copy it again.") from None


def encoding_of(path: Path) -> str:
    import charset_normalizer  # Slow to import, and Parquet never needs it.

    with _open_bytes(path) as (content, _):
        head = content.read(HEAD_BYTES)
    if len(head) == HEAD_BYTES and (end := max(head.rfind(b"\n"), head.rfind(b"\r"))) > 0:
        head = head[: end + end % 2]  # No encoding has half a character here.
    # Tables are not prose, so the first encoding that decodes wins, however odd the text looks.
    matches = charset_normalizer.from_bytes(
        head, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    if not matches:
        raise ValueError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8."
        )
    return min((match.encoding for match in matches), key=ENCODINGS.index)


def blocks(path: Path, encoding: str, characters: int) -> Iterator[tuple[str, float]]:
    """Runs of whole records with plain line ends, each with the share of the file read so far."""
    size = max(path.stat().st_size, 1)
    with _open_bytes(path) as (content, stored):
        # A replaced byte cannot pass for a number, a label or a level of the reference.
        text = io.TextIOWrapper(content, encoding.replace("utf_8", "utf_8_sig"), errors="replace")
        while block := text.read(characters):
            quotes = block.count('"') if '"' in block else 0  # Searching is far quicker.
            yield block + _rest_of_record(path, text, quotes), stored.tell() / size


def _rest_of_record(path: Path, text: TextIO, quotes: int) -> str:
    """Read on to a line end that is outside quotes, if one is near."""
    lines: list[str] = []
    length = 0
    while line := text.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise ValueError(
                f"{path} has a line of over {MAX_LINE_CHARACTERS:,} characters, which is the "
                "limit. Check that it is a table with one row on each line."
            )
        lines.append(line)
        length += len(line)
        quotes += line.count('"')
        if quotes % 2 == 0 or length > MAX_LINE_CHARACTERS:
            break
    return "".join(lines)
