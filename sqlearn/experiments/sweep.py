"""Run a scenario's trials, here or on a cluster, and gather the results."""

import contextlib
import functools
import json
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from oracles.arrays import whole_number
from sqlearn.cluster import spread
from sqlearn.experiments.building import located
from sqlearn.experiments.expectations import Verdict
from sqlearn.experiments.journal import claimed, open_journal
from sqlearn.experiments.kinds import Row
from sqlearn.experiments.results import Results
from sqlearn.experiments.scenario import Scenario, Trial, load_scenario
from sqlearn.experiments.sources import Sources, activate
from sqlearn.threads import one_thread

MAX_JOBS = 1024


def run_scenario(
    scenario: Scenario | str | Path,
    *,
    out: str | Path | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    restart: bool = False,
    progress: Callable[[int, int], None] = lambda finished, total: None,
    finish: Callable[[Results], None] = lambda results: None,
) -> Results:
    """Run every trial and judge the expectations. Only ``seconds`` depends on the workers.

    With ``out``, each trial is saved there as it finishes, a second call resumes, and the
    results are written there. ``jobs=-1`` uses every core; ``scheduler`` is a Dask address.
    """
    if not isinstance(scenario, Scenario):
        scenario = load_scenario(scenario)
    if jobs != -1:
        whole_number(jobs, "jobs", most=MAX_JOBS)
    sources, folder = scenario.sources(), scenario.path.parent
    activate(sources, folder)
    trials = scenario.plan()
    _check_selections(scenario, trials)
    with contextlib.ExitStack() as stack:
        finished, versions, journal = dict[int, Row](), dict(sources.versions), None
        if out is not None:
            stack.enter_context(claimed(Path(out), scenario.inputs()))
            journal = open_journal(
                Path(out), scenario.fingerprint(), sources, len(trials), restart=restart
            )
            finished, versions = journal.finished, journal.versions
        waiting = {number: trial for number, trial in enumerate(trials) if number not in finished}
        progress(len(finished), len(trials))
        outcomes = spread(functools.partial(run_trial, sources), waiting, jobs, scheduler)
        for number, outcome in stack.enter_context(contextlib.closing(outcomes)):
            killed = _row(trials[number], {}, "It killed the worker that ran it.", 0.0), False
            finished[number], is_final = outcome or killed
            if journal and is_final:
                journal.save(number, finished[number])
            progress(len(finished), len(trials))
        results = _gather(scenario, trials, [finished[n] for n in range(len(trials))], versions)
        if out is not None:
            results.save(out)
        finish(results)
    return results


def run_trial(sources: Sources, trial: Trial) -> tuple[Row, bool]:
    """A trial that raises gives a row that says so. It is final unless the machine was at fault."""
    start, end, causes = time.perf_counter(), None, list[BaseException]()
    try:
        activate(sources, trial.folder)
        # One thread, since the order of a parallel sum would change the last digits.
        with one_thread():
            measured = trial.prepare()()
            end = time.perf_counter()
            if not isinstance(measured, Mapping):
                raise TypeError(f"The trial gave {type(measured).__name__}, not a dict of columns.")
            columns = dict(measured)
            columns |= columns.pop("_afterwards", dict)()
        columns, failure = json.loads(json.dumps(columns, default=_plain)), ""
    except (Exception, SystemExit) as error:
        columns, failure, causes = {}, f"{type(error).__name__}: {error}", [error]
        while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
            causes.append(cause)
        if any(isinstance(cause, KeyboardInterrupt) for cause in causes):
            raise KeyboardInterrupt from None
    is_final = not any(isinstance(cause, OSError | ImportError | MemoryError) for cause in causes)
    return _row(trial, columns, failure, (end or time.perf_counter()) - start), is_final


def _row(trial: Trial, columns: Row, failure: str, seconds: float) -> Row:
    labels = trial.labels | {"trial": trial.place[-1]}
    # Labels come first, and keep their values even if a measured column has the same name.
    return labels | columns | labels | {"failure": failure, "seconds": round(seconds, 6)}


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"A column holds {type(value).__name__}; use numbers, text or lists.")


def _check_selections(scenario: Scenario, trials: Sequence[Trial]) -> None:
    """A misspelt oracle or grid value should show before the run, not after it."""
    settings = [trial.labels for trial in trials[:: scenario.trials]]
    for index, expectation in enumerate(scenario.expectations):
        if expectation.table == "trials" and expectation.where.keys() <= settings[0].keys():
            with located(f"expect[{index}]"):
                expectation.select(settings)


def _gather(
    scenario: Scenario, trials: Sequence[Trial], rows: list[Row], versions: dict[str, str]
) -> Results:
    labels = list(dict.fromkeys(label for trial in trials for label in trial.labels))
    tables = trials[0].kind.tables(rows, list(scenario.grid))
    verdicts = []
    for index, expectation in enumerate(scenario.expectations):
        with located(f"expect[{index}]"):
            verdicts.append(expectation.judge({"trials": rows} | tables, labels))
    failed = {id(row) for row in rows if row["failure"]}
    for expectation in scenario.expectations:
        if expectation.table == "trials":
            failed -= set(map(id, expectation.select(rows)))
    if failed:
        verdicts.append(Verdict("every trial runs", False, f"{len(failed)} failed"))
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
        verdicts=verdicts,
    )
