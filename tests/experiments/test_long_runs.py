"""Workers, clusters, kills and resumption."""

import signal
import subprocess
import sys
import time

import pytest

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


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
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


def test_a_torn_last_line_is_run_again(scenario, rows, tmp_path):
    run_scenario(scenario(), out=tmp_path)
    whole, journal = rows(tmp_path), tmp_path / "trials.jsonl"
    journal.write_bytes(journal.read_bytes()[:-20])
    run_scenario(scenario(), out=tmp_path)
    assert rows(tmp_path) == whole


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
