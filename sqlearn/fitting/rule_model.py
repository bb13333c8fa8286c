"""Probabilities from a rule that is not a risk score, such as a box or a decision list."""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Bools, Floats, slices
from oracles.concepts import Concept
from oracles.distributions import Nodes
from sqlearn.data.features import Feature
from sqlearn.data.labels import Labels
from sqlearn.fitting.model import logit

DONORS = 2048
NEIGHBOURS = 64
BLOCK_ROWS = 512


@attrs.frozen(eq=False)
class RuleModel:
    """Hidden values are filled from the donors nearest in the values shown, and votes averaged.

    Donors are reference rows. So this model, unlike `Model`, has no file format.
    """

    labels: Labels
    features: tuple[Feature, ...]
    rule: Concept
    noise_rate: float
    donors: Floats

    def probabilities(self, x: ArrayLike) -> Floats:
        return self.noise_rate + (1 - 2 * self.noise_rate) * self._risks(x)

    def log_odds(self, x: ArrayLike) -> Floats:
        return logit(self._risks(x))

    def _risks(self, x: ArrayLike) -> Floats:
        rows = np.asarray(x, dtype=np.float64)
        hidden = np.isnan(rows)
        complete, risks = ~hidden.any(axis=1), np.empty(len(rows))
        risks[complete] = self.rule.predict(rows[complete]) if complete.any() else []
        risks[hidden.all(axis=1)] = self.rule.predict(self.donors).mean()
        partial = np.flatnonzero(~complete & ~hidden.all(axis=1))
        for block in (partial[part] for part in slices(len(partial), BLOCK_ROWS)):
            risks[block] = self._votes(rows[block], hidden[block])
        return risks

    def _votes(self, rows: Floats, hidden: Bools) -> Floats:
        centre, spread = self.donors.mean(axis=0), self.donors.std(axis=0)
        spread[spread == 0] = 1
        donors, shown = (self.donors - centre) / spread, np.nan_to_num((rows - centre) / spread)
        distances = ~hidden @ np.square(donors).T - 2 * shown @ donors.T
        nearest = np.argpartition(distances, NEIGHBOURS)[:, :NEIGHBOURS]
        filled = np.where(hidden[:, None], self.donors[nearest], rows[:, None])
        votes = self.rule.predict(filled.reshape(-1, rows.shape[1]))
        return np.asarray(np.reshape(votes, nearest.shape).mean(axis=1))


def choose_donors(nodes: Nodes, seed: int) -> Floats:
    return np.random.default_rng(seed).choice(nodes.points, DONORS, p=nodes.weights)
