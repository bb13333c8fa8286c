"""How many fragments does a scenario's world need? Three answers, side by side."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs
import numpy as np

from oracles import Halfspace, World
from oracles.arrays import flip_rate, probability
from sqlearn.experiments.building import Builder, as_table
from sqlearn.experiments.kinds import Row
from sqlearn.experiments.kinds.complexity import Complexity, build_rivals
from sqlearn.experiments.names import suggestion
from sqlearn.experiments.need import DEFAULT_DELTA, DEFAULT_MOST, DEFAULT_RUNS
from sqlearn.experiments.results import formatted, text_table
from sqlearn.experiments.scenario import Scenario, load_scenario
from sqlearn.experiments.worlds import Split
from sqlearn.output import printable
from sqlearn.theory import cover_sample_size, kappa
from sqlearn.theory.cramer_rao import cramer_rao_error

_DEFAULT_LEARNER = "LikelihoodLearner"
_MANY = 10**10  # Fragments, at which the Cramer-Rao error falls as one over their root.


@attrs.frozen
class Figure:
    """A number of fragments: None where the method does not apply, infinite if out of reach."""

    fragments: float | None
    meaning: str


@attrs.frozen(repr=False)
class Plan:
    question: str
    proven: Figure
    cramer_rao: Figure
    simulated: Figure

    def __repr__(self) -> str:
        figures = {
            "proven bound": self.proven,
            "Cramer-Rao estimate": self.cramer_rao,
            "simulated need": self.simulated,
        }
        rows = [
            {"answer": name, "fragments": _count(figure.fragments), "meaning": figure.meaning}
            for name, figure in figures.items()
        ]
        return f"{printable(self.question)}\n\n{text_table(rows)}"


def plan(
    scenario: str | Path,
    *,
    epsilon: float = 0.05,
    noise: float = 0.0,
    bound: float | None = None,
    delta: float = DEFAULT_DELTA,
    learner: str | None = None,
    runs: int = DEFAULT_RUNS,
    seed: int | None = None,
) -> Plan:
    """One-coordinate fragments for error ``epsilon``, in the world at the first grid point.

    Labels flip at the rate ``noise``. The learner knows that rate, or only ``bound`` if given.
    ``learner`` names one of the scenario's own; by default, `LikelihoodLearner` is simulated.
    """
    probability(epsilon, "epsilon")
    if flip_rate(noise, "noise") > (0.5 if bound is None else flip_rate(bound, "bound")):
        raise ValueError(f"bound={bound} is below noise={noise}; raise the bound.")
    loaded = load_scenario(scenario, seed=seed)
    world, learners = _world_and_learner(loaded, learner)

    def builder() -> Builder:  # The same stream each time, so that a random world is the same.
        return Builder(loaded.path.parent, np.random.default_rng(loaded.seed))

    worlds = build_rivals(world, builder())
    is_table = isinstance(worlds[0], Split)
    source = {"type": "TableOracle" if is_table else "NoisyOracle", "visible": 1}
    oracles = {"fragments": source | {"rate": noise, "bound": bound}}
    kind = Complexity(world, oracles, learners, epsilon=epsilon, delta=delta, runs=runs)
    [case] = kind.cases()
    known = "known" if bound is None else f"known only to be at most {bound:g}"
    flips = f"flip rate {noise:g}, {known}" if noise or bound else "clean labels"
    return Plan(
        f"{loaded.name}: fragments for error {epsilon:g}, with {flips}",
        _worst(worlds, lambda w: _proven(w, epsilon, delta, noise, bound)),
        _worst(worlds, lambda w: _cramer_rao(w, epsilon, noise, bound is None)),
        _simulated(kind.prepare(case, builder())(), case["learner"], delta),
    )


def _world_and_learner(scenario: Scenario, name: str | None) -> tuple[object, Row]:
    kind = scenario.kind_at()
    if (world := getattr(kind, "world", None)) is None:
        raise ValueError(f"{scenario.name} has no [world] to plan for; choose one that has.")
    if name is None:
        return world, {_DEFAULT_LEARNER: {"type": _DEFAULT_LEARNER}}
    learners = as_table(getattr(kind, "learners", {}), "learners")
    if name not in learners:
        raise ValueError(f"{scenario.name} has no learner {name!r}. {suggestion(name, learners)}")
    return world, {name: learners[name]}


def _worst(worlds: Sequence[World | Split], figure: Callable[[World], Figure]) -> Figure:
    known = [w for w in worlds if isinstance(w, World) and isinstance(w.target, Halfspace)]
    if len(known) < len(worlds):
        return Figure(None, "it needs a world whose target is a known halfspace")
    return max(map(figure, known), key=lambda each: each.fragments or math.inf)


def _proven(
    world: World, epsilon: float, delta: float, noise: float, bound: float | None
) -> Figure:
    if not world.inputs.covariance.any():
        return Figure(None, "kappa is undefined for a single point")
    constant = kappa(world.inputs)
    if math.isinf(constant.value):
        return Figure(None, "kappa is infinite here (atoms, a flat part or no finite variance)")
    dimension, rate = world.inputs.dimension, noise if bound is None else bound
    size = cover_sample_size(
        epsilon, delta, dimension, constant.value, rate, rate_known=bound is None
    )
    basis = f"kappa = {constant.value:.3g}, {constant.kind}"
    return Figure(size, f"enough for any halfspace, by Goldberg's Theorem 20 ({basis})")


def _cramer_rao(world: World, epsilon: float, noise: float, rate_known: bool) -> Figure:
    assert isinstance(world.target, Halfspace)
    if world.inputs.support is not None:
        return Figure(None, "it needs continuous inputs; on atoms the error falls much faster")
    error, later = (
        cramer_rao_error(
            world.inputs, world.target, samples=samples, noise_rate=noise, rate_known=rate_known
        )
        for samples in (_MANY, 100 * _MANY)
    )
    if not 8 * later < error < 12 * later:
        return Figure(None, "small moves of this boundary do not show in fragments")
    size = max(math.ceil(_MANY * (error / epsilon) ** 2), 1)
    return Figure(size, "an efficient estimator has this error on average, in large samples")


def _simulated(row: Row, learner: str, delta: float) -> Figure:
    if not row["reached"]:
        limit = _count(min(row["need_low"], DEFAULT_MOST))
        meaning = f"{learner} fails in over {delta:.0%} of runs, up to {limit} fragments at least"
        return Figure(math.inf, f"{meaning}. {row.get('refusal', '')}".rstrip(". "))
    interval = f"95% interval {_count(row['need_low'])} to {_count(row['need_high'])}"
    return Figure(row["need"], f"{learner} gets there in {1 - delta:.0%} of runs ({interval})")


def _count(fragments: float | None) -> str:
    return "out of reach" if fragments == math.inf else formatted(fragments)
