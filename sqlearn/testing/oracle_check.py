"""Does an oracle keep the promise?"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from hypothesis import strategies as st

from oracles import (
    Answer,
    AnyQuery,
    CellQuery,
    Clean,
    Concept,
    Distribution,
    Noise,
    NoiseModel,
    Oracle,
    UniformUpTo,
    Unmodelled,
    World,
)
from oracles.arrays import Seed, probability, whole_number
from sqlearn.testing.display import as_code
from sqlearn.testing.evidence import Outcome, Run, repeat
from sqlearn.testing.inputs import distributions
from sqlearn.testing.interview import Interview
from sqlearn.testing.query_strategies import queries
from sqlearn.testing.search import DEFAULT_FALSE_ALARM, Broken, Case, OutOfScope, Summary, search
from sqlearn.testing.strategies import Scope, scoped_worlds
from sqlearn.testing.truth import Mean, Truth

_MOST_LIVES = 150
_SHRINK_LIVES = 150


def check_oracle(
    make: Callable[[Distribution, Concept, np.random.Generator], Oracle],
    *,
    inputs: Scope[Distribution] | None = None,
    worlds: Scope[World] | None = None,
    visible: int | None = None,
    noise: NoiseModel | None = None,
    tolerance: float = 0.05,
    examples: int = 60,
    false_alarm: float = DEFAULT_FALSE_ALARM,
    rng: Seed = 0,
) -> Summary:
    """Raise AssertionError, with a shrunk example, unless the oracles from ``make`` conform.

    ``make(inputs, target, rng)`` builds a new oracle, or raises ValueError to pass over a world.
    By default the worlds are of every family, in 1 to 4 dimensions. Each oracle is held to its
    own ``views``, ``noise`` and ``delta``: a case fails only when fresh oracles miss their
    tolerances more often than ``delta`` explains, or when one breaks a rule outright.

    ``visible`` also requires the refusal of any wider focus. ``noise`` is what corrupts the
    examples of an oracle that is not `Clean`; without it, `Unmodelled` examples are taken to be
    uncorrupted. A correct oracle fails with probability at most ``false_alarm``.
    """
    __tracebackhide__ = True
    if isinstance(make, Oracle) or not callable(make):
        raise ValueError("Pass a function that builds an oracle: lambda inputs, target, rng: ...")
    if not isinstance(noise, NoiseModel | None):
        raise ValueError(f"noise={noise!r} must be a noise model, such as UniformFlips(0.2).")
    tolerance = probability(tolerance, "tolerance")
    visible = None if visible is None else whole_number(visible, "visible")
    drawn = scoped_worlds(inputs, worlds, default=distributions(rank="any"))

    def judge(case: Case, rng: np.random.Generator, level: float) -> Outcome:
        world = World(case["inputs"], case["target"])
        lives = (_built(make, world, rng) for _ in range(_MOST_LIVES))
        waiting = [first := next(lives)]
        truth = Truth(world, None if first.noise == Clean() else noise, level / 2, rng)

        def live() -> Run:
            oracle = waiting.pop() if waiting else next(lives)
            interview = Interview(oracle, world.inputs, tolerance, visible)
            interview.conduct(case["queries"], rng)
            if not any(_is_informative(*reply) for reply in interview.replies):
                raise OutOfScope(
                    f"No answer had a tolerance below half of its range. {interview.refusal}"
                )
            # Noise that the caller has described is in the truth already.
            return _compare(interview.replies, truth, oracle.noise if noise is None else Clean())

        return repeat(live, probability(first.delta, "its delta"), level / 2, range(1, _MOST_LIVES))

    cases = drawn.flatmap(functools.partial(_case, tolerance=tolerance))
    return search(
        "The oracle",
        cases,
        judge,
        examples=examples,
        false_alarm=false_alarm,
        rng=rng,
        shrink_runs=_SHRINK_LIVES,
    )


def _case(world: World, tolerance: float) -> st.SearchStrategy[Case]:
    asked = st.lists(queries(world.inputs, tolerance=tolerance), max_size=3)
    return asked.map(lambda each: {"inputs": world.inputs, "target": world.target, "queries": each})


def _built(make: Callable[..., Oracle], world: World, rng: np.random.Generator) -> Oracle:
    try:
        return make(world.inputs, world.target, rng.spawn(1)[0])
    except ValueError as error:
        if type(error) is ValueError:  # Its subclasses, such as LinAlgError, are accidents.
            raise OutOfScope(f"Building it raised ValueError: {error}") from None
        raise


def _is_informative(query: AnyQuery, answer: Answer) -> bool:
    low, high = (0, 1) if isinstance(query, CellQuery) else query.bounds
    return answer.tolerance < (high - low) / 2


def _compare(replies: Sequence[tuple[AnyQuery, Answer]], truth: Truth, noise: Noise) -> Run:
    """Judge the worst answer, at the flip rate that is kindest to it among those declared."""
    means = [truth.of(query) for query, _ in replies]
    for (query, answer), mean in zip(replies, means, strict=True):
        if np.shape(answer.value) != mean.value.shape:
            raise Broken(
                f"Its answer to {as_code(query)} has shape {np.shape(answer.value)}, "
                f"but must have shape {mean.value.shape}."
            )
    answers = [answer for _, answer in replies]
    rate, hint = 0.0, ""
    if isinstance(noise, UniformUpTo):
        rate = _kindest_rate(answers, means, noise.bound)
        hint = f" That is at flip rate {rate:.3g}; no rate in {noise} fits all answers."
    elif isinstance(noise, Unmodelled):
        hint = " If this oracle corrupts its examples on purpose, say how with noise=."
    ratios = [_ratio(answer, mean, rate) for answer, mean in zip(answers, means, strict=True)]
    missed = [index for index, ratio in enumerate(ratios) if ratio > 1]
    if not missed:
        return Run(max(ratios))
    # A single number is easier to read than a table.
    worst = min(missed, key=lambda index: (means[index].value.size, -ratios[index]))
    return Run(max(ratios), _miss(*replies[worst], means[worst], rate) + hint)


def _miss(query: AnyQuery, answer: Answer, mean: Mean, rate: float) -> str:
    values, truths = np.ravel(answer.value), mean.at(rate).ravel()
    entry = np.abs(values - truths).argmax()
    given, true = float(values[entry]), float(truths[entry])
    place = f" at {as_code(np.unravel_index(entry, mean.value.shape))}" if len(values) > 1 else ""
    digits = max(3 - math.floor(math.log10(abs(given - true))), 0)
    return (
        f"It answered {as_code(query)}\nwith {round(given, digits)}{place} and tolerance "
        f"{answer.tolerance:.3g}, but the truth is {round(true, digits)} (within {mean.error:.1g})."
    )


def _ratio(answer: Answer, mean: Mean, rate: float) -> float:
    gap = np.abs(answer.value - mean.at(rate)).max()
    return float(gap / (answer.tolerance + mean.error))


def _kindest_rate(answers: Sequence[Answer], means: Sequence[Mean], bound: float) -> float:
    """The worst entry's error is convex in the rate, so bisect on the sign of its slope."""
    pairs = [(a, m, a.tolerance + m.error) for a, m in zip(answers, means, strict=True)]
    gaps = np.concatenate([np.ravel(a.value - m.value) / slack for a, m, slack in pairs])
    pulls = np.concatenate([np.ravel(m.flipped - m.value) / slack for _, m, slack in pairs])
    low, high = 0.0, bound
    for _ in range(60):
        middle = (low + high) / 2
        left = gaps - middle * pulls
        worst = np.abs(left).argmax()
        low, high = (middle, high) if left[worst] * pulls[worst] > 0 else (low, middle)
    return low
