"""A small simulated building, whose true weights the tests know."""

import numpy as np
import pandas as pd

FEATURES = ["temp", "co2", "light", "room"]
WEIGHTS = {"temp": 0.5, "co2": 0.01, "light": -0.0125}
LAB = 1.0


def chance(frame):
    centred = frame[list(WEIGHTS)] - [21, 600, 300]
    return 1 / (1 + np.exp(-(centred @ list(WEIGHTS.values()) + LAB * (frame["room"] == "lab"))))


def rooms(size, *, seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(size, 3)) + 0.6 * rng.normal(size=(size, 1))
    frame = pd.DataFrame((z * [2, 150, 80] + [21, 600, 300]).round(2), columns=list(WEIGHTS))
    frame["room"] = rng.choice(["office", "lab", "hall"], size, p=[0.5, 0.3, 0.2])
    frame["occupied"] = np.where(rng.random(size) < chance(frame), "yes", "no")
    return frame


def fragments(size, *, seed, shown=(1,)):
    """Each row shows a number of features drawn from ``shown``."""
    frame, rng = rooms(size, seed=seed), np.random.default_rng([seed, 1])
    order = rng.random((size, len(FEATURES))).argsort(axis=1)
    frame[FEATURES] = frame[FEATURES].where(order < rng.choice(shown, (size, 1)))
    return frame


def save(frame, path):
    (frame.to_parquet if path.suffix == ".parquet" else frame.to_csv)(path, index=False)
    return path
