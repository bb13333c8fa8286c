"""Put learners, and example-based baselines, to each kind of noise at rising rates."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs

from oracles import NOISE_FAMILIES, Distribution, NoiseModel, Oracle, World
from oracles.arrays import flip_rate, probability, whole_number
from sqlearn.experiments.building import Builder, ScenarioError, as_table, call, located
from sqlearn.experiments.complexity import made_learner
from sqlearn.experiments.expectations import grouped
from sqlearn.experiments.kinds import Kind, Row
from sqlearn.experiments.names import suggestion
from sqlearn.experiments.need import check_search
from sqlearn.experiments.worlds import build_learner, build_world
from sqlearn.learners.fit import Learner
from sqlearn.learners.wrapper import Wrapper, declared_visibility
from sqlearn.robustness.goals import GOALS, Goal
from sqlearn.robustness.trials import (
    Setting,
    baseline_trial,
    learner_trial,
    need_columns,
    search_runs,
)

DEFAULT_RATES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.45)
MAX_BASELINE_VALUES = 5 * 10**7
_BASELINE_SAMPLES = 100_000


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
class Robustness(Kind):
    """`verify_robustness` describes the keys. It gives objects where a scenario gives tables."""

    world: object
    learners: object
    baselines: object = attrs.field(factory=dict)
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
            check_search(self.delta, search_runs(self.delta), 1)

    def cases(self) -> list[Row]:
        names = [*as_table(self.learners, "learners"), *as_table(self.baselines, "baselines")]
        if not names or len(set(names)) < len(names):
            raise ScenarioError("Name at least one [learners.NAME], and use each name once.")
        return [
            {"learner": learner, "noise": noise, "rate": rate}
            for learner in names
            for noise in self.noise
            for rate in self.rates
        ]

    def prepare(self, case: Row, builder: Builder) -> Callable[[], Row]:
        world = self._world(builder)
        goal = Goal(self.goal, world, self._model(case, world, builder), case["rate"])
        setting, name = Setting(goal, self.epsilon, builder.rng), case["learner"]
        is_baseline = name in as_table(self.baselines, "baselines")
        run, shown = (self._baseline if is_baseline else self._learner)(name, setting, builder)
        terms = {"_terms": self._terms(is_baseline) | shown | {"_exact": goal.is_exact}}
        return lambda: run() | terms

    def tables(self, trials: Sequence[Row], grid: Sequence[str]) -> dict[str, list[Row]]:
        from sqlearn.robustness.findings import by_rate, curve, finding

        curves, findings, columns = [], [], ["learner", "noise", *grid]
        for key, rows in grouped(trials, columns).items():
            labels = dict(zip(columns, key, strict=True))
            # The grid may vary the terms, so they come from the trials wherever one ran.
            ran = [row["_terms"] for row in rows if "_terms" in row]
            is_baseline = labels["learner"] in as_table(self.baselines, "baselines")
            terms = self._terms(is_baseline) | (ran[-1] if ran else {})
            points, confidence = by_rate(rows, terms["_delta"]), terms["_confidence"]
            exact = all(each["_exact"] for each in ran)
            curves += [labels | row for row in curve(points, confidence)]
            found = finding(points, terms["_epsilon"], confidence, exact=exact)
            note = found.pop("note")  # Last, since it is long.
            findings.append(labels | found | terms | {"note": note})
        return {"curves": curves, "findings": findings}

    def _terms(self, is_baseline: bool) -> Row:
        names = ("goal", "epsilon", "delta", "confidence")
        hidden = {f"_{name}": getattr(self, name) for name in names}
        return {"samples": None, "visible": None, "_baseline": is_baseline} | hidden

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

    def _learner(
        self, name: str, setting: Setting, builder: Builder
    ) -> tuple[Callable[[], Row], Row]:
        given, where = as_table(self.learners, "learners")[name], f"learners.{name}"
        bound = None if self.known else self.rates[-1] if self.bound is None else self.bound

        def set_up(samples: int | None) -> tuple[Learner, Oracle]:
            if isinstance(given, Mapping):
                learner = build_learner(given, builder, where, epsilon=self.epsilon)
            else:
                offered = {"epsilon": self.epsilon, "rng": builder.rng.spawn(1)[0]}
                learner = _seeded(made_learner(given, offered), offered["rng"])
            return learner, setting.oracle(samples, self._visible(learner, setting), bound)

        with located(where):
            learner, oracle = set_up(self.samples)

        def run() -> Row:
            row = learner_trial(setting, learner, oracle)
            if self.find_samples and builder.place[2] == 0:
                row |= need_columns(setting, set_up, row["samples"], self.delta)
            return row

        return run, {"samples": self.samples, "visible": self._visible(learner, setting)}

    def _visible(self, learner: Learner, setting: Setting) -> Any:
        if self.visible == "declared":
            needed = declared_visibility(learner)
            return needed and min(needed, setting.goal.world.inputs.dimension)
        return None if self.visible == "all" else self.visible

    def _baseline(
        self, name: str, setting: Setting, builder: Builder
    ) -> tuple[Callable[[], Row], Row]:
        where = f"baselines.{name}"
        classifier = builder.build(as_table(self.baselines, "baselines")[name], where)
        has_methods = all(hasattr(classifier, name) for name in ("fit", "predict", "get_params"))
        if isinstance(classifier, type) or not has_methods:
            raise ScenarioError(f"{where}: {classifier!r} must be a scikit-learn classifier.")
        most = MAX_BASELINE_VALUES // setting.goal.world.inputs.dimension
        if (samples := self.baseline_samples) is None:
            samples = min(self.samples or most, _BASELINE_SAMPLES, most)
        samples = whole_number(samples, "baseline_samples", most=most)
        return functools.partial(baseline_trial, setting, classifier, samples), {"samples": samples}


def _is_same(first: Distribution, second: Distribution) -> bool:
    """Only the library's own distributions are known to compare by value."""
    return type(first).__module__.startswith("oracles.") and first == second


def _seeded(learner: Any, rng: object) -> Any:
    """A library learner that was given no seed takes the trial's, so that sweeps repeat."""
    if isinstance(learner, Wrapper):
        return attrs.evolve(learner, learner=_seeded(learner.learner, rng))
    unseeded = attrs.has(type(learner)) and getattr(learner, "rng", True) is None
    return attrs.evolve(learner, rng=rng) if unseeded else learner


KIND = Robustness
