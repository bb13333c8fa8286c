"""Vaidya's method against its peers: `separate`, Long's model, the SQ learner and `from_chow`."""

import functools
import multiprocessing
import time
import warnings

import numpy as np

from benchmarks.cover import INPUTS
from benchmarks.harness import load_table, main, peak_megabytes, report, timed
from oracles import (
    ExactOracle,
    Gaussian,
    NoisyOracle,
    TableOracle,
    random_halfspace,
)
from sqlearn import CuttingPlaneLearner, banzhaf_swings, from_chow, from_swings, nonmalicious
from sqlearn.experiments.measures.long import gaussian_error, spread_gaussian, until
from sqlearn.experiments.robustness.worst_case import worst_answers
from sqlearn.geometry import separate
from sqlearn.geometry.separation import RowTeacher
from tests.chow.games import BODIES, ELECTORAL_COLLEGE, chow_of, cube, threshold_functions

SIZES = [(10, 100_000), (20, 200_000), (50, 100_000)]
HIGHS_SECONDS = 8
PERCEPTRON_SECONDS = 5
TABLES = ["banknote", "dry_bean", "htru2", "magic", "occupancy", "rice", "shuttle"]


def separable(dimension, rows, smallest_scale):
    """Rotated, so that rescaling the columns does not undo the ill-conditioning."""
    rng = np.random.default_rng([dimension, rows])
    rotation = np.linalg.qr(rng.standard_normal((dimension, dimension)))[0]
    x = spread_gaussian(dimension, smallest_scale).sample(rows, rng=rng) @ rotation
    scores = x @ rng.standard_normal(dimension)
    return x, (scores > 0.3 * scores.std()).astype(int)


def cases():
    for dimension, rows in SIZES:
        for shape, smallest_scale in [("isotropic", 1), ("ill-conditioned", 1e-3)]:
            x, y = separable(dimension, rows, smallest_scale)
            name = f"n={dimension}, {rows:,} rows, {shape}"
            seconds, halfspace = timed(functools.partial(separate, x, y), repeats=3)
            report(f"{name}: separate", seconds, unit=" s")
            report(f"{name}: rows misclassified", (halfspace.predict(x) != y).sum(), at_most=0)
            yield name, x, y, seconds


def highs(options):
    """The feasibility program sign * (w.x - t) >= 1. At the time limit, the ratio is a floor."""
    from scipy.optimize import linprog

    for name, x, y, ours in cases():
        rows = np.column_stack([x, np.ones(len(x))]) * (1 - 2 * y)[:, None]
        program = functools.partial(linprog, np.zeros(rows.shape[1]), rows, -np.ones(len(x)))
        limit = {"time_limit": HIGHS_SECONDS}
        seconds, result = timed(functools.partial(program, bounds=(None, None), options=limit))
        outcome = "solved" if result.success else "unfinished"
        report(f"{name}: times faster than HiGHS ({outcome})", seconds / ours, at_least=20)


def scikit_learn(options):
    """Each solver gets, for free, the loosest tolerance at which it makes no error."""
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    def logistic(solver, tol):
        return LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=150)

    solvers = {"whitened lbfgs": lambda tol: [PCA(whiten=True), logistic("lbfgs", tol)]}
    for solver in ("lbfgs", "newton-cholesky", "newton-cg"):
        solvers[solver] = lambda tol, solver=solver: [logistic(solver, tol)]
    solvers["liblinear SVM"] = lambda tol: [LinearSVC(C=1e8, dual=False, tol=tol, max_iter=40)]
    warnings.simplefilter("ignore")
    for name, x, y, ours in cases():
        best, winner = np.inf, None
        for solver, steps in solvers.items():
            for digits in range(4, 13):
                pipeline = make_pipeline(*steps(10.0**-digits))
                seconds, model = timed(functools.partial(pipeline.fit, x, y))
                if seconds > best:  # A tighter tolerance only takes longer.
                    break
                if (model.predict(x) == y).all():
                    best, winner = seconds, solver
                    break
        report(f"{name}: times faster than scikit-learn ({winner})", best / ours, at_least=2)


def ellipsoid(options):
    """`ellalgo` with deep cuts, from the same teacher that `separate` uses."""
    from ellalgo.cutting_plane import cutting_plane_feas
    from ellalgo.ell import Ell
    from ellalgo.ell_config import Options

    class Adapter:
        def __init__(self, x, y):
            self.teacher = RowTeacher(x, 2.0 * y - 1)
            self.teacher.patience = np.inf

        def assess_feas(self, point):
            cut = self.teacher(point)
            return cut and (-cut.normal, cut.depth)

    def solve(x, y):
        limits, size = Options(), x.shape[1] + 1
        limits.max_iters, limits.tolerance = 10**6, 0.0
        return cutting_plane_feas(Adapter(x, y), Ell(float(size), np.zeros(size)), limits)

    for name, x, y, ours in cases():
        seconds, (point, cuts) = timed(functools.partial(solve, x, y))
        outcome = "failed" if point is None else "solved"
        report(f"{name}: times faster than ellalgo ({outcome}, {cuts:,} cuts)", seconds / ours)


def wide(options):
    x, y = separable(200, 100_000, 1e-3)
    seconds, halfspace = timed(lambda: separate(x, y))
    report("n=200, 100,000 rows, ill-conditioned: separate", seconds, unit=" s")
    report("rows misclassified", (halfspace.predict(x) != y).sum(), at_most=0)


def perceptron(options):
    """Both read the same stream, drawn beforehand, and stop at true error 0.001.

    Long's comparison is with the plain perceptron. A skilled user would whiten the rows first.
    """
    inputs, target = spread_gaussian(20, 1e-3), nonmalicious.random_target(20, rng=0)
    x = inputs.sample(1_000_000, rng=1)
    y = target.predict(x)

    class Cycle:
        dimension, start = 20, 0

        def __init__(self, x):
            self.x = x

        def draw(self, count):
            rows = np.arange(self.start, self.start + count) % len(y)
            self.start += count
            return self.x[rows], y[rows]

    def race(learner, rows=x, basis=None):
        basis = np.eye(20) if basis is None else basis
        stream = nonmalicious.StreamTeacher(Cycle(rows), lambda _: 10**12)
        deadline = time.perf_counter() + PERCEPTRON_SECONDS

        def teacher(normal):
            if time.perf_counter() > deadline:
                return None
            return until(0.001, inputs, target, lambda _: stream(normal), basis @ normal)

        return gaussian_error(inputs, target, basis @ learner(teacher, 20, max_queries=10**9).point)

    ours, error = timed(lambda: race(nonmalicious.vaidya_learner), repeats=3)
    report("Vaidya: time", ours, unit=" s")
    report("Vaidya: error", error, at_most=0.001)
    whitening = np.linalg.cholesky(np.linalg.inv(np.cov(x[:10_000].T)))
    for name, frame in {"plain": (), "whitened": (x @ whitening, whitening)}.items():
        theirs, error = timed(functools.partial(race, nonmalicious.perceptron, *frame))
        report(f"{name} perceptron: error after {theirs:.1f} s", error)
        report("  times sooner (a floor, if capped)", theirs / ours, at_least=2)


def _run_algorithm_a():
    inputs, target = spread_gaussian(20, 1e-3), nonmalicious.random_target(20, rng=0)
    source = nonmalicious.SampledExamples(inputs, target, rng=1)
    seconds, fit = timed(lambda: nonmalicious.algorithm_a(source, epsilon=0.001, rng=2))
    report(f"Algorithm A ({fit.status}, {source.drawn:,} examples): time", seconds, unit=" s")
    report("error", gaussian_error(inputs, target, fit.hypothesis.normal), at_most=0.001)
    report("peak memory", peak_megabytes(), at_most=1024, unit=" MB")


def algorithm_a(options):
    """In a process of its own, so that the peak memory is this run's."""
    process = multiprocessing.get_context("forkserver").Process(target=_run_algorithm_a)
    process.start()
    process.join()


def learner(options):
    for dimension, samples in [(3, 10**6), (30, None), (30, 10**7), (100, None), (100, 10**8)]:
        inputs = Gaussian.correlated(dimension, 0.6)
        times, errors, proofs = [], [], 0
        for seed in range(3):
            target = random_halfspace(inputs, rng=seed)
            oracle = NoisyOracle(
                inputs, target, rate=0.3, bound=0.4, visible=1, samples=samples, rng=seed
            )
            seconds, fit = timed(functools.partial(CuttingPlaneLearner(0.05).learn, oracle))
            times.append(seconds)
            errors.append(inputs.disagreement(target, fit.hypothesis).value)
            proofs += fit.guaranteed
        name = f"d={dimension}, {oracle.ledger.samples:.0e} fragments, {proofs} of 3 guaranteed"
        report(f"{name}: worst error", max(errors), at_most=0.05)
        report(f"{name}: worst time", max(times), at_most=2 if dimension <= 30 else None, unit=" s")


def proof(options):
    """Fragments until the proof is earned, with 30% flips.

    The targets are a hundredth of what a bound on every cell took.
    """
    targets = {None: {3: 3e6, 10: 7e7, 30: 1.1e9}, 0.4: {3: 3e7, 10: 1.3e8, 30: 2e9}}
    for name, inputs in INPUTS.items():
        for bound, limits in targets.items():
            for dimension, limit in limits.items():
                samples, earned = [], 0
                for rng in np.random.default_rng([5, dimension]).spawn(10):
                    world = inputs(dimension), random_halfspace(inputs(dimension), rng=rng)
                    oracle = NoisyOracle(*world, rate=0.3, bound=bound, visible=1, rng=rng)
                    earned += CuttingPlaneLearner(0.05, rng=rng).learn(oracle).guaranteed
                    samples.append(oracle.ledger.samples)
                label = f"{name}, d={dimension}, bound {bound}, {earned} of 10 proved"
                limit = limit if name == "gaussian" else None
                report(f"{label}: most fragments", max(samples), at_most=limit)


def hostile(options):
    """Half of the runs fix a tolerance near the largest that earns a proof, to press on it."""
    fits = []

    class Recorded:
        def learn(self, oracle):
            fit = learner.learn(oracle)
            error = inputs.disagreement(target, fit.hypothesis, tolerance=1e-3).value
            fits.append((fit.guaranteed, error / learner.epsilon))
            return fit

    for index, rng in enumerate(np.random.default_rng(6).spawn(84)):
        name, epsilon = list(INPUTS)[index % 3], rng.choice([0.05, 0.1])
        inputs = INPUTS[name](rng.choice([2, 3, 10]))
        target = random_halfspace(inputs, rng=rng)
        scale = epsilon / 8 if name == "gaussian" else epsilon**2 / 50
        tolerance = scale * rng.uniform(0.3, 1.5) if index % 2 else None
        learner = CuttingPlaneLearner(epsilon, tolerance=tolerance, rng=0)
        exact = ExactOracle(inputs, target, rate=0.3, bound=rng.choice([None, 0.4]))
        worst_answers(Recorded(), exact, target, attempts=12, rng=rng)
    earned, errors = np.transpose(fits)
    proved = errors[earned > 0]
    report(f"{len(fits):,} runs, {len(proved):,} proved: false proofs", sum(proved > 1), at_most=0)
    report("largest proved error / epsilon", proved.max(), at_most=1)


def chow(options):
    x, functions = cube(4), threshold_functions(4)
    seconds, found = timed(lambda: [from_chow(chow_of(f, x)).predict(x) for f in functions])
    recovered = (np.array(found) == functions).all(axis=1).sum()
    report(f"n=4: functions recovered in {seconds:.2g} s", recovered, at_least=1882)
    rng = np.random.default_rng(0)
    for dimension in (8, 12, 16, 20):
        x, slowest, recovered = cube(dimension), 0, 0
        for _ in range(10):
            f = x @ rng.standard_normal(dimension) > rng.standard_normal()
            seconds, halfspace = timed(functools.partial(from_chow, chow_of(f, x)))
            slowest, recovered = (
                max(slowest, seconds),
                recovered + (halfspace.predict(x) == f).all(),
            )
        report(f"n={dimension}: of 10, recovered within {slowest:.2g} s", recovered, at_least=10)
    for name, (_, _, swings) in {**BODIES, "Electoral College": ELECTORAL_COLLEGE}.items():
        seconds, body = timed(functools.partial(from_swings, swings))
        wrong = np.not_equal(banzhaf_swings(body.weights, body.quota), swings).sum()
        report(f"{name}: quota {body.quota} in {seconds:.2g} s; wrong swings", wrong, at_most=0)


def real_tables(options):
    """Half of the rows are labelled, 30% are the reference, and 20% are the test."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if options.data is None:
        print("skipped: give --data")
        return
    for name in TABLES:
        _, x, y = load_table(options.data, name)
        errors, statuses = [], set()
        for seed in range(10):
            rng = np.random.default_rng(seed)
            train, known, test = np.split(rng.permutation(len(x)), [len(x) // 2, len(x) * 4 // 5])
            shown = rng.integers(x.shape[1], size=(len(train), 1)) == np.arange(x.shape[1])
            oracle = TableOracle(np.where(shown, x[train], np.nan), y[train], reference=x[known])
            fit = CuttingPlaneLearner().learn(oracle)
            logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            models = fit.hypothesis, logistic.fit(x[train], y[train])
            errors.append([np.mean(model.predict(x[test]) != y[test]) for model in models])
            statuses.add(fit.status)
        ours, complete = np.mean(errors, axis=0)
        report(f"{name}: error from one value a row ({', '.join(sorted(statuses))})", ours)
        report(f"{name}: logistic regression on complete rows", complete)


if __name__ == "__main__":
    main(
        highs,
        scikit_learn,
        ellipsoid,
        wide,
        perceptron,
        algorithm_a,
        learner,
        proof,
        hostile,
        chow,
        real_tables,
    )
