import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oracles import (
    AdversarialOracle,
    Atoms,
    BooleanCube,
    CellQuery,
    ClassFlips,
    ExactOracle,
    FragmentQuery,
    Halfspace,
    MassartNoise,
    Query,
    SampleOracle,
    UnanswerableQuery,
)
from oracles.backends.adversarial import STRATEGIES
from sqlearn.experiments.robustness.worst_case import worst_answers
from sqlearn.learners.fit import Fit

INPUTS = BooleanCube(3, [0.5, 0.3, 0.6])
TARGET, DECOY = Halfspace([2, 1, 1], 1.5), Halfspace([-1, 1, 2], 0.5)
NOISE = [
    {},
    {"rate": 0.2, "bound": 0.3},
    {"model": ClassFlips(0.1, 0.3)},
    {"model": MassartNoise(0.3)},
]


def queries(tolerance):
    return [
        Query(lambda x, y: x[:, 0] * y, (0,), tolerance),
        Query(lambda x, y: (2 * y - 1)[:, None] * x, None, tolerance, (-1, 1)),
        FragmentQuery(lambda focus, x, y: x[:, 0] == y, tolerance=tolerance),
        CellQuery((0, 2), [[0.5], [0.5]], tolerance),
    ]


def hostile(exact, strategy, **options):
    decoy = DECOY if strategy == "decoy" else None
    return AdversarialOracle(exact, strategy, decoy=decoy, rng=0, **options)


@pytest.mark.parametrize("strategy", STRATEGIES)
@settings(max_examples=20)
@given(noise=st.sampled_from(NOISE), tolerance=st.none() | st.floats(1e-6, 2))
def test_answers_are_legal(strategy, noise, tolerance):
    exact = ExactOracle(INPUTS, TARGET, **noise)
    oracle = hostile(exact, strategy)
    assert oracle.noise == exact.noise
    for answer, truth in zip(oracle.ask(queries(tolerance)), exact.ask(queries(None)), strict=True):
        assert np.abs(answer.value - truth.value).max() <= answer.tolerance == (tolerance or 1e-3)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("noise", NOISE)
def test_no_field_gives_the_truth_away(strategy, noise):
    exact, [*_, cells] = ExactOracle(INPUTS, TARGET, **noise), queries(0.013)
    [answer], [truth] = hostile(exact, strategy).ask([cells]), exact.ask([cells])
    transition = np.eye(2) if answer.correction is None else answer.correction
    assert np.abs(answer.value - truth.value).max() > 0.006
    np.testing.assert_allclose(answer.frequencies, answer.value @ transition)
    assert answer.effective_size == pytest.approx(1 / (8 * 0.013**2))


def test_wide_tolerances_hide_the_target_entirely():
    exact = ExactOracle(INPUTS, TARGET)
    lures = ExactOracle(INPUTS, DECOY).ask(queries(None))
    for answer, lure in zip(hostile(exact, "decoy").ask(queries(2)), lures, strict=True):
        np.testing.assert_allclose(answer.value, lure.value, atol=1e-12)

    joint, signed, agreement, cells = hostile(exact, "no signal").ask(queries(1))
    np.testing.assert_allclose([joint.value, agreement.value], [0.25, 0.5])
    np.testing.assert_allclose(signed.value, 0, atol=1e-12)
    np.testing.assert_allclose(cells.value[..., 0], cells.value[..., 1])


def test_rounding_makes_close_targets_look_alike():
    inputs, query = Atoms(np.arange(100)[:, None]), Query(lambda x, y: y, (), 0.05)
    oracles = [hostile(ExactOracle(inputs, Halfspace([1], t)), "round") for t in (46.5, 52.5)]
    assert oracles[0].ask([query])[0].value == pytest.approx(oracles[1].ask([query])[0].value)


def test_visibility_is_kept():
    with pytest.raises(UnanswerableQuery):
        hostile(ExactOracle(INPUTS, TARGET, visible=1), "round").ask(queries(0.1))


@attrs.frozen
class Gullible:
    """Moves its threshold by a sum of answers' errors, in a pattern that no fixed strategy has."""

    def learn(self, oracle):
        [answer] = oracle.ask([Query(lambda x, y: np.tile(y[:, None], 8), (), 0.01)])
        drift = (answer.value - 0.5) @ [1, -1, -1, 1, 1, -1, 1, -1]
        return Fit(Halfspace([1], 499.5 + 1000 * drift))


def test_the_search_finds_the_worst_answers_and_replays_them():
    target = Halfspace([1], 499.5)
    exact = ExactOracle(Atoms(np.arange(1000)[:, None]), target)
    assert worst_answers(Gullible(), exact, target, attempts=4, rng=0).error == 0
    worst = worst_answers(Gullible(), exact, target, attempts=400, rng=0)
    assert worst.error == pytest.approx(8 * 0.01)
    assert Gullible().learn(worst.adversary) == worst.fit


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ExactOracle(INPUTS, TARGET), "sly"), "one of round"),
        ((ExactOracle(INPUTS, TARGET), "decoy"), "go together"),
        ((SampleOracle(INPUTS, TARGET, samples=10),), "no budget"),
    ],
)
def test_bad_adversaries_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        AdversarialOracle(*arguments)
