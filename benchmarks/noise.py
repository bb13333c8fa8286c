"""The noise laboratory: its verdicts, its speed, and the further learners' accuracy."""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import main, report, timed
from benchmarks.peers import FlipAwareLogistic
from oracles import (
    NOISE_FAMILIES,
    Atoms,
    AxisBox,
    BooleanCube,
    Box,
    CellQuery,
    Conjunction,
    DecisionList,
    Gaussian,
    Halfspace,
    Mixture,
    NoisyOracle,
    World,
    random_halfspace,
)
from sqlearn import (
    BoxLearner,
    ConjunctionLearner,
    CoverLearner,
    CuttingPlaneLearner,
    DecisionListLearner,
    Fit,
    GradientLearner,
    LikelihoodLearner,
    NoiseBlindLearner,
    UnknownRateLearner,
    load_results,
    verify_robustness,
)
from sqlearn.reports.text import row_table

SKEWED = World(
    Mixture(
        [Gaussian([0, 0, 0], np.eye(3) / 3), Gaussian([3, 1, -2], np.diag([6, 2, 3]) + 1)],
        [0.7, 0.3],
    ),
    Halfspace([1, -1, 0.5], 0.6),
)


def scenario(options):
    """Timing: the bundled scenario through the command line, report included."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "sqlearn", "run", "noise-robustness", "--out", folder]
        seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True))
        results = load_results(Path(folder))
    report("noise-robustness, one job", seconds, at_most=60, unit=" s")
    for row in results.tables["curves"]:
        if row["rate"] == 0.45:
            blind = row["learner"] in ("noise-blind", "logistic-regression")
            limit = {"at_least": 0.1} if blind else {"at_most": 0.05}
            report(f"{row['learner']}: median error at 45% flips", row["error"], **limit)
    print(row_table(results.tables["findings"]))


def sweep(options):
    """Timing: 1,000 fits at 1e7 fragments, against drawing as many rows for scikit-learn."""
    inputs, rng = Gaussian.correlated(5, 0.5), np.random.default_rng(0)
    world, size = World(inputs, random_halfspace(inputs, rng=rng)), 10**7

    def peer(fragments):
        x, y = world.sample(size, rng=rng)
        if fragments:  # Zero is the mean of each hidden value.
            x *= rng.integers(5, size=size)[:, None] == np.arange(5)
        return world.error(LogisticRegression().fit(x, y ^ (rng.random(size) < 0.2)))

    peers = {"whole rows": timed(lambda: peer(False)), "fragments": timed(lambda: peer(True))}
    for name, (seconds, error) in peers.items():
        report(f"logistic regression on {name} (error {error:.4f})", seconds, unit=" s")
    fastest = min(seconds for seconds, _ in peers.values())
    settings = {
        "rates": [0.2],
        "bound": 0.4,
        "samples": size,
        "trials": 1000,
        "stop_early": False,
        "find_samples": False,
    }
    for learner in (CuttingPlaneLearner, LikelihoodLearner):
        seconds, found = timed(lambda each=learner: verify_robustness(each, world, **settings))
        error = found.tables["curves"][0]["error"]
        report(f"{learner.__name__} (error {error:.4f}), a trial", seconds, unit=" ms")
        report("  times faster", fastest / (seconds / 1000), at_least=100)


def verdicts(options):
    """Tolerant learners pass, and a planted intolerant one is rejected."""
    cube = BooleanCube(6, 0.6)
    cases = [
        *(
            (each, SKEWED)
            for each in (CoverLearner, LikelihoodLearner, CuttingPlaneLearner, GradientLearner)
        ),
        (ConjunctionLearner, World(cube, Conjunction([0, 3], [5]))),
        (DecisionListLearner, World(cube, DecisionList([(2, 1, 0), (0, 1, 1), (4, 0, 0)], 1))),
        (
            BoxLearner,
            World(Atoms(SKEWED.inputs.sample(5000, rng=0)), AxisBox([-1, -1, -3], [4, 1, 1])),
        ),
        (NoiseBlindLearner, SKEWED),
    ]
    for learner, world in cases:
        settings = {"rates": [0, 0.25, 0.45], "samples": 10**7, "find_samples": False}
        row = verify_robustness(learner, world, trials=20, **settings).finding()
        wanted = "not tolerant" if learner is NoiseBlindLearner else "tolerant"
        confidence = row["confidence"] if row["verdict"] == wanted else 0
        report(f"{learner.__name__} is {wanted}, with confidence", confidence, at_least=0.95)


class Balance:
    """On a line, matches the share p of positives; flips at rate r make its error r (1 - 2 p)."""

    def learn(self, oracle):
        [labels] = oracle.ask([CellQuery((0,), [[]], 1e-4)], strict=False)
        return Fit(Halfspace([1], 1 - labels.value[0, 1]))


def breakdown(options):
    """The interval holds the analytic breakdown rate, and the samples follow the theory."""
    for positive in (0.13, 0.31, 0.39, 0.44):
        world = World(Box([0], [1]), Halfspace([1], 1 - positive))
        rates, known = np.arange(25) / 50, 0.05 / (1 - 2 * positive)
        row = verify_robustness(
            Balance(), world, rates=rates, trials=20, find_samples=False
        ).finding()
        low, high = row["breakdown_low"], row["breakdown_high"]
        report(
            f"analytic breakdown (found {row['breakdown']:.4f})", known, at_least=low, at_most=high
        )
    row = verify_robustness(
        UnknownRateLearner(Balance()),
        world,
        rates=[0.45],
        samples=10**5,
        trials=20,
        find_samples=False,
    ).finding()
    print(f"the same learner, wrapped, at 45%: {row['verdict']}")
    found = verify_robustness(
        CuttingPlaneLearner, SKEWED, rates=[0, 0.2, 0.4, 0.45, 0.49], trials=1
    )
    exponent = found.finding()["sample_exponent"]
    report("exponent of the samples on 1/(1 - 2 rate)^2", exponent, at_least=0.8, at_most=1.2)


def baselines(options):
    """Every noise model, with example-based classifiers given the same 20,000 whole rows."""
    from cleanlab.classification import CleanLearning

    peers = {
        "logistic": LogisticRegression(),
        "cleanlab": CleanLearning(LogisticRegression()),
        "flip-aware logistic": FlipAwareLogistic(),
    }
    learners = {"likelihood": LikelihoodLearner, "gradient": GradientLearner}
    settings = {"rates": [0.3], "samples": 20_000, "visible": None, "find_samples": False}
    settings["search"] = False  # Every model meets the same instance.
    with warnings.catch_warnings(action="ignore"):
        found = verify_robustness(
            learners, SKEWED, noise=list(NOISE_FAMILIES), baselines=peers, trials=5, **settings
        )
    table = {name: {"median error at rate 0.3": name} for name in NOISE_FAMILIES}
    for row in found.tables["curves"]:
        table[row["noise"]][row["learner"]] = row["error"]
    print(row_table(list(table.values())))


def random_world(learner, rng):
    dimension = int(rng.integers(2, 7))
    if learner in (GradientLearner, BoxLearner):
        parts = [
            Gaussian(2 * rng.standard_normal(dimension), root @ root.T)
            for root in rng.standard_normal((2, dimension, dimension))
        ]
        inputs = Mixture(parts, rng.uniform(0.1, 1, 2))
        if learner is GradientLearner:
            return World(inputs, random_halfspace(inputs, rng=rng))
        points, tail = inputs.sample(5000, rng=rng), 0.5 / dimension
        low = np.quantile(points, rng.uniform(0, tail, dimension), axis=0).diagonal()
        high = np.quantile(points, 1 - rng.uniform(0, tail, dimension), axis=0).diagonal()
        return World(Atoms(points), AxisBox(low, high))
    order = rng.permutation(dimension + 4)
    inputs = BooleanCube(len(order), rng.uniform(0.1, 0.9, len(order)))
    if learner is ConjunctionLearner:
        return World(inputs, Conjunction(order[: rng.integers(3)], order[-1:]))
    return World(inputs, DecisionList([(i, *rng.integers(2, size=2)) for i in order[:dimension]]))


def learners(options):
    """Default settings on random worlds, at a random unknown rate up to 0.4."""
    for learner in (ConjunctionLearner, DecisionListLearner, BoxLearner, GradientLearner):
        samples = 10**5 if learner is DecisionListLearner else 10**7
        settings = {"bound": 0.4, "visible": learner.visibility, "samples": samples}
        rng, errors, start = np.random.default_rng(1), [], time.process_time()
        for _ in range(40):
            world, rate = random_world(learner, rng), rng.uniform(0, 0.4)
            oracle = NoisyOracle(world.inputs, world.target, rate, **settings, rng=rng)
            errors.append(world.error(learner().learn(oracle).hypothesis))
        seconds = (time.process_time() - start) / len(errors)
        name = f"{learner.__name__}, {samples:.0e} examples, {seconds:.2f} s a fit"
        report(f"{name}: median error", np.median(errors))
        report("  largest", max(errors), at_most=0.05)


if __name__ == "__main__":
    main(scenario, sweep, verdicts, breakdown, baselines, learners)
