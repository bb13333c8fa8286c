import numpy as np
import pytest
import scipy.stats
from hypothesis import find, given, settings
from hypothesis import strategies as st

import oracles
from oracles import Distribution, Gaussian, NoiseModel, UniformFlips
from oracles.interface.code import as_code
from sqlearn.testing import distributions, halfspaces, noise_models, queries, worlds

FAMILIES = [
    each
    for each in vars(oracles).values()
    if isinstance(each, type) and issubclass(each, Distribution) and each is not Distribution
]


def rank(inputs):
    return np.linalg.matrix_rank(inputs.covariance, tol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=8)
@given(data=st.data())
def test_every_family_is_drawn_and_prints_as_its_own_code(family, data):
    inputs = data.draw(distributions(family, min_dimension=2, rank="any"))
    rebuilt = eval(as_code(inputs), vars(oracles) | {"scipy": scipy})
    assert type(inputs) is family
    assert inputs.dimension >= 2
    np.testing.assert_allclose(rebuilt.sample(5, rng=0), inputs.sample(5, rng=0))


@settings(max_examples=40)
@given(distributions(rank="full"), distributions())
def test_rank_is_kept(full, positive):
    assert rank(full) == full.dimension
    assert rank(positive) >= 1


def test_flat_inputs_are_drawn():
    assert find(distributions(Gaussian), lambda each: rank(each) < each.dimension).dimension == 2
    assert find(distributions(rank="any"), lambda each: rank(each) == 0).dimension == 1


@settings(max_examples=30)
@given(distributions(Gaussian, rank="full"), st.data())
def test_targets_give_both_labels_at_any_scale(inputs, data):
    target = data.draw(halfspaces(inputs).filter(lambda each: each.weights.any()))
    assert 0.005 < (inputs.chow(target).value[-1] + 1) / 2 < 0.995


@settings(max_examples=40)
@given(worlds(), st.data())
def test_queries_keep_to_their_visibility_and_bounds(world, data):
    query = data.draw(queries(world.inputs, visible=2))
    x, y = world.sample(50, rng=0)
    for term in query.terms(world.inputs.dimension):
        assert 1 <= len(term.focus) <= 2
        assert len(term(x[:, term.focus], y)) == 50  # A term raises outside its bounds.


@settings(max_examples=30)
@given(noise_models(), noise_models("uniform", max_rate=0.1))
def test_noise_models(model, mild):
    assert isinstance(model, NoiseModel)
    assert isinstance(mild, UniformFlips)
    assert mild.rate <= 0.1


@pytest.mark.parametrize(
    "call",
    [
        lambda: distributions("gaussian"),
        lambda: distributions(min_dimension=3, max_dimension=2),
        lambda: distributions(rank=2),
        lambda: noise_models("loud"),
        lambda: noise_models(max_rate=0.5),
    ],
)
def test_bad_arguments_fail_at_once(call):
    with pytest.raises(ValueError, match=r"must|choose"):
        call()
