"""Does a learner reach the error that is claimed for it?"""

import functools
import inspect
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
from sqlearn.experiments.names import suggestion
from sqlearn.experiments.robustness.backend import Backend, takes
from sqlearn.experiments.robustness.goals import GOALS, Goal
from sqlearn.experiments.robustness.settings import WorldSetting
from sqlearn.experiments.robustness.subjects import Subject
from sqlearn.experiments.trial import Failure, Trial, attempt
from sqlearn.learners.fit import Learner
from sqlearn.testing.evidence import Outcome, Run, decide, repeat
from sqlearn.testing.inputs import distributions
from sqlearn.testing.search import DEFAULT_FALSE_ALARM, Broken, Case, OutOfScope, Summary, search
from sqlearn.testing.strategies import Scope, as_strategy, flip_rates, scoped_worlds

DEFAULT_NOISE = UniformUpTo(0.4)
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
    noise: UniformUpTo | float | Clean | Scope[NoiseModel] | None = DEFAULT_NOISE,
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
        `Clean` known rates only, and None no noise; or give noise models. ``samples``: a budget.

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
    if goal not in GOALS:
        raise ValueError(f"goal={goal!r} is unknown. {suggestion(str(goal), GOALS)}")
    claim = _Claim(learner, probability(epsilon, "epsilon"), adversarial, goal)
    noise, known = _disclosed(noise, known, oracle)
    allowed = min(probability(delta, "delta") + DEFAULT_DELTA, 0.999)
    example = claim.made(np.random.default_rng(0))
    shown = getattr(example, "visibility", None) if visible is _DECLARED else visible
    shown = None if shown is None else whole_number(shown, "visible")
    budget = None if samples is None else whole_number(samples, "samples")
    if oracle is not None and not _wraps(oracle):
        if budget is not None and not (takes(oracle, "samples") or takes(oracle, "X")):
            raise ValueError("This oracle= takes no budget; leave out samples.")
        if visible not in (_DECLARED, None) and not takes(oracle, "visible"):
            raise ValueError("This oracle= does not take visible; leave that out.")
    usual_runs = max(math.ceil(2 / allowed), _FEWEST_CLEAN_RUNS)
    clean_runs = usual_runs if runs is None else whole_number(runs, "runs")

    inexact: set[str] = set()

    def on_examples(case: Case, rng: np.random.Generator) -> tuple[Run, bool]:
        held_to = claim.goal_in(case)
        inexact.update([] if held_to.is_exact else [type(held_to.model).__name__])
        setting = WorldSetting(
            held_to.world,
            budget,
            visible=case.get("visible", "all"),
            known=case.get("corrected", "bound" not in case),
            bound=case.get("bound"),
            oracle=oracle,
        )
        try:
            trial = setting.trial(Subject(example), held_to.model, rng.spawn(1)[0])
        except ValueError as error:
            if oracle is None:
                raise
            raise OutOfScope(f"The oracle refused it: {error}") from error
        return claim.run(held_to, trial.data, rng)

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
    cases = st.builds(as_case, drawn, _corruptions(noise, known))
    backend = oracle or NoisyOracle
    told = "no noise was added" if noise is None else _DISCLOSED[known]
    if noise is not None and not (
        takes(backend, "corrected") or takes(backend, "X") or _wraps(backend)
    ):
        known, told = None, "that backend chose for itself what to disclose and undo"
    name = getattr(backend, "__name__", repr(backend))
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
    return attrs.evolve(summary, terms={"goal": goal, "known": known, "oracle": backend})


def _wraps(oracle: Backend) -> bool:
    return "oracle" in inspect.signature(oracle).parameters


def _disclosed(noise: Any, known: bool | None, oracle: Backend | None) -> tuple[Any, bool | None]:
    """The noise that the backend can be given, and whether it is known; None for both ways."""
    if not isinstance(known, bool | None):
        raise ValueError(f"known={known!r} must be True or False.")
    if oracle is not None and not (takes(oracle, "model") or takes(oracle, "X") or _wraps(oracle)):
        if noise is not None and noise is not DEFAULT_NOISE:
            raise ValueError(
                f"This oracle= cannot be given noise={noise!r}. Give it a parameter `model`, or "
                "leave out noise."
            )
        noise = None
    if isinstance(noise, int | float):
        noise = UniformUpTo(noise) if noise else None
    if isinstance(noise, Clean):
        if known is False:
            raise ValueError("noise=Clean() means known rates; leave out known=False.")
        noise, known = DEFAULT_NOISE, True
    if oracle is not None and not (takes(oracle, "corrected") or _wraps(oracle)):
        if known:
            raise ValueError("This oracle= does not take `corrected`, so noise cannot be known.")
        known = False
    return noise, known if noise is None or isinstance(noise, UniformUpTo) else bool(known)


def _has_both_labels(world: World) -> bool:
    """A learner may fairly refuse examples that all have one label."""
    return bool(np.ptp(world.sample(512, rng=0)[1]))


def _corruptions(noise: Any, known: bool | None) -> st.SearchStrategy[Case]:
    """The noise options of an oracle."""

    def flips(rate: float, bound: float, hidden: bool) -> Case:
        return {"rate": rate} | ({"bound": bound} if hidden else {})

    def options(model: NoiseModel) -> Case:
        if isinstance(model, UniformFlips):
            return flips(model.rate, model.rate, not known)
        return {"model": model, "corrected": known}

    if noise is None:
        return st.just(flips(0.0, 0.0, known is False))
    if not isinstance(noise, UniformUpTo):
        return as_strategy(noise, NoiseModel, "noise").map(options)
    if known is not None:
        return flip_rates(noise.bound).map(lambda rate: flips(rate, noise.bound, not known))
    # Unknown rates come more often, since the oracle hides known ones from the learner.
    parts = [(0, False), (1, True), (1, False), (1, True), (0.5, True), (0, True), (1, True)]
    return st.sampled_from([flips(part * noise.bound, noise.bound, hid) for part, hid in parts])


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
