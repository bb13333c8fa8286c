"""Which cells of one coordinate hold positive examples."""

import numpy as np

from oracles.arrays import Floats
from oracles.interface import CellAnswer


def positive_surplus(answer: CellAnswer, needed: float, deviations: float) -> Floats:
    """Each cell's Pr(cell, y = 1), less the most that a cell without positives would show.

    That is ``needed``, if the answer is within it. A rougher answer's tolerance would swamp
    every cell, so it is judged by this many standard ``deviations`` of such a cell.
    """
    positives, masses = answer.value[:, 1], np.maximum(answer.value.sum(axis=1), 1e-100)
    if answer.tolerance <= needed:
        return np.asarray(positives - needed)
    rate = answer.undone_rate
    spread = masses * np.sqrt(answer.rate_variance(masses, np.array(rate))) / (1 - 2 * rate)
    # A cell inside the target has about the overall share of positives, or more.
    doubt = np.minimum(deviations * spread, masses * positives.sum() / 2)
    return np.asarray(positives - np.maximum(doubt, needed))
