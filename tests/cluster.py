"""A real ``dask scheduler`` and two ``dask worker`` processes, on loopback only."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import attrs
import pytest

from sqlearn.cluster import connect

START_SECONDS = 120
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@attrs.frozen
class Cluster:
    address: str
    scheduler: subprocess.Popen
    workers: list[subprocess.Popen]
    """Named "0" and "1". No nanny restarts one that a test kills."""


@contextlib.contextmanager
def _dask(folder, log, *arguments):
    environment = os.environ | {
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": str(Path(__file__).parent.parent),
        "DASK_TEMPORARY_DIRECTORY": str(folder),
    }
    command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK]
    with (folder / log).open("w") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, cwd=folder, env=environment
        )
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def _address(scheduler, announcement):
    deadline = time.monotonic() + START_SECONDS
    while scheduler.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
            return json.loads(announcement.read_text())["address"]
        time.sleep(0.05)
    raise RuntimeError(announcement.with_suffix(".log").read_text())


@pytest.fixture
def cluster(tmp_path_factory):
    """A fresh cluster for each test, which may therefore kill a worker."""
    folder = tmp_path_factory.mktemp("cluster")
    announcement = folder / "scheduler.json"
    meet = ["--scheduler-file", announcement]
    with contextlib.ExitStack() as running:
        scheduler = running.enter_context(
            _dask(folder, "scheduler.log", "scheduler", "--port", 0, *meet)
        )
        address = _address(scheduler, announcement)
        alone = ["--nthreads", 1, "--no-nanny"]
        workers = [
            running.enter_context(
                _dask(folder, f"worker{n}.log", "worker", address, "--name", n, *alone)
            )
            for n in range(2)
        ]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("sqlearn.cluster.CONNECT_SECONDS", START_SECONDS)
            with connect(address) as client:
                client.wait_for_workers(2, timeout=START_SECONDS)
        yield Cluster(address, scheduler, workers)
