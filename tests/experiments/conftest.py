import csv

import pytest

SCENARIO = """
trials = 2

[grid]
rate = [0.1, 0.3]

[world]
inputs = { type = "Gaussian.correlated", dimension = 2, correlation = 0.5 }
target = { type = "random_halfspace" }

[oracles.noisy]
type = "NoisyOracle"
visible = 1
rate = "$rate"

[learners.cover]
type = "CoverLearner"
epsilon = 0.1

[[expect]]
column = "error"
at_most = 0.1
"""


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    """Write the small scenario, with each ``old, new`` pair of texts replaced."""
    monkeypatch.chdir(tmp_path)

    def write(*changes, text=SCENARIO):
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        path = tmp_path / "small.toml"
        path.write_text(text, encoding="utf-8")
        return path

    return write


@pytest.fixture
def rows():
    """The rows of a folder's results.csv, without the column that the seed does not fix."""

    def read(folder):
        with (folder / "results.csv").open(newline="", encoding="utf-8") as file:
            return [row | {"seconds": ""} for row in csv.DictReader(file)]

    return read
