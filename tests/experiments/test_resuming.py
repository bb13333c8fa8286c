"""A folder's saved trials are reused only if new ones would be made from the same things."""

import json
import shutil
import sys
from importlib import metadata
from pathlib import Path

import pytest

from sqlearn.experiments import dependencies, run_scenario

MEASURE = "kind = 'measure'\ntrials = 2\nmeasure.type = 'own:measure'"
TABLE = """
grid.table = {}
world.file = "$table"
oracles.rows.type = "TableOracle"
learners.likelihood.type = "LikelihoodLearner"
"""
ROWS = "a,label\n" + "".join(f"{n % 17},{int(n % 17 + n % 5 > 10)}\n" for n in range(200))


def values(path, **options):
    return [row.get("v") for row in run_scenario(path, out="out", **options).trials]


@pytest.mark.parametrize(
    ("statement", "edited"),
    [
        ("from near import V", "near.py"),
        ("from through import V", "near.py"),
        ("from pack import V", "pack/inner.py"),
        ("from far import V", "elsewhere/far.py"),
    ],
)
def test_an_edited_import_is_noticed_and_then_used(scenario, monkeypatch, statement, edited):
    path = scenario(text=MEASURE)
    files = {
        "own.py": f"{statement}\ndef measure():\n    return dict(v=V)",
        "through.py": "from near import V",
        "pack/__init__.py": "from .inner import V",
        edited: "V = 1",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(sys, "path", [*sys.path, str(path.parent / "elsewhere")])
    assert values(path) == [1, 1]
    Path(edited).write_text("V = 2")
    with pytest.raises(ValueError, match=f"change to module .*{Path(edited).stem}"):
        values(path)
    assert values(path, restart=True) == [2, 2]


@pytest.mark.parametrize("axis", ["['rows.csv']", "{ first = 'rows.csv' }"])
def test_a_file_named_through_the_grid_is_noticed(scenario, axis):
    path = scenario(text=TABLE.format(axis))
    Path("rows.csv").write_text(ROWS)
    values(path)
    Path("rows.csv").write_text(f"{ROWS}3,1\n")
    with pytest.raises(ValueError, match=r"change to rows\.csv"):
        values(path)


@pytest.mark.parametrize("library", ["sqlearn", "numpy", "scikit-learn", "joblib"])
def test_another_version_is_noticed(scenario, monkeypatch, library):
    path, version = scenario(text=MEASURE), metadata.version
    Path("own.py").write_text("def measure():\n    import joblib\n    return {}")
    values(path)
    monkeypatch.setattr(dependencies, "_version", lambda n: "99" * (n == library) or version(n))
    with pytest.raises(ValueError, match=f"change to {library}\\."):
        values(path)


def test_trials_of_the_first_release_open_but_are_never_added_to(tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "format-1"
    journal = Path(shutil.copy(stored / "trials.jsonl", tmp_path))
    assert run_scenario(stored / "scenario.toml", out=tmp_path).versions == {"sqlearn": "0.1.0"}
    shutil.copy(stored / "results.json", tmp_path)
    assert run_scenario(stored / "scenario.toml", out=tmp_path).versions["numpy"] == "2.4.6"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(ValueError, match=r"sqlearn 0\.1\.0"):
        run_scenario(stored / "scenario.toml", out=tmp_path)


def test_a_trial_that_lacked_a_file_is_tried_again(scenario):
    path = scenario(text=MEASURE)
    Path("own.py").write_text("def measure():\n    with open('v') as f: return dict(v=f.read())")
    assert values(path) == [None, None]
    Path("v").write_text("found")
    assert values(path) == ["found", "found"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda line: line[:-20],
        lambda line: "\0" * len(line) + "\n",
        lambda line: "[3, {}]\n",
        lambda line: line.replace('"error": 0.', '"error": 1.'),
    ],
)
def test_a_damaged_line_is_run_again(scenario, rows, tmp_path, damage):
    run_scenario(scenario(), out=tmp_path)
    whole, journal = rows(tmp_path), tmp_path / "trials.jsonl"
    *lines, last = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(lines) + damage(last))
    for saved in (3, 4):
        counts = []
        run_scenario(scenario(), out=tmp_path, progress=lambda n, _, c=counts: c.append(n))
        assert (counts[0], rows(tmp_path)) == (saved, whole)


@pytest.mark.parametrize("header", ["", "[]", json.dumps({"format": 2, "made_with": 1})])
def test_a_damaged_first_line_is_refused(scenario, tmp_path, header):
    (tmp_path / "trials.jsonl").write_text(f"{header}\n[0, {{}}]\n")
    with pytest.raises(ValueError, match=r"damaged.*--restart"):
        run_scenario(scenario(), out=tmp_path)


@pytest.mark.parametrize("name", ["results.csv", "trials.jsonl", "linked.csv"])
def test_a_run_never_replaces_its_input(scenario, name):
    Path(name).write_text(ROWS)
    if name == "linked.csv":
        Path("report.html").symlink_to(name)
    with pytest.raises(ValueError, match="overwrite the input"):
        run_scenario(scenario(text=TABLE.format([name])), out=".", restart=True)
    assert Path(name).read_text() == ROWS


def test_two_runs_cannot_share_a_folder(scenario):
    def intrude(finished, total):
        with pytest.raises(ValueError, match="Another run"):
            run_scenario(scenario(), out="out", restart=True)

    assert run_scenario(scenario(), out="out", progress=intrude).held
