import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from sqlearn.data.frames import frame_columns
from sqlearn.data.published.tables import Axis, PublishedTable, code_table, same_subjects
from sqlearn.data.reference import prepare_reference
from sqlearn.estimators.fragment import FragmentClassifier
from sqlearn.fitting.model_file import read_model
from tests.fitting.worlds import (
    assert_recovers,
    count_lines,
    draw_labels,
    hide,
    people,
    people_risks,
)
from tests.margins import margin

SURVEY, COHORT = people(8000, 0), people(30_000, 1)
PREPARED = prepare_reference(frame_columns(SURVEY))
Y = draw_labels(people_risks(COHORT), 1)
EDGES = {"age": [40, 50, 60, 70], "bmi": [22, 25, 28, 31]}
TRUTH = {("age", ""): 0.04, ("smoking", "former"): 0.4, ("smoking", "current"): 1, ("bmi", ""): 0.1}


def assert_true_effects(model, skip=()):
    terms = {(term.feature, term.level): term for term in model.findings_.terms}
    assert terms["smoking", "never"].status == "baseline"
    for key, truth in TRUTH.items():
        if key[0] not in skip:
            assert_recovers(terms[key], truth)
    return terms


def case_control(seed, per_side=5000):
    population = people(60 * per_side, seed)
    chances = people_risks(population, intercept=-4.5)
    rng = np.random.default_rng(seed)
    rows = [rng.choice(len(chances), per_side, p=p / p.sum()) for p in (1 - chances, chances)]
    return population.iloc[np.concatenate(rows)], np.repeat([0, 1], per_side), chances.mean()


def test_categories_in_rows_in_any_letter_case():
    rows = hide(COHORT, 1)
    rows.loc[::2, "smoking"] = " " + rows["smoking"].str.upper()
    model = FragmentClassifier(SURVEY).fit(rows, Y)
    current = assert_true_effects(model)["smoking", "current"]
    assert current.odds_ratio.high == pytest.approx(np.exp(current.weight.high))
    assert "smoking=former" in model.coef_names_
    design = pd.get_dummies(COHORT, prefix_sep="=")[model.coef_names_].to_numpy(float)
    chances = expit(design @ model.coef_[0] + model.intercept_)
    np.testing.assert_allclose(model.predict_proba(COHORT)[:, 1], chances)
    fewest = COHORT["smoking"].value_counts().min() / 3  # A third of the rows show it.
    only = COHORT.assign(age=np.nan, bmi=np.nan)
    expected = pd.Series(Y).groupby(COHORT["smoking"]).transform("mean")
    np.testing.assert_allclose(model.predict_proba(only)[:, 1], expected, atol=margin(fewest))
    with pytest.raises(ValueError, match="'smoking' has 'pipe', in 30,000 row"):
        model.predict(COHORT.assign(smoking="pipe"))


def test_numeric_codes_are_levels_if_declared():
    def recode(table):
        return table.assign(smoking=table["smoking"].map({"never": 3, "former": 7, "current": 1}))

    rows, survey = recode(COHORT), recode(SURVEY)
    named = FragmentClassifier(survey.to_numpy(), categorical=[1]).fit(rows.to_numpy(), Y)
    typed = FragmentClassifier(survey).fit(rows.astype({"smoking": "category"}), Y)
    np.testing.assert_allclose(named.coef_, typed.coef_)
    assert typed.coef_names_[1:4].tolist() == ["smoking=3", "smoking=1", "smoking=7"]
    assert_recovers(typed.findings_.terms[2], 1.0)


def test_published_counts_as_a_frame_or_a_file(tmp_path):
    lines = pd.DataFrame(count_lines(COHORT, Y, EDGES))
    model = FragmentClassifier(SURVEY.assign(unused=1)).fit_counts(lines)
    assert_true_effects(model)
    assert model.feature_names_in_.tolist() == ["age", "smoking", "bmi"]
    assert [found.kind for found in model.findings_.diagnostics] == ["left out", "shared rows"]
    assert model.findings_.rows == len(Y)
    lines.to_csv(tmp_path / "counts.csv", index=False)
    from_file = FragmentClassifier(SURVEY).fit_counts(tmp_path / "counts.csv")
    np.testing.assert_allclose(from_file.coef_, model.coef_)


def test_counts_with_empty_cells_rounded_totals_and_a_range_beyond_the_reference():
    lines = count_lines(COHORT, Y, {"age": [20, 40, 50, 60, 70, 80, 90], "bmi": EDGES["bmi"]})
    lines[7] |= {"negatives": 3, "positives": 2}  # Aged 90 and over.
    lines[-1]["negatives"] -= 2
    model = FragmentClassifier(SURVEY).fit_counts(lines)
    assert_true_effects(model)
    assert model.findings_.diagnostics[0].kind == "shared rows"


def test_a_banded_feature_follows_a_u_shape():
    y = draw_labels(expit(-2 + 1.2 * (np.abs(COHORT["age"] - 55) > 15)), 2)
    lines = count_lines(COHORT, y, EDGES)
    straight = FragmentClassifier(SURVEY).fit_counts(lines)
    assert [d.features for d in straight.findings_.diagnostics if d.kind == "poor fit"] == [
        ("age",)
    ]
    banded = FragmentClassifier(SURVEY, banded="age").fit_counts(lines).findings_
    assert [term.level for term in banded.terms[:2]] == ["under 40", "40 to under 50"]
    for term in banded.terms[1:4]:
        assert_recovers(term, -1.2)
    assert not banded.goodness.poor


def test_survey_weights_undo_a_biased_sample():
    old = SURVEY["age"] > 55
    survey = SURVEY.assign(weight=np.where(old, 1, 3.5))[old | (np.arange(len(old)) % 7 < 2)]
    lines = count_lines(COHORT, Y, EDGES)
    model = FragmentClassifier(survey, reference_weight="weight").fit_counts(lines)
    assert_true_effects(model)
    assert model.findings_.reference_size < 0.8 * len(survey)
    assert not model.findings_.balance
    unweighted = FragmentClassifier(survey).fit_counts(lines)
    assert_true_effects(unweighted)
    assert unweighted.findings_.balance[0].difference_before > 0.3


def test_integer_weights_give_the_same_fit_as_repeated_rows():
    survey, weights = SURVEY[:1500], np.arange(1500) % 4
    rows = hide(COHORT, 1)
    weighted = FragmentClassifier(survey, reference_weight=weights).fit(rows, Y)
    repeated = FragmentClassifier(survey.loc[survey.index.repeat(weights)]).fit(rows, Y)
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, rtol=1e-6)
    np.testing.assert_allclose(weighted.intercept_, repeated.intercept_, rtol=1e-6)
    for partial in (rows[:200], hide(COHORT, 1, 2)[:200]):
        expected = repeated.predict_proba(partial)
        np.testing.assert_allclose(weighted.predict_proba(partial), expected, rtol=1e-5)


def test_a_table_on_a_feature_that_the_reference_lacks_is_left_out_as_by_the_command(cli, tmp_path):
    counts, survey, out = (tmp_path / name for name in ("counts.csv", "survey.csv", "model.json"))
    pd.DataFrame(count_lines(COHORT, Y, EDGES)).to_csv(counts, index=False)
    SURVEY.drop(columns="bmi").to_csv(survey, index=False)
    with pytest.warns(UserWarning, match="the reference lacks them: 'bmi'"):
        model = FragmentClassifier(SURVEY.drop(columns="bmi")).fit_counts(counts)
    assert cli("fit", counts, "--reference", survey, "--out", out)[0] == 0
    assert read_model(out).score.intercept == pytest.approx(model.intercept_[0])


def test_a_table_that_omits_a_level_is_refused_with_that_cause():
    lines = [line for line in count_lines(COHORT, Y, EDGES) if line.get("level") != "never"]
    with pytest.raises(ValueError, match=r"'smoking' disagrees.*level that its table omits"):
        FragmentClassifier(SURVEY).fit_counts(lines)


def test_a_case_control_study_gives_population_risks_and_is_never_taken_for_a_cohort():
    study, y, prevalence = case_control(2)
    lines = count_lines(study, y, EDGES)
    model = FragmentClassifier(SURVEY, case_control=True, prevalence=prevalence, bound_error=True)
    model.fit_counts(lines)
    assert_true_effects(model)
    risks = model.predict_proba(SURVEY)[:, 1]
    assert risks.mean() == pytest.approx(prevalence, rel=0.05)
    assert risks.min() < prevalence / 5
    assert model.error_bound_ is None
    with pytest.raises(ValueError, match="prevalence="):
        FragmentClassifier(SURVEY).fit_counts(lines)
    matched = model.set_params(matched=["bmi"]).fit_counts(lines).findings_
    assert matched.terms[-1].status == "matched"
    assert ("matched", ("bmi",)) in [(d.kind, d.features) for d in matched.diagnostics]


def test_case_control_rows_need_a_reference_of_their_own():
    study, y, prevalence = case_control(2, per_side=3000)
    labels, design = (
        np.where(y, "case", "control"),
        {"case_control": True, "prevalence": prevalence},
    )
    model = FragmentClassifier(SURVEY, **design).fit(study, labels)
    assert_true_effects(model, skip=["smoking"])
    assert model.classes_[0] == "case"
    assert model.predict_proba(SURVEY)[:, 0].mean() == pytest.approx(prevalence, rel=0.05)
    with pytest.raises(ValueError, match="cannot stand for the population"):
        FragmentClassifier(**design).fit(study, labels)


def test_a_published_two_way_table_is_fitted_by_its_joint_cells():
    lines = [
        line | {"feature2": None, "level2": None} for line in count_lines(COHORT[["bmi"]], Y, EDGES)
    ]
    for level in ("never", "former", "current"):
        rows = (COHORT["smoking"] == level).to_numpy()
        joint = count_lines(COHORT.loc[rows, ["age"]], Y[rows], EDGES)
        lines += [line | {"feature2": "smoking", "level2": level} for line in joint]
    model = FragmentClassifier(SURVEY).fit_counts(lines)
    assert_true_effects(model)
    [rates] = [table for table in model.findings_.rates if table.features == ("age", "smoking")]
    young = (COHORT["age"] < 40) & (COHORT["smoking"] == "former")
    assert rates.observed[rates.cells.index("under 40 & former")] == pytest.approx(Y[young].mean())


def test_a_two_way_table_is_put_in_the_references_order():
    axes = [Axis("Smoking", levels=["CURRENT", "never"]), Axis("age", edges=[40, 60, 100])]
    coded = code_table(PublishedTable(axes, np.arange(8).reshape(2, 2, 2)), PREPARED)
    assert coded.focus == (0, 1)
    assert coded.edges[0].tolist() == [40, 60]
    levels = PREPARED.features[1].levels
    assert coded.counts[2, levels.index("current")].tolist() == [2, 3]
    assert coded.counts[1, levels.index("never")].tolist() == [4, 5]
    assert not coded.counts[0].any()


def test_numeric_codes_counted_in_bands_are_read_as_their_levels():
    reference = prepare_reference({"cp": [4, 4, 1, 2]}, categorical=["cp"])
    counts = [[0, 0], [1, 2], [3, 4], [5, 6]]
    table = PublishedTable([Axis("cp", edges=[-np.inf, 0, 1.5, 3, np.inf])], counts)
    assert code_table(table, reference).counts.tolist() == [[5, 6], [1, 2], [3, 4]]
    with pytest.raises(ValueError, match="do not hold one each"):
        code_table(PublishedTable([Axis("cp", edges=[0, 3, 5])], counts[2:]), reference)


def one_cell(name, negatives, positives, unknown=(0, 0)):
    return PublishedTable([Axis(name, edges=[-np.inf, np.inf])], [[negatives, positives]], unknown)


def test_only_totals_closer_than_chance_mean_the_same_subjects():
    paper = [
        one_cell("a", 5000, 5000),
        one_cell("b", 5002, 4999),
        one_cell("c", 4000, 4500, (1000, 500)),
    ]
    assert same_subjects([*paper, one_cell("d", 900, 700)]) == [[0, 1, 2]]
    sensors = [one_cell("a", 5000, 5000), one_cell("b", 4940, 5060), one_cell("c", 5045, 4955)]
    assert same_subjects(sensors) == []
    assert same_subjects([one_cell("a", 50, 50), one_cell("A", 50, 50)]) == []


def test_counts_of_one_class_or_the_wrong_kind_are_refused():
    def fit_one_cell(*cells):
        line = dict(zip(["feature", "negatives", "positives"], cells, strict=True))
        FragmentClassifier(SURVEY).fit_counts([line | {"low": None, "high": None}])

    with pytest.raises(ValueError, match="one class only, 0"):
        fit_one_cell("age", 5, 0)
    with pytest.raises(ValueError, match="'smoking' is a category"):
        fit_one_cell("smoking", 5, 5)
