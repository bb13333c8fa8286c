"""``sqlearn run``"""

import sys
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from sqlearn.cli.exits import EXPECTATION_FAILED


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
    from sqlearn.experiments.results import Results
    from sqlearn.experiments.running import run_scenario
    from sqlearn.experiments.scenario import load_scenario
    from sqlearn.output import printable
    from sqlearn.progress import progress

    loaded = load_scenario(scenario, seed=seed)
    folder = out or Path("results") / (loaded.name + ("" if seed is None else f"-seed-{seed}"))
    counts: list[int] = []

    def show(finished: int, total: int) -> None:
        if finished and not counts:
            print(f"Resuming: {finished} of {total} trials are saved.", file=sys.stderr)
        counts[:] = [finished]
        advance(finished, total)

    def report(results: Results) -> None:
        # Matplotlib loads only now, so that it delays neither a refusal nor the trials.
        from sqlearn.reports.results_page import write_report

        write_report(results, folder)

    try:
        with progress("Trials") as advance:
            results = run_scenario(
                loaded,
                out=folder,
                jobs=jobs,
                scheduler=scheduler,
                restart=restart,
                progress=show,
                finish=report,
            )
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
