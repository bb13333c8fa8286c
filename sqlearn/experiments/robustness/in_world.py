"""One trial under noise, in a simulated world."""

import math
from typing import Any

import attrs
import numpy as np

from oracles import Clean, Concept, Halfspace, NoiseModel, NoisyOracle, Oracle, World
from oracles.arrays import Floats, Ints, Seed, whole_number
from oracles.backends.sampling import MAX_SAMPLES
from oracles.interface import Bound
from sqlearn.experiments.need import learner_cost
from sqlearn.experiments.robustness import backend
from sqlearn.experiments.robustness.goals import Goal
from sqlearn.experiments.robustness.noises import disclosed
from sqlearn.experiments.robustness.subjects import Subject, as_concept
from sqlearn.experiments.rows import Row
from sqlearn.experiments.trial import ScoredFit, Trial
from sqlearn.learners.fit import Fit, Learner
from sqlearn.learners.wrapper import declared_visibility

MAX_DRAWN_VALUES = 5 * 10**7
_DRAWN_ROWS = 100_000
_SEARCH_REACH = 8  # The search stays within this multiple of a trial's examples, and so its time.


@attrs.frozen
class WorldSetting:
    """`verify_robustness` describes the options. ``rate`` is what the goal "rate" allows."""

    world: World
    samples: int | None = None
    bound: Bound | None = None
    oracle: backend.Backend | None = None
    rate: float = 0.0
    goal: str = "target"
    visible: int | str | None = "declared"
    known: bool = False
    baseline_samples: int | None = None

    def try_noise(self, noise: NoiseModel) -> None:
        self._rows(8, noise, 0)

    def try_subject(self, subject: Subject, noise: NoiseModel) -> None:
        self._trial(subject, noise, 0)

    def run(self, subject: Subject, noise: NoiseModel, rng: Seed) -> ScoredFit:
        """One fit. Its error is the excess that the goal limits."""
        return self._trial(subject, noise, rng).run()

    def judged(
        self, subject: Subject, noise: NoiseModel, rng: np.random.Generator
    ) -> tuple[Row, Row]:
        """One fit as a row of results, and the terms that it ran under."""
        scored = (trial := self._trial(subject, noise, rng)).run()
        fit, excess, oracle = scored.fit, scored.error, trial.data
        error = excess if self.goal == "target" else self.world.error(fit.hypothesis)
        row: Row = {"error": error, "excess": excess, "met": excess <= subject.epsilon}
        if isinstance(fit.hypothesis, Halfspace):
            row["_hypothesis"] = [*fit.hypothesis.weights, fit.hypothesis.threshold]
        terms: Row = {"_exact": self._goal(noise).is_exact}
        if not subject.is_learner:
            return row | {"samples": self._row_count}, terms | {"samples": self._row_count}
        row |= {"noise_rate": fit.noise_rate, "samples": oracle.ledger.samples}
        row |= {"guaranteed": fit.guaranteed, "status": fit.status}
        shown = self._shown(subject.example) if self.oracle is None else None
        return row, terms | {"samples": self.samples, "visible": shown}

    def need(
        self,
        subject: Subject,
        noise: NoiseModel,
        spent: int,
        delta: float,
        rng: np.random.Generator,
    ) -> Row:
        """The examples with which it meets the goal, if that is not far above what it ``spent``."""
        cost = learner_cost(
            lambda n: attrs.evolve(self, samples=n)._trial(subject, noise, rng),
            subject.epsilon,
            delta=delta,
            runs=search_runs(delta),
            most=min(_SEARCH_REACH * spent, MAX_SAMPLES),
            rng=rng,
        )
        if cost.ledger is None:
            return {}
        samples, low, high = attrs.astuple(cost.need)
        high = high if math.isfinite(high) else None
        return {"samples_needed": samples, "_samples_low": low, "_samples_high": high}

    def oracle_for(self, learner: Learner, noise: NoiseModel, rng: np.random.Generator) -> Oracle:
        world, visible = self.world, self._shown(learner)
        bound = None if self.known else disclosed(noise, self.bound)

        def build(make: backend.Backend) -> Oracle:
            if not backend.takes_rows(make):
                return self._simulated(make, rng, model=noise, bound=bound, visible=visible)
            if self.known or isinstance(self.visible, int):
                raise ValueError("This oracle gets whole, noisy rows; leave out known and visible.")
            most = MAX_DRAWN_VALUES // world.inputs.dimension
            size = whole_number(self.samples or self._row_count, "samples", most=most)
            X, y = self._rows(size, noise, rng)
            offered = {"reference": world.inputs, "classes": world.classes, "bound": bound}
            return backend.by_name(make, X=X, y=y, rng=rng, **offered)

        return backend.wrapped(self.oracle, NoisyOracle, build, rng)

    def _trial(self, subject: Subject, noise: NoiseModel, rng: Seed) -> Trial[Any]:
        own, rng = np.random.default_rng(rng).spawn(2)
        model, judge = subject.made(own), self._goal(noise).error
        if hasattr(model, "learn"):
            return Trial(model.learn, self.oracle_for(model, noise, rng), judge)

        def learn(size: int) -> Fit[Concept]:
            model.fit(*self._rows(size, noise, rng))
            return Fit(as_concept(model, self.world.classes))

        return Trial(learn, self._row_count, judge)

    def _goal(self, noise: NoiseModel) -> Goal:
        return Goal(self.goal, self.world, noise, self.rate)

    @property
    def _row_count(self) -> int:
        """For whatever takes rows, and cannot draw what it needs."""
        most = MAX_DRAWN_VALUES // self.world.inputs.dimension
        if self.baseline_samples is None:
            return whole_number(min(self.samples or most, _DRAWN_ROWS, most), "samples")
        return whole_number(self.baseline_samples, "baseline_samples", most=most)

    def _shown(self, learner: Learner) -> Any:
        """How many coordinates each example shows; None for all."""
        if self.visible == "declared":
            return (n := declared_visibility(learner)) and min(n, self.world.inputs.dimension)
        return None if self.visible == "all" else self.visible

    def _rows(self, size: int, noise: NoiseModel, rng: Seed) -> tuple[Floats, Ints]:
        return noise.corrupt(*self.world.sample(size, rng=rng), self.world, rng=rng)

    def _simulated(self, make: backend.Backend, rng: np.random.Generator, **options: Any) -> Oracle:
        """An option that went unheeded would earn a pass on an easier problem."""
        asked = {"samples": self.samples is not None, "visible": isinstance(self.visible, int)}
        for name in ("model", *filter(asked.get, asked)):
            if not backend.takes(make, name):
                raise ValueError(
                    f"oracle= has no parameter {name!r}, which this sweep needs. Add one, or "
                    "choose another, such as NoisyOracle."
                )
        options |= {"corrected": self.known, "samples": self.samples}
        oracle = backend.from_world(make, self.world, rng, **options)
        if isinstance(oracle.noise, Clean) and not self.known:
            raise ValueError(
                "oracle= declares clean labels, so the learner would meet no noise. Give it "
                "the parameters 'corrected' and 'bound' and pass them on, or say known=True."
            )
        return oracle


def search_runs(delta: float) -> int:
    return math.ceil(8 / delta)
