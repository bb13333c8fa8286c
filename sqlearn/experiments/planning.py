"""How many fragments does a scenario's world need? Three answers, side by side."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs
import numpy as np

from oracles import Halfspace, World
from oracles.arrays import flip_rate, probability
from sqlearn.display import Displayed
from sqlearn.experiments.building import Builder, as_table
from sqlearn.experiments.complexity import NeedExperiment, build_rivals
from sqlearn.experiments.names import suggestion
from sqlearn.experiments.need import DEFAULT_DELTA, DEFAULT_MOST, DEFAULT_RUNS, Cost
from sqlearn.experiments.rows import Row
from sqlearn.experiments.scenario import Scenario, load_scenario
from sqlearn.experiments.worlds import Split
from sqlearn.theory import cover_sample_size, kappa
from sqlearn.theory.cramer_rao import cramer_rao_error

_DEFAULT_LEARNER = "LikelihoodLearner"
_MANY = 10**10  # Fragments, at which the Cramer-Rao error falls as one over their root.


@attrs.frozen
class SampleSize:
    """A number of fragments: None where the method does not apply, infinite if out of reach."""

    fragments: float | None
    meaning: str


@attrs.frozen(repr=False)
class Plan(Displayed):
    question: str
    proven: SampleSize
    cramer_rao: SampleSize
    simulated: SampleSize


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
        return Builder(np.random.default_rng(loaded.seed), folder=loaded.path.parent)

    worlds = build_rivals(world, builder())
    is_table = isinstance(worlds[0], Split)
    source = {"type": "TableOracle" if is_table else "NoisyOracle", "visible": 1}
    oracles = {"fragments": source | {"rate": noise, "bound": bound}}
    experiment = NeedExperiment(world, oracles, learners, epsilon=epsilon, delta=delta, runs=runs)
    [name] = learners
    known = "known" if bound is None else f"known only to be at most {bound:g}"
    flips = f"flip rate {noise:g}, {known}" if noise or bound else "clean labels"
    return Plan(
        f"{loaded.name}: fragments for error {epsilon:g}, with {flips}",
        _worst(worlds, lambda w: _proven(w, epsilon, delta, noise, bound)),
        _worst(worlds, lambda w: _cramer_rao(w, epsilon, noise, bound is None)),
        _simulated(experiment.search("fragments", name, builder())(), name, delta),
    )


def _world_and_learner(scenario: Scenario, name: str | None) -> tuple[object, Row]:
    experiment = scenario.experiment()
    if (world := getattr(experiment, "world", None)) is None:
        raise ValueError(f"{scenario.name} has no [world] to plan for; choose one that has.")
    if name is None:
        return world, {_DEFAULT_LEARNER: {"type": _DEFAULT_LEARNER}}
    learners = as_table(getattr(experiment, "learners", {}), "learners")
    if name not in learners:
        raise ValueError(f"{scenario.name} has no learner {name!r}. {suggestion(name, learners)}")
    return world, {name: learners[name]}


def _worst(worlds: Sequence[World | Split], figure: Callable[[World], SampleSize]) -> SampleSize:
    known = [w for w in worlds if isinstance(w, World) and isinstance(w.target, Halfspace)]
    if len(known) < len(worlds):
        return SampleSize(None, "it needs a world whose target is a known halfspace")
    return max(map(figure, known), key=lambda each: each.fragments or math.inf)


def _proven(
    world: World, epsilon: float, delta: float, noise: float, bound: float | None
) -> SampleSize:
    if not world.inputs.covariance.any():
        return SampleSize(None, "kappa is undefined for a single point")
    constant = kappa(world.inputs)
    if math.isinf(constant.value):
        return SampleSize(None, "kappa is infinite here (atoms, a flat part or no finite variance)")
    dimension, rate = world.inputs.dimension, noise if bound is None else bound
    size = cover_sample_size(
        epsilon, delta, dimension, constant.value, rate, rate_known=bound is None
    )
    basis = f"kappa = {constant.value:.3g}, {constant.kind}"
    return SampleSize(size, f"enough for any halfspace, by Goldberg's Theorem 20 ({basis})")


def _cramer_rao(world: World, epsilon: float, noise: float, rate_known: bool) -> SampleSize:
    assert isinstance(world.target, Halfspace)
    if world.inputs.support is not None:
        return SampleSize(None, "it needs continuous inputs; on atoms the error falls much faster")
    error, later = (
        cramer_rao_error(
            world.inputs, world.target, samples=samples, noise_rate=noise, rate_known=rate_known
        )
        for samples in (_MANY, 100 * _MANY)
    )
    if not 8 * later < error < 12 * later:
        return SampleSize(None, "small moves of this boundary do not show in fragments")
    size = max(math.ceil(_MANY * (error / epsilon) ** 2), 1)
    return SampleSize(size, "an efficient estimator has this error on average, in large samples")


def _simulated(cost: Cost, learner: str, delta: float) -> SampleSize:
    cost.check()
    low = f"{min(cost.need.low, DEFAULT_MOST):,.6g}"
    if cost.ledger is None:
        meaning = f"{learner} fails in over {delta:.0%} of runs, up to {low} fragments at least"
        return SampleSize(math.inf, f"{meaning}. {cost.failure.error}" if cost.failure else meaning)
    high = f"{cost.need.high:,.6g}".replace("inf", "out of reach")
    crashes = f"; {cost.crashes} runs crashed" * bool(cost.crashes)
    meaning = f"{learner} gets there in {1 - delta:.0%} of runs"
    return SampleSize(cost.need.samples, f"{meaning} (95% interval {low} to {high}{crashes})")
