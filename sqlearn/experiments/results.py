"""A finished run: its rows, summaries and verdicts, saved and loaded."""

import contextlib
import csv
import io
import itertools
import json
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

import attrs

from sqlearn.display import Displayed
from sqlearn.experiments.expectations import Expectation, Verdict
from sqlearn.experiments.rows import Row, columns, filled, grouped
from sqlearn.output import spreadsheet_text, write_text

FORMAT = 1
MAX_BYTES = 2**29
_REWRITE = "Running the scenario again with the same --out writes it anew from the saved trials."


@attrs.frozen(kw_only=True, repr=False)
class Results(Displayed):
    name: str
    description: str
    kind: str
    seed: int
    scenario: str
    """The text of the scenario file."""
    versions: dict[str, str]
    labels: list[str]
    """The columns that tell settings apart: the kind's own, then those of `grid`."""
    grid: list[str]
    trials: list[Row]
    tables: dict[str, list[Row]]
    """The kind's findings across trials."""
    verdicts: list[Verdict]

    @property
    def held(self) -> bool:
        return all(verdict.held for verdict in self.verdicts)

    @property
    def expectations(self) -> list[Expectation]:
        return [Expectation(**keys) for keys in tomllib.loads(self.scenario).get("expect", [])]

    def summary(self) -> list[Row]:
        """A row for each setting: the mean of each number, and the tally of each word."""
        measured = [c for c in columns(self.trials) if c not in (*self.labels, "trial", "failure")]
        any_failed = any(row["failure"] for row in self.trials)
        summary = []
        for setting, rows in grouped(self.trials, self.labels).items():
            row = dict(zip(self.labels, setting, strict=True))
            for column in measured:
                values = [each[column] for each in rows if each.get(column) is not None]
                if not any(isinstance(value, list | dict) for value in values):
                    row[column] = _typical(values)
            if any_failed:
                row["failed"] = f"{sum(bool(each['failure']) for each in rows)} of {len(rows)}"
            summary.append(row)
        return filled(summary)

    def save(self, folder: str | Path) -> None:
        """Write ``results.csv``, and ``results.json`` for `load_results`."""
        text = io.StringIO()
        writer, header = csv.writer(text, lineterminator="\n"), columns(self.trials)
        writer.writerow(map(_cell, header))
        writer.writerows([_cell(row.get(column)) for column in header] for row in self.trials)
        write_text(Path(folder, "results.csv"), text.getvalue())
        stored = {"format": FORMAT} | attrs.asdict(self, recurse=False)
        write_text(Path(folder, "results.json"), json.dumps(stored, default=attrs.asdict))


def load_results(path: str | Path) -> Results:
    """Read what a run saved, from its folder or its ``results.json``."""
    file = Path(path) / "results.json" if Path(path).is_dir() else Path(path)
    stored = _read(file)
    if (version := stored.pop("format")) != FORMAT:
        raise ValueError(
            f"{file} has format {version!r:.40}, but this version reads {FORMAT}; upgrade sqlearn."
        )
    try:
        return _structured(stored)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        raise ValueError(f"{file} is damaged. {_REWRITE}") from None


def _read(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise ValueError(f"There is no file {file}; name the folder of a finished run.")
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"{file} is larger than the limit of {MAX_BYTES:,} bytes; read the CSV.")
    try:
        stored = json.loads(file.read_bytes())
    except (ValueError, RecursionError):
        stored = None
    if not (isinstance(stored, dict) and stored.keys() >= {"format", "trials"}):
        raise ValueError(
            f"{file} is not the results.json of a run, or is damaged; name the run's folder. "
            + _REWRITE
        )
    return stored


def _structured(stored: dict[str, Any]) -> Results:
    """Check all that printing and plotting rely on, so that neither fails obscurely later."""
    import cattrs

    from sqlearn.experiments.snapshots import SNAPSHOTS

    converter = cattrs.Converter(detailed_validation=False)
    for kind in (str, int, bool):  # By default any value would be converted.
        converter.register_structure_hook(kind, _exactly)
    converter.register_structure_hook_func(lambda kind: kind == Row, lambda v, _: _exactly(v, dict))
    results = converter.structure(stored, Results)
    for row in itertools.chain(results.trials, *results.tables.values()):
        hash(tuple(map(row.get, results.labels)))
    for row in results.trials:
        _exactly(row["trial"], int)
        _exactly(row["failure"], str)
        for column in row.keys() & SNAPSHOTS if results.kind == "learn" else ():
            converter.structure(row[column], SNAPSHOTS[column])
    settings = {tuple(row[name] for name in results.labels) for row in results.trials}
    pooled = grouped(results.tables.get("curves", []), results.labels)
    if not (settings and settings >= pooled.keys()):
        raise ValueError("A run has trials, and its curves are of their settings.")
    _ = results.expectations  # Raises unless the scenario's text is sound.
    return results


def _exactly(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"Found {type(value).__name__} in place of {kind.__name__}.")
    return value


def _typical(values: list[Any]) -> Any:
    if not values or all(value == values[0] for value in values):
        return values[0] if values else None
    if all(isinstance(value, bool) for value in values):
        return f"{sum(values)} of {len(values)}"
    if all(isinstance(value, int | float) for value in values):
        with contextlib.suppress(OverflowError):  # Integers can outgrow floats.
            return sum(values) / len(values)
    return ", ".join(f"{count} {value}" for value, count in Counter(values).most_common(3))


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value)
    return spreadsheet_text(value) if isinstance(value, str) else value
