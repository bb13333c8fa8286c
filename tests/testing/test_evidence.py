"""The sequential tests' error rates, summed exactly over every sequence of runs."""

import pytest

from sqlearn.testing.evidence import POWER, Run, decide, detectable_rate, repeat


class Unfinished(Exception):
    pass


def verdict(test, misses):
    """True for an alarm, False for a pass, and None if the test wants more runs than these."""
    runs = iter(misses)

    def run():
        if (miss := next(runs, None)) is None:
            raise Unfinished
        return Run(0, "miss" * miss)

    try:
        return bool(test(run).problem)
    except Unfinished:
        return None


def chances(test, rates, depth):
    """For each miss rate, the chances of an alarm and of a pass within ``depth`` runs.

    A test stops by the counts alone, so one sequence stands for all that are open with its counts.
    """
    ended = {rate: {True: 0.0, False: 0.0} for rate in rates}
    waiting = {0: ((), 1)}  # By misses: a sequence, and how many it stands for.
    for runs in range(1, depth + 1):
        grown = {}
        for misses, (sequence, ways) in waiting.items():
            for miss in (0, 1):
                others = grown.get(misses + miss, (None, 0))[1]
                grown[misses + miss] = (*sequence, miss), ways + others
        waiting = {}
        for misses, (sequence, ways) in grown.items():
            if (alarm := verdict(test, sequence)) is None:
                waiting[misses] = sequence, ways
                continue
            for rate in rates:
                ended[rate][alarm] += ways * rate**misses * (1 - rate) ** (runs - misses)
    return [(each[True], each[False]) for each in ended.values()]


@pytest.mark.parametrize(("delta", "clean_runs"), [(0.1, 10), (0.3, 5)])
def test_a_retest_keeps_its_level_and_its_power(delta, clean_runs):
    rates = [delta, detectable_rate(delta, clean_runs)]
    true, false = chances(lambda run: decide(run, delta, 0.01, clean_runs), rates, 100)
    # Sequences that are still open count against the test. Neither bound is wasteful.
    assert 0.001 < 1 - true[1] <= 0.01
    assert (1 - POWER) / 2 < 1 - false[0] <= 1 - POWER


def test_a_first_look_keeps_its_level():
    [(alarm, cleared)] = chances(lambda run: repeat(run, 0.1, 0.01, range(30, 60)), [0.1], 60)
    assert alarm + cleared == pytest.approx(1)
    assert 0.001 < alarm <= 0.01


@pytest.mark.parametrize(("delta", "clean_runs"), [(0, 125), (0.06, 34), (0.001, 5000)])
def test_a_subject_that_never_misses_takes_the_stated_runs(delta, clean_runs):
    outcome = decide(lambda: Run(0), delta, 1e-6, clean_runs)
    assert outcome.runs == clean_runs
    assert ((1 - outcome.detectable) / (1 - delta)) ** clean_runs == pytest.approx(1 - POWER)


def test_one_miss_refutes_a_claim_that_allows_none():
    assert verdict(lambda run: decide(run, 0, 1e-6, 50), [0, 0, 1])
    assert verdict(lambda run: repeat(run, 0, 1e-6, range(50, 99)), [0, 0, 1])
