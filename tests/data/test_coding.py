import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from sqlearn.data.features import MOST_LEVELS, Feature, code_columns, describe_features
from sqlearn.data.labels import Labels, code_labels, find_classes
from sqlearn.data.names import match_columns
from sqlearn.fitting.options import Options


def find_labels(*values, **options):
    return Labels.of(find_classes(*values, **options))


@pytest.mark.parametrize(
    ("values", "negative", "positive", "codes"),
    [
        (["yes", "no", " YES", "No", "no", "yes"], "no", "yes", [1, 0, 1, 0, 0, 1]),
        (["TRUE", "false", "True", "TRUE"], "false", "TRUE", [1, 0, 1, 1]),
        ([True, False], False, True, [1, 0]),
        ([-1, 1, 1], -1, 1, [0, 1, 1]),
        ([2, 1], 1, 2, [1, 0]),
        (["10", "9", "9.0", "9"], "9", "10", [1, 0, 0, 0]),
        (["control", "Case"], "control", "Case", [0, 1]),
        (["spam", "ham"], "ham", "spam", [1, 0]),
        ([1, None, 0, np.nan, pd.NA, " "], 0, 1, [1, np.nan, 0, np.nan, np.nan, np.nan]),
        (np.array([1.0, np.nan, 0.0, np.nan]), 0.0, 1.0, [1, np.nan, 0, np.nan]),
    ],
)
def test_labels_are_coded_as_meant(values, negative, positive, codes):
    labels = find_labels(values)
    assert labels == Labels(negative, positive)
    assert type(labels.positive) is type(positive)
    np.testing.assert_array_equal(code_labels(labels.classes, values), codes)


def test_the_commonest_spelling_and_a_chosen_positive_are_kept():
    assert find_labels(["YES", "yes", "no"], [1, 90, 9]).positive == "yes"
    assert find_labels(["dead", "alive"], positive=" ALIVE") == Labels("dead", "alive")
    with pytest.raises(ValueError, match=r"'ill' does not occur.*'alive', 'dead'"):
        find_labels(["dead", "alive"], positive="ill")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["a", "b", "c"], "3 classes: 'a', 'b', 'c'"),
        (["Yes", "yes", None], "one class only, 'Yes'"),
        ([None, np.nan], "Every label is missing"),
        ([0.1, 0.2, 0.3], "3 continuous values"),
        ([0, np.inf], "finite"),
    ],
)
def test_labels_that_are_not_two_classes_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        find_labels(values)


def test_case_and_spaces_make_no_new_level():
    column = np.array(
        ["Ex smoker", "never", " NEVER", "ex  smoker ", "never", None, "Unknown"], dtype=object
    )
    [feature] = describe_features({"smoking": column})
    assert feature.levels == ("never", "Ex smoker")
    np.testing.assert_array_equal(feature.code(column), [1, 0, 0, 1, 0, np.nan, np.nan])


def test_numeric_levels_match_their_text():
    [feature] = describe_features({"cp": np.array([4.0, 10, 2, 4])}, categorical=["CP "])
    assert feature.levels == ("4", "2", "10")
    assert feature.code(["2.0", 10, " 4"]).tolist() == [1, 2, 0]


def test_truth_values_match_ones_and_zeros():
    assert Feature("ill", ["False", "True"]).code(np.array([1.0, 0.0])).tolist() == [1, 0]
    assert code_labels((0, 1), [True, "FALSE"]).tolist() == [1, 0]


def test_a_level_that_the_reference_lacks_is_refused_by_name():
    with pytest.raises(ValueError, match="'smoking' has the level 'pipe', which the reference"):
        Feature("smoking", ["never", "current"]).code(["never", "pipe"])


def test_stray_text_does_not_turn_measurements_into_levels():
    with pytest.raises(ValueError, match="'chol' holds numbers, but also '<100'"):
        describe_features({"chol": np.array([180, 190.5, "<100", 220], dtype=object)})
    with pytest.raises(ValueError, match=r"'chol' is a number.*'high'"):
        Feature("chol").code([180, "high"])


def test_an_identifier_is_not_a_category():
    with pytest.raises(ValueError, match="'id' has 201 different values"):
        describe_features({"id": np.array([f"p{n}" for n in range(MOST_LEVELS + 1)])})


def test_too_many_features_are_refused_before_any_work():
    with pytest.raises(ValueError, match="5,000 weights, and the limit is"):
        describe_features({f"x{n}": None for n in range(5000)})


def test_dates_are_refused_by_name():
    with pytest.raises(ValueError, match="'seen' holds dates"):
        Feature("seen").code(np.array(["2020-01-01", "NaT"], dtype="datetime64[ns]"))


def test_columns_are_matched_by_name():
    columns = {"id": ["p", "q"], " B": [3, pd.NA], "a": [1, 2]}
    coded = code_columns([Feature("A"), Feature("b")], columns)
    np.testing.assert_array_equal(coded, [[1, 3], [2, np.nan]])
    assert match_columns(["t", "T"], ["T", "t"]) == [1, 0]
    with pytest.raises(ValueError, match="more than one column"):
        match_columns(["age"], ["Age", "AGE"])
    with pytest.raises(ValueError, match="no column 'bmi' in the reference"):
        match_columns(["bmi"], ["age"])


def test_cells_get_distinct_short_names():
    assert Feature("x").describe_cells([50, 60.12345]) == [
        "under 50",
        "50 to under 60.12",
        "60.12 and over",
    ]
    assert Feature("x").describe_cells([100001, 100002])[1] == "100001 to under 100002"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"case_control": True}, "--prevalence"),
        ({"prevalence": 0.1}, "--case-control"),
        ({"matched": ["age"]}, "--case-control"),
        ({"case_control": True, "prevalence": 1}, "between 0 and 1"),
        ({"noise_rate": 0.5}, "noise_rate"),
        ({"learner": "cover"}, "no learn"),
    ],
)
def test_options_that_contradict_each_other_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Options(**options)


def test_the_pipeline_loads_no_heavy_library():
    code = (
        "import sys, sqlearn.fitting.analysis;"
        "print(*{'sklearn', 'pandas', 'duckdb', 'scipy.stats'} & set(sys.modules))"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert loaded.stdout.strip() == ""
