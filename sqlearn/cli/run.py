"""``sqlearn run``"""

import sys
from pathlib import Path
from typing import Annotated

import typer

EXPECTATION_FAILED = 1
INTERRUPTED = 130


def command(
    scenario: Annotated[str, typer.Argument(help="A bundled name, or the path of a TOML file.")],
    out: Annotated[
        Path | None, typer.Option(help="Folder for the results; results/NAME by default.")
    ] = None,
    jobs: Annotated[int, typer.Option(help="Processes to use; -1 for every core.")] = 1,
    seed: Annotated[int | None, typer.Option(help="Replaces the scenario's seed.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="Address of a Dask scheduler.")] = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Discard the folder's saved trials; do not resume.")
    ] = False,
) -> None:
    """Run a scenario, and say whether its expectations held."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from sqlearn.experiments.scenario import load_scenario
    from sqlearn.experiments.sweep import run_scenario
    from sqlearn.output import printable

    loaded = load_scenario(scenario, seed=seed)
    folder = out or Path("results") / (loaded.name + ("" if seed is None else f"-seed-{seed}"))
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("trials", total=None)

        def show(finished: int, total: int) -> None:
            if finished and bar.tasks[0].total is None:
                print(f"Resuming: {finished} of {total} trials are saved.", file=sys.stderr)
            bar.update(task, completed=finished, total=total)

        try:
            results = run_scenario(
                loaded, out=folder, jobs=jobs, scheduler=scheduler, restart=restart, progress=show
            )
        except KeyboardInterrupt:
            print("Stopped. Finished trials are saved; the same command resumes.", file=sys.stderr)
            raise typer.Exit(INTERRUPTED) from None
    print(results, flush=True)
    # Matplotlib loads only now, so that it delays neither a refusal nor the trials.
    from sqlearn.reports.results_page import write_report

    write_report(results, folder)
    print(f"\nSaved in {printable(folder)}: results.csv, report.html")
    if not results.held:
        raise typer.Exit(EXPECTATION_FAILED)
