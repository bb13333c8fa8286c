"""Finished trials, saved one line at a time so that a killed run can resume."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlearn.experiments.kinds import Row
from sqlearn.output import write_text

FORMAT = 1


@contextmanager
def open_journal(
    path: Path, fingerprint: str, *, restart: bool
) -> Iterator[tuple[dict[int, Row], Callable[[int, Row], None]]]:
    """Give the trials already saved, by number, and a function that saves another."""
    header = json.dumps({"format": FORMAT, "scenario": fingerprint})
    if restart or not path.exists():
        write_text(path, f"{header}\n")
    # A line counts once its end is written, so a power cut costs at most the last one.
    saved = path.read_bytes()
    whole = saved[: saved.rfind(b"\n") + 1]
    lines = whole.splitlines()
    if lines[:1] != [header.encode()]:
        raise ValueError(
            f"{path.parent} holds trials of a different scenario, seed or file. Choose another "
            "folder with --out, or discard them with --restart."
        )
    try:
        finished = {int(number): dict(row) for number, row in map(json.loads, lines[1:])}
    except (ValueError, TypeError, RecursionError):
        raise ValueError(f"{path} is damaged; discard its trials with --restart.") from None
    with path.open("ab", buffering=0) as file:
        file.truncate(len(whole))

        def save(number: int, row: Row) -> None:
            file.write(f"{json.dumps([number, row])}\n".encode())
            finished[number] = row

        yield finished, save
