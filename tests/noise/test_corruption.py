import copy

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from oracles import NOISE_FAMILIES, MaliciousExamples, MassartNoise, Poison, TransitionFlips
from sqlearn import corrupt
from sqlearn.experiments.robustness.coded_table import CodedTable
from sqlearn.experiments.robustness.corruption import edited_table
from tests.margins import margin

families = pytest.mark.parametrize("name", NOISE_FAMILIES)


def numbers(rows, classes=3):
    x = np.random.default_rng(0).normal(size=(rows, classes))
    return x, x.argmax(axis=1)


def clinic(rows=300):
    rng = np.random.default_rng(1)
    x, y = numbers(rows)
    frame = pd.DataFrame(
        {
            "dose": np.where(rng.random(rows) < 0.1, np.nan, x[:, 0]).astype(np.float32),
            "age": pd.array(
                np.where(rng.random(rows) < 0.1, None, (50 + 9 * x[:, 1]) // 1), "Int64"
            ),
            "town": rng.choice(np.array(["Ayr", "Ely", None]), rows),
            "ward": pd.Categorical(rng.choice([10, 20, 30], rows)),
            "seen": pd.date_range("2020-01-01", periods=rows),
            "smoker": x[:, 2] > 0,
        }
    ).set_axis(rng.permutation(rows) // 2)
    labels = pd.Categorical(np.array(["flu", "cold", "gout"])[y])
    return frame, pd.Series(labels, frame.index, name="illness")


def differing(first, second):
    first, second = (pd.DataFrame(each).astype(object).fillna("gap") for each in (first, second))
    return (first.to_numpy() != second.to_numpy()).any(axis=1)


@families
def test_a_frame_keeps_its_types_and_changed_marks_exactly_the_rows_that_differ(name):
    X, y = clinic()
    noisy = corrupt(X, y, name, 0.3, rng=0)
    pd.testing.assert_frame_equal(X, clinic()[0])
    pd.testing.assert_series_equal(y, clinic()[1])
    assert noisy.X.dtypes.equals(X.dtypes)
    assert (noisy.y.dtype, noisy.y.name) == (y.dtype, y.name)
    assert noisy.X.index.equals(X.index)
    assert noisy.y.index.equals(y.index)
    assert noisy.changed.any()
    assert (noisy.changed == differing(noisy.X, X) | differing(noisy.y, y)).all()


@pytest.mark.parametrize("name", ["boundary", "attribute", "malicious"])
@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda f: pa.Table.from_pandas(f, preserve_index=False), lambda t: t.to_pandas()),
        (lambda f: f.to_dict("list"), pd.DataFrame),
        (lambda f: f.to_numpy(), pd.DataFrame),
        (lambda f: f.to_numpy().tolist(), pd.DataFrame),
        (lambda f: f.set_axis(range(3), axis=1), pd.DataFrame),
    ],
)
def test_every_container_gets_the_same_noise(name, wrap, unwrap):
    X, y = clinic(100)
    X = X[["dose", "town", "smoker"]].astype({"dose": float})
    expected, given = corrupt(X, y, name, 0.3, rng=0), wrap(X)
    before = copy.deepcopy(given)
    noisy = corrupt(given, list(y), name, 0.3, rng=0)
    assert type(noisy.X) is type(given)
    assert noisy.y == list(expected.y)
    assert not differing(unwrap(noisy.X), expected.X).any()
    assert not differing(unwrap(given), unwrap(before)).any()


@families
@pytest.mark.parametrize("classes", [2, 4])
def test_the_realised_rate_is_the_stated_one(name, classes):
    x, y = numbers(10_000, classes)
    share = {"class-conditional": 0.3 * np.mean(y > 0), "massart": 0.15}
    share["attribute"] = 1 - 0.7**classes
    changed = corrupt(x, y, name, 0.3, rng=1).changed
    assert abs(changed.mean() - share.get(name, 0.3)) <= margin(len(y))


def test_margin_noise_gives_rows_near_the_boundary_the_second_best_class():
    x, y = numbers(3000)
    _, seen, changed = corrupt(x, y, "boundary", 0.1, rng=0)
    scores = CodedTable(x, y, np.arange(3)).world(np.arange(3000)).target.scores(x)
    lead = np.diff(np.sort(scores, axis=1)[:, -2:])[:, 0]
    assert 0 < lead[changed].max() <= np.sort(lead)[600]  # The nearest fifth tosses a coin.
    others = np.where(y[:, None] == np.arange(3), -np.inf, scores)
    assert (seen[changed] == others.argmax(axis=1)[changed]).all()
    assert np.mean(scores.argmax(axis=1) == y) > 1 / 3 + margin(3000)  # It is no guess.


def test_labels_keep_their_usual_spelling_and_a_row_without_one_is_left_alone():
    y = [" YES", "yes", "yes", "no", None, ""]
    noisy = corrupt(["a document"] * 6, y, TransitionFlips([[0, 1], [0, 1]]))
    assert noisy.y == [" YES", "yes", "yes", "yes", None, ""]
    assert noisy.changed.tolist() == [False, False, False, True, False, False]


def test_models_see_numbers_in_their_own_units():
    x, y = numbers(500)
    changed = corrupt(100 + x, y, MassartNoise(0.4, lambda x: 0.4 * (x[:, 1] > 101)), rng=0).changed
    assert x[changed, 1].min() > 1
    noisy = corrupt(x, y, MaliciousExamples(0.2, Poison([7.5, 8, 9], 2)), rng=0)
    assert (noisy.X[noisy.changed] == [7.5, 8, 9]).all()
    assert (noisy.y[noisy.changed] == 2).all()


def test_attribute_noise_moves_gaps_and_invents_no_value():
    X, y = clinic()
    dose = corrupt(X, y, "attribute", 0.4, rng=0).X["dose"]
    assert set(dose.dropna()) <= set(X["dose"].dropna())
    assert (dose.isna().to_numpy() & X["dose"].notna().to_numpy()).any()


@families
def test_rows_that_are_held_out_neither_change_nor_shape_the_noise(name):
    (x, y), train = numbers(200), np.arange(100)
    model = NOISE_FAMILIES[name](0.3)
    edits, labels = CodedTable(x, y, np.arange(3)).corrupted(model, train, 0)
    part = corrupt(x[train], y[train], model, rng=0)
    assert (np.vstack([part.X, x[100:]]) == edited_table(x, edits)).all()
    assert (labels == np.append(part.y, y[100:])).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"noise": "masart"}, "massart"),
        ({"rate": None}, "needs a rate"),
        ({"rate": 0.5}, r"\[0, 0.5\)"),
        ({"noise": MassartNoise(0.1)}, "its own rate"),
        ({"noise": TransitionFlips(np.eye(2)), "rate": None}, "for 2 classes"),
        ({"y": [0, 1]}, "20 rows, but y has 2"),
        ({"y": np.zeros(20)}, "one class"),
        ({"y": np.eye(20)}, "one label for each row"),
        ({"X": np.eye(50), "y": np.arange(50) / 7}, "measurement"),
        ({"X": "table.csv"}, "must be an array"),
        ({"X": sparse.eye(20), "noise": "boundary"}, "dense table"),
    ],
)
def test_bad_input_is_refused(change, message):
    x, y = numbers(20)
    with pytest.raises(ValueError, match=message):
        corrupt(**{"X": x, "y": y, "rate": 0.2} | change)
