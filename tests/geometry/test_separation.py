import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linprog

from sqlearn.geometry import GaveUp, Inseparable, separate
from sqlearn.geometry.overlap import proved_overlap
from sqlearn.geometry.products import product, upper_gram

RNG = np.random.default_rng(0)
BASE = RNG.standard_normal((3000, 6))
LABELS = BASE @ RNG.standard_normal(6) > 0.3
ONE_HOT = np.eye(3)[RNG.integers(3, size=3000)]
TABLES = {
    "plain": BASE,
    "offset": BASE + 1e9,
    "scales": BASE * np.logspace(-150, 150, 6),
    "rotated": BASE * np.logspace(0, -9, 6) @ np.linalg.qr(RNG.standard_normal((6, 6)))[0],
    "duplicate and constant": np.column_stack([BASE, BASE, np.full(3000, 0.1)]),
    "a rounded total": np.column_stack([BASE, BASE.sum(axis=1), 1.8 * BASE[:, 0] + 32]),
    "one-hot": np.column_stack([BASE, ONE_HOT, 3 * ONE_HOT[:, 0]]),
    "outliers": np.column_stack([BASE, RNG.standard_cauchy(3000) ** 3]),
}


def separable_by_highs(x, y):
    rows = np.column_stack([x, np.ones(len(x))]) * np.where(y, -1, 1)[:, None]
    return linprog(np.zeros(rows.shape[1]), rows, -np.ones(len(x)), bounds=(None, None)).success


@pytest.mark.parametrize("name", TABLES)
def test_awkward_columns_change_neither_answer(name):
    x = TABLES[name]
    assert (separate(x, LABELS).predict(x) == LABELS).all()
    flipped = LABELS ^ (np.arange(3000) % 100 == 7)
    with pytest.raises(Inseparable, match="proved inseparable") as caught:
        separate(x, flipped)
    rows = caught.value.rows
    assert len(rows) <= x.shape[1] + 2
    assert not separable_by_highs(BASE[rows], flipped[rows])


@settings(max_examples=150)
@given(st.data(), st.integers(1, 12), st.integers(1, 4))
def test_on_grids_full_of_ties_it_decides_as_a_linear_program_does(data, rows, columns):
    x = data.draw(arrays(int, (rows, columns), elements=st.integers(-2, 2), fill=st.nothing()))
    y = data.draw(arrays(bool, rows, fill=st.nothing()))
    if separable_by_highs(x, y):
        assert (separate(x, y).predict(x) == y).all()
    else:
        with pytest.raises(Inseparable) as caught:
            separate(x, y)
        assert not separable_by_highs(x[caught.value.rows], y[caught.value.rows])


def test_one_wrong_label_outside_the_working_rows_is_proved_and_named():
    wrong = np.arange(3000) == 1234
    with pytest.raises(Inseparable) as caught:
        separate(BASE, LABELS ^ wrong)
    assert 1234 in pickle.loads(pickle.dumps(caught.value)).rows


@pytest.mark.parametrize("power", [5, 9])
def test_extreme_outliers_in_columns_that_do_not_matter(power):
    x = np.column_stack([BASE, np.random.default_rng(1).standard_cauchy((3000, 2)) ** power])
    assert (separate(x, LABELS).predict(x) == LABELS).all()


@pytest.mark.parametrize("shape", [(5, 3), (333, 101), (20, 300)])
def test_products_in_pieces_equal_whole_ones(shape):
    rng = np.random.default_rng(0)
    rows, square = rng.normal(size=shape), rng.normal(size=(shape[1],) * 2)
    assert np.allclose(product(rows, square), rows @ square)
    assert np.allclose(product(rows, np.triu(square), upper=True), rows @ np.triu(square))
    assert np.allclose(np.triu(upper_gram(rows)), np.triu(rows.T @ rows))


def test_a_column_that_only_one_row_uses_can_save_it():
    rare = np.arange(3000) == 1234
    x, y = np.column_stack([BASE, rare]), LABELS ^ rare
    assert (separate(x, y).predict(x) == y).all()


def test_a_gap_too_fine_to_find_is_not_called_inseparable():
    assert separate([[0], [1], [1 + 1e-12], [2]], [0, 0, 1, 1]).predict([[1.1]]) == 1
    with pytest.raises(GaveUp, match="neither"):
        separate([[0], [1], [np.nextafter(1, 2)], [2]], [0, 0, 1, 1])


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("seed", range(12))
def test_decimal_grids_with_mixed_labels_on_the_boundary_are_decided(seed, offset):
    rng = np.random.default_rng(seed)
    whole = rng.integers(-10, 11, (200, 3))
    x, scores = whole * 0.1 + offset, whole @ rng.integers(1, 4, 3)
    y = np.where(scores == 1, rng.random(200) < 0.5, scores > 1)
    try:
        assert (separate(x, y).predict(x) == y).all()
    except Inseparable as proof:
        rows, message = proof.rows, str(pickle.loads(pickle.dumps(proof)))
        as_decimals = proof.as_decimals
        assert not separable_by_highs(whole[rows], y[rows])
        assert ("as decimals" in message) == as_decimals


def test_wide_tables_where_cuts_share_a_recentring():
    x = np.random.default_rng(0).standard_normal((3000, 60))
    y = x @ np.arange(60) > 20
    assert (separate(x, y).predict(x) == y).all()
    with pytest.raises(Inseparable):
        separate(x, y ^ (np.arange(3000) % 20 == 7))


@pytest.mark.parametrize("others", [[], [[1, 1]]])
def test_a_point_one_bit_outside_a_hull_gives_no_proof(others):
    signs = np.array([-1.0, 1, 1] + [1] * len(others))
    for height, meets in [(0.5, True), (np.nextafter(0.5, 0), False)]:
        x = np.array([[0.5, height], [0, 1], [1, 0], *others])
        assert (proved_overlap(x, signs, np.arange(len(x))) is not None) == meets


@pytest.mark.parametrize("y", [[0, 1, 1], [-1, 1, 1], [False, True, True], [1, 1, 1], [-1, -1, -1]])
def test_every_coding_of_labels(y):
    x = [[0, 5], [1, 5], [2, 5]]
    assert separate(x, y).predict(x).tolist() == [label > 0 for label in y]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.array([[0.0], [np.nan]]), [0, 1], "X holds nan"),
        ([[0], [1]], [0, np.nan], "label nan"),
        ([[0], [1], [2]], [-1, 0, 1], "label -1"),
        ([[0], [1]], ["no", "yes"], "label 'no'"),
        ([[0], [1]], [1], "one label a row"),
        ([0, 1], [0, 1], "shape"),
        (np.empty((0, 2)), [], "must have a row"),
        (np.zeros((2, 1001)), [0, 1], "1,000 columns"),
        ([[-1.7e308], [1.7e308]], [0, 1], "Rescale"),
    ],
)
def test_bad_input_names_its_cause(x, y, message):
    with pytest.raises(ValueError, match=message):
        separate(x, y)
