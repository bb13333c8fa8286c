"""``sqlearn plan``"""

from typing import Annotated

import typer


def command(
    scenario: Annotated[str, typer.Argument(help="A bundled name, or the path of a TOML file.")],
    epsilon: Annotated[float, typer.Option(help="The error to reach.")] = 0.05,
    noise: Annotated[float, typer.Option(help="The rate at which labels flip.")] = 0.0,
    bound: Annotated[
        float | None, typer.Option(help="Tell the learner only this limit on the rate.")
    ] = None,
    delta: Annotated[float, typer.Option(help="The share of runs that may miss the error.")] = 0.1,
    learner: Annotated[
        str | None, typer.Option(help="One of the scenario's learners; by default, likelihood.")
    ] = None,
    runs: Annotated[int, typer.Option(help="Runs of the learner in the simulation.")] = 100,
    seed: Annotated[int | None, typer.Option(help="Replaces the scenario's seed.")] = None,
) -> None:
    """Say how many fragments a scenario's world needs: proven, estimated and simulated."""
    from sqlearn.experiments.planning import plan

    print(
        plan(
            scenario,
            epsilon=epsilon,
            noise=noise,
            bound=bound,
            delta=delta,
            learner=learner,
            runs=runs,
            seed=seed,
        )
    )
