"""The examples that a learner needs, at each point of a grid."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from oracles import Ledger, NoisyOracle, Oracle, UnanswerableQuery, World
from oracles.arrays import Seed, probability
from oracles.interface import DEFAULT_DELTA as ORACLE_DELTA
from sqlearn.experiments.building import bind
from sqlearn.experiments.kinds import Row
from sqlearn.experiments.names import suggestion
from sqlearn.experiments.need import DEFAULT_DELTA, DEFAULT_MOST, DEFAULT_RUNS, samples_needed
from sqlearn.experiments.results import text_table
from sqlearn.experiments.scaling import against_formula, exponents
from sqlearn.experiments.worlds import Split
from sqlearn.learners.fit import Learner


@attrs.frozen(repr=False)
class Complexity:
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

    def __repr__(self) -> str:
        tables = attrs.asdict(self, recurse=False).items()
        return "\n\n".join(f"{name}\n{text_table(rows)}" for name, rows in tables if rows)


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
    streams = np.random.default_rng(rng).spawn(len(points))

    def measure(point: Row, rng: np.random.Generator) -> Row:
        given: Row = defaults | point | {"rng": rng}
        rivals = as_rivals(_made(worlds, "worlds", given) if callable(worlds) else worlds)
        given["epsilon"] = success_threshold(given.get("epsilon"), rivals)
        given["candidates"] = [world.target for world in rivals]
        expected = {} if formula is None else formula_column(_made(formula, "formula", given))

        def set_up(world: World, samples: int) -> tuple[Learner, Oracle]:
            setting = {"inputs": world.inputs, "target": world.target, "samples": samples}
            setting |= {"delta": ORACLE_DELTA}  # The search's delta is about the learner.
            return made_learner(learner, given), _made(oracle, "oracle", given | setting)

        search = {"delta": given["delta"], "runs": runs, "most": most, "rng": rng}
        return point | learner_need(set_up, rivals, given["epsilon"], **search) | expected

    needs = list(map(measure, points, streams))
    compared = [] if formula is None else against_formula(needs, [])
    return Complexity(needs, exponents(needs, [], list(axes)), compared)


def learner_need(
    set_up: Callable[[Any, int], tuple[Learner, Oracle]],
    worlds: Sequence[World | Split],
    epsilon: float,
    **search: Any,
) -> Row:
    """One search, with the costs of the successful run nearest to the need.

    A run that is refused has failed, since a budget can be too small to learn from at all.
    A learner's own refusal is raised if no budget overcomes it.
    """
    ledgers, refusals = dict[int, Ledger](), list[ValueError]()

    def succeeds(samples: int, rng: np.random.Generator) -> bool:
        # At random, since taking turns would fall into step with the search's own cycle.
        world = worlds[int(rng.integers(len(worlds)))]
        learner, oracle = set_up(world, samples)
        try:
            hypothesis = learner.learn(oracle).hypothesis
        except ValueError as refusal:
            refusals.append(refusal)
            return False
        refusals.clear()
        # Learners that choose among candidates often return the target itself.
        is_target = isinstance(world, World) and hypothesis is world.target
        if succeeded := is_target or world.error(hypothesis) <= epsilon:
            ledgers[samples] = oracle.ledger
        return succeeded

    need = samples_needed(succeeds, **search)
    row: Row = {"need": need.samples, "need_low": need.low, "need_high": need.high}
    if not (need.reached and ledgers):
        if refusals and not (ledgers or isinstance(refusals[-1], UnanswerableQuery)):
            raise refusals[-1]
        return row | {"reached": False} | ({"refusal": str(refusals[-1])} if refusals else {})
    ledger = ledgers[min(ledgers, key=lambda samples: abs(math.log(samples / need.samples)))]
    return row | {
        "reached": True,
        "queries": ledger.queries,
        "rounds": ledger.rounds,
        "smallest_tolerance": ledger.smallest_tolerance,
    }


def made_learner(learner: Learner | Callable[..., Learner], offered: Row) -> Learner:
    """A learner as it is, or from a class or function, with the values that it takes."""
    is_factory = isinstance(learner, type) or not isinstance(learner, Learner)
    made = _made(learner, "learner", offered) if is_factory and callable(learner) else learner
    if not isinstance(made, Learner):
        raise ValueError(f"{made!r} is not a learner: it has no method learn(oracle).")
    return made


def as_rivals(worlds: object) -> list[World]:
    listed: list[Any] = list(worlds) if isinstance(worlds, list | tuple) else [worlds]
    if not listed or not all(isinstance(world, World) for world in listed):
        raise ValueError(f"{worlds!r} must be a World, or a list of rival Worlds.")
    return listed


def success_threshold(epsilon: float | None, worlds: Sequence[Any]) -> float:
    """By default, so small an error that no hypothesis succeeds in two rival worlds."""
    if epsilon is None:
        gaps = [one.error(other.target) for one, other in itertools.permutations(worlds, 2)]
        if not (gaps and min(gaps) > 0):
            raise ValueError("Give epsilon, the error to reach; only rival targets imply one.")
        return float(min(gaps)) * 0.499
    return probability(epsilon, "epsilon")


def formula_column(value: Any) -> Row:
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
    taken = {name for f in factories if callable(f) for name in inspect.signature(f).parameters}
    usable = (taken | {"epsilon", "delta"}) - {"inputs", "target", "samples", "rng", "candidates"}
    for name in names:
        if name not in usable:
            raise ValueError(
                f"{name!r} is no parameter of the learner, worlds, oracle or formula. "
                + suggestion(name, usable)
            )


def _made(factory: Any, name: str, offered: Row) -> Any:
    return bind(factory, {}, name, **offered)()
