"""Run a scenario's trials, here or on a cluster, and gather the results."""

import contextlib
import functools
import itertools
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from oracles.arrays import whole_number
from sqlearn.cluster import connect
from sqlearn.experiments.building import located
from sqlearn.experiments.expectations import Verdict
from sqlearn.experiments.journal import open_journal
from sqlearn.experiments.kinds import Row
from sqlearn.experiments.results import Results, library_versions
from sqlearn.experiments.scenario import Scenario, Trial, load_scenario
from sqlearn.output import discard_unfinished
from sqlearn.threads import one_thread

MAX_JOBS = 1024
_CLUSTER_WINDOW = 4096


def run_scenario(
    scenario: Scenario | str | Path,
    *,
    out: str | Path | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    restart: bool = False,
    progress: Callable[[int, int], None] = lambda finished, total: None,
) -> Results:
    """Run every trial and judge the expectations. Only ``seconds`` depends on the workers.

    With ``out``, each trial is saved there as it finishes, a second call resumes, and the
    results are written there. ``jobs=-1`` uses every core; ``scheduler`` is a Dask address.
    """
    if not isinstance(scenario, Scenario):
        scenario = load_scenario(scenario)
    if jobs != -1:
        whole_number(jobs, "jobs", most=MAX_JOBS)
    trials = scenario.plan()
    _check_selections(scenario, trials)
    with contextlib.ExitStack() as stack:
        finished: dict[int, Row] = {}
        save: Callable[[int, Row], None] = finished.__setitem__
        if out is not None:
            journal = open_journal(
                Path(out) / "trials.jsonl", scenario.fingerprint(), restart=restart
            )
            finished, save = stack.enter_context(journal)
            discard_unfinished(Path(out) / "*")
        waiting = [(number, trial) for number, trial in enumerate(trials) if number not in finished]
        progress(len(finished), len(trials))
        for number, row in _execute(waiting, jobs, scheduler):
            save(number, row)
            progress(len(finished), len(trials))
    results = _gather(scenario, trials, [finished[number] for number in range(len(trials))])
    if out is not None:
        results.save(Path(out))
    return results


def run_trial(number: int, trial: Trial) -> tuple[int, Row]:
    """A trial that raises gives a row that says so."""
    start, end = time.perf_counter(), None
    try:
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
        columns, failure = {}, f"{type(error).__name__}: {error}"
    return number, _row(trial, columns, failure, (end or time.perf_counter()) - start)


def _row(trial: Trial, columns: Row, failure: str, seconds: float) -> Row:
    labels = trial.labels | {"trial": trial.place[-1]}
    # Labels come first, and keep their values even if a measured column has the same name.
    return labels | columns | labels | {"failure": failure, "seconds": round(seconds, 6)}


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"A column holds {type(value).__name__}; use numbers, text or lists.")


def _execute(
    waiting: Sequence[tuple[int, Trial]], jobs: int, scheduler: str | None
) -> Iterator[tuple[int, Row]]:
    if not waiting:
        return
    if scheduler is not None:
        yield from _on_cluster(waiting, scheduler)
    elif jobs == 1:
        yield from (run_trial(*each) for each in waiting)
    else:
        from joblib import Parallel, delayed

        # Larger batches would hold finished trials back from the journal.
        parallel = Parallel(n_jobs=jobs, batch_size=1, return_as="generator_unordered")
        yield from parallel(delayed(run_trial)(*each) for each in waiting)


def _on_cluster(waiting: Sequence[tuple[int, Trial]], address: str) -> Iterator[tuple[int, Row]]:
    """Keep a window of trials submitted. The scheduler reruns those of a worker that dies."""
    with connect(address) as client:
        from distributed import KilledWorker, as_completed

        running, numbers, queue = as_completed(loop=client.loop), {}, iter(waiting)

        def submit(count: int) -> None:
            for number, trial in itertools.islice(queue, count):
                # A partial keeps Dask from reading the trial's tuples and lists as tasks.
                future = client.submit(functools.partial(run_trial, number, trial), pure=False)
                numbers[future.key] = number, trial
                running.add(future)

        submit(_CLUSTER_WINDOW)
        for future in running:
            number, trial = numbers.pop(future.key)
            try:
                yield future.result()
            except KilledWorker:
                yield number, _row(trial, {}, "It killed every worker that ran it.", 0.0)
            submit(1)


def _check_selections(scenario: Scenario, trials: Sequence[Trial]) -> None:
    """A misspelt oracle or grid value should show before the run, not after it."""
    settings = [trial.labels for trial in trials[:: scenario.trials]]
    for index, expectation in enumerate(scenario.expectations):
        if expectation.table == "trials" and expectation.where.keys() <= settings[0].keys():
            with located(f"expect[{index}]"):
                expectation.select(settings)


def _gather(scenario: Scenario, trials: Sequence[Trial], rows: list[Row]) -> Results:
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
        versions=library_versions(),
        labels=labels,
        grid=list(scenario.grid),
        trials=rows,
        tables=tables,
        verdicts=verdicts,
    )
