"""Is a model noise-tolerant, to which noise, and at what cost?"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import attrs
import numpy as np

from oracles import NoiseModel, World
from oracles.arrays import Seed, whole_number
from sqlearn.experiments.dependencies import Dependencies, library_versions
from sqlearn.experiments.expectations import Verdict
from sqlearn.experiments.results import Results
from sqlearn.experiments.robustness.backend import Backend
from sqlearn.experiments.robustness.experiment import NoiseExperiment
from sqlearn.experiments.robustness.findings import ONE_INSTANCE, WORST_FOUND
from sqlearn.experiments.robustness.noises import DEFAULT_RATES, RecordedLabels, as_noises
from sqlearn.experiments.robustness.on_table import TEST_SHARE
from sqlearn.experiments.robustness.table import LabelledTable, as_labelled_table
from sqlearn.experiments.robustness.worst_noise import replayed
from sqlearn.experiments.rows import Row, grouped
from sqlearn.experiments.sweep import Task, as_jobs, as_seed, sweep

DEFAULT_TRIALS = 30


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

    def worst(
        self, noise: str, learner: str | None = None, rate: float | None = None
    ) -> NoiseModel:
        """The instance that the search found; by default, for the first learner's highest rate."""
        key = self.finding(noise, learner)["learner"], noise
        rows = grouped(self.trials, ["learner", "noise"])[key]
        found = {row["rate"]: row["_recipe"] for row in rows if "_recipe" in row}
        if (recipe := found.get(max(found, default=0) if rate is None else rate)) is None:
            raise ValueError(f"{noise!r} was searched at the rates {sorted(found)}; choose one.")
        return replayed(recipe)


def verify_robustness(
    learner: Any,
    world: Any,
    *,
    label: str | None = None,
    noise: Any = None,
    noisy_labels: Any = None,
    rates: Iterable[float] = DEFAULT_RATES,
    goal: Literal["target", "opt", "rate"] = "target",
    epsilon: float = 0.05,
    delta: float = 0.2,
    confidence: float = 0.95,
    trials: int = DEFAULT_TRIALS,
    stop_early: bool = True,
    search: bool = True,
    samples: int | None = None,
    oracle: Backend | None = None,
    visible: int | Literal["declared", "all"] | None = "declared",
    known: bool = False,
    bound: float | None = None,
    find_samples: bool = True,
    baselines: Mapping[str, Any] | None = None,
    baseline_samples: int | None = None,
    jobs: int = 1,
    rng: Seed = 0,
) -> Robustness:
    """Run up to ``trials`` fits at each rate of each noise, and test how often the goal is met.

    ``learner`` is an SQ learner or a scikit-learn classifier, a class or function that makes one,
    or a dict of those. ``world`` is a `World`, a function of ``rng`` that gives one, or a table:
    ``(X, y)``, or a frame or file with its ``label`` column.

    A rate is tolerated if the goal is met, within ``epsilon``, with probability ``1 - delta``.
    The verdict and the interval for the breakdown rate hold with ``confidence`` for the rates
    tried, also where a rate's trials ``stop_early`` because they have settled it. For a family
    with an adversary, `worst_noise` first does a ``search`` at each rate, and fresh trials judge
    the instance that it finds.

    On a table
        Each trial holds out 30% of every class, corrupts the rest, and fits the model twice, with
        one seed: to those rows, and to the same rows as given. The goal limits the difference of
        the two errors on the held-out rows. Trials are independent given the table, so the
        confidence is about its splits and the noise, and says nothing of other rows.

    In a world
        Each run has a budget of ``samples``, or else draws what its tolerances need. Uniform flips
        are disclosed by ``bound``, the largest rate by default, and other noise not at all; noise
        that is ``known`` is undone where it can be.

    docs/noise.md describes every option.
    """
    if isinstance(world, World) or callable(world):
        if label is not None or noisy_labels is not None:
            raise ValueError("label and noisy_labels are for a table; a world has its target.")
        table = None
    else:
        table = as_labelled_table(world, label, noisy_labels)
    experiment = NoiseExperiment(
        world=table or world,
        learners=learner if isinstance(learner, Mapping) else {_name(learner): learner},
        baselines=baselines or {},
        noise=noises_for(table, noise),
        rates=rates,
        goal=goal,
        epsilon=epsilon,
        delta=delta,
        confidence=confidence,
        stop_early=stop_early,
        search=search,
        samples=samples,
        oracle=oracle,
        baseline_samples=baseline_samples,
        visible=visible,
        known=known,
        bound=bound,
        find_samples=find_samples,
    )
    rows = sweep(checked_tasks(experiment, seed := as_seed(rng), trials), jobs=as_jobs(jobs))
    return concluded(experiment, table, seed, rows, library_versions())


def noises_for(table: LabelledTable | None, noise: Any) -> dict[str, Any]:
    """By default the table's recorded labels, if it has any, or else uniform flips."""
    if table is None or table.recorded is None:
        return as_noises("uniform" if noise is None else noise)
    recorded = RecordedLabels(round(float(np.mean(table.recorded != table.y)), 4))
    return ({} if noise is None else as_noises(noise)) | {"recorded": recorded}


def checked_tasks(
    experiment: NoiseExperiment, seed: int, trials: int, needs: Dependencies | None = None
) -> Sequence[Task]:
    repeats = whole_number(trials, "trials")
    tasks = experiment.tasks(whole_number(seed, "seed", least=0), repeats, needs)
    for task in tasks[::repeats]:
        task.work()  # Shows bad input before anything runs.
    return tasks


def concluded(
    experiment: NoiseExperiment,
    table: LabelledTable | None,
    seed: int,
    rows: list[Row],
    versions: dict[str, str],
) -> Robustness:
    if all(row["failure"] for row in rows):
        raise ValueError(f"Every trial raised {rows[0]['failure']}")
    tables = experiment.tables(rows, [])
    # Baselines are there for comparison, unless nothing else is.
    judged = [row for row in tables["findings"] if not row["_baseline"]] or tables["findings"]
    return Robustness(
        name=table.path.name if table and table.path else "verify_robustness",
        description=_terms(experiment, table),
        kind="robustness",
        seed=seed,
        scenario="",
        versions=versions,
        labels=list(experiment.cases()[0]),
        grid=[],
        trials=rows,
        tables=tables,
        verdicts=list(map(_verdict, judged)),
    )


def _name(learner: Any) -> str:
    if steps := getattr(learner, "steps", None):
        return f"{type(steps[-1][1]).__name__} pipeline"
    return getattr(learner, "__name__", type(learner).__name__)


def _terms(experiment: NoiseExperiment, table: LabelledTable | None) -> str:
    often = f"{100 * (1 - experiment.delta):g}% of trials"
    passing = f"Tolerant means, with {100 * experiment.confidence:g}% confidence: at each rate,"
    if table is None:
        return f"{passing} {often} come within {experiment.epsilon:g} of the goal."
    return " ".join(
        [
            f"{passing} noise adds at most {experiment.epsilon:g} to the error in {often}.",
            f"Each holds out {TEST_SHARE:.0%} of the same {len(table.y):,} rows, so the confidence "
            "is about this table, not about new data.",
            *table.notes,
        ]
    )


def _verdict(finding: Row) -> Verdict:
    noise = f"{finding['noise']} noise"
    scopes = {WORST_FOUND: f"the worst {noise} found", ONE_INSTANCE: f"one instance of {noise}"}
    claim = f"{finding['learner']} tolerates {scopes.get(finding['against'], noise)}"
    place = " on this table" * (finding["_goal"] == "loss")
    return Verdict(claim + place, finding["verdict"] == "tolerant", finding["verdict"])
