import numpy as np
import pytest

from sqlearn.data.choice import Roles
from sqlearn.data.dataset import Dataset
from sqlearn.data.memory import ArraySource
from sqlearn.data.reference import prepare_reference
from tests.fitting.worlds import COVARIANCE, NAMES, hide, inputs, people

ROWS = 6000
# A covariance entry has variance at most 2 / n; 5 standard errors on half of the rows.
MARGIN = 5 * np.sqrt(2 / (ROWS / 2))


def columns(x):
    return dict(zip(NAMES, x.T, strict=True))


def test_gaps_that_depend_on_other_values_leave_the_moments_right():
    x = inputs(ROWS, 0)
    x[np.random.default_rng(1).random(ROWS) < np.where(x[:, 0] > 0, 0.8, 0.1), 1] = np.nan
    assert abs(np.nanmean(x[:, 1])) > MARGIN, "dropping the rows with gaps would be caught"
    reference = prepare_reference(columns(x))
    np.testing.assert_allclose(reference.inputs.mean, 0, atol=MARGIN)
    np.testing.assert_allclose(reference.inputs.covariance, COVARIANCE, atol=MARGIN)
    assert reference.inputs.effective_size < 0.8 * ROWS
    assert reference.diagnostics[0].features == ("b",)


def test_a_reference_with_no_complete_row_still_gives_the_covariance():
    reference = prepare_reference(columns(hide(inputs(ROWS, 0), 0, visible=2)))
    np.testing.assert_allclose(reference.inputs.covariance, COVARIANCE, atol=MARGIN)


def test_filled_levels_keep_their_link_to_other_features():
    table = people(ROWS, 0)
    gappy = table.assign(smoking=table["smoking"].where(np.arange(ROWS) % 2 == 0))
    reference = prepare_reference({name: column.to_numpy() for name, column in gappy.items()})
    age, level = reference.inputs.points[1::2, :2].T
    current = level == reference.features[1].levels.index("current")
    truth = table["age"][table["smoking"] == "current"].mean()
    assert truth - 55 > 5
    assert age[current].mean() == pytest.approx(truth, abs=5 * 15 * np.sqrt(2 / current.sum()))


def test_fragments_cannot_be_a_reference():
    with pytest.raises(ValueError, match="Only 0 rows of the reference show 'a' together with 'b'"):
        prepare_reference(columns(hide(inputs(300, 0), 0)))
    with pytest.raises(ValueError, match="no values for 'c'"):
        prepare_reference(columns(inputs(300, 0) * [1, 1, np.nan]))


def test_weights_enter_averages_and_the_effective_size():
    levels = np.array(["x", "x", "y", "z"])
    reference = prepare_reference({"a": [1, 2, 3, 4], "k": levels}, weights=[0.5, 0.5, 2, 0])
    assert reference.inputs.mean[0] == pytest.approx(2.5)
    assert reference.inputs.effective_size == pytest.approx(9 / 4.5)
    assert reference.features[1].levels == ("y", "x")


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2, 1], r"row 2 is negative \(-2\)"),
        ([1, 1, None], "row 3 is missing"),
        ([0, 0, 0], "Every reference weight is 0"),
        ([1, np.inf, 1], "holds inf"),
        ([1, 1], "one weight a row"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        prepare_reference({"a": [1, 2, 3]}, weights=weights)


def test_complete_rows_stand_in_only_if_there_are_enough():
    def stand_in(*parts):
        return Dataset(
            [ArraySource(columns(x)) for x in parts], [], None, Roles(label="y")
        ).prepare()[0]

    x = np.vstack([inputs(60, 0), hide(inputs(500, 1), 0)])
    np.testing.assert_array_equal(stand_in(x[:30], x[30:]).inputs.points, x[:60])
    with pytest.raises(ValueError, match=r"only 20 of the 520 rows are complete.*--reference"):
        stand_in(x[40:])
