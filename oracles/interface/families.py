"""One function with parameters, which a table can answer any number of times."""

import functools
import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, whole_number
from oracles.interface.queries import Focus, Query, bounds_field, optional_focus, optional_norm
from oracles.interface.values import Bounds

_FORMATS: dict[int, type[np.floating[Any]]] = {16: np.float16, 32: np.float32, 64: np.float64}


def _parameters(value: int) -> int:
    return whole_number(value, "parameters", least=0)


@attrs.frozen(eq=False)
class QueryFamily:
    """The queries ``function(w, x, y)``, one for each array ``w`` of ``parameters`` numbers.

    Rows that a round spends on a member answer every later member too. The function must
    therefore stay as it is: all that changes from round to round goes in ``w``. The other
    options are those of `Query`.

    Proof
        ``w`` is rounded to floats of ``bits`` bits, so there are at most ``2 ** (bits *
        parameters)`` members, fixed before the rows are seen. One union bound covers them all,
        and so also those that a learner picks after seeing answers. The tolerance is about
        ``sqrt(bits * parameters * ln(2) / (2 * rows))`` of the width, and less where the
        variance is small.
    """

    function: Callable[[Floats, Floats, Ints], ArrayLike] = attrs.field(
        validator=attrs.validators.is_callable()
    )
    parameters: int = attrs.field(converter=_parameters)
    norm: float | None = attrs.field(default=None, converter=optional_norm, kw_only=True)
    gaps: bool = attrs.field(default=False, kw_only=True)
    bits: int = attrs.field(default=32, kw_only=True)
    focus: Focus | None = attrs.field(default=None, converter=optional_focus)
    bounds: Bounds = bounds_field()

    def __attrs_post_init__(self) -> None:
        if self.bits not in _FORMATS:
            raise ValueError(f"bits={self.bits!r} must be 16, 32 or 64.")

    def log_members(self, classes: int) -> float:
        """Wrappers that undo noise also ask each member `flipped`, and once `with_label`."""
        return self.bits * self.parameters * math.log(2) + math.log(classes + 1)

    def at(self, w: ArrayLike, tolerance: float | None = None) -> "Member":
        """The query for these parameters, once rounded. They may have any shape."""
        exact, kind = np.asarray(w, dtype=np.float64), _FORMATS[self.bits]
        if exact.size != self.parameters:
            raise ValueError(
                f"w has {exact.size} numbers, but this family has parameters={self.parameters}."
            )
        if (stray := ~(np.abs(exact) <= float(np.finfo(kind).max))).any():
            raise ValueError(
                f"w holds {exact[stray][0]}, which a float of {self.bits} bits cannot hold. "
                "Keep the parameters finite, and scale them down or raise bits."
            )
        rounded = exact.astype(kind).astype(np.float64)
        rounded.flags.writeable = False
        return Member(
            functools.partial(self.function, rounded),
            self.focus,
            tolerance,
            self.bounds,
            norm=self.norm,
            gaps=self.gaps,
            family=self,
            w=rounded,
        )


@attrs.frozen(kw_only=True)
class Member(Query):
    """One query of a family, as `QueryFamily.at` makes it."""

    family: QueryFamily
    w: Floats = attrs.field(eq=False)
