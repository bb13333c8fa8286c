import pickle
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from oracles import Gaussian
from sqlearn.estimators.fragment import FragmentClassifier
from sqlearn.fitting.model_file import read_model
from sqlearn.learners.cover import CoverLearner
from sqlearn.learners.fit import Fit
from sqlearn.learners.likelihood import FeatureMismatch, LikelihoodLearner
from tests.fitting.worlds import (
    COVARIANCE,
    NAMES,
    WEIGHTS,
    assert_recovers,
    draw_labels,
    fragments,
    frame,
    hide,
    inputs,
    risks,
)
from tests.margins import FALSE_ALARM

X, Y = fragments()
REFERENCE, ROWS = inputs(6000, 1), inputs(2000, 2)


@pytest.fixture(scope="module")
def plain():
    return FragmentClassifier(REFERENCE, bound_error=True).fit(X, Y)


def diagnostics(model, kind):
    return [found for found in model.findings_.diagnostics if found.kind == kind]


@parametrize_with_checks([FragmentClassifier()])
def test_scikit_learn_checks(estimator, check):
    if "weight_equivalence" in repr(check):
        # Earlier ones recode the labels of the two fits differently.
        pytest.importorskip("sklearn", minversion="1.7")
    check(estimator)


def test_it_recovers_the_weights_and_the_probabilities(plain):
    for term, truth in zip(plain.findings_.terms, WEIGHTS, strict=True):
        assert_recovers(term, truth)
    np.testing.assert_allclose(
        plain.predict_proba(ROWS)[:, 1], expit(plain.decision_function(ROWS))
    )
    np.testing.assert_allclose(
        plain.decision_function(ROWS), ROWS @ plain.coef_[0] + plain.intercept_
    )
    y = draw_labels(risks(ROWS), 2)
    assert 1 - plain.score(ROWS, y) < plain.error_bound_ < 1
    assert plain.findings_.auc == pytest.approx(roc_auc_score(y, risks(ROWS)), abs=0.05)
    assert plain.findings_.diagnostics == ()


@pytest.mark.parametrize(
    ("negative", "positive"),
    [("no", "yes"), (False, True), (-1, 1), (1, 2), ("control", "case"), ("no", "Yes")],
)
def test_label_values_change_nothing_but_the_names(plain, negative, positive):
    model = FragmentClassifier(REFERENCE).fit(X, np.where(Y, positive, negative))
    assert model.classes_.tolist() == sorted([negative, positive])
    column = model.classes_.tolist().index(positive)
    np.testing.assert_allclose(
        model.predict_proba(ROWS)[:, column], plain.predict_proba(ROWS)[:, 1]
    )
    assert (model.predict(ROWS) == np.where(plain.predict(ROWS), positive, negative)).all()
    np.testing.assert_allclose(model.coef_ * (2 * column - 1), plain.coef_)
    assert model.findings_.terms == plain.findings_.terms


def test_mixed_letter_case_and_missing_labels(plain):
    spelled = np.where(Y, "yes", "no").astype(object)
    spelled[::3] = [f" {label.upper()}" for label in spelled[::3]]
    x, y = np.vstack([X, ROWS[:3]]), pd.Series([*spelled, None, pd.NA, np.nan], dtype="string")
    model = FragmentClassifier(REFERENCE).fit(x, y)
    np.testing.assert_allclose(model.coef_, plain.coef_)
    assert model.classes_.tolist() == ["no", "yes"]
    assert model.score(x, y) == plain.score(X, Y)
    assert "3 rows were left out for having no label" in diagnostics(model, "left out")[0].message


def test_two_positives_in_a_thousand_give_small_risks():
    y = np.zeros(1000, dtype=int)
    y[[3, 500]] = 1
    model = FragmentClassifier(REFERENCE).fit(X[:1000], y)
    low, high = binomtest(2, 1000).proportion_ci(1 - FALSE_ALARM)
    assert low < model.predict_proba(ROWS)[:, 1].mean() < high
    assert not model.predict(ROWS).any()


def test_one_class_within_one_features_fragments_is_reported():
    kept = np.isnan(X[:, 2]) | (Y == 1)
    model = FragmentClassifier(frame(REFERENCE), bound_error=True).fit(frame(X[kept]), Y[kept])
    assert diagnostics(model, "one class")[0].features == ("c",)
    assert np.sign(model.coef_[0, :2]).tolist() == [1, -1]
    assert roc_auc_score(risks(ROWS) > 0.5, model.decision_function(ROWS)) > 0.9
    assert model.error_bound_ is None


def test_nullable_reordered_and_respelled_columns_give_the_same_fit(plain):
    reference = frame(REFERENCE, ["A", " b", "c"]).assign(id="text").iloc[:, ::-1]
    nullable = frame(X).astype("Float64").astype({"b": object})
    assert nullable["b"].iloc[np.isnan(X[:, 1]).argmax()] is pd.NA
    model = FragmentClassifier(reference).fit(nullable, pd.Series(Y, dtype="Int64"))
    np.testing.assert_allclose(model.coef_, plain.coef_)
    assert model.feature_names_in_.tolist() == NAMES
    shuffled = nullable[["c", "a", "b"]].assign(note="ignored")
    np.testing.assert_allclose(model.predict_proba(shuffled), plain.predict_proba(X))


def test_masks_lists_dictionaries_and_nullable_labels(plain):
    masked = np.ma.masked_array(np.nan_to_num(X, nan=-1), np.isnan(X))
    listed = np.where(np.isnan(X), None, X).tolist()
    for x in (masked, listed, dict(zip(NAMES, masked.T, strict=True))):
        np.testing.assert_allclose(
            FragmentClassifier(REFERENCE).fit(x, Y.tolist()).coef_, plain.coef_
        )
    labels = pd.Series([None, *Y[1:]], dtype="Int64")
    assert FragmentClassifier(REFERENCE).fit(X, labels).classes_.dtype.kind == "i"


def test_other_units_are_refused_and_a_sources_own_rate_is_reported():
    with pytest.raises(FeatureMismatch, match=r"^'b' disagrees"):
        FragmentClassifier(frame(REFERENCE)).fit(X * [1, 100, 1], Y)
    kept = np.isnan(X[:, 0]) | (Y == 1) | (np.arange(len(Y)) % 2 == 0)
    [offset] = diagnostics(FragmentClassifier(frame(REFERENCE)).fit(X[kept], Y[kept]), "offset")
    assert offset.features[0] == "a"


def test_a_frame_and_an_array_are_matched_by_position(plain):
    for reference, x in ((REFERENCE, frame(X)), (frame(REFERENCE), X)):
        model = FragmentClassifier(reference).fit(x, Y)
        np.testing.assert_allclose(model.coef_, plain.coef_)
        assert model.coef_names_.tolist() == NAMES
    with pytest.raises(ValueError, match="X has 3 features, but the reference has 2"):
        FragmentClassifier(REFERENCE[:, :2]).fit(frame(X), Y)


def test_identifiers_and_columns_that_the_reference_lacks_are_left_out_by_name(plain):
    notes = [f"note {n}" for n in range(len(X))]
    rows = frame(X).assign(id=7, remark=notes, battery=0.5)[["id", "battery", *NAMES, "remark"]]
    with pytest.warns(UserWarning, match="Left out") as warned:
        model = FragmentClassifier(frame(REFERENCE).assign(id=3, spare=1)).fit(rows, Y)
    assert len(warned) == 2
    left_out = [found.features for found in diagnostics(model, "left out")]
    assert left_out == [("battery", "remark"), ("spare",), ("id",)]
    assert (model.n_features_in_, model.coef_names_.tolist()) == (6, NAMES)
    for given in (frame(X)[:50], rows[:50], rows[:50].to_numpy()):
        np.testing.assert_allclose(model.predict_proba(given), plain.predict_proba(X[:50]))


def test_without_a_reference_a_row_number_is_no_feature_but_numbers_held_as_objects_are():
    rows = frame(ROWS).astype(object).assign(line=np.arange(len(ROWS)), seen=date(2020, 1, 1))
    with pytest.warns(UserWarning, match="identifiers or free text: 'line', 'seen'"):
        model = FragmentClassifier().fit(rows, risks(ROWS) > 0.5)
    assert model.coef_names_.tolist() == NAMES


def test_gaps_that_depend_on_another_feature_need_no_reference(cli, tmp_path):
    x = inputs(20_000, 3)
    y = draw_labels(risks(x), 4)
    x[(x[:, 0] > 0) & (np.arange(len(x)) % 4 > 0), 1] = np.nan
    model = FragmentClassifier().fit(frame(x), y)
    for term, truth in zip(model.findings_.terms[:2], WEIGHTS, strict=False):
        assert_recovers(term, truth)
    frame(x).assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    _, out, _ = cli("fit", tmp_path / "rows.csv", "--label", "y", "--out", tmp_path / "m.json")
    assert "20,000 rows of the data that show most features" in out
    assert read_model(tmp_path / "m.json").score.intercept == pytest.approx(model.intercept_[0])


@pytest.mark.parametrize("complete", [100, 3000])
def test_pairs_among_complete_rows_are_fitted_as_by_the_command(cli, tmp_path, complete):
    x = inputs(6000, 5)
    y = draw_labels(risks(x), 6)
    x[complete:] = hide(x[complete:], 7, 2)
    model = FragmentClassifier(frame(REFERENCE)).fit(frame(x), y)
    rows, reference, out = (tmp_path / name for name in ("rows.csv", "reference.csv", "m.json"))
    frame(x).assign(y=y).to_csv(rows, index=False)
    frame(REFERENCE).to_csv(reference, index=False)
    assert cli("fit", rows, "--label", "y", "--reference", reference, "--out", out)[0] == 0
    assert read_model(out).score.intercept == pytest.approx(model.intercept_[0])


def test_without_a_reference_a_level_may_occur_only_in_rows_with_gaps():
    rows = frame(ROWS).assign(site=np.where(np.arange(len(ROWS)) < 3, "north", "south"))
    rows.loc[:2, "a"] = np.nan
    assert "site=north" in FragmentClassifier().fit(rows, risks(ROWS) > 0.5).coef_names_


def test_bands_from_pandas_cut_are_the_same_levels_with_and_without_gaps():
    def cut(x):
        return frame(x).assign(a=pd.cut(x[:, 0], [-9, 0, 9]))

    model = FragmentClassifier(cut(REFERENCE)).fit(cut(X), Y)
    weights = dict(zip(model.coef_names_, model.coef_[0], strict=True))
    assert weights["a=(0, 9]"] > weights["a=(-9, 0]"] + 1


def test_a_misspelled_feature_is_refused_and_not_left_out():
    reference = frame(REFERENCE).rename(columns={"c": "temperature"})
    with pytest.raises(ValueError, match=r"have 'temp', which the reference lacks.*'temperature'"):
        FragmentClassifier(reference).fit(frame(X).rename(columns={"c": "temp"}), Y)


def test_a_small_pair_table_with_one_class_is_not_reported():
    x, y = hide(ROWS, 3, 2), risks(ROWS) > 0.5
    pair = np.isnan(x[:, 2])
    kept = ~pair | (y & (np.cumsum(pair & y) <= 2))
    assert not diagnostics(FragmentClassifier(REFERENCE).fit(x[kept], y[kept]), "one class")


def test_the_ill_are_positive_although_healthy_sorts_last():
    model = FragmentClassifier(REFERENCE).fit(X, np.where(Y, "diseased", "healthy"))
    assert model.findings_.labels.positive == "diseased"


@pytest.mark.parametrize("own_rows", [False, True])
def test_a_feature_never_observed_is_named_and_keeps_its_place(own_rows):
    x = (inputs(len(Y), 0) if own_rows else X) * [1, np.nan, 1]
    model = FragmentClassifier(None if own_rows else frame(REFERENCE)).fit(frame(x), Y)
    assert model.coef_.shape == (1, 3)
    assert model.coef_[0, 0] > 0.5
    assert model.coef_[0, 1] == 0
    assert diagnostics(model, "unobserved")[0].features == ("b",)


def test_constant_duplicate_and_tiny_columns():
    def widen(x):
        return frame(
            np.column_stack([x * [1, 1e-12, 1], x[:, 0], np.full(len(x), 7.1)]),
            [*NAMES, "twin", "flat"],
        )

    x = inputs(40_000, 3)
    model = FragmentClassifier(widen(REFERENCE)).fit(hide(widen(x), 3), draw_labels(risks(x), 3))
    a, b, c, twin, flat = model.coef_[0]
    np.testing.assert_allclose([a + twin, b * 1e-12, c], WEIGHTS, atol=0.3)
    assert flat == 0
    assert diagnostics(model, "constant")[0].features == ("flat",)
    assert diagnostics(model, "duplicate")[0].features == ("a", "twin")
    partial = model.predict_proba(hide(widen(ROWS), 4, visible=2))[:, 1]
    assert partial.mean() == pytest.approx(risks(ROWS).mean(), abs=0.03)


def test_infinity_is_refused_by_name(plain):
    bad = np.where(np.arange(3) == 1, -np.inf, X)
    with pytest.raises(ValueError, match="'b' holds -inf"):
        FragmentClassifier(frame(REFERENCE)).fit(bad, Y)
    with pytest.raises(ValueError, match="'x1' holds -inf"):
        plain.predict(bad)


def test_a_row_with_nothing_observed_gets_the_base_rate(plain):
    blank = np.full((1, 3), np.nan)
    model = FragmentClassifier(REFERENCE).fit(np.vstack([X, blank]), [*Y, 1])
    np.testing.assert_allclose(model.coef_, plain.coef_)
    assert model.findings_.rows == len(Y)
    assert model.predict_proba(blank)[0, 1] == pytest.approx(Y.mean(), abs=0.01)
    with pytest.raises(ValueError, match="No labelled row shows any feature"):
        FragmentClassifier(REFERENCE).fit(X * np.nan, Y)


def test_gaps_in_the_reference_and_a_formula_in_its_place():
    for reference in (hide(REFERENCE, 5, visible=2), Gaussian(np.zeros(3), COVARIANCE)):
        model = FragmentClassifier(reference).fit(X, Y)
        for term, truth in zip(model.findings_.terms, WEIGHTS, strict=True):
            assert_recovers(term, truth)


def test_without_a_reference_complete_rows_serve_even_unlabelled(plain):
    x, y = np.vstack([X, REFERENCE]), np.append(Y, np.full(len(REFERENCE), np.nan))
    np.testing.assert_allclose(FragmentClassifier().fit(x, y).coef_, plain.coef_)
    with pytest.raises(ValueError, match="A reference is needed"):
        FragmentClassifier().fit(X, Y)


def test_after_a_scaler_the_reference_is_scaled_too_or_refused(plain):
    x, reference = 50 + 10 * X, 50 + 10 * REFERENCE
    with pytest.raises(ValueError, match=r"'x0'.*transform_input"):
        make_pipeline(StandardScaler(), FragmentClassifier(reference)).fit(x, Y)
    with config_context(enable_metadata_routing=True):
        steps = [("scale", StandardScaler()), ("classify", FragmentClassifier())]
        pipeline = Pipeline(steps, transform_input=["reference"]).fit(x, Y, reference=reference)
    np.testing.assert_allclose(
        pipeline.predict_proba(50 + 10 * ROWS), plain.predict_proba(ROWS), atol=1e-3
    )


def test_model_selection_clone_and_pickle(plain):
    noisy = Y ^ draw_labels(np.full(len(Y), 0.1), 7)
    search = GridSearchCV(
        FragmentClassifier(frame(REFERENCE)),
        {"noise_rate": [0.1, 0.45]},
        cv=2,
        scoring="neg_log_loss",
    )
    assert search.fit(frame(X), noisy).best_params_ == {"noise_rate": 0.1}
    assert search.best_estimator_.noise_rate_ == 0.1
    named = np.where(Y, "case", "control")
    assert cross_val_score(clone(plain), X, named, cv=2, scoring="roc_auc").min() > 0.55
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(plain)).predict_proba(X), plain.predict_proba(X)
    )


def test_another_learners_halfspace_gets_calibrated_probabilities():
    model = FragmentClassifier(REFERENCE, learner=CoverLearner(rng=0)).fit(X, Y)
    assert (model.predict(ROWS) == model.fit_.hypothesis.predict(ROWS)).all()
    guesses = [model.predict_proba(ROWS)[:, 1], model.predict(ROWS), Y.mean()]
    calibrated, *extremes = (np.abs(guess - risks(ROWS)).mean() for guess in guesses)
    assert calibrated < min(extremes), "the steepest and the flattest sigmoid both do worse"
    with pytest.raises(ValueError, match="CoverLearner cannot fit banded"):
        model.set_params(banded=[0]).fit(X, Y)


def test_a_learners_own_options_are_kept():
    learner = LikelihoodLearner(noise_rate=0.05)
    assert FragmentClassifier(REFERENCE, learner=learner).fit(X, Y).noise_rate_ == 0.05


class Corner:
    """A rule that is no halfspace, and a learner that returns it."""

    def predict(self, x):
        return ((x[:, 0] > 0) & (x[:, 1] > 0)).astype(int)

    def learn(self, oracle):
        return Fit(self)


def test_a_rule_of_any_shape_predicts_incomplete_rows():
    x = inputs(len(Y), 0)
    y = Corner().predict(x) ^ draw_labels(np.full(len(Y), 0.1), 7)
    model = FragmentClassifier(REFERENCE, learner=Corner(), noise="uniform").fit(X, y)
    assert FragmentClassifier(REFERENCE, learner=Corner()).fit(X, y).noise_rate_ == 0
    assert (model.predict(ROWS) == Corner().predict(ROWS)).all()
    assert model.noise_rate_ == pytest.approx(0.1, abs=0.03)
    partial = [[-1, np.nan, np.nan], [np.nan, np.nan, np.nan], [1, 1, np.nan]]
    np.testing.assert_allclose(
        model.predict_proba(partial)[:, 1], [0.1, 0.1 + 0.8 / 3, 0.9], atol=0.06
    )
    assert not hasattr(model, "coef_")
