"""Safe output: whole files or none, and users' text kept as text."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path that takes the place of ``path`` only once it is complete.

    A link is followed, and a file keeps its permissions. A pipe or a device cannot be replaced,
    so it is given as it is.
    """
    if path.is_dir():
        raise ValueError(f"{path} is a folder; name a file to write.")
    if (path.exists() and not path.is_file()) or str(path).startswith(("/dev/std", "/dev/fd/")):
        yield path
        return
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    earlier = path.stat() if path.exists() else None
    try:
        scratch.touch(0o666 if earlier is None else 0o600, exist_ok=False)
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        if earlier is not None:
            _inherit_access(scratch, earlier)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _inherit_access(path: Path, earlier: os.stat_result) -> None:
    mode, now = stat.S_IMODE(earlier.st_mode), path.stat()
    if (now.st_uid, now.st_gid) != (earlier.st_uid, earlier.st_gid):
        try:
            os.chown(path, earlier.st_uid if os.geteuid() == 0 else -1, earlier.st_gid)
        except PermissionError:  # What one group was allowed must not pass to another.
            mode &= ~stat.S_IRWXG
    path.chmod(mode)


def discard_unfinished(path: Path) -> None:
    """Remove the scratch files that a killed process left for ``path``, which may hold a *."""
    for scratch in path.parent.glob(f".{path.name}.{'[0-9a-f]' * 8}.part"):
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def printable(text: object) -> str:
    """Spell out control characters, so that a terminal shows them and does not obey them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    bare = text.lstrip("' ")
    if bare in ("+", "-") or not bare.startswith(("=", "+", "-", "@", "\t", "\r")):
        return text
    try:
        float(text)
    except ValueError:
        return f"'{text}"
    return text


def from_spreadsheet_text(text: str) -> str:
    """Undo `spreadsheet_text`."""
    return text[1:] if text.startswith("'") and spreadsheet_text(text[1:]) == text else text
