"""What the defaults say when the data do not follow the model, or do not bound a weight."""

import math

import numpy as np
import pandas as pd
import pytest

from oracles import Halfspace, TableOracle
from sqlearn import FragmentClassifier, LikelihoodLearner, error_bound
from sqlearn.fitting.model_file import read_model, write_model
from sqlearn.learners.likelihood import ImpossibleCounts
from sqlearn.losses.margins import margins_differ
from sqlearn.reports.analysis_page import write_analysis_report
from sqlearn.reports.summary import summary
from tests.likelihood.worlds import flipped, fragments, gaussian_rows, logistic_labels
from tests.margins import most_failures


def noted(model, kind):
    return [each for each in model.findings_.diagnostics if each.kind == kind]


def one_value(frame, rng):
    return frame.where(~np.isnan(fragments(np.zeros(frame.shape), rng)))


def test_a_risk_that_levels_off_is_a_poor_fit_and_not_noise():
    rng = np.random.default_rng(0)
    x, reference = gaussian_rows(40_000, 2, rng), gaussian_rows(20_000, 2, rng)
    seen, y = fragments(x, rng), logistic_labels(2 * np.tanh(3 * x[:, 0]), rng)
    model = FragmentClassifier(reference).fit(seen, y)
    assert (model.noise_rate_, model.findings_.noise.high) == (0, None)
    [note] = noted(model, "poor fit")
    assert all(cause in note.message for cause in ("curved", "flipped", "reference"))
    assert FragmentClassifier(reference, noise="uniform").fit(seen, y).noise_rate_ > 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [({"noise": "some"}, "'some'"), ({"noise": "uniform", "prevalence": 0.1}, "case-control")],
)
def test_noise_that_cannot_be_fitted_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        LikelihoodLearner(**options)


@pytest.mark.parametrize(("scale", "shift"), [(0.93, 0), (1.07, 0), (1, 0.1)])
def test_a_reference_that_differs_is_named_and_earns_no_bound(scale, shift):
    rng = np.random.default_rng(0)
    x, reference = rng.normal(size=(2, 40_000, 2))
    reference[:, 1] = scale * reference[:, 1] + shift
    seen, y = fragments(x, rng), x.sum(axis=1) > 0
    model = FragmentClassifier(reference, bound_error=True).fit(seen, y)
    assert model.error_bound_ is None
    assert [note.features for note in noted(model, "reference differs")] == [("x1",)]
    bound = error_bound(TableOracle(seen, y, reference=reference), Halfspace([1, 1]))
    assert (bound, bound.mismatched) == (1, (1,))
    assert "no error bound" in bound.note


@pytest.mark.parametrize("masses", [np.full(128, 1 / 128), np.array([0.002, 0.9, 0.098])])
@pytest.mark.parametrize("sizes", [(100, 10**5), (10**5, 300), (5000, 5000)])
def test_fair_samples_are_seldom_said_to_differ(masses, sizes):
    rng, (rows, others) = np.random.default_rng(0), sizes
    draws = (rng.multinomial(size, masses, 300) / size for size in sizes)
    pairs = zip(*draws, strict=True)
    assert sum(margins_differ(a, rows, b, others, features=1) for a, b in pairs) <= most_failures(
        300, 1e-3, 1e-6
    )


def test_wrong_correlations_that_make_the_bound_negative_earn_none():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 1)) * [1, 1]
    oracle = TableOracle(fragments(x, rng), x[:, 0] > 0, reference=rng.normal(size=(50_000, 2)))
    bound = error_bound(oracle, Halfspace([1, 1]))
    assert bound == 1
    assert "no labelling" in bound.note


def test_a_bound_no_better_than_guessing_says_so():
    rng = np.random.default_rng(0)
    x, reference = rng.normal(size=(2, 20_000, 2))
    for rate, useless in ((0, False), (0.4, True)):
        y = flipped(x[:, 0] > 0.5, rate, rng)
        oracle = TableOracle(fragments(x, rng), y, reference=reference)
        assert ("guessing" in error_bound(oracle, Halfspace([1, 0], 0.5)).note) == useless


def test_tables_that_contradict_each_other_are_refused_by_name():
    rng = np.random.default_rng(0)
    smoker = rng.integers(2, size=5000)
    reference = {"smoker": smoker, "cough": flipped(smoker, 0.05, rng), "tall": smoker[::-1]}

    def fit(cough):
        lines = [
            {"feature": name, "level": level, "negatives": 800 - cases, "positives": cases}
            for name, counts in {"smoker": (100, 700), "cough": cough, "tall": (400, 400)}.items()
            for level, cases in enumerate(counts)
        ]
        return FragmentClassifier(reference).fit_counts(lines)

    assert fit((130, 670)).findings_.auc > 0.8
    with pytest.raises(ImpossibleCounts, match="for 'smoker', 'cough' contradict"):
        fit((670, 130))


def ward_model(pure, label, **options):
    rng = np.random.default_rng(0)
    x, reference = (
        pd.DataFrame({"ward": rng.choice(list("aaabc"), 6000), "age": rng.normal(size=6000)})
        for _ in range(2)
    )
    y = np.where(x.ward == pure, label, logistic_labels(x.age.to_numpy(), rng))
    y = flipped(y, options.get("noise_rate", 0), rng)
    return FragmentClassifier(reference, **options).fit(one_value(x, rng), y)


@pytest.mark.parametrize(
    ("pure", "label", "options", "expected"),
    [
        ("b", 1, {}, {"b": (False, True)}),
        ("c", 0, {}, {"c": (True, False)}),
        ("a", 0, {}, {"b": (False, True), "c": (False, True)}),
        ("b", 1, {"noise_rate": 0.05}, {"b": (False, True)}),
        ("none", 0, {}, {}),
    ],
)
def test_separation_opens_just_the_ends_that_it_frees(pure, label, options, expected):
    model = ward_model(pure, label, **options)
    fitted = [term for term in model.findings_.terms if term.status == "fitted"]
    ends = {t.level: (math.isinf(t.weight.low), math.isinf(t.weight.high)) for t in fitted}
    assert {level: pair for level, pair in ends.items() if any(pair)} == expected
    assert [note.features for note in noted(model, "separation")] == [("ward",)] * bool(expected)


def test_a_sharp_rule_has_no_outer_limits():
    rng = np.random.default_rng(0)
    x, reference = rng.normal(size=(2, 20_000, 2))
    model = FragmentClassifier(reference).fit(fragments(x, rng), x[:, 0] > x[:, 1])
    rising, falling = (term.weight for term in model.findings_.terms)
    assert falling.low == -math.inf < falling.high < 0 < rising.low < math.inf == rising.high
    assert noted(model, "separation")


def test_open_ends_are_saved_and_printed(tmp_path):
    model = ward_model("b", 1)
    write_model(tmp_path / "model.json", model.model_)
    assert read_model(tmp_path / "model.json").score == model.model_.score
    write_analysis_report(tmp_path / "page.html", model.findings_)
    assert "or more" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "or more" in summary(model.findings_)
    assert "inf" not in summary(model.findings_).split()


def test_an_interval_is_not_stretched_to_its_estimate(monkeypatch):
    def far(self, contrasts):
        return np.tile([[10.0], [11.0]], len(contrasts))

    monkeypatch.setattr("sqlearn.learners.likelihood.intervals.Uncertainty.intervals", far)
    model = ward_model("none", 0)
    assert model.findings_.terms[-1].weight.low > 9 > model.findings_.terms[-1].weight.value
    assert noted(model, "shrunk")


def test_a_sum_of_other_features_is_named_and_their_weights_are_unbounded():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(4000, 3)), columns=["rent", "food", "age"])
    x["spending"] = x.rent + x.food
    model = FragmentClassifier().fit(x, logistic_labels((x.rent + x.age).to_numpy(), rng))
    assert [note.features for note in noted(model, "duplicate")] == [("rent", "food", "spending")]
    widths = [term.weight.high - term.weight.low for term in model.findings_.terms]
    assert np.isinf(widths).tolist() == [True, True, False, True]


def test_intervals_allow_a_large_difference_of_nearly_equal_features():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(10):
        x, reference = rng.normal(size=(2, 4000, 1)) + 0.02 * rng.normal(size=(2, 4000, 2))
        y = logistic_labels(x @ [6, -5], rng)
        weight = FragmentClassifier(reference).fit(fragments(x, rng), y).findings_.terms[0].weight
        covered += weight.low <= 6 <= weight.high
    assert 10 - covered <= most_failures(10, 0.15, 1e-5)
