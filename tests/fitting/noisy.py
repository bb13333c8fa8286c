"""Whole rows whose true classes follow a linear rule, and whose labels are flipped."""

import numpy as np
import pandas as pd

FLIPS = {"case": 0.35, "control": 0.05}


def flipped_rows(size, *, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(size, 2)).round(3), columns=["a", "b"])
    rows["site"] = rng.choice(["north", "south", "east"], size, p=[0.5, 0.3, 0.2])
    case = rows.a - 0.5 * rows.b + 0.5 * (rows.site == "east") > 0.1
    rows["truth"] = np.where(case, "case", "control")
    flip = rng.random(size) < rows.truth.map(FLIPS)
    return rows.assign(label=np.where(case != flip, "case", "control"))


def three_classes(size, *, seed):
    """A fifth of the labels are drawn at random."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(size, 2)).round(3), columns=["a", "b"])
    names = np.array(["cat", "dog", "=fox"])
    rows["truth"] = names[(rows.to_numpy() @ [[1, -0.5, -0.5], [0, 0.9, -0.9]]).argmax(axis=1)]
    return rows.assign(label=np.where(rng.random(size) < 0.2, rng.choice(names, size), rows.truth))
