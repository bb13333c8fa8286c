"""What is put to the noise: an SQ learner or a classifier, made afresh and seeded for each fit."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from oracles import Concept, Halfspace
from oracles.arrays import Floats, Ints
from sqlearn.experiments.building import bind
from sqlearn.learners.wrapper import Wrapper


@attrs.frozen(slots=False)
class Subject:
    given: Any
    """A learner or a scikit-learn classifier, or a class or function that makes one."""
    epsilon: float = 0.05
    """What it is held to. Such a class or function is offered this, and ``rng``."""
    _latest: list["_Template"] = attrs.field(factory=list, init=False, eq=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker makes its own models: it cannot import a scenario's classes by name."""
        return Subject, (self.given, self.epsilon)

    @functools.cached_property
    def example(self) -> Any:
        """One that is only looked at."""
        return self.made(np.random.default_rng(0))

    @property
    def is_learner(self) -> bool:
        return hasattr(self.example, "learn")

    def made(self, rng: np.random.Generator) -> Any:
        """Whatever was given no seed takes one from ``rng``, so that sweeps repeat."""
        model = self.given
        if inspect.isclass(model) or (callable(model) and not _is_model(model)):
            model = bind(model, {}, "learner", epsilon=self.epsilon, rng=rng)()
        if isinstance(model, type) or not _is_model(model):
            raise ValueError(
                f"{model!r} is not a learner, with a method learn(oracle), nor a scikit-learn "
                "classifier."
            )
        if hasattr(model, "learn"):
            return _seeded(model, rng)
        if not (self._latest and self._latest[0].given is model):
            self._latest[:] = [_Template.of(model)]
        return self._latest[0].seeded(rng)


def _seeded(learner: Any, rng: np.random.Generator) -> Any:
    """A library learner that was given no seed takes the trial's."""
    if isinstance(learner, Wrapper):
        return attrs.evolve(learner, learner=_seeded(learner.learner, rng))
    unseeded = attrs.has(type(learner)) and getattr(learner, "rng", True) is None
    return attrs.evolve(learner, rng=rng) if unseeded else learner


def as_concept(fitted: Any, classes: int) -> Concept:
    """A fitted classifier, in a world. A linear rule's error has a closed form, which is quick."""
    from sklearn.linear_model import LogisticRegression

    is_linear = getattr(type(fitted), "predict", None) is LogisticRegression.predict
    if is_linear and classes == len(fitted.classes_) == 2 and np.any(fitted.coef_):
        return Halfspace(np.ravel(fitted.coef_), -np.ravel(fitted.intercept_)[0])
    return _Predictions(fitted.predict, classes)


@attrs.frozen(eq=False)
class _Predictions:
    predict: Callable[[Floats], Ints]
    classes: int


def _is_model(model: object) -> bool:
    methods = "fit", "predict", "get_params"
    return hasattr(model, "learn") or all(hasattr(model, name) for name in methods)


@attrs.frozen(eq=False)
class _Template:
    """An unfitted clone. Cloning for each trial would take as long as a small fit."""

    given: Any
    clone: Any
    unseeded: list[tuple[Any, str]]
    """Each part of the clone that lacks a seed, with that parameter's name."""

    @classmethod
    def of(cls, classifier: Any) -> "_Template":
        from sklearn.base import clone, is_regressor

        if hasattr(classifier, "__sklearn_tags__") and is_regressor(classifier):
            raise ValueError(f"{classifier!r} predicts numbers; give a scikit-learn classifier.")
        fresh, unseeded = clone(classifier), []
        for path, value in (parameters := fresh.get_params()).items():
            owner, _, name = path.rpartition("__")
            if name in ("random_state", "seed") and value is None:
                unseeded.append((parameters.get(owner, fresh), name))
            elif name == "find_label_issues_kwargs":
                # cleanlab starts a pool of processes for each fit, which fails inside a worker.
                fresh.set_params(**{path: {"n_jobs": 1} | (value or {})})
        return cls(classifier, fresh, unseeded)

    def seeded(self, rng: np.random.Generator) -> Any:
        fresh, unseeded = copy.deepcopy((self.clone, self.unseeded))
        for part, name in unseeded:
            setattr(part, name, int(rng.integers(2**31)))
        return fresh
