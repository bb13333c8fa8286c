"""Noise that an adversary aims. Whatever its parameters, each stays inside its family."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, by_value, frozen_floats
from oracles.concepts import Concept
from oracles.interface.code import whole_code
from oracles.interface.concept import predicted
from oracles.noise.flips import Flips
from oracles.noise.model import class_number, rate_field
from oracles.world import World


def _finite_point(values: ArrayLike) -> Floats:
    return frozen_floats(values, "point", ndim=1)


def _finite_spread(value: float) -> float:
    return float(frozen_floats(value, "spread", ndim=0))


def _rule_field() -> Any:
    return attrs.field(validator=_check_rule)


def _check_rule(_: object, field: Any, rule: object) -> None:
    if not isinstance(rule, Concept):
        raise ValueError(f"{field.name}={rule!r} must have a predict method, as a Halfspace does.")


@attrs.frozen(repr=False)
class DecoyFlips(Flips):
    """With probability ``rate``, a label becomes the one that the rule ``decoy`` gives.

    No label changes more often than ``rate``, so this is Massart noise.
    """

    rate: float = rate_field()
    decoy: Concept = _rule_field()

    __repr__ = whole_code

    target_is_optimal = True

    def flip_rates(self, x: Floats, y: Ints, world: World) -> Floats:
        return np.where(self.flipped_to(x, y, world) != y, self.rate, 0.0)

    def flipped_to(self, x: Floats, y: Ints, world: World) -> Ints:
        return predicted(self.decoy, x, world.classes)


@attrs.frozen(repr=False)
class RegionFlips(Flips):
    """Massart noise that flips at the full ``rate`` where ``region`` predicts 1, and only there."""

    rate: float = rate_field()
    region: Concept = _rule_field()

    __repr__ = whole_code

    target_is_optimal = True

    def flip_rates(self, x: Floats, y: Ints, world: World) -> Floats:
        return np.where(predicted(self.region, x, 2), self.rate, 0.0)


@attrs.frozen(repr=False)
class Poison:
    """An attack for `MaliciousExamples`: ``x`` moves to ``point + spread * x``, with this label.

    So the forgeries are one point, or with a ``spread``, a cluster shaped like the inputs.
    """

    point: Floats = attrs.field(converter=_finite_point, eq=by_value, hash=False)
    label: int = attrs.field(converter=class_number)
    spread: float = attrs.field(default=0.0, converter=_finite_spread)

    __repr__ = whole_code

    def __call__(self, x: Floats, y: Ints) -> tuple[Floats, Ints]:
        if x.shape[1:] != self.point.shape:
            raise ValueError(
                f"The poisoned point has {len(self.point)} coordinates, but the inputs have "
                f"{x.shape[1]}; give one for each."
            )
        return self.point + self.spread * x, np.full_like(y, self.label)
