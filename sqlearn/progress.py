"""Progress on stderr: a bar on a terminal, and an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 1.0
SECONDS_BETWEEN_LINES = 5.0


@contextmanager
def progress(task: str) -> Iterator[Callable[[float, float], None]]:
    """Give a function of the work done and the total. Work within a second shows nothing."""
    due, bar = time.monotonic() + QUIET_SECONDS, None

    def report(done: float, total: float) -> None:
        nonlocal due, bar
        if time.monotonic() < due:
            return
        if not sys.stderr.isatty():
            print(f"{task}: {done / total:.0%}", file=sys.stderr)
            due = time.monotonic() + SECONDS_BETWEEN_LINES
            return
        if bar is None:
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.add_task(task)
            bar.start()
        bar.update(bar.task_ids[0], completed=done, total=total)

    try:
        yield report
    finally:
        if bar is not None:
            bar.stop()
