"""Progress on stderr: a bar on a terminal, and an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

QUIET_SECONDS = 1.0
SECONDS_BETWEEN_LINES = 5.0

Report = Callable[[Path, float], None]
"""Takes a file, and the share of it that is done."""


@contextmanager
def progress(task: str, paths: Sequence[Path]) -> Iterator[Report]:
    """Work that ends within a second shows nothing."""
    sizes = {path: max(path.stat().st_size, 1) for path in paths}
    shares = dict.fromkeys(paths, 0.0)
    total, done = sum(sizes.values()), 0.0
    due, drawn = time.monotonic() + QUIET_SECONDS, False
    terminal = sys.stderr.isatty()

    def report(path: Path, share: float) -> None:
        nonlocal done, due, drawn
        done += (share - shares[path]) * sizes[path] / total
        shares[path] = share
        if time.monotonic() < due:
            return
        if terminal:
            print(f"\r{task} [{'#' * round(30 * done):<30}] {done:4.0%}", end="", file=sys.stderr)
            drawn = True
        else:
            print(f"{task}: {done:.0%}", file=sys.stderr)
            due = time.monotonic() + SECONDS_BETWEEN_LINES

    try:
        yield report
    finally:
        if drawn:
            print(file=sys.stderr)
