"""Do labelled rows and a reference spread alike over one feature's cells?"""

import numpy as np
from scipy.special import ndtri

from oracles.arrays import Floats
from sqlearn.cells.ranks import normal_scores

FALSE_ALARM = 1e-3
"""For all the features together, when rows and reference come from one population."""


def margins_differ(
    shares: Floats,
    rows: float,
    masses: Floats,
    reference_rows: float,
    *,
    features: int,
    tolerance: float = 0.0,
    added_variance: float = 0.0,
) -> bool:
    """Compare ``shares`` of the rows with the reference's ``masses``, for one of ``features``.

    A shift or a change of spread hides among many cells, so each gets a test of its own, on the
    cells' normal scores. Single cells and tails catch the rest. Each test is a normal approximation
    with Bernstein's range term. ``tolerance`` is what each share may be off by, besides chance,
    and ``added_variance`` is that of any independent noise in each.
    """
    noise = 1 / rows + 1 / reference_rows
    own = 1 / rows + added_variance * len(shares)
    pooled = masses + (shares - masses) / reference_rows / (own + 1 / reference_rows or 1)
    pooled, gaps = np.clip(pooled, 0, 1), shares - masses
    scores = normal_scores(pooled, 1e-3)
    smooth = np.array([scores, scores**2])
    smooth -= (smooth @ pooled)[:, None]
    events = np.clip(np.r_[pooled, np.cumsum(pooled)], 0, 1)
    cells = np.r_[np.ones(len(gaps)), 1 : len(gaps) + 1]
    families = (
        (smooth @ gaps, smooth**2 @ pooled, (smooth**2).sum(axis=1), np.abs(smooth).max(axis=1)),
        (np.r_[gaps, np.cumsum(gaps)], events * (1 - events), cells, 1.0),
    )
    for differences, variances, squares, reach in families:
        sigmas = -ndtri(FALSE_ALARM / (2 * len(families) * features * len(differences)))
        allowed = sigmas * np.sqrt(variances * noise + squares * added_variance)
        allowed += reach * (sigmas**2 * noise / 3 + tolerance * len(gaps) + 1e-9)
        if (np.abs(differences) > allowed).any():
            return True
    return False
