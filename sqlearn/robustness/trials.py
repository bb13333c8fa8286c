"""One run of a learner, or of an example-based classifier, under one noise model."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from oracles import Concept, Halfspace, NoisyOracle, Oracle, UnanswerableQuery, UniformFlips
from oracles.backends.sampling import MAX_SAMPLES
from sqlearn.experiments.complexity import learner_need
from sqlearn.experiments.kinds import Row
from sqlearn.learners.fit import Fit, Learner
from sqlearn.robustness.goals import Goal

_SEARCH_REACH = (
    8  # The search stays within this multiple of a trial's examples, and so of its time.
)


@attrs.frozen
class Setting:
    goal: Goal
    epsilon: float
    rng: np.random.Generator

    def oracle(self, samples: int | None, visible: int | None, bound: float | None) -> Oracle:
        """Without a ``bound``, noise is known, and is undone where it can be."""
        world, model = self.goal.world, self.goal.model
        return NoisyOracle(
            world.inputs,
            world.target,
            model=model,
            bound=bound if isinstance(model, UniformFlips) else None,
            corrected=bound is None,
            visible=visible,
            samples=samples,
            rng=self.rng.spawn(1)[0],
        )

    def judge(self, hypothesis: Concept) -> Row:
        error = self.goal.world.error(hypothesis)
        excess = error if self.goal.name == "target" else self.goal.error(hypothesis)
        row = {"error": error, "excess": excess, "met": excess <= self.epsilon}
        if isinstance(hypothesis, Halfspace):
            return row | {"_hypothesis": [*hypothesis.weights, hypothesis.threshold]}
        return row


def learner_trial(setting: Setting, learner: Learner, oracle: Oracle) -> Row:
    fit = learner.learn(oracle)
    return setting.judge(fit.hypothesis) | {
        "noise_rate": fit.noise_rate,
        "samples": oracle.ledger.samples,
        "guaranteed": fit.guaranteed,
        "status": fit.status,
    }


@attrs.frozen
class _MissOnError:
    """The search starts from one example. A crash there must not cost the trial its result."""

    learner: Learner

    def learn(self, oracle: Oracle) -> Fit[Concept]:
        try:
            return self.learner.learn(oracle)
        except Exception as error:
            raise UnanswerableQuery(repr(error)) from error


def search_runs(delta: float) -> int:
    return math.ceil(8 / delta)


def need_columns(
    setting: Setting, set_up: Callable[[int], tuple[Learner, Oracle]], spent: int, delta: float
) -> Row:
    """The budget at which the goal is missed with probability ``delta``, if one is in reach."""

    def forgiving(_: object, samples: int) -> tuple[Learner, Oracle]:
        learner, oracle = set_up(samples)
        return _MissOnError(learner), oracle

    judges: list[Any] = [setting.goal]  # The search asks of a world only for its `error`.
    search = {"runs": search_runs(delta), "most": min(_SEARCH_REACH * max(spent, 1), MAX_SAMPLES)}
    found = learner_need(forgiving, judges, setting.epsilon, delta=delta, rng=setting.rng, **search)
    if not found["reached"]:
        return {}
    high = found["need_high"] if math.isfinite(found["need_high"]) else None
    return {
        "samples_needed": found["need"],
        "_samples_low": found["need_low"],
        "_samples_high": high,
    }


def baseline_trial(setting: Setting, classifier: Any, samples: int) -> Row:
    """Fit a fresh, seeded copy to whole noisy rows."""
    from sklearn.base import clone

    world, rng, fresh = setting.goal.world, setting.rng, clone(classifier)
    for name, value in fresh.get_params().items():
        if name.rpartition("__")[2] in ("random_state", "seed") and value is None:
            fresh.set_params(**{name: int(rng.integers(2**31))})
        elif name.endswith("find_label_issues_kwargs"):
            # cleanlab starts a pool of processes for each fit, which fails inside a worker.
            fresh.set_params(**{name: {"n_jobs": 1} | (value or {})})
    fresh.fit(*setting.goal.model.corrupt(*world.sample(samples, rng=rng), world, rng=rng))
    return setting.judge(fresh) | {"samples": samples}
