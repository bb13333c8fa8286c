"""Start-up time, the gain from a second core, and what random kills cost a sweep."""

import csv
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from benchmarks.harness import main, report, timed

SQLEARN = Path(sys.executable).with_name("sqlearn")
SWEEP = """
trials = 50
grid.rate = [0.1, 0.2, 0.3, 0.4]
world.inputs = { type = "Gaussian.correlated", dimension = 4, correlation = 0.6 }
world.target = { type = "random_halfspace" }
oracles.noisy = { type = "NoisyOracle", visible = 1, rate = "$rate", bound = 0.45 }
learners.cover = { type = "CoverLearner", epsilon = 0.02 }
"""
LOGGED = """
import time

def measure(log, rng):
    draw = rng.random()
    time.sleep(0.05)
    with open(log, "a") as file:
        file.write(f"{draw} {time.time()}\\n")
    return {"draw": draw}
"""


def run(*command):
    subprocess.run(command, check=True, capture_output=True)


def results(folder):
    with (folder / "results.csv").open() as file:
        return [row | {"seconds": None} for row in csv.DictReader(file)]


def start_up(options):
    def seconds(*command):
        return timed(lambda: run(*command), repeats=15)[0]

    baseline = seconds(sys.executable, "-c", "import numpy, scipy.linalg")
    report("import numpy, scipy.linalg", baseline, unit=" s")
    report("sqlearn --help / that", seconds(SQLEARN, "--help") / baseline, at_most=1.5)
    imported = seconds(sys.executable, "-c", "import sqlearn")
    report("import sqlearn / that", imported / baseline, at_most=1.5)


def two_cores(options):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "sweep.toml").write_text(SWEEP)

        def seconds(jobs):
            command = SQLEARN, "run", folder / "sweep.toml", "--out", folder / jobs, "--jobs", jobs
            return timed(lambda: run(*command))[0]

        one, two = seconds("1"), seconds("2")
        report("200 cover fits, whole command, one job", one, unit=" s")
        report("speed-up with two", one / two, at_least=1.7)
        report("results that differ", results(folder / "1") != results(folder / "2"), at_most=0)


def is_whole(path):
    text = path.read_text()
    try:
        if path.suffix in (".json", ".jsonl"):
            return all(json.loads(line) is not None for line in text.splitlines())
        if path.suffix == ".svg":
            return ElementTree.fromstring(text) is not None
    except (ValueError, ElementTree.ParseError):
        return False
    return text.endswith({".csv": "\n", ".html": ("</html>", "</html>\n")}.get(path.suffix, "\0"))


def kills(options):
    """A trial counts as finished 10 ms after its function returns: its result must travel."""
    rng, lost, broken, killed = np.random.default_rng(0), 0, 0, 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "logged.py").write_text(LOGGED)
        log, out = folder / "log", folder / "out"
        log.touch()
        measure = f"measure = {{ type = 'logged:measure', log = '{log}' }}"
        (folder / "sweep.toml").write_text(f"kind = 'measure'\ntrials = 600\n{measure}")
        command = [SQLEARN, "run", folder / "sweep.toml", "--out", out]
        for attempt in range(20):
            log.write_text("")
            jobs = ["--jobs", str(1 + attempt % 2)]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            with subprocess.Popen([*command, *jobs], start_new_session=True, **quiet) as process:
                time.sleep(rng.uniform(0.1, 2))
                killed, moment = killed + (process.poll() is None), time.time()
                os.killpg(process.pid, signal.SIGKILL)
            files = (path for path in out.rglob("*") if path.name != ".sqlearn.lock")
            broken += sum(not is_whole(path) for path in files if path.is_file())
            saved = "".join(path.read_text() for path in out.glob("trials.jsonl"))
            finished = (line.split() for line in log.read_text().splitlines())
            lost += sum(draw not in saved for draw, end in finished if float(end) < moment - 0.01)
        run(*command)
        run(*command[:-1], folder / "unbroken", "--jobs", "8")
        report("kills of a running sweep", killed, at_least=20)
        report("finished trials lost", lost, at_most=0)
        report("half-written files", broken, at_most=0)
        report("results that differ", results(out) != results(folder / "unbroken"), at_most=0)


if __name__ == "__main__":
    main(start_up, two_cores, kills)
