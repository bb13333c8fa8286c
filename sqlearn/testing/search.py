"""The search that all checks share: draw cases, judge each, and shrink the first that fails."""

import contextlib
import functools
import math
import tempfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import attrs
import hypothesis
import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, configuration, errors
from hypothesis.strategies import SearchStrategy, just

from oracles.arrays import Seed, probability, whole_number
from oracles.interface.code import as_code
from sqlearn.testing.evidence import POWER, Outcome

Case: TypeAlias = dict[str, Any]
Judge: TypeAlias = Callable[[Case, np.random.Generator, float], Outcome]
"""Judges a case, and finds a problem where there is none with at most the given probability."""

DEFAULT_FALSE_ALARM = 1e-6
_SKIPS_EACH = 3
_EXPLORED = 0.6
_EXAMPLES_PER_RETEST = 8


class Broken(Exception):
    """A rule that must hold in every run did not."""


class OutOfScope(Exception):
    """The thing under test does not take this case."""


class _Enough(BaseException):
    """Ends the search at once, since Hypothesis catches only ordinary exceptions."""


@attrs.frozen(repr=False)
class Summary:
    """What a check that passed has looked at."""

    cases: int
    runs: int
    skipped: int
    false_alarm: float
    """A correct subject fails the check with at most this probability."""
    tightest: Case
    tightness: float
    """How near the tightest case came to failing; a run fails above 1."""
    retested: int = 0
    """How many of the tightest cases ran until a miss rate of `detectable` was ruled out."""
    detectable: float | None = None
    """In any of those, a miss rate this high would have been caught with probability 0.99."""
    of_mean: bool = False
    """If so, `detectable` is how far a mean exceeds its bound, as a share of that bound. Both are
    measured from the least possible value."""
    terms: dict[str, Any] = attrs.Factory(dict)
    """The options that `check_learner` used: ``goal``, ``known`` and ``oracle``."""
    remark: str = ""

    def __repr__(self) -> str:
        skipped = f", {self.skipped} skipped" if self.skipped else ""
        text = (
            f"No counterexample in {self.cases} cases ({self.runs} runs{skipped}). The tightest "
            f"came to {self.tightness:.3g} of its limit:\n{_listed(self.tightest)}"
        )
        text = f"{text}\n{self.remark}".rstrip()
        if self.detectable is None:
            return text
        where = "that case" if self.retested == 1 else f"any of the {self.retested} tightest cases"
        fault = f"a miss rate of {self.detectable:.3g} or more"
        if self.of_mean:
            fault = f"a mean {self.detectable:.1%} or more past the bound"
        return (
            f"{text}\nIn {where}, {fault} would have been caught with probability {POWER:g}. "
            "A lower one can pass."
        )


def search(
    subject: str,
    cases: SearchStrategy[Case],
    judge: Judge,
    *,
    examples: int,
    false_alarm: float,
    rng: Seed,
    shrink_runs: int,
    climb: bool = False,
    retest: Judge | None = None,
    remark: str = "",
) -> Summary:
    """Raise AssertionError with the simplest failing case that ``shrink_runs`` runs can find.

    Only the first ``examples`` cases can raise the alarm, so each takes that part of
    ``false_alarm``. With ``climb``, later cases are steered toward the tightest. ``retest`` judges
    the tightest cases again, on fresh randomness, and takes half of ``false_alarm``. A pass and a
    failure both print the ``remark``.
    """
    __tracebackhide__ = True
    examples = whole_number(examples, "examples")
    share = probability(false_alarm, "false_alarm") / (2 if retest else 1)
    state = _State(int(np.random.default_rng(rng).integers(2**63)), shrink_runs)

    def holds(case: Case) -> None:
        is_done = len(state.passed) >= examples or len(state.skipped) > _SKIPS_EACH * examples
        if is_done and not state.failure:
            raise _Enough
        outcome = state.judged(judge, share / examples, state.passed, case)
        # Climbing early would get stuck on the first case of equality.
        if climb and len(state.passed) > examples * _EXPLORED:
            hypothesis.target(min(outcome.tightness, 1e9))
        if outcome.problem:
            raise Broken

    _explore(holds, cases, state.seed, examples, [*[Phase.target] * climb, Phase.shrink])
    retested: list[tuple[Case, Outcome]] = []
    if retest:
        state.seed += 1
        chosen = state.tightest_cases()[: math.ceil(examples / _EXAMPLES_PER_RETEST)]
        for case in chosen:
            if not state.failure:
                again = functools.partial(state.judged, retest, share / len(chosen), retested)
                _explore(again, just(case), state.seed, 1, [])  # A claim may call `assume`.
    if state.failure:
        raise AssertionError(
            f"{subject} fails on\n{state.failure}\nThe chance that this is a false alarm is at "
            f"most {false_alarm:g}.\n{remark}".rstrip()
        ) from state.error
    if len(state.passed) < min(len(state.skipped), examples / 2) or not state.passed:
        raise AssertionError(
            f"{subject} could be checked on only {len(state.passed)} cases, which shows too "
            "little. " + min(state.skipped, key=len, default="The strategies gave no more.")
        )
    case, outcome = max(state.passed, key=lambda pair: pair[1].tightness)
    powers = [each.detectable for _, each in retested if each.detectable is not None]
    return Summary(
        cases=len(state.passed),
        runs=sum(each.runs for _, each in state.passed + retested),
        skipped=len(state.skipped),
        false_alarm=false_alarm,
        tightest=case,
        tightness=outcome.tightness,
        retested=len(retested),
        detectable=max(powers, default=None) if len(powers) == len(retested) else None,
        remark=remark,
    )


def _explore(
    visit: Callable[[Case], object],
    cases: SearchStrategy[Case],
    seed: int,
    examples: int,
    later_phases: list[Phase],
) -> None:
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        phases=[Phase.generate, *later_phases],
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @hypothesis.given(cases)
    def test(case: Case) -> None:
        visit(case)

    # A subject that is not seeded may pass on a replay; the failure that was seen still stands.
    with _no_files(), contextlib.suppress(Broken, _Enough, errors.Flaky, errors.Unsatisfiable):
        test()


@attrs.define
class _State:
    seed: int
    shrink_runs: int
    passed: list[tuple[Case, Outcome]] = attrs.Factory(list)
    skipped: list[str] = attrs.Factory(list)
    failure: str = ""
    error: Exception | None = None

    def tightest_cases(self) -> list[Case]:
        """The distinct cases that passed, the tightest first."""
        ranked = sorted(self.passed, key=lambda pair: -pair[1].tightness)
        return list({_listed(case): case for case, _ in ranked}.values())

    def judged(
        self, judge: Judge, level: float, passed: list[tuple[Case, Outcome]], case: Case
    ) -> Outcome:
        if self.shrink_runs <= 0:
            raise _Enough
        listed, error = _listed(case), None
        # Each case has a stream of its own, so that a replay gives the same verdict.
        rng = np.random.default_rng([self.seed, zlib.crc32(listed.encode())])
        try:
            outcome = judge(case, rng, level)
        except OutOfScope as reason:
            self.skipped.append(f"One that it skipped is\n{listed}\n{reason}")
            hypothesis.reject()
        except errors.HypothesisException:
            raise
        except Broken as rule:
            outcome = Outcome(math.inf, problem=str(rule))
        except Exception as raised:
            error = raised
            outcome = Outcome(math.inf, problem=f"It raised {type(error).__name__}: {error}")
        if self.failure:
            self.shrink_runs -= outcome.runs
        if outcome.problem:
            self.failure, self.error = f"{listed}\n{outcome.problem}", error
        else:
            passed.append((case, outcome))
        return outcome


def _listed(case: Case) -> str:
    return "\n".join(f"    {name} = {as_code(value)}" for name, value in case.items())


@contextlib.contextmanager
def _no_files() -> Iterator[None]:
    """Hypothesis keeps caches in the working folder, even without a database."""
    home: Any = configuration.storage_directory(intent_to_write=False)
    with tempfile.TemporaryDirectory() as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(getattr(home, "path", home))
