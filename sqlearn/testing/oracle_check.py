"""Does an oracle keep the promise?"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from hypothesis import strategies as st

from oracles import (
    Answer,
    AnyQuery,
    ClassFlipsUpTo,
    Clean,
    Concept,
    Distribution,
    LinearClassifier,
    Member,
    Noise,
    NoiseModel,
    Oracle,
    UniformUpTo,
    Unmodelled,
    World,
)
from oracles.arrays import Floats, Seed, probability, whole_number
from oracles.interface.code import as_code
from sqlearn.testing.evidence import Outcome, Run, repeat
from sqlearn.testing.inputs import distributions
from sqlearn.testing.interview import Interview
from sqlearn.testing.query_strategies import queries
from sqlearn.testing.search import DEFAULT_FALSE_ALARM, Broken, Case, OutOfScope, Summary, search
from sqlearn.testing.strategies import Scope, scoped_worlds
from sqlearn.testing.truth import Mean, Truth

_MOST_LIVES = 150
_SHRINK_LIVES = 150
_MOST_CLASSES = 20
_DEVIATIONS, _RARE_ROWS = 10, 100
"""An answer is within so many of its declared standard deviations, plus the width of so many
examples for events too rare to show in its variance. Laplace noise goes further once in 1e6."""


def check_oracle(
    make: Callable[[Distribution, Concept, np.random.Generator], Oracle],
    *,
    inputs: Scope[Distribution] | None = None,
    worlds: Scope[World] | None = None,
    visible: int | None = None,
    noise: NoiseModel | None = None,
    classes: int | None = None,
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
    uncorrupted. ``classes`` gives each world a linear target with that many, or with 1, no
    label. A correct oracle fails with probability at most ``false_alarm``.
    """
    __tracebackhide__ = True
    if isinstance(make, Oracle) or not callable(make):
        raise ValueError("Pass a function that builds an oracle: lambda inputs, target, rng: ...")
    if not isinstance(noise, NoiseModel | None):
        raise ValueError(f"noise={noise!r} must be a noise model, such as UniformFlips(0.2).")
    tolerance = probability(tolerance, "tolerance")
    visible = None if visible is None else whole_number(visible, "visible")
    drawn = scoped_worlds(inputs, worlds, default=distributions(rank="any"))
    if classes is not None:
        classes = whole_number(classes, "classes", most=_MOST_CLASSES)
        drawn = drawn.map(functools.partial(_with_classes, classes))

    def judge(case: Case, rng: np.random.Generator, level: float) -> Outcome:
        world = World(case["inputs"], case["target"])
        lives = (_built(make, world, rng) for _ in range(_MOST_LIVES))
        waiting = [first := next(lives)]
        if first.classes != world.classes:
            raise Broken(
                f"It declares {first.classes} classes, but the target has {world.classes}."
            )
        left_in = None if first.noise == Clean() else noise
        truth = Truth(world, left_in, level / 2, rng)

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


def _with_classes(classes: int, world: World) -> World:
    """Each class takes the points nearest to one of its own."""
    if classes == 1:
        return World(world.inputs)
    centres = world.inputs.sample(classes, rng=0).round(2)
    return World(world.inputs, LinearClassifier(centres, -np.square(centres).sum(axis=1) / 2))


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
    return answer.tolerance < _width(query) / 2


def _width(query: AnyQuery) -> float:
    return float(np.max(query.bounds[1] - query.bounds[0]))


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
    rates, hint = (0.0, 0.0), ""
    if isinstance(noise, UniformUpTo):
        gaps, [pulls] = _scaled(answers, means, [mean.pull[None] for mean in means])
        rates = (_kindest_rate(gaps, pulls, noise.bound),) * 2
        hint = f" That is at flip rate {rates[0]:.3g}; no rate in {noise} fits all answers."
    elif isinstance(noise, ClassFlipsUpTo):
        gaps, pulls = _scaled(answers, means, [mean.pulls for mean in means])
        a, b = rates = _kindest_pair(gaps, pulls, noise.bounds)
        hint = f" That is at flip rates {a:.3g} and {b:.3g}; no pair in {noise} fits all answers."
    elif isinstance(noise, Unmodelled):
        hint = " If this oracle corrupts its examples on purpose, say how with noise=."
    ratios = [float(_ratios(*pair, rates).max()) for pair in zip(answers, means, strict=True)]
    missed = [index for index, ratio in enumerate(ratios) if ratio > 1]
    if not missed:
        known_rate = not isinstance(noise, UniformUpTo | ClassFlipsUpTo)
        return Run(max(ratios), _understated(replies, means) if known_rate else "")
    # A single number is easier to read than a table.
    worst = min(missed, key=lambda index: (means[index].value.size, -ratios[index]))
    return Run(max(ratios), _miss(*replies[worst], means[worst], rates) + hint)


def _understated(replies: Sequence[tuple[AnyQuery, Answer]], means: Sequence[Mean]) -> str:
    """A member is passed over: one that was chosen to fit the rows strays further."""
    for (query, answer), mean in zip(replies, means, strict=True):
        room = _DEVIATIONS * np.sqrt(np.maximum(answer.variance, 0)) + mean.error
        room += _RARE_ROWS * _width(query) / answer.effective_size
        if not isinstance(query, Member) and (np.abs(answer.value - mean.value) > room).any():
            return (
                f"It answered {as_code(query)}\nwith {answer.value}, and the truth is "
                f"{mean.value}. That is too far for its declared variance, {answer.variance}."
            )
    return ""


def _miss(query: AnyQuery, answer: Answer, mean: Mean, rates: tuple[float, float]) -> str:
    values, truths = np.ravel(answer.value), mean.at(rates).ravel()
    entry = _ratios(answer, mean, rates).argmax()
    given, true = float(values[entry]), float(truths[entry])
    place = f" at {as_code(np.unravel_index(entry, mean.value.shape))}" if len(values) > 1 else ""
    digits = max(3 - math.floor(math.log10(abs(given - true))), 0)
    return (
        f"It answered {as_code(query)}\nwith {round(given, digits)}{place} and tolerance "
        f"{answer.tolerances.flat[entry]:.3g}, but the truth is {round(true, digits)} "
        f"(within {np.max(mean.error):.1g})."
    )


def _ratios(answer: Answer, mean: Mean, rates: tuple[float, float]) -> Floats:
    return np.ravel(np.abs(answer.value - mean.at(rates)) / (answer.tolerances + mean.error))


def _scaled(
    answers: Sequence[Answer], means: Sequence[Mean], pulls: Sequence[Floats]
) -> tuple[Floats, Floats]:
    """Every entry's error without flips, and its pull for each rate, over what is allowed."""
    pairs = list(zip(answers, means, strict=True))
    gaps = np.concatenate([np.ravel(a.value - m.value) for a, m in pairs])
    slack = np.concatenate([np.ravel(a.tolerances + m.error) for a, m in pairs])
    return gaps / slack, np.hstack([each.reshape(len(each), -1) for each in pulls]) / slack


def _kindest_pair(gaps: Floats, pulls: Floats, bounds: tuple[float, float]) -> tuple[float, float]:
    """The worst error is still convex in the first rate once the second is the kindest. Exact
    answers need more digits of the rates than a linear programme or Brent's method gives."""

    def given(first: float) -> tuple[float, float]:
        left = gaps - first * pulls[0]
        second = _kindest_rate(left, pulls[1], bounds[1])
        return float(np.abs(left - second * pulls[1]).max()), second

    low, high = 0.0, bounds[0]
    for _ in range(70):
        lower, upper = 0.6 * low + 0.4 * high, 0.4 * low + 0.6 * high
        low, high = (low, upper) if given(lower) < given(upper) else (lower, high)
    return low, given(low)[1]


def _kindest_rate(gaps: Floats, pulls: Floats, bound: float) -> float:
    """The worst entry's error is convex in the rate, so bisect on the sign of its slope."""
    low, high = 0.0, bound
    for _ in range(60):
        middle = (low + high) / 2
        left = gaps - middle * pulls
        worst = np.abs(left).argmax()
        low, high = (middle, high) if left[worst] * pulls[worst] > 0 else (low, middle)
    return low
