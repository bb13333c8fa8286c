"""The chance that stopping early gives a wrong verdict, summed exactly over every sequence."""

from collections import defaultdict
from fractions import Fraction

import pytest
from scipy.stats import binom

from sqlearn.experiments.robustness.findings import by_rate, finding
from sqlearn.experiments.robustness.stopping import StoppingRule


def endings(rule, success):
    """The chance of each (successes, trials) at which a sweep that follows the rule ends."""
    alive, ended = {(0, 0): Fraction(1)}, defaultdict(Fraction)
    while alive:
        later = defaultdict(Fraction)
        for (met, done), chance in alive.items():
            due = rule.due(met, done)
            if due == done:
                ended[met, done] += chance
            ways = {met: chance} if due > done else {}
            for _ in range(due - done):
                ways = {
                    k: ways.get(k, 0) * (1 - success) + ways.get(k - 1, 0) * success
                    for k in range(met, max(ways) + 2)
                }
            for count, share in ways.items():
                later[count, due] += share
        alive = later
    assert sum(ended.values()) == 1
    return ended


def verdict(rule, met, done):
    rows = [{"rate": 0.1, "met": i < met, "failure": ""} for i in range(done)]
    [point] = by_rate(rows, rule.delta, rule)
    return finding([point] * rule.rates, 0.05, rule.confidence, exact=True)


@pytest.mark.parametrize(
    ("trials", "delta", "confidence", "rates"),
    [(17, 0.2, 0.95, 1), (30, 0.2, 0.95, 6), (45, 0.1, 0.9, 2), (12, 0.4, 0.99, 3)],
)
def test_each_wrong_verdict_keeps_to_its_half_of_the_doubt(trials, delta, confidence, rates):
    rule, level = StoppingRule(trials, delta, confidence, rates), (1 - confidence) / 2
    wrong, stated = defaultdict(float), {}
    for (met, done), chance in endings(rule, 1 - Fraction(str(delta))).items():
        found = verdict(rule, met, done)
        wrong[found["verdict"]] += float(chance)
        stated[found["verdict"]] = found["confidence"]
    for name, tests in ("tolerant", 1), ("not tolerant", rates):
        assert 0 < tests * wrong[name] <= 1 - stated[name] + 1e-12 <= level + 1e-12


def test_looking_after_every_trial_at_the_full_level_would_be_caught():
    class Greedy(StoppingRule):
        def due(self, met, done):
            return done if binom.sf(done - met - 1, done, 0.2) <= 0.025 else min(done + 1, 30)

    ended = endings(Greedy(30, 0.2, 0.95, 1), Fraction(4, 5))
    assert sum(chance for (_, done), chance in ended.items() if done < 30) > 0.025


@pytest.mark.parametrize("trials", [17, 20, 30, 60, 150])
def test_it_decides_whatever_the_test_of_all_trials_would(trials):
    rule = StoppingRule(trials, 0.2, 0.95, 2)
    for met in range(trials + 1):
        assert rule.passing.is_crossed(met, trials) == (binom.sf(met - 1, trials, 0.8) <= 0.025)
        assert rule.failing.is_crossed(met, trials) == (binom.sf(met - 1, trials, 0.2) <= 0.0125)
    assert max(rule.passing.size, 2 * rule.failing.size) <= 0.025
    assert rule.due(0, 6) == 6
    assert rule.passing.next_chance(0, 0) <= max(trials * 2 // 3, 17)
