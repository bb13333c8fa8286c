"""The parameters of a fit to rows alone, in which steps bend with the limit on the strength."""

import attrs

from oracles.arrays import Floats
from sqlearn.learners.likelihood.model import Space

_STEEP = 4.0
"""A standard deviation of the log odds. Below it, straight steps do as well."""


@attrs.frozen(slots=False, eq=False)
class CurvedSpace(Space):
    """Near a sharp rule, a straight step that only turns the boundary also adds strength at second
    order, which multiplies every weight. Rows notice that, so the line search would crawl. Here a
    step from the ``origin`` is scaled to the strength that it promised."""

    origin: Floats | None = attrs.field(default=None, kw_only=True)

    def around(self, parameters: Floats) -> Space:
        steep = self.strength(parameters)[0] * self.gain(parameters) > _STEEP
        sharpest = super().around(parameters).sharpest
        return attrs.evolve(self, sharpest=sharpest, origin=parameters if steep else None)

    def nearest(self, parameters: Floats) -> Floats:
        if self.origin is not None and (promised := self.strength(self.origin)[1] @ parameters) > 0:
            parameters = parameters.copy()
            parameters[: self.width + 1] *= promised / self.strength(parameters)[0]
        return super().nearest(parameters)
