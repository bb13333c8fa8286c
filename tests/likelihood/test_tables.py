"""Fragments in a table, with a reference table."""

import itertools
import pickle

import numpy as np
import pytest
from scipy.special import expit

from oracles import CountsOracle, CountTable, Empirical, Gaussian, Halfspace, TableOracle
from oracles.distributions import Atoms
from oracles.interface import Partition
from sqlearn import FeatureMismatch, LikelihoodLearner, OversampledCases
from sqlearn.cells.layout import MAX_CELLS
from sqlearn.learners.likelihood import estimation
from tests.likelihood import worlds
from tests.likelihood.worlds import (
    Blurred,
    assert_near,
    assert_rate_near,
    estimates,
    flipped,
    fragments,
    logistic_labels,
)
from tests.margins import margin, most_failures

WEIGHTS = np.array([1.5, -1.0, 0.5])
_rng = np.random.default_rng(0)
X, REFERENCE = worlds.gaussian_rows(60_000, 3, _rng), worlds.gaussian_rows(20_000, 3, _rng)
Y, SEEN = logistic_labels(X @ WEIGHTS - 0.3, _rng), fragments(X, _rng)


def learn(x=SEEN, y=Y, reference=REFERENCE, **options):
    return LikelihoodLearner(**options).learn(TableOracle(x, y, reference=reference))


@pytest.fixture(scope="module")
def plain():
    return learn()


def test_overlapping_classes_give_their_log_odds(plain):
    assert_near(learn(noise_rate=0), WEIGHTS, width=0.3)
    assert isinstance(plain.hypothesis, Halfspace)
    assert plain.score.log_odds(X) == pytest.approx(plain.hypothesis.margin(X))
    assert plain.prevalence == pytest.approx(Y.mean(), abs=margin(len(Y)))
    for table in plain.tables:
        # A cell's fragments and its reference rows are both samples. Each false alarm is 1e-6.
        rows = np.array([table.shares, table.masses]) * [[table.size], [len(REFERENCE)]]
        allowed, fitted = 4.9 * np.sqrt(0.25 * (1 / rows).sum(axis=0)), np.array(table.fitted)
        assert (np.abs(fitted - table.observed) < allowed).all()
        assert (np.abs(1 - fitted - table.observed) > allowed).any(), "swapped labels must show"
        assert (table.offset, sum(table.shares)) == (0, pytest.approx(1))


def test_a_fixed_rate_is_kept_and_undone():
    fit = learn(y=flipped(Y, 0.15, np.random.default_rng(1)), noise_rate=0.15)
    assert (fit.noise.value, fit.noise.low) == (0.15, None)
    assert_near(fit, WEIGHTS, width=0.6)


@pytest.mark.parametrize(
    "draw",
    [worlds.log_normal_rows, worlds.mixture_rows, lambda n, d, rng: rng.standard_cauchy((n, d))],
)
def test_a_sharp_rule_and_its_flip_rate_are_found_on_other_shapes(draw):
    rng = np.random.default_rng(0)
    x = draw(60_000, 3, rng)
    target = Halfspace(WEIGHTS, np.quantile(x @ WEIGHTS, 0.6))
    seen, y = fragments(x, rng), flipped(target.predict(x), 0.2, rng)
    fit = learn(seen, y, draw(20_000, 3, rng), noise="uniform")
    assert np.mean(fit.hypothesis.predict(x) != target.predict(x)) < 0.03
    assert_rate_near(fit, 0.2, width=0.05)


def test_the_references_noise_is_not_taken_for_overlap():
    """Counts far more exact than the reference fit a soft rule best, unless that is allowed for."""
    inputs, trials = Gaussian.correlated(8, 0.2), 40
    target = Halfspace(np.arange(1, 9) * (-1) ** np.arange(8))
    axes = [Partition((c,), [inputs.quantile_edges(c, 16)]) for c in range(8)]
    shares = [inputs.label_cells(target, axis).value @ [[0.9, 0.1], [0.1, 0.9]] for axis in axes]
    tables = [CountTable(a.focus, a.edges, 1e8 * s) for a, s in zip(axes, shares, strict=True)]

    def misses(as_inputs):
        for seed in range(trials):
            oracle = CountsOracle(tables, reference=as_inputs(inputs.sample(20_000, rng=seed)))
            noise = LikelihoodLearner(noise="uniform").learn(oracle).noise
            yield not noise.low <= 0.1 <= noise.high

    allowed = most_failures(trials, 0.05, 1e-6)
    assert sum(misses(Empirical)) <= allowed
    planted = itertools.accumulate(misses(Atoms))
    assert any(count > allowed for count in planted), "taking the reference as exact must be caught"


def test_binary_features_cannot_tell_noise_from_overlap_and_the_interval_says_so():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(120_000, 5)).astype(float)
    y = logistic_labels(x[:100_000] @ [2, -2, 1, 1, -1] - 0.5, rng, 0.15)
    noise = learn(fragments(x[:100_000], rng), y, x[100_000:], noise="uniform").noise
    assert noise.low == 0
    assert noise.high > 0.2


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e8), (1e-170, 0)])
def test_units_change_only_the_weight(plain, scale, shift):
    scales = np.array([scale, 1, 1])
    fit = learn(SEEN * scales + [shift, 0, 0], Y, REFERENCE * scales + [shift, 0, 0])
    assert estimates(fit) * scales == pytest.approx(estimates(plain), rel=1e-3)


def test_a_wild_reference_value_changes_little(plain):
    reference = REFERENCE.copy()
    reference[0, 0] = 1e300
    assert estimates(learn(reference=reference))[0] == pytest.approx(estimates(plain)[0], rel=0.01)


def test_duplicate_columns_share_their_weight(plain):
    values, lows, highs = estimates(learn(SEEN[:, [0, 1, 2, 0]], Y, REFERENCE[:, [0, 1, 2, 0]]))
    assert values[[0, 3]] == pytest.approx(estimates(plain)[0, 0] / 2, rel=0.03)
    assert lows[0] < 0 < highs[0]


def test_constant_and_unobserved_features_keep_their_place(plain):
    seen = np.column_stack([SEEN, np.full(len(Y), 7.0), np.full(len(Y), np.nan)])
    extra = np.column_stack([np.full(len(REFERENCE), 7.0), np.arange(len(REFERENCE))])
    fit = learn(seen, Y, np.hstack([REFERENCE, extra]))
    assert [effect.status for effect in fit.score.effects[3:]] == ["constant", "unobserved"]
    assert fit.hypothesis.weights == pytest.approx([*plain.hypothesis.weights, 0, 0], abs=0.03)


def test_two_positives_in_a_thousand_give_small_risks():
    fit = learn(SEEN[:1000], (np.arange(1000) < 2).astype(int))
    assert fit.noise_rate == 0
    assert fit.prevalence == pytest.approx(0.002, abs=0.001)
    assert fit.hypothesis.predict(X).mean() < 0.002


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("banded", [[], [1]])
def test_one_label_gives_a_constant_rule_and_claims_nothing(label, banded):
    fit = learn(y=np.full(len(Y), label), banded=banded)
    assert (fit.hypothesis.predict(X) == label).all()
    assert isinstance(fit.hypothesis, Halfspace) == (not banded)
    assert {tuple(row) for row in estimates(fit).T} == {(0, -np.inf, np.inf)}
    assert f"Every label seen was {label}" in fit.note
    assert not fit.guaranteed


def test_a_case_control_study_of_one_label_is_refused():
    with pytest.raises(ValueError, match="both labels"):
        learn(y=np.ones(len(Y)), prevalence=0.1)


def test_a_floor_under_a_rare_outcome_needs_evidence():
    """Each clean trial gets a floor with chance 1e-3."""
    rng, log_odds = np.random.default_rng(0), X @ WEIGHTS - 4.5
    rates = [learn(y=logistic_labels(log_odds, rng), noise="uniform").noise_rate for _ in range(20)]
    assert np.count_nonzero(rates) <= most_failures(20, 1e-3, 1e-3)
    noisy = learn(y=logistic_labels(2 * log_odds + 3, rng, 0.05), noise="uniform")
    assert_rate_near(noisy, 0.05, width=0.03)


def test_integer_weights_give_the_fit_of_repeated_rows():
    repeats = np.random.default_rng(0).integers(0, 5, 3000)
    weighted = learn(reference=Empirical(REFERENCE[:3000], repeats))
    repeated = learn(reference=np.repeat(REFERENCE[:3000], repeats, axis=0))
    assert weighted.hypothesis.weights == pytest.approx(repeated.hypothesis.weights, rel=1e-6)
    widths = [np.diff(estimates(fit)[1:], axis=0) for fit in (weighted, repeated)]
    assert (widths[0] > widths[1]).all()


@pytest.mark.parametrize("change", [lambda x: 2.54 * x, lambda x: x + 2, lambda x: x / 100])
def test_a_feature_in_other_units_is_refused_by_coordinate(change):
    seen = SEEN.copy()
    seen[:, 1] = change(seen[:, 1])
    with pytest.raises(FeatureMismatch, match="Feature 1 disagrees") as refusal:
        learn(seen)
    assert pickle.loads(pickle.dumps(refusal.value)).coordinate == 1


def test_the_mismatched_axis_of_a_pair_is_named():
    seen = np.where([True, False, True], X * [1, 1, 5], np.nan)
    with pytest.raises(FeatureMismatch, match="Feature 2 "):
        learn(seen)


@pytest.mark.parametrize(("rows", "reference_rows"), [(12, 20_000), (60_000, 12), (40, 40)])
def test_small_samples_are_not_taken_for_a_mismatch(rows, reference_rows):
    assert learn(SEEN[:rows], Y[:rows], REFERENCE[:reference_rows]).status == "converged"


def test_a_source_that_drops_negatives_gets_its_own_offset():
    kept = np.isnan(SEEN[:, 2]) | (Y == 1) | (np.random.default_rng(0).random(len(Y)) < 0.4)
    fit = learn(SEEN[kept], Y[kept], noise_rate=0)
    offsets = np.array([table.offset for table in fit.tables])
    assert offsets - offsets[0] == pytest.approx([0, 0, -np.log(0.4)], abs=0.1)
    assert fit.prevalence == pytest.approx(Y[kept].mean(), abs=margin(kept.sum()))
    assert_near(fit, WEIGHTS, width=0.4)


@pytest.mark.parametrize("label", [0, 1])
def test_a_source_of_one_label_is_compared_with_the_reference(label):
    kept = np.isnan(SEEN[:, 2]) | (label == Y)
    fit = learn(SEEN[kept], Y[kept], noise_rate=0)
    assert_near(fit, WEIGHTS, width=0.4)
    allowed = margin(len(Y) * 2 / 3)
    assert fit.prevalence == pytest.approx(Y.mean(), abs=allowed)
    assert abs(Y[kept].mean() - Y.mean()) > allowed, "pooling the source in must be caught"
    assert fit.tables[2].fitted == pytest.approx([label] * 16, abs=1e-3)


def test_oversampled_cases_need_a_prevalence():
    kept = (Y == 1) | (np.random.default_rng(0).random(len(Y)) < 0.3)
    with pytest.raises(OversampledCases, match="as the prevalence") as refusal:
        learn(SEEN[kept], Y[kept])
    assert refusal.value.implied_rate == pytest.approx(Y.mean(), abs=0.07)
    assert_near(learn(SEEN[kept], Y[kept], prevalence=Y.mean()), WEIGHTS, width=0.5)


def test_a_u_shaped_risk_fits_poorly_until_it_is_banded():
    steps = np.array([1.0, 0, -0.5, 0, 1])
    edges = Empirical(REFERENCE).quantile_edges(0, 5)
    log_odds = steps[np.digitize(X[:, 0], edges)] - X[:, 1]
    y = logistic_labels(log_odds, np.random.default_rng(0))
    assert learn(y=y).goodness.poor
    fit = learn(y=y, banded=[0], noise_rate=0)
    assert not fit.goodness.poor
    assert_near(fit, [*(steps[1:] - steps[0]), -1, 0], width=0.4)
    assert fit.hypothesis is fit.score
    assert expit(fit.score.log_odds(X)) == pytest.approx(expit(log_odds), abs=0.1)


def test_a_sharp_rule_on_one_feature_is_not_called_a_poor_fit():
    fit = learn(y=X[:, 0] > 0.3)
    assert not fit.goodness.poor
    assert "only the weights' ratios" in fit.note


def from_cells(x, y=Y):
    return LikelihoodLearner().learn(worlds.OnlyCells(TableOracle(x, y, reference=REFERENCE)))


def test_pairs_use_the_joint_cell_where_only_cells_are_answered():
    seen = fragments(X, np.random.default_rng(0), visible=2)
    fit = from_cells(seen)
    assert [table.focus for table in fit.tables] == [(0, 1), (0, 2), (1, 2)]
    assert_near(fit, WEIGHTS, width=0.2)
    assert from_cells(seen, (X[:, 0] > 0) ^ (X[:, 2] > 0)).goodness.poor


def test_a_level_that_the_reference_lacks_is_refused():
    seen, reference = SEEN.copy(), REFERENCE.copy()
    reference[:, 0] = reference[:, 0] > 0
    seen[:, 0] = np.where(np.isnan(seen[:, 0]), np.nan, np.digitize(seen[:, 0], [0, 3]))
    with pytest.raises(FeatureMismatch, match="Feature 0 has a level"):
        learn(seen, Y, reference, categorical=[0])


def test_published_cells_may_be_empty_or_beyond_the_reference():
    edges = [-1, 0, 1e-9, 1, 50]
    tables = [worlds.count_table(X, Y, (c,), [edges]) for c in range(3)]
    tables[0] = CountTable((0,), [edges], tables[0].counts + 3 * (np.arange(6) == 5)[:, None])
    fit = LikelihoodLearner(noise_rate=0).learn(CountsOracle(tables, reference=REFERENCE))
    assert_near(fit, WEIGHTS, width=0.25)
    assert (fit.tables[0].observed[2], fit.tables[0].fitted[5]) == (None, None)


def test_too_many_cells_are_refused():
    table = CountTable((0,), [np.arange(MAX_CELLS)], np.ones((MAX_CELLS + 1, 2)))
    with pytest.raises(ValueError, match="limit is 6,000"):
        LikelihoodLearner().learn(CountsOracle([table], reference=REFERENCE))


def relative_errors(trials, oracle_of):
    """As ``[trial, weight]``, how far the truth is from the estimate, over the interval's arm."""
    rng, errors = np.random.default_rng(0), []
    for _ in range(trials):
        x = worlds.gaussian_rows(6000, 3, rng)
        oracle = oracle_of(x, logistic_labels(x @ WEIGHTS, rng), rng)
        value, low, high = estimates(LikelihoodLearner().learn(oracle))
        errors.append((WEIGHTS - value) / np.where(value < WEIGHTS, high - value, value - low))
    return np.abs(errors)


@pytest.mark.parametrize(
    ("widths", "reference_rows", "blur"),
    [([1], 500, 0), ([3], 3000, 0), ([1, 2, 3, 3], 3000, 0), ([3], 3000, 0.004)],
    ids=["small reference", "shared rows", "mixed rows", "added noise"],
)
def test_intervals_cover(widths, reference_rows, blur):
    def oracle_of(x, y, rng):
        seen = fragments(x, rng, rng.choice(widths, (len(x), 1)))
        table = TableOracle(seen, y, reference=worlds.gaussian_rows(reference_rows, 3, rng))
        return Blurred(table, blur, rng) if blur else worlds.OnlyCells(table)

    errors, allowed = relative_errors(100, oracle_of), most_failures(100, 0.05, 1e-4 / 3)
    assert np.sum(errors > 1, axis=0).max() <= allowed
    assert np.sum(errors > 0.5, axis=0).max() > allowed, "halved intervals must be caught"


def test_added_noise_is_a_poor_fit_only_if_it_is_not_declared():
    def learned(declared):
        table, rng = TableOracle(SEEN, Y, reference=REFERENCE), np.random.default_rng(0)
        oracle = Blurred(table, 0.004, rng, declared=declared)
        return LikelihoodLearner().learn(oracle)

    assert learned(declared=False).goodness.poor
    fit = learned(declared=True)
    assert not fit.goodness.poor
    assert_near(fit, WEIGHTS, width=1)
    assert sum(table.size for table in fit.tables) == len(Y)


@pytest.mark.parametrize(("widths", "pairs"), [([1, 2, 3], 0), ([1] * 9 + [2] * 90 + [3], 3)])
def test_two_way_tables_are_dropped_only_if_they_count_the_same_rows(widths, pairs):
    rng = np.random.default_rng(0)
    fit = from_cells(fragments(X, rng, rng.choice(widths, (len(X), 1))))
    assert sum(len(table.focus) == 2 for table in fit.tables) == pairs


def test_three_classes_are_refused():
    with pytest.raises(ValueError, match="LikelihoodLearner is for two classes"):
        learn(y=np.arange(len(Y)) % 3)


def test_few_fragments_beside_a_small_reference_get_wider_cells():
    def cells(rows, reference_rows):
        fit = learn(SEEN[:rows], Y[:rows], REFERENCE[:reference_rows])
        assert sum(table.size for table in fit.tables) == pytest.approx(rows)
        return {len(table.shares) for table in fit.tables}

    assert cells(18, 24) == {4}
    assert cells(18, 2_000) == cells(2_000, 24) == {16}


def test_strength_that_the_ridge_takes_is_not_put_down_to_flips(monkeypatch):
    """Clean labels of a sharp rule, with ten fragments for each of 20 features."""
    rng = np.random.default_rng(0)
    x, reference = rng.normal(size=(2, 200, 20))
    data = fragments(x, rng), (x.sum(axis=1) > 0).astype(int)

    def rate():
        oracle = TableOracle(*data, reference=reference, bound=0.45)
        return LikelihoodLearner().learn(oracle).noise_rate

    limited = rate()
    monkeypatch.setattr(estimation, "_SOFTEST", np.inf)
    assert limited < rate()
