"""The testing kit: how soon it catches planted faults, how surely, and its false alarms."""

import functools
import itertools
import math

from hypothesis import strategies as st

from benchmarks.harness import main, report, timed
from sqlearn.experiments.planning import plan
from sqlearn.testing import check_bound, check_learner, check_oracle, distributions
from tests.testing import subjects

SEEDS = 200
POWER_SEEDS = 10


def oracle_checks(makers):
    return {name: functools.partial(check_oracle, make) for name, make in makers.items()}


def learner_checks(learners):
    return {
        name: functools.partial(check_learner, learner, subjects.EPSILON)
        for name, learner in learners.items()
    }


def bound_check(claim):
    return functools.partial(check_bound, claim, inputs=distributions())


def hoeffding(exponent):
    """True with an exponent of 2."""

    def claim(n, p, delta, rng):
        return abs(rng.binomial(n, p) / n - p), math.sqrt(math.log(2 / delta) / (exponent * n))

    scope = {"n": st.integers(1, 2000), "p": st.floats(0, 1), "delta": st.floats(1e-3, 0.05)}
    return functools.partial(check_bound, claim, **scope)


def faulty():
    bounds = {
        "printed Observation 7": bound_check(subjects.printed_observation_7),
        "Hoeffding with twice the exponent": hoeffding(4),
    }
    learners = learner_checks(subjects.FAULTY_LEARNERS)
    return oracle_checks(subjects.FAULTY_ORACLES) | learners | bounds


def correct_oracles():
    own = subjects.simulated(subjects.OwnOracle, rate=0.1, assumed=0.1)
    return oracle_checks(subjects.BACKENDS | {"a user's own": own})


def correct_learners():
    return learner_checks({name: subjects.learner(name) for name in subjects.LEARNERS})


def complaint(check, seed=0):
    try:
        check(rng=seed)
    except AssertionError as error:
        return str(error)
    return ""


def speed(options):
    """Default settings, shrinking included."""
    for name, check in faulty().items():
        seconds, caught = timed(functools.partial(complaint, check))
        report(f"catch: {name}", seconds if caught else float("inf"), at_most=20, unit=" s")
    for name, check in (correct_oracles() | correct_learners()).items():
        report(f"pass: {name}", timed(check)[0], unit=" s")
    report("plan", timed(lambda: plan("swap-oracles", epsilon=0.05, noise=0.2))[0], unit=" s")


def power(options):
    for name, check in faulty().items():
        caught = sum(bool(complaint(check, seed)) for seed in range(POWER_SEEDS))
        report(f"seeds of {POWER_SEEDS} that catch: {name}", caught, at_least=POWER_SEEDS)


def false_alarms(subject, checks):
    """The seeds take turns among the correct subjects, with default settings."""
    alarms = 0
    for seed, (name, check) in zip(range(SEEDS), itertools.cycle(checks.items())):
        if text := complaint(check, seed):
            alarms += 1
            print(f"seed {seed}, {name}: {text}", flush=True)
    report(f"false alarms in {SEEDS} runs, over {len(checks)} {subject}", alarms, at_most=0)


def oracle_alarms(options):
    false_alarms("oracles", correct_oracles())


def learner_alarms(options):
    false_alarms("learners", correct_learners())


def bound_alarms(options):
    false_alarms("bound", {"Observation 7": bound_check(subjects.corrected_observation_7)})
    false_alarms("random bound", {"Hoeffding": hoeffding(2)})


if __name__ == "__main__":
    main(speed, power, oracle_alarms, learner_alarms, bound_alarms)
