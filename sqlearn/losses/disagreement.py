"""The share of whole examples whose label a hypothesis gets wrong."""

from collections.abc import Sequence

import numpy as np

from oracles.arrays import Floats, Ints
from oracles.concepts import Concept
from oracles.interface import Query


def disagreement_query(hypotheses: Sequence[Concept], tolerance: float | None = None) -> Query:
    def wrong(x: Floats, y: Ints) -> Floats:
        return np.array([hypothesis.predict(x) != y for hypothesis in hypotheses]).T

    return Query(wrong, tolerance=tolerance)
