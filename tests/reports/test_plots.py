import io

import numpy as np
import pytest
from scipy import stats

from oracles import Empirical, ExactOracle, Gaussian, Halfspace, World
from sqlearn import histogram_loss, load_results
from sqlearn.experiments.snapshots import snapshots
from sqlearn.reports import plot_boundaries, plot_curves, plot_loss_histogram
from tests.margins import margin
from tests.reports.examples import results

INPUTS = Gaussian([0, 0], [[1, 0.5], [0.5, 1]])
TARGET = Halfspace([1, -2], 0.3)


def labelled(ax, start):
    [artist] = [each for each in ax.get_children() if str(each.get_label()).startswith(start)]
    return artist


def band(ax, x):
    vertices = ax.collections[0].get_paths()[0].vertices
    return np.unique(vertices[vertices[:, 0] == x, 1])


def recorded(world, hypothesis):
    return results([snapshots(world, hypothesis)], kind="learn")


def test_a_curve_has_means_and_students_intervals_in_the_order_of_x(ax):
    values = {2: [5.0, 6.0, 8.0, 6.5], 1: [3.0, 3.5, 4.5, 4.0]}
    trials = [
        {"who": who, "n": n, "y": y + shift}
        for who, shift in (("a", 0), ("b", 10), ("c", 20))
        for n in values
        for y in values[n]
    ]
    plot_curves(ax, results(trials, ["who", "n"]), "y", where={"who": ["a", "b"]})
    assert [text.get_text() for text in ax.get_legend().texts] == ["a", "b"]
    np.testing.assert_allclose(labelled(ax, "b").get_xydata(), [[1, 13.75], [2, 16.375]])
    np.testing.assert_allclose(band(ax, 2), stats.ttest_1samp(values[2], 0).confidence_interval())


def test_a_yes_or_no_column_has_an_exact_interval(ax):
    plot_curves(ax, results([{"n": n, "y": i < n} for n in (3, 9) for i in range(9)], "n"), "y")
    for n in (3, 9):
        np.testing.assert_allclose(band(ax, n), stats.binomtest(n, 9).proportion_ci())


def test_own_intervals_bounds_and_limits_are_drawn_where_they_apply(ax):
    scenario = """expect = [
        { column = "y", at_most = 90 },
        { column = "y", at_least = 3, where = { n = 4 } },
        { column = "y", at_most = 2, statistic = "slope", against = "n" },
        { column = "other", at_most = 1 },
    ]"""
    trials = [
        {"n": n, "y": 2 * n, "y_low": n, "y_high": 3 * n, "y_upper_bound": 5 * n} for n in (1, 4)
    ]
    plot_curves(ax, results(trials, "n", scenario=scenario), "y")
    assert (ax.get_xscale(), ax.get_yscale(), len(ax.get_legend().texts)) == ("log", "log", 4)
    assert band(ax, 4).tolist() == [4, 12]
    assert labelled(ax, "y upper bound").get_ydata().tolist() == [5, 20]
    assert list(labelled(ax, "expected: mean y <= 90").get_ydata()) == [90, 90]
    assert labelled(ax, "expected: mean y >= 3").get_xydata().tolist() == [[4, 3]]
    assert labelled(ax, "expected: slope <= 2").get_xydata().tolist() == [[1, 2], [4, 32]]
    assert ax.get_ylim()[1] > 90


def test_settings_that_are_words_get_a_row_each(ax):
    scenario = 'expect = [{ column = "y", at_most = 5, where = { who = "b" } }]'
    trials = [{"who": "a", "y": 1}, {"who": "a", "y": 2}, {"who": "b", "y": 4}]
    plot_curves(ax, results(trials, ["who"], scenario=scenario), "y")
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["a", "b"]
    assert ax.lines[1].get_xydata().tolist() == [[1.5, 0], [4, 1]]
    assert labelled(ax, "expected").get_segments()[0].tolist() == [[5, 0.5], [5, 1.5]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": "eror"}, "'error'"),
        ({"x": "status"}, "number in the column 'status'"),
        ({"where": {"rat": 0.1}}, "'rate'"),
        ({"where": {"rate": 0.2}}, "matches no row"),
    ],
)
def test_a_wrong_column_or_setting_is_named(ax, small, arguments, message):
    with pytest.raises(ValueError, match=message):
        plot_curves(ax, load_results(small), **arguments)


def test_saved_boundaries_lie_on_the_target_and_the_hypothesis(ax, small):
    found = load_results(small)
    plot_boundaries(ax, found, where={"rate": 0.3})
    *weights, threshold = found.trials[2]["hypothesis"]
    _, *outlines = ax.collections
    for outline, halfspace in zip(outlines, [TARGET, Halfspace(weights, threshold)], strict=True):
        vertices = outline.get_paths()[0].vertices
        assert len(vertices) > 10
        np.testing.assert_allclose(halfspace.margin(vertices), 0, atol=1e-9)
    assert TARGET.predict(labelled(ax, "label 1").get_xydata()).all()
    ax.figure.savefig(pdf := io.BytesIO(), format="pdf")
    assert pdf.getvalue().startswith(b"%PDF")


def test_any_concept_has_a_boundary(ax):
    class Disc:
        def predict(self, x):
            return np.hypot(x[:, 0] - 1, x[:, 1]) < 1

    plot_boundaries(ax, recorded(World(INPUTS, Disc()), Halfspace([0, 0], 1)))
    x, y = ax.collections[1].get_paths()[0].vertices.T
    np.testing.assert_allclose(np.hypot(x - 1, y), 1, atol=0.05)  # About a pixel.
    assert labelled(ax, "hypothesis").get_label().endswith("(no boundary in view)")


def test_a_world_of_one_point_is_drawn(ax):
    plot_boundaries(ax, recorded(World(Empirical([[0, 1e20], [0, 1e20]]), TARGET), TARGET))
    assert labelled(ax, "label 0").get_xydata().tolist() == [[0, 1e20]]


def test_the_histogram_is_that_of_the_loss(ax):
    poor = Halfspace([1, 1], 0)
    plot_loss_histogram(ax, recorded(World(INPUTS, TARGET), poor))
    drawn = [labelled(ax, name).get_data().values for name in ("hypothesis", "target")]
    exact = [
        histogram_loss(ExactOracle(INPUTS, TARGET), each, tolerance=0.05) for each in (poor, TARGET)
    ]
    allowed = 2 * margin(10_000)  # Half of it is for conditioning on cells.
    assert exact[0].value - exact[1].value > 2 * allowed  # So a swap would be caught.
    for histogram, loss in zip(drawn, exact, strict=True):
        assert histogram.sum() == pytest.approx(1, abs=1e-4)
        assert histogram @ np.linspace(0, 1, len(histogram)) == pytest.approx(
            loss.value, abs=allowed
        )


def test_an_unrecorded_plot_says_when_it_is_recorded(ax):
    cube = World(Gaussian(np.zeros(3), np.eye(3)), Halfspace([1, 1, 1]))
    with pytest.raises(ValueError, match="two-dimensional"):
        plot_boundaries(ax, recorded(cube, cube.target))


def test_a_learner_keeps_its_colour_whatever_else_varies(ax):
    trials = [
        {"oracle": oracle, "learner": learner, "n": n, "y": n}
        for oracle in "pq"
        for learner in "ab"
        for n in (1, 2)
    ]
    found = results(trials, ["oracle", "learner", "n"])
    plot_curves(ax, found, "y")
    plot_curves(ax, found, "y", where={"learner": "b", "oracle": "q"})
    *lines, alone = (line for line in ax.lines if len(line.get_xdata()))
    colours = [line.get_color() for line in lines]
    assert colours[0] == colours[2] != colours[1] == colours[3] == alone.get_color()
    assert lines[0].get_linestyle() == lines[1].get_linestyle() != lines[2].get_linestyle()


@pytest.mark.parametrize(("values", "shape"), [((1, 1.01), "Poly"), ((1, 9), "Line")])
def test_a_band_that_reaches_zero_does_not_flood_a_log_axis(values, shape, ax):
    plot_curves(ax, results([{"n": n, "y": n * v} for n in (1, 1000) for v in values], "n"), "y")
    [band] = ax.collections
    assert (ax.get_yscale(), f"{shape}Collection" in type(band).__name__) == ("log", True)
