"""Each way for a command to end has its own status."""

import os
import signal
import subprocess
import sys
import tempfile
from importlib import metadata

import numpy as np
import pytest

from oracles.arrays import probability


@pytest.fixture
def ending(cli, monkeypatch):
    """Run a command whose work is the given function."""

    def run(work):
        monkeypatch.setattr("sqlearn.experiments.bundled.bundled", work)
        return cli("list")

    return run


def test_the_version_is_the_installed_one(cli):
    assert cli("--version") == (0, f"sqlearn {metadata.version('sqlearn')}\n", "")


def test_a_refusal_is_one_message(ending):
    status, _, err = ending(lambda: probability(2, "delta"))
    assert (status, err.count("\n"), "delta" in err) == (2, 1, True)


@pytest.mark.parametrize(
    "fault",
    [
        lambda: np.linalg.inv(np.zeros((2, 2))),
        lambda: np.ones(2) + np.ones(3),
        lambda: {}["key"],
        dict,  # The command's own line then raises ValueError, for the largest of nothing.
    ],
)
def test_an_internal_fault_is_not_blamed_on_the_input(ending, fault):
    status, _, err = ending(fault)
    assert (status, "Traceback" in err, "fault in sqlearn" in err) == (70, True, True)


@pytest.mark.parametrize("disguise", [KeyboardInterrupt, RuntimeError, ValueError])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_unwinds_whatever_a_library_makes_of_it(ending, tmp_path, stop, disguise):
    def work():
        with tempfile.TemporaryDirectory(dir=tmp_path):
            try:
                signal.raise_signal(stop)
            except KeyboardInterrupt:
                raise disguise("Query interrupted") from None

    before = signal.signal(stop, signal.SIG_DFL)
    try:
        status, _, err = ending(work)
    finally:
        assert signal.signal(stop, before) is signal.SIG_DFL
    assert (status, err.strip(), list(tmp_path.iterdir())) == (128 + stop, "", [])


def test_a_reader_that_leaves_is_no_failed_expectation():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-u", "-m", "sqlearn", "list"]
    with os.fdopen(writer) as pipe:
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")
