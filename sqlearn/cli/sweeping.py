"""What ``run`` and ``verify`` share: their options, their progress and their ending."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sqlearn.cli.exits import EXPECTATION_FAILED

if TYPE_CHECKING:
    from sqlearn.experiments.results import Results

Out = Annotated[Path | None, typer.Option(help="Folder for the results; results/NAME by default.")]
Jobs = Annotated[int, typer.Option(help="Processes to use; -1 for every core.")]
Cluster = Annotated[str | None, typer.Option(help="Address of a Dask scheduler.")]
Restart = Annotated[
    bool, typer.Option("--restart", help="Discard the folder's saved trials; do not resume.")
]


def run_and_report(folder: Path, run: Callable[..., "Results"], command: str = "") -> None:
    """``run`` takes ``progress`` and ``finish``. The page says that ``command`` repeats it."""
    from importlib import metadata

    from sqlearn.output import printable
    from sqlearn.progress import progress

    counts: list[int] = []

    def show(finished: int, total: int) -> None:
        if finished and not counts:
            print(f"Resuming: {finished} of {total} trials are saved.", file=sys.stderr)
        counts[:] = [finished]
        advance(finished, total)

    def report(results: "Results") -> None:
        # Matplotlib loads only now, so that it delays neither a refusal nor the trials.
        from sqlearn.reports.results_page import write_report

        write_report(results, folder, command=command)

    try:
        with progress("Trials") as advance:
            results = run(progress=show, finish=report)
    except KeyboardInterrupt:
        print("Stopped. Finished trials are saved; the same command resumes.", file=sys.stderr)
        raise
    print(results)
    if (maker := results.versions.get("sqlearn")) != metadata.version("sqlearn"):
        old = f"These are the trials that sqlearn {maker} saved; --restart runs them anew."
        print(printable(old), file=sys.stderr)
    print(f"\nSaved in {printable(folder)}: results.csv, report.html")
    if not results.held:
        raise typer.Exit(EXPECTATION_FAILED)
