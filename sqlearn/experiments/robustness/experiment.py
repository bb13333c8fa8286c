"""Put learners and classifiers to each kind of noise at rising rates, in a world or on a table."""

import functools
import inspect
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from oracles import Distribution, World
from oracles.arrays import probability
from sqlearn.experiments.building import Builder, ScenarioError, call, check_table, located
from sqlearn.experiments.names import resolve
from sqlearn.experiments.need import check_search
from sqlearn.experiments.robustness import findings
from sqlearn.experiments.robustness.attacks import ADVERSARIES
from sqlearn.experiments.robustness.backend import Backend, checked_backend
from sqlearn.experiments.robustness.findings import ONE_INSTANCE, WORST_FOUND, Terms
from sqlearn.experiments.robustness.goals import check_goal
from sqlearn.experiments.robustness.in_world import WorldSetting, search_runs
from sqlearn.experiments.robustness.noises import (
    DEFAULT_RATES,
    RecordedLabels,
    as_noises,
    as_rates,
    at_rate,
    own_rate,
)
from sqlearn.experiments.robustness.on_table import TableSetting
from sqlearn.experiments.robustness.stopping import StoppingRule
from sqlearn.experiments.robustness.subjects import Subject
from sqlearn.experiments.robustness.table import LabelledTable, read_table
from sqlearn.experiments.robustness.worst_noise import Setting, replayed, search
from sqlearn.experiments.rows import Row, grouped
from sqlearn.experiments.sweep import Experiment, Pace, Work
from sqlearn.experiments.trial import with_warning
from sqlearn.experiments.worlds import build_world

_WORLD_OPTIONS = {"goal": "target", "visible": "declared", "known": False, "baseline_samples": None}


@attrs.frozen(kw_only=True)
class NoiseExperiment(Experiment):
    """`verify_robustness` describes the keys. It gives objects where a scenario gives tables."""

    world: object
    learners: Mapping[str, Any] = attrs.field(validator=check_table)
    baselines: Mapping[str, Any] = attrs.field(factory=dict, validator=check_table)
    noise: dict[str, Any] = attrs.field(default="uniform", converter=as_noises)
    rates: tuple[float, ...] = attrs.field(default=DEFAULT_RATES, converter=as_rates)
    goal: str = "target"
    epsilon: float = 0.05
    delta: float = 0.2
    confidence: float = 0.95
    samples: int | None = None
    baseline_samples: int | None = None
    visible: int | str | None = "declared"
    known: bool = False
    bound: float | None = None
    oracle: Any = None
    find_samples: bool = True
    search: bool = True
    stop_early: bool = False
    _latest_world: list[World] = attrs.field(factory=list, init=False, eq=False, repr=False)
    _subjects: dict[str, Subject] = attrs.field(factory=dict, init=False, eq=False, repr=False)
    _identity: uuid.UUID = attrs.field(factory=uuid.uuid4, init=False, eq=False, repr=False)

    def __attrs_post_init__(self) -> None:
        for name in ("epsilon", "delta", "confidence"):
            probability(getattr(self, name), name)
        for name in ("known", "find_samples", "search", "stop_early"):
            if not isinstance(getattr(self, name), bool):
                raise ValueError(f"{name}={getattr(self, name)!r} must be true or false.")
        check_goal(self.goal)
        if self.known and self.bound is not None:
            raise ValueError("A bound is for an unknown rate; leave out bound or known.")
        if not isinstance(self.oracle, Mapping | None):
            checked_backend(self.oracle)
        if self.is_on_table:
            for name in (n for n, usual in _WORLD_OPTIONS.items() if getattr(self, n) != usual):
                raise ValueError(f"{name}={getattr(self, name)!r} is for a world; leave it out.")
        elif self.find_samples:
            check_search(self.delta, search_runs(self.delta), 1)

    @property
    def is_on_table(self) -> bool:
        is_file = isinstance(self.world, Mapping) and "file" in self.world
        return is_file or isinstance(self.world, LabelledTable)

    def cases(self) -> list[Row]:
        names = [*self.learners, *self.baselines]
        if not names or len(set(names)) < len(names):
            raise ScenarioError("Name at least one [learners.NAME], and use each name once.")
        return [
            {"learner": learner, "noise": noise, "rate": rate}
            for learner in names
            for noise in self.noise
            for rate in self._rates(noise)
        ]

    def notes(self, repeats: int) -> Row:
        """Trials that may stop early say how many they could have been."""
        return {"_most_trials": repeats} if self.stop_early else {}

    def pace(self, case: Row, repeats: int) -> Pace | None:
        if not (self.stop_early or self._searches(case)):
            return None
        rule = StoppingRule(repeats, self.delta, self.confidence, len(self._rates(case["noise"])))
        return functools.partial(_due, rule, self.stop_early, self._searches(case))

    def prepare(self, case: Row, builder: Builder) -> Work:
        name, kind, repeat = case["learner"], self.noise[case["noise"]], builder.place[-1]
        where = f"{'baselines' if name in self.baselines else 'learners'}.{name}"
        setting, subject = self._setting(case, builder), self._subject(name, builder, where)
        with located(place := f"noise.{case['noise']}"):
            usual = at_rate(kind, case["rate"], builder, place)
            if repeat == 0:  # A misfit must show before anything runs.
                setting.try_noise(usual)
        if repeat == 0:
            with located(where):
                setting.try_subject(subject, usual)

        def work() -> Row:
            found, rng = dict[str, Any](), builder.rng
            if self._searches(case):
                found = _instance(subject, setting, kind, case["rate"], builder.first, rng)
            noise = replayed(found["_recipe"]) if found else usual
            if isinstance(setting, TableSetting):
                split, owner = (builder.seed, repeat), (self._identity, name)
                row, terms = setting.judged(subject, noise, rng, split, owner)
            else:
                row, terms = setting.judged(subject, noise, rng)
                # An oracle that draws no examples has no need of them to find.
                if self.find_samples and repeat == 0 and subject.is_learner and row["samples"]:
                    row |= setting.need(subject, noise, row["samples"], self.delta, rng)
            return row | found | {"_terms": self._terms(case) | terms}

        def watched() -> Row:
            row, warning = with_warning(work)
            return {"_warning": warning} | row if warning else row

        return watched

    def tables(self, trials: Sequence[Row], grid: Sequence[str]) -> dict[str, list[Row]]:
        curves, verdicts, columns = [], [], ["learner", "noise", *grid]
        for key, rows in grouped(trials, columns).items():
            labels = dict(zip(columns, key, strict=True))
            # The grid may vary the terms, so they come from the trials wherever one ran.
            ran: list[Terms] = [row["_terms"] for row in rows if "_terms" in row]
            terms = ran[-1] if ran else self._terms(labels)
            if "against" not in terms and self._against(labels["noise"]):
                terms = {"against": ONE_INSTANCE, **terms}  # Format 1 had no search.
            delta, confidence, rule = terms["_delta"], terms["_confidence"], None
            if most := rows[0].get("_most_trials"):
                rule = StoppingRule(most, delta, confidence, len(grouped(rows, ["rate"])))
            points, exact = findings.by_rate(rows, delta, rule), all(each["_exact"] for each in ran)
            curves += [labels | row for row in findings.curve(points, confidence)]
            found = findings.finding(points, terms["_epsilon"], confidence, exact=exact)
            note = found.pop("note") or findings.lack_of_skill(rows)  # Last, since it is long.
            verdicts.append({**labels, **found, **terms, "note": note})
        return {"curves": curves, "findings": verdicts}

    def _rates(self, noise: str) -> tuple[float, ...]:
        return self.rates if (rate := own_rate(self.noise[noise])) is None else (rate,)

    def _searches(self, case: Row) -> bool:
        return self._against(case["noise"]) == WORST_FOUND and case["rate"] > 0

    def _against(self, noise: str) -> str | None:
        if not isinstance(kind := self.noise.get(noise), str):
            return None if isinstance(kind, RecordedLabels) else ONE_INSTANCE
        if kind not in ADVERSARIES:
            return None
        return WORST_FOUND if self.search else ONE_INSTANCE

    def _terms(self, case: Row) -> Any:
        return Terms(
            against=self._against(case["noise"]),
            samples=None,
            visible=None,
            _baseline=case["learner"] in self.baselines,
            _goal="loss" if self.is_on_table else self.goal,
            _epsilon=self.epsilon,
            _delta=self.delta,
            _confidence=self.confidence,
            _exact=True,
        )

    def _setting(self, case: Row, builder: Builder) -> Setting:
        world, oracle = self.world, _oracle_factory(self.oracle, builder, "oracle")
        bound = self._rates(case["noise"])[-1] if self.bound is None else self.bound
        if self.is_on_table:
            if not isinstance(world, LabelledTable):
                world = call(read_table, world, "world", folder=builder.folder)
            return TableSetting(world, self.samples, bound, oracle)
        options = {name: getattr(self, name) for name in _WORLD_OPTIONS}
        world = self._world(builder)
        return WorldSetting(world, self.samples, bound, oracle, case["rate"], **options)

    def _world(self, builder: Builder) -> World:
        world = self.world
        if isinstance(world, Mapping):
            world = build_world(world, builder)
        elif callable(world):
            world = call(world, {}, "world", rng=builder.rng)
        if not isinstance(world, World):
            raise ScenarioError("world: give a World(inputs, target), or a table's 'file'.")
        # A distribution remembers its integrals, so trials with equal inputs share one.
        known = [w.inputs for w in self._latest_world if _is_same(w.inputs, world.inputs)]
        self._latest_world[:] = [attrs.evolve(world, inputs=known[0]) if known else world]
        return self._latest_world[0]

    def _subject(self, name: str, builder: Builder, where: str) -> Subject:
        if name not in self._subjects:
            given, folder = {**self.learners, **self.baselines}[name], builder.folder

            def built(epsilon: float, rng: np.random.Generator) -> Any:
                return Builder(rng, folder=folder).build(given, where, epsilon=epsilon)

            self._subjects[name] = Subject(
                built if isinstance(given, Mapping) else given, self.epsilon
            )
        return self._subjects[name]


def _due(rule: StoppingRule, stops: bool, searches: bool, rows: Sequence[Row]) -> int:
    due = rule.due(sum(bool(row.get("met")) for row in rows), len(rows)) if stops else rule.trials
    must_wait = searches and all(row["failure"] for row in rows)  # For the instance to replay.
    return min(due, len(rows) + 1) if must_wait else due


def _instance(
    subject: Subject,
    setting: Setting,
    family: str,
    rate: float,
    first: Mapping[str, Any] | None,
    rng: np.random.Generator,
) -> Row:
    """A case's first trial searches. No fit of the search counts toward the verdict."""
    if first is not None:
        return {name: first[name] for name in ("instance", "_recipe")}
    worst = search(subject, setting, family, rate, rng)
    return {"instance": worst.description, "_recipe": worst.recipe, "_search_fits": worst.fits}


def _oracle_factory(given: Any, builder: Builder, where: str) -> Backend | None:
    """A scenario's table names the class, and fixes some of its arguments."""
    if not isinstance(given, Mapping):
        return given  # type: ignore[no-any-return]
    keys = dict(given)
    with located(where):
        factory = resolve(keys.pop("type", None), builder.folder)
        inner = _oracle_factory(keys.pop("oracle", None), builder, f"{where}.oracle")
        fixed = builder.build(keys, where) | ({"oracle": inner} if inner else {})
        inspect.signature(factory).bind_partial(**fixed)
    return functools.partial(factory, **fixed)


def _is_same(first: Distribution, second: Distribution) -> bool:
    """Only the library's own distributions are known to compare by value."""
    return type(first).__module__.startswith("oracles.") and first == second
