"""The examples that a learner needs, at each point of a grid."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np

from oracles import Concept, NoisyOracle, Oracle, World
from oracles.arrays import Seed, probability
from oracles.interface import DEFAULT_DELTA as ORACLE_DELTA
from sqlearn.display import Displayed
from sqlearn.experiments.building import (
    Builder,
    ScenarioError,
    as_table,
    bind,
    located,
    made_learner,
    parameters,
)
from sqlearn.experiments.learning import LearnExperiment
from sqlearn.experiments.names import suggestion
from sqlearn.experiments.need import (
    DEFAULT_DELTA,
    DEFAULT_MOST,
    DEFAULT_RUNS,
    Cost,
    check_search,
    learner_cost,
)
from sqlearn.experiments.rows import Row
from sqlearn.experiments.scaling import against_formula, exponents
from sqlearn.experiments.sweep import Task, Work, as_seed, sweep
from sqlearn.experiments.trial import Trial
from sqlearn.experiments.worlds import Split, build_learner, build_oracle, build_world
from sqlearn.learners.fit import Learner

W = TypeVar("W")
_CASES = ("oracle", "learner")


@attrs.frozen(repr=False)
class Complexity(Displayed):
    """Three tables, each a list of rows. docs/planning.md describes their columns."""

    needs: list[Row]
    exponents: list[Row]
    formula: list[Row]

    def exponent(self, parameter: str) -> Row:
        """The fitted ``exponent`` of one swept name, with ``low`` and ``high``."""
        rows = [row for row in self.exponents if row["parameter"] == parameter]
        if len(rows) != 1:
            known = {row["parameter"] for row in self.exponents}
            raise ValueError(
                f"There are {len(rows)} exponents for {parameter!r}; see .exponents. "
                + ("" if rows else suggestion(parameter, known))
            )
        return rows[0]


def sample_complexity(
    learner: Learner | Callable[..., Learner],
    worlds: World | Sequence[World] | Callable[..., World | Sequence[World]],
    grid: Mapping[str, Iterable[Any]],
    *,
    epsilon: float | None = None,
    delta: float = DEFAULT_DELTA,
    visible: int | None = 1,
    rate: float = 0.0,
    bound: float | None = None,
    oracle: Callable[..., Oracle] = NoisyOracle,
    formula: Callable[..., float] | None = None,
    runs: int = DEFAULT_RUNS,
    most: int = DEFAULT_MOST,
    rng: Seed = 0,
) -> Complexity:
    """The budget that brings the error within ``epsilon``, except with probability ``delta``.

    ``learner``, ``worlds``, ``oracle`` and ``formula`` may be functions. Each is given, by name,
    whichever it takes of the grid's names, ``epsilon``, ``delta``, ``visible``, ``rate``,
    ``bound`` and ``rng``. A learner may also take ``candidates``, the worlds' targets, and an
    oracle takes ``inputs``, ``target`` and ``samples``. The grid overrides the keywords.

    Each run draws one of several worlds, and ``epsilon`` is then by default half of the least
    disagreement between their targets. `samples_needed` describes the search.
    """
    axes = {name: _values(name, values) for name, values in grid.items()}
    defaults: Row = {"delta": delta, "visible": visible, "rate": rate, "bound": bound}
    defaults |= {} if epsilon is None else {"epsilon": epsilon}
    stated = [name for name in ("rate", "bound") if defaults[name]]
    _check_used([*axes, *stated], [learner, worlds, oracle, formula])
    points = [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]

    def prepare(point: Row, builder: Builder) -> Work:
        given: Row = defaults | point | {"rng": builder.rng}
        rivals = _as_rivals(bind(worlds, {}, "worlds", **given)() if callable(worlds) else worlds)
        given["epsilon"] = _success_threshold(given.get("epsilon"), rivals)
        given["candidates"] = [world.target for world in rivals]
        expected = _formula_column(bind(formula, {}, "formula", **given)()) if formula else {}

        def trial_at(samples: int) -> Trial[Oracle]:
            world = _one_of(rivals, builder.rng)
            setting = given | {"inputs": world.inputs, "target": world.target, "samples": samples}
            setting["delta"] = ORACLE_DELTA  # The search's delta is about the learner.
            made = made_learner(learner, given)
            return Trial(made.learn, bind(oracle, {}, "oracle", **setting)(), _judge(world))

        search = {"delta": given["delta"], "runs": runs, "most": most, "rng": builder.rng}
        return lambda: learner_cost(trial_at, given["epsilon"], **search).columns() | expected

    seed = as_seed(rng)
    tasks = [Task(functools.partial(prepare, p), p, seed, (n,)) for n, p in enumerate(points)]
    needs = [
        point | {name: row[name] for name in row if name not in ("trial", "failure", "seconds")}
        for point, row in zip(points, sweep(tasks, strict=True), strict=True)
    ]
    compared = [] if formula is None else against_formula(needs, [])
    return Complexity(needs, exponents(needs, [], list(axes)), compared)


@attrs.frozen
class NeedExperiment(LearnExperiment):
    """The same as a scenario. One of its trials is a whole search, of ``runs`` runs."""

    epsilon: float | None = None
    delta: float = DEFAULT_DELTA
    runs: int = DEFAULT_RUNS
    most: int = DEFAULT_MOST
    formula: object = None

    def __attrs_post_init__(self) -> None:
        check_search(self.delta, self.runs, self.most)

    def prepare(self, case: Row, builder: Builder) -> Work:
        search = self.search(case["oracle"], case["learner"], builder)
        with located("formula"):
            formula = builder.build(self.formula, "formula")
            expected = {} if self.formula is None else _formula_column(formula)
        return lambda: search().columns() | expected

    def search(self, oracle: str, learner: str, builder: Builder) -> Callable[[], Cost]:
        keys = as_table(self.oracles[oracle], where := f"oracles.{oracle}")
        if "samples" in keys:
            raise ScenarioError(f"{where}: leave out 'samples'; the search chooses it.")
        worlds = build_rivals(keys.pop("world", self.world), builder)
        candidates = [world.target for world in worlds if isinstance(world, World)]
        with located("epsilon"):
            epsilon = _success_threshold(self.epsilon, worlds)

        def trial_at(samples: int, world: World | Split | None = None) -> Trial[Oracle]:
            world, table = world or _one_of(worlds, builder.rng), self.learners[learner]
            made = build_learner(table, builder, f"learners.{learner}", candidates=candidates)
            source = build_oracle(keys | {"samples": samples}, world, builder, where)
            return Trial(made.learn, source, _judge(world))

        trial_at(2, worlds[0])  # Shows a fault in the file before anything runs.
        most = min([self.most, *(len(world.y) for world in worlds if isinstance(world, Split))])
        return lambda: learner_cost(
            trial_at, epsilon, delta=self.delta, runs=self.runs, most=most, rng=builder.rng
        )

    def tables(self, trials: Sequence[Row], grid: Sequence[str]) -> dict[str, list[Row]]:
        ran = [row for row in trials if not row["failure"]]
        compared = {} if self.formula is None else {"formula": against_formula(ran, _CASES)}
        return {"exponents": exponents(ran, _CASES, grid)} | compared


def build_rivals(table: object, builder: Builder) -> Sequence[World | Split]:
    """A scenario's world, or the several that a construction gives."""
    if "type" not in as_table(table, "world"):
        return [build_world(table, builder)]
    with located("world"):
        return _as_rivals(builder.build(table, "world"))


def _one_of(worlds: Sequence[W], rng: np.random.Generator) -> W:
    """At random, since taking turns would fall into step with the search's own cycle."""
    return worlds[int(rng.integers(len(worlds)))]


def _judge(world: World | Split) -> Callable[[Concept], float]:
    """Learners that choose among candidates often return the target itself."""
    target = world.target if isinstance(world, World) else None
    return lambda hypothesis: 0.0 if hypothesis is target else world.error(hypothesis)


def _as_rivals(worlds: object) -> list[World]:
    listed: list[Any] = list(worlds) if isinstance(worlds, list | tuple) else [worlds]
    if not listed or not all(isinstance(world, World) for world in listed):
        raise ValueError(f"{worlds!r} must be a World, or a list of rival Worlds.")
    return listed


def _success_threshold(epsilon: float | None, worlds: Sequence[Any]) -> float:
    """By default, so small an error that no hypothesis succeeds in two rival worlds."""
    if epsilon is None:
        gaps = [one.error(other.target) for one, other in itertools.permutations(worlds, 2)]
        if not (gaps and min(gaps) > 0):
            raise ValueError("Give epsilon, the error to reach; only rival targets imply one.")
        return float(min(gaps)) * 0.499
    return probability(epsilon, "epsilon")


def _formula_column(value: Any) -> Row:
    if not (isinstance(value, int | float | np.number) and 0 < value < math.inf):
        raise ValueError(f"The formula gave {value!r}; it must give a positive, finite number.")
    return {"formula": value}


def _values(name: str, values: Iterable[Any]) -> list[Any]:
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not listed:
        raise ValueError(f"grid[{name!r}]={values!r} must be a list of values.")
    return [value.item() if isinstance(value, np.generic) else value for value in listed]


def _check_used(names: Iterable[str], factories: Iterable[object]) -> None:
    """A name that nothing takes would give a flat line, or clean labels, without a word."""
    taken = {name for f in factories if callable(f) for name in parameters(f)}
    usable = (taken | {"epsilon", "delta"}) - {"inputs", "target", "samples", "rng", "candidates"}
    for name in names:
        if name not in usable:
            raise ValueError(
                f"{name!r} is no parameter of the learner, worlds, oracle or formula. "
                + suggestion(name, usable)
            )
