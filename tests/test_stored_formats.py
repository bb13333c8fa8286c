"""Files that a release wrote must open in every later one. Never regenerate ``stored/``."""

import csv
import shutil
from pathlib import Path

import pytest

from sqlearn import load_results
from sqlearn.experiments import run_scenario
from sqlearn.fitting.model_file import read_model

STORED = Path(__file__).parent / "stored"
whole_releases = pytest.mark.parametrize("stored", [STORED / "format-1"], ids=lambda at: at.name)


def predictions(text):
    return [(label, [*map(float, rest)]) for label, *rest in csv.reader(text.splitlines()[1:])]


@pytest.mark.parametrize(
    ("model", "predicted"),
    [
        ("format-1/model.json", "predictions.csv"),
        ("format-2/risk-score.json", "risk-score.csv"),
        ("format-2/class-scores.json", "class-scores.csv"),
    ],
)
def test_a_model_predicts_as_it_did(model, predicted, cli):
    stored = (STORED / model).parent
    status, out, _ = cli("predict", STORED / model, stored / "rows.csv")
    before = predictions((stored / predicted).read_text())
    assert status == 0
    # A risk that is averaged over hidden values is only computed to 1e-4.
    rows = list(csv.reader((stored / "rows.csv").read_text().splitlines()[1:]))
    assert predictions(out) == [
        (label, pytest.approx(chance, abs=1e-4 if "" in row else None))
        for (label, chance), row in zip(before, rows, strict=True)
    ]


@whole_releases
def test_counts_give_the_model_that_they_gave(stored, cli, tmp_path):
    out = tmp_path / "model.json"
    cli("fit", stored / "counts.csv", "--reference", stored / "reference.csv", "--out", out)
    assert read_model(out).features == read_model(stored / "model.json").features
    before = predictions((stored / "predictions.csv").read_text())
    # The learner may improve, so only the gist must stay.
    near = [(label, pytest.approx(chance, abs=0.05)) for label, chance in before]
    assert predictions(cli("predict", out, stored / "rows.csv")[1]) == near


@whole_releases
def test_results_load_and_saved_trials_resume(stored, tmp_path):
    shutil.copy(stored / "trials.jsonl", tmp_path)
    resumed, loaded = run_scenario(stored / "scenario.toml", out=tmp_path), load_results(stored)
    assert len(loaded.trials) == 4
    assert (resumed.trials, resumed.verdicts) == (loaded.trials, loaded.verdicts)
