"""Rows that show several features, against imputation and against logistic regression.

Every peer is given the reference. Run as ``python -m benchmarks.whole_rows --data FOLDER``.
"""

import shutil
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import load_table, main, peak_megabytes, report
from sqlearn import FragmentClassifier
from sqlearn.cells.conditioning import sensitivities
from sqlearn.cells.mixture import Component
from sqlearn.data.choice import Roles
from sqlearn.data.files.opening import open_dataset
from sqlearn.data.files.parquet_table import ParquetTable
from sqlearn.fitting.analysis import analyse
from sqlearn.fitting.options import Options

ROWS, REFERENCE_ROWS, WIDTH, IMPUTATIONS = 6_000, 5_000, 8, 10
INTERCEPT = -0.5
DESIGNS = {"three blocks": 0.8, "two blocks": 0.55, "by a shown value": 0.9}
"""With the most that the error may be, over the iterative imputer's."""


def cpu_time(action):
    start = time.process_time()
    result = action()
    return time.process_time() - start, result


def draw_covariance(rng):
    loadings = rng.normal(size=(WIDTH, 2)) * 0.7
    return loadings @ loadings.T + np.eye(WIDTH)


def draw(design, rng, *, skewed=False):
    """Rows with gaps, their labels, a reference and the true weights.

    The features are in four blocks of two. If ``skewed``, three are log-normal, one is 0 or 1, and
    the last has three levels.
    """
    covariance = draw_covariance(rng)
    x = rng.multivariate_normal(np.zeros(WIDTH), covariance, ROWS + REFERENCE_ROWS)
    x /= np.sqrt(covariance.diagonal())
    columns = x
    if skewed:
        x[:, [1, 2, 4]] = np.exp(0.6 * x[:, [1, 2, 4]]) / 0.79 - 1.5
        x[:, 5], x[:, 7] = x[:, 5] > 0.5, np.digitize(x[:, 7], [0, 0.8])
        columns = np.column_stack([x[:, :7], x[:, 7] == 1, x[:, 7] == 2])
    weights = rng.normal(size=columns.shape[1]) * 0.6
    y = (rng.random(ROWS) < expit(columns[:ROWS] @ weights + INTERCEPT)).astype(int)
    if design == "by a shown value":  # The first block is always shown, and decides the rest.
        shown = rng.random((ROWS, 4)) < expit(np.outer(x[:ROWS, 0], [0, 2, 2, -2]))
        shown[:, 0] = True
    else:
        shown = rng.random((ROWS, 4)).argsort(axis=1) < (3 if design == "three blocks" else 2)
    return np.where(shown.repeat(2, axis=1), x[:ROWS], np.nan), y, x[ROWS:], weights


def logistic_weights(x, y):
    return LogisticRegression(C=np.inf, solver="newton-cholesky").fit(x, y).coef_[0]


def single_imputation(x, y, reference):
    """Fitted on the reference and the rows together, or on the reference alone."""
    imputers = (IterativeImputer().fit(rows) for rows in (np.vstack([reference, x]), reference))
    return [logistic_weights(imputer.transform(x), y) for imputer in imputers]


def multiple_imputation(x, y, reference):
    """Chained posterior draws given the label, which the reference lacks; Rubin's mean."""
    labels = np.r_[np.full(len(reference), np.nan), y]
    table = np.column_stack([np.vstack([reference, x]), labels])
    imputers = (
        IterativeImputer(sample_posterior=True, max_iter=5, random_state=k)
        for k in range(IMPUTATIONS)
    )
    filled = (imputer.fit_transform(table)[len(reference) :, :-1] for imputer in imputers)
    return np.mean([logistic_weights(each, y) for each in filled], axis=0)


def ours(x, y, reference, **options):
    """As ``[value, low, high]``, each weight that was estimated."""
    terms = FragmentClassifier(reference, **options).fit(x, y).findings_.terms
    weights = [term.weight for term in terms if term.status == "fitted"]
    return np.array([[w.value, w.low, w.high] for w in weights]).T


def error_ratio(first, second):
    return np.sqrt(np.mean(np.square(first)) / np.mean(np.square(second)))


def least_errors(x, weights, covariance):
    """The Cramer-Rao limit of each weight from these rows, for one who knows the true Gaussian."""
    correlations = covariance / np.sqrt(np.outer(*[covariance.diagonal()] * 2))
    truth = Component(1.0, (0.0,) * WIDTH, tuple(map(tuple, correlations)))
    risks, by_offset, by_slopes, _ = sensitivities([truth], weights, INTERCEPT, x, spreads=False)
    scores = np.column_stack([by_slopes, by_offset]) / np.sqrt(risks * (1 - risks))[:, None]
    return np.sqrt(np.linalg.inv(scores.T @ scores).diagonal()[:-1])


def imputation(options, trials=12):
    for design, most in DESIGNS.items():
        errors, single, limits = [], [], []
        for seed in range(1_000, 1_000 + trials):
            *data, weights = draw(design, np.random.default_rng(seed))
            errors.append(ours(*data)[0] - weights)
            single.append(single_imputation(*data) - weights)
            covariance = draw_covariance(np.random.default_rng(seed))
            limits.append(least_errors(data[0], weights, covariance))
        ratio = max(error_ratio(errors, each) for each in np.swapaxes(single, 0, 1))
        report(f"{design}: error over the iterative imputer's", ratio, at_most=most)
        report(f"{design}: error over the Cramer-Rao limit", error_ratio(errors, limits))


def multiple(options, trials=5):
    for design in DESIGNS:
        errors, times = [], []
        for seed in range(1_000, 1_000 + trials):
            *data, weights = draw(design, np.random.default_rng(seed))
            runs = [cpu_time(lambda f=f, data=data: f(*data)) for f in (ours, multiple_imputation)]
            errors.append([runs[0][1][0] - weights, runs[1][1] - weights])
            times.append([seconds for seconds, _ in runs])
        ratio, (own, peer) = error_ratio(*np.swapaxes(errors, 0, 1)), np.sum(times, axis=0)
        report(f"{design}: error over multiple imputation's", ratio, at_most=1)
        report(f"{design}: time over multiple imputation's", own / peer, at_most=0.1)


def coverage(options, trials=60, first=2_000):
    for design in DESIGNS:
        for skewed in (False, True):
            covered = []
            for seed in range(first, first + trials):
                *data, weights = draw(design, np.random.default_rng(seed), skewed=skewed)
                _, lows, highs = ours(*data, categorical=[7] * skewed)
                covered.append((lows <= weights) & (weights <= highs))
            name = f"{design}{', skewed and categorical' * skewed}: coverage"
            report(name, np.mean(covered), at_least=0.92, at_most=0.98)


def complete_table(rows, rng, width=10):
    x = rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))
    return x, (rng.random(rows) < expit(x @ rng.normal(size=width) * 0.4 - 1)).astype(int)


def complete(options):
    import statsmodels.api as sm

    tables = [complete_table(2_000, np.random.default_rng(3))]
    if options.data:
        tables += [load_table(options.data, name)[1:] for name in ("htru2", "magic", "nwtco")]
    worst = 0.0
    for x, y in tables:
        peer = sm.Logit(y, sm.add_constant(x)).fit(disp=False)
        expected = np.vstack([peer.params, peer.conf_int().T])[:, 1:]
        worst = max(worst, np.abs((ours(x, y, None) - expected) / peer.bse[1:]).max())
    report("weights and ends against statsmodels, in standard errors", worst, at_most=0.01)
    x, y = complete_table(10**6, np.random.default_rng(4))
    models = FragmentClassifier(), LogisticRegression()  # In turn, so that both meet the same load.
    times = [[cpu_time(lambda m=m: m.fit(x, y))[0] for m in models] for _ in range(5)]
    own, peer = np.min(times, axis=0)
    report("1e6 rows: seconds", own)
    report("1e6 rows: time over scikit-learn's", own / peer, at_most=1)


def stream(options, files=20, rows=10**6):
    """The same file under many names, so that the weights must be those of one in memory."""
    x, y = complete_table(rows, np.random.default_rng(5))
    frame, reads = pd.DataFrame(x).add_prefix("x"), []
    expected = FragmentClassifier().fit(frame, y).coef_[0]
    chunks = ParquetTable.chunks

    def counted(table, numbers=(), *others, **named):
        reads.extend([table] * bool(numbers))
        return chunks(table, numbers, *others, **named)

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(ParquetTable, "chunks", counted),
    ):
        paths = [Path(folder) / f"{number}.parquet" for number in range(files)]
        frame.assign(y=y).to_parquet(paths[0])
        for path in paths[1:]:
            shutil.copy(paths[0], path)
        dataset = open_dataset(paths, None, Roles(label="y"))
        before, (seconds, found) = peak_megabytes(), cpu_time(lambda: analyse(dataset, Options()))
    weights = [term.weight.value for term in found.findings.terms]
    report("2e7 rows: passes", len(reads) / files, at_most=10)
    report("2e7 rows: seconds", seconds)
    report(
        "2e7 rows: peak memory beyond one file's fit in memory",
        peak_megabytes() - before,
        unit=" MB",
    )
    report("2e7 rows: largest change of a weight", np.abs(weights - expected).max(), at_most=1e-4)


def heart(options):
    if not options.data:
        return
    _, x, y = load_table(options.data, "heart_gaps")
    models = {
        "ours": FragmentClassifier(),
        "ours, told the four categories": FragmentClassifier(categorical=[2, 6, 10, 12]),
        "mean imputation": make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression()),
        "iterative imputation": make_pipeline(
            StandardScaler(), IterativeImputer(), LogisticRegression()
        ),
        "boosting": HistGradientBoostingClassifier(max_depth=3, learning_rate=0.05),
    }
    losses = {name: [] for name in models}
    for seed in range(3):
        for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(x, y):
            for name, model in models.items():
                chances = model.fit(x[train], y[train]).predict_proba(x[test])
                losses[name].append(log_loss(y[test], chances))
    means = {name: np.mean(each) for name, each in losses.items()}
    own = means.pop("ours")
    for name, loss in means.items():
        report(f"heart_gaps: log loss of {name}", loss)
    report("heart_gaps: log loss", own, at_most=min(v for k, v in means.items() if "ours" not in k))


def random_gaps(options, trials=6, rows=3_000):
    """Real tables with 30% of values hidden. Rows to fit, a reference and a test set are apart."""
    for name in ("dry_bean", "shuttle") if options.data else ():
        (_, x, y), losses, converged = load_table(options.data, name), [], []
        for seed in range(100, 100 + trials):
            rng = np.random.default_rng(seed)
            train, reference, test = rng.permutation(len(y))[: 3 * rows].reshape(3, rows)
            gappy = np.where(rng.random(x.shape) < 0.3, np.nan, x)
            own = FragmentClassifier(x[reference]).fit(gappy[train], y[train])
            imputer = make_pipeline(StandardScaler(), IterativeImputer(max_iter=3))
            imputer = FrozenEstimator(imputer.fit(np.vstack([x[reference], gappy[train]])))
            peer = make_pipeline(imputer, LogisticRegression()).fit(gappy[train], y[train])
            chances = [model.predict_proba(z[test]) for z in (gappy, x) for model in (own, peer)]
            losses.append([log_loss(y[test], each) for each in chances])
            converged.append(own.fit_.status == "converged")
        report(f"{name}: share of fits that converged", np.mean(converged), at_least=1)
        means = np.mean(losses, axis=0).reshape(2, 2)
        for kind, (loss, most) in zip(("with gaps", "complete"), means, strict=True):
            report(f"{name}: log loss, test rows {kind}, against imputation's", loss, at_most=most)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")  # The imputers' rounds are limited.
    warnings.filterwarnings("ignore", ".* is far outside the values")  # Real tables have outliers.
    main(stream, complete, imputation, multiple, coverage, heart, random_gaps)
