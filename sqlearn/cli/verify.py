"""``sqlearn verify``"""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from sqlearn.cli.sweeping import Cluster, Jobs, Out, Restart, run_and_report
from sqlearn.cli.table_options import Ignore


def command(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A CSV or Parquet file of rows.")],
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The column of labels.")],
    model: Annotated[
        list[str],
        typer.Option(
            metavar="MODULE:NAME",
            help="Such as 'sklearn.tree:DecisionTreeClassifier(max_depth=3)', or mine:pipeline "
            "from mine.py in this folder. Repeatable.",
        ),
    ],
    noise: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="uniform (the default), class-conditional, pair, massart, tsybakov, boundary, "
            "overlap, malicious or attribute. Repeatable.",
        ),
    ] = None,
    noisy_label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Your own noisy labels, to train on.")
    ] = None,
    rates: Annotated[
        str, typer.Option(metavar="R,R,...", help="The noise rates to try.")
    ] = "0,0.1,0.2,0.3,0.4,0.45",
    epsilon: Annotated[float, typer.Option(help="The error that noise may add.")] = 0.05,
    trials: Annotated[int, typer.Option(help="The most trials at each rate.")] = 30,
    samples: Annotated[int | None, typer.Option(help="The most rows in each fit.")] = None,
    search: Annotated[
        bool, typer.Option(help="Search for the worst noise, or try only the usual instance.")
    ] = True,
    ignore: Ignore = None,
    out: Out = None,
    jobs: Jobs = 1,
    seed: Annotated[int, typer.Option(help="Fixes the splits, the noise and the models.")] = 0,
    scheduler: Cluster = None,
    restart: Restart = False,
) -> None:
    """Say whether classifiers tolerate noise on your table."""
    from sqlearn.experiments.robustness.from_file import verify_file
    from sqlearn.experiments.running import SweepRun
    from sqlearn.experiments.sweep import as_jobs

    folder = out or Path("results") / f"verify-{data.name.partition('.')[0]}"
    table = {"file": str(data), "label": label, "noisy_label": noisy_label, "ignore": ignore or []}
    sizes = {"epsilon": epsilon, "trials": trials, "samples": samples, "seed": seed}

    def run(**hooks: Any) -> Any:
        return verify_file(
            model,
            SweepRun(folder, as_jobs(jobs), scheduler, restart, **hooks),
            table=table,
            noise=noise or [],
            rates=_numbers(rates),
            epsilon=epsilon,
            trials=trials,
            samples=samples,
            seed=seed,
            search=search,
            stop_early=True,
        )

    options = [
        *{"label": label, "noisy-label": noisy_label, "rates": rates, **sizes}.items(),
        *(("model", each) for each in model),
        *(("noise", each) for each in noise or ()),
        *(("ignore", each) for each in ignore or ()),
    ]
    words = [f"--{name}={value}" for name, value in options if value is not None]
    words += ["--no-search"] * (not search)
    run_and_report(folder, run, shlex.join(["sqlearn", "verify", str(data), *words]))


def _numbers(rates: str) -> list[float]:
    try:
        return [float(word) for word in rates.replace(",", " ").split()]
    except ValueError:
        raise ValueError(f"--rates {rates!r} must be numbers, such as 0,0.2,0.35.") from None
