"""Is a learner noise-tolerant, to which noise, and at what cost?"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import attrs

from oracles import NoiseModel, World
from oracles.arrays import Seed, whole_number
from sqlearn.experiments.dependencies import library_versions
from sqlearn.experiments.expectations import Verdict
from sqlearn.experiments.results import Results
from sqlearn.experiments.robustness.experiment import DEFAULT_RATES, NoiseExperiment
from sqlearn.experiments.rows import Row
from sqlearn.experiments.sweep import TaskRecord, as_jobs, as_seed, sweep
from sqlearn.learners.fit import Learner

Family = str | Callable[[float], NoiseModel]
AnyLearner = Learner | Callable[..., Learner]


@attrs.frozen(kw_only=True, repr=False)
class Robustness(Results):
    """The results of a sweep. `held` says whether every learner was shown to be tolerant."""

    def finding(self, noise: str | None = None, learner: str | None = None) -> Row:
        """One row of ``tables["findings"]``; by default, of the first noise and learner."""
        findings = self.tables["findings"]
        for row in findings:
            if noise in (None, row["noise"]) and learner in (None, row["learner"]):
                return row
        known = [(row["noise"], row["learner"]) for row in findings]
        raise ValueError(f"noise={noise!r} and learner={learner!r} match none of {known}.")


def verify_robustness(
    learner: AnyLearner | Mapping[str, AnyLearner],
    world: World | Callable[..., World],
    *,
    noise: Family | list[Family] | Mapping[str, Family] = "uniform",
    rates: Iterable[float] = DEFAULT_RATES,
    goal: Literal["target", "opt", "rate"] = "target",
    epsilon: float = 0.05,
    delta: float = 0.2,
    confidence: float = 0.95,
    trials: int = 30,
    samples: int | None = None,
    visible: int | Literal["declared", "all"] | None = "declared",
    known: bool = False,
    bound: float | None = None,
    find_samples: bool = True,
    baselines: Mapping[str, Any] | None = None,
    baseline_samples: int | None = None,
    jobs: int = 1,
    rng: Seed = 0,
) -> Robustness:
    """Run ``trials`` fits at each rate of each noise, and test how often the goal is met.

    A rate is tolerated if the goal is met, within ``epsilon``, with probability ``1 - delta``.
    The verdict and the interval for the breakdown rate hold with ``confidence``, for the rates
    tried. Each run has a budget of ``samples``, or else draws what its tolerances need.

    Uniform flips are disclosed by ``bound``, the largest rate by default, and other noise not
    at all; noise that is ``known`` is undone where it can be. ``baselines`` are scikit-learn
    classifiers, fitted to ``baseline_samples`` whole rows. docs/noise.md has the details.
    """
    name = getattr(learner, "__name__", type(learner).__name__)
    experiment = NoiseExperiment(
        world=world,
        learners=learner if isinstance(learner, Mapping) else {name: learner},
        baselines=baselines or {},
        noise=noise,
        rates=rates,
        goal=goal,
        epsilon=epsilon,
        delta=delta,
        confidence=confidence,
        samples=samples,
        baseline_samples=baseline_samples,
        visible=visible,
        known=known,
        bound=bound,
        find_samples=find_samples,
    )
    seed, repeats = as_seed(rng), whole_number(trials, "trials")
    tasks = experiment.tasks(seed, repeats)
    for task in tasks[::repeats]:
        task.work()  # Shows bad input before anything runs.
    records = sweep(tasks, jobs=as_jobs(jobs))
    if all(record.failure for record in records):
        raise ValueError(f"Every trial raised {records[0].failure}")
    rows = list(map(TaskRecord.row, records, tasks))
    tables = experiment.tables(rows, [])
    # Baselines are there for comparison, unless nothing else is.
    judged = [row for row in tables["findings"] if not row["_baseline"]] or tables["findings"]
    return Robustness(
        name="verify_robustness",
        description="Error against the noise rate.",
        kind="robustness",
        seed=seed,
        scenario="",
        versions=library_versions(),
        labels=list(tasks[0].labels),
        grid=[],
        trials=rows,
        tables=tables,
        verdicts=list(map(_verdict, judged)),
    )


def _verdict(finding: Row) -> Verdict:
    claim = f"{finding['learner']} tolerates {finding['noise']} noise"
    return Verdict(claim, finding["verdict"] == "tolerant", finding["verdict"])
