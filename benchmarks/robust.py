"""`RobustLearner` against every noise: simulated inputs, real tables, many classes, and speed."""

import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from scipy.special import softmax
from scipy.stats import gmean
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from benchmarks.harness import load_table, main, report
from benchmarks.peers import FlipAwareLogistic
from oracles import (
    Atoms,
    BoundaryFlips,
    ClassFlips,
    Gaussian,
    MaliciousExamples,
    MassartNoise,
    Mixture,
    OverlappingClasses,
    TableOracle,
    TsybakovNoise,
    UniformFlips,
    World,
    random_halfspace,
)
from sqlearn import RobustLearner
from sqlearn.reports.text import row_table

FIRST_SEED = 1000
"""The learner's constants were chosen on seeds below this."""
TABLES = ("occupancy", "htru2", "shuttle", "dry_bean", "magic", "rice", "banknote")


def learned(x, y, noise="unknown"):
    return RobustLearner(noise).learn(TableOracle(x, y, rng=0))


def draw_inputs(kind, rng, dimension=10):
    mixing = np.eye(dimension) + 0.3 * rng.standard_normal((dimension, dimension))
    if kind == "gaussian":
        return Gaussian(np.zeros(dimension), mixing @ mixing.T)
    if kind == "skewed":
        return Atoms(rng.lognormal(0, 0.7, (300_000, dimension)) @ mixing.T)
    centres = 1.5 * rng.standard_normal((3, dimension))
    parts = [Gaussian(c, s * mixing @ mixing.T) for c, s in zip(centres, (0.3, 1, 2), strict=True)]
    return Mixture(parts, [0.5, 0.3, 0.2])


def noise_models(world, rng):
    """The first five are those that a linear peer is expected to lose on."""
    x, target = world.inputs.sample(20_000, rng=rng), world.target
    margins, side = target.margin(x), rng.standard_normal(x.shape[1]) / x.std(axis=0)
    far, middle = np.quantile(np.abs(margins), 0.5), np.median(x @ side)
    # The cluster sits on an input that is well inside the negative side.
    spot = x[np.argsort(margins)[int(0.5 * np.sum(margins < 0))]]

    def far_part(points):
        return 0.4 * ((np.abs(target.margin(points)) > far) & (points @ side > middle))

    def cluster(points, labels):
        return spot + 0.1 * (points - world.inputs.mean), np.ones_like(labels)

    return {
        "uniform": UniformFlips(0.3),
        "by class": ClassFlips(0.05, 0.4),
        "massart, one feature": MassartNoise(0.4),
        "massart, far part": MassartNoise(0.4, far_part),
        "outliers": MaliciousExamples(0.1),
        "clean": UniformFlips(0),
        "overlap": OverlappingClasses(0.15),
        "boundary": BoundaryFlips(0.1),
        "tsybakov": TsybakovNoise(0.15),
        "cluster": MaliciousExamples(0.05, cluster),
    }


def simulated_cases(kind, seed, rows=20_000, only=None):
    rng = np.random.default_rng([seed, len(kind)])
    inputs = draw_inputs(kind, rng)
    world = World(inputs, random_halfspace(inputs, rng=rng))
    test = world.sample(100_000, rng=rng)
    for name, model in noise_models(world, rng).items():
        if only in (None, name):
            yield name, model.corrupt(*world.sample(rows, rng=rng), world, rng=rng), test


def injected(x, y, kind, rng):
    """Labels of a real table, flipped. Massart flips fall where a random feature is high."""
    feature = x[:, rng.integers(x.shape[1])]
    rates = {
        "uniform": 0.3,
        "class-conditional": np.where(y == rng.integers(2), 0.4, 0.05),
        "massart": 0.4 * (feature > np.median(feature)),
    }
    return y ^ (rng.random(len(y)) < rates[kind])


def split(x, y, rng):
    order = rng.permutation(len(y))
    train, test = order[: int(0.7 * len(y))], order[int(0.7 * len(y)) :]
    scaler = StandardScaler().fit(x[train])
    return scaler.transform(x[train]), y[train], scaler.transform(x[test]), y[test]


def real_noisy(folder, name, rng):
    """Training rows with both labels, and test rows with their true ones."""
    import pandas as pd

    table = pd.read_csv(Path(folder) / f"{name}.csv.gz")
    train = table.pop("split") == "train" if "split" in table else rng.random(len(table)) < 0.7
    noisy, true = (table.pop(column).to_numpy() for column in ("noisy_label", "true_label"))
    x = StandardScaler().fit(table[train]).transform(table)
    return x[train], noisy[train].astype(int), true[train], x[~train], true[~train]


def cleanlab():
    from cleanlab.classification import CleanLearning

    logistic = LogisticRegression(max_iter=1000)
    return CleanLearning(logistic, seed=0, find_label_issues_kwargs={"n_jobs": 1})


def peer_errors(x, y, test, *, tuned=False):
    """With ``tuned``, logistic regression's ridge is chosen by cross-validation."""
    logistic = LogisticRegression(max_iter=1000)
    if tuned:
        logistic = LogisticRegressionCV(Cs=np.logspace(-4, 1, 6), cv=3, max_iter=300)
    peers = {"logistic": logistic, "boosting": HistGradientBoostingClassifier(random_state=0)}
    peers |= {"cleanlab": cleanlab()} | ({"flip-aware": FlipAwareLogistic()} if y.max() < 2 else {})
    scaler = StandardScaler().fit(x)
    scaled = scaler.transform(test[0]), test[1]
    with warnings.catch_warnings(action="ignore"):
        return {k: error(peer.fit(scaler.transform(x), y), scaled) for k, peer in peers.items()}


def error(model, test):
    return float(np.mean(model.predict(test[0]) != test[1]))


def mean_rows(cases):
    """For each name, the mean of its errors by model, printed as a table."""
    means = {
        name: {k: float(np.mean([c[k] for c in found])) for k in found[0]}
        for name, found in cases.items()
    }
    print(row_table([{"noise": name} | row for name, row in means.items()]), flush=True)
    return means


def best_peer(row):
    """Of the published tools. The flip-aware peer is this project's own."""
    return min(row[name] for name in ("logistic", "boosting", "cleanlab"))


def simulated(options):
    """d = 10 and 20,000 rows, with the kind of noise not told."""
    cases = {}
    for kind in ("gaussian", "skewed", "mixture"):
        for name, (x, y), (inputs, labels) in simulated_cases(kind, FIRST_SEED):
            test = inputs[:40_000], labels[:40_000]
            ours = {"robust": error(learned(x, y).hypothesis, test)}
            cases.setdefault(name, []).append(ours | peer_errors(x, y, test))
    rows = mean_rows(cases)
    hard, rest = list(rows.values())[:5], list(rows)[5:]
    report("times less error", gmean([best_peer(r) / r["robust"] for r in hard]), at_least=15)
    strongest = [min(best_peer(r), r["flip-aware"]) / r["robust"] for r in hard]
    report("  with the flip-aware peer among them", gmean(strongest))
    for name in rest:
        ratio = rows[name]["robust"] / best_peer(rows[name])
        report(
            f"{name}: error over the best peer's", ratio, at_most=1 if name == "cluster" else 1.2
        )


def tables(options):
    """Error beyond that of logistic regression on the clean labels."""
    cases = {}
    for name in TABLES:
        rng = np.random.default_rng([FIRST_SEED, len(name)])
        x, y, *test = split(*load_table(options.data, name)[1:], rng)
        x, y = x[:14_000], y[:14_000]
        clean = error(LogisticRegression(max_iter=1000).fit(x, y), test)
        for kind in ("uniform", "class-conditional", "massart"):
            noisy = injected(x, y, kind, rng)
            fits = {"told": learned(x, noisy, kind), "not told": learned(x, noisy)}
            errors = {k: error(fit.hypothesis, test) for k, fit in fits.items()}
            errors |= peer_errors(x, noisy, test)
            cases.setdefault(kind, []).append({k: value - clean for k, value in errors.items()})
    rows = list(mean_rows(cases).values())
    peer = np.mean([best_peer(row) for row in rows])
    report("the best peer's excess error, by kind of noise", peer)
    for name, share in (("told", 0.25), ("not told", 0.5)):
        report(name, np.mean([row[name] for row in rows]), at_most=share * peer)


def classes(options):
    """Softmax labels on 14,000 rows; each class loses 20 to 40% of its labels, mostly to one."""
    from cleanlab.rank import get_label_quality_scores

    rows = []
    for count in (4, 7, 10):
        rng = np.random.default_rng([FIRST_SEED, count])
        x = draw_inputs("gaussian", rng).sample(54_000, rng=rng)
        chances = softmax(2 * x @ rng.standard_normal((10, count)), axis=1)
        y, rates = rng.multinomial(1, chances).argmax(axis=1), rng.uniform(0.2, 0.4, (count, 1))
        others = 0.7 * np.roll(np.eye(count), 1, axis=1) + 0.3 * (1 - np.eye(count)) / (count - 1)
        flips = (1 - rates) * np.eye(count) + rates * others
        test, x, y = (x[14_000:], y[14_000:]), x[:14_000], y[:14_000]
        noisy, logistic = rng.multinomial(1, flips[y]).argmax(axis=1), LogisticRegression()
        fit, clean = learned(x, noisy), error(logistic.fit(x, y), test)
        held_out = cross_val_predict(logistic, x, noisy, cv=5, method="predict_proba")
        quality = get_label_quality_scores(noisy, held_out)
        rows.append(
            {
                "classes": count,
                "excess": error(fit.hypothesis, test) - clean,
                "cleanlab's": error(cleanlab().fit(x, noisy), test) - clean,
                "variation": np.abs(fit.transition_matrix - flips).sum(axis=1).mean() / 2,
                "precision": average_precision_score(noisy != y, fit.label_issues(x, noisy)),
                "its precision": average_precision_score(noisy != y, -quality),
            }
        )
    print(row_table(rows))
    ours, peer = (sum(row[name] for row in rows) for name in ("excess", "cleanlab's"))
    report("excess error over cleanlab's", ours / peer, at_most=0.2)
    report("largest total variation", max(row["variation"] for row in rows), at_most=0.05)
    gain = min(row["precision"] - row["its precision"] for row in rows)
    report("least gain in average precision", gain, at_least=0)


def clusters(options):
    """The planted cluster again, on more draws, since a fit either escapes it or does not."""
    errors = [
        error(learned(*train).hypothesis, test)
        for kind in ("gaussian", "skewed", "mixture")
        for seed in range(FIRST_SEED + 1, FIRST_SEED + 9)
        for _, train, test in simulated_cases(kind, seed, only="cluster")
    ]
    report(f"of {len(errors)} draws, those with error under 0.005", sum(e < 0.005 for e in errors))
    report("largest error", max(errors))


def embeddings(options):
    """The estimator on 5,000 unit vectors of 384 correlated features, in two classes."""
    from sqlearn import RobustClassifier

    rng, rows = np.random.default_rng(FIRST_SEED), []
    spectrum, turn = np.arange(1, 385) ** -0.5, np.linalg.qr(rng.standard_normal((384, 384)))[0]
    for name, blur, rates in (("clean", 0, 0), ("overlap", 0.4, 0), ("by class", 0, [0.05, 0.4])):
        z = rng.standard_normal((25_000, 384)) * spectrum
        margins = z @ rng.standard_normal(384)
        y = (margins / margins.std() + blur * rng.standard_normal(len(z)) > 0).astype(int)
        x = normalize(z @ turn + 0.1)
        test, x, y = (x[5000:], y[5000:]), x[:5000], y[:5000]
        y = y ^ (rng.random(len(y)) < np.broadcast_to(rates, 2)[y])
        start = time.process_time()
        model = RobustClassifier().fit(x, y)
        row = {"labels": name, "seconds": time.process_time() - start, "robust": error(model, test)}
        peer = LogisticRegressionCV(Cs=np.logspace(-3, 1, 5), cv=3, scoring="neg_log_loss")
        with warnings.catch_warnings(action="ignore"):
            peer = make_pipeline(StandardScaler(), peer).fit(x, y)
        rows.append(row | {"tuned logistic": error(peer, test)})
    print(row_table(rows))
    ratio = max(row["robust"] / row["tuned logistic"] for row in rows[:2])
    report("error over logistic regression's, without flips", ratio, at_most=1)


def real_noise(options):
    """Labels that people got wrong, against a better measurement."""
    for name in ("nwtco", "nhanes_obesity", "labelme"):
        x, noisy, true, *test = real_noisy(options.data, name, np.random.default_rng(FIRST_SEED))
        fit, peers = learned(x, noisy), peer_errors(x, noisy, test, tuned=True)
        print(name, {peer: round(value, 4) for peer, value in peers.items()})
        report("  error", error(fit.hypothesis, test), at_most=min(peers.values()) + 0.01)
        ends = fit.transition_matrix, fit.transition_high, fit.transition_low
        for k, rates in enumerate(1 - np.array([each.diagonal() for each in ends]).T):
            found = "{:.3f} ({:.3f} to {:.3f})".format(*rates)
            print(f"  class {k} flips at {np.mean(noisy[true == k] != k):.3f}; estimated {found}")


def speed(options):
    """CPU time of the estimator's fit, under flips of 5% and 40% by class."""
    from sqlearn import RobustClassifier

    rng = np.random.default_rng(FIRST_SEED)
    inputs = draw_inputs("gaussian", rng)
    world = World(inputs, random_halfspace(inputs, rng=rng))
    for rows, wanted in ((2000, None), (20_000, 1), (200_000, 2), (1_000_000, 2)):
        x, y = ClassFlips(0.05, 0.4).corrupt(*world.sample(rows, rng=rng), world, rng=rng)
        seconds = []
        for model in (RobustClassifier(), cleanlab()):
            start = time.process_time()
            model.fit(x, y)
            seconds.append(time.process_time() - start)
        if wanted:  # The first size only loads the libraries.
            name = f"{rows:,} rows in {seconds[0]:.2f} s: times faster than cleanlab"
            report(name, seconds[1] / seconds[0], at_least=wanted)
    tracemalloc.start()
    RobustClassifier().fit(x, y)
    report("memory over the data's", tracemalloc.get_traced_memory()[1] / x.nbytes, at_most=3)
    tracemalloc.stop()


if __name__ == "__main__":
    main(simulated, clusters, tables, classes, embeddings, real_noise, speed)
