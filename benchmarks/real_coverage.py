"""Do default intervals from one-value rows cover the weights that complete rows give?

Each run splits a real table at random. One half loses its labels and is the reference; each row
of the other keeps its label and one value. The truth is unpenalised logistic regression on the
whole table. A linear rule counts as fitting a table if, on held-out complete rows, its error is
within one point of boosted trees'.

An interval is open where a rule that separates the labels perfectly fits the fragments too.
"""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from benchmarks.harness import main, report
from sqlearn import FragmentClassifier
from tests.likelihood.worlds import fragments

RUNS = 40
LINEAR_ENOUGH = 0.01


def _tables(folder):
    """The complete rows of each table that has numeric features and a label of 0 or 1."""
    for path in sorted(folder.glob("*.csv.gz")):
        table = pd.read_csv(path).drop(columns="noisy_label", errors="ignore").dropna()
        y = table.pop("label" if "label" in table else "true_label").to_numpy()
        if set(y) == {0, 1}:
            x = table.select_dtypes("number").to_numpy(float)
            yield path.name.removesuffix(".csv.gz"), (x - x.mean(axis=0)) / x.std(axis=0), y


def _logistic():
    return LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8, max_iter=200)


def _is_linear(x, y):
    train, test, known, hidden = train_test_split(x, y, random_state=0)
    linear, trees = (
        model.fit(train, known).score(test, hidden)
        for model in (_logistic(), HistGradientBoostingClassifier(random_state=0))
    )
    return trees - linear <= LINEAR_ENOUGH


def _findings(x, y, rng):
    """None if the fit is refused."""
    rows, reference = np.array_split(rng.permutation(len(x)), 2)
    try:
        return FragmentClassifier(x[reference]).fit(fragments(x[rows], rng), y[rows]).findings_
    except ValueError:
        return None


def coverage(options):
    if options.data is None:
        raise SystemExit("Give a folder of NAME.csv.gz tables with --data.")
    for name, x, y in _tables(options.data):
        truth, linear = _logistic().fit(x, y).coef_[0], _is_linear(x, y)
        runs = [_findings(x, y, np.random.default_rng(seed)) for seed in range(RUNS)]
        fits = [findings for findings in runs if findings is not None]
        name += "" if linear else " (not linear)"
        report(f"{name}, refused", RUNS - len(fits), at_most=0)
        if not fits:
            continue
        lows, highs = np.array([[(t.weight.low, t.weight.high) for t in f.terms] for f in fits]).T
        covered, closed = (truth >= lows.T) & (truth <= highs.T), np.isfinite(highs - lows).T
        report(f"{name}, covered", covered.mean(), at_least=0.9 if linear else None)
        # An open end covers for nothing, so the rest are shown apart.
        report(f"{name}, open-ended", 1 - closed.mean())
        if closed.any():
            report(f"{name}, covered among the closed", covered[closed].mean())
        report(f"{name}, called a poor fit", np.mean([f.goodness.poor for f in fits]))


if __name__ == "__main__":
    main(coverage)
