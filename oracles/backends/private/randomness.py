"""Where noise comes from: OpenDP for real rows, and a simulation's own generator otherwise."""

import abc
import functools
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Floats, Ints

_UNIFORM_BITS = 50
_NORMAL_GRID = 2.0**40


class Randomness(abc.ABC):
    @abc.abstractmethod
    def noised(self, totals: Ints, deviation: float) -> Floats:
        """With independent Gaussian noise on each."""

    @abc.abstractmethod
    def normal(self, size: int) -> Floats: ...

    @abc.abstractmethod
    def uniform(self, size: int) -> Floats: ...

    @abc.abstractmethod
    def binomial(self, trials: Ints, chances: Floats | float) -> Ints: ...


@attrs.frozen
class SimulatedRandomness(Randomness):
    rng: np.random.Generator

    def noised(self, totals: Ints, deviation: float) -> Floats:
        return totals + deviation * self.rng.standard_normal(totals.shape)

    def normal(self, size: int) -> Floats:
        return self.rng.standard_normal(size)

    def uniform(self, size: int) -> Floats:
        return self.rng.random(size)

    def binomial(self, trials: Ints, chances: Floats | float) -> Ints:
        return np.asarray(self.rng.binomial(trials, chances), dtype=np.int64)


class SecureRandomness(Randomness):
    """Every draw is OpenDP's exact Gaussian on the integers, which cannot be seeded. Using it
    turns on OpenDP's "contrib" features for the process."""

    def __init__(self) -> None:
        try:
            from opendp.mod import enable_features
        except ImportError:
            raise ValueError(
                "Privacy for real rows needs OpenDP. Install it with: pip install opendp"
            ) from None
        enable_features("contrib")

    def _release(self, totals: Ints, deviation: float) -> Ints:
        noisy = _gaussian(float(deviation))(totals.flatten())
        return np.array(noisy, dtype=np.int64).reshape(totals.shape)

    def noised(self, totals: Ints, deviation: float) -> Floats:
        return self._release(totals, deviation).astype(np.float64)

    def normal(self, size: int) -> Floats:
        return self.noised(np.zeros(size, dtype=np.int64), _NORMAL_GRID) / _NORMAL_GRID

    def uniform(self, size: int) -> Floats:
        """A Gaussian wrapped around an eighth of its deviation is uniform to 500 decimal places."""
        wide = self._release(np.zeros(size, dtype=np.int64), 2.0 ** (_UNIFORM_BITS + 3))
        return np.asarray((wide % 2**_UNIFORM_BITS + 0.5) / 2**_UNIFORM_BITS)

    def binomial(self, trials: Ints, chances: Floats | float) -> Ints:
        from scipy.stats import binom

        chances = np.broadcast_to(chances, trials.shape)
        drawn = np.where(chances >= 1, trials, 0)
        if (open_ := (trials > 0) & (chances > 0) & (chances < 1)).any():
            drawn[open_] = binom.ppf(self.uniform(int(open_.sum())), trials[open_], chances[open_])
        return drawn


@functools.lru_cache(maxsize=8)  # Making it costs as much as thirty draws. It holds no state.
def _gaussian(deviation: float) -> Any:
    from opendp import domains, measurements, metrics

    space: Any = domains.vector_domain(domains.atom_domain(T="i64")), metrics.l2_distance("f64")
    return measurements.make_gaussian(space[0], space[1], deviation)


def randomness_of(simulation: np.random.Generator | None) -> Randomness:
    return SecureRandomness() if simulation is None else SimulatedRandomness(simulation)
