"""What a simulated oracle hides from the learner, and what it tells."""

from typing import cast

import attrs
import numpy as np

from oracles.backends.visibility import Subsets, subsets
from oracles.interface import Bound, ClassFlipsUpTo, Clean, Noise, UniformUpTo, Unmodelled
from oracles.noise import Correction, NoiseModel, UniformFlips
from oracles.world import World


@attrs.frozen
class Simulation:
    world: World
    model: NoiseModel
    views: Subsets
    declared: Noise
    correction: Correction

    @classmethod
    def of(
        cls,
        world: World,
        rate: float | None,
        model: NoiseModel | None,
        bound: Bound | None,
        corrected: bool,
        visible: int | None,
    ) -> "Simulation":
        """Undo the noise where that is possible and wanted; never claim clean answers otherwise."""
        if model is None:
            model = UniformFlips(rate or 0.0)
        elif rate is not None or not isinstance(model, NoiseModel):
            raise ValueError(f"Give either rate={rate!r} or a noise model (model={model!r}).")
        transition, correction = (
            model.transition_among(world.classes),
            Correction.none(world.classes),
        )
        declared: Noise = Unmodelled()
        if bound is not None:
            declared = _bounded(model, bound, world.classes)
        elif corrected and transition is not None:
            declared, correction = Clean(), Correction(transition)
        world = World(world.inputs.population, world.target)
        return cls(world, model, subsets(world.inputs, visible), declared, correction)


def _bounded(model: NoiseModel, bound: Bound, classes: int) -> Noise:
    """The declaration that ``bound`` makes, if the model keeps it."""
    if isinstance(model, UniformFlips) and np.ndim(bound) == 0:
        uniform = UniformUpTo(cast(float, bound))
        if model.rate <= uniform.bound:
            return uniform
    elif classes == 2 and (transition := model.transition_among(2)) is not None:
        if np.ndim(bound) == 0 and 0.5 <= cast(float, bound) < 1:
            raise ValueError(
                f"bound={bound!r} for both classes would let labels carry no information. Give "
                f"each its own, as a pair such as (0, {bound!r}) that adds up to less than 1."
            )
        by_class = ClassFlipsUpTo(bound)
        if (transition[[0, 1], [1, 0]] <= by_class.bounds).all():
            return by_class
    raise ValueError(
        f"bound={bound!r} promises uniform flips, or flips by class among two classes, at no more "
        f"than that rate, but the noise is {model!r}. Raise the bound, or leave it out."
    )
