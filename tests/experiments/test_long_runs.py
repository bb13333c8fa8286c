"""Workers, clusters, kills and resumption."""

import signal
import subprocess
import sys
import time

import pytest

from sqlearn.cluster import connect
from sqlearn.experiments import run_scenario
from tests.cluster import cluster  # noqa: F401

SLOW = """
import time

def measure(log, rng):
    time.sleep(0.02)
    with open(log, "a") as file:
        file.write("x")
    return {"draw": rng.random()}
"""
TRIALS = 40


@pytest.fixture
def slow(scenario, tmp_path):
    """A scenario that marks each trial that it runs in a log."""
    (tmp_path / "slow.py").write_text(SLOW)
    log = tmp_path / "log"
    log.touch()
    text = f"kind = 'measure'\ntrials = {TRIALS}\n[measure]\ntype = 'slow:measure'\nlog = '{log}'"
    return scenario(text=text), log


def test_results_do_not_depend_on_the_workers(scenario, rows, tmp_path):
    for jobs in (1, 2):
        run_scenario(scenario(), out=tmp_path / str(jobs), jobs=jobs)
    assert rows(tmp_path / "1") == rows(tmp_path / "2")


def test_a_cluster_survives_the_death_of_a_worker(slow, cluster):  # noqa: F811
    def kill_midway(finished, total):
        if finished == TRIALS // 4:
            cluster.workers[0].kill()

    remote = run_scenario(slow[0], scheduler=cluster.address, progress=kill_midway)
    draws = [row["draw"] for row in remote.trials]
    assert draws == [row["draw"] for row in run_scenario(slow[0]).trials]
    assert len(set(draws)) == TRIALS


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_resumes_and_repeats_no_finished_trial(slow, cli, rows, tmp_path, stop):
    (path, log), out = slow, tmp_path / "out"
    command = [sys.executable, "-m", "sqlearn", "run", path, "--out", out]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while len(log.read_text()) < 5 and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert not (out / "results.csv").exists()

    status, _, err = cli("run", path, "--out", out)
    assert (status, "Resuming" in err) == (0, True)
    assert len(rows(out)) == TRIALS
    assert len(log.read_text()) <= TRIALS + 1  # The one that was under way may run twice.


def test_a_stopped_scheduler_is_one_clear_error(slow, cluster, monkeypatch):  # noqa: F811
    monkeypatch.setattr("sqlearn.cluster.CONNECT_SECONDS", 2)

    def kill_midway(finished, total):
        if finished == 2:
            cluster.scheduler.kill()

    with pytest.raises(ValueError, match="stopped answering"):
        run_scenario(slow[0], scheduler=cluster.address, progress=kill_midway)


def test_a_connection_that_closes_before_the_client_notices_is_that_error(cluster):  # noqa: F811
    from distributed.comm.core import CommClosedError

    with pytest.raises(ValueError, match="stopped answering"), connect(cluster.address):
        raise CommClosedError


def test_a_trial_that_kills_its_worker_costs_no_other(scenario, tmp_path):
    (tmp_path / "fatal.py").write_text(
        "import os\ndef measure(n):\n    return {'v': n} if n != 1 else os._exit(1)"
    )
    text = "kind = 'measure'\ngrid.n = [0, 1, 2]\nmeasure = {type = 'fatal:measure', n = '$n'}"
    results = run_scenario(scenario(text=text), jobs=2)
    assert [row.get("v") for row in results.trials] == [0, None, 2]
    assert ("killed" in results.trials[1]["failure"], results.held) == (True, False)


@pytest.mark.parametrize("change", ["value", "seed", "code"])
def test_a_changed_scenario_is_not_mixed_in(slow, cli, rows, tmp_path, change):
    path, out = slow[0], tmp_path / "out"
    path.write_text(path.read_text().replace(f"= {TRIALS}", "= 2"))
    cli("run", path, "--out", out)
    before = rows(out)
    if change == "value":
        path.write_text(path.read_text().replace("= 2", "= 3"))
    elif change == "code":
        (tmp_path / "slow.py").write_text(SLOW.replace("rng.random()", "rng.normal()"))
    command = ["run", path, "--out", out, "--seed", int(change == "seed")]
    status, _, err = cli(*command)
    assert (status, "--restart" in err, rows(out)) == (2, True, before)
    assert cli(*command, "--restart")[0] == 0
    assert rows(out) != before
