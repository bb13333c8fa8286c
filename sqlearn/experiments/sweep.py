"""The one sweep: seeded tasks, run here or on workers, and saved as they finish."""

import abc
import contextlib
import functools
import itertools
import json
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import attrs
import numpy as np

from oracles.arrays import Seed, whole_number
from sqlearn.cluster import spread
from sqlearn.experiments.building import Builder, ScenarioError
from sqlearn.experiments.dependencies import Dependencies, activate
from sqlearn.experiments.journal import Journal
from sqlearn.experiments.rows import Row
from sqlearn.experiments.trial import Failure, attempt
from sqlearn.threads import one_thread

MAX_JOBS = 1024
MAX_TRIALS = 10**6
_HERE = Path()
_KILLED = "It killed the worker that ran it."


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
    notes: Row = attrs.field(factory=dict)
    """Columns that its row has whatever happens."""
    needs: Dependencies | None = None
    """Its files, which are checked on whatever worker it runs."""

    def work(self, first: Row | None = None) -> Work:
        if self.needs:
            activate(self.needs)
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=self.place))
        folder = self.needs.folder if self.needs else _HERE
        return self.prepare(Builder(rng, self.place, folder, self.seed, first))

    def row(self, columns: Row, failure: str = "", seconds: float = 0.0) -> Row:
        labels = {**self.labels, "trial": self.place[-1], **self.notes}
        # Labels come first, and keep their values even if a measured column has the same name.
        return {**labels, **columns, **labels, "failure": failure, "seconds": round(seconds, 6)}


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

    def notes(self, repeats: int) -> Row:
        """Columns that every row has, even if its trial raises."""
        return {}

    def tables(self, trials: Sequence[Row], grid: Sequence[str]) -> dict[str, list[Row]]:
        """Findings across all trials, failed ones too. ``grid`` names the swept columns."""
        return {}

    def tasks(
        self, seed: int, repeats: int, needs: Dependencies | None, point: int = 0, /, **swept: Any
    ) -> list[Task]:
        """Each case's repeats in turn, at the ``point`` of a grid that has the ``swept`` labels."""
        check_size(repeats * len(cases := self.cases()))
        tasks, notes = list[Task](), self.notes(repeats)
        for number, case in enumerate(cases):
            prepare, pace = functools.partial(self.prepare, case), self.pace(case, repeats)
            tasks += [
                Task(prepare, case | swept, seed, (point, number, repeat), pace, notes, needs)
                for repeat in range(repeats)
            ]
        return tasks


def sweep(
    tasks: Sequence[Task],
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    journal: Journal | None = None,
    progress: Callable[[int, int], None] = lambda finished, total: None,
    strict: bool = False,
) -> list[Row]:
    """A row for each task that was due, in order.

    Only ``seconds`` depends on the workers. A task that raises is recorded as failed and the rest
    go on, unless the sweep is ``strict``.
    """
    rows = dict(journal.finished) if journal else {}
    cases = [
        list(case) for _, case in itertools.groupby(range(len(tasks)), lambda n: _case(tasks[n]))
    ]
    while True:
        due, waiting, done = list[int](), dict[int, tuple[Task, Row | None]](), 0
        for case in cases:
            asked = _due(tasks[case[0]].pace, case, rows)
            ran = (rows[n] for n in asked if tasks[n].pace and n in rows and not rows[n]["failure"])
            first = next(ran, None)
            missing = {n: (tasks[n], first) for n in asked if n not in rows}
            due += asked
            waiting |= missing
            done += len(asked) - len(missing) if missing else len(case)
        progress(done, len(tasks))
        if not waiting:
            return [rows[number] for number in due]
        finished = spread(functools.partial(_run, strict=strict), waiting, jobs, scheduler)
        with contextlib.closing(finished), one_thread():
            for count, (number, outcome) in enumerate(finished, start=done + 1):
                rows[number], is_final = outcome or (tasks[number].row({}, _KILLED), False)
                if journal and is_final:
                    journal.save(number, rows[number])
                progress(count, len(tasks))


def _case(task: Task) -> object:
    return task.pace and task.place[:-1]


def _due(pace: Pace | None, case: list[int], rows: Mapping[int, Row]) -> list[int]:
    """The repeats asked for so far.

    It retraces every round, so that saved trials lead to the same ones as an unbroken run.
    """
    if pace is None:
        return case
    asked = list[int]()
    while all(number in rows for number in asked):
        if len(more := case[: pace([rows[number] for number in asked])]) <= len(asked):
            break
        asked = more
    return asked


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


def _run(job: tuple[Task, Row | None], strict: bool) -> tuple[Row, bool]:
    """The row, and whether it is final. It is not if the machine was at fault."""
    (task, first), start = job, time.perf_counter()

    def row() -> Row:
        given, spent = task.work(first)(), time.perf_counter() - start
        if isinstance(given, Measured):
            given = {**given.columns, **given.afterwards()}
        elif not isinstance(given, Mapping):
            raise TypeError(f"The trial gave {type(given).__name__}, not a dict of columns.")
        # A row must be the same whether it is new or read back.
        return task.row(json.loads(_ENCODER.encode(dict(given))), seconds=spent)

    with one_thread():  # The order of a parallel sum would change the last digits.
        outcome = row() if strict else attempt(row)
    if isinstance(outcome, Failure):
        return task.row({}, str(outcome), time.perf_counter() - start), outcome.cause != "machine"
    return outcome, True


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"A column holds {type(value).__name__}; use numbers, text or lists.")


_ENCODER = json.JSONEncoder(default=_plain)
