"""Is a claimed inequality true?"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from hypothesis import strategies as st

from oracles import Answer
from oracles.arrays import Seed, probability, whole_number
from sqlearn.testing.evidence import Outcome, Run, decide, repeat
from sqlearn.testing.means import USUAL_RUNS, Draw, MeanTest
from sqlearn.testing.search import DEFAULT_FALSE_ALARM, Broken, Case, Summary, search

RELATIVE_ROUNDING = 1e-9
ABSOLUTE_ROUNDING = 1e-14
"""Allowed only where a side is zero or the signs differ, so that tiny bounds are still tested."""
_PERSISTENCE = 50  # A suspicious case gets up to this many times the usual runs.
_SHRINK_RUNS = 15_000
_USUAL_RUNS = range(50, 2000)
_RETEST_FACTOR = 2.5  # With 2 / delta runs, a retest then tells delta from twice that.


def check_bound(
    claim: Callable[..., tuple[Any, Any]],
    /,
    *,
    delta: float | st.SearchStrategy[float] | None = None,
    expectation: tuple[float, float] | None = None,
    examples: int | None = None,
    runs: int | None = None,
    false_alarm: float = DEFAULT_FALSE_ALARM,
    rng: Seed = 0,
    **strategies: Any,
) -> Summary:
    """Search for a case in which ``smaller <= larger`` fails, and report the tightest one.

    ``claim`` returns ``(smaller, larger)``. It is called with a value from each of the
    ``strategies``, by name, and also with ``rng`` and ``delta`` if it takes them. A side may be
    an `Answer`, whose tolerance then counts in the claim's favour, as rounding always does.

    Without ``delta``, the claim must hold every time. With it, the claim is "with probability
    ``1 - delta``", and a case fails only on more violations than ``delta`` explains. A true claim
    fails with probability at most ``false_alarm``.

    By default it tries 500 ``examples``, or 100 of a claim that takes ``rng``. Each of those gets
    at least ``runs`` runs: by default ``2 / delta``, but from 50 to 2,000. The tightest eighth are
    then retested at length, and `Summary.detectable` is the miss rate that this would have caught.

    With ``expectation=(low, high)`` the claim is that the mean of ``smaller``, which always lies in
    that range, is at most ``larger``, which is not random. ``runs`` is then 200 by default. No test
    of a mean is valid without a finite ``low``. With an infinite ``high``, or one far above the
    bound, a rare large value can hide, so a pass states no `Summary.detectable`. For a lower bound,
    negate both sides.
    """
    __tracebackhide__ = True
    takes = inspect.signature(claim).parameters
    if isinstance(delta, st.SearchStrategy):
        strategies["delta"] = delta
    elif delta is not None:
        probability(delta, "delta")
    if delta is not None and expectation is not None:
        raise ValueError("A claim is on a probability or a mean; leave out delta or expectation.")
    means = None if expectation is None else _mean_test(expectation)
    if (delta is not None or means) and "rng" not in takes:
        raise ValueError("This claim is random; give it a parameter rng, and draw from it.")
    offered = {"rng"} if delta is None else {"rng", "delta"}
    names = (strategies.keys() - offered) | (offered & takes.keys())
    try:
        inspect.signature(claim).bind(**dict.fromkeys(names))
    except TypeError as error:
        raise ValueError(f"Give a strategy for each parameter of the claim: {error}.") from None
    is_random = "rng" in takes
    asked_runs = None if runs is None else whole_number(runs, "runs")

    def judge(case: Case, rng: np.random.Generator, level: float, again: bool = False) -> Outcome:
        values = {"delta": delta} | case | {"rng": rng}
        run = functools.partial(claim, **{name: values[name] for name in names})
        if means:
            test = means.decide if again else means.look
            return test(lambda: _draw(run()), level, asked_runs or USUAL_RUNS)
        allowed = 0.0 if values["delta"] is None else probability(values["delta"], "delta")
        least = (asked_runs or _usual_runs(allowed)) if is_random else 1
        if again:
            return decide(
                lambda: _compare(run()), allowed, level, math.ceil(least * _RETEST_FACTOR)
            )
        return repeat(lambda: _compare(run()), allowed, level, range(least, least * _PERSISTENCE))

    drawn = {
        n: s if isinstance(s, st.SearchStrategy) else st.just(s) for n, s in strategies.items()
    }
    summary = search(
        "The bound",
        st.tuples(*drawn.values()).map(lambda values: dict(zip(drawn, values, strict=True))),
        judge,
        examples=(100 if is_random else 500) if examples is None else examples,
        false_alarm=false_alarm,
        rng=rng,
        shrink_runs=_SHRINK_RUNS if is_random else 300,
        climb=True,
        retest=functools.partial(judge, again=True) if is_random else None,
    )
    return attrs.evolve(summary, of_mean=means is not None)


def _mean_test(expectation: Any) -> MeanTest:
    try:
        low, high = map(float, expectation)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high:
        raise ValueError(
            f"expectation={expectation!r} must be the range of the claim's first side, such as "
            "(0, 1) or (0, math.inf). Its lower end must be finite."
        )
    return MeanTest(low, high)


def _usual_runs(delta: float) -> int:
    """Enough to see the ``1 - delta`` quantile, by which cases are ranked."""
    wanted = min(2 / delta, _USUAL_RUNS.stop) if delta else 0
    return max(math.ceil(wanted), _USUAL_RUNS.start)


def _sides(sides: object) -> tuple[float, float, float]:
    """The smaller, the larger, and the sum of their tolerances."""
    if not (isinstance(sides, tuple | list) and len(sides) == 2):
        raise Broken(f"It returned {sides!r}; return the two sides, as (smaller, larger).")
    smaller, larger = (float(side.value if isinstance(side, Answer) else side) for side in sides)
    if math.isnan(smaller) or math.isnan(larger):
        raise Broken(f"It claims {smaller} <= {larger}, and NaN keeps to no bound.")
    return smaller, larger, sum(side.tolerance for side in sides if isinstance(side, Answer))


def _draw(sides: object) -> Draw:
    value, bound, slack = _sides(sides)
    if math.isinf(value):
        raise Broken(f"It gave {value}, which leaves it no mean.")
    size = max(abs(value), abs(bound) if math.isfinite(bound) else 0)
    return Draw(value, bound, slack + RELATIVE_ROUNDING * size + ABSOLUTE_ROUNDING * (bound == 0))


def _compare(sides: object) -> Run:
    smaller, larger, slack = _sides(sides)
    if math.isinf(smaller) or math.isinf(larger):
        violated = smaller > larger
        tightness = math.inf if violated else 0.0
    else:
        size = max(abs(smaller), abs(larger))
        rounding = RELATIVE_ROUNDING * size + ABSOLUTE_ROUNDING * (smaller >= 0 >= larger)
        violated = smaller - larger > slack + rounding
        # For a bound that holds between positive sides, this is their ratio. 0 <= 0 says nothing.
        tightness = 1 + (smaller - larger) / size if size > rounding else 0.0
    return Run(tightness, f"It claims {smaller:.10g} <= {larger:.10g}." if violated else "")
