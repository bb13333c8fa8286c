"""Do labelled rows and a reference spread alike over one feature's cells?"""

import numpy as np
from scipy.special import ndtri

from oracles.arrays import Floats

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
) -> bool:
    """Compare ``shares`` of the rows with the reference's ``masses``, for one of ``features``.

    A shift or a change of spread hides among many cells, so each gets a test of its own, on the
    cells' normal scores. Single cells and tails catch the rest. Each test is a normal approximation
    with Bernstein's range term. ``tolerance`` is what each share may be off by, besides chance.
    """
    noise = 1 / rows + 1 / reference_rows
    pooled = (shares / reference_rows + masses / rows) / noise if noise else masses
    pooled, gaps = np.clip(pooled, 0, 1), shares - masses
    scores = ndtri(np.clip(np.cumsum(pooled) - pooled / 2, 1e-3, 1 - 1e-3))
    smooth = np.array([scores, scores**2])
    smooth -= (smooth @ pooled)[:, None]
    events = np.clip(np.r_[pooled, np.cumsum(pooled)], 0, 1)
    families = (
        (smooth @ gaps, smooth**2 @ pooled, np.abs(smooth).max(axis=1)),
        (np.r_[gaps, np.cumsum(gaps)], events * (1 - events), 1.0),
    )
    for differences, variances, reach in families:
        sigmas = -ndtri(FALSE_ALARM / (2 * len(families) * features * len(differences)))
        allowed = sigmas * np.sqrt(variances * noise) + reach * sigmas**2 * noise / 3
        if (np.abs(differences) > allowed + reach * (tolerance * len(gaps) + 1e-9)).any():
            return True
    return False
