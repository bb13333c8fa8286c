"""Codes for a missing value are refused or declared, and honest columns pass."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sqlearn import FragmentClassifier
from sqlearn.data.choice import find_identifiers
from sqlearn.data.codes import Codes, Declarations, ends_of, likely_codes, merged_ends
from sqlearn.data.features import Feature
from sqlearn.data.frames import plain_column
from sqlearn.data.precision import as_written
from tests.fitting.worlds import fragments, frame, inputs

X, Y = fragments()
REFERENCE = inputs(3000, 1)
BMI = np.linspace(16, 52, 400)


@pytest.mark.parametrize(
    ("rest", "codes"),
    [
        (BMI, [-999]),
        (BMI, [99]),
        (BMI, [99.9]),
        (BMI, [-999, 9999]),
        (BMI, [997, 998, 999]),
        (BMI, [12345]),
        (BMI + 1960, [0]),
        (np.r_[BMI, 5000], [999]),  # Beyond the code lies a slip of the pen.
        (np.arange(400) % 5 + 1, [9]),
        (np.arange(400) % 2, [-9]),
        (np.geomspace(1, 1e6, 400), [-999]),
    ],
    ids=lambda value: str(value) if isinstance(value, list) else "",
)
def test_codes_are_found(rest, codes):
    assert likely_codes(ends_of(np.r_[rest, np.repeat(codes, 5)])) == codes


@pytest.mark.parametrize("levels", [[0, 99], [3, 6, 7], [0, 1, 100], range(10), range(-9, 100)])
def test_scales_are_no_codes(levels):
    assert likely_codes(ends_of(np.repeat(np.array(levels, dtype=float), 50))) == []


def test_long_tails_are_no_codes():
    rng = np.random.default_rng(0)
    for size in [100, 1000, 20_000] * 10:
        tails = [rng.standard_cauchy(size), rng.pareto(0.7, size), rng.lognormal(2, 2, size)]
        for tail in [*tails, tails[2] * (rng.random(size) < 0.1)]:
            assert likely_codes(ends_of(tail.round())) == []


def test_the_ends_of_parts_add_up():
    values = np.random.default_rng(0).poisson(30, 900).astype(float)
    assert merged_ends(ends_of(values[:40]), ends_of(values[40:])) == ends_of(values)


def test_a_columns_own_declaration_wins_and_labels_are_exempt():
    codes = Declarations.of([99, "Dose=-1"], {"age": 99.0}, exempt=["n"])
    assert codes.for_column("dose") == Codes(["-1", "99"])
    assert codes.for_column("AGE") == Codes([], ["99.0"])
    assert not codes.for_column("n")
    with pytest.raises(ValueError, match="both missing and not"):
        Declarations.of(99, "99.0")


def with_code(values, code=-999):
    coded = values.copy()
    coded[::40, 1] = code
    return coded


@pytest.mark.parametrize("shape", [np.asarray, np.asfortranarray, frame])
def test_a_code_is_refused_then_declared_and_remembered(shape):
    with pytest.raises(ValueError, match=r"In the data, '(b|x1)' is -999 in [\d,]+ rows"):
        FragmentClassifier(shape(REFERENCE)).fit(shape(with_code(X)), Y)
    with pytest.raises(ValueError, match=r"In the reference, '(b|x1)' is -999 in 75 rows"):
        FragmentClassifier(shape(with_code(REFERENCE))).fit(shape(X), Y)
    declared, gappy = (
        FragmentClassifier(shape(with_code(REFERENCE, code)), missing=-999).fit(
            shape(with_code(X, code)), Y
        )
        for code in (-999, np.nan)
    )
    assert_allclose(declared.coef_, gappy.coef_)
    rows = np.array([[1, -999, 0], [1, np.nan, 0]])
    assert_allclose(*declared.predict_proba(shape(rows)))


def test_a_far_value_can_be_kept_and_is_otherwise_named_in_prediction():
    rows = frame(with_code(REFERENCE, 99))
    model = FragmentClassifier(not_missing={"b": 99}).fit(rows, Y[:3000])
    with warnings.catch_warnings(action="error"):
        model.predict(rows)
    with pytest.warns(UserWarning, match="'a' is far outside.* 1 row.*-999"):
        model.predict(frame(np.array([[-999.0, 0, 0], [0, 0, 0]])))


def test_a_level_called_na_is_named_and_can_be_kept():
    rows = frame(REFERENCE).assign(region=np.resize(["NA", "EU", "EU"], 3000))
    y = (rows.region == "NA") * 2 + rows.a > np.random.default_rng(0).logistic(size=3000)
    with pytest.warns(UserWarning, match="'NA' in 'region' was read as a gap"):
        FragmentClassifier().fit(rows, y)
    model = FragmentClassifier(not_missing="NA").fit(rows, y)
    assert model.coef_names_[-1] == 'region="NA"'
    north, europe = model.decision_function(rows[:2].assign(a=0, b=0, c=0))
    assert north - europe == pytest.approx(model.coef_[0, -1])
    counts = {"feature": ["region", ""], "level": ["NA", "EU"], "cases": [70, 60]}
    model.set_params(reference=rows).fit_counts(counts | {"controls": [30, 140]})
    assert model.findings_.rows == 300


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_narrow_floats_are_the_decimals_that_they_print_as(dtype):
    rng = np.random.default_rng(0)
    typed = np.r_[np.arange(-999, 999) / 10, np.arange(999) / 1000, 0, np.nan, np.inf]
    assert_array_equal(as_written(typed.astype(dtype)), typed)
    drawn = rng.normal(size=(50, 20)).astype(dtype).T
    assert_array_equal(as_written(drawn).astype(dtype), drawn)
    for column in (pd.Series([0.7], dtype=dtype), [dtype(0.7)], pa.array(np.array([0.7], dtype))):
        assert Feature("x").code(plain_column(column)).tolist() == [0.7]


@pytest.mark.parametrize("levels", [["no", "yes"], [3, 5]])
def test_a_null_in_a_dictionary_column_is_a_gap(levels):
    values = [*levels, None]
    array = pa.array(values).dictionary_encode()
    for column in (array, pa.chunked_array([array]), pd.Series(values, dtype="category")):
        assert plain_column(column).tolist() == values


def test_arrow_labels_with_nulls_fit_as_pandas_ones():
    labels = pd.Series(np.where(Y, "yes", "no"), dtype="category").where(np.arange(len(Y)) % 3 > 0)
    model = FragmentClassifier(frame(REFERENCE))
    expected = model.fit(frame(X), labels).coef_
    assert_allclose(model.fit(pa.table(frame(X)), pa.array(labels)).coef_, expected)


def test_underscores_make_no_number():
    with pytest.raises(ValueError, match="holds '1_2'"):
        Feature("x").code(["1", "1_2"])
    assert Feature("ward", ["1_2", "12"]).code(["12", "1_2"]).tolist() == [1, 0]


def test_timestamps_and_row_numbers_are_no_features():
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=20).repeat(15)
    identifiers = {
        "iso": days.astype(str),
        "typed": days.strftime("%d/%m/%Y %H:%M"),
        "seconds": 1.7e9 + np.arange(300) * 61.5,
        "logged_at": rng.permutation(1.7e12 + np.arange(300) * 6e4),
        "shuffled": rng.permutation(300) + 1001,
        "filtered": np.flatnonzero(rng.random(1000) < 0.5)[:300],
    }
    features = {
        "income": np.sort(rng.choice(10**5, 300, replace=False)),
        "age": np.sort(rng.integers(18, 90, 300)),
        "revenue": rng.uniform(1e9, 2e9, 300),
        "time": rng.exponential(size=300),
        "band": np.resize(np.array(["10-19", "20-29"], dtype=object), 300),
    }
    columns = {name: np.asarray(column) for name, column in (identifiers | features).items()}
    assert find_identifiers(columns, ()) == list(identifiers)


@pytest.mark.parametrize("reference", [False, True])
def test_strays_in_an_unlabelled_row_do_not_stop_a_fit(reference):
    rows, y = frame(REFERENCE).assign(group=np.resize(["p", "q"], 3000)), Y[:3000].tolist()
    model = FragmentClassifier(rows if reference else None)
    expected = model.fit(rows, y).coef_
    stray = pd.concat([rows, pd.DataFrame({"a": ["see note"], "group": ["stray"]})])
    assert_allclose(model.fit(stray, [*y, None]).coef_, expected)


def test_a_frequency_table_is_refused():
    table = pd.DataFrame({"sex": list("MMFF"), "Freq": [512, 313, 89, 19]})
    with pytest.raises(ValueError, match="frequency table, in which 'Freq'"):
        FragmentClassifier().fit(table, [1, 0, 1, 0])
