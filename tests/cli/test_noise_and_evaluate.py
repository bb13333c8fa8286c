"""fit --noise, evaluate, and what predict carries through."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from sqlearn import RobustClassifier
from sqlearn.data.files import csv_table
from sqlearn.fitting.class_model import ClassModel
from sqlearn.fitting.model import Model
from sqlearn.fitting.model_file import read_model
from tests.data.rooms import FEATURES, fragments, rooms
from tests.fitting.noisy import flipped_rows, three_classes
from tests.reports.examples import HOSTILE, Parsed

FIT = ["--label", "label", "--ignore", "truth", "--out", "model.json"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(cli):
    def finished(*arguments, status=0):
        found, out, errors = cli(*arguments)
        assert found == status, errors
        return errors if status else out

    return finished


def saved(frame, name="rows.csv", **options):
    frame.to_csv(name, index=False, **options)
    return name


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str}, keep_default_na=False)


def figure(out, name):
    return float(re.search(rf"^{name}: ([\d.]+)", out, re.MULTILINE)[1])


def page(name="page.html"):
    (parsed := Parsed(Path(name).read_text(encoding="utf-8"))).assert_inert()
    return " ".join(parsed.text.split())


def test_suspects_are_named_by_file_and_line_and_stay_out_of_the_model(run, monkeypatch):
    monkeypatch.setattr(csv_table, "BLOCK_CHARACTERS", 2**13)
    rows = flipped_rows(1500, seed=1)
    rows.loc[::7, "label"] = None
    Path("b.csv").write_text(rows[700:].to_csv(index=False).replace("north", '"north"') + "\n")
    Path("b.csv").write_text(Path("b.csv").read_text().replace("\n", "\n\n", 400))
    files = saved(rows[:700], "a.csv"), "b.csv"
    out = run("fit", *files, *FIT, "--noise", "class-conditional", "--report", "page.html")
    assert "robust learner" in out
    assert "labelled case" in out
    suspects = re.findall(r"([ab]\.csv), line ([\d,]+) (\w+) (\w+)", text := page())
    assert (len(suspects), {file for file, *_ in suspects}) == (20, set(files))
    for file, number, label, likeliest in suspects:
        line = Path(file).read_text().splitlines()[int(number.replace(",", "")) - 1]
        assert line.split(",")[-2:] == [likeliest, label]
    assert f"case {(rows.label == 'case').sum()}" in text
    assert "a.csv" not in Path("model.json").read_text()


def test_three_classes_from_advice_to_evaluation(run):
    rows, new = three_classes(1500, seed=0), three_classes(500, seed=1)
    assert "--noise unknown" in run("fit", saved(rows), *FIT, status=2)
    run("fit", "rows.csv", *FIT, "--noise", "Uniform")
    new.loc[::9, "a"] = np.nan
    found = table(run("predict", "model.json", saved(new, "new.csv")))
    assert list(found) == ["prediction", *(f"probability_{c}" for c in ("=fox", "cat", "dog"))]
    assert set(found.prediction) == {"'=fox", "cat", "dog"}
    model = RobustClassifier("uniform").fit(rows[["a", "b"]], rows.label)
    assert (found.prediction.str.lstrip("'") == model.predict(new)).all()
    chances = found.to_numpy()[:, 1:].astype(float)
    flips = np.array(read_model(Path("model.json")).transition_matrix)
    out = run("evaluate", "model.json", "new.csv", "--label", "label", "--report", "page.html")
    assert figure(out, "Log loss") == pytest.approx(log_loss(new.label, chances @ flips), abs=1e-4)
    assert "'dog'" in page()
    out = run("evaluate", "model.json", "new.csv", "--label", "truth", "--true-labels")
    assert figure(out, "Log loss") == pytest.approx(log_loss(new.truth, chances), abs=1e-4)
    assert "two classes" in run("predict", "model.json", "new.csv", "--threshold", 0.3, status=2)


def test_a_slip_in_a_label_makes_no_class(run):
    rows = flipped_rows(200, seed=0)
    rows.loc[5, "label"] = "csae"
    message = run("fit", saved(rows), *FIT, "--noise", "uniform", status=2)
    assert "line 7: Fewer than 5 rows are labelled 'csae'" in message


def test_the_data_choose_the_learner(run):
    rows = flipped_rows(2000, seed=2)
    names, reference = ["a", "b", "site"], saved(rows[["a", "b", "site"]], "reference.csv")
    run("fit", saved(rows), *FIT, "--noise", "uniform")
    assert isinstance(read_model(Path("model.json")), ClassModel)
    rows[names] = rows[names].where(rows.index.to_numpy()[:, None] % 4 >= [[3, 0, 3]])
    out = run("fit", saved(rows), *FIT, "--noise", "class-conditional", "--report", "page.html")
    assert "likelihood learner" in out
    assert "labelled case" in out
    assert "labelled case" in page()
    assert "Gaps feature rows without share a 1,500 75.0% b 0 0.0%" in page()
    assert isinstance(read_model(Path("model.json")), Model)
    assert "fragments" in run("fit", "rows.csv", *FIT, "--noise", "massart", status=2)
    given = ["rows.csv", *FIT, "--reference", reference]
    assert "no use for --reference" in run("fit", *given, "--noise", "unknown", status=2)
    # Few positives are labelled, so none has a chance of one half of showing its class.
    run("fit", *given, "--noise-rate", 0, "--noise-rate", 0.6, "--report", "page.html")
    assert "rows rows.csv reference reference.csv" in page()
    found = table(run("predict", "model.json", reference))
    assert found.probability.max() <= 0.4
    assert set(found.prediction) == {"case", "control"}


@pytest.fixture
def fitted(run):
    reference = saved(rooms(800, seed=0)[FEATURES], "reference.csv")
    rows = saved(fragments(2000, seed=1))
    return run("fit", rows, "--label", "occupied", "--reference", reference, "--out", "model.json")


@pytest.mark.usefixtures("fitted")
def test_evaluate_scores_what_predict_writes_a_chunk_at_a_time(run, monkeypatch):
    monkeypatch.setattr(csv_table, "BLOCK_CHARACTERS", 2**12)
    new = fragments(600, seed=2, shown=[1, 2, 4])
    found = table(run("predict", "model.json", saved(new, "new.csv"), "--threshold", 0.3))
    unlabelled = pd.DataFrame({"room": ["attic"], "occupied": "99"})
    arguments = [
        "model.json",
        saved(pd.concat([new, unlabelled]), "new.csv"),
        "--label",
        "occupied",
    ]
    assert "line 602" in run("evaluate", *arguments, status=2)
    arguments += ["--missing", "occupied=99", "--threshold", 0.3, "--report", "page.html"]
    out = run("evaluate", *arguments)
    y = new.occupied == "yes"
    assert figure(out, "AUC") == pytest.approx(roc_auc_score(y, found.probability), abs=6e-4)
    assert figure(out, "Log loss") == pytest.approx(log_loss(y, found.probability), abs=6e-5)
    error = 100 * np.mean(found.prediction != new.occupied)
    assert figure(out, "Error") == pytest.approx(error, abs=0.06)
    assert "1 row was left out" in page()
    saved(new[y], "new.csv")
    assert "AUC: none" in run("evaluate", *arguments)


@pytest.mark.usefixtures("fitted")
def test_predict_carries_columns_through_as_text(run):
    new = rooms(5, seed=3).assign(id=["007", "NA", "", '=1+1,"x"', HOSTILE[4]])
    plain = table(run("predict", "model.json", saved(new, "new.csv", sep=";", decimal=",")))
    found = table(run("predict", "model.json", "new.csv", "--keep", "id", "--keep", "temp"))
    assert found.id.tolist()[:4] == ["007", "NA", "", '\'=1+1,"x"']
    assert found.id[4].isprintable()
    assert found[list(plain)].equals(plain)
    assert "no column 'ids'" in run("predict", "model.json", "new.csv", "--keep", "ids", status=2)


def test_unseen_levels_of_every_feature_and_chunk_are_listed_at_once(run, monkeypatch):
    monkeypatch.setattr(csv_table, "BLOCK_CHARACTERS", 2**12)
    rows = flipped_rows(600, seed=4).assign(kind=["x", "y"] * 300)
    run("fit", saved(rows), *FIT)
    rows.loc[[3, 599], "site"], rows.loc[[400, 401], "kind"] = ["west", "moon"], "z"
    message = run("predict", "model.json", saved(rows), status=2)
    for part in ("line 5:", "'site' has 'west', 'moon', in 2 row", "'kind' has 'z', in 2 row"):
        assert part in message
