"""What the pages cost."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import main, report, timed
from sqlearn import load_results
from sqlearn.experiments import run_scenario
from sqlearn.reports import write_analysis_report, write_report
from tests.reports.examples import findings, results


def timing(options):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        running, small = timed(lambda: run_scenario("swap-oracles"))
        report("swap-oracles, trials", running, unit=" s")
        report("swap-oracles, report", timed(lambda: write_report(small, folder))[0], unit=" s")

        values = np.random.default_rng(0).random((100_000, 3)).tolist()
        for settings in (20, 100_000):
            trials = [
                {"n": index % settings, "a": a, "b": b, "c": c}
                for index, (a, b, c) in enumerate(values)
            ]
            results(trials, "n").save(folder)
            loading, large = timed(lambda: load_results(folder))
            writing, _ = timed(lambda large=large: write_report(large, folder))
            report(f"100,000 trials of {settings:,} settings, load", loading, unit=" s")
            report(f"100,000 trials of {settings:,} settings, report", writing, unit=" s")

        for features in (10, 200):
            found = findings([f"feature {index}" for index in range(features)])
            seconds, _ = timed(lambda f=found: write_analysis_report(folder / "fit.html", f))
            report(f"page of a fit, {features} features", seconds, unit=" s")
            size = (folder / "fit.html").stat().st_size / 1e6
            report(f"page of a fit, {features} features", size, unit=" MB")


if __name__ == "__main__":
    main(timing)
