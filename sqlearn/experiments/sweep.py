"""The one sweep: seeded tasks, run here or on workers, and saved as they finish."""

import abc
import contextlib
import functools
import itertools
import json
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from oracles.arrays import Seed, whole_number
from sqlearn.cluster import spread
from sqlearn.experiments.building import Builder, ScenarioError
from sqlearn.experiments.journal import Journal
from sqlearn.experiments.rows import Row
from sqlearn.experiments.trial import Failure, attempt
from sqlearn.threads import one_thread

MAX_JOBS = 1024
MAX_TRIALS = 10**6


@attrs.frozen
class Measured:
    columns: Mapping[str, Any]
    afterwards: Callable[[], Row] = dict
    """Gives more columns, off the clock."""


Work: TypeAlias = Callable[[], Measured | Mapping[str, Any]]
Pace: TypeAlias = Callable[[Sequence[Row]], int]
"""From the rows of a case's first repeats, how many to have run before it is asked again."""


@attrs.frozen
class Task:
    """What makes one row of the results. It holds all that a worker needs."""

    prepare: Callable[[Builder], Work]
    labels: Row
    seed: int
    place: tuple[int, ...]
    """It selects the random stream. An `Experiment` numbers the grid point, case and repeat."""
    pace: Pace | None = None
    """Shared by the repeats of a case, which end once it asks for no more."""
    first: Row | None = None
    notes: Row = attrs.field(factory=dict)
    """Columns that its row has whatever happens."""

    def work(self) -> Work:
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=self.place))
        return self.prepare(Builder(rng, self.place, seed=self.seed, first=self.first))


@attrs.frozen
class TaskRecord:
    columns: Row
    failure: str = ""
    seconds: float = 0.0
    is_final: bool = True
    """False where the machine was at fault, so that a later run should try again."""

    def row(self, task: Task) -> Row:
        labels = task.labels | {"trial": task.place[-1]} | task.notes
        # Labels come first, and keep their values even if a measured column has the same name.
        return labels | self.columns | labels | {"failure": self.failure, "seconds": self.seconds}


_KILLED = TaskRecord({}, "It killed the worker that ran it.", is_final=False)


class Experiment(abc.ABC):
    """An attrs class whose fields are a scenario's own top-level keys, at one grid point."""

    def cases(self) -> list[Row]:
        """The labels of the things that run side by side."""
        return [{}]

    @abc.abstractmethod
    def prepare(self, case: Row, builder: Builder) -> Work:
        """Build one repeat of a case, quickly, so that bad input shows before anything runs."""

    def pace(self, case: Row, repeats: int) -> Pace | None:
        """None runs all the repeats at once."""
        return None

    def tables(self, trials: Sequence[Row], grid: Sequence[str]) -> dict[str, list[Row]]:
        """Findings across all trials, failed ones too. ``grid`` names the swept columns."""
        return {}

    def tasks(self, seed: int, repeats: int, point: int = 0) -> list[Task]:
        """Each case's repeats in turn. ``point`` is this experiment's number in a grid."""
        check_size(repeats * len(cases := self.cases()))
        return [
            Task(prepare, case, seed, (point, number, repeat), pace)
            for number, case in enumerate(cases)
            for prepare, pace in [(functools.partial(self.prepare, case), self.pace(case, repeats))]
            for repeat in range(repeats)
        ]


def sweep(
    tasks: Sequence[Task],
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    journal: Journal | None = None,
    progress: Callable[[int, int], None] = lambda finished, total: None,
    strict: bool = False,
) -> dict[int, TaskRecord]:
    """A record for each task that was due, by number and in order.

    Only ``seconds`` depends on the workers. A task that raises is recorded as failed and the rest
    go on, unless the sweep is ``strict``.
    """
    saved = journal.finished if journal else {}
    records = {n: TaskRecord(row, row["failure"], row["seconds"]) for n, row in saved.items()}
    cases = [dict(case) for _, case in itertools.groupby(enumerate(tasks), _case)]
    while True:
        rounds = [_due(case, records) for case in cases]
        due = {number: task for own, _ in rounds for number, task in own.items()}
        waiting = {number: task for number, task in due.items() if number not in records}
        done = len(due) - len(waiting) + sum(spared for _, spared in rounds)
        progress(done, len(tasks))
        if not waiting:
            return {number: records[number] for number in due}
        finished = spread(functools.partial(_run, strict=strict), waiting, jobs, scheduler)
        with contextlib.closing(finished):
            for count, (number, record) in enumerate(finished, start=done + 1):
                records[number] = record or _KILLED
                if journal and records[number].is_final:
                    journal.save(number, records[number].row(tasks[number]))
                progress(count, len(tasks))


def _case(numbered: tuple[int, Task]) -> object:
    return numbered[1].pace and numbered[1].place[:-1]


def _due(case: dict[int, Task], records: Mapping[int, TaskRecord]) -> tuple[dict[int, Task], int]:
    """The repeats asked for so far, and how many others will never be.

    It retraces every round, so that saved trials lead to the same ones as an unbroken run.
    """
    numbers, rows = list(case), list[Row]()
    if (pace := case[numbers[0]].pace) is None:
        return case, 0
    while (count := min(pace(rows), len(case))) > len(rows):
        if any(number not in records for number in numbers[len(rows) : count]):
            first = next((row for row in rows if not row["failure"]), None)
            return {n: attrs.evolve(case[n], first=first) for n in numbers[:count]}, 0
        rows += [records[number].row(case[number]) for number in numbers[len(rows) : count]]
    return {number: case[number] for number in numbers[: len(rows)]}, len(case) - len(rows)


def check_size(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise ScenarioError(
            f"The settings and 'trials' make more than the limit of {MAX_TRIALS:,} trials; "
            "use fewer values, or several runs."
        )


def as_jobs(jobs: int) -> int:
    return jobs if jobs == -1 else whole_number(jobs, "jobs", most=MAX_JOBS)


def as_seed(rng: Seed) -> int:
    return rng if isinstance(rng, int) else int(np.random.default_rng(rng).integers(2**63))


def _run(task: Task, strict: bool) -> TaskRecord:
    start = time.perf_counter()

    def seconds() -> float:
        return round(time.perf_counter() - start, 6)

    def record() -> TaskRecord:
        given, spent = task.work()(), seconds()
        if not isinstance(given, Measured | Mapping):
            raise TypeError(f"The trial gave {type(given).__name__}, not a dict of columns.")
        measured = given if isinstance(given, Measured) else Measured(given)
        text = json.dumps({**measured.columns, **measured.afterwards()}, default=_plain)
        return TaskRecord(json.loads(text), seconds=spent)

    with one_thread():  # The order of a parallel sum would change the last digits.
        outcome = record() if strict else attempt(record)
    if isinstance(outcome, Failure):
        return TaskRecord({}, str(outcome), seconds(), is_final=outcome.cause != "machine")
    return outcome


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"A column holds {type(value).__name__}; use numbers, text or lists.")
