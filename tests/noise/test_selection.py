"""Choosing among runs, when every answer is as misleading as its tolerance allows."""

import math

import numpy as np
import pytest

from oracles import Answer, Box, Halfspace, SimpleOracle
from sqlearn.learners.unknown_rate.selection import by_disagreement

RATE, GRID = 0.2, (np.arange(10_000)[:, None] + 0.5) / 10_000
TARGET = Halfspace([1], 0.5)


class Misleading(SimpleOracle):
    """The target's disagreement is off in one direction, and every other is too low."""

    finest_aim = 0.0

    def __init__(self, direction):
        super().__init__(Box([0], [1]))
        self.direction = direction

    def answer(self, query, delta):
        errors = query.function(GRID, TARGET.predict(GRID)).mean(axis=0)
        off = query.tolerance * np.where(errors, -1, self.direction)
        return Answer(RATE + (1 - 2 * RATE) * errors + off, query.tolerance)


@pytest.mark.parametrize("error", [0.011, 0.02, 0.05, 0.1])
def test_a_rival_that_errs_by_more_than_epsilon_never_wins(error):
    rules = [Halfspace([1], 0.5 + error), TARGET]
    chosen = by_disagreement(Misleading(1), rules, 0.4, 0.01, math.inf)
    assert (chosen.index, chosen.sound) == (1, True)


def test_the_bound_on_the_rate_just_reaches_the_true_one():
    chosen = by_disagreement(Misleading(-1), [TARGET], 0.4, 0.01, math.inf)
    assert chosen.highest_rate == pytest.approx(RATE)
