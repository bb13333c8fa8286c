"""Step functions: their arithmetic against rows, and each backend's tolerance for them."""

import math

import numpy as np
import pytest

from oracles import (
    AdversarialOracle,
    CountsOracle,
    CountTable,
    ExactOracle,
    Gaussian,
    Halfspace,
    NoisyOracle,
    Partition,
    Query,
    StepFunction,
)
from oracles.backends.batches import Counted
from oracles.backends.cell_tally import CellTally
from oracles.interface.queries import flipped
from oracles.noise import Correction

CELLS = Partition((0,), [[-1, 0, 1]])
VALUES = np.array([[1, 4], [3, 2], [-1, 2], [2, 5.0]])
PLAIN, PREDICATES = StepFunction(CELLS, VALUES), StepFunction(CELLS, VALUES, [0, 2, 4.5])
COUNTS = np.array([[10, 20], [30, 5], [0, 15], [12, 8.0]]) * 1000
FLIPS = Correction(np.array([[0.8, 0.2], [0.3, 0.7]]))
INPUTS, TARGET = Gaussian.correlated(2, 0.5), Halfspace([1, -2], 0.3)
X, Y = np.repeat([-2, -0.5, 0.5, 2], 2)[:, None], np.tile([0, 1], 4)  # One of each (cell, label).


@pytest.mark.parametrize(
    "steps", [PLAIN, PREDICATES, StepFunction(CELLS, VALUES[..., None] * [1, -2])]
)
def test_counts_give_the_mean_variance_and_bound_that_rows_would(steps):
    [term] = Query.of_steps(steps).terms(1)
    corrected, shares, rows = FLIPS.term(term), COUNTS.ravel() / COUNTS.sum(), COUNTS.sum()
    mean = shares @ corrected(X, Y)
    variance = shares @ corrected(X, Y) ** 2 - mean**2
    answer = CellTally(Counted(COUNTS), FLIPS, 0, 0.01, None).mean(steps)
    assert answer.value == pytest.approx(mean)
    assert answer.variance == pytest.approx(variance / rows)

    # Two inequalities for each entry, each two-sided; Bernstein's also bounds the variance.
    each, width = 0.01 / (2 * mean.size), np.ptp(steps.bounds) * 2.2
    assert width >= np.ptp(corrected(X, Y), axis=0).max()
    log_term = math.log(4 / each) / (rows - 1)
    bernstein = np.sqrt(2 * log_term * variance) + 7 * width * log_term / 3
    hoeffding = width * math.sqrt(math.log(2 / each) / (2 * rows))
    assert answer.tolerances == pytest.approx(np.minimum(bernstein, hoeffding))


def test_intervals_count_the_runs_of_each_level_set():
    assert PREDICATES.intervals.tolist() == [3, 3, 1]
    assert PLAIN.intervals == (2 + 2 + 3) + (5 + 3)  # The rises from -1, label by label.


@pytest.mark.parametrize("steps", [PLAIN, PREDICATES])
def test_spent_examples_pay_for_each_interval_and_integration_for_each_cell(steps):
    answer = CellTally(Counted(COUNTS, bias=1e-3), FLIPS, 0, None, 0.01).mean(steps)
    interval = 2 * FLIPS.gain * math.sqrt(math.log(200) / (2 * COUNTS.sum()))
    bias = 1e-3 * FLIPS.gain * np.abs(steps(X, Y)).sum(axis=0)
    assert answer.tolerances == pytest.approx(steps.intervals * interval + bias)


def published():
    table = INPUTS.label_cells(TARGET, CELLS).value
    return CountsOracle([CountTable((0,), CELLS.edges, np.round(1e14 * table))], reference=INPUTS)


@pytest.mark.parametrize("steps", [PLAIN, PREDICATES])
@pytest.mark.parametrize(
    "build",
    [
        lambda: ExactOracle(INPUTS, TARGET, rate=0.3),
        lambda: NoisyOracle(INPUTS, TARGET, 0.3, visible=1, delta=1e-9, rng=0),
        lambda: NoisyOracle(INPUTS, TARGET, 0.3, samples=10**16, delta=1e-9, rng=0),
        lambda: AdversarialOracle(ExactOracle(INPUTS, TARGET), "no signal"),
        published,
    ],
)
def test_every_backend_answers_far_past_what_rows_could(build, steps):
    oracle, table = build(), INPUTS.label_cells(TARGET, CELLS).value.ravel()
    query = Query.of_steps(steps, 1e-5)
    for asked, labels in [(query, Y), (flipped(query), 1 - Y)]:
        [answer] = oracle.ask([asked])
        assert (np.abs(answer.value - table @ steps(X, labels)) <= answer.tolerances).all()


def test_the_adversary_uses_the_tolerance_of_the_sum_and_no_more():
    exact, query = ExactOracle(INPUTS, TARGET), Query.of_steps(PLAIN, 0.01)
    [truth], [moved] = exact.ask([query]), AdversarialOracle(exact, "high").ask([query])
    assert moved.value - truth.value == pytest.approx(0.01, rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Partition((0, 1), [[], []]), [[0, 1]]), "one coordinate"),
        ((CELLS, VALUES[:3]), "each of the 4 cells"),
        ((CELLS, VALUES * np.nan), "finite"),
        ((CELLS, VALUES, [1, 0]), "increase"),
        ((CELLS, VALUES[:, :1]), "2 classes"),
    ],
)
def test_bad_step_functions_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ExactOracle(INPUTS, TARGET).ask([Query.of_steps(StepFunction(*arguments), 0.1)])
