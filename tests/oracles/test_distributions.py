"""Closed forms, the numerical path and sampling must agree on every family."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from oracles import (
    Atoms,
    AxisBox,
    BooleanCube,
    Box,
    Conjunction,
    DecisionList,
    Empirical,
    Gaussian,
    Halfspace,
    Mixture,
    Parity,
    Partition,
    Polytope,
    Product,
    Segment,
)
from tests.margins import margin

DRAWS = 100_000
CORRELATED = Gaussian([1, 0, -1], [[2, 0.8, 0], [0.8, 1, -0.3], [0, -0.3, 0.5]])
LINE = Segment([0, 1, -1], [2, 1, 1])
POINTS = Atoms([[0, 0, 0], [1, 0, 2], [1, 1, -1], [0, 0, 0]], [1, 2, 3, 4])
FAMILIES = {
    "gaussian": CORRELATED,
    "singular": Gaussian([0, 0, 1], [[1, 2, 0], [2, 4, 0], [0, 0, 0]]),
    "box": Box([0, -1, 0.5], [1, 2, 0.5]),
    "full box": Box([-1, -1, 0], [1, 2, 0.1]),
    "polytope": Polytope([[0, 0, 0], [2, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]]),
    "flat polytope": Polytope([[0, 0, 1], [1, 0, 1], [0, 1, 1], [2, 2, 1]]),
    "segment": LINE,
    "product": Product([stats.expon(), stats.norm(1, 2), stats.poisson(1)]),
    "atoms": POINTS,
    "cube": BooleanCube(3, [0.5, 0.2, 0.9]),
    "table": Empirical(CORRELATED.sample(5000, rng=1)),
    "mixture": Mixture([CORRELATED, LINE, Mixture([POINTS, Box([0, 0, 0], [1, 1, 1])])], [2, 1, 1]),
}
SAMPLES = {name: inputs.sample(DRAWS, rng=0) for name, inputs in FAMILIES.items()}
every_family = pytest.mark.parametrize("name", FAMILIES)
halfspaces = st.builds(
    Halfspace,
    st.lists(st.sampled_from([0, 1, -1, 0.5, 2, 1e-7]), min_size=3, max_size=3),
    st.sampled_from([0.25, -0.75, 1.25]),
)


@every_family
@settings(max_examples=8)
@given(h=halfspaces, focus=st.sampled_from([(0,), (1,), (2,), (2, 0)]))
def test_cell_probabilities_match_sampling(name, h, focus):
    partition = Partition(focus, [[0, 0.5, 1]] * len(focus))
    x = SAMPLES[name]
    drawn = partition.count(x[:, focus], h.predict(x)) / DRAWS
    inputs = FAMILIES[name].population
    cells = inputs.label_cells(h, partition)
    positives = inputs.positive_cells([h.weights], [h.threshold], [partition])
    assert cells.tolerance < 0.01
    assert np.abs(cells.value - drawn).max() <= margin(DRAWS) + cells.tolerance
    assert np.abs(positives.value[0] - cells.value[..., 1].ravel()).max() <= (
        cells.tolerance + positives.tolerance
    )


@every_family
@settings(max_examples=5)
@given(h=halfspaces, coordinate=st.integers(0, 2))
def test_conditional_rates_predict_the_labels(name, h, coordinate):
    x = SAMPLES[name][:30_000]
    rates = FAMILIES[name].positive_given(h.weights, h.threshold, coordinate, x[:, coordinate])
    residuals = h.predict(x) - rates.value[0]
    # The residual is orthogonal to every function of the coordinate.
    for weight in (1, rates.value[0], x[:, coordinate] > np.median(x[:, coordinate])):
        assert abs(np.mean(residuals * weight)) <= margin(len(x)) + min(
            rates.tolerance.mean(), 0.01
        )


def test_the_margin_catches_a_wrong_conditional_rate():
    h, x = Halfspace([1, 1, 0], 0.25), SAMPLES["gaussian"][:30_000]
    uncorrelated = Gaussian(CORRELATED.mean, np.diag(np.diag(CORRELATED.cov)))
    [rates] = uncorrelated.positive_given(h.weights, h.threshold, 1, x[:, 1]).value
    assert abs(np.mean((h.predict(x) - rates) * (x[:, 1] > 0))) > margin(len(x))


@every_family
def test_moments_and_disagreement_match_the_numerical_path(name):
    inputs, a, b = (
        FAMILIES[name].population,
        Halfspace([1, -1, 2], 0.25),
        Halfspace([1, 1, 0], 1.25),
    )
    pairs = [
        (inputs.mean, lambda x: x),
        (
            inputs.covariance.ravel(),
            lambda x: np.einsum("ni,nj->nij", x - inputs.mean, x - inputs.mean).reshape(-1, 9),
        ),
        (inputs.chow(a).value[:3], lambda x: (2 * a.predict(x) - 1)[:, None] * x),
        (inputs.disagreement(a, b).value, lambda x: a.predict(x) != b.predict(x)),
    ]
    for closed, function in pairs:
        numerical = inputs.expect(function)
        assert np.abs(closed - numerical.value).max() <= numerical.tolerance < 0.1


@pytest.mark.parametrize("correlation", [0, 0.6, -0.999999, 1])
@pytest.mark.parametrize("threshold", [0, -0.7])
def test_gaussian_cells_match_scipy(correlation, threshold):
    cov = [[1, correlation], [correlation, 1]]
    partition = Partition((0,), [[-1, 0, 2]])
    cells = Gaussian([0, 0], cov).label_cells(Halfspace([0, 1], threshold), partition)
    for edge, below in zip(partition.edges[0], np.cumsum(cells.value[:, 0]), strict=False):
        if correlation == 1:
            expected = stats.norm.cdf(min(edge, threshold))
        else:
            expected = stats.multivariate_normal([0, 0], cov).cdf([edge, threshold])
        assert below == pytest.approx(expected, abs=1e-7)


def test_a_reference_table_reports_its_sampling_error():
    def error(rows):
        answer = Empirical(CORRELATED.sample(rows, rng=0)).expect(lambda x: x[:, 1] > 0)
        assert abs(answer.value - 0.5) <= answer.tolerance
        return answer.tolerance

    assert 8 < error(500) / error(50_000) < 12


def test_integer_weights_cut_like_repeated_rows():
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(200, 1)), rng.integers(1, 5, 200)
    repeated = Empirical(np.repeat(points, weights, axis=0))
    assert np.array_equal(
        Empirical(points, weights).quantile_edges(0, 8), repeated.quantile_edges(0, 8)
    )


def test_rare_and_heavy_values_get_their_own_cells():
    assert Atoms([[0], [1]], [999, 1]).quantile_edges(0, 16).tolist() == [0.5]
    column = np.concatenate([np.arange(-20, 21), np.zeros(100)])
    assert {-0.5, 0.5} <= set(Empirical(column[:, None]).quantile_edges(0, 4))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Gaussian([0, 0], [[1, 2], [2, 1]]), "not a covariance"),
        (lambda: Gaussian([0, 0], [[1]]), "must be square"),
        (lambda: Gaussian([0, np.nan], np.eye(2)), "mean holds nan"),
        (lambda: Gaussian.correlated(10**9), "dimension=1000000000"),
        (lambda: Box([1], [0]), "low <= high"),
        (lambda: Atoms([[0], [1]], [1, -1]), "must not be negative"),
        (lambda: BooleanCube(2, 1.5), "bias=1.5"),
        (lambda: Product([stats.norm]), "frozen"),
        (lambda: Mixture([CORRELATED, BooleanCube(2)]), r"dimensions \[2, 3\]"),
        (lambda: Halfspace([1, 2]).predict([[1, 2, 3]]), "rows of 2 values"),
    ],
)
def test_bad_parameters_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_polytope_with_many_vertices_is_exact_or_refused():
    cube = Polytope(np.indices([2] * 5).reshape(5, -1).T)
    assert cube.covariance == pytest.approx(np.eye(5) / 12, abs=1e-9)
    with pytest.raises(ValueError, match="facets"):
        Polytope(np.random.default_rng(0).normal(size=(400, 7)))


def test_a_coordinate_or_a_weight_too_many_is_refused():
    inputs, halfspace = Gaussian.correlated(2), Halfspace([1, 1])
    with pytest.raises(ValueError, match="coordinate=2"):
        inputs.label_cells(halfspace, Partition((2,), [[0.0]]))
    with pytest.raises(ValueError, match="2 and 3 weights"):
        inputs.disagreement(halfspace, Halfspace([1, 1, 1]))


def test_a_singular_covariance_in_single_precision():
    factor = np.random.default_rng(0).normal(size=(6, 2)).astype(np.float32)
    assert Gaussian(np.zeros(6), factor @ factor.T).dimension == 6


@pytest.mark.parametrize(
    "rule", [Conjunction([0], [3]), DecisionList([(3, 1, 1), (1, 0, 0)], 1), Parity([0, 2, 3])]
)
def test_a_rule_on_a_wide_cube_has_the_exact_cells_of_a_narrow_one(rule):
    bias, partition = [0.3, 0.6, 1, 0.2, 0.9], Partition((4, 0), [[0.5], [0.5]])
    wide = BooleanCube(100, bias + [0.5] * 95).label_cells(rule, partition)
    assert wide.value == pytest.approx(BooleanCube(5, bias).label_cells(rule, partition).value)
    assert wide.tolerance <= 1e-12


@pytest.mark.parametrize("focus", [(0,), (1,), (0, 2), (2, 0), (0, 1, 2)])
@pytest.mark.parametrize(("low", "high"), [(0.5, 1.5), (1, 2), (0, 1)])
def test_the_cells_of_a_box_in_a_box_are_those_of_a_grid_that_fits_both(focus, low, high):
    inputs, target = Box([0, 1, -2], [4, 1, 2]), AxisBox([1, low, -np.inf], [3, high, 1])
    grid = Atoms([[a + 0.5, 1, b + 0.5] for a in range(4) for b in range(-2, 2)])
    partition = Partition(focus, [[[2, 3, 9], [1], [-1, 0]][c] for c in focus])
    found, counted = (each.label_cells(target, partition) for each in (inputs, grid))
    assert np.abs(found.value - counted.value).max() <= found.tolerance < 1e-9


def test_a_subclass_of_a_box_is_judged_by_its_own_predictions():
    class Outside(AxisBox):
        def predict(self, x):
            return 1 - super().predict(x)

    found = Box([0], [1]).label_cells(Outside([0], [0.25]), Partition((0,), [[]]))
    assert np.abs(found.value - [0.25, 0.75]).max() <= found.tolerance < 0.01
