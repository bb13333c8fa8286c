import itertools
import math
import subprocess
import sys

import pytest
from hypothesis import assume
from hypothesis import strategies as st

from oracles import (
    Answer,
    AttributeNoise,
    BooleanCube,
    BoundaryFlips,
    Box,
    ClassFlips,
    Clean,
    ExactOracle,
    Gaussian,
    Halfspace,
    NoisyOracle,
    Query,
    SampleOracle,
    TableOracle,
    World,
)
from sqlearn import Fit
from sqlearn.testing import check_bound, check_learner, check_oracle, distributions
from sqlearn.testing.evidence import Outcome
from sqlearn.testing.search import search
from tests.testing import subjects
from tests.testing.subjects import FAULTY_ORACLES, OwnOracle, simulated

SYMPTOMS = {
    "hidden coordinates answered": "hidden coordinates",
    "hidden columns shown": "focus columns only",
    "rows reused": "rows being reused",
    "a family's rows reused for free": "without paying for the family",
    "inputs that also answer": "points of oracle.inputs",
    "an understated variance": "declared variance",
    "everything refused": "Not today",
}
INTERVAL = Box([0], [1])


def failure(check, *arguments, **options):
    with pytest.raises(AssertionError) as raised:
        check(*arguments, **options)
    return str(raised.value)


@pytest.mark.parametrize("fault", FAULTY_ORACLES)
def test_planted_fault_is_caught(fault):
    message = failure(check_oracle, FAULTY_ORACLES[fault], examples=5 if "refused" in fault else 60)
    assert SYMPTOMS.get(fault, "but the truth is") in message


def test_users_own_oracle_passes_with_its_noise_undone():
    check_oracle(simulated(OwnOracle, rate=0.2, assumed=0.2), examples=8, tolerance=0.1)


def test_oracle_may_miss_as_often_as_its_own_delta():
    def unlucky(delta):
        def make(inputs, target, rng):
            oracle = ExactOracle(inputs, target, delta=delta)
            return subjects.Disguised(oracle, subjects.biased) if rng.random() < 0.3 else oracle

        return make

    scope = {"inputs": BooleanCube(1), "examples": 12}
    check_oracle(unlucky(0.3), **scope)
    assert "probability 0.01 at most" in failure(check_oracle, unlucky(0.01), **scope)


def test_visibility_can_be_part_of_the_claim():
    assert "hidden coordinates" in failure(check_oracle, simulated(SampleOracle), visible=1)


def test_unmodelled_noise_must_be_described():
    make = simulated(NoisyOracle, rate=0.3, corrected=False)
    assert "say how with noise=" in failure(check_oracle, make)


def test_a_wrong_side_of_the_boundary_is_caught():
    def make(inputs, target, rng):
        return ExactOracle(inputs, Halfspace(target.weights, target.threshold - 1e-9))

    assert "but the truth is" in failure(check_oracle, make, inputs=distributions(BooleanCube))


def test_a_crash_is_shrunk_and_keeps_its_traceback():
    crashes = []

    def make(inputs, target, rng):
        if inputs.dimension < 2:
            return ExactOracle(inputs, target)
        crashes.append(inputs.dimension)
        return 1 / 0

    with pytest.raises(AssertionError, match="It raised ZeroDivisionError") as raised:
        check_oracle(make, inputs=distributions(BooleanCube))
    assert crashes[-1] == 2
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


def test_an_unseeded_subject_still_gives_the_example():
    calls = iter(range(10**6))
    assert "1 <= 0" in failure(check_bound, lambda n: (next(calls) == 3, 0), n=st.integers())


class Quantile:
    """Learns a threshold on the unit interval from the share of negatives, as if it were clean."""

    def __init__(self, slack=0.05, guaranteed=False):
        self.slack, self.guaranteed = slack, guaranteed

    def learn(self, oracle):
        [answer] = oracle.ask([Query(lambda x, y: y, (0,), self.slack)])
        return Fit(Halfspace([1], 1 - answer.value), guaranteed=self.guaranteed)


THRESHOLDS = {
    "worlds": [World(INTERVAL, Halfspace([1], t)) for t in (0.5, 0.1)],
    "examples": 14,
    "runs": 3,
}


def test_constant_learner_fails_in_one_dimension():
    message = failure(check_learner, subjects.ConstantLearner(), 0.1)
    assert "Gaussian(mean=[0], cov=[[1]])" in message


def test_a_learner_that_misses_now_and_then_is_held_to_its_delta():
    world = World(INTERVAL, Halfspace([1], 0.5))

    def unreliable(chance):
        class Unreliable:
            def __init__(self, rng):
                self.rng = rng

            def learn(self, oracle):
                return Fit(Halfspace([1], 0.9 if self.rng.random() < chance else 0.5))

        return Unreliable

    claim = {"epsilon": 0.1, "worlds": world, "noise": None}
    summary = check_learner(unreliable(0), **claim)
    assert (summary.cases, summary.runs, summary.retested) == (1, 1 + 34, 1)
    assert "a miss rate of 0.179 or more" in repr(summary)
    assert check_learner(unreliable(0), delta=0.01, **claim).runs == 1 + 100
    check_learner(unreliable(0.05), **claim)
    # With 200 runs to clear it, one miss in five escapes with probability below 1e-9.
    assert "probability 0.06 at most" in failure(check_learner, unreliable(0.2), runs=200, **claim)


def test_a_learner_that_returns_no_fit_is_told_so():
    class Bare:
        def learn(self, oracle):
            return Halfspace([1], 0.5)

    assert "must return sqlearn.Fit" in failure(check_learner, Bare(), 0.1, **THRESHOLDS)


def test_noise_is_part_of_the_claim():
    assert "bound = 0.4" in failure(check_learner, Quantile, 0.1, **THRESHOLDS)
    check_learner(Quantile, 0.1, noise=Clean(), **THRESHOLDS)
    check_learner(Quantile, 0.1, noise=None, **THRESHOLDS)
    assert "BoundaryFlips" in failure(
        check_learner, Quantile, 0.06, noise=BoundaryFlips(0.4), **THRESHOLDS
    )


def test_class_flips_are_undone_only_if_they_are_known_and_it_says_which():
    claim = {"epsilon": 0.1, "noise": ClassFlips(0, 0.3), **THRESHOLDS}
    assert "known=False" in failure(check_learner, Quantile, **claim)
    summary = check_learner(Quantile, known=True, **claim)
    assert "goal='target' and known=True" in repr(summary)
    assert summary.terms == {"goal": "target", "known": True, "oracle": NoisyOracle}


def test_the_goal_decides_what_epsilon_limits():
    # It is wrong on 0.15 of the inputs, where labels are wrong 0.3 of the time anyway.
    claim = {"epsilon": 0.1, "noise": ClassFlips(0, 0.3), "oracle": ExactOracle, **THRESHOLDS}
    claim["worlds"] = World(INTERVAL, Halfspace([1], 0.5))
    assert "error is 0.15" in failure(check_learner, Quantile, **claim)
    assert check_learner(Quantile, goal="opt", **claim).tightness == pytest.approx(0.6, abs=0.02)
    assert check_learner(Quantile, goal="rate", **claim).tightness < 0
    with pytest.raises(ValueError, match="none can confirm"):
        check_learner(Quantile, goal="opt", **claim | {"noise": AttributeNoise(0.1)})


def test_the_learner_runs_on_the_backend_that_is_given():
    assert "no noise" in repr(
        check_learner(Quantile, 0.1, oracle=simulated(OwnOracle), **THRESHOLDS)
    )
    failure(check_learner, Quantile, 0.1, oracle=simulated(OwnOracle, rate=0.3), **THRESHOLDS)
    assert "rate = 0.4" in failure(check_learner, Quantile, 0.1, oracle=ExactOracle, **THRESHOLDS)
    check_learner(Quantile, 0.1, oracle=TableOracle, samples=5000, noise=None, **THRESHOLDS)


def test_cover_learner_fails_once_it_ignores_noise():
    world = World(Gaussian.correlated(2, 0.7), Halfspace([1, 0], 1))
    assert "bound = 0.4" in failure(check_learner, subjects.IgnoresNoise(), 0.1, worlds=world)


def test_a_guarantee_is_held_against_the_adversary():
    # Examples land well inside the tolerance, but the adversary uses all of it.
    claim = {"epsilon": 0.1, "noise": None, **THRESHOLDS}
    check_learner(Quantile(0.12), **claim)
    check_learner(Quantile(0.09), adversarial=True, **claim)
    check_learner(Quantile(0.12, guaranteed=True), adversarial=False, **claim)
    assert "Adversarial" in failure(check_learner, Quantile(0.12, guaranteed=True), **claim)
    assert "Adversarial" in failure(check_learner, Quantile(0.12), adversarial=True, **claim)


def test_visibility_and_budget_are_part_of_the_claim():
    class Whole:
        def learn(self, oracle):
            oracle.ask([Query(lambda x, y: y, tolerance=0.1)])
            return Fit(Halfspace([1, 0], 0))

    world = World(Gaussian.correlated(2), Halfspace([1, 0], 0))
    check_learner(Whole(), 0.1, worlds=world, runs=1)
    assert "No source" in failure(check_learner, Whole(), 0.1, worlds=world, visible=1)
    assert "out of reach" in failure(check_learner, Whole(), 0.1, worlds=world, samples=10)


def test_printed_observation_7_falls_and_the_corrected_one_is_tight():
    message = failure(check_bound, subjects.printed_observation_7, inputs=distributions())
    assert "It claims" in message
    summary = check_bound(subjects.corrected_observation_7, inputs=distributions(), examples=200)
    assert summary.tightness == pytest.approx(1)


def test_bound_with_a_probability():
    def hoeffding(scale):
        def claim(size, delta, rng):
            margin = scale * math.sqrt(math.log(2 / delta) / (2 * size))
            return abs(rng.binomial(size, 0.5) / size - 0.5), margin

        return claim

    scope = {"size": st.integers(1, 90), "delta": st.sampled_from([0.1, 0.3]), "examples": 30}
    check_bound(hoeffding(1), **scope)
    assert "went wrong in" in failure(check_bound, hoeffding(0.5), **scope)


def test_the_tightness_of_a_random_claim_is_its_quantile_at_delta():
    sides = itertools.cycle(range(1, 101))
    summary = check_bound(lambda rng: (next(sides), 100), delta=0.1, runs=100)
    assert summary.tightness == pytest.approx(0.91)


def test_a_rare_violation_is_held_to_a_small_delta():
    def violated(chance):
        return lambda rng: (rng.random(), 1 - chance)

    summary = check_bound(violated(0.001), delta=0.001)
    assert summary.detectable == pytest.approx(0.002, rel=0.05)
    assert "went wrong in" in failure(check_bound, violated(0.008), delta=0.001)
    # Where delta is out of reach, the pass says how little it shows.
    assert check_bound(violated(0), delta=1e-12).detectable == pytest.approx(0.00092, rel=0.01)


def test_false_alarm_is_shared_among_all_the_tests_of_a_search():
    levels = []

    def judge(case, rng, level):
        levels.append((level, rng.random()))
        return Outcome(case["n"])

    cases = st.fixed_dictionaries({"n": st.integers(0, 10**6)})
    options = {"examples": 16, "false_alarm": 0.01, "rng": 0, "shrink_runs": 1}
    summary = search("It", cases, judge, retest=judge, **options)
    assert (summary.cases, summary.retested) == (16, 2)
    assert sum(level for level, _ in levels) == pytest.approx(0.01)
    first, again = ({draw for _, draw in part} for part in (levels[:16], levels[16:]))
    assert not first & again, "a retest must not replay the runs that chose it"


def test_bound_allows_for_rounding_tolerance_and_assumptions():
    check_bound(lambda: (0.1 + 0.2, 0.3))
    check_bound(lambda: (Answer(0.52, 0.03), 0.5))
    check_bound(lambda n: (assume(n > 1) and n, n * n - 2), n=st.integers(0, 20))
    assert "0.52 <= 0.5" in failure(check_bound, lambda: (Answer(0.52, 0.01), 0.5))
    assert "1e-30" in failure(check_bound, lambda: (2e-30, 1e-30))
    assert "NaN" in failure(check_bound, lambda: (math.nan, 1))
    assert "two sides" in failure(check_bound, lambda: True)
    assert "only 0 cases" in failure(check_bound, lambda n: assume(False), n=st.booleans())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: check_oracle(ExactOracle(INTERVAL, Halfspace([1]))), "Pass a function"),
        (lambda: check_oracle(print, noise=0.2), "noise model"),
        (lambda: check_oracle(print, inputs=[[0, 1]]), "Distribution"),
        (lambda: check_learner(object(), 0.1), "not a learner"),
        (lambda: check_learner(Quantile, 1.5), "epsilon=1.5"),
        (lambda: check_learner(Quantile, 0.1, inputs=INTERVAL, **THRESHOLDS), "not both"),
        (lambda: check_learner(Quantile, 0.1, goal="best"), "goal='best'"),
        (lambda: check_learner(Quantile, 0.1, noise=Clean(), known=False), "known rates"),
        (lambda: check_learner(Quantile, 0.1, oracle=simulated(OwnOracle), noise=0.2), "`model`"),
        (lambda: check_learner(Quantile, 0.1, oracle=ExactOracle, samples=9), "no budget"),
        (lambda: check_learner(Quantile, 0.1, oracle=TableOracle, known=True), "`corrected`"),
        (lambda: check_bound(lambda: (0, 1), delta=0.1), "parameter rng"),
        (lambda: check_bound(lambda n: (0, 1), m=st.booleans()), "'m'|'n'"),
        (lambda: check_bound(lambda: (0, 1), false_alarm=0), "false_alarm=0"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_outside_pytest_a_check_repeats_itself_and_leaves_no_files(tmp_path):
    script = """
from oracles import SampleOracle
from sqlearn.testing import check_oracle, distributions
make = lambda inputs, target, rng: SampleOracle(inputs, target, rng=rng)
print(repr(check_oracle(make, examples=8)))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout == f"{check_oracle(simulated(SampleOracle), examples=8)!r}\n"
    assert not list(tmp_path.iterdir())
