"""What a simulated oracle does about its noise, and what it tells the learner."""

import attrs

from oracles.interface import Clean, Noise, UniformUpTo, Unmodelled
from oracles.noise.correction import Correction
from oracles.noise.flips import UniformFlips
from oracles.noise.model import NoiseModel


@attrs.frozen
class Disclosure:
    model: NoiseModel
    declared: Noise
    correction: Correction


def disclose(
    rate: float | None, model: NoiseModel | None, bound: float | None, corrected: bool, classes: int
) -> Disclosure:
    """Undo the noise where that is possible and wanted; never claim clean answers otherwise."""
    if model is None:
        model = UniformFlips(rate or 0.0)
    elif rate is not None or not isinstance(model, NoiseModel):
        raise ValueError(f"Give either rate={rate!r} or a noise model (model={model!r}).")
    transition, as_observed = model.transition_among(classes), Correction.none(classes)
    if bound is not None:
        declared = UniformUpTo(bound)
        if not (isinstance(model, UniformFlips) and model.rate <= bound):
            raise ValueError(
                f"bound={bound!r} promises uniform flips at no more than that rate, but the noise "
                f"is {model!r}. Raise the bound, or leave it out."
            )
        return Disclosure(model, declared, as_observed)
    if corrected and transition is not None:
        return Disclosure(model, Clean(), Correction(transition))
    return Disclosure(model, Unmodelled(), as_observed)
