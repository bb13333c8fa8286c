"""How a command ends: its exit statuses, and what counts as bad input."""

import linecache
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

EXPECTATION_FAILED = 1
BAD_INPUT = 2
INTERNAL_FAULT = 70  # EX_SOFTWARE, in sysexits.h.
CLOSED_PIPE = 141  # As a shell reports SIGPIPE.
_STOPS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def is_bad_input(error: Exception) -> bool:
    """Whether the system refused a file, or one of the project's own checks refused a value.

    NumPy and SciPy raise ValueError too, for a singular matrix or shapes that do not match.
    No message of theirs tells the user what to mend, so those are the project's faults.
    """
    if not isinstance(error, ValueError) or type(error).__name__ == "LinAlgError":
        return isinstance(error, OSError)
    *_, (frame, number) = traceback.walk_tb(error.__traceback__)
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    # The source of a remote worker's frame may not be on this machine.
    line = linecache.getline(frame.f_code.co_filename, number).lstrip() or "raise"
    return package in ("sqlearn", "oracles") and line.startswith("raise")


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Make a request to stop act as Ctrl-C does, so that every ``with`` block cleans up.

    The status is then the shell's, 128 plus the signal, whatever exception a library has made
    of the interruption on its way out.
    """
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    with ExitStack() as restore:
        for number in _STOPS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
                restore.callback(signal.signal, number, signal.signal(number, stop))
        try:
            yield
        finally:
            if received:
                sys.exit(128 + received[0])
