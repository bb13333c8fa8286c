"""The private and reusable oracles: error, variance, speed, an audit, and adaptive queries.

The peers need an older scikit-learn, so they run in an environment of their own:

    python -m venv peers && peers/bin/pip install diffprivlib==0.6.6 scikit-learn==1.6.1 \\
        pure-ldp statsmodels
    PEER_PYTHON=peers/bin/python python -m benchmarks.privacy
"""

import contextlib
import itertools
import json
import math
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import load_table, main, report
from oracles import (
    CellQuery,
    Gaussian,
    Halfspace,
    LocalPrivateOracle,
    PrivateOracle,
    Query,
    ReusableOracle,
    SampleOracle,
    TableOracle,
    UnanswerableQuery,
    World,
    random_halfspace,
)
from sqlearn import LikelihoodLearner, RobustLearner
from tests.private import audit as audits
from tests.private.analysts import Overfitter, Tuner

DELTA = 1e-6
SEEDS = range(100, 120)
REAL_TABLES = ("occupancy", "htru2", "shuttle", "dry_bean", "magic")
PEER_SETTINGS = list(itertools.product([0.001, 0.01, 0.03, 0.1, 0.3, 1], [0.1, 1]))
"""Its C, and the length that rows are clipped to, over a typical one. The last is the default."""

DIFFPRIVLIB = """
import json, sys, numpy as np
from diffprivlib.models import LogisticRegression
data, (epsilon, settings) = np.load(sys.argv[1]), json.loads(sys.argv[2])
fits = (
    LogisticRegression(epsilon=epsilon, data_norm=1, C=c, fit_intercept=False, max_iter=300)
    .fit(data["z"] / np.maximum(np.linalg.norm(data["z"], axis=1), reach)[:, None], data["y"])
    for c, reach in settings
)
print(json.dumps([fit.coef_[0].tolist() for fit in fits]))
"""
PURE_LDP = """
import time
from pure_ldp.frequency_oracles.unary_encoding import UEClient, UEServer
from pure_ldp.frequency_oracles.direct_encoding import DEClient, DEServer
unary, direct = (UEClient(1, 32, True), UEServer(1, 32, True)), (DEClient(1, 32), DEServer(1, 32))
for client, server in unary, direct:
    start = time.process_time()
    for person in range(50_000):
        server.aggregate(client.privatise(person % 32 + 1))
    server.estimate_all(range(1, 33))
    print(50_000 / (time.process_time() - start))
"""


def peer(code, *arguments):
    if "PEER_PYTHON" not in os.environ:
        raise SystemExit(__doc__)
    command = [os.environ["PEER_PYTHON"], "-W", "ignore", "-c", code, *arguments]
    return subprocess.check_output(command, text=True)


def diffprivlib_rules(inputs, x, y, epsilon):
    """One for each ridge and clipping length, on rows whitened by the same public inputs."""
    variances, axes = np.linalg.eigh(inputs.covariance)
    whitening = axes / np.sqrt(variances)
    z = np.column_stack([(x - inputs.mean) @ whitening, np.ones(len(x))])
    settings = [(c, reach * math.sqrt(z.shape[1])) for c, reach in PEER_SETTINGS]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "rows.npz", z=z, y=y)
        fitted = np.array(json.loads(peer(DIFFPRIVLIB, path, json.dumps([epsilon, settings]))))
    slopes = fitted[:, :-1] @ whitening.T
    return [Halfspace(w, w @ inputs.mean - b) for w, b in zip(slopes, fitted[:, -1], strict=True)]


def gaussian_world(seed):
    mixing = np.random.default_rng(seed).standard_normal((10, 20))
    inputs = Gaussian(mixing[:, 0], mixing @ mixing.T / 20)
    return World(inputs, random_halfspace(inputs, rng=seed))


def central(options):
    for epsilon, goal in (1.0, 0.006), (0.1, 0.035):
        ours, theirs = [], []
        for seed in SEEDS:
            world = gaussian_world(seed)
            x, y = world.sample(20_000, rng=seed)
            tables = (TableOracle(x, y, reference=world.inputs) for _ in range(2))
            oracles = (PrivateOracle(table, privacy=(epsilon, DELTA)) for table in tables)
            fits = LikelihoodLearner().learn(next(oracles)), RobustLearner().learn(next(oracles))
            ours.append([world.error(fit.hypothesis) for fit in fits])
            theirs.append(list(map(world.error, diffprivlib_rules(world.inputs, x, y, epsilon))))
        (likelihood, robust), best = np.mean(ours, axis=0), np.mean(theirs, axis=0)
        report(f"epsilon {epsilon}, LikelihoodLearner", likelihood, at_most=goal)
        report(f"epsilon {epsilon}, RobustLearner", robust, at_most=goal)
        report(f"diffprivlib at its best (C, reach), {PEER_SETTINGS[best.argmin()]}", best.min())
        report("ratio", likelihood / best.min(), at_most=0.5)
        report("diffprivlib at its default C", best[-1])
        report("ratio", likelihood / best[-1], at_most=0.5)


def real(options):
    """Test error at epsilon 1: a fifth of the rows are the reference, and a fifth the test."""
    for name in REAL_TABLES if options.data else ():
        (_, x, y), ours, theirs = load_table(options.data, name), [], []
        for seed in SEEDS[:3]:
            order = np.random.default_rng(seed).permutation(len(y))
            public, test, rows = np.split(order, [len(y) // 5, 2 * len(y) // 5])
            table = TableOracle(x[rows], y[rows], reference=x[public])
            fit = LikelihoodLearner().learn(PrivateOracle(table, privacy=(1, DELTA)))
            rules = fit.hypothesis, *diffprivlib_rules(table.inputs, x[rows], y[rows], 1)
            errors = [np.mean(rule.predict(x[test]) != y[test]) for rule in rules]
            ours.append(errors[0])
            theirs.append(errors[1:])
        report(f"{name}, ours", np.mean(ours))
        report(f"{name}, diffprivlib at its best", np.mean(theirs, axis=0).min())


def local(options):
    errors = []
    for seed in SEEDS:
        world = gaussian_world(seed)
        table = TableOracle(*world.sample(10**5, rng=seed), reference=world.inputs)
        fit = LikelihoodLearner().learn(LocalPrivateOracle(table, privacy=1))
        errors.append(world.error(fit.hypothesis))
    report("error, 1e5 people, epsilon 1", np.mean(errors), at_most=0.04)


def frequencies(options):
    inputs, people, runs = Gaussian.correlated(1, 0.0), 10**6, 2000
    query = CellQuery((0,), [inputs.quantile_edges(0, 32)])

    def estimate(inner):
        return LocalPrivateOracle(inner, privacy=1).ask([query])[0].value

    seen = np.array([estimate(SampleOracle(inputs, samples=people, rng=s)) for s in range(runs)])
    # The formula is for given people, so their own multinomial variance is taken off.
    squared = people * np.mean(np.square(seen - 1 / 32)) - 31 / 32**2
    margin = 3 * 3.43 * math.sqrt(2 / (31 * runs))
    report("n x mean squared error", squared, at_least=3.43 - margin, at_most=3.43 + margin)

    unary, direct = map(float, peer(PURE_LDP).split())
    report("pure-ldp, optimised unary encoding", unary, unit=" reports/s")
    report("pure-ldp, direct encoding (four times the variance)", direct, unit=" reports/s")
    tables = {n: inputs.sample(n, rng=0) for n in (100, 10**5, 10**6, 10**7)}
    estimate(TableOracle(tables.pop(100), reference=inputs))  # Loads OpenDP.
    for size, real in [*((n, True) for n in tables), (10**6, False), (10**12, False)]:
        name, start = f"{size:.0e} {'real' if real else 'simulated'} people", time.process_time()
        estimate(
            TableOracle(tables[size], reference=inputs)
            if real
            else SampleOracle(inputs, samples=size)
        )
        seconds, goal = time.process_time() - start, 100 if size >= people else None
        report(f"{name} in {seconds:.3f} s, over unary", size / seconds / unary, at_least=goal)


def audit(options):
    for planted in False, True:
        limit = {"at_least" if planted else "at_most": 1.0}
        each = {"half_the_noise": planted, "false_alarm": 0.01}
        name = "half the noise" if planted else "as shipped"
        for kind, query in ("cells", audits.CELLS), ("vector", audits.FAR):
            found = audits.audit_central(query, (1, DELTA), runs=4000, **each)
            report(f"central {kind}, {name}: epsilon is at least", found, **limit)
        found = audits.audit_local(1, runs=1500, **each)
        report(f"local, {name}: epsilon is at least", found, **limit)


class FairCoins(Tuner):
    """The hardest honest queries: unrelated to each other, and each of the greatest variance."""

    def errors(self, oracle, tolerance):
        while True:
            w = 1000 * self.rng.standard_normal(self.inputs.dimension)
            [answer] = oracle.ask([Query(lambda x, y, w=w: x @ w % 1 < 0.5, tolerance=tolerance)])
            yield abs(answer.value - 0.5) / answer.tolerance


def answered(analyst, wrap, most=2000):
    oracle, errors = wrap(TableOracle(analyst.x, analyst.y, reference=analyst.inputs, rng=0)), []
    with contextlib.suppress(UnanswerableQuery):
        errors.extend(itertools.islice(analyst.errors(oracle, 0.02), most))
    return len(errors), max(errors)


def reusable(options):
    for kind in Tuner, FairCoins:
        runs = [
            [answered(kind(10**5, np.random.default_rng(s)), wrap) for s in SEEDS[:7]]
            for wrap in (lambda table: table, ReusableOracle)
        ]
        (fresh, reused), worst = np.median(runs, axis=1)[:, 0], np.max(runs, axis=1)[1, 1]
        name = f"{kind.__name__}: median {reused:.0f} queries (stopped at 2,000) over {fresh:.0f}"
        report(name, reused / fresh, at_least=100 if kind is Tuner else None)
        report(
            f"fewest {np.min(runs, axis=1)[1, 0]:.0f}; worst error / tolerance", worst, at_most=1
        )
    attackers = (Overfitter(10**5, np.random.default_rng(s), dimension=600) for s in SEEDS[:3])
    worst = max(answered(attacker, ReusableOracle)[1] for attacker in attackers)
    report("overfitting attack: worst error / tolerance", worst, at_most=1)


if __name__ == "__main__":
    main(central, real, local, frequencies, audit, reusable)
