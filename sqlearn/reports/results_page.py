"""The page that ``sqlearn run`` and ``sqlearn verify`` write, and its figures."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from sqlearn.experiments.results import Results
from sqlearn.output import write_text
from sqlearn.reports.breakdowns import has_breakdowns
from sqlearn.reports.choice import drawings
from sqlearn.reports.page import render
from sqlearn.reports.results_text import table_sections, verdict_section
from sqlearn.reports.sections import Picture, Section
from sqlearn.reports.text import file_stem

_LISTED_FILE = re.compile(rb"<code>(figures/[a-z0-9-]+\.svg)</code>")


def write_report(results: Results, folder: str | Path, *, command: str = "") -> Path:
    """Write ``report.html``, which needs no other file, and its figures under ``figures/``.

    Figures that an earlier report in the folder listed are replaced; other files stay.
    ``command`` is one that repeats a run which had no scenario.
    """
    page, pictures = Path(folder) / "report.html", list(_pictures(results))
    remark = "" if pictures else "No finished trial gave a number to draw."
    if undrawn := [row["_undrawn"] for row in results.trials if "_undrawn" in row]:
        remark = f"A hypothesis could not be drawn: {undrawn[0]}"
    leading = int(has_breakdowns(results))
    figures = Section("Figures", remark, pictures=pictures[leading:])
    sections = [
        Section("Where each breaks", pictures=pictures[:1]) if leading else None,
        verdict_section(results),
        figures if remark or figures.pictures else None,
        *table_sections(results),
        _reproduction(results, command),
    ]
    html = render(results.name, results.description, sections)
    for picture in pictures:
        write_text(page.parent / picture.file, picture.svg)
    earlier = _LISTED_FILE.findall(page.read_bytes()) if page.is_file() else []
    for stale in set(map(bytes.decode, earlier)) - {picture.file for picture in pictures}:
        (page.parent / stale).unlink(missing_ok=True)
    write_text(page, html)
    return page


def _pictures(results: Results) -> Iterator[Picture]:
    for number, drawing in enumerate(drawings(results), start=1):
        yield drawing.picture(f"figures/{file_stem(f'{number:02} {drawing.name}')}.svg")


def _reproduction(results: Results, command: str) -> Section:
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    text = f"Seed {results.seed}; {len(results.trials):,} trials; {versions}."
    if not results.scenario:
        return Section("Reproduce", text, listings=[("Run:", command)] * bool(command))
    file = f"{results.name}.toml"
    path = shlex.quote(f"./{file}" if file.startswith("-") else file)
    command = f"sqlearn run {path} --seed {results.seed}"
    listings = [
        (f"Save this as {file}, beside any file that it names:", results.scenario),
        ("Then run:", command),
    ]
    return Section("Reproduce", text, listings=listings)
