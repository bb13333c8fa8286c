import json

import pytest
from matplotlib.figure import Figure

from sqlearn.experiments import run_scenario
from tests.experiments.conftest import SCENARIO
from tests.reports.examples import HOSTILE


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="session")
def run_text(tmp_path_factory):
    """Run a scenario's text, and give the folder of its saved results."""

    def run(text, name="small"):
        folder = tmp_path_factory.mktemp("run")
        (folder / f"{name}.toml").write_text(text, encoding="utf-8")
        run_scenario(folder / f"{name}.toml", out=folder / "out")
        return folder / "out"

    return run


@pytest.fixture(scope="session")
def small(run_text):
    """Two noise rates in one two-dimensional world."""
    target = '"Halfspace", weights = [1, -2], threshold = 0.3'
    return run_text(SCENARIO.replace('"random_halfspace"', target))


@pytest.fixture(scope="session")
def hostile(run_text):
    names = [json.dumps(name, ensure_ascii=False) for name in HOSTILE]
    oracles = "".join(f'[oracles.{name}]\ntype = "ExactOracle"\n' for name in names)
    text = f"""description = {names[0]}
[grid]
{names[3]} = [0.2, 0.1]
[world]
inputs = {{ type = "Gaussian.correlated", dimension = 2, correlation = 0.5 }}
target = {{ type = "Halfspace", weights = [1, -2] }}
[learners.{names[1]}]
type = "CoverLearner"
epsilon = {json.dumps("$" + HOSTILE[3])}
{oracles}"""
    return run_text(text, "-$x$ & 'y'")
