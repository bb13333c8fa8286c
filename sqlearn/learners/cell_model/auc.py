"""The AUC that a calibrated score implies, with no labels."""

import numpy as np

from oracles.arrays import Floats


def implied_auc(risks: Floats, weights: Floats) -> float:
    """Pr(a positive outranks a negative), if rows are positive at their risks. Ties count half."""
    order = np.argsort(risks)
    ranked, masses = risks[order], weights[order]
    ties = np.flatnonzero(np.append(True, ranked[1:] > ranked[:-1]))
    positives = np.add.reduceat(masses * ranked, ties)
    negatives = np.add.reduceat(masses * (1 - ranked), ties)
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs) if pairs else 0.5
