import math
import re

import attrs
import numpy as np
import pytest

from oracles import Box, CellQuery, Halfspace, SampleOracle, World
from sqlearn import Fit
from sqlearn.experiments import run_scenario
from sqlearn.experiments.complexity import sample_complexity
from sqlearn.experiments.need import samples_needed
from sqlearn.experiments.planning import plan
from sqlearn.experiments.scaling import against_formula, exponents
from sqlearn.learners.pairwise import PairwiseLearner
from sqlearn.theory import parallel_segments
from tests.margins import log_margin, most_failures

THRESHOLD = World(Box([0], [1]), Halfspace([1], 0.5))


def fails_with(chance):
    return lambda samples, rng: rng.random() >= chance(samples)


@pytest.mark.parametrize("need", [30, 10**6, 10**13])
def test_search_finds_a_known_need(need):
    found = samples_needed(fails_with(lambda n: 0.5 * 0.2 ** (n / need)), runs=400, rng=0)
    assert abs(math.log(found.samples / need)) < log_margin(found.low, found.high)
    assert found.low < found.samples < found.high < 4 * found.low


@pytest.mark.parametrize("delta", [0.02, 0.25, 0.4])
def test_search_finds_a_step_and_climbs_gently(delta):
    tried = []
    found = samples_needed(lambda n, rng: tried.append(n) or n >= 12_345, delta=delta, rng=0)
    assert found.samples == pytest.approx(12_345, rel=0.15)
    assert max(tried) < 100 * 12_345


@pytest.mark.parametrize(
    "chance",
    [lambda n: 1, lambda n: 0.5, lambda n: 0.3 + 0.7 * math.exp(-n / 100), lambda n: n < 1e7],
)
def test_need_out_of_reach_is_reported(chance):
    found = samples_needed(fails_with(chance), most=10**6, rng=0)
    assert not found.reached
    assert found.high == math.inf


@pytest.mark.parametrize("options", [{"delta": 0.5}, {"delta": 0.001}, {"runs": 0}, {"most": 1e30}])
def test_search_refuses_what_it_cannot_measure(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        samples_needed(lambda n, rng: True, **options)


def measured(need, **point):
    interval = {"need_low": need / 1.5, "need_high": need * 1.5}
    return point | {"need": need, "reached": math.isfinite(need)} | interval


def test_exponents_of_two_parameters_leave_out_unreached_points():
    rows = [measured(50 * d / e**2, d=d, e=e) for d in (2, 4, 8) for e in (0.1, 0.01)]
    rows.append(measured(math.inf, d=16, e=0.01))
    by_d, by_e = exponents(rows, [], ["d", "e"])
    assert (by_d["exponent"], by_e["exponent"]) == pytest.approx((1, -2))
    assert by_d["low"] < 1 < by_d["high"] < 1.5
    assert (by_d["points"], by_d["out_of_reach"]) == (6, 1)
    assert by_d["steepening"] == pytest.approx(0, abs=1e-9)


def test_exponential_growth_steepens():
    [row] = exponents([measured(10 * 2.0**k, k=k) for k in (2, 4, 8, 16)], [], ["k"])
    assert (row["first"], row["last"], row["steepening"]) == pytest.approx((2, 8, 2))


def test_intervals_cover_the_exponent():
    rng, error = np.random.default_rng(0), math.log(1.5) / 1.96

    def misses(power):
        rows = [measured(1e3 * k**power * rng.lognormal(0, error), k=k) for k in (1, 3, 10, 30)]
        [row] = exponents(rows, [], ["k"])
        return not row["low"] <= 1 <= row["high"]

    allowed = most_failures(400, 0.05)
    assert sum(misses(1) for _ in range(400)) <= allowed < sum(misses(1.3) for _ in range(400))


@pytest.mark.parametrize(("power", "agrees"), [(2, True), (1.5, False)])
def test_formula_is_compared_up_to_a_constant(power, agrees):
    [row] = against_formula([measured(7e3 * k**2, formula=k**power) for k in (1, 10, 100)], [])
    assert row["agrees"] is agrees
    assert row["exponent"] == pytest.approx(2 / power)


class Quantile:
    def learn(self, oracle):
        [cells] = oracle.ask([CellQuery((0,), [[]])])
        return Fit(Halfspace([1], cells.value[0, 0]))


def test_threshold_needs_what_the_normal_approximation_says():
    found = sample_complexity(
        Quantile(),
        THRESHOLD,
        {"epsilon": [0.03, 0.003]},
        rate=0.25,
        runs=300,
        formula=lambda epsilon, rate: (1.645 * 0.5 / (1 - 2 * rate) / epsilon) ** 2,
    )
    error = math.hypot(*(log_margin(row["need_low"], row["need_high"]) for row in found.needs))
    assert abs(found.exponent("epsilon")["exponent"] + 2) < error / math.log(10) < 1
    assert abs(math.log(found.formula[0]["constant"])) < error / 2
    assert (found.needs[0]["queries"], found.needs[0]["rounds"]) == (1, 1)
    assert "smallest_tolerance" in repr(found)


def test_rivals_set_epsilon_and_a_guess_never_suffices():
    class First:
        def __init__(self, candidates):
            self.learn = lambda oracle: Fit(candidates[0])

    grid = {"xi": [0.1]}
    [found] = sample_complexity(PairwiseLearner, parallel_segments, grid, runs=300).needs
    # Half of the runs with no telling fragment fail: (8 / 9) ** 13.7 / 2 = 0.1.
    error = log_margin(found["need_low"], found["need_high"])
    assert abs(math.log(found["need"] / 13.7)) < error < math.log(13.7)
    [guess] = sample_complexity(First, parallel_segments, grid, runs=30).needs
    assert not guess["reached"]


def test_a_learners_refusal_is_a_failure_unless_it_is_for_good():
    @attrs.frozen
    class Picky:
        least: float

        def learn(self, oracle):
            if oracle.remaining < self.least:
                raise ValueError("Too few.")
            return Fit(THRESHOLD.target)

    [row] = sample_complexity(Picky, THRESHOLD, {"least": [500]}, epsilon=0.1).needs
    assert row["need"] == pytest.approx(500, rel=0.05)
    with pytest.raises(ValueError, match="Too few"):
        sample_complexity(Picky(math.inf), THRESHOLD, {}, epsilon=0.1)


@pytest.mark.parametrize(
    ("grid", "options", "cause"),
    [
        ({"epsilom": [0.1]}, {}, "Did you mean 'epsilon'"),
        ({"epsilon": 0.1}, {}, "list of values"),
        ({"rate": [0.1]}, {}, "Give epsilon"),
        ({"epsilon": [0.1]}, {"oracle": SampleOracle, "rate": 0.2}, "'rate' is no parameter"),
        ({"epsilon": [0.1]}, {"formula": lambda: -1}, "positive"),
    ],
)
def test_bad_requests_are_named(grid, options, cause):
    with pytest.raises(ValueError, match=cause):
        sample_complexity(Quantile(), THRESHOLD, grid, **options)


def test_scenario_may_not_fix_the_budget(tmp_path):
    (tmp_path / "s.toml").write_text(
        'kind = "complexity"\nworld = { type = "parallel_segments", xi = 0.1 }\n'
        'oracles.a = { type = "SampleOracle", samples = 5 }\nlearners.b.type = "PairwiseLearner"'
    )
    with pytest.raises(ValueError, match="leave out 'samples'"):
        run_scenario(tmp_path / "s.toml")


def test_plan_puts_the_simulated_need_near_cramer_rao_and_far_below_the_proof():
    found = plan("swap-oracles", epsilon=0.05, noise=0.2, runs=40)
    estimate, need = found.cramer_rao.fragments, found.simulated.fragments
    ends = re.search(r"interval (\S+) to (\S+)\)", found.simulated.meaning.replace(",", ""))
    factor = math.exp(log_margin(*map(float, ends.groups())))
    # The estimate is for the mean error. The 90% quantile of the length of a normal vector is from
    # 1 to 2.07 times its mean, and the need goes as the square.
    assert estimate / factor < need < 2.07**2 * factor * estimate < found.proven.fragments


def test_plan_says_where_a_method_does_not_apply(cli):
    status, out, _ = cli("plan", "boolean-thresholds", "--runs", 20)
    assert status == 0
    assert "kappa is infinite" in out
    assert "continuous inputs" in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["swap-oracles", "--noise", "0.5"], "noise=0.5"),
        (["swap-oracles", "--epsilon", "0"], "epsilon=0"),
        (["swap-oracles", "--noise", "0.3", "--bound", "0.2"], "raise the bound"),
        (["swap-oracles", "--learner", "covre"], "Did you mean 'cover'"),
        (["swap-oracles", "--delta", "0.001"], "at least 2,000 runs"),
        (["excess-loss"], "no [world]"),
    ],
)
def test_plan_refuses_bad_input(cli, arguments, cause):
    status, _, err = cli("plan", *arguments)
    assert status == 2
    assert cause in err


def test_a_crash_is_a_counted_miss_and_a_broken_learner_is_not_tried_for_long():
    budgets = []

    @attrs.frozen
    class Fragile:
        least: float

        def learn(self, oracle):
            budgets.append(oracle.remaining)
            return Fit(THRESHOLD.target) if oracle.remaining >= self.least else 1 / 0

    with pytest.raises(ZeroDivisionError):
        sample_complexity(Fragile(math.inf), THRESHOLD, {}, epsilon=0.1)
    assert max(budgets) < 10**6
    budgets.clear()
    [row] = sample_complexity(Fragile(500), THRESHOLD, {}, epsilon=0.1).needs
    assert row["need"] == pytest.approx(500, rel=0.05)
    assert row["crashes"] == sum(budget < 500 for budget in budgets)
