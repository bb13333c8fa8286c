"""The numbers behind the guarantees, and audits of the whole."""

import itertools
import math

import attrs
import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import chi2, kstest

from oracles import (
    CellQuery,
    Correction,
    Gaussian,
    Halfspace,
    Partition,
    PrivateOracle,
    Query,
    ReusableOracle,
    SampleOracle,
)
from oracles.backends.private import rounds
from oracles.backends.private.accountant import total_rho
from oracles.backends.private.estimates import ReleasePlan, Spread
from oracles.backends.private.mechanisms import FrequencyMechanism, VectorMechanism
from oracles.backends.private.randomness import SecureRandomness, SimulatedRandomness
from oracles.backends.private.statistics import CellCounts
from oracles.backends.reusable import HOLDOUT_SHARE, Transcript
from tests.margins import FALSE_ALARM, margin
from tests.private import audit


def seeded():
    return SimulatedRandomness(np.random.default_rng(0))


@pytest.mark.parametrize("epsilon", [0.01, 0.1, 1, 10])
@pytest.mark.parametrize("delta", [1e-10, 1e-6])
def test_the_budget_is_safe_and_near_the_exact_gaussian_curve(epsilon, delta):
    exact = audit.gaussian_epsilon(math.sqrt(2 * total_rho(epsilon, delta)), delta)
    assert 0.85 * epsilon < exact <= epsilon


@pytest.mark.parametrize(("visible", "tables"), [(1, 1), (2, 2), (4, 4)])
def test_rounds_of_any_size_add_up_to_the_budget_at_the_true_sensitivity(visible, tables):
    inputs, rows = Gaussian.correlated(4, 0.3), 10_000
    inner = SampleOracle(inputs, Halfspace([1, 1, 1, 1]), visible=visible, samples=rows, rng=0)
    oracle, spent = PrivateOracle(inner, privacy=(1, 1e-6)), 0.0
    cells = [CellQuery((c,), [[0]]) for c in range(4)]
    vectors = [Query(lambda x, y: x * [1, 1], (c,), norm=3) for c in range(4)]
    for queries, options, squared_distance in [
        (cells, {"share": 0.3}, 2),
        (vectors, {"rounds": 3}, 6**2),
        (cells * 2, {"most": 77}, 2),
        (vectors, {}, 6**2),
    ]:
        answer = oracle.ask(queries, **options)[0]
        spent += tables * squared_distance / (2 * answer.added_variance * answer.effective_size**2)
    assert spent == pytest.approx(total_rho(1, 1e-6), rel=1e-9)
    assert oracle.remaining == oracle.can_answer(cells[0]) == 0


@pytest.mark.parametrize(("visible", "tables"), [(1, 3), (2, 4), (3, 5)])
def test_tables_of_one_coordinate_all_hold_a_row_that_shows_it(visible, tables):
    inner = SampleOracle(Gaussian.correlated(3), visible=visible, samples=1000, rng=0)
    cells = [CellQuery((c,), [[edge]]) for edge, c in enumerate([0, 1, 1, 1, 2])]
    answer = PrivateOracle(inner, privacy=(1, 1e-6)).ask(cells)[0]
    variance = answer.added_variance * answer.effective_size**2
    assert variance == pytest.approx(tables / total_rho(1, 1e-6))


@pytest.mark.parametrize(("noisy_rows", "least"), [(10_000, 10_000 - 6 * 6), (4000, 4000)])
def test_a_tolerance_covers_the_noise_on_a_total_and_on_its_rows_and_the_draw(noisy_rows, least):
    counts = CellCounts(Partition((0,), [[0]]), 2)
    noises = {"noise": Spread(3, 5), "rows_noise": Spread(6, 7)}
    plan = ReleasePlan(statistic=counts, people=10_000, chance=1, delta=0.03, bias=0.02, **noises)
    on_rows, on_each = 7 * math.sqrt(2 * math.log(200)), 5 * math.sqrt(2 * math.log(800))
    fewest = least - on_rows
    expected = (on_each + on_rows) / fewest + math.sqrt(math.log(800) / (2 * fewest))
    answer = plan.answer(
        attrs.evolve(plan.expected, rows=noisy_rows, bias=0.01), Correction.none(2)
    )
    assert answer.tolerance == pytest.approx(expected + 0.02 + 0.01)


def test_what_answers_reveal_widens_the_tolerance_of_later_functions():
    inner = SampleOracle(Gaussian.correlated(1, 0), Halfspace([1]), samples=10**4, rng=0)
    oracle, label = PrivateOracle(inner, privacy=(1000, 1e-6)), Query(lambda x, y: y)
    [cells] = oracle.ask([CellQuery((0,), [np.arange(49.0)])], rounds=2)
    revealed = 100 * math.log1p(1 / math.sqrt(2 * math.pi * cells.added_variance))
    assert oracle.ask([label])[0].tolerance == pytest.approx(math.sqrt(revealed / 2e4), rel=0.01)


def test_opendp_draws_have_the_laws_that_are_asked_for():
    randomness, size = SecureRandomness(), 4000
    assert kstest(randomness.uniform(size), "uniform").pvalue > FALSE_ALARM
    assert kstest(randomness.normal(size), "norm").pvalue > FALSE_ALARM
    noisy = randomness.noised(np.full((size, 1), 10**12), 1e3)
    assert kstest(noisy.ravel(), "norm", (1e12, 1e3)).pvalue > FALSE_ALARM
    assert kstest(noisy.ravel(), "norm", (1e12, 5e2)).pvalue < FALSE_ALARM
    drawn = randomness.binomial(np.full(size, 10), 0.3)
    assert abs(drawn.mean() / 10 - 0.3) < margin(10 * size)


@pytest.mark.parametrize(("symbols", "epsilon"), [(3, 0.1), (9, 1), (33, 1), (33, 5), (500, 1)])
def test_a_report_of_cells_is_at_most_exp_epsilon_times_likelier(symbols, epsilon):
    mechanism = FrequencyMechanism(symbols, epsilon)
    (own, other), size = mechanism.chances, mechanism.size
    if size is None:
        ratio = own / other * (1 - other) / (1 - own)
    else:
        ratio = own / math.comb(symbols - 1, size - 1) * math.comb(symbols - 1, size) / (1 - own)
    assert ratio == pytest.approx(math.exp(epsilon))


def test_summed_subsets_have_the_mean_and_covariance_of_single_reports():
    mechanism, counts, runs = FrequencyMechanism(6, 0.5), np.array([50, 0, 20, 5, 0, 25]), 800
    own, other = mechanism.chances
    subsets = np.array([np.isin(range(6), s) for s in itertools.combinations(range(6), 2)])
    covariance = sum(
        people * np.cov(subsets.T, aweights=np.exp(0.5 * subsets[:, symbol]), bias=True)
        for symbol, people in enumerate(counts)
    )
    randomness = seeded()
    errors = np.array([mechanism.estimate(counts, randomness) - counts for _ in range(runs)])
    assert np.allclose(errors.sum(axis=1), 0)
    white = (own - other) * errors[:, 1:] @ np.linalg.cholesky(np.linalg.inv(covariance[1:, 1:]))
    assert runs * np.square(white.mean(axis=0)).sum() < chi2.isf(FALSE_ALARM, 5)
    low, high = chi2.ppf([FALSE_ALARM, 1 - FALSE_ALARM], 5 * runs)
    assert low < np.square(white).sum() < high < 1.4 * low


@pytest.mark.parametrize("epsilon", [0.1, 1, 6])
def test_a_vector_report_is_a_gaussian_tilted_by_exp_epsilon(epsilon):
    mechanism, steps = VectorMechanism(epsilon), 10**5
    projections = mechanism.projections((np.arange(steps) + 0.5) / steps)
    gaussian_mass = np.diff(ndtr(projections))
    assert math.log(gaussian_mass.max() / gaussian_mass.min()) == pytest.approx(epsilon, abs=1e-5)
    assert projections.mean() == pytest.approx(mechanism.threshold, rel=1e-3)


def test_summed_vector_reports_are_unbiased_with_the_declared_variance():
    mechanism, randomness, runs = VectorMechanism(1.0), seeded(), 1000
    vectors = np.repeat([[0.6, -0.8, 0], [0, 0.1, 0.3], [0, 0, 0]], 30, axis=0)
    errors = np.array([mechanism.estimate([vectors], 3, randomness) for _ in range(runs)])
    errors = (errors - vectors.sum(axis=0)) / mechanism.noise(len(vectors)).deviation
    assert runs * np.square(errors.mean(axis=0)).sum() < chi2.isf(FALSE_ALARM, 3)
    low, high = chi2.ppf([FALSE_ALARM, 1 - FALSE_ALARM], errors.size)
    assert low / (1 + mechanism.threshold**2) < np.square(errors).sum() < high


@pytest.mark.parametrize("half_the_noise", [False, True])
def test_an_audit_finds_the_stated_epsilon_and_catches_half_the_noise(half_the_noise, monkeypatch):
    randomness = seeded()  # So that catching the fault is certain too.
    monkeypatch.setattr(rounds, "randomness_of", lambda simulation: randomness)
    options = {"half_the_noise": half_the_noise, "runs": 250, "false_alarm": 1e-6}
    for query in audit.CELLS, audit.FAR:
        assert (audit.audit_central(query, (8, 1e-6), **options) > 8) == half_the_noise
    assert (audit.audit_local(2, **options) > 2) == half_the_noise


def test_the_weights_of_all_transcripts_add_up_to_at_most_one():
    def total(transcript, depth):
        weight = math.exp(-transcript.log_choices(1))
        for move, widenings in itertools.product(range(-3, 4), range(3)) if depth else ():
            later = Transcript(transcript.log_odds, transcript.asked, transcript.last_miss)
            later.record(np.array([move]), widenings)
            weight += total(later, depth - 1) if move or widenings else 0
        return weight

    unbroken = [total(Transcript(asked=asked), 0) for asked in range(20_000)]
    assert 0.74 < sum(unbroken) < 0.75
    # After a miss, the weights must fit in the quarter that the queries without one leave.
    assert 0 < (total(Transcript(), 1) - unbroken[0]) / unbroken[0] ** 2 < 0.25 / 0.75


def test_the_repairs_of_one_entry_weigh_the_same_together_however_many_entries_there_are():
    def total(entries):
        weight = 0
        for moves in np.vstack([np.eye(entries), -np.eye(entries)]):
            (transcript := Transcript()).record(moves, 0)
            weight += math.exp(-transcript.log_odds)
        return weight

    # A miss, at the first query, with no widening, of one entry, by one step.
    assert [total(1), total(9)] == pytest.approx([1 / 4 / 257 / 2 / 6 / 2] * 2)


def test_a_holdout_divides_delta_among_entries():
    inner = SampleOracle(Gaussian.correlated(1, 0), samples=2000, delta=0.01, rng=0)
    [answer] = ReusableOracle(inner).ask([Query(lambda x, y: np.zeros((len(x), 9)))])
    log_term = math.log(4 * 9 / 0.01) + Transcript().log_choices(1)
    assert answer.tolerance == pytest.approx(1.1 * 7 / 3 * log_term / (2000 * HOLDOUT_SHARE - 1))
