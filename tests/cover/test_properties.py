"""The losses and the learner, over generated worlds, hypotheses, rates and tolerances."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oracles import (
    AdversarialOracle,
    CellQuery,
    CountsOracle,
    CountTable,
    ExactOracle,
    Gaussian,
    Halfspace,
    NoisyOracle,
    SampleOracle,
    TableOracle,
    World,
)
from sqlearn import CoverLearner, cell_loss, histogram_loss
from sqlearn.cells.partitions import coordinate_partitions
from sqlearn.testing import distributions, flip_rates, halfspaces, worlds

FALSE_ALARM = 1e-7  # Each oracle's delta; these tests build under 1,000 oracles.


def table(world, rate):
    x, y = world.sample(40_000, rng=0)
    shown = np.random.default_rng(1).integers(x.shape[1], size=(len(x), 1)) == range(x.shape[1])
    reference = world.inputs.population
    return TableOracle(np.where(shown, x, np.nan), y, reference=reference, delta=FALSE_ALARM, rng=0)


def simulated(backend, world, **options):
    return backend(world.inputs, world.target, visible=1, delta=FALSE_ALARM, **options)


def spent(oracle):
    oracle.ask([CellQuery((0,), [[]])])
    return oracle


def counts(world, rate):
    rows = table(world, rate)
    queries = [CellQuery(p.focus, p.edges) for p in coordinate_partitions(rows)]
    tables = [
        CountTable(query.focus, query.edges, answer.frequencies * answer.effective_size)
        for query, answer in zip(queries, rows.ask(queries), strict=True)
    ]
    return CountsOracle(tables, reference=rows.inputs, delta=FALSE_ALARM)


BACKENDS = {
    "exact": lambda world, rate: simulated(ExactOracle, world, rate=rate),
    "sampled": lambda world, rate: simulated(SampleOracle, world, rng=0),
    "budget": lambda world, rate: simulated(SampleOracle, world, samples=10**9, rng=0),
    "noisy": lambda world, rate: simulated(NoisyOracle, world, rate=rate, rng=0),
    "adversarial": lambda world, rate: AdversarialOracle(simulated(ExactOracle, world)),
    "table": table,
    "counts": counts,
    "spent": lambda world, rate: spent(
        simulated(NoisyOracle, world, rate=rate, samples=10**9, rng=0)
    ),
}


@st.composite
def cases(draw):
    world = draw(worlds(distributions(max_dimension=3)))
    return world, draw(halfspaces(world.inputs))


def true_loss(world, h):
    """By integration over whole examples, with no oracle."""
    inputs = world.inputs.population

    def loss(x):
        rates = [inputs.positive_given(h.weights, h.threshold, *pair) for pair in enumerate(x.T)]
        return np.mean([(world.labels(x) - rate.value[0]) ** 2 for rate in rates], axis=0)

    return inputs.expect(loss, bounds=(0, 1), tolerance=0.01, delta=FALSE_ALARM)


@pytest.mark.parametrize("backend", BACKENDS)
@settings(max_examples=10)
@given(case=cases(), rate=flip_rates(0.3), tolerance=st.floats(0.04, 0.3))
def test_the_histogram_is_within_its_tolerance(backend, case, rate, tolerance):
    world, h = case
    estimate = histogram_loss(BACKENDS[backend](world, rate), h, tolerance=tolerance)
    truth = true_loss(world, h)
    assert abs(estimate.value - truth.value) <= estimate.tolerance + truth.tolerance
    assert estimate.histogram.sum() == pytest.approx(1)


def test_that_check_catches_uncorrected_noise():
    world = World(Gaussian.correlated(2, 0.6), Halfspace([1, 1]))
    oracle = simulated(NoisyOracle, world, rate=0.2, corrected=False, rng=0)
    estimate, truth = (
        histogram_loss(oracle, world.target, tolerance=0.04),
        true_loss(world, world.target),
    )
    assert estimate.tolerance <= 0.04
    assert abs(estimate.value - truth.value) > estimate.tolerance + truth.tolerance


@settings(max_examples=20)
@given(case=cases(), rate=flip_rates(0.3))
def test_the_two_losses_agree_up_to_their_errors_and_the_coarsening(case, rate):
    world, h = case
    oracle = BACKENDS["noisy"](world, rate)
    fine, coarse = histogram_loss(oracle, h, tolerance=0.04), cell_loss(oracle, h, tolerance=0.01)
    nodes, gaps = oracle.inputs.nodes(2**13), []
    for partition in coordinate_partitions(oracle):
        column = nodes.points[:, partition.focus]
        [rates] = oracle.inputs.positive_given(
            h.weights, h.threshold, *partition.focus, column[:, 0]
        ).value
        cells = partition.locate(column)
        means = (
            np.bincount(cells, nodes.weights * rates)[cells]
            / np.bincount(cells, nodes.weights)[cells]
        )
        gaps.append(nodes.weights @ np.abs(rates - means))
    assert abs(fine.value - coarse.value) <= fine.tolerance + coarse.tolerance + 2 * np.mean(gaps)


@settings(max_examples=25)
@given(
    world=worlds(distributions(max_dimension=3)),
    rate=flip_rates(0.4),
    bound=st.sampled_from([None, 0.45]),
    epsilon=st.sampled_from([0.05, 0.1]),
)
def test_the_learner_reaches_epsilon_under_noise(world, rate, bound, epsilon):
    oracle = simulated(NoisyOracle, world, rate=rate, bound=bound, rng=0)
    assert world.error(CoverLearner(epsilon, rng=0).learn(oracle).hypothesis) <= epsilon


@settings(max_examples=12)
@given(
    world=worlds(distributions(max_dimension=2)),
    rate=flip_rates(0.4),
    bound=st.sampled_from([None, 0.4]),
)
def test_the_histogram_learner_reaches_epsilon_under_noise(world, rate, bound):
    oracle = simulated(NoisyOracle, world, rate=rate, bound=bound, rng=0)
    assert world.error(CoverLearner(0.1, loss="histogram", rng=0).learn(oracle).hypothesis) <= 0.1
