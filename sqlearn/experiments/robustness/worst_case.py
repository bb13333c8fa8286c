"""A search for the legal answers that hurt a given learner most."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import attrs
import numpy as np

from oracles import AdversarialOracle, Concept, Oracle, World, random_halfspace
from oracles.arrays import Floats, Seed, whole_number
from oracles.backends.adversarial import STRATEGIES
from sqlearn.experiments.trial import Trial
from sqlearn.learners.fit import Fit, Learner

_Recipe: TypeAlias = Callable[[], AdversarialOracle]


@attrs.frozen
class WorstCase:
    error: float
    """The largest disagreement with the target that was found; worse answers may exist."""
    fit: Fit[Concept]
    strategy: str
    """The one that the search started from."""
    _recipe: _Recipe = attrs.field(repr=False)
    _pushes: list[Floats] = attrs.field(repr=False)

    @property
    def adversary(self) -> AdversarialOracle:
        """A fresh oracle that gives the same answers to the same queries."""
        return self._recipe()


def worst_answers(
    learner: Learner, oracle: Oracle, target: Concept, *, attempts: int = 30, rng: Seed = None
) -> WorstCase:
    """Run the learner ``attempts`` times on hostile versions of an exact oracle for ``target``.

    After the fixed strategies, the search climbs from the worst run so far. It pulls toward
    that run's own mistaken hypothesis, or toward a new decoy, or reverses some of its pushes.
    Give a randomised learner an integer seed, so that a run can be repeated.
    """
    whole_number(attempts, "attempts")
    world, rng = World(oracle.inputs, target), np.random.default_rng(rng)

    def attempt(strategy: str, **options: Any) -> WorstCase:
        seed = int(rng.integers(2**63))
        recipe = functools.partial(AdversarialOracle, oracle, strategy, rng=seed, **options)
        adversary = recipe()
        scored = Trial(learner.learn, adversary, world.error).run()
        return WorstCase(scored.error, scored.fit, strategy, recipe, adversary.pushes)

    def search() -> Iterator[WorstCase]:
        yield from (attempt(strategy) for strategy in STRATEGIES if strategy != "decoy")
        while True:
            yield attempt("decoy", decoy=random_halfspace(world.inputs, rng=rng))
            yield attempt("decoy", decoy=worst.fit.hypothesis)
            for share in (0.3, 0.1, 0.03):
                pushes = [_mutated(push, share, rng) for push in worst._pushes]
                yield attrs.evolve(attempt("random", pushes=pushes), strategy=worst.strategy)

    runs = search()
    worst = next(runs)
    for run in itertools.islice(runs, int(attempts) - 1):
        # Taking ties lets the search cross level ground.
        worst = run if run.error >= worst.error else worst
    return worst


def _mutated(push: Floats, share: float, rng: np.random.Generator) -> Floats:
    return np.where(rng.random(push.shape) < share, np.where(push > 0, -1.0, 1.0), push)
