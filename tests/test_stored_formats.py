"""Files that a release wrote must open in every later one. Never regenerate ``stored/``."""

import csv
import shutil
from pathlib import Path

import pytest

from sqlearn import load_results
from sqlearn.experiments import run_scenario
from sqlearn.fitting.model_file import read_model

RELEASES = sorted((Path(__file__).parent / "stored").iterdir())
pytestmark = pytest.mark.parametrize("stored", RELEASES, ids=lambda folder: folder.name)


def predictions(text):
    return [(label, float(chance)) for label, chance in csv.reader(text.splitlines()[1:])]


def test_a_model_predicts_as_it_did(stored, cli):
    status, out, _ = cli("predict", stored / "model.json", stored / "rows.csv")
    before = predictions((stored / "predictions.csv").read_text())
    assert status == 0
    assert predictions(out) == [(label, pytest.approx(chance)) for label, chance in before]


def test_counts_give_the_model_that_they_gave(stored, cli, tmp_path):
    out = tmp_path / "model.json"
    cli("fit", stored / "counts.csv", "--reference", stored / "reference.csv", "--out", out)
    assert read_model(out).features == read_model(stored / "model.json").features
    before = predictions((stored / "predictions.csv").read_text())
    # The learner may improve, so only the gist must stay.
    near = [(label, pytest.approx(chance, abs=0.05)) for label, chance in before]
    assert predictions(cli("predict", out, stored / "rows.csv")[1]) == near


def test_results_load_and_saved_trials_resume(stored, tmp_path):
    shutil.copy(stored / "trials.jsonl", tmp_path)
    resumed, loaded = run_scenario(stored / "scenario.toml", out=tmp_path), load_results(stored)
    assert len(loaded.trials) == 4
    assert (resumed.trials, resumed.verdicts) == (loaded.trials, loaded.verdicts)
