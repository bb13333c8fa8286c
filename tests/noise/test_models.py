import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from oracles import (
    NOISE_FAMILIES,
    Atoms,
    AttributeNoise,
    BooleanCube,
    BoundaryFlips,
    CellQuery,
    ClassFlips,
    Clean,
    Conjunction,
    ExactOracle,
    Gaussian,
    Halfspace,
    MaliciousExamples,
    MassartNoise,
    NoisyOracle,
    OverlappingClasses,
    Query,
    TsybakovNoise,
    UniformFlips,
    Unmodelled,
    World,
    gaussian_classes,
)
from tests.margins import FALSE_ALARM, margin

SMOOTH = World(Gaussian.correlated(3, 0.5), Halfspace([1, -2, 0.5], 0.4))
DISCRETE = World(BooleanCube(3, [0.5, 0.3, 0.6]), Halfspace([2, 1, 1], 1.5))
POSITIVE = stats.norm.sf(0.4 / math.sqrt(SMOOTH.target.weights @ SMOOTH.inputs.cov @ [1, -2, 0.5]))
# The share of examples that a family changes, as a multiple of its rate.
REALISED = dict.fromkeys(NOISE_FAMILIES, 1.0) | {"class-conditional": POSITIVE, "massart": 0.5}
families = pytest.mark.parametrize("name", NOISE_FAMILIES)


def changes(model, rows, batch):
    """Whether each example's label, or its first coordinate, was changed."""
    rng = np.random.default_rng(0)
    x, y = SMOOTH.sample(rows, rng=rng)
    parts = [
        model.corrupt(x[start : start + batch], y[start : start + batch], SMOOTH, rng=rng)
        for start in range(0, rows, batch)
    ]
    seen_x, seen_y = map(np.concatenate, zip(*parts, strict=True))
    return (seen_y != y) | (seen_x[:, 0] != x[:, 0])


@families
@settings(max_examples=8)
@given(rate=st.floats(0, 0.5, exclude_max=True))
def test_the_realised_rate_is_the_stated_one(name, rate):
    changed = changes(NOISE_FAMILIES[name](rate), 50_000, 50_000)
    assert abs(changed.mean() - REALISED[name] * rate) <= margin(50_000)


def independent_in_fours(model, rate):
    """Whether the changes in each batch of four follow the binomial law."""
    counts = changes(model, 8000, 4).reshape(-1, 4).sum(axis=1)
    shares = np.bincount(counts, minlength=5) / len(counts)
    return np.abs(shares - stats.binom.pmf(range(5), 4, rate)).max() <= margin(len(counts))


@families
@settings(max_examples=2)
@given(rate=st.floats(0.1, 0.45))
def test_batches_of_four_are_corrupted_independently(name, rate):
    assert independent_in_fours(NOISE_FAMILIES[name](rate), REALISED[name] * rate)


@pytest.mark.parametrize("rate", [0.1, 0.25])
def test_that_check_catches_a_fixed_number_of_flips(rate):
    class Quota(UniformFlips):
        def corrupt(self, x, y, world, *, rng):
            return x, y ^ (rng.permutation(len(y)) < round(self.rate * len(y)))

    assert not independent_in_fours(Quota(rate), rate)


@families
@pytest.mark.parametrize("world", [SMOOTH, DISCRETE], ids=["smooth", "discrete"])
@pytest.mark.parametrize("focus", [(1,), (2, 0), (0, 1, 2)])
def test_rows_cells_and_means_describe_one_law(name, world, focus):
    model, rng = NOISE_FAMILIES[name](0.3), np.random.default_rng(0)
    cells = CellQuery(focus, [[0.5]] * len(focus), 0.01)
    [indicators] = cells.terms(3)
    queries = [cells, Query(indicators, focus, 0.01)]
    options = {"model": model, "corrected": False, "visible": len(focus), "delta": 1e-6}
    exact = ExactOracle(world.inputs, world.target, **options).ask(queries)
    sampled = NoisyOracle(world.inputs, world.target, **options, rng=0)

    x, y = model.corrupt(*world.sample(100_000, rng=rng), world, rng=rng)
    counted = cells.partition.count(x[:, focus], y).ravel() / len(y)
    for answer in [*exact, *sampled.ask([cells])]:
        assert np.abs(answer.value.ravel() - counted).max() <= answer.tolerance + margin(len(y))
    gap = np.abs(exact[0].value.ravel() - exact[1].value).max()
    assert gap <= exact[0].tolerance + exact[1].tolerance
    assert world is SMOOTH or gap < 1e-12


@families
@pytest.mark.parametrize("backend", [ExactOracle, NoisyOracle])
def test_only_corrected_noise_is_declared_clean(name, backend):
    model = NOISE_FAMILIES[name](0.2)
    correctable = name in ("uniform", "class-conditional", "pair")
    declared = backend(SMOOTH.inputs, SMOOTH.target, model=model).noise
    assert declared == (Clean() if correctable else Unmodelled())
    assert backend(SMOOTH.inputs, SMOOTH.target, model=model, corrected=False).noise == Unmodelled()


@settings(max_examples=10)
@given(negative=st.floats(0, 0.2), positive=st.floats(0, 0.6))
def test_class_flips_are_undone(negative, positive):
    model = ClassFlips(negative, positive)
    oracle = NoisyOracle(SMOOTH.inputs, SMOOTH.target, model=model, delta=FALSE_ALARM, rng=0)
    [mean] = oracle.ask([Query(lambda x, y: y, (), 0.05)])
    [cells] = oracle.ask([CellQuery((0,), [[]], 1e-4)])
    assert abs(mean.value - POSITIVE) <= mean.tolerance
    assert abs(cells.value[0, 1] - POSITIVE) <= cells.tolerance


@pytest.mark.parametrize("family", [BoundaryFlips, TsybakovNoise, OverlappingClasses])
@settings(max_examples=10)
@given(rate=st.floats(0, 0.49))
def test_margin_noise_has_its_exact_rate_on_atoms_and_falls_with_distance(family, rate):
    x, weights = DISCRETE.inputs.support.points, DISCRETE.inputs.support.weights
    rates = family(rate).flip_rates(x, DISCRETE.labels(x), DISCRETE)
    assert weights @ rates == pytest.approx(rate, abs=1e-8)
    assert (np.diff(rates[np.argsort(np.abs(DISCRETE.target.margin(x)))]) <= 1e-12).all()
    assert rates.max() <= 0.5


@pytest.mark.parametrize(("rate", "alpha"), [(0.1, 0.5), (0.05, 0.75), (0.45, 0.3)])
def test_tsybakov_noise_has_its_exponent(rate, alpha):
    weights, scores = SMOOTH.target.weights, stats.norm.ppf((np.arange(2**16) + 0.5) / 2**16)
    along = SMOOTH.inputs.cov @ weights
    x = np.outer(scores, along / math.sqrt(weights @ along))  # The margin's exact quantiles.
    gaps = 0.5 - TsybakovNoise(rate, alpha).flip_rates(x, SMOOTH.labels(x), SMOOTH)
    t = gaps.max() * np.array([0.4, 0.8])
    near, far = (gaps[:, None] < t).mean(axis=0)
    assert math.log2(far / near) == pytest.approx(alpha / (1 - alpha), rel=0.01)


def test_overlapping_classes_are_gaussian_given_the_label():
    world = gaussian_classes([0, 0], [1.5, -1], [[1, 0.3], [0.3, 2]], prior=0.3)
    edges = np.array([-1, 0, 1, 2])
    oracle = ExactOracle(world.inputs, world.target, model=OverlappingClasses(), visible=1)
    [answer] = oracle.ask([CellQuery((0,), [edges], 1e-3)])
    below = stats.norm.cdf(np.r_[-np.inf, edges, np.inf][:, None], [0, 1.5])
    assert np.abs(answer.value - np.diff(below, axis=0) * [0.7, 0.3]).max() <= answer.tolerance


def test_own_rate_function_and_own_attack():
    def positive_share(model):
        oracle = ExactOracle(BooleanCube(2), Conjunction([0]), model=model)
        return oracle.ask([Query(lambda x, y: y)])[0].value

    assert positive_share(MassartNoise(0.4, lambda x: 0.4 * x[:, 0] * x[:, 1])) == pytest.approx(
        0.4
    )
    assert positive_share(MaliciousExamples(0.2, lambda x, y: (x, 0 * y))) == pytest.approx(0.4)


def test_attribute_noise_flips_uniform_bits_at_half_its_rate():
    for bits, tolerance in [(4, 1e-9), (14, 0.01)]:  # Summed exactly, and integrated.
        oracle = ExactOracle(BooleanCube(bits), Conjunction([0]), model=AttributeNoise(0.3))
        cells = CellQuery(range(bits), [[0.5]] + [[]] * (bits - 1), tolerance)
        mean, table = oracle.ask([Query(lambda x, y: x[:, 0] != y, None, tolerance), cells])
        assert abs(mean.value - 0.15) <= mean.tolerance
        assert abs(table.value.reshape(2, 2)[0, 1] - 0.075) <= table.tolerance


@pytest.mark.parametrize(
    ("model", "world", "message"),
    [
        (lambda: ClassFlips(0.5, 0.5), SMOOTH, "sum below 1"),
        (lambda: ClassFlips(math.nan, 0), SMOOTH, "sum below 1"),
        (lambda: AttributeNoise(0.5), SMOOTH, r"\[0, 0.5\)"),
        (lambda: TsybakovNoise(0.1, alpha=1), SMOOTH, "alpha=1"),
        (lambda: MassartNoise(0.1, lambda x: 0.2), SMOOTH, "returned 0.2, outside"),
        (lambda: MassartNoise(0.1, lambda x: 0 * x), SMOOTH, "one flip probability"),
        (lambda: MaliciousExamples(0.4, lambda x, y: (x[:, :1], y)), SMOOTH, "one point"),
        (lambda: BoundaryFlips(0.1), World(BooleanCube(2), Conjunction([0])), "Halfspace"),
        (lambda: OverlappingClasses(0.1), World(Atoms([[0], [1]]), Halfspace([1])), "boundary"),
    ],
)
def test_bad_noise_is_refused(model, world, message):
    with pytest.raises(ValueError, match=message):
        model().corrupt(*world.sample(100, rng=0), world, rng=0)
