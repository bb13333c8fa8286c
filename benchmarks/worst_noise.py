"""`worst_noise` against the best of 200 random instances: python -m benchmarks.worst_noise"""

import time

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness import main, report
from oracles import (
    BooleanCube,
    Box,
    DecoyFlips,
    Gaussian,
    Halfspace,
    LinearClassifier,
    MaliciousExamples,
    Poison,
    RegionFlips,
    TransitionFlips,
    World,
    random_halfspace,
)
from oracles.noise.flips import redirected
from sqlearn import LikelihoodLearner, worst_noise
from sqlearn.experiments.robustness.subjects import Subject
from sqlearn.experiments.robustness.worst_noise import as_setting

RATE, RANDOM, FRESH = 0.3, 200, range(1000, 1010)
SKEWED = World(Gaussian.correlated(3, 0.5), Halfspace([1, -2, 0.5], 0.3))


def random_instance(noise, world, rng):
    """Drawn from the same kinds of instance that the search has."""
    classes, inputs = world.classes, world.inputs
    if noise == "class-conditional":
        return TransitionFlips(redirected(rng.integers(classes, size=classes), RATE))
    if noise == "malicious":
        spread, [point] = rng.choice([0, 0.5]), inputs.sample(1, rng=rng)
        centre = inputs.mean + 10 ** rng.uniform(0, 2) * (point - inputs.mean)
        attack = Poison(centre - spread * inputs.mean, rng.integers(classes), spread)
        return MaliciousExamples(RATE, attack)
    rules = [random_halfspace(inputs, rng=rng) for _ in range(classes)]
    if rng.random() < 0.5:
        return RegionFlips(RATE, rules[0])
    return DecoyFlips(
        RATE, LinearClassifier([r.weights for r in rules], [-r.threshold for r in rules])
    )


def compare(name, learner, world, noise="massart", samples=None, least=None, seed=8):
    """Both winners are scored on the same ten trials, which neither search saw."""
    subject, setting = Subject(learner), as_setting(world, samples)
    rng, start = np.random.default_rng(seed), time.process_time()
    found = worst_noise(learner, world, noise, RATE, samples=samples, rng=seed)
    searched = time.process_time()
    drawn = [random_instance(noise, setting.world, rng) for _ in range(RANDOM)]
    best = max(drawn, key=lambda model: setting.run(subject, model, seed).error)
    share = (searched - start) / (time.process_time() - searched)
    ours, theirs = (
        np.mean([setting.run(subject, model, fresh).error for fresh in FRESH])
        for model in (found.model, best)
    )
    unit = f" ({found.description}; {found.fits} fits, {share:.2f} of the time)"
    report(f"{name}, {noise}", ours, at_least=round(max(theirs, least or 0), 4), unit=unit)


def headline(options):
    compare("logistic, d = 3", LogisticRegression(), SKEWED, samples=30_000, least=0.14, seed=0)


def worlds(options):
    rng = np.random.default_rng(8)
    wide, cube = Gaussian.correlated(20, 0.3), BooleanCube(8)
    four = World(Box([0] * 5, [1] * 5), LinearClassifier(np.eye(5)[:4]))
    logistic = LogisticRegression()
    for name, learner, world, noise in [
        ("logistic, d = 20", logistic, World(wide, random_halfspace(wide, rng=rng)), "massart"),
        ("logistic, cube", logistic, World(cube, random_halfspace(cube, rng=rng)), "massart"),
        ("discriminant, 4 classes", LinearDiscriminantAnalysis(), four, "massart"),
        ("discriminant, 4 classes", LinearDiscriminantAnalysis(), four, "class-conditional"),
        ("logistic, d = 3", logistic, SKEWED, "malicious"),
        ("tree, d = 3", DecisionTreeClassifier(max_depth=5), SKEWED, "massart"),
    ]:
        compare(name, learner, world, noise, samples=3000)


def learners(options):
    compare("LikelihoodLearner, d = 3", LikelihoodLearner(), SKEWED, samples=3000)


def tables(options):
    if options.data is None:
        return
    for table, classifier, noise in [
        ("banknote", LogisticRegression(), "massart"),
        ("banknote", KNeighborsClassifier(), "massart"),
        ("rice", LogisticRegression(), "malicious"),
        ("dry_bean", LinearDiscriminantAnalysis(), "massart"),
    ]:
        frame = pd.read_csv(options.data / f"{table}.csv.gz").sample(1300, random_state=0)
        rows = frame.iloc[:, :-1].to_numpy(), frame.iloc[:, -1].to_numpy()
        name = f"{type(classifier).__name__}, {table}"
        compare(name, make_pipeline(StandardScaler(), classifier), rows, noise)


if __name__ == "__main__":
    main(headline, worlds, learners, tables)
