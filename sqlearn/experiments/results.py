"""A finished run: its rows, summaries and verdicts, saved and loaded."""

import csv
import io
import json
import platform
from collections import Counter
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import attrs

from sqlearn.experiments.expectations import Verdict, grouped, is_number
from sqlearn.experiments.kinds import Row
from sqlearn.output import printable, spreadsheet_text, write_text

FORMAT = 1


@attrs.frozen(kw_only=True, repr=False)
class Results:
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

    def __repr__(self) -> str:
        repeats = max(row["trial"] for row in self.trials) + 1
        title = f"{self.name} (seed {self.seed}; means of {repeats} trial{'s' * (repeats > 1)})"
        parts = [f"{printable(title)}\n{text_table(self.summary())}"]
        parts += [f"{name}\n{text_table(rows)}" for name, rows in self.tables.items() if rows]
        failures = Counter(row["failure"] for row in self.trials if row["failure"])
        lines = [f"{count} failed with {failure}" for failure, count in failures.most_common(5)]
        lines += [
            f"{'held' if v.held else 'FAILED'}: {v.claim} (found {v.found})" for v in self.verdicts
        ]
        return "\n\n".join([*parts, "\n".join(map(printable, lines))]).rstrip()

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
        filled = {column for row in summary for column, value in row.items() if value is not None}
        return [{column: row[column] for column in row if column in filled} for row in summary]

    def save(self, folder: Path) -> None:
        """Write ``results.csv``, and ``results.json`` for `load_results`."""
        text = io.StringIO()
        writer, header = csv.writer(text, lineterminator="\n"), columns(self.trials)
        writer.writerow(map(_cell, header))
        writer.writerows([_cell(row.get(column)) for column in header] for row in self.trials)
        write_text(folder / "results.csv", text.getvalue())
        stored = {"format": FORMAT} | attrs.asdict(self, recurse=False)
        write_text(folder / "results.json", json.dumps(stored, default=attrs.asdict))


def load_results(path: str | Path) -> Results:
    """Read what a run saved, from its folder or its ``results.json``."""
    import cattrs

    file = Path(path) / "results.json" if Path(path).is_dir() else Path(path)
    try:
        stored = json.loads(file.read_bytes())
        version = stored.pop("format")
        if version == FORMAT:
            return cattrs.structure(stored, Results)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, ExceptionGroup):
        raise ValueError(
            f"{file} is not the results.json of a run; name the run's folder."
        ) from None
    raise ValueError(f"{file} has format {version!r}, but this version reads {FORMAT}; upgrade.")


def library_versions() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in ("sqlearn", "numpy", "scipy")}
    return versions | {"python": platform.python_version()}


def columns(rows: Sequence[Row]) -> list[str]:
    """The columns to show, in order of first appearance, but with failure and seconds last."""
    names = dict.fromkeys(name for row in rows for name in row if not name.startswith("_"))
    return sorted(names, key=lambda name: {"failure": 1, "seconds": 2}.get(name, 0))


def formatted(value: object) -> str:
    """A table entry for people to read."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        if 100 <= abs(value) < 1e6:
            return f"{value:,.0f}"
        return f"{value:.3g}" if abs(value) < 1e300 else str(value)
    return "-" if value is None else str(value)


def text_table(rows: Sequence[Row]) -> str:
    """Plain columns, which never wrap or hide a figure however narrow the terminal is."""
    header = columns(rows)
    lines = [header, *([formatted(row.get(column)) for column in header] for row in rows)]
    cells = [list(map(printable, line)) for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def _typical(values: list[Any]) -> Any:
    if not values or all(value == values[0] for value in values):
        return values[0] if values else None
    if all(isinstance(value, bool) for value in values):
        return f"{sum(values)} of {len(values)}"
    if all(is_number(value) or isinstance(value, float) for value in values):
        return sum(values) / len(values)
    return ", ".join(f"{count} {value}" for value, count in Counter(values).most_common(3))


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value)
    return spreadsheet_text(value) if isinstance(value, str) else value
