"""``sqlearn run``"""

import functools
from pathlib import Path
from typing import Annotated

import typer

from sqlearn.cli.sweeping import Cluster, Jobs, Out, Restart, run_and_report


def command(
    scenario: Annotated[str, typer.Argument(help="A bundled name, or the path of a TOML file.")],
    out: Out = None,
    jobs: Jobs = 1,
    seed: Annotated[int | None, typer.Option(help="Replaces the scenario's seed.")] = None,
    scheduler: Cluster = None,
    restart: Restart = False,
) -> None:
    """Run a scenario, and say whether its expectations held."""
    from sqlearn.experiments.running import run_scenario
    from sqlearn.experiments.scenario import load_scenario

    loaded = load_scenario(scenario, seed=seed)
    folder = out or Path("results") / (loaded.name + ("" if seed is None else f"-seed-{seed}"))
    run = functools.partial(
        run_scenario, loaded, out=folder, jobs=jobs, scheduler=scheduler, restart=restart
    )
    run_and_report(folder, run)
