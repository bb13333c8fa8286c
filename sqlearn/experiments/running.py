"""Sweep a scenario, and judge its expectations."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from sqlearn.experiments.building import located
from sqlearn.experiments.expectations import Verdict
from sqlearn.experiments.journal import claimed, open_journal
from sqlearn.experiments.results import Results
from sqlearn.experiments.rows import Row, selected
from sqlearn.experiments.scenario import Scenario, load_scenario
from sqlearn.experiments.sweep import TaskRecord, as_jobs, sweep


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
    jobs, needs = as_jobs(jobs), scenario.dependencies()
    tasks, journal = scenario.plan(needs), None
    with contextlib.nullcontext() if out is None else claimed(Path(out), scenario.inputs()):
        if out is not None:
            identity = scenario.fingerprint()
            journal = open_journal(Path(out), identity, needs, len(tasks), restart=restart)
        records = sweep(tasks, jobs=jobs, scheduler=scheduler, journal=journal, progress=progress)
        rows = list(map(TaskRecord.row, records, tasks))
        labels = list(dict.fromkeys(label for task in tasks for label in task.labels))
        tables = scenario.experiment().tables(rows, list(scenario.grid))
        results = Results(
            name=scenario.name,
            description=scenario.description,
            kind=scenario.kind,
            seed=scenario.seed,
            scenario=scenario.text,
            versions=journal.versions if journal else dict(needs.versions),
            labels=labels,
            grid=list(scenario.grid),
            trials=rows,
            tables=tables,
            verdicts=_verdicts(scenario, {"trials": rows} | tables, labels),
        )
        if out is not None:
            results.save(out)
        finish(results)
    return results


def _verdicts(scenario: Scenario, tables: dict[str, list[Row]], labels: list[str]) -> list[Verdict]:
    """One for each expectation, and one for failed trials that none of them is about."""
    verdicts, failed = [], {id(row) for row in tables["trials"] if row["failure"]}
    for index, expectation in enumerate(scenario.expectations):
        with located(f"expect[{index}]"):
            verdicts.append(expectation.judge(tables, labels))
        if expectation.table == "trials":
            failed -= set(map(id, selected(tables["trials"], expectation.where)))
    return verdicts + [Verdict("every trial runs", False, f"{len(failed)} failed")] * bool(failed)
