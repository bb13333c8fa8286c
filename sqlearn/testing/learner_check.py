"""Does a learner reach the error that is claimed for it?"""

import functools
import math
import traceback
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from hypothesis import strategies as st

from oracles import (
    AdversarialOracle,
    Box,
    Clean,
    Distribution,
    ExactOracle,
    Gaussian,
    NoiseModel,
    NoisyOracle,
    Oracle,
    UniformUpTo,
    World,
)
from oracles.arrays import Seed, probability, whole_number
from oracles.backends.adversarial import STRATEGIES
from oracles.interface import DEFAULT_DELTA
from oracles.interface.code import as_code
from sqlearn.experiments.building import made_learner
from sqlearn.experiments.trial import Failure, Trial, attempt
from sqlearn.learners.fit import Learner
from sqlearn.testing.evidence import Outcome, Run, decide, repeat
from sqlearn.testing.inputs import distributions
from sqlearn.testing.search import DEFAULT_FALSE_ALARM, Case, Summary, search
from sqlearn.testing.strategies import Scope, as_strategy, flip_rates, scoped_worlds

DEFAULT_NOISE = UniformUpTo(0.4)
_ATTACKS = [strategy for strategy in STRATEGIES if strategy != "decoy"]
_MOST_RUNS = 150
_FEWEST_CLEAN_RUNS = 10
_SHRINK_RUNS = 80
_DECLARED: Any = "as the learner declares"


def check_learner(
    learner: Learner | Callable[..., Learner],
    epsilon: float,
    *,
    delta: float = 0.05,
    inputs: Scope[Distribution] | None = None,
    worlds: Scope[World] | None = None,
    visible: int | None = _DECLARED,
    noise: UniformUpTo | float | Clean | Scope[NoiseModel] | None = DEFAULT_NOISE,
    samples: int | None = None,
    adversarial: bool | None = None,
    examples: int = 40,
    runs: int | None = None,
    false_alarm: float = DEFAULT_FALSE_ALARM,
    rng: Seed = 0,
) -> Summary:
    """Raise AssertionError, with a shrunk example, unless the error is at most ``epsilon``.

    The claim is that in every world of the scope, a run misses with probability at most
    ``delta``, plus the oracle's own. A true claim fails with probability at most ``false_alarm``.
    ``learner`` may be a class or function that takes ``epsilon`` and ``rng``; then each run has
    a seed of its own.

    Power
        Each of the ``examples`` cases runs once, and again if it misses. The tightest eighth then
        need ``runs`` runs without a miss, or more with some. The default, ``2 / delta``, catches
        about three times ``delta``; `Summary.detectable` gives the figure.

    Scope
        ``inputs``, or whole ``worlds``: by default halfspaces on Gaussians and boxes of full
        rank, in 1 to 3 dimensions. ``visible``: by default the learner's ``visibility``, or whole
        examples. ``noise``: `UniformUpTo`, or its bound alone, covers known and unknown rates,
        `Clean` known rates only, and None no noise; or give noise models. ``samples``: a budget.

    ``adversarial=True`` claims the error for any answers within tolerance, and adds runs on an
    `AdversarialOracle`. By default those runs are added where the learner says that a fit is
    `Fit.guaranteed`, and hold it to that word.
    """
    __tracebackhide__ = True
    claim = _Claim(learner, probability(epsilon, "epsilon"), adversarial)
    allowed = min(probability(delta, "delta") + DEFAULT_DELTA, 0.999)
    example = claim.made(np.random.default_rng(0))
    shown = getattr(example, "visibility", None) if visible is _DECLARED else visible
    shown = None if shown is None else whole_number(shown, "visible")
    budget = None if samples is None else whole_number(samples, "samples")
    usual_runs = max(math.ceil(2 / allowed), _FEWEST_CLEAN_RUNS)
    clean_runs = usual_runs if runs is None else whole_number(runs, "runs")

    def on_examples(case: Case, rng: np.random.Generator) -> tuple[Run, bool]:
        source = NoisyOracle(**case, samples=budget, rng=rng.spawn(1)[0])
        return claim.run(World(case["inputs"], case["target"]), source, rng)

    def retest(case: Case, rng: np.random.Generator, level: float) -> Outcome:
        return decide(lambda: on_examples(case, rng)[0], allowed, level, clean_runs)

    def judge(case: Case, rng: np.random.Generator, level: float) -> Outcome:
        world = World(case["inputs"], case["target"])
        options = {name: case[name] for name in case.keys() - {"inputs", "target"}}
        earned: list[bool] = []

        def noting_guarantees() -> Run:
            run, guaranteed = on_examples(case, rng)
            earned.append(guaranteed)
            return run

        outcome = repeat(noting_guarantees, allowed, level / 2, range(1, _MOST_RUNS))
        # A guarantee is for the learner's own epsilon, which may be wider than this claim's.
        promised = any(earned) and (getattr(example, "epsilon", None) or 0) <= epsilon
        if outcome.problem or not (promised if adversarial is None else adversarial):
            return outcome
        attacked = claim.attacked(world, options, delta, level / 2, rng)
        tightness = max(outcome.tightness, attacked.tightness)
        return Outcome(tightness, outcome.runs + attacked.runs, attacked.problem)

    def as_case(world: World, corruption: Case) -> Case:
        seen = {} if shown is None else {"visible": min(shown, world.inputs.dimension)}
        return {"inputs": world.inputs, "target": world.target} | corruption | seen

    usual = distributions(Gaussian, Box, max_dimension=3, rank="full")
    drawn = scoped_worlds(inputs, worlds, default=usual)
    if worlds is None:
        drawn = drawn.filter(_has_both_labels)
    return search(
        "The learner",
        st.builds(as_case, drawn, _corruptions(noise)),
        judge,
        examples=examples,
        false_alarm=false_alarm,
        rng=rng,
        shrink_runs=_SHRINK_RUNS,
        climb=True,
        retest=retest,
    )


def _has_both_labels(world: World) -> bool:
    """A learner may fairly refuse examples that all have one label."""
    return bool(np.ptp(world.sample(512, rng=0)[1]))


def _corruptions(noise: Any) -> st.SearchStrategy[Case]:
    """The noise options of an oracle."""
    if noise is None:
        return st.just({"rate": 0.0})
    if isinstance(noise, Clean):
        return flip_rates(DEFAULT_NOISE.bound).map(lambda rate: {"rate": rate})
    if isinstance(noise, int | float):
        return _corruptions(UniformUpTo(noise) if noise else None)
    if isinstance(noise, UniformUpTo):
        # Unknown rates come more often, since the oracle hides known ones from the learner.
        parts = [(0, False), (1, True), (1, False), (1, True), (0.5, True), (0, True), (1, True)]
        return st.sampled_from(
            [
                {"rate": part * noise.bound} | ({"bound": noise.bound} if hidden else {})
                for part, hidden in parts
            ]
        )
    return as_strategy(noise, NoiseModel, "noise").map(lambda model: {"model": model})


def _refusal(failure: Failure) -> str:
    """An unlucky sample may be refused, so delta covers that. A crash is raised again."""
    if failure.cause == "oracle refused":
        return f"The oracle refused it: {failure.error}"
    if failure.cause != "learner refused":
        raise failure.error
    return f"It gave up. {''.join(traceback.format_exception(failure.error, limit=-1)).rstrip()}"


@attrs.frozen
class _Claim:
    learner: Learner | Callable[..., Learner]
    epsilon: float
    adversarial: bool | None

    def made(self, rng: np.random.Generator) -> Learner:
        return made_learner(self.learner, {"epsilon": self.epsilon, "rng": rng.spawn(1)[0]})

    def run(self, world: World, oracle: Oracle, rng: np.random.Generator) -> tuple[Run, bool]:
        """How a run went, and whether the learner said that it was guaranteed."""
        error_of = functools.partial(world.inputs.population.disagreement, world.target)
        trial = Trial(self.made(rng).learn, oracle, lambda found: float(error_of(found).value))
        result = attempt(trial.run)
        if isinstance(result, Failure):
            return Run(1 / self.epsilon, _refusal(result)), False
        hypothesis, miss = result.fit.hypothesis, ""
        # The error may itself be an estimate, whose tolerance counts in the learner's favour.
        if self.epsilon < result.error and (
            self.epsilon < result.error - error_of(hypothesis).tolerance
        ):
            miss = (
                f"It learned {as_code(hypothesis)}, whose error is {result.error:.3g}, "
                f"above epsilon={self.epsilon:g}."
            )
        return Run(result.error / self.epsilon, miss), result.fit.guaranteed

    def attacked(
        self, world: World, options: Case, delta: float, level: float, rng: np.random.Generator
    ) -> Outcome:
        """Each adversary in turn. The learner's own coins may still fail it, with ``delta``."""

        def run(strategy: str) -> Run:
            exact = ExactOracle(world.inputs, world.target, **options)
            result, guaranteed = self.run(world, AdversarialOracle(exact, strategy, rng=rng), rng)
            if not (guaranteed or self.adversarial):
                return Run(0.0)
            if not result.miss:
                return result
            source = f"That was on AdversarialOracle(ExactOracle(...), {strategy!r})."
            return Run(result.tightness, f"{result.miss}\n{source}")

        runs, tightness = 0, 0.0
        for strategy in _ATTACKS:
            attack = functools.partial(run, strategy)
            outcome = repeat(attack, delta, level / len(_ATTACKS), range(1, _MOST_RUNS))
            runs, tightness = runs + outcome.runs, max(tightness, outcome.tightness)
            if outcome.problem:
                break
        return Outcome(tightness, runs, outcome.problem)
