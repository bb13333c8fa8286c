import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr
from scipy.stats import multivariate_normal, norm

from oracles import CountsOracle, CountTable, Empirical, Gaussian, TableOracle
from oracles.distributions import Nodes
from oracles.interface import Partition
from sqlearn import FragmentClassifier, LikelihoodLearner
from sqlearn.cells.calibrating import Margin, moved, reweighted
from sqlearn.learners.likelihood import FeatureMismatch, OversampledCases
from sqlearn.learners.likelihood.departure import Departure, Fault
from sqlearn.reports.summary import summary
from tests.likelihood.worlds import (
    assert_near,
    count_table,
    estimates,
    fragments,
    gaussian_rows,
    logistic_labels,
)
from tests.margins import FALSE_ALARM

WEIGHTS, EDGES = np.array([0.9, -0.7, 0.4]), np.linspace(-1.5, 1.5, 7)
RIGHT = Gaussian.correlated(3, 0.5).nodes(2**15, rng=1).points  # Evenly spread, so nearly exact.
SHIFTED = RIGHT * [1.1, 0.9, 1.1] + [0.2, 0.2, -0.2]


def allowed(rows):
    """For a mean of values with variance 1."""
    return norm.isf(FALSE_ALARM / 2) / np.sqrt(rows)


def study(size, seed=0, weights=WEIGHTS, intercept=-0.5):
    rng = np.random.default_rng(seed)
    x = gaussian_rows(size, 3, rng)
    return x, logistic_labels(x @ weights + intercept, rng), rng


def counted(x, y, reference):
    tables = [count_table(x, y, (c,), [EDGES]) for c in range(3)]
    return CountsOracle(tables, reference=reference, shared_rows=np.full((3, 3), len(y)))


@pytest.mark.parametrize("repair", [moved, reweighted])
def test_a_repair_gives_the_margins(repair):
    shares = np.diff(ndtr(np.r_[-np.inf, EDGES, np.inf]))
    margins = [Margin(Partition((c,), [EDGES]), shares, 1e6, ordered=True) for c in range(3)]
    nodes = repair(Nodes.equal(SHIFTED), margins)
    np.testing.assert_allclose(nodes.weights @ nodes.points, 0, atol=0.025)
    # The variances start 0.2 off. Weights cannot reach the spread within the open outer cells.
    np.testing.assert_allclose(nodes.weights @ nodes.points**2, 1, atol=0.08)
    if repair is moved:
        np.testing.assert_allclose(np.corrcoef(nodes.points.T), np.corrcoef(RIGHT.T), atol=0.002)


@pytest.mark.parametrize("design", [1, 2, "counts"])
def test_a_shifted_reference_is_adjusted(design):
    x, y, rng = study(40_000 if design == 2 else 300_000)
    rows = None if design == "counts" else fragments(x, rng, design)

    def learn(reference, **options):
        oracle = (
            counted(x, y, reference) if rows is None else TableOracle(rows, y, reference=reference)
        )
        return LikelihoodLearner(**options).learn(oracle)

    fit, right, given = learn(SHIFTED), learn(RIGHT), learn(SHIFTED, balance=False)
    assert right.balance is None
    assert fit.balance.differing == (0, 1, 2)
    assert_near(fit, WEIGHTS, width=0.2)
    (value, low, high), (best, *ends) = estimates(fit), estimates(right)
    assert np.abs(value - best).max() < np.abs(estimates(given)[0] - best).max() / 3
    assert np.sum(high - low) > 1.1 * np.sum(np.diff(ends, axis=0))


def expected_counts(risks, reference, rows, mix=None):
    """Tables without sampling error. ``mix`` is the share of cases, if a design sets it."""
    shares = np.column_stack([1 - risks, risks]) / len(risks)
    shares *= 1 if mix is None else [1 - mix, mix] / shares.sum(axis=0)
    cells = [np.eye(len(EDGES) + 1)[np.digitize(column, EDGES)] for column in RIGHT.T]
    tables = [CountTable((c,), [EDGES], np.rint(rows * cells[c].T @ shares)) for c in range(3)]
    return CountsOracle(tables, reference=reference, shared_rows=np.full((3, 3), rows - 16))


@pytest.mark.parametrize("slopes", [(0.8, 0, 0), (-0.8, 0, 0), (0.5, 0, 0.5)])
def test_a_reference_selected_on_risk_factors_is_reweighted_and_not_refused(slopes):
    weights = np.array([1.0, 0.1, 0.5])
    risks, reference = expit(RIGHT @ weights - 1), Empirical(RIGHT, expit(RIGHT @ slopes))
    fit = LikelihoodLearner().learn(expected_counts(risks, reference, 20_000))
    assert np.array_equal(fit.balance.inputs.points, RIGHT), "no value was moved"
    assert fit.prevalence == pytest.approx(risks.mean(), abs=0.003)
    _, low, high = estimates(fit)
    assert ((low < weights) & (weights < high)).all()


@pytest.mark.parametrize(
    "reference",
    [RIGHT, SHIFTED, Empirical(RIGHT, expit(0.6 * RIGHT[:, 1]))],
    ids=["right", "displaced", "selected"],
)
def test_oversampled_cases_are_refused_even_if_the_reference_is_off_too(reference):
    risks = expit(RIGHT @ [1.2, -0.9, 0.9] - 5)
    with pytest.raises(OversampledCases):
        LikelihoodLearner().learn(expected_counts(risks, reference, 20_000, mix=0.5))


def test_a_faults_evidence_is_its_chance_times_a_normal_density():
    rng = np.random.default_rng(0)
    (gap, contrast), root = rng.normal(size=(2, 5)), rng.normal(size=(5, 8))
    faults = [Fault(0.2, rng.normal(size=(5, 2))), Fault(0.8, np.zeros((5, 1)))]
    excesses, noise = np.array([0, 0.4]), root @ root.T
    expected = [
        np.log(fault.chance)
        + multivariate_normal(gap, noise + fault.loadings @ fault.loadings.T).logpdf(
            np.outer(excesses, contrast)
        )
        for fault in faults
    ]
    found = Departure(gap, contrast, noise, 0 * noise, faults).evidence(excesses)
    np.testing.assert_allclose(found - 2.5 * np.log(2 * np.pi), expected)


def test_other_units_are_still_refused():
    x, y, _ = study(5000)
    with pytest.raises(FeatureMismatch):
        LikelihoodLearner().learn(counted(x, y, RIGHT * [1, 10, 1]))


def test_cases_and_controls_are_mixed_at_the_prevalence():
    x, y, rng = study(400_000, intercept=-3)
    kept, learner = (y == 1) | (rng.random(len(y)) < 0.1), LikelihoodLearner(prevalence=y.mean())
    assert learner.learn(counted(x[kept], y[kept], RIGHT)).balance is None
    fit = learner.learn(counted(x[kept], y[kept], SHIFTED))
    np.testing.assert_allclose(fit.balance.inputs.mean, 0, atol=allowed(np.sum(y[kept] == 0)))
    assert_near(fit, WEIGHTS, width=0.25)


def test_a_feature_whose_gaps_depend_on_values_is_not_matched():
    x, y, _ = study(20_000)
    x[x[:, 0] < 0, 1] = np.nan
    assert LikelihoodLearner().learn(TableOracle(x, y, reference=RIGHT)).balance is None
    fit = LikelihoodLearner().learn(TableOracle(x, y, reference=RIGHT + np.array([0, 0, 0.2])))
    assert {line.coordinate for line in fit.balance.lines} == {0, 2}
    assert_near(fit, WEIGHTS, width=0.2)


def test_the_findings_show_the_balance_and_predictions_follow_it():
    x, y, rng = study(60_000)

    def frame(rows):
        table = pd.DataFrame(rows, columns=list("abc"))
        return table.assign(c=np.where(rows[:, 2] > 0, "high", "low"))

    rows = frame(x).where(~np.isnan(fragments(x, rng)))
    model = FragmentClassifier(frame(SHIFTED), bound_error=True).fit(rows, y)
    by_name = {(r.feature, r.level or r.statistic): r for r in model.findings_.balance}
    assert by_name["a", "mean"].difference_before == pytest.approx(0.2, abs=allowed(len(y) / 3))
    assert by_name["b", "SD"].before == pytest.approx(0.9, abs=0.02)
    assert by_name["c", "high"].before == pytest.approx(0.43, abs=0.02)
    assert max(abs(row.difference_after) for row in by_name.values()) < 0.01
    assert model.error_bound_ is None
    assert model.model_.inputs.marginals[0].mean == pytest.approx(0, abs=allowed(len(y) / 3))
    assert "difference after" in summary(model.findings_)


@pytest.mark.parametrize("extra", [0, 0.4])
def test_sources_that_disagree_on_an_effect_are_found(extra):
    tables = []
    for site in range(3):
        weights = WEIGHTS + np.array([0, 0, extra * (site == 2)])
        x, y, _ = study(30_000, site + 2, weights, intercept=-0.5 * site)
        for c in range(3):
            counts = count_table(x[c::3], y[c::3], (c,), [EDGES]).counts
            tables.append(CountTable((c,), [EDGES], counts, source=str(site)))
    tests = LikelihoodLearner().learn(CountsOracle(tables, reference=RIGHT)).disagreements
    assert [(test.sources, test.degrees_of_freedom) for test in tests] == [(3, 2)] * 3
    assert (min(test.p_value for test in tests) < 1e-6) == bool(extra)
    assert not extra or min(tests, key=lambda test: test.p_value).coordinate == 2


def independent_people(size, intercept=-1.0):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "age": rng.normal(50, 10, size),
            "dose": rng.normal(size=size),
            "group": rng.choice(["usual", "rare"], size, p=[0.8, 0.2]),
        }
    )
    log_odds = 0.08 * (people.age - 50) - people.dose + 0.9 * (people.group == "rare") + intercept
    return people, logistic_labels(log_odds.to_numpy(), rng), rng


def lines_of(people, y, edges):
    for name, cuts in edges.items():
        for low, high in zip([None, *cuts], [*cuts, None], strict=True):
            inside = people[name].between(low or -np.inf, high or np.inf, inclusive="left")
            counts = dict(zip(["negatives", "positives"], np.bincount(y[inside]), strict=True))
            yield {"feature": name, "low": low, "high": high, **counts}
    for level in ("usual", "rare"):
        negatives, positives = np.bincount(y[people.group == level])
        yield {"feature": "group", "level": level, "negatives": negatives, "positives": positives}


@pytest.mark.parametrize("design", ["fragments", "counts", "case-control"])
def test_independent_features_need_no_reference(design):
    people, y, rng = independent_people(150_000, -3 if design == "case-control" else -1)
    model, edges = FragmentClassifier("independent"), {"age": [40, 50, 60], "dose": [-1, 0.1, 1]}
    if design == "fragments":
        model.fit(people.where(~np.isnan(fragments(np.zeros(people.shape), rng))), y)
    elif design == "counts":
        model.fit_counts(lines_of(people, y, edges))
    else:
        kept = (y == 1) | (rng.random(len(y)) < 0.2)
        model.set_params(case_control=True, prevalence=y.mean())
        model.fit_counts(lines_of(people[kept], y[kept], edges))
    # Crude log odds ratios are 0.15 to 0.25 smaller.
    assert_near(model.fit_, [0.08, -1, 0.9], width=np.array([0.012, 0.12, 0.2]))
    assert model.findings_.error_bound is None


def test_one_cut_gives_no_slope_without_a_reference():
    people, y, _ = independent_people(5000)
    lines = list(lines_of(people, y, {"age": [50]}))
    with pytest.raises(ValueError, match="bands of 'age' do not say how far"):
        FragmentClassifier("independent").fit_counts(lines)
    terms = FragmentClassifier("independent", banded="age").fit_counts(lines).findings_.terms
    assert terms[1].level == "50 and over"
    assert terms[1].weight.low > 0
