"""The private and reusable oracles keep the same promise as every other."""

import pytest

from oracles import (
    ClassFlips,
    LocalPrivateOracle,
    NoisyOracle,
    PrivateOracle,
    ReusableOracle,
    SampleOracle,
    TableOracle,
    World,
)
from sqlearn.testing import check_oracle
from tests.testing.subjects import BACKENDS

PRIVACY = (1.0, 1e-6)


def table(inputs, target, rng, gaps=0.0):
    x, y = World(inputs, target).sample(20_000, rng=rng)
    x[rng.random(x.shape) < gaps] = float("nan")
    return TableOracle(x, y, reference=inputs.population, rng=rng)


def simulated(samples, **options):
    return lambda *world, rng: SampleOracle(*world, samples=samples, rng=rng, **options)


def flipped(inputs, target, rng):
    return NoisyOracle(inputs, target, model=ClassFlips(0.2, 0.1), samples=20_000, rng=rng)


def gappy(inputs, target, rng):
    return table(inputs, target, rng, gaps=0.3)


def central(oracle):
    return PrivateOracle(oracle, privacy=PRIVACY)


def local(oracle):
    return LocalPrivateOracle(oracle, privacy=3.0)


CASES = {
    "central, fragments": (central, simulated(20_000, visible=1)),
    "central, flips undone": (central, flipped),
    "central, gaps that are not declared": (central, gappy),
    "central, counts": (central, BACKENDS["counts"]),
    "local, fragments": (local, simulated(100_000, visible=1)),
    "local, whole": (local, simulated(100_000)),
    "local, table": (local, table),
    "reusable, flips undone": (ReusableOracle, flipped),
    "reusable, gaps": (ReusableOracle, gappy),
}


# A false alarm has a chance of at most 1e-6 in each, which covers the noise that has no seed.
@pytest.mark.parametrize(("seed", "name"), list(enumerate(CASES)))
def test_oracle_keeps_the_promise(seed, name):
    wrap, inner = CASES[name]

    def make(inputs, target, rng):
        return wrap(inner(inputs, target, rng=rng))

    assert check_oracle(make, tolerance=0.1, examples=3, false_alarm=1e-6, rng=seed).cases == 3
