"""What is put to the noise, seeded by its trial so that sweeps repeat."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from oracles import Concept
from oracles.arrays import Floats, Ints
from sqlearn.learners.fit import Fit
from sqlearn.learners.wrapper import Wrapper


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
