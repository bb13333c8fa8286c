import math
import re

import attrs
import numpy as np
import pytest

from sqlearn.cells.score import Estimate
from sqlearn.data.labels import Labels
from sqlearn.fitting.findings import Coefficient, RateTable
from sqlearn.output import printable
from sqlearn.reports import analysis_page, plot_forest, plot_rates, write_analysis_report
from tests.reports.examples import HOSTILE, Parsed, findings, svg_texts


@pytest.fixture
def page(tmp_path):
    def write(found):
        write_analysis_report(tmp_path / "page.html", found)
        html = (tmp_path / "page.html").read_text(encoding="utf-8")
        return Parsed(html), [svg_texts(svg) for svg in re.findall("<svg.*?</svg>", html, re.S)]

    return write


def test_the_page_states_what_was_found(page):
    found = findings(["age", "mass"])
    parsed, figures = page(found)
    ratio = found.terms[1].odds_ratio
    assert f"{ratio.low:.4g} to {ratio.high:.4g}" in parsed.texts
    for text in ("12.0%", "8.0% to 16.0%", "23.4%", "0.876", "p = 0.32", "age has its own offset"):
        assert text in parsed.text
    assert ["mass" in texts for texts in figures] == [False, False, True]


def test_a_p_value_for_several_tables_says_so(page):
    found = findings(["age"])
    assert "worst of" not in page(found)[0].text
    several = attrs.evolve(found, goodness=attrs.evolve(found.goodness, tests=3))
    assert "28 degrees of freedom in the worst of 3 tables" in page(several)[0].text


def test_the_forest_plots_odds_ratios_for_a_round_step(ax):
    terms = (
        Coefficient("age", "", Estimate(0.05, 0.04, 0.06), spread=9.4),
        Coefficient("smoker", "never", Estimate(0.0), "baseline"),
        Coefficient("smoker", "daily", Estimate(math.log(3), math.log(2), math.log(5))),
        Coefficient("sex", "", Estimate(0.0), "matched"),
        Coefficient("ill", "", Estimate(1.0), spread=0.3),
    )
    ill = RateTable(("ill",), ("under 0.5", "0.5 and over"), *[(0.5, 0.5)] * 3)
    plot_forest(ax, attrs.evolve(findings(["x"]), terms=terms, rates=(ill,)))
    _, fitted, baseline = ax.lines
    np.testing.assert_allclose(fitted.get_xydata(), [[math.exp(0.5), 0], [3, 2], [math.e, 4]])
    np.testing.assert_allclose(baseline.get_xydata(), [[1, 1]])
    np.testing.assert_allclose(ax.collections[0].get_segments()[2], [[2, 2], [5, 2]])
    assert {"age, per 10", "3 (2 to 5)", "matched by design"} <= {t.get_text() for t in ax.texts}


def test_rates_are_plotted_with_exact_intervals(ax):
    table = RateTable(("a", "b"), ("p", "q", "r"), (10, 0, 10), (0.0, None, 0.5), (0.1, 0.2, None))
    found = attrs.evolve(findings(["x"]), rates=(table,))
    plot_rates(ax, found, "a", "b")
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), [0, np.nan, 0.5])
    np.testing.assert_array_equal(ax.patches[0].get_data().values, [0.1, 0.2, np.nan])
    none, empty, _ = ax.collections[0].get_segments()
    np.testing.assert_allclose(none[:, 1], [0, 1 - 0.025**0.1])
    assert len(empty) == 0
    with pytest.raises(ValueError, match="name one of: a & b"):
        plot_rates(ax, found, "a")


@pytest.mark.parametrize(
    "weight",
    [Estimate(0.0), Estimate(2.0), Estimate(1e6, -1e9, 1e9), Estimate(0.1, -math.inf, math.inf)],
)
def test_any_weight_is_drawn_without_intervals_tables_or_a_bound(page, weight):
    bare = {"rates": (), "diagnostics": (), "goodness": None, "error_bound": None}
    parsed, [forest] = page(
        attrs.evolve(findings(["x"]), terms=(Coefficient("x", "", weight),), **bare)
    )
    assert "x, per 1" in forest
    assert "Observed against fitted" not in parsed.text


def test_200_features_all_show_and_the_worst_fit_comes_first(page):
    names = [f"f{index}" for index in range(200)]
    _, figures = page(findings(names, curved="f137"))
    texts = {text for figure in figures for text in figure}
    assert {*names, *(f"{name}, per 2" for name in names)} <= texts
    assert len(figures) < 15
    assert next(text for figure in figures for text in figure if text in names) == "f137"


def test_the_page_says_what_it_leaves_out(page, monkeypatch):
    for limit in ("MAX_FOREST_TERMS", "MAX_RATE_TABLES", "MAX_DETAILED_TABLES"):
        monkeypatch.setattr(analysis_page, limit, 2)
    parsed, _ = page(findings(["a", "b", "c"]))
    assert "first 2 of 3" in parsed.text
    assert "2 of the 3 tables" in parsed.text


def test_hostile_names_stay_text(page):
    found = findings(HOSTILE)
    levels = tuple(Coefficient("f", name, Estimate(0.5)) for name in HOSTILE)
    cells = RateTable(("f",), tuple(HOSTILE), *[(0.5,) * len(HOSTILE)] * 3)
    labels = Labels(HOSTILE[0], HOSTILE[3])
    parsed, figures = page(
        attrs.evolve(found, terms=found.terms + levels, rates=(cells,), labels=labels)
    )
    parsed.assert_inert()
    for name in map(printable, HOSTILE[:-1]):
        assert name in parsed.texts
        assert {f"{name}, per 2", f"f: {name}"} <= set(figures[0])
    assert HOSTILE[3] in figures[1]
    assert max(map(len, figures[0])) < 80


def test_an_odds_ratio_never_prints_as_one_to_one():
    terms = (
        Coefficient("income", "", Estimate(2e-5, 1e-5, 3e-5), spread=18_000),
        Coefficient("dose", "", Estimate(900, 800, 1000), spread=0.0011),
        Coefficient("sex", "m", Estimate(1e-5, -1e-4, 1.2e-4)),
    )
    found = attrs.evolve(findings(["a"]), terms=terms)
    text = " ".join(repr(found).split())
    assert "1.492 1.221 to 1.822 per 20,000" in text
    assert "2.46 2.226 to 2.718 per 0.001" in text
    assert "0.9999 to 1.0001" in text
    frame = found.to_frame()
    assert frame.odds_ratio_high[0] == found.terms[0].odds_ratio.high
    assert frame.level.tolist() == ["", "", "m"]
