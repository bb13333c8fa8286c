"""The oracles that `check_learner` runs on, and the noise that each can be given."""

from typing import Any

import attrs
import numpy as np
from hypothesis import strategies as st

from oracles import (
    ClassFlips,
    ClassFlipsUpTo,
    Clean,
    NoiseModel,
    NoisyOracle,
    Oracle,
    UniformFlips,
    UniformUpTo,
)
from sqlearn.experiments.building import parameters
from sqlearn.experiments.robustness.backend import Backend, checked_backend, from_world, takes
from sqlearn.experiments.robustness.goals import Goal
from sqlearn.experiments.robustness.in_world import WorldSetting
from sqlearn.learners.fit import Learner
from sqlearn.testing.search import Case, OutOfScope
from sqlearn.testing.strategies import as_strategy, flip_rates

DEFAULT_NOISE = UniformUpTo(0.4)


@attrs.frozen
class OracleSource:
    make: Backend = attrs.field(converter=checked_backend)

    def heeds(self, *options: str) -> bool:
        """Whether it takes any of these, or wraps the usual oracle, which takes them all."""
        is_taken = any(takes(self.make, option) for option in options)
        return is_taken or "oracle" in parameters(self.make)

    def disclosed(self, noise: Any, known: bool | None) -> tuple[Any, bool | None]:
        """The noise that it can be given, and whether that is known; None for both ways."""
        if not isinstance(known, bool | None):
            raise ValueError(f"known={known!r} must be True or False.")
        if isinstance(noise, int | float):
            noise = UniformUpTo(noise) if noise else None
        if not self.heeds("model", "X"):
            if noise is not None and noise is not DEFAULT_NOISE:
                raise ValueError(
                    f"This oracle= cannot be given noise={noise!r}. Give it a parameter `model`, "
                    "or leave out noise."
                )
            return None, None
        if isinstance(noise, Clean):
            if known is False:
                raise ValueError("noise=Clean() means known rates; leave out known=False.")
            noise, known = DEFAULT_NOISE, True
        if not self.heeds("corrected"):
            if known:
                raise ValueError("This oracle= does not take `corrected`, so no noise is known.")
            # Only one that is handed rows must be told that they are not corrected.
            known = None if noise is None and not self.heeds("X") else False
        return noise, known if noise is None or isinstance(noise, UniformUpTo) else bool(known)

    def built(
        self, case: Case, goal: Goal, learner: Learner, budget: int | None, rng: np.random.Generator
    ) -> Oracle:
        """As `verify_robustness` builds it. Like `check_oracle`'s, it may refuse a world."""
        [rng], known = rng.spawn(1), case.get("corrected", "bound" not in case)
        try:
            if not self.heeds("model", "X"):
                options = {"visible": case.get("visible"), "samples": budget}
                return from_world(self.make, goal.world, rng, **options)
            terms = {"bound": case.get("bound"), "visible": case.get("visible", "all")}
            setting = WorldSetting(goal.world, budget, oracle=self.make, known=known, **terms)
            return setting.oracle_for(learner, goal.model, rng)
        except ValueError as error:
            if self.make is NoisyOracle:
                raise
            raise OutOfScope(f"The oracle refused it: {error}") from error


def corruptions(noise: Any, known: bool | None) -> st.SearchStrategy[Case]:
    """The noise options of an oracle."""

    def flips(rate: float, bound: float, hidden: bool) -> Case:
        return {"rate": rate} | ({"bound": bound} if hidden else {})

    def options(model: NoiseModel) -> Case:
        if isinstance(model, UniformFlips):
            return flips(model.rate, model.rate, not known)
        return {"model": model, "corrected": known}

    if noise is None:
        return st.just(flips(0.0, 0.0, known is False))
    if isinstance(noise, ClassFlipsUpTo):
        a, b = noise.bounds
        told = {"corrected": True} if known else {"bound": (a, b)}
        pairs = [(0, b), (a, 0), (a, b), (a / 4, 3 * b / 4), (3 * a / 4, b / 4), (0, 0)]
        return st.sampled_from([{"model": ClassFlips(*pair)} | told for pair in pairs])
    if not isinstance(noise, UniformUpTo):
        return as_strategy(noise, NoiseModel, "noise").map(options)
    if known is not None:
        return flip_rates(noise.bound).map(lambda rate: flips(rate, noise.bound, not known))
    # Unknown rates come more often, since the oracle hides known ones from the learner.
    parts = [(0, False), (1, True), (1, False), (1, True), (0.5, True), (0, True), (1, True)]
    return st.sampled_from([flips(part * noise.bound, noise.bound, hid) for part, hid in parts])
