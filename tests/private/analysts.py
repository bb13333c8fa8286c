"""Analysts who choose each query after the last answer. Each yields it, with its true mean."""

import numpy as np

from oracles import BooleanCube, Gaussian, Halfspace, Query, World


def accuracy(rule, tolerance):
    return Query(lambda x, y: rule.predict(x) == y, tolerance=tolerance)


class Tuner:
    """Changes a classifier at random, and keeps what raises its accuracy on noisy labels."""

    def __init__(self, rows, rng, dimension=10, rate=0.2):
        inputs = Gaussian.correlated(dimension, 0.0)
        self.world, self.rate = World(inputs, Halfspace(rng.standard_normal(dimension))), rate
        self.x, clean = self.world.sample(rows, rng=rng)
        self.y, self.inputs, self.rng = clean ^ (rng.random(rows) < rate), inputs, rng

    def errors(self, oracle, tolerance):
        weights, best = self.rng.standard_normal(self.inputs.dimension), 0
        while True:
            rule = Halfspace(weights + 0.3 * self.rng.standard_normal(len(weights)))
            [answer] = oracle.ask([accuracy(rule, tolerance)])
            truth = 1 - self.rate - (1 - 2 * self.rate) * self.world.error(rule)
            yield abs(answer.value - truth) / answer.tolerance
            if answer.value > best:
                weights, best = rule.weights, answer.value


class Overfitter:
    """On labels that are coin tosses: finds which way each feature leans, and lets them vote."""

    def __init__(self, rows, rng, dimension=300):
        self.inputs = BooleanCube(dimension)
        self.x, self.y = self.inputs.sample(rows, rng=rng), rng.integers(2, size=rows)

    def errors(self, oracle, tolerance):
        votes = np.zeros(self.inputs.dimension)
        for feature in range(len(votes)):
            query = Query(lambda x, y: x[:, 0] == y, (feature,), tolerance)
            [answer] = oracle.ask([query], strict=False)
            votes[feature] = answer.value - 0.5
            yield abs(answer.value - 0.5) / answer.tolerance
            if feature % 50 == 49:
                query = accuracy(Halfspace(votes, votes.sum() / 2), tolerance)
                [answer] = oracle.ask([query], strict=False)
                yield abs(answer.value - 0.5) / answer.tolerance
