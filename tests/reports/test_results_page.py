import json
import math
import shlex
import subprocess
import sys

import attrs
import matplotlib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier

from oracles import Gaussian, Halfspace, World
from sqlearn import CuttingPlaneLearner, load_results, verify_robustness
from sqlearn.experiments import run_scenario
from sqlearn.experiments.expectations import Verdict
from sqlearn.output import printable
from sqlearn.reports import plot_curves, write_report
from tests.experiments.conftest import SCENARIO
from tests.reports.examples import HOSTILE, Parsed, results, svg_texts


def report(found, folder):
    """The page, and the texts in each figure's file."""
    page = write_report(found, folder).read_text(encoding="utf-8")
    figures = {file.name[3:]: file.read_text(encoding="utf-8") for file in folder.glob("figures/*")}
    assert all(svg in page for svg in figures.values())
    return Parsed(page), {name: svg_texts(svg) for name, svg in figures.items()}


def test_run_writes_a_page_from_which_it_can_be_repeated(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = SCENARIO.replace("at_most = 0.1", "at_least\t= 0.4  # <b> & \u00a0")
    (tmp_path / "a b.toml").write_text(text, encoding="utf-8")
    status, out, _ = cli("run", "a b.toml", "--seed", 7, "--out", "first")
    assert (status, "report.html" in out) == (1, True)
    page = Parsed((tmp_path / "first/report.html").read_text(encoding="utf-8"))
    assert {"FAILED", text} <= set(page.texts)
    assert f"numpy {load_results('first').versions['numpy']}" in page.text

    [command] = [text for text in page.texts if text.startswith("sqlearn run")]
    cli(*shlex.split(command)[1:], "--out", "second")
    first, second = (
        {file.name[3:]: file.read_bytes() for file in tmp_path.glob(f"{name}/figures/*")}
        for name in ("first", "second")
    )
    assert {"error-by-rate.svg", "boundaries.svg"} == first.keys()
    assert first == second


def test_a_new_report_replaces_its_own_figures_and_no_others(tmp_path):
    report(results([{"old": 1}]), tmp_path)
    (tmp_path / "figures/01-old-edited.svg").write_bytes(
        (tmp_path / "figures/01-old.svg").read_bytes()
    )
    write_report(results([{"new": 1}]), tmp_path)
    assert {file.name for file in tmp_path.glob("figures/*")} == {"01-old-edited.svg", "01-new.svg"}


def test_the_users_matplotlib_settings_neither_matter_nor_change(tmp_path):
    found = results([{"y": 1}])
    plain = write_report(found, tmp_path).read_bytes()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        before = matplotlib.rcParams.copy()
        assert write_report(found, tmp_path).read_bytes() == plain
        assert dict.items(matplotlib.rcParams) == dict.items(before)


def test_tables_need_no_matplotlib_and_figures_no_pyplot(small, tmp_path):
    code = f"""
import sys, sqlearn.reports
found = sqlearn.load_results({str(small)!r})
found._repr_html_()
assert "matplotlib" not in sys.modules
sqlearn.reports.write_report(found, {str(tmp_path)!r})
assert "matplotlib.pyplot" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_hostile_names_stay_text(hostile, tmp_path):
    found = load_results(hostile)
    page, figures = report(found, tmp_path)
    for parsed in (page, Parsed(found._repr_html_())):
        parsed.assert_inert()
        assert set(map(printable, HOSTILE[:-1])) <= set(parsed.texts)
    for name in ("error-by-frac-a-and-x-2.svg", "boundaries.svg"):
        assert any(HOSTILE[3] in text for text in figures[name])
    assert set(map(printable, HOSTILE[:-1])) <= set(figures["error-by-frac-a-and-x-2.svg"])
    assert repr(found).replace("\n", "").isprintable()


def test_any_column_gets_a_file_of_its_own_inside_the_folder(tmp_path):
    names = ["../../up", "..\\..\\UP", "年齢", "\x00", "nul", "long" * 5000]
    write_report(results([dict.fromkeys(names, 1.0)]), tmp_path / "out")
    files = sorted(file.name for file in tmp_path.glob("out/figures/*"))
    assert files[:-1] == ["01-up.svg", "02-up.svg", "03.svg", "04.svg", "05-nul.svg"]
    assert len(files[-1]) < 80
    assert [file.name for file in tmp_path.iterdir()] == ["out"]


def test_failed_trials_are_named_and_counted_in_the_figure(tmp_path):
    failed = [{"n": 2, "failure": "KeyError: <k>"}, {"n": 3, "failure": "KeyError: <k>"}]
    page, figures = report(results([{"n": 1, "y": 1}, {"n": 2, "y": 2}, *failed], "n"), tmp_path)
    assert "2 failed with KeyError: <k>" in page.text
    assert "(2 failed trials left out)" in figures["y-by-n.svg"]
    page, figures = report(results(failed, "n"), tmp_path)
    assert (figures, "No finished trial" in page.text) == ({}, True)


def test_many_curves_are_split_among_figures(tmp_path):
    trials = [
        {"a": a, "b": b, "n": n, "y": n * b} for a in "pqr" for b in (1, 2, 3) for n in range(4)
    ]
    _, figures = report(results(trials, "abn"), tmp_path)
    assert figures.keys() == {f"y-by-n-{a}.svg" for a in "pqr"}
    assert {"q", "b = 1", "b = 3"} <= set(figures["y-by-n-q.svg"])


@pytest.mark.parametrize(
    ("setting", "remark"),
    [
        (lambda index: (index % 4, 0), ""),
        (lambda index: (index, 0), "(200 of 100,000 points)"),
        (lambda index: divmod(index, 250), "(8 of 250 curves; 200 of 400 points)"),
        (lambda index: (f"s{index}", 0), "(40 of 100,000 settings)"),
    ],
)
def test_100_000_trials_give_a_small_page_that_says_what_it_omits(setting, remark, tmp_path):
    trials = [{"a": a, "b": b, "y": i % 7} for i in range(100_000) for a, b in [setting(i)]]
    page, figures = report(results(trials, "ab"), tmp_path)
    [texts] = figures.values()
    assert [text for text in texts if text.startswith("(")] == [remark] * bool(remark)
    assert ("The first 200 of 100,000 rows." in page.texts) == bool(remark)
    assert (tmp_path / "report.html").stat().st_size < 400_000


NUMBERS = st.sampled_from([0, 1, -1, 5e-324, 1e-99, 1e99, 1e308, 10**400, math.inf, math.nan, True])
VALUES = NUMBERS | st.floats() | st.sampled_from([None, "text", [1], {}])


@settings(max_examples=25)
@given(
    st.lists(
        st.fixed_dictionaries(
            {"n": st.integers(-1, 3) | NUMBERS, "y": VALUES},
            optional=dict.fromkeys(("y_low", "y_high", "y_bound"), VALUES),
        ),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from(
        ["at_most = 1e300", "equals = 0", "at_least=-9\nstatistic='slope'\nagainst='n'"]
    ),
)
def test_any_values_give_a_page(tmp_path_factory, trials, limit):
    found = results(trials, "n", scenario=f"[[expect]]\ncolumn = 'y'\n{limit}")
    page, figures = report(found, tmp_path_factory.mktemp("any"))
    assert bool(figures) != ("No finished trial" in page.text)


def test_a_complexity_run_shows_its_exponent_and_formula(run_text, tmp_path):
    folder = run_text("""
kind = "complexity"
runs = 30
grid.xi = [0.1, 0.01, 1e-9]
most = 100_000
world = { type = "parallel_segments", xi = "$xi" }
oracles.fragments = { type = "SampleOracle", visible = 1 }
learners.pairwise = { type = "PairwiseLearner" }
formula = { type = "query_sample_size", queries = 1, tolerance = "$xi", delta = 0.1, rate = 0 }
""")
    _, figures = report(load_results(folder), tmp_path)
    assert figures.keys() == {"need-by-xi.svg", "need-by-formula.svg"}
    texts = figures["need-by-xi.svg"]
    assert {"examples needed", "formula", "(1 out of range)"} <= set(texts)
    assert any(text.startswith("exponent -") for text in texts)


def test_a_robustness_run_shows_verdicts_bounds_and_the_cost_of_noise(tmp_path, ax):
    world = World(Gaussian([0], [[1]]), Halfspace([1], 0.5))
    found = verify_robustness(
        {"cutting": CuttingPlaneLearner(epsilon=0.1)},
        world,
        rates=[0, 0.3],
        epsilon=0.1,
        trials=18,
        samples=100_000,
        baselines={"constant": DummyClassifier()},
        baseline_samples=100,
    )
    page, figures = report(found, tmp_path)
    errors, needs = (
        figures[f"{y}-uniform-noise.svg"] for y in ("error-by-rate", "samples-needed-by-factor")
    )
    assert {"cutting: tolerant", "epsilon", "noise rate"} <= set(errors)
    assert {"examples needed", "growth as 1/(1 - 2 rate)²"} <= set(needs)
    assert "sqlearn run" not in page.text

    plot_curves(ax, found)
    lines = {line.get_label().partition(":")[0]: line for line in ax.lines}
    medians = [row["error"] for row in found.tables["curves"] if row["learner"] == "cutting"]
    assert lines["cutting"].get_ydata().tolist() == medians
    assert lines["epsilon"].get_ydata().tolist() == [0.1, 0.1]
    assert [lines[name].get_linestyle() for name in ("cutting", "constant")] == ["-", "--"]


def test_recording_changes_no_column_and_serves_one_trial_a_setting(tmp_path, monkeypatch):
    (tmp_path / "small.toml").write_text(SCENARIO, encoding="utf-8")
    recorded = run_scenario(tmp_path / "small.toml").trials
    assert [row["trial"] for row in recorded if {"_boundary", "_losses"} <= row.keys()] == [0, 0]

    def fail(*_):
        raise RuntimeError

    monkeypatch.setattr("sqlearn.experiments.snapshots._examples", fail)
    for row, bare in zip(recorded, run_scenario(tmp_path / "small.toml").trials, strict=True):
        del row["seconds"], bare["seconds"]
        assert ("_undrawn" in bare, bare.pop("_undrawn", "RuntimeError: ")) == (
            row["trial"] == 0,
            "RuntimeError: ",
        )
        assert json.dumps(bare) == json.dumps({k: v for k, v in row.items() if k[0] != "_"})


def test_the_terminal_leads_with_verdicts_and_leaves_long_tables_to_the_page():
    found = results([{"n": n, "y": n} for n in range(50)], "n")
    assert len(repr(found).splitlines()) > 50  # With no verdict, the table is the result.
    judged = attrs.evolve(found, verdicts=[Verdict("y is small", False, "49")])
    assert repr(judged).split("\n\n")[1:] == [
        "FAILED: y is small (found 49)",
        "trials: 50 rows, left to the report",
    ]
