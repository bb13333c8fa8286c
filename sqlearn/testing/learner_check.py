"""Does a learner reach the error that is claimed for it?"""

import functools
import math
import traceback
from collections.abc import Callable
from typing import Any, Literal

import attrs
import numpy as np
from hypothesis import strategies as st

from oracles import (
    AdversarialOracle,
    Box,
    ClassFlipsUpTo,
    Clean,
    Distribution,
    ExactOracle,
    Gaussian,
    NoiseModel,
    NoisyOracle,
    Oracle,
    UniformFlips,
    UniformUpTo,
    World,
)
from oracles.arrays import Seed, probability, whole_number
from oracles.backends.adversarial import STRATEGIES
from oracles.interface import DEFAULT_DELTA
from oracles.interface.code import as_code
from sqlearn.experiments.building import made_learner
from sqlearn.experiments.robustness.backend import Backend
from sqlearn.experiments.robustness.goals import Goal, check_goal
from sqlearn.experiments.trial import Failure, Trial, attempt
from sqlearn.learners.fit import Learner
from sqlearn.testing.evidence import Outcome, Run, decide, repeat
from sqlearn.testing.inputs import distributions
from sqlearn.testing.search import DEFAULT_FALSE_ALARM, Broken, Case, Summary, search
from sqlearn.testing.sources import DEFAULT_NOISE, OracleSource, corruptions
from sqlearn.testing.strategies import Scope, scoped_worlds

_ATTACKS = [strategy for strategy in STRATEGIES if strategy != "decoy"]
_MOST_RUNS = 150
_FEWEST_CLEAN_RUNS = 10
_SHRINK_RUNS = 80
_DECLARED: Any = "as the learner declares"
_DISCLOSED = {
    True: "the oracle was told the noise, and undid it where it could",
    False: "the noise was left in the answers",
    None: "some flip rates were known and undone, and others only bounded",
}


def check_learner(
    learner: Learner | Callable[..., Learner],
    epsilon: float,
    *,
    delta: float = 0.05,
    inputs: Scope[Distribution] | None = None,
    worlds: Scope[World] | None = None,
    visible: int | None = _DECLARED,
    noise: UniformUpTo | ClassFlipsUpTo | float | Clean | Scope[NoiseModel] | None = DEFAULT_NOISE,
    known: bool | None = None,
    goal: Literal["target", "opt", "rate"] = "target",
    oracle: Backend | None = None,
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
        `ClassFlipsUpTo` unknown rates by class, `Clean` known rates only, and None no noise; or
        give noise models. ``samples``: a budget.

    Terms
        These mean what they do in `verify_robustness`, and a pass or a failure states them.
        Noise that is ``known`` is undone where it can be; by default, noise models are not known.
        ``goal`` says what ``epsilon`` limits. ``oracle`` builds each run's backend, as
        ``make(inputs, target, rng)``. To be given noise it must also take ``model``, and for the
        learner to be told of it, ``bound`` and ``corrected``, as `NoisyOracle` does.

    ``adversarial=True`` claims the error for any answers within tolerance, and adds runs on an
    `AdversarialOracle`. By default those runs are added where the learner says that a fit is
    `Fit.guaranteed`, and hold it to that word.
    """
    __tracebackhide__ = True
    check_goal(goal)
    claim = _Claim(learner, probability(epsilon, "epsilon"), adversarial, goal)
    source = OracleSource(NoisyOracle if oracle is None else oracle)
    noise, known = source.disclosed(noise, known)
    allowed = min(probability(delta, "delta") + DEFAULT_DELTA, 0.999)
    example = claim.made(np.random.default_rng(0))
    shown = getattr(example, "visibility", None) if visible is _DECLARED else visible
    shown = None if shown is None else whole_number(shown, "visible")
    budget = None if samples is None else whole_number(samples, "samples")
    if budget is not None and not source.heeds("samples", "X"):
        raise ValueError("This oracle= takes no budget; leave out samples.")
    if not source.heeds("visible"):
        if visible not in (_DECLARED, None):
            raise ValueError("This oracle= does not take visible; leave that out.")
        shown = None
    usual_runs = max(math.ceil(2 / allowed), _FEWEST_CLEAN_RUNS)
    clean_runs = usual_runs if runs is None else whole_number(runs, "runs")

    inexact: set[str] = set()

    def on_examples(case: Case, rng: np.random.Generator) -> tuple[Run, bool]:
        held_to = claim.goal_in(case)
        inexact.update([] if held_to.is_exact else [type(held_to.model).__name__])
        return claim.run(held_to, source.built(case, held_to, example, budget, rng), rng)

    def retest(case: Case, rng: np.random.Generator, level: float) -> Outcome:
        return decide(lambda: on_examples(case, rng)[0], allowed, level, clean_runs)

    def judge(case: Case, rng: np.random.Generator, level: float) -> Outcome:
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
        attacked = claim.attacked(case, delta, level / 2, rng)
        tightness = max(outcome.tightness, attacked.tightness)
        return Outcome(tightness, outcome.runs + attacked.runs, attacked.problem)

    def as_case(world: World, corruption: Case) -> Case:
        seen = {} if shown is None else {"visible": min(shown, world.inputs.dimension)}
        return {"inputs": world.inputs, "target": world.target} | corruption | seen

    usual = distributions(Gaussian, Box, max_dimension=3, rank="full")
    drawn = scoped_worlds(inputs, worlds, default=usual)
    if worlds is None:
        drawn = drawn.filter(_has_both_labels)
    cases = st.builds(as_case, drawn, corruptions(noise, known))
    told = "no noise was added" if noise is None else _DISCLOSED[known]
    name = getattr(source.make, "__name__", repr(source.make))
    summary = search(
        "The learner",
        cases,
        judge,
        examples=examples,
        false_alarm=false_alarm,
        rng=rng,
        shrink_runs=_SHRINK_RUNS,
        climb=True,
        retest=retest,
        remark=f"It ran on {name}, with goal={goal!r} and known={known}: {told}.",
    )
    if inexact:
        raise ValueError(
            f"No run refuted goal='opt', but none can confirm it: the best rule is unknown under "
            f"{', '.join(sorted(inexact))}. Choose another goal."
        )
    return attrs.evolve(summary, terms={"goal": goal, "known": known, "oracle": source.make})


def _has_both_labels(world: World) -> bool:
    """A learner may fairly refuse examples that all have one label."""
    return bool(np.ptp(world.sample(512, rng=0)[1]))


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
    goal: str

    def goal_in(self, case: Case) -> Goal:
        model = case["model"] if "model" in case else UniformFlips(case["rate"])
        world, rate = World(case["inputs"], case["target"]), getattr(model, "rate", None)
        if rate is None and (transition := model.transition_among(world.classes)) is not None:
            rate = 1 - transition.diagonal().min()
        if rate is None and self.goal == "rate":
            raise Broken(f"{model!r} has no rate, which goal='rate' needs.")
        return Goal(self.goal, world, model, rate or 0.0)

    def made(self, rng: np.random.Generator) -> Learner:
        return made_learner(self.learner, {"epsilon": self.epsilon, "rng": rng.spawn(1)[0]})

    def run(self, goal: Goal, oracle: Oracle, rng: np.random.Generator) -> tuple[Run, bool]:
        """How a run went, and whether the learner said that it was guaranteed."""
        result = attempt(Trial(self.made(rng).learn, oracle, goal.error).run)
        if isinstance(result, Failure):
            return Run(1 / self.epsilon, _refusal(result)), False
        hypothesis, miss = result.fit.hypothesis, ""
        # The error may itself be an estimate, whose tolerance counts in the learner's favour.
        if self.epsilon < result.error and (
            self.epsilon < result.error - goal.excess(hypothesis).tolerance
        ):
            measure = "error" if goal.name == "target" else "excess error"
            miss = (
                f"It learned {as_code(hypothesis)}, whose {measure} is {result.error:.3g}, "
                f"above epsilon={self.epsilon:g}."
            )
        return Run(result.error / self.epsilon, miss), result.fit.guaranteed

    def attacked(self, case: Case, delta: float, level: float, rng: np.random.Generator) -> Outcome:
        """Each adversary in turn. The learner's own coins may still fail it, with ``delta``."""

        def run(strategy: str) -> Run:
            exact = ExactOracle(**case)
            result, guaranteed = self.run(
                self.goal_in(case), AdversarialOracle(exact, strategy, rng=rng), rng
            )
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
