"""From one partition's counts to answers about its cells, and about step functions on them."""

import math

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.backends.batches import Counted
from oracles.interface import Answer, CellAnswer, StepFunction
from oracles.interface.concentration import deviations, hoeffding_deviation
from oracles.noise import Correction


def corrected_width(steps: StepFunction, correction: Correction) -> float:
    """The range of what one example adds to the mean. Each row of the inverse sums to one."""
    low, high = steps.bounds
    return (high - low) * correction.stretch


@attrs.frozen
class CellTally:
    """Each answer takes the tighter of two bounds, of those that apply."""

    counted: Counted
    correction: Correction
    samples: int
    fresh_delta: float | None
    """For one query, if it was chosen before any of these examples were seen."""
    interval_delta: float | None
    """For the Dvoretzky-Kiefer-Wolfowitz bound, which holds for all intervals at once."""
    _rows: float = attrs.field(init=False)

    @_rows.default
    def _total(self) -> float:
        return float(self.counted.counts.sum())

    def cells(self) -> CellAnswer:
        rows, correction = self._rows, self.correction
        frequencies = self.counted.counts / rows
        error: Floats | float = math.inf
        if self.fresh_delta is not None:
            variance = correction.cell_variance(frequencies)
            error = deviations(variance, correction.gain, rows, self.fresh_delta)
        if self.interval_delta is not None:
            error = np.minimum(error, self._interval_error(self.interval_delta))
        return CellAnswer(
            correction.cells(frequencies),
            error + correction.gain * self.counted.bias,
            self.samples,
            effective_size=self._effective_size,
            frequencies=frequencies,
            correction=correction.undone,
        )

    def mean(self, steps: StepFunction) -> Answer:
        rows, correction = self._rows, self.correction
        frequencies = self.counted.counts / rows
        value = steps.total(correction.cells(frequencies))
        variance = np.maximum(steps.second_moment(frequencies, correction.inverse) - value**2, 0)
        error: Floats | float = math.inf
        if self.fresh_delta is not None:
            width = corrected_width(steps, correction)
            # The subtraction above can lose this much of a variance to rounding.
            rounding = 1e-14 * (value**2 + width**2)
            error = deviations(variance + rounding, width, rows, self.fresh_delta)
        if self.interval_delta is not None:
            error = np.minimum(error, steps.intervals * self._interval_error(self.interval_delta))
        bias = np.full(frequencies.shape, correction.gain * self.counted.bias)
        return Answer(
            value,
            error + steps.cell_error(bias),
            self.samples,
            effective_size=self._effective_size,
            sampling=np.ravel(variance) / self._effective_size,
        )

    @property
    def _effective_size(self) -> float:
        return self._rows / (1 + self._rows / self.counted.precision)

    def _interval_error(self, delta: float) -> float:
        # Laying the labels end to end makes each (interval, label) an interval, with two ends.
        return float(hoeffding_deviation(2 * self.correction.gain, self._rows, delta))
