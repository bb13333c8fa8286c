"""Every bundled scenario meets its own expectations, and ships in the wheel."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import attrs
import pytest

from sqlearn.experiments import load_scenario, run_scenario
from sqlearn.experiments.bundled import bundled
from sqlearn.reports import write_report

ROOT = Path(__file__).parents[2]
# Their full runs are benchmarks.
FEWER_TRIALS = {"noise-robustness": 2, "swap-oracles": 2, "every-noise": 1}


@pytest.mark.parametrize("name", bundled())
def test_its_expectations_hold(name, tmp_path):
    scenario = load_scenario(name)
    results = run_scenario(attrs.evolve(scenario, trials=FEWER_TRIALS.get(name, scenario.trials)))
    assert "<svg" in write_report(results, tmp_path).read_text(encoding="utf-8")
    assert results.verdicts
    assert results.held, results


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    [wheel], site = tmp_path.glob("*.whl"), tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    code = "import sqlearn.cli.app as app; print(app.__file__); app.main()"

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    listing = run("list")
    assert listing.startswith(str(site))
    assert all(name in listing for name in bundled())
    assert "held" in run("run", "real-fragments")
