"""From a Table 1 to a fit."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.special import expit

from oracles.backends import CountsOracle, CountTable
from oracles.distributions import Empirical
from sqlearn import FragmentClassifier
from sqlearn.learners.likelihood import LikelihoodLearner

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(4000, 1)) + RNG.normal(size=(4000, 3))
PEOPLE = pd.DataFrame({"age": 60 + 7 * Z[:, 0], "crp": np.exp(Z[:, 1] / 2), "male": Z[:, 2] > 0.3})
WEIGHTS = np.array([0.05, 0.4, -0.6])
RISKS = expit(PEOPLE.to_numpy(float) @ WEIGHTS - 4.5)
SHARES = np.array([1 - RISKS, RISKS])


def ideal_table(style, rows=20_000, digits=4, sizes=None):
    """What a study would print if it had no sampling error, so that tests need no margin for it."""

    def cell(values, weights):
        if style == "median (IQR)":
            ends = np.quantile(values, [0.5, 0.25, 0.75], weights=weights, method="inverted_cdf")
            return "{:.4f} ({:.4f} to {:.4f})".format(*ends)
        mean, spread = np.average(values, weights=weights), np.cov(values, aweights=weights) ** 0.5
        return f"{mean:.{digits}f} ({spread:.{digits}f})"

    lines = [[f"{c}, {style}", *(cell(PEOPLE[c], w) for w in SHARES)] for c in ("age", "crp")]
    lines.append(["Male", *(f"{np.average(PEOPLE.male, weights=w):.2%}" for w in SHARES)])
    controls, cases = sizes or rows * SHARES.mean(axis=1)
    return pd.DataFrame(lines, columns=["", f"Well (n={controls:.0f})", f"Cases (n={cases:.0f})"])


def widths(model):
    terms = [term for term in model.findings_.terms if term.status == "fitted"]
    return np.array([term.weight.high - term.weight.low for term in terms])


def weights(model):
    return [term.weight.value for term in model.findings_.terms if term.status == "fitted"]


@pytest.mark.parametrize(("style", "error"), [("mean (SD)", 0.02), ("median (IQR)", 0.15)])
def test_summaries_give_the_adjusted_weights_and_claim_no_more(style, error):
    model = FragmentClassifier(PEOPLE, bound_error=True).fit_counts(ideal_table(style))
    assert weights(model) == pytest.approx(WEIGHTS, rel=error)
    findings = model.findings_
    assert findings.rows == 20_000
    assert findings.goodness.degrees_of_freedom == 0
    assert [table.features for table in findings.rates] == [("male",)]
    assert findings.error_bound is None
    assert "rebuilt" in findings.error_bound_note


def case_control(table):
    return FragmentClassifier(PEOPLE, case_control=True, prevalence=RISKS.mean()).fit_counts(table)


def test_a_large_case_control_table_gives_the_same_weights():
    model = case_control(ideal_table("mean (SD)", sizes=(300_000, 100_000)))
    assert weights(model) == pytest.approx(WEIGHTS, rel=0.02)


def test_intervals_allow_for_the_shape_that_means_alone_leave_unknown():
    table = ideal_table("mean (SD)", sizes=(300_000, 100_000))
    alone = case_control(table.replace(r" \([\d.SD]+\)", "", regex=True))
    assert (np.abs(weights(alone) - WEIGHTS) < widths(alone) / 2).all()


def test_the_variance_of_rounding_is_that_of_the_weights_that_it_could_give():
    def crp(controls, cases):
        table = [{"": "crp, mean (SD)", "Well (n=90000)": controls, "Cases (n=30000)": cases}]
        model = FragmentClassifier(PEOPLE, case_control=True, prevalence=0.01).fit_counts(table)
        return weights(model)[0], widths(model)[0] / 3.92

    def printed(figures):
        return "{:.4f} ({:.4f})".format(*figures[:2]), "{:.4f} ({:.4f})".format(*figures[2:])

    figures = np.array([1.3, 1.0, 1.8, 1.5])
    weight, error = crp(*printed(figures))
    moves = [crp(*printed(figures + step))[0] - weight for step in 0.1 / 12**0.5 * np.eye(4)]
    expected = np.linalg.norm([error, *moves])
    assert crp("1.3 (1.0)", "1.8 (1.5)")[1] == pytest.approx(expected, rel=0.15)


def test_rounding_and_quartiles_widen_the_intervals():
    exact, rounded, quartiles = (
        widths(FragmentClassifier(PEOPLE).fit_counts(ideal_table(style, 2000, digits)))
        for style, digits in (("mean (SD)", 4), ("mean (SD)", 0), ("median (IQR)", 4))
    )
    assert rounded[1] > 3 * exact[1]
    assert (quartiles[:2] > 1.05 * exact[:2]).all()


@pytest.mark.parametrize(
    ("label", "name"), [("Age, per 10 years", "age"), ("Male", "male")], ids=["unit", "level"]
)
def test_one_odds_ratio_comes_back_with_its_interval(label, name):
    table = [{"900 cases and 2,100 controls": label, "Unadjusted OR": "1.500 (1.200-1.875)"}]
    term = FragmentClassifier(PEOPLE).fit_counts(table).findings_.terms[-1]
    ends = np.array([term.weight.low, term.weight.high]) * (10 if name == "age" else 1)
    assert np.exp(ends) == pytest.approx([1.2, 1.875], rel=0.02)


def test_only_the_trend_of_a_rebuilt_table_is_fitted():
    x = np.repeat([-2.0, -1, 0, 1, 2], 200)[:, None] + RNG.uniform(-0.01, 0.01, (1000, 1))
    positives = 1000 * expit(0.5 * np.arange(-2, 3)) + 60 * np.array([1, -4, 6, -4, 1])
    counts, edges = np.column_stack([1000 - positives, positives]), [np.arange(-1.5, 2)]
    jagged, trend = (
        LikelihoodLearner().learn(CountsOracle([table], reference=Empirical(x)))
        for table in (CountTable((0,), edges, counts, trend_only=only) for only in (False, True))
    )
    assert jagged.goodness.poor
    assert trend.goodness.degrees_of_freedom == 0
    assert trend.score.effects[0].weights[0].value == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("style", ["mean (SD)", "median (IQR)"])
def test_a_reference_that_differs_is_still_noticed(style):
    def doubts(reference):
        model = FragmentClassifier(reference).fit_counts(ideal_table(style))
        return {n.features for n in model.findings_.diagnostics if "Check that" in n.message}

    assert not doubts(PEOPLE)
    assert doubts(PEOPLE.assign(age=60 + 1.5 * (PEOPLE.age - 60))) == {("age",)}
    with pytest.raises(ValueError, match="oversampled"):
        FragmentClassifier(PEOPLE).fit_counts(ideal_table(style, sizes=(2000, 8000)))


def test_two_papers_know_more_than_one(tmp_path, cli):
    def width(*names):
        text = cli("fit", *names, "--reference", tmp_path / "survey.csv")[1]
        low, high = re.search(r"^age +\S+ +(\S+) to (\S+)", text, re.MULTILINE).groups()
        return float(high) - float(low)

    PEOPLE.to_csv(tmp_path / "survey.csv", index=False)
    ideal_table("mean (SD)", 1000).to_csv(first := tmp_path / "first.csv", index=False)
    ideal_table("mean (SD)", 1500).to_csv(second := tmp_path / "second.csv", index=False)
    assert width(first, second) == pytest.approx(width(first) / 2.5**0.5, rel=0.1)


def test_a_mean_cannot_give_a_weight_for_each_band():
    with pytest.raises(ValueError, match="line 2 gives one figure for 'age'"):
        FragmentClassifier(PEOPLE, banded="age").fit_counts(ideal_table("mean (SD)"))


def test_the_command_reads_a_workbook_as_it_does_csv(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PEOPLE.to_csv("survey.csv", index=False)
    table, book = ideal_table("mean (SD)"), openpyxl.Workbook()
    table.to_csv("paper.csv", index=False, sep=";")
    for line in (table.columns.tolist(), *table.to_numpy().tolist()):
        book.active.append(line)
    book.save("paper.xlsx")
    (status, text, _), (_, other, _) = (
        cli("fit", name, "--reference", "survey.csv", "--report", "page.html")
        for name in ("paper.csv", "paper.xlsx")
    )
    assert status == 0
    assert "as means and SDs" in " ".join(text.split())
    assert text.split() == other.replace("paper.xlsx", "paper.csv").split()
    assert "--reference" in cli("fit", "paper.csv")[2]
