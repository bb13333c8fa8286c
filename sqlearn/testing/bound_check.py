"""Is a claimed inequality true?"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies as st

from oracles import Answer
from oracles.arrays import Seed, probability, whole_number
from sqlearn.testing.evidence import Outcome, Run, repeat
from sqlearn.testing.search import DEFAULT_FALSE_ALARM, Broken, Case, Summary, search

RELATIVE_ROUNDING = 1e-9
ABSOLUTE_ROUNDING = 1e-14
"""Allowed only where a side is zero or the signs differ, so that tiny bounds are still tested."""
_PERSISTENCE = 50  # A suspicious case gets up to this many times the usual runs.
_SHRINK_CASES = 300


def check_bound(
    claim: Callable[..., tuple[Any, Any]],
    /,
    *,
    delta: float | st.SearchStrategy[float] | None = None,
    examples: int | None = None,
    runs: int = 50,
    false_alarm: float = DEFAULT_FALSE_ALARM,
    rng: Seed = 0,
    **strategies: Any,
) -> Summary:
    """Search for a case in which ``smaller <= larger`` fails, and report the tightest one.

    ``claim`` returns ``(smaller, larger)``. It is called with a value from each of the
    ``strategies``, by name, and also with ``rng`` and ``delta`` if it takes them. A side may be
    an `Answer`, whose tolerance then counts in the claim's favour, as rounding always does.

    Without ``delta``, the claim must hold every time. With it, the claim is "with probability
    ``1 - delta``": each case runs at least ``runs`` times, and fails only on more violations
    than ``delta`` explains. A true claim fails with probability at most ``false_alarm``.
    By default it tries 500 ``examples``, or 100 of a claim that takes ``rng``.
    """
    __tracebackhide__ = True
    takes = inspect.signature(claim).parameters
    if isinstance(delta, st.SearchStrategy):
        strategies["delta"] = delta
    elif delta is not None:
        probability(delta, "delta")
    if delta is not None and "rng" not in takes:
        raise ValueError("A claim with delta is random; give it a parameter rng, and draw from it.")
    offered = {"rng"} if delta is None else {"rng", "delta"}
    names = (strategies.keys() - offered) | (offered & takes.keys())
    try:
        inspect.signature(claim).bind(**dict.fromkeys(names))
    except TypeError as error:
        raise ValueError(f"Give a strategy for each parameter of the claim: {error}.") from None
    least = whole_number(runs, "runs") if "rng" in takes else 1

    def judge(case: Case, rng: np.random.Generator, level: float) -> Outcome:
        chance = case.get("delta", delta)
        values = case | {"rng": rng, "delta": chance}
        given = {name: values[name] for name in names}
        allowed = 0.0 if chance is None else probability(chance, "delta")
        counts = range(least, least * _PERSISTENCE)
        return repeat(lambda: _compare(claim(**given)), allowed, level, counts)

    drawn = {
        n: s if isinstance(s, st.SearchStrategy) else st.just(s) for n, s in strategies.items()
    }
    return search(
        "The bound",
        st.tuples(*drawn.values()).map(lambda values: dict(zip(drawn, values, strict=True))),
        judge,
        examples=(500 if least == 1 else 100) if examples is None else examples,
        false_alarm=false_alarm,
        rng=rng,
        shrink_runs=_SHRINK_CASES * least,
        climb=True,
    )


def _compare(sides: object) -> Run:
    if not (isinstance(sides, tuple | list) and len(sides) == 2):
        raise Broken(f"It returned {sides!r}; return the two sides, as (smaller, larger).")
    smaller, larger = (float(side.value if isinstance(side, Answer) else side) for side in sides)
    if math.isnan(smaller) or math.isnan(larger):
        raise Broken(f"It claims {smaller} <= {larger}, and NaN keeps to no bound.")
    if math.isinf(smaller) or math.isinf(larger):
        violated = smaller > larger
        tightness = math.inf if violated else 0.0
    else:
        size = max(abs(smaller), abs(larger))
        slack = sum(side.tolerance for side in sides if isinstance(side, Answer))
        rounding = RELATIVE_ROUNDING * size + ABSOLUTE_ROUNDING * (smaller >= 0 >= larger)
        violated = smaller - larger > slack + rounding
        # For a bound that holds between positive sides, this is their ratio. 0 <= 0 says nothing.
        tightness = 1 + (smaller - larger) / size if size > rounding else 0.0
    return Run(tightness, f"It claims {smaller:.10g} <= {larger:.10g}." if violated else "")
