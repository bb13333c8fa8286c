"""Small populations with a known logistic truth."""

import numpy as np
import pandas as pd
from scipy.special import expit

NAMES = ["a", "b", "c"]
WEIGHTS = np.array([1.5, -1.0, 0.5])
INTERCEPT = -0.3
COVARIANCE = 0.5 ** np.abs(np.subtract.outer(range(3), range(3)))


def inputs(rows, seed):
    return np.random.default_rng(seed).multivariate_normal(np.zeros(3), COVARIANCE, rows)


def risks(x):
    return expit(x @ WEIGHTS + INTERCEPT)


def draw_labels(chances, seed):
    return (np.random.default_rng([seed, 1]).random(len(chances)) < chances).astype(int)


def hide(x, seed, visible=1):
    """Keep ``visible`` values of each row."""
    ranks = np.random.default_rng([seed, 2]).random(x.shape).argsort(axis=1).argsort(axis=1)
    if isinstance(x, pd.DataFrame):
        return x.where(ranks < visible)
    return np.where(ranks < visible, x, np.nan)


def fragments(rows=12_000, seed=0, visible=1):
    x = inputs(rows, seed)
    return hide(x, seed, visible), draw_labels(risks(x), seed)


def frame(x, names=NAMES):
    return pd.DataFrame(x, columns=names)


def people(rows, seed):
    """Age with a U-shaped risk, a category that depends on age, and a measurement."""
    rng = np.random.default_rng(seed)
    age = rng.uniform(30, 80, rows)
    habit = np.digitize((age - 55) / 25 + rng.normal(size=rows), [0.2, 1.0])
    return pd.DataFrame(
        {
            "age": age,
            "smoking": np.array(["never", "former", "current"], dtype=object)[habit],
            "bmi": 26 + 0.05 * (age - 55) + 4 * rng.normal(size=rows),
        }
    )


SMOKING = {"never": 0.0, "former": 0.4, "current": 1.0}


def people_risks(table, intercept=-1.0, age_slope=0.04):
    smoking = table["smoking"].map(SMOKING).to_numpy(dtype=float)
    linear = age_slope * (table["age"] - 55) + 0.1 * (table["bmi"] - 26)
    return expit(intercept + smoking + linear.to_numpy())


def count_lines(table, y, edges):
    """The lines of a counts file: bands for the features in ``edges``, levels for the others."""
    lines = []
    for name, column in table.items():
        if name in edges:
            ends = [None, *edges[name], None]
            cell = np.where(column.isna(), -1, np.digitize(column, edges[name]))
            cells = [
                ({"low": ends[k], "high": ends[k + 1]}, cell == k) for k in range(len(ends) - 1)
            ]
        else:
            cells = [({"level": level}, column == level) for level in column.dropna().unique()]
        for where, rows in cells:
            negatives, positives = np.bincount(y[np.asarray(rows)], minlength=2).tolist()
            blank = {"low": None, "high": None, "level": None}
            lines.append(
                {"feature": name, **blank, **where, "negatives": negatives, "positives": positives}
            )
    return lines


def assert_recovers(term, truth):
    """Within the interval stretched to 5 standard errors, a false alarm of 6e-7."""
    value, stretch = term.weight.value, 5 / 1.96
    low, high = (value + stretch * (end - value) for end in (term.weight.low, term.weight.high))
    assert low < truth < high, (term, truth)
    assert not low < 0 < high, "the interval is too wide for this check to mean anything"
