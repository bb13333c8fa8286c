"""Put learners, and example-based baselines, to each kind of noise at rising rates."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from oracles import (
    NOISE_FAMILIES,
    Distribution,
    Halfspace,
    NoiseModel,
    NoisyOracle,
    Oracle,
    UniformFlips,
    World,
)
from oracles.arrays import flip_rate, probability, whole_number
from oracles.backends.sampling import MAX_SAMPLES
from sqlearn.experiments.building import (
    Builder,
    ScenarioError,
    call,
    check_table,
    located,
    made_learner,
)
from sqlearn.experiments.names import suggestion
from sqlearn.experiments.need import check_search
from sqlearn.experiments.robustness.findings import Terms, by_rate, curve, finding
from sqlearn.experiments.robustness.goals import GOALS, Goal
from sqlearn.experiments.robustness.subjects import classifier_learner, seeded
from sqlearn.experiments.rows import Row, grouped
from sqlearn.experiments.search import learner_cost
from sqlearn.experiments.sweep import Experiment, Work
from sqlearn.experiments.trial import ScoredFit, Trial
from sqlearn.experiments.worlds import build_learner, build_world
from sqlearn.learners.wrapper import declared_visibility

DEFAULT_RATES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.45)
MAX_BASELINE_VALUES = 5 * 10**7
_BASELINE_SAMPLES = 100_000
_SEARCH_REACH = 8  # The search stays within this multiple of a trial's examples, and so its time.


def _rates(rates: Any) -> tuple[float, ...]:
    listed = list(rates) if isinstance(rates, Iterable) and not isinstance(rates, str) else []
    if not listed:
        raise ValueError(f"rates={rates!r} must be a list of rates, such as [0, 0.2, 0.4].")
    return tuple(sorted({flip_rate(rate, "each of rates") for rate in listed}))


def _families(noise: Any) -> dict[str, Any]:
    """By name: a function of the rate, or a scenario's table."""
    listed = [noise] if isinstance(noise, str) or callable(noise) else noise
    if isinstance(listed, list | tuple):
        listed = {getattr(family, "__name__", str(family)): family for family in listed}
    if not (isinstance(listed, Mapping) and listed):
        raise ValueError(f"noise={noise!r} must be a name, a list of names, or a table.")
    families = {
        name: NOISE_FAMILIES.get(family) if isinstance(family, str) else family
        for name, family in listed.items()
    }
    for name, family in families.items():
        if not (callable(family) or isinstance(family, Mapping)):
            raise ValueError(
                f"noise={listed[name]!r} is no name of a model, nor a function of the rate. "
                + suggestion(str(listed[name]), NOISE_FAMILIES)
            )
    return families


@attrs.frozen(kw_only=True)
class NoiseExperiment(Experiment):
    """`verify_robustness` describes the keys. It gives objects where a scenario gives tables."""

    world: object
    learners: Mapping[str, Any] = attrs.field(validator=check_table)
    baselines: Mapping[str, Any] = attrs.field(factory=dict, validator=check_table)
    noise: dict[str, Any] = attrs.field(default="uniform", converter=_families)
    rates: tuple[float, ...] = attrs.field(default=DEFAULT_RATES, converter=_rates)
    goal: str = "target"
    epsilon: float = 0.05
    delta: float = 0.2
    confidence: float = 0.95
    samples: int | None = None
    baseline_samples: int | None = None
    visible: int | str | None = "declared"
    known: bool = False
    bound: float | None = None
    find_samples: bool = True
    _latest_world: list[World] = attrs.field(factory=list, init=False, eq=False, repr=False)

    def __attrs_post_init__(self) -> None:
        for name in ("epsilon", "delta", "confidence"):
            probability(getattr(self, name), name)
        for name in ("known", "find_samples"):
            if not isinstance(getattr(self, name), bool):
                raise ValueError(f"{name}={getattr(self, name)!r} must be true or false.")
        if self.goal not in GOALS:
            raise ValueError(f"goal={self.goal!r} is unknown. {suggestion(str(self.goal), GOALS)}")
        if self.known and self.bound is not None:
            raise ValueError("A bound is for an unknown rate; leave out bound or known.")
        if self.find_samples:
            check_search(self.delta, self._search_runs, 1)

    def cases(self) -> list[Row]:
        names = [*self.learners, *self.baselines]
        if not names or len(set(names)) < len(names):
            raise ScenarioError("Name at least one [learners.NAME], and use each name once.")
        return [
            {"learner": learner, "noise": noise, "rate": rate}
            for learner in names
            for noise in self.noise
            for rate in self.rates
        ]

    def prepare(self, case: Row, builder: Builder) -> Work:
        world, name = self._world(builder), case["learner"]
        goal = Goal(self.goal, world, self._model(case, world, builder), case["rate"])
        return (self._baseline if name in self.baselines else self._learner)(name, goal, builder)

    def tables(self, trials: Sequence[Row], grid: Sequence[str]) -> dict[str, list[Row]]:
        curves, findings, columns = [], [], ["learner", "noise", *grid]
        for key, rows in grouped(trials, columns).items():
            labels = dict(zip(columns, key, strict=True))
            # The grid may vary the terms, so they come from the trials wherever one ran.
            ran: list[Terms] = [row["_terms"] for row in rows if "_terms" in row]
            terms = ran[-1] if ran else self._terms(labels["learner"])
            points, confidence = by_rate(rows, terms["_delta"]), terms["_confidence"]
            exact = all(each["_exact"] for each in ran)
            curves += [labels | row for row in curve(points, confidence)]
            found = finding(points, terms["_epsilon"], confidence, exact=exact)
            note = found.pop("note")  # Last, since it is long.
            findings.append({**labels, **found, **terms, "note": note})
        return {"curves": curves, "findings": findings}

    @property
    def _search_runs(self) -> int:
        return math.ceil(8 / self.delta)

    def _terms(
        self, name: str, exact: bool = True, samples: int | None = None, visible: int | None = None
    ) -> Terms:
        return Terms(
            samples=samples,
            visible=visible,
            _baseline=name in self.baselines,
            _goal=self.goal,
            _epsilon=self.epsilon,
            _delta=self.delta,
            _confidence=self.confidence,
            _exact=exact,
        )

    def _world(self, builder: Builder) -> World:
        world = self.world
        if isinstance(world, Mapping):
            world = build_world(world, builder)
        elif callable(world):
            world = call(world, {}, "world", rng=builder.rng)
        if not isinstance(world, World):
            raise ScenarioError("world: give a World(inputs, target); a table has no known target.")
        # A distribution remembers its integrals, so trials with equal inputs share one.
        known = [w.inputs for w in self._latest_world if _is_same(w.inputs, world.inputs)]
        self._latest_world[:] = [attrs.evolve(world, inputs=known[0]) if known else world]
        return self._latest_world[0]

    def _model(self, case: Row, world: World, builder: Builder) -> NoiseModel:
        family, where = self.noise[case["noise"]], f"noise.{case['noise']}"
        with located(where):
            if callable(family):
                model = family(case["rate"])
            elif "rate" in family:
                raise ValueError("leave out 'rate'; the sweep sets it from 'rates'.")
            else:
                model = builder.build({**family, "rate": case["rate"]}, where)
            if not isinstance(model, NoiseModel):
                raise ValueError(f"{model!r} is not a noise model.")
            # A model that does not suit the world must show before anything runs.
            model.corrupt(*world.sample(8, rng=0), world, rng=0)
        return model

    def _learner(self, name: str, goal: Goal, builder: Builder) -> Work:
        given, where, world = self.learners[name], f"learners.{name}", goal.world
        bound = None if self.known else self.rates[-1] if self.bound is None else self.bound

        def trial_at(samples: int | None) -> tuple[Trial[Oracle], int | None]:
            if isinstance(given, Mapping):
                learner = build_learner(given, builder, where, epsilon=self.epsilon)
            else:
                [rng] = builder.rng.spawn(1)
                learner = seeded(made_learner(given, {"epsilon": self.epsilon, "rng": rng}), rng)
            visible: Any = None if self.visible == "all" else self.visible
            if visible == "declared":
                visible = (n := declared_visibility(learner)) and min(n, world.inputs.dimension)
            oracle = NoisyOracle(
                world.inputs,
                world.target,
                model=goal.model,
                bound=bound if isinstance(goal.model, UniformFlips) else None,
                corrected=bound is None,
                visible=visible,
                samples=samples,
                rng=builder.rng.spawn(1)[0],
            )
            return Trial(learner.learn, oracle, goal.error), visible

        with located(where):
            trial, visible = trial_at(self.samples)

        def work() -> Row:
            scored, spent = trial.run(), trial.data.ledger.samples
            row = self._judged(scored, goal) | {
                "noise_rate": scored.fit.noise_rate,
                "samples": spent,
                "guaranteed": scored.fit.guaranteed,
                "status": scored.fit.status,
                "_terms": self._terms(name, goal.is_exact, self.samples, visible),
            }
            if self.find_samples and builder.place[-1] == 0:
                return row | self._need(lambda size: trial_at(size)[0], spent, builder.rng)
            return row

        return work

    def _need(
        self, trial_at: Callable[[int], Trial[Oracle]], spent: int, rng: np.random.Generator
    ) -> Row:
        most, runs = min(_SEARCH_REACH * max(spent, 1), MAX_SAMPLES), self._search_runs
        cost = learner_cost(trial_at, self.epsilon, delta=self.delta, runs=runs, most=most, rng=rng)
        if cost.ledger is None:
            return {}
        samples, low, high = attrs.astuple(cost.need)
        high = high if math.isfinite(high) else None
        return {"samples_needed": samples, "_samples_low": low, "_samples_high": high}

    def _baseline(self, name: str, goal: Goal, builder: Builder) -> Work:
        where, world, rng = f"baselines.{name}", goal.world, builder.rng
        classifier = builder.build(self.baselines[name], where)
        has_methods = all(hasattr(classifier, name) for name in ("fit", "predict", "get_params"))
        if isinstance(classifier, type) or not has_methods:
            raise ScenarioError(f"{where}: {classifier!r} must be a scikit-learn classifier.")
        most = MAX_BASELINE_VALUES // world.inputs.dimension
        if (samples := self.baseline_samples) is None:
            samples = min(self.samples or most, _BASELINE_SAMPLES, most)
        size = whole_number(samples, "baseline_samples", most=most)

        def work() -> Row:
            learn = classifier_learner(classifier, rng)
            examples = goal.model.corrupt(*world.sample(size, rng=rng), world, rng=rng)
            row = self._judged(Trial(learn, examples, goal.error).run(), goal)
            return row | {"samples": size, "_terms": self._terms(name, goal.is_exact, size)}

        return work

    def _judged(self, scored: ScoredFit, goal: Goal) -> Row:
        hypothesis, excess = scored.fit.hypothesis, scored.error
        error = excess if goal.name == "target" else goal.world.error(hypothesis)
        row = {"error": error, "excess": excess, "met": excess <= self.epsilon}
        if isinstance(hypothesis, Halfspace):
            return row | {"_hypothesis": [*hypothesis.weights, hypothesis.threshold]}
        return row


def _is_same(first: Distribution, second: Distribution) -> bool:
    """Only the library's own distributions are known to compare by value."""
    return type(first).__module__.startswith("oracles.") and first == second
