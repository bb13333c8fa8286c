"""fit, tabulate and predict, as a user runs them."""

import csv
import io
import json
import math
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from sqlearn.data import stand_in
from sqlearn.data.features import code_columns
from sqlearn.data.files import csv_table
from sqlearn.data.frames import frame_columns
from sqlearn.fitting.model_file import read_model
from tests.data.rooms import FEATURES, LAB, WEIGHTS, fragments, rooms, save
from tests.margins import FALSE_ALARM

ROWS = ["--label", "occupied"]
REFERENCE = ["--reference", "reference.csv"]
CLEAN = ["--noise-rate", 0]  # Intervals are narrow and even only once the rate is known.
# A 95% interval is 3.92 standard errors wide, so this is 6 of them: a false alarm of 2e-9 each.
WIDTHS = 6 / 3.92


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(rooms(1500, seed=0)[FEATURES], Path("reference.csv"))


@pytest.fixture
def run(cli):
    def succeed(*arguments):
        status, out, errors = cli(*arguments)
        assert status == 0, errors
        return " ".join(out.split()) if arguments[0] != "predict" else out

    return succeed


@pytest.fixture
def fit(run):
    def fitted(*arguments):
        out = run("fit", *arguments, "--out", "model.json")
        return read_model(Path("model.json")), out

    return fitted


@pytest.fixture
def refused(cli):
    def message(*arguments):
        status, out, errors = cli(*arguments)
        assert (status, out) == (2, "")
        assert not Path("model.json").exists() or arguments[0] == "predict"
        return errors

    return message


def written(frame, name="rows.csv"):
    return save(frame, Path(name))


def estimates(model):
    """Each weight with its interval, by feature, or by level."""
    return {
        level: weight
        for feature, effect in zip(model.features, model.score.effects, strict=True)
        for level, weight in zip(feature.levels or [feature.name], effect.weights, strict=False)
    }


def assert_true_weights(model, sign=1):
    found = estimates(model)
    for name, truth in {**WEIGHTS, "lab": LAB, "hall": 0}.items():
        margin = WIDTHS * (found[name].high - found[name].low)
        assert abs(found[name].value - sign * truth) < margin, name
    # The margins are narrow enough to tell the commonest fault, a wrong sign.
    assert WIDTHS * (found["co2"].high - found["co2"].low) < 2 * WEIGHTS["co2"]


def assert_same_fit(first, second, *, intervals=True):
    assert first.labels == second.labels
    ours, theirs = estimates(first), estimates(second)
    assert ours.keys() == theirs.keys()
    for name, w in ours.items():
        assert w.value == pytest.approx(theirs[name].value, rel=1e-5), name
        if intervals and w.low is not None:
            assert attrs.astuple(w) == pytest.approx(attrs.astuple(theirs[name]), rel=1e-4), name


def predicted(text):
    return pd.read_csv(io.StringIO(text), dtype={"prediction": str}, keep_default_na=False)


def test_sensor_files_a_sparse_table_and_parquet_give_one_model(fit):
    frame = fragments(8000, seed=1)
    model, out = fit(written(frame), *ROWS, *REFERENCE, *CLEAN)
    assert_true_weights(model)
    for words in [
        "'yes' against 'no'",
        "8,000 labelled",
        "room: lab",
        "Label noise",
        "Error bound",
    ]:
        assert words in out
    sensors = [written(frame[[f, "occupied"]].dropna(), f"{f}.csv.gz") for f in FEATURES]
    assert_same_fit(model, fit(*sensors, *ROWS, *REFERENCE, *CLEAN)[0])
    assert_same_fit(model, fit(written(frame, "rows.parquet"), *ROWS, *REFERENCE, *CLEAN)[0])


def test_tabulated_fragments_fit_as_their_rows_do(run, fit):
    rows = written(fragments(3000, seed=2, shown=[1]))
    run("tabulate", rows, *ROWS, *REFERENCE, "--out", "counts.csv")
    assert_same_fit(fit("counts.csv", *REFERENCE)[0], fit(rows, *ROWS, *REFERENCE)[0])


def test_plain_fragments_tabulate_to_the_five_columns(run):
    frame = fragments(2000, seed=3).drop(columns="room")
    frame["occupied"] = (frame["occupied"] == "yes").astype(int)
    run("tabulate", written(frame), *ROWS, "--out", "counts.csv")
    counts = pd.read_csv("counts.csv")
    assert list(counts) == ["feature", "low", "high", "negatives", "positives"]
    for line in counts.fillna({"low": -np.inf, "high": np.inf}).itertuples():
        labels = frame["occupied"][frame[line.feature].between(line.low, line.high, "left")]
        assert (line.negatives, line.positives) == (len(labels) - labels.sum(), labels.sum())
    assert counts[["negatives", "positives"]].sum().sum() == frame[list(WEIGHTS)].count().sum()


def test_separate_samples_with_equal_totals_are_not_taken_for_one(run, fit):
    frame = fragments(3000, seed=4)
    even = [frame[[f, "occupied"]].dropna().groupby("occupied").head(300) for f in FEATURES]
    rows = written(pd.concat(even))
    run("tabulate", rows, *ROWS, *REFERENCE, "--out", "counts.csv")
    assert_same_fit(fit("counts.csv", *REFERENCE)[0], fit(rows, *ROWS, *REFERENCE)[0])


def test_sites_without_the_reference_can_be_pooled(run, fit):
    for site in (5, 6):
        frame = fragments(3000, seed=site).assign(ward=f"ward {site}", id=range(7, 3007))
        run("tabulate", written(frame), *ROWS, "--out", f"site{site}.csv")
    rows = written(fragments(2000, seed=7))
    model, out = fit("site5.csv", "site6.csv", rows, *ROWS, *REFERENCE, *CLEAN)
    assert_true_weights(model)
    assert "8,000 labelled" in out
    assert "reference lacks them: 'ward'" in out


def test_columns_that_are_no_features_are_left_out_by_name(fit):
    def extras(frame):
        stamps = pd.date_range("2024-01-01", periods=len(frame), freq="min")
        return frame.assign(patientId=np.arange(len(frame)) * 3, when=stamps, n=range(len(frame)))

    frame = fragments(2000, seed=8)
    plain, _ = fit(written(frame), *ROWS, *REFERENCE)
    extras(rooms(1500, seed=0)).assign(height=1.5).to_csv("wide.csv")
    extras(frame).assign(note="ok", battery=0.5).to_csv("rows.csv")
    model, out = fit("rows.csv", *ROWS, "--reference", "wide.csv")
    assert_same_fit(plain, model)
    assert "reference lacks them: 'note', 'battery'" in out
    assert "never show them: 'height'" in out
    assert "identifiers or free text: 'patientId', 'when', 'n'" in out


def test_a_feature_under_two_names_is_not_lost_quietly(fit, refused):
    rows = written(fragments(2000, seed=9).rename(columns={"temp": "Temperature"}))
    assert "'Temperature', which the reference lacks" in refused("fit", rows, *ROWS, *REFERENCE)
    model, _ = fit(rows, *ROWS, *REFERENCE, "--ignore", "temperature")
    assert [feature.name for feature in model.features] == FEATURES[1:]
    Path("model.json").unlink()
    Path("counts.csv").write_text("feature,level,negatives,positives\nco2.,<9,5,5\nco2,9+,5,5")
    assert "but it has 'co2'" in refused("fit", "counts.csv", *REFERENCE)


def test_odd_columns_and_rows(fit):
    def odd(frame):
        return frame.assign(co2=frame["co2"] * 1e-12, twin=frame["temp"], flat=frame["light"] * 0)

    reference = odd(rooms(1500, seed=0)).assign(unseen=np.cos(np.arange(1500)))
    reference.loc[::10, "light"] = None
    written(reference, "reference.csv")
    frame = odd(fragments(8000, seed=10)).assign(unseen=None)
    frame.loc[:2, "occupied"] = None
    frame.loc[3, frame.columns != "occupied"] = None
    model, out = fit(written(frame), *ROWS, *REFERENCE, *CLEAN)
    found = estimates(model)
    assert abs(found["co2"].value - 1e10) < WIDTHS * (found["co2"].high - found["co2"].low) < 2e10
    assert found["unseen"].value == found["flat"].value == 0
    assert found["temp"].value == pytest.approx(found["twin"].value, rel=1e-3)
    for words in [
        "unseen 0 never observed",
        "flat 0 constant",
        "3 rows were left out",
        "1 row was",
    ]:
        assert words in out
    assert "rows have gaps, in 'light'" in out


def test_two_positives_in_a_thousand(run, fit):
    frame = fragments(1000, seed=11).assign(occupied=[1, 1] + [0] * 998)
    fit(written(frame), *ROWS, *REFERENCE)
    answers = predicted(run("predict", "model.json", "reference.csv"))
    highest = binomtest(2, 1000).proportion_ci(1 - FALSE_ALARM).high
    assert answers["probability"].mean() < highest
    assert (answers["prediction"] == "1").mean() < highest


def test_positive_chooses_the_class(fit, refused):
    rows = written(fragments(8000, seed=12))
    assert "'maybe' does not occur" in refused(
        "fit", rows, *ROWS, *REFERENCE, "--positive", "maybe"
    )
    assert_true_weights(fit(rows, *ROWS, *REFERENCE, *CLEAN, "--positive", "NO")[0], sign=-1)


def test_without_a_reference_the_complete_rows_stand_in(fit, refused, monkeypatch):
    frame = fragments(4000, seed=13)
    assert "A reference is needed: only 0 of the 4,000" in refused("fit", written(frame), *ROWS)
    complete = rooms(1000, seed=14)
    rows = written(pd.concat([frame.sort_values("temp"), complete]))
    monkeypatch.setattr(csv_table, "BLOCK_CHARACTERS", 10_000)
    model, out = fit(rows, *ROWS)
    assert "1,000 complete rows" in out
    assert_same_fit(model, fit(rows, *ROWS, "--reference", written(complete, "complete.csv"))[0])
    monkeypatch.setattr(stand_in, "STAND_IN_CELLS", 4 * 600)
    assert "600 complete rows" in fit(rows, *ROWS)[1]


def test_integer_survey_weights_equal_repeated_rows(fit, refused):
    survey = rooms(700, seed=15)[FEATURES].assign(w=np.arange(700) % 3 + 1)
    given = [written(fragments(3000, seed=16)), *ROWS, "--reference"]
    weighted = [*given, "survey.csv", "--reference-weight", "w"]
    written(survey.assign(w=survey["w"].mask(survey.index == 4)), "survey.csv")
    assert "row 5 is missing" in refused("fit", *weighted)
    written(survey.reindex(range(703)), "survey.csv")  # With rows of bare separators below.
    repeated = written(survey.loc[survey.index.repeat(survey["w"]), FEATURES], "repeated.csv")
    assert_same_fit(fit(*weighted)[0], fit(*given, repeated)[0], intervals=False)


def test_categorical_banded_and_noise_rate(fit):
    def coded(frame):
        return frame.assign(room=frame["room"].map({"office": 1, "lab": 2, "hall": 3}))

    written(coded(rooms(1500, seed=0)), "reference.csv")
    options = ["--categorical", "Room", "--banded", "temp", "--noise-rate", 0.01]
    model, out = fit(written(coded(fragments(4000, seed=17))), *ROWS, *REFERENCE, *options)
    assert [e.kind for e in model.score.effects] == ["banded", "linear", "linear", "categorical"]
    assert model.features[3].levels == ("1", "2", "3")
    assert model.transition_matrix == ((0.99, 0.01), (0.01, 0.99))
    assert "Label noise: 1.0% (as given) Error" in out


def test_typed_counts_with_rounding_an_empty_band_and_one_out_of_reach(fit):
    frame = rooms(6000, seed=18)
    lines = ["feature,low,high,level,negatives,positives"]
    cuts = {"temp": [19, 21, 23, 90, 95], "co2": [450, 600, 750], "light": [220, 300, 380]}
    for name, edges in cuts.items():
        cells = np.searchsorted(edges, frame[name], side="right")
        for cell, (low, high) in enumerate(zip(["", *edges], [*edges, ""], strict=True)):
            labels = frame["occupied"][cells == cell]
            no, yes = (round(int((labels == label).sum()), -1) for label in ("no", "yes"))
            lines.append(f"{name},{low},{high},,{no},{yes + (low == 95)}")
    for level, labels in frame.groupby("room")["occupied"]:
        lines.append(f"room,,, {level.upper()},{(labels == 'no').sum()},{(labels == 'yes').sum()}")
    Path("counts.csv").write_text("\n".join([*lines, "room,,,unknown,2,1"]))
    model, out = fit("counts.csv", *REFERENCE, *CLEAN)
    assert_true_weights(model)
    assert "unknown values of 'room' were left out" in out


def test_case_control_options_reach_the_learner(fit):
    people = rooms(12_000, seed=19)
    study = people.groupby("occupied").head(2500)
    share = (people["occupied"] == "yes").mean()
    design = ["--case-control", "--prevalence", share, "--matched", "light"]
    model, out = fit(written(study), *ROWS, *REFERENCE, *design)
    assert "light 0 matched by design" in out
    assert estimates(model)["co2"].low > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit rows.csv --reference reference.csv", "--label COLUMN"),
        ("fit rows.csv --label busy", "no column 'busy'"),
        ("fit nowhere.csv --label occupied", "does not exist"),
        ("fit rows.csv ./rows.csv --label occupied", "given twice"),
        ("fit rows.csv --label occupied --banded tmp", "An option names 'tmp'"),
        ("fit rows.csv --label occupied --reference-weight w", "add --reference"),
        ("fit rows.csv --label occupied --case-control", "--prevalence"),
        ("fit rows.csv other.csv --label occupied --reference reference.csv", "other.csv shows no"),
        ("fit other.csv --label occupied --reference reference.csv", "share no feature"),
        ("fit counts.csv", "a reference is needed"),
        ("fit counts.csv --reference reference.csv --positive no", "--positive is for rows"),
        ("fit counts.csv --reference reference.csv", "'attic', which the reference lacks"),
        ("tabulate counts.csv --label y --out c.csv", "holds counts already"),
        ("tabulate rows.csv --label occupied --out c.parquet", "plain CSV"),
        ("fit rows.csv --label occupied --out rows.csv", "would overwrite the input"),
        ("fit rows.csv --label occupied --out link.csv", "would overwrite the input"),
        ("fit rows.csv --label y --reference other.csv --report other.csv", "would overwrite"),
        ("fit rows.csv --label occupied --out a --report a", "would overwrite the file for --out"),
        ("tabulate rows.csv --label occupied --out rows.csv", "would overwrite the input"),
        ("tabulate . --label occupied --out new.csv", "inside a folder of data"),
        ("predict other.csv rows.csv --out rows.csv", "would overwrite the input"),
    ],
)
def test_bad_input_gets_one_message(refused, arguments, message):
    before = written(fragments(200, seed=20)).read_bytes()
    Path("link.csv").hardlink_to("rows.csv")
    Path("other.csv").write_text("z,occupied\n1,yes\n2,no\n")
    Path("counts.csv").write_text("feature,level,negatives,positives\nroom,lab,9,9\nroom,attic,9,9")
    assert message in refused(*arguments.split())
    assert Path("rows.csv").read_bytes() == before


def test_predict_answers_every_row_in_the_users_labels(run, fit, refused, monkeypatch):
    model, _ = fit(written(fragments(8000, seed=21)), *ROWS, *REFERENCE)
    whole = rooms(300, seed=22)
    new = pd.concat([whole, fragments(200, seed=23, shown=[0, 1, 2])])[FEATURES[::-1]]
    new.iloc[-1] = None
    text = run("predict", "model.json", written(new, "new.csv"))
    answers = predicted(text)
    assert list(answers) == ["prediction", "probability"]
    assert len(answers) == 500
    assert_true_weights(model)
    expected = model.probabilities(code_columns(model.features, frame_columns(new)))
    np.testing.assert_allclose(answers["probability"], expected, rtol=1e-8)
    assert ((answers["prediction"] == "yes") == (answers["probability"] > 0.5)).all()

    monkeypatch.setattr(csv_table, "BLOCK_CHARACTERS", 3000)
    for rows in ("new.csv", written(new, "new.parquet")):
        assert run("predict", "model.json", rows, "--threshold", 0.9, "--out", "cut.csv") == ""
        cut = predicted(Path("cut.csv").read_text())
        assert cut["probability"].tolist() == pytest.approx(answers["probability"].tolist())
        assert ((cut["prediction"] == "yes") == (cut["probability"] > 0.9)).all()

    assert "0 to 1" in refused("predict", "model.json", "new.csv", "--threshold", 50)
    some = written(new.drop(columns="co2"), "some.csv")
    assert "no column 'co2'" in refused("predict", "model.json", some)
    hidden = run("predict", "model.json", written(new.assign(co2=None), "new.csv"))
    assert run("predict", "model.json", some, "--allow-absent") == hidden
    assert run("predict", "model.json", written(new[:0])) == "prediction,probability\n"


def test_the_model_holds_no_reference_row(fit):
    fit(written(fragments(2000, seed=24)), *ROWS, *REFERENCE)
    stored = []
    json.loads(Path("model.json").read_text(), parse_float=lambda text: stored.append(float(text)))
    assert len(stored) < 500
    assert not set(stored) & set(pd.read_csv("reference.csv")["co2"])
    assert all(map(math.isfinite, stored))


def test_hostile_text_stays_text(cli, run, fit):
    names = {
        "temp": "=HYPERLINK(\"x\",'y')",
        "co2": "\x1b[2J[red]co2",
        "light": "'); DROP TABLE t; --\n<script>",
    }

    def hostile(frame):
        return frame.rename(columns=names).replace({"lab": "@lab", "yes": "=1+1", "no": "a,b"})

    written(hostile(rooms(1500, seed=0)), "reference.csv")
    rows = written(hostile(fragments(2000, seed=25)), "rows.parquet")
    run("tabulate", rows, *ROWS, *REFERENCE, "--out", "counts.csv")
    status, out, _ = cli(
        "fit", "counts.csv", *REFERENCE, "--out", "counted.json", "--report", "r.html"
    )
    assert status == 0
    assert "&lt;script&gt;" in (page := Path("r.html").read_text(encoding="utf-8"))
    assert "<script>" not in page
    assert "\x1b" not in out
    assert r"\x1b[2J[red]co2" in out
    assert_same_fit(read_model(Path("counted.json")), fit(rows, *ROWS, *REFERENCE)[0])
    answers = run("predict", "model.json", rows)
    assert set(predicted(answers)["prediction"]) == {"'=1+1", "a,b"}
    cells = {
        cell for row in csv.reader(io.StringIO(Path("counts.csv").read_text())) for cell in row
    }
    assert "'@lab" in cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)
    assert "\x1b" not in cli("fit", rows, "--label", "absent")[2]
