"""The estimator's speed and calibration, the error bound, and a score from one-way counts."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import peers
from benchmarks.harness import load_table, main, report, timed
from oracles import Gaussian, TableOracle, random_halfspace
from sqlearn import FragmentClassifier, LikelihoodLearner, error_bound
from tests.fitting.worlds import count_lines, hide

REAL_TABLES = ["occupancy", "htru2", "shuttle", "dry_bean", "magic", "rice", "banknote"]
HEART_CATEGORIES = ["sex", "cp", "fbs", "restecg", "exang", "slope", "ca", "thal"]


def gaussian(dimension, correlation=0.5):
    lags = np.abs(np.subtract.outer(range(dimension), range(dimension)))
    return Gaussian(np.zeros(dimension), correlation**lags)


def one_value_a_row(x, rng):
    return np.where(rng.integers(x.shape[1], size=(len(x), 1)) == np.arange(x.shape[1]), x, np.nan)


def problem(dimension, rows, reference_rows, noise, seed):
    rng, inputs = np.random.default_rng(seed), gaussian(dimension)
    target, x = random_halfspace(inputs, rng=rng), inputs.sample(rows, rng=rng)
    y = target.predict(x) ^ (rng.random(rows) < noise)
    return one_value_a_row(x, rng), y, inputs.sample(reference_rows, rng=rng)


def speed(_options):
    """All of ``fit``, against default boosting and the strong peer, at d = 10 with 20% noise."""
    for rows, target in ((10**5, 2), (10**6, 10)):
        x, y, reference = problem(10, rows, 10**5, 0.2, 0)
        _compare(f"{rows:.0e} fragments, array", x, y, reference, target)
        frames = [pd.DataFrame(table).add_prefix("x") for table in (x, reference)]
        _compare(f"{rows:.0e} fragments, frame", frames[0], y, frames[1], target)


def _compare(name, x, y, reference, target):
    ours, model = timed(lambda: FragmentClassifier(reference, noise="uniform").fit(x, y), repeats=5)
    theirs, _ = timed(lambda: HistGradientBoostingClassifier(random_state=0).fit(x, y), repeats=2)
    report(f"{name}: fit", ours, unit=" s")
    report(f"{name}: boosting", theirs, unit=" s")
    report(f"{name}: speed-up", theirs / ours, at_least=target, unit="x")
    arrays = np.asarray(x), y, np.asarray(reference)
    strong, _ = timed(lambda: peers.MeanOperator(*arrays, ridge=1e-2), repeats=2)
    report(f"{name}: speed-up over the strong peer", strong / ours, at_least=2, unit="x")
    bounded, _ = timed(lambda: model.set_params(bound_error=True).fit(x, y), repeats=3)
    report(f"{name}: speed-up with bound_error=True", theirs / bounded, unit="x")


def wide(_options):
    """Fitting at d = 200, and predicting rows with gaps."""
    for dimension, rows in ((10, 10**5), (200, 10**4)):
        x, y, reference = problem(dimension, 10**5, 20_000, 0.2, 0)
        classifier = FragmentClassifier(np.exp(reference), noise="uniform")
        seconds, model = timed(partial(classifier.fit, np.exp(x), y))
        report(f"d = {dimension}: fit", seconds, unit=" s")
        complete = np.exp(gaussian(dimension).sample(rows, rng=1))
        for visible in (dimension, dimension * 9 // 10, dimension // 2, 1):
            seconds, _ = timed(partial(model.predict_proba, hide(complete, 0, visible)))
            report(f"d = {dimension}: rows a second with {visible} shown", rows / seconds)


def bound_medians(_options):
    """Clean Gaussian inputs at d = 10, with the hypothesis fitted on the same oracle."""
    for rows, target, trials in ((10**6, 0.15, 20), (10**7, 0.10, 3)):
        bounds = []
        for seed in range(trials):
            x, y, reference = problem(10, rows, rows // 10, 0, seed)
            oracle = TableOracle(x, y, reference=reference)
            bounds.append(error_bound(oracle, LikelihoodLearner(rng=0).learn(oracle).hypothesis))
        name = f"median bound, {rows:.0e} fragments, {rows // 10:.0e} reference rows"
        report(name, np.median(bounds), at_most=target)


def bound_validity(_options):
    """The hypothesis is fitted on the same rows and reference. The truth is a finite population."""
    rng = np.random.default_rng(0)
    z = gaussian(5).sample(200_000, rng=rng)
    bits, line = 1.0 * (z > 0.3), z @ [1, -1, 0.5, 2, -0.3]
    populations = {
        "Gaussian": (z, line > 0.2),
        "log-normal, 10% noise": (
            np.exp(z),
            (np.exp(z) @ [1, -1, 1, 1, -1] > 1) ^ (rng.random(len(z)) < 0.1),
        ),
        "2% positives": (z, line > np.quantile(line, 0.98)),
        "bits, two of five": (bits, bits.sum(axis=1) >= 2),
        "bits, no linear rule": (bits, bits[:, 0] * (bits[:, 1] + bits[:, 2] + bits[:, 3] != 3)),
        "random labels": (z, rng.random(len(z)) < 0.3),
    }
    for name, (x, y) in populations.items():
        for rows, reference_rows, visible in (
            (2000, 2000, 1),
            (50_000, 300, 1),
            (20_000, 20_000, 3),
            (3000, 0, 5),  # The rows are their own reference.
        ):
            slack = [_slack(x, y.astype(int), rows, reference_rows, visible, s) for s in range(60)]
            case = f"{name}; {rows} rows showing {visible}, {reference_rows} reference rows"
            report(f"{case}: share held", np.mean(np.array(slack) >= 0), at_least=0.95)
            report(f"{case}: least slack", min(slack))


def _slack(x, y, rows, reference_rows, visible, seed):
    chosen, unlabelled = np.split(
        np.random.default_rng(seed).integers(len(y), size=rows + reference_rows), [rows]
    )
    reference = x[unlabelled] if reference_rows else None
    oracle = TableOracle(hide(x[chosen], seed, visible), y[chosen], reference=reference)
    hypothesis = LikelihoodLearner(rng=0).learn(oracle).hypothesis
    return error_bound(oracle, hypothesis) - np.mean(hypothesis.predict(x) != y)


def calibration(options):
    """Expected calibration error, in tenths of the predictions, on held-out rows with gaps."""
    for name in REAL_TABLES:
        _, x, y = load_table(options.data, name)
        rng = np.random.default_rng(0)
        ends = [int(0.35 * len(y)), int(0.8 * len(y))]
        reference, train, test = np.split(rng.permutation(len(y)), ends)
        model = FragmentClassifier(x[reference]).fit(one_value_a_row(x[train], rng), y[train])
        rows, labels = np.tile(x[test], (10, 1)), np.tile(y[test], 10)
        imputer = IterativeImputer(random_state=0).fit(x[reference])
        for visible in (1, x.shape[1] // 2, x.shape[1] - 1, x.shape[1]):
            gappy = hide(rows, 0, visible)
            filled = imputer.transform(gappy)
            ours, naive = (_calibration_error(model, table, labels) for table in (gappy, filled))
            report(f"{name}, {visible} of {x.shape[1]} shown (imputed: {naive:.3f})", ours)


def _calibration_error(model, x, y):
    said = model.predict_proba(x)[:, 1]
    tenths = np.array_split(np.argsort(said), 10)
    return sum(abs((said - y)[tenth].sum()) for tenth in tenths) / len(y)


def heart_counts(options):
    """Held-out AUC from one-way counts, with the training rows' features as the reference."""
    names, x, y = load_table(options.data, "heart_gaps")
    table, aucs = pd.DataFrame(x, columns=names), []
    indicators = pd.get_dummies(table, columns=HEART_CATEGORIES, dtype=float)
    for name in HEART_CATEGORIES:
        indicators.loc[table[name].isna(), indicators.columns.str.startswith(f"{name}_")] = np.nan
    for train, test in RepeatedStratifiedKFold(n_repeats=4, random_state=0).split(x, y):
        rows = table.iloc[train]
        numbers = rows.drop(columns=HEART_CATEGORIES)
        edges = {
            n: np.unique(c.quantile([0.2, 0.4, 0.6, 0.8])).tolist() for n, c in numbers.items()
        }
        ours = FragmentClassifier(rows).fit_counts(count_lines(rows, y[train], edges))
        theirs = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
        theirs.fit(indicators.iloc[train], y[train])
        scores = (
            ours.decision_function(table.iloc[test]),
            theirs.decision_function(indicators.iloc[test]),
        )
        aucs.append([roc_auc_score(y[test], score) for score in scores])
    counts, logistic = np.mean(aucs, axis=0)
    report("AUC from one-way counts", counts)
    report("AUC of logistic regression on the rows", logistic)
    report("shortfall", logistic - counts, at_most=0.02)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* is far outside the values")  # The peer's imputed values.
    main(speed, wide, bound_medians, bound_validity, calibration, heart_counts)
