"""What is put to the noise and where: together, a subject and a setting run one trial."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import attrs
import numpy as np

from oracles import Concept, NoiseModel, NoisyOracle, TableOracle, UniformFlips, World
from oracles.arrays import Floats, Ints, Seed
from sqlearn.experiments.building import made_learner
from sqlearn.experiments.robustness.table import LabelledTable
from sqlearn.experiments.trial import ScoredFit, Trial
from sqlearn.learners.fit import Fit
from sqlearn.learners.wrapper import Wrapper, declared_visibility


def seeded(learner: Any, rng: np.random.Generator) -> Any:
    """A library learner that was given no seed takes the trial's."""
    if isinstance(learner, Wrapper):
        return attrs.evolve(learner, learner=seeded(learner.learner, rng))
    unseeded = attrs.has(type(learner)) and getattr(learner, "rng", True) is None
    return attrs.evolve(learner, rng=rng) if unseeded else learner


def classifier_learner(
    classifier: Any, rng: np.random.Generator
) -> Callable[[tuple[Floats, Ints]], Fit[Concept]]:
    """Fits a fresh copy of a scikit-learn classifier to whole rows."""
    from sklearn.base import clone

    fresh = clone(classifier)
    for name, value in fresh.get_params().items():
        if name.rpartition("__")[2] in ("random_state", "seed") and value is None:
            fresh.set_params(**{name: int(rng.integers(2**31))})
        elif name.endswith("find_label_issues_kwargs"):
            # cleanlab starts a pool of processes for each fit, which fails inside a worker.
            fresh.set_params(**{name: {"n_jobs": 1} | (value or {})})

    def learn(examples: tuple[Floats, Ints]) -> Fit[Concept]:
        fresh.fit(*examples)
        return Fit(fresh)

    return learn


@attrs.frozen
class Subject:
    """An SQ learner, or a scikit-learn classifier."""

    given: Any

    @property
    def is_classifier(self) -> bool:
        return not hasattr(self.given, "learn") and hasattr(self.given, "fit")

    def learner(self, rng: np.random.Generator) -> Any:
        return seeded(made_learner(self.given, {"epsilon": 0.05, "rng": rng}), rng)


@attrs.frozen
class WorldSetting:
    world: World
    samples: int | None = None

    def run(self, subject: Subject, model: NoiseModel, rng: Seed) -> ScoredFit:
        """One fit under ``model``. Its error is the disagreement with the target."""
        world, rng = self.world, np.random.default_rng(rng)
        if subject.is_classifier:
            learn = classifier_learner(subject.given, rng)
            clean = world.sample(self.samples or 100_000, rng=rng)
            return Trial(learn, model.corrupt(*clean, world, rng=rng), world.error).run()
        learner = subject.learner(rng)
        oracle = NoisyOracle(
            world.inputs,
            world.target,
            model=model,
            bound=model.rate if isinstance(model, UniformFlips) else None,
            corrected=False,
            visible=declared_visibility(learner),
            samples=self.samples,
            rng=rng,
        )
        return Trial(learner.learn, oracle, world.error).run()


@attrs.frozen
class TableSetting:
    table: LabelledTable

    @functools.cached_property
    def world(self) -> World:
        """The rows as inputs, and a linear rule fitted to them as the target."""
        from sklearn.linear_model import RidgeClassifier

        from oracles import Empirical

        x = self.table.filled
        return World(Empirical(x), RidgeClassifier().fit(x, self.table.y))

    def run(self, subject: Subject, model: NoiseModel, rng: Seed) -> ScoredFit:
        """One fit to a corrupted part of the rows. Its error is on the untouched rest."""
        rng = np.random.default_rng(rng)
        order = rng.permutation(len(self.table.y))
        test, train = (self.table[part] for part in np.split(order, [len(order) * 3 // 10]))
        x, y = model.corrupt(train.filled, train.y, self.world, rng=rng)
        if subject.is_classifier:
            fit = classifier_learner(subject.given, rng)((x, y))
        else:
            fit = subject.learner(rng).learn(TableOracle(x, y, rng=rng))
        return ScoredFit(fit, float(np.mean(fit.hypothesis.predict(test.filled) != test.y)))


Setting: TypeAlias = WorldSetting | TableSetting


def as_subject(given: Any) -> Subject:
    return given if isinstance(given, Subject) else Subject(given)


def as_setting(given: Any, samples: int | None = None) -> Setting:
    """From a `World`, or a table ``(X, y)``."""
    if isinstance(given, WorldSetting | TableSetting):
        return given
    if isinstance(given, World):
        return WorldSetting(given, samples)
    return TableSetting(LabelledTable.of(*given))
