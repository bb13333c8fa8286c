import attrs
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

from oracles import CountsOracle, TableOracle
from oracles.distributions import Nodes
from sqlearn import FragmentClassifier, LikelihoodLearner
from sqlearn.cells.bases import Design
from sqlearn.cells.splines import SplineBasis, spline_knots
from sqlearn.fitting.model_file import read_model, write_model
from sqlearn.learners.likelihood.prior import smoothing_penalties
from sqlearn.reports import plot_effect, write_analysis_report
from tests.likelihood.worlds import count_table, fragments, gaussian_rows, logistic_labels

REFERENCE = gaussian_rows(20_000, 3, np.random.default_rng(1))


def log_odds(x, bend=0.4):
    return bend * x[:, 0] ** 2 + x @ [0.3, 0.6, -0.4] - 0.5


def study(bend=0.4, size=40_000):
    rng = np.random.default_rng(0)
    x = gaussian_rows(size, 3, rng)
    return x, logistic_labels(log_odds(x, bend), rng), rng


def oracle_of(design, bend):
    x, y, rng = study(bend, 30_000 if design in (2, 3) else 90_000)
    if design == "counts":
        tables = [count_table(x, y, (c,), [np.linspace(-2, 2, 9)]) for c in range(3)]
        return CountsOracle(tables, reference=REFERENCE, shared_rows=np.full((3, 3), len(y)))
    return TableOracle(fragments(x, rng, design), y, reference=REFERENCE)


def test_the_reported_curve_is_the_fitted_one_and_a_line_costs_nothing():
    nodes = Nodes.equal(np.exp(REFERENCE[:, :1]))
    basis = SplineBasis.of(nodes.points[:, 0], nodes.weights, spline_knots(nodes, 0))
    design, values = Design((basis,)), np.linspace(-5, 100, 500)[:, None]
    coefficients = np.random.default_rng(0).normal(size=design.width + 1)
    heights = np.tile(design.contrasts() @ coefficients, (3, 1)).T
    score = design.score(coefficients[-1], heights)
    np.testing.assert_allclose(score.log_odds(values), design.matrix(values) @ coefficients, 1e-7)
    slopes = basis.rises[:, 0] / np.diff(basis.knots)
    np.testing.assert_allclose(slopes, slopes[0], 1e-6)
    assert basis.roughness[0] == 0 < basis.roughness[1:].min()


def test_the_penalty_is_near_one_over_the_bends_variance():
    bends = np.random.default_rng(0).choice([-0.1, 0.1], 200)
    penalties = smoothing_penalties([np.ones(200)], 1e5 * np.eye(200), 1e5 * bends)
    np.testing.assert_allclose(penalties, 100, rtol=0.25)
    assert smoothing_penalties([np.ones(200)], 1e5 * np.eye(200), 0 * bends).min() > 1e6


@pytest.mark.parametrize("design", [1, 2, 3, "counts"])
@pytest.mark.parametrize("bend", [0, 0.4])
def test_a_curve_is_found_where_there_is_one(design, bend):
    fit = LikelihoodLearner(smooth=[0]).learn(oracle_of(design, bend))
    effect = fit.score.effects[0]
    knots = np.array(effect.edges)
    truth = bend * knots**2 + 0.3 * knots
    value, low, high = np.array([attrs.astuple(w) for w in effect.weights], dtype=float).T
    others = np.arange(len(knots)) != effect.baseline
    # 1.25 widths are 4.9 standard errors: a false alarm of 1e-6 at each knot.
    assert (np.abs(value - truth + truth[effect.baseline]) < 1.25 * (high - low))[others].all()
    assert (high - low)[2:-2][others[2:-2]].max() < 0.7  # So a line, off by 1.1, would fail.
    assert fit.status == "converged"
    assert not fit.goodness.poor


def test_a_poor_fit_suggests_a_curve_which_is_saved_and_drawn(tmp_path):
    x, y, rng = study()
    rows, survey = (pd.DataFrame(t, columns=list("abc")) for t in (fragments(x, rng), REFERENCE))
    [note] = FragmentClassifier(survey).fit(rows, y).findings_.diagnostics
    assert note.features == ("a",)
    assert "--smooth" in note.message

    fitted = FragmentClassifier(survey, smooth="a").fit(rows, y)
    assert not fitted.findings_.diagnostics
    assert len(fitted.coef_names_) == 7 < len(fitted.findings_.curves[0].knots)
    write_model(tmp_path / "model.json", fitted.model_)
    model = read_model(tmp_path / "model.json")
    assert model == fitted.model_
    # Given a and c, b is normal with mean (a + c) / 3 and variance 2 / 3.
    shown = x[:500] * [1, np.nan, 1]
    draws = np.random.default_rng(0).normal(0, (2 / 3) ** 0.5, (2000, 1))
    centred = np.where(np.isnan(shown), np.nansum(shown, axis=1, keepdims=True) / 3, shown)
    truth = expit(log_odds(centred) + 0.6 * draws).mean(axis=0)
    assert np.abs(model.probabilities(shown) - truth).mean() < 0.025
    far = model.log_odds([[2.5, 0, 0], [10, 0, 0], [1e9, 0, 0], [1e9, np.nan, 0]])
    assert far[0] < far[1] == far[2]
    assert np.isfinite(far[3])

    plot_effect(ax := Figure().subplots(), fitted.findings_, "a")
    assert ax.lines[1].get_ydata()[-1] == np.exp(fitted.findings_.curves[0].weights[-1].value)
    with pytest.raises(ValueError, match="'b' is not a curve"):
        plot_effect(ax, fitted.findings_, "b")
    write_analysis_report(tmp_path / "page.html", fitted.findings_)
    assert "Curved effects" in (tmp_path / "page.html").read_text()


def test_only_a_number_with_several_values_bends():
    x, y, _ = study(size=2000)
    x[:, 1], x[:, 2] = x[:, 1] > 0, 1
    effects = FragmentClassifier(smooth=[0, 1, 2]).fit(x, y).model_.score.effects
    assert [effect.kind for effect in effects] == ["smooth", "linear", "linear"]
    with pytest.raises(ValueError, match="'x1' is categorical, so it cannot be smooth"):
        FragmentClassifier(smooth=[1], categorical=[1]).fit(x, y)


def test_a_curve_that_separates_the_labels_has_an_open_band():
    x = study(size=2000)[0]
    fit = FragmentClassifier(smooth=[0]).fit(x, np.abs(x[:, 0]) > 1).fit_
    assert 0 in fit.separated
    assert fit.score.effects[0].weights[-1].high == np.inf
