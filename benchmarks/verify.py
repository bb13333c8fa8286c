"""Verdicts on real tables, a sweep's own cost, and the fits that stopping early spares."""

import gc
import time

from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import sqlearn
from benchmarks.harness import load_table, main, report
from sqlearn import verify_robustness


class Clocked(Pipeline):
    """Standardises the features, counts its fits, and adds up the CPU time of its own work."""

    fits, seconds = 0, 0.0

    def fit(self, X, y):
        Clocked.fits += 1
        return self._clocked(super().fit, X, y)

    def predict(self, X):
        return self._clocked(super().predict, X)

    def _clocked(self, method, *arguments):
        start = time.process_time()
        result = method(*arguments)
        Clocked.seconds += time.process_time() - start
        return result


def scaled(model):
    return Clocked([("scale", StandardScaler()), ("model", model)])


def measured(*arguments, **options):
    """The results, the fits, and the share that all else adds to the model's own time."""
    gc.collect()  # A full collection takes as long as 30 small fits, and is no part of a sweep.
    Clocked.fits, Clocked.seconds, start = 0, 0.0, time.process_time()
    found = verify_robustness(*arguments, **options)
    return found, Clocked.fits, (time.process_time() - start) / Clocked.seconds - 1


def verdicts(options):
    """At 0.35. One-sided flips are searched, so they fall on whichever class hurts more."""
    models = {
        "nearest neighbour": scaled(KNeighborsClassifier(1)),
        "logistic regression": scaled(LogisticRegression()),
        "RobustClassifier": sqlearn.RobustClassifier(),
    }
    wanted = {("nearest neighbour", "uniform"): "not tolerant"}
    wanted["logistic regression", "class-conditional"] = "not tolerant"
    noises = ["uniform", "class-conditional"]
    wanted |= {("RobustClassifier", noise): "tolerant" for noise in noises}
    for name in ("banknote", "rice", "occupancy", "dry_bean"):
        table = load_table(options.data, name)[1:]
        found = verify_robustness(models, table, noise=noises, rates=[0.35], rng=1)
        for row, point in zip(found.tables["findings"], found.tables["curves"], strict=True):
            title = f"{name}, {row['learner']}, {row['noise']}: {row['verdict']}; median loss"
            report(title, point["loss"])
        wrong = sum(found.finding(n, model)["verdict"] != v for (model, n), v in wanted.items())
        report(f"{name}: verdicts other than those wanted", wrong, at_most=0)


def overhead(options):
    measured(scaled(LogisticRegression()), load_table(options.data, "banknote")[1:])  # Imports.
    cases = [
        ("banknote", LogisticRegression()),
        ("htru2", LogisticRegression()),
        ("rice", DecisionTreeClassifier()),
        ("htru2", KNeighborsClassifier()),
        ("rice", HistGradientBoostingClassifier(max_iter=30)),
    ]
    runs = [(*case, "uniform") for case in cases] + [(*cases[2], "massart")]
    for name, model, noise in runs:
        _, fits, share = measured(scaled(model), load_table(options.data, name)[1:], noise=noise)
        each = f"{1e3 * Clocked.seconds / fits:.0f} ms a fit"
        report(f"{name}, {model}, {noise} ({each}): own cost", 100 * share, at_most=10, unit="%")


def stopping(options):
    """With the default rates and 30 trials."""
    models = {
        "nearest neighbour": scaled(KNeighborsClassifier(1)),
        "tree": scaled(DecisionTreeClassifier()),
        "logistic regression": scaled(LogisticRegression()),
    }
    fits, changed = {}, 0
    for table in (load_table(options.data, name)[1:] for name in ("banknote", "rice")):
        for name, model in models.items():
            found = {}
            for early in (True, False):
                found[early], count, _ = measured(model, table, stop_early=early, rng=1)
                fits[name, early] = fits.get((name, early), 0) + count
            changed += found[True].finding()["verdict"] != found[False].finding()["verdict"]
    for name in models:
        report(f"{name}: share of the fits", fits[name, True] / fits[name, False])
    early, full = (sum(fits[name, stops] for name in models) for stops in (True, False))
    report("all three: share of the fits", early / full, at_most=0.5)
    report("verdicts changed", changed, at_most=0)


if __name__ == "__main__":
    main(verdicts, overhead, stopping)
