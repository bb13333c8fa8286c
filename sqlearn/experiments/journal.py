"""A run's folder. Trials are saved there one line at a time, so that a killed run can resume."""

import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import attrs

from sqlearn.experiments.dependencies import Dependencies
from sqlearn.experiments.results import load_results
from sqlearn.experiments.rows import Row
from sqlearn.output import discard_unfinished, write_text

FORMAT = 2
"""Format 1, which only sqlearn 0.1.0 wrote, recorded no versions, imports or checksums."""
_OUTPUTS = ("trials.jsonl", "results.csv", "results.json", "report.html", "figures/[0-9]*.svg")


@attrs.frozen
class Journal:
    file: BinaryIO
    """Unbuffered, so that a trial is safe from a kill as soon as it is written."""
    versions: dict[str, str]
    """Those that made its trials."""
    finished: dict[int, Row]

    def save(self, number: int, row: Row) -> None:
        text = json.dumps(row).encode()
        self.file.write(b"[%d, %s, %d]\n" % (number, text, zlib.crc32(text, number)))


@contextmanager
def claimed(folder: Path, inputs: Iterable[Path]) -> Iterator[None]:
    """Keep a folder to this run alone, provided that it would replace none of its ``inputs``."""
    from filelock import FileLock, Timeout

    outputs = [path for name in _OUTPUTS for path in folder.glob(name) if path.is_file()]
    for path in inputs:
        if any(map(path.samefile, outputs)):
            raise ValueError(
                f"--out {folder} would overwrite the input {path}. Choose another folder."
            )
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"--out {folder} is a file; name a folder.")
    try:
        lock = FileLock(folder / ".sqlearn.lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(
            f"Another run is using {folder}. Wait for it, or choose another folder with --out."
        ) from None
    with lock:
        for name in _OUTPUTS:
            discard_unfinished(folder / name)
        yield


@contextmanager
def open_journal(
    folder: Path, fingerprint: str, needs: Dependencies, total: int, *, restart: bool
) -> Iterator[Journal]:
    path = folder / "trials.jsonl"
    made_with = dict(needs.versions) | {file.name: file.digest for file in needs.files}
    saved = b"" if restart or not path.exists() else path.read_bytes()
    versions, finished = dict(needs.versions), dict[int, Row]()
    if len(lines := saved.splitlines()) < 2:
        header = {"format": FORMAT, "scenario": fingerprint, "made_with": made_with}
        write_text(path, f"{json.dumps(header)}\n")
    else:
        finished, older = _resumed(folder, lines, fingerprint, made_with, total)
        versions = older or versions
    with path.open("ab", buffering=0) as file:
        if lines[1:] and not saved.endswith(b"\n"):  # The last line is torn.
            file.write(b"\n")
        yield Journal(file, versions, finished)


def _resumed(
    folder: Path, lines: list[bytes], fingerprint: str, made_with: dict[str, str], total: int
) -> tuple[dict[int, Row], dict[str, str] | None]:
    """The saved trials, and their versions if those are an earlier release's.

    Any others are refused unless they were made from just what new ones would be.
    """
    match _parsed(lines[0]):
        case {"format": 1 | 2, "scenario": str(scenario)} if scenario != fingerprint:
            problem = "of a different scenario, seed or file"
        case {"format": 2, "scenario": str(), "made_with": dict(saved)} if saved == made_with:
            return dict(_sound_trials(lines, checked=True)), None
        case {"format": 2, "made_with": dict(saved)} if saved != made_with:
            changed = [name for name in saved | made_with if saved.get(name) != made_with.get(name)]
            problem = f"from before a change to {', '.join(changed)}"
        case {"format": 1, "scenario": str()}:
            finished = dict(_sound_trials(lines, checked=False))
            if all(number in finished for number in range(total)):
                versions = {"sqlearn": "0.1.0"}
                with suppress(ValueError):  # The libraries' are only in the results, if any.
                    versions = load_results(folder).versions
                return finished, versions
            problem = "of sqlearn 0.1.0, some missing or damaged; only that version can add to them"
        case {"format": int(later)} if later > FORMAT:
            problem = f"in format {later}, which needs a later sqlearn"
        case _:
            problem = "whose record is damaged (line 1 of trials.jsonl)"
    raise ValueError(
        f"{folder} holds trials {problem}. Choose another folder with --out, or discard them "
        "with --restart."
    )


def _sound_trials(lines: list[bytes], *, checked: bool) -> Iterator[tuple[int, Row]]:
    """A line that is torn or damaged is passed over, so its trial runs again."""
    for content in map(_parsed, lines[1:]):
        match content:
            case [int(number), {"trial": int(), "failure": str(), "seconds": _} as row, *rest]:
                if rest == ([_checksum(number, row)] if checked else []):
                    yield number, row


def _checksum(number: int, row: Row) -> int:
    return zlib.crc32(json.dumps(row).encode(), number)


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
