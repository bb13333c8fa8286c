"""One trial under noise as a row of results, with the terms that it ran under."""

import functools
import math
import uuid
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np

from oracles import Halfspace, Oracle
from oracles.backends.sampling import MAX_SAMPLES
from sqlearn.experiments.robustness.goals import Goal
from sqlearn.experiments.robustness.settings import TableSetting, WorldSetting
from sqlearn.experiments.robustness.subjects import Subject
from sqlearn.experiments.rows import Row
from sqlearn.experiments.search import learner_cost

T = TypeVar("T")
_SEARCH_REACH = 8  # The search stays within this multiple of a trial's examples, and so its time.


@attrs.frozen
class JudgedTrial:
    subject: Subject
    noise: Any
    epsilon: float
    rng: np.random.Generator

    def on_table(
        self, setting: TableSetting, split: tuple[int, int], owner: tuple[uuid.UUID, str]
    ) -> tuple[Row, Row]:
        """Trials with one ``owner`` and ``split`` seed share their fit to the labels as given."""
        table = setting.table
        trial = setting.trial(self.subject, self.noise, np.random.default_rng(split))
        clean, key = _clean_fits(owner), (split, trial.setting.bound)
        if key not in clean:
            clean[key] = with_warning(lambda: trial.fitted(table.X, table.y).error)
        clean_error, warning = clean[key]
        X, y = table.corrupted(self.noise, trial.train, self.rng)
        is_unchanged = X is table.X and np.array_equal(y, table.y)
        error = clean_error if is_unchanged else trial.fitted(X, y).error
        loss = round(error - clean_error, 12)  # A loss of exactly epsilon meets the goal.
        row: Row = {"error": error, "clean_error": clean_error, "excess": loss}
        row["met"] = loss <= self.epsilon
        row["_guess_error"] = 1 - np.bincount(table.y[trial.test]).max() / len(trial.test)
        return row | ({"_warning": warning} if warning else {}), {"samples": len(trial.train)}

    def in_world(self, setting: WorldSetting) -> tuple[Row, Row]:
        scored = (trial := setting.trial(self.subject, self.noise, self.rng)).run()
        fit, excess, oracle = scored.fit, scored.error, trial.data
        error = excess if setting.goal == "target" else setting.world.error(fit.hypothesis)
        row: Row = {"error": error, "excess": excess, "met": excess <= self.epsilon}
        if isinstance(fit.hypothesis, Halfspace):
            row["_hypothesis"] = [*fit.hypothesis.weights, fit.hypothesis.threshold]
        goal = Goal(setting.goal, setting.world, self.noise, setting.rate)
        terms: Row = {"_exact": goal.is_exact}
        if not isinstance(oracle, Oracle):
            return row | {"samples": setting.row_count}, terms | {"samples": setting.row_count}
        row |= {"noise_rate": fit.noise_rate, "samples": oracle.ledger.samples}
        row |= {"guaranteed": fit.guaranteed, "status": fit.status}
        shown = setting.shown(self.subject.made(self.rng)) if setting.oracle is None else None
        return row, terms | {"samples": setting.samples, "visible": shown}

    def need(self, setting: WorldSetting, spent: int, delta: float) -> Row:
        cost = learner_cost(
            lambda n: attrs.evolve(setting, samples=n).trial(self.subject, self.noise, self.rng),
            self.epsilon,
            delta=delta,
            runs=search_runs(delta),
            most=min(_SEARCH_REACH * spent, MAX_SAMPLES),
            rng=self.rng,
        )
        if cost.ledger is None:
            return {}
        samples, low, high = attrs.astuple(cost.need)
        high = high if math.isfinite(high) else None
        return {"samples_needed": samples, "_samples_low": low, "_samples_high": high}


def search_runs(delta: float) -> int:
    return math.ceil(8 / delta)


def with_warning(work: Callable[[], T]) -> tuple[T, str]:
    """Hundreds of fits would repeat a warning, so the results count it instead."""
    with warnings.catch_warnings(record=True) as caught:
        result = work()
    texts = (f"{each.category.__name__}: {each.message}".strip() for each in caught)
    return result, next(texts, "").partition("\n")[0]


def lack_of_skill(rows: Sequence[Row]) -> str:
    """A model that has learnt nothing has nothing to lose."""
    gains = [row["_guess_error"] - row["clean_error"] for row in rows if "clean_error" in row]
    is_useless = bool(gains and np.median(gains) <= 1e-12)
    return "Even without noise, it does no better than the commonest label." * is_useless


@functools.lru_cache(maxsize=64)
def _clean_fits(owner: tuple[uuid.UUID, str]) -> dict[object, tuple[float, str]]:
    """Kept by the process, since a worker gets a new copy of the experiment with each task."""
    return {}
