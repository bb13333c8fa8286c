"""Halfspaces on the cube [-1, 1]^d in any dimension, by a Fourier series with a bounded tail.

The margin m = offset + slopes @ v lies within some L, where sign(m) is the square wave
4 / pi * sum of sin(k pi m / L) / k over odd k. The mean of each wave is a product over the
independent coordinates, so it falls quickly with k when several slopes matter.
"""

import math

import numpy as np

from oracles.arrays import Floats
from oracles.interface import ROUNDING, Answer

_ENVELOPE = 1.07
"""At phase x, no coordinate's factor exceeds this over x. E[v sin(x v)] comes nearest."""
_TERMS = 2 ** np.arange(3, 13)


def cube_chow(slopes: Floats, offset: float, aim: float) -> Answer:
    """E[sign(m) (v, 1)]."""
    sizes = np.abs(slopes)
    if abs(offset) >= sizes.sum():
        return Answer(np.append(0 * slopes, 1 if offset > 0 else -1), ROUNDING)
    if 2 * sizes.max() >= sizes.sum() + abs(offset):
        return _across_one_axis(slopes, offset)
    frequencies, amplitudes, tail = _waves(sizes, offset, aim)
    phases = np.outer(frequencies, slopes)
    means = _sinc(phases)
    # E[v sin(x v)], from its series where the closed form would cancel.
    small = np.abs(phases) < 1e-3
    moments = np.where(small, phases / 3, (means - np.cos(phases)) / np.where(small, 1, phases))
    terms = amplitudes * means.prod(axis=1)
    chow = (terms * np.cos(frequencies * offset)) @ (moments / means)
    return Answer(np.append(chow, terms @ np.sin(frequencies * offset)), tail + 1e-9)


def positive_below(slopes: Floats, offset: float, coordinate: int, shares: Floats) -> Answer:
    """Pr(m > 0, and the coordinate is in this lowest share of its side), for each share."""
    if abs(offset) >= np.abs(slopes).sum():
        return Answer(shares * (offset > 0), ROUNDING)
    frequencies, amplitudes, tail = _waves(np.abs(slopes), offset, ROUNDING)
    terms = amplitudes * _sinc(np.outer(frequencies, np.delete(slopes, coordinate))).prod(axis=1)
    # The lowest share of a side is itself a uniform interval, with its own centre and width.
    centres, own = offset + slopes[coordinate] * (shares - 1), slopes[coordinate] * shares
    waves = np.sin(np.outer(centres, frequencies)) * _sinc(np.outer(own, frequencies))
    return Answer(shares * (1 + waves @ terms) / 2, tail + ROUNDING)


def _across_one_axis(slopes: Floats, offset: float) -> Answer:
    """The boundary cuts every line along one axis, where the series would be slowest."""
    axis = np.abs(slopes).argmax()
    slopes, offset = slopes / abs(slopes[axis]), offset / abs(slopes[axis])
    chow = slopes / 3
    chow[axis] = slopes[axis] * (1 - offset**2 - (slopes @ slopes - 1) / 3) / 2
    return Answer(np.append(chow, offset), ROUNDING)


def _waves(sizes: Floats, offset: float, aim: float) -> tuple[Floats, Floats, float]:
    """Frequencies, amplitudes, and a bound on the terms left out.

    If n factors are past their envelope's bend at the last frequency, and the envelopes' product
    there is P, the rest of the series is at most the integral 2 P / (pi n).
    """
    unit = math.pi / (sizes.sum() + abs(offset))
    envelopes = _ENVELOPE / np.maximum(np.outer((2 * _TERMS - 1) * unit, sizes), _ENVELOPE)
    falling = (envelopes < 1).sum(axis=1)
    tails = 2 / math.pi * envelopes.prod(axis=1) / np.maximum(falling, 1e-9)
    enough = min(int((tails > aim).sum()), len(_TERMS) - 1)
    odd = np.arange(1.0, 2 * _TERMS[enough], 2)
    return odd * unit, 4 / math.pi / odd, float(tails[enough])


def _sinc(phases: Floats) -> Floats:
    """E[cos(x v)]. No double is a multiple of pi, so it is never zero."""
    phases = np.where(phases == 0, 1e-20, phases)
    return np.asarray(np.sin(phases) / phases)
