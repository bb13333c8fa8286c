"""Sweep tasks into a folder; and sweep a scenario, and judge its expectations."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import attrs

from sqlearn.experiments.building import located
from sqlearn.experiments.dependencies import Dependencies
from sqlearn.experiments.expectations import Verdict
from sqlearn.experiments.journal import claimed, open_journal
from sqlearn.experiments.results import Results
from sqlearn.experiments.rows import Row, selected
from sqlearn.experiments.scenario import Scenario, load_scenario
from sqlearn.experiments.sweep import Task, as_jobs, sweep

R = TypeVar("R", bound=Results)


@attrs.frozen
class SweepRun:
    """How a sweep is run and kept. `run_scenario` describes the options."""

    out: str | Path | None = None
    jobs: int = 1
    scheduler: str | None = None
    restart: bool = False
    progress: Callable[[int, int], None] = lambda finished, total: None
    finish: Callable[[Results], object] = lambda results: None

    def results(
        self,
        tasks: Sequence[Task],
        conclude: Callable[[list[Row], dict[str, str]], R],
        needs: Dependencies,
        inputs: Iterable[Path],
        fingerprint: Callable[[], str],
    ) -> R:
        """``conclude`` gets the rows, and the versions that made them."""
        with contextlib.ExitStack() as stack:
            journal = None
            if self.out is not None:
                stack.enter_context(claimed(out := Path(self.out), inputs))
                opened = open_journal(out, fingerprint(), needs, len(tasks), restart=self.restart)
                journal = stack.enter_context(opened)
            rows = sweep(
                tasks,
                jobs=self.jobs,
                scheduler=self.scheduler,
                journal=journal,
                progress=self.progress,
            )
            results = conclude(rows, journal.versions if journal else dict(needs.versions))
            if self.out is not None:
                results.save(self.out)
            self.finish(results)
        return results


def run_scenario(
    scenario: Scenario | str | Path,
    *,
    out: str | Path | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    restart: bool = False,
    progress: Callable[[int, int], None] = lambda finished, total: None,
    finish: Callable[[Results], object] = lambda results: None,
) -> Results:
    """Run every trial and judge the expectations. Only ``seconds`` depends on the workers.

    With ``out``, each trial is saved there as it finishes, a second call resumes, and the
    results are written there; ``finish`` may add files before the folder is released.
    ``jobs=-1`` uses every core, and ``scheduler`` is a Dask address.
    """
    if not isinstance(scenario, Scenario):
        scenario = load_scenario(scenario)
    run = SweepRun(out, as_jobs(jobs), scheduler, restart, progress, finish)
    tasks = scenario.plan(needs := scenario.dependencies())

    def conclude(rows: list[Row], versions: dict[str, str]) -> Results:
        labels = list(tasks[0].labels)
        tables = scenario.experiment().tables(rows, list(scenario.grid))
        return Results(
            name=scenario.name,
            description=scenario.description,
            kind=scenario.kind,
            seed=scenario.seed,
            scenario=scenario.text,
            versions=versions,
            labels=labels,
            grid=list(scenario.grid),
            trials=rows,
            tables=tables,
            verdicts=_verdicts(scenario, {"trials": rows} | tables, labels),
        )

    return run.results(tasks, conclude, needs, scenario.inputs(), scenario.fingerprint)


def _verdicts(scenario: Scenario, tables: dict[str, list[Row]], labels: list[str]) -> list[Verdict]:
    """One for each expectation, and one for failed trials that none of them is about."""
    verdicts, failed = [], {id(row) for row in tables["trials"] if row["failure"]}
    for index, expectation in enumerate(scenario.expectations):
        with located(f"expect[{index}]"):
            verdicts.append(expectation.judge(tables, labels))
        if expectation.table == "trials":
            failed -= set(map(id, selected(tables["trials"], expectation.where)))
    return verdicts + [Verdict("every trial runs", False, f"{len(failed)} failed")] * bool(failed)
