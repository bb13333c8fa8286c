"""Counts from several sites, which differ in their base rate and in their mix of people."""

import attrs
import numpy as np
import pytest

from oracles import CountsOracle
from sqlearn import FragmentClassifier, LikelihoodLearner
from tests.data.published import published_tables, read_counts
from tests.likelihood.worlds import assert_near, count_table, gaussian_rows, logistic_labels

WEIGHTS = np.array([1.0, -0.8, 0.5])
REFERENCE = gaussian_rows(20_000, 3, np.random.default_rng(1))


def sites(studies):
    tables = [
        attrs.evolve(count_table(x, y, (c,), [[-1, -0.3, 0.3, 1]]), source=name)
        for name, (x, y) in studies.items()
        for c in range(3)
    ]
    shared = [[a.rows * (a.source == b.source) for a in tables] for b in tables]
    return CountsOracle(tables, reference=REFERENCE, shared_rows=shared)


def cohort(intercept, shift, rng, size=20_000):
    x = gaussian_rows(size, 3, rng) + np.array([shift, 0, 0])
    return x, logistic_labels(x @ WEIGHTS + intercept, rng)


def test_effects_are_measured_within_sites():
    rng = np.random.default_rng(0)
    studies = {"a": cohort(-2, 0.3, rng), "b": cohort(0, 0, rng), "c": cohort(2, -0.3, rng)}
    fit = LikelihoodLearner().learn(sites(studies))
    assert_near(fit, WEIGHTS, width=0.15)
    assert not fit.goodness.poor
    assert fit.prevalence == pytest.approx(np.mean([y for _, y in studies.values()]))
    intercepts = {table.source: table.intercept for table in fit.tables}
    assert intercepts == pytest.approx({"a": -2, "b": 0, "c": 2}, abs=0.4)


def test_case_control_studies_may_each_have_their_own_ratio():
    rng, studies = np.random.default_rng(0), {}
    for name, controls in (("even", 2000), ("fourfold", 8000)):
        x, y = cohort(-4, 0, rng, 100_000)
        chosen = np.r_[np.flatnonzero(y)[:2000], np.flatnonzero(1 - y)[:controls]]
        studies[name] = x[chosen], y[chosen]
    fit = LikelihoodLearner(prevalence=y.mean()).learn(sites(studies))
    assert_near(fit, WEIGHTS, width=0.3)


def test_a_site_of_one_label_moves_no_weight():
    rng = np.random.default_rng(0)
    studies = {"a": cohort(-1, 0, rng), "b": cohort(1, 0, rng)}
    without = LikelihoodLearner().learn(sites(studies))
    fit = LikelihoodLearner().learn(sites(studies | {"well": cohort(-50, 1, rng, 500)}))
    assert fit.hypothesis.weights == pytest.approx(without.hypothesis.weights, abs=0.01)
    assert fit.left_out == ("well",)


def lines(feature, unexposed, exposed, **more):
    return [
        {"feature": feature, "level": level, "negatives": n, "positives": p} | more
        for level, (n, p) in (("no", unexposed), ("yes", exposed))
    ]


def test_an_odds_ratio_that_pooling_reverses_is_recovered_and_the_sites_are_named():
    counts = lines("drug", (200, 800), (20, 160), source="North")  # Twice the odds in both.
    counts += lines("drug", (180, 20), (810, 180), source="South")
    counts[1]["source"], counts[3]["source"] = "", "SOUTH"
    model = FragmentClassifier({"drug": ["no", "yes"] * 1000}).fit_counts(counts)
    assert model.findings_.terms[-1].odds_ratio.value == pytest.approx(2, rel=0.05)
    [note] = (each.message for each in model.findings_.diagnostics if each.kind == "sources")
    assert "'North' +" in note
    assert "'South' -" in note


@pytest.mark.parametrize(
    ("second", "sources"),
    [
        ("age,no,300,100\nage,yes,200,400", {"a.csv", "b.csv"}),
        ("sex,no,250,240\nsex,yes,250,260", {""}),
        ("sex,no,350,40\nsex,yes,350,60", {"a.csv", "b.csv"}),
    ],
)
def test_files_are_sources_unless_they_count_the_same_subjects(tmp_path, second, sources):
    paths = tmp_path / "a.csv", tmp_path / "b.csv"
    for path, text in zip(paths, ("age,no,300,100\nage,yes,200,400", second), strict=True):
        path.write_text(f"feature,level,negatives,positives\n{text}\n")
    assert {table.source for table in read_counts(paths).tables} == sources


@pytest.mark.parametrize(
    ("cells", "suspect"),
    [
        (((70, 35), (30, 66)), True),
        (((90, 10), (75, 25)), True),
        (((40, 10), (30, 20)), True),
        (((70, 35), (30, 96)), False),
    ],
)
def test_whole_numbers_that_add_up_like_percentages_are_noted(cells, suspect):
    notes = published_tables(lines("smoker", *cells)).notes
    assert any("percentages" in note.message for note in notes) == suspect
