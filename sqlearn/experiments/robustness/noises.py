"""The kinds of noise that a sweep is asked for, and the rates at which each is tried."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from oracles import NOISE_FAMILIES, NoiseModel, TransitionFlips, UniformFlips
from oracles.arrays import flip_rate
from oracles.interface import Bound
from sqlearn.experiments.building import Builder
from sqlearn.experiments.names import suggestion

DEFAULT_RATES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.45)


@attrs.frozen
class RecordedLabels:
    """The noise that a table brings with it: a second, worse label for each row."""

    rate: float


def as_rates(rates: Any) -> tuple[float, ...]:
    listed = list(rates) if isinstance(rates, Iterable) and not isinstance(rates, str) else []
    if not listed:
        raise ValueError(f"rates={rates!r} must be a list of rates, such as [0, 0.2, 0.4].")
    return tuple(sorted({flip_rate(rate, "each of rates") for rate in listed}))


def as_noises(noise: Any) -> dict[str, Any]:
    """By name: a family's name, a function of the rate, a scenario's table, or a single model."""
    if not isinstance(noise, Mapping):
        listed = noise if isinstance(noise, list | tuple) and not _is_matrix(noise) else [noise]
        kinds = list(map(_checked, listed))
        noise = {_name(kind): kind for kind in kinds}
        if any(noise[_name(kind)] != kind for kind in kinds):
            raise ValueError("Two kinds of noise have one name; name them in a dict.")
    if not noise:
        raise ValueError("noise is empty; give a name, a list of names, or a table.")
    return {name: _checked(kind) for name, kind in noise.items()}


def own_rate(kind: Any) -> float | None:
    """None for a family. For a matrix, the share of labels flipped in its worst class."""
    if not isinstance(kind, NoiseModel | RecordedLabels):
        return None
    if (rate := getattr(kind, "rate", None)) is not None:
        return float(rate)
    if (transition := getattr(kind, "transition", None)) is None:
        raise ValueError(f"noise={kind!r} has no rate; give a function from a rate to the model.")
    return round(float(1 - transition.diagonal().min()), 10)


def noise_model(noise: Any, rate: float | None) -> NoiseModel:
    """The model itself, or the family's usual one at this rate."""
    if isinstance(noise, NoiseModel):
        if rate is not None:
            raise ValueError(f"{noise!r} has its own rate; leave out rate={rate!r}.")
        return noise
    family = _family(noise)
    if rate is None:
        raise ValueError(f"noise={noise!r} needs a rate, such as rate=0.2.")
    if not isinstance(model := family(rate), NoiseModel):
        raise ValueError(f"noise={noise!r} gave {model!r}, which is not a noise model.")
    return model


def at_rate(kind: Any, rate: float, builder: Builder, where: str) -> Any:
    if own_rate(kind) is not None:
        return kind
    if not isinstance(kind, Mapping):
        return noise_model(kind, rate)
    if "rate" in kind:
        raise ValueError("leave out 'rate'; the sweep sets it from 'rates'.")
    return noise_model(lambda rate: builder.build({**kind, "rate": rate}, where), rate)


def disclosed(noise: object, bound: Bound | None) -> Bound | None:
    """Only uniform flips are disclosed; by their own rate, unless there is a wider bound.
    A pair of bounds declares flips by class."""
    if isinstance(bound, tuple):
        return bound
    if not isinstance(noise, UniformFlips):
        return None
    return noise.rate if bound is None else bound


def _family(noise: Any) -> Any:
    family = NOISE_FAMILIES.get(noise) if isinstance(noise, str) else noise
    if not callable(family):
        raise ValueError(
            f"noise={noise!r} is no noise model, nor the name of one. "
            + suggestion(str(noise), NOISE_FAMILIES)
        )
    return family


def _checked(kind: Any) -> Any:
    if _is_matrix(kind):
        return TransitionFlips(kind)
    if isinstance(kind, str):
        _family(kind)
    elif not (callable(kind) or isinstance(kind, Mapping) or own_rate(kind) is not None):
        raise ValueError(
            f"noise holds a {type(kind).__name__}. Give a name, a noise model, a function of the "
            "rate or a transition matrix. Labels of your own go in noisy_labels=."
        )
    return kind


def _is_matrix(kind: Any) -> bool:
    if isinstance(kind, list | tuple):
        return all(isinstance(row, list | tuple) for row in kind) and np.ndim(kind) == 2
    return getattr(kind, "ndim", None) == 2


def _name(kind: Any) -> str:
    if isinstance(kind, TransitionFlips):
        return "matrix"
    return str(getattr(kind, "__name__", kind))
