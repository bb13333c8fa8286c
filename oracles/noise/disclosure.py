"""What a simulated oracle does about its noise, and what it tells the learner."""

from typing import cast

import attrs
import numpy as np

from oracles.interface import Bound, ClassFlipsUpTo, Clean, Noise, UniformUpTo, Unmodelled
from oracles.noise.correction import Correction
from oracles.noise.flips import UniformFlips
from oracles.noise.model import NoiseModel


@attrs.frozen
class Disclosure:
    model: NoiseModel
    declared: Noise
    correction: Correction


def disclose(
    rate: float | None, model: NoiseModel | None, bound: Bound | None, corrected: bool, classes: int
) -> Disclosure:
    """Undo the noise where that is possible and wanted; never claim clean answers otherwise."""
    if model is None:
        model = UniformFlips(rate or 0.0)
    elif rate is not None or not isinstance(model, NoiseModel):
        raise ValueError(f"Give either rate={rate!r} or a noise model (model={model!r}).")
    transition, as_observed = model.transition_among(classes), Correction.none(classes)
    if bound is not None:
        return Disclosure(model, _bounded(model, bound, classes), as_observed)
    if corrected and transition is not None:
        return Disclosure(model, Clean(), Correction(transition))
    return Disclosure(model, Unmodelled(), as_observed)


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
