"""A linear rule from at most three answers, for an oracle whose every answer costs privacy.

Each round asks for the mean gradient of the likelihood at the rule so far, with each row's part
shortened to length 1. What any other rule would have answered can be worked out on the public
inputs, so the next rule is the one that best explains all the answers, weighted by their
covariance (the generalised method of moments). That undoes the bias of shortening, and takes its
curvature from the inputs for nothing. A gradient at a good rule varies little from row to row, so
later rounds remove sampling error; where the added noise is the greater, one round gets it all.
"""

import math
from collections.abc import Sequence

import attrs
import numpy as np
import scipy  # It loads `linalg` on first use, which most commands are spared.
from scipy.special import chdtrc

from oracles.arrays import Floats, Ints, Seed
from oracles.concepts import LinearClassifier
from oracles.distributions import Distribution, Nodes
from oracles.interface import Answer, Oracle, Outer, Query, UnanswerableQuery
from sqlearn.geometry.whitening import whitening
from sqlearn.losses.many_class import flip_likelihood

MOST_WEIGHTS, MOST_CLASSES = 400, 10
NOTE = (
    "Every answer cost privacy, so the rule was fitted to a few noisy gradients. It has no "
    "intervals and no guarantee on its error."
)
_NODES = 2**15
_SCHEDULES = ((1.5, (1,)), (0.5, (0.4, 1)), (0, (0.06, 0.2, 1)))
"""From each ratio of added noise to sampling error up: the share of what is left for each round."""
_SHARPEST = 100.0  # The prior's deviation, in log odds for one deviation of the inputs.
_USUAL_RATE, _HIGHEST_RATE = 0.15, 0.45
_STRAY_LABELS = 0.01  # Assumed in the covariance, so that a sharp rule is not trusted blindly.
_POOR_FIT = 1e-3
_SHARPER, _FULL_LENGTH = 2.0, 0.5
"""Gradients are asked at a rule this much sharper, and have full length down to this part of an
undecided row's. Rows near the boundary then tell all that they can, and far ones add no noise."""


@attrs.frozen(eq=False)
class FlipRates:
    """The transition matrix is ``known`` plus each fitted rate times its ``patterns``."""

    known: Floats
    patterns: Floats
    highest: Floats

    @classmethod
    def of(cls, noise: str, classes: int) -> "FlipRates":
        """One rate for "uniform", or else one for each class. A flip goes to any other."""
        same = np.eye(classes)
        moves = (1 - same) / (classes - 1) - same
        patterns = moves[None] if noise == "uniform" else same[:, :, None] * moves
        return cls(same, patterns, np.full(len(patterns), _HIGHEST_RATE))

    def transition(self, rates: Floats) -> Floats:
        return np.asarray(self.known + np.tensordot(rates, self.patterns, 1))


@attrs.frozen(eq=False)
class FrugalFit:
    scores: LinearClassifier
    transition: Floats
    converged: bool


@attrs.frozen(eq=False)
class _Model:
    """Parameters are the weights, of contrasts of classes on whitened inputs, then the rates."""

    centre: Floats
    whitening: Floats
    contrasts: Floats
    flips: FlipRates

    @classmethod
    def on(cls, inputs: Distribution, classes: int, flips: FlipRates) -> "_Model":
        spread = np.sqrt(np.maximum(inputs.covariance.diagonal(), 0))
        spread = np.where(spread > 1e-12 * np.abs(inputs.mean), spread, np.inf)
        return cls(
            inputs.mean,
            whitening(inputs.covariance, 1e-9, spread),
            scipy.linalg.helmert(classes),
            flips,
        )

    @property
    def size(self) -> int:
        """Of the weights, and of one answer."""
        return len(self.contrasts) * (len(self.whitening.T) + 1)

    def whitened(self, x: Floats) -> Floats:
        return np.column_stack([(x - self.centre) @ self.whitening, np.ones(len(x))])

    def _class_weights(self, parameters: Floats) -> Floats:
        return self.contrasts.T @ parameters[: self.size].reshape(len(self.contrasts), -1)

    def chances(self, parameters: Floats, z: Floats) -> Floats:
        """Of each true class, as ``[class, row]``."""
        scores = self._class_weights(parameters) @ z.T
        odds = np.exp(np.maximum(scores - scores.max(axis=0), -200))
        return np.asarray(odds / odds.sum(axis=0))

    def transition(self, parameters: Floats) -> Floats:
        return self.flips.transition(parameters[self.size :])

    def slopes(self, parameters: Floats, z: Floats, y: Ints) -> Floats:
        """As ``[contrast, row]``: of length 1 where the rule is undecided, and never longer."""
        loss = flip_likelihood(self.chances(parameters, z), y, self.transition(parameters))
        slopes, classes = self.contrasts @ loss.slopes, self.contrasts.shape[1]
        undecided = np.abs(np.linalg.eigvals(self.transition(parameters))).min()
        undecided *= _FULL_LENGTH * math.sqrt(1 - 1 / classes)
        return np.asarray(slopes / np.maximum(np.linalg.norm(slopes, axis=0), undecided))

    def gradient(self, parameters: Floats) -> Query:
        def rows(x: Floats, y: Ints) -> Outer:
            z = self.whitened(x)
            return Outer(self.slopes(parameters, z, y).T, _directions(z))

        return Query(rows, norm=1)

    def classifier(self, parameters: Floats) -> LinearClassifier:
        weights = self._class_weights(parameters)
        slopes = weights[:, :-1] @ self.whitening.T
        return LinearClassifier(slopes, weights[:, -1] - slopes @ self.centre)


def _directions(z: Floats) -> Floats:
    return np.asarray(z / np.linalg.norm(z, axis=1, keepdims=True))


class _Moments:
    """The answers so far, and what a rule would have made of them on the public inputs."""

    def __init__(self, model: _Model, nodes: Nodes, reference_rows: float) -> None:
        self._model, self._weights, self._reference_rows = model, nodes.weights, reference_rows
        self._z = model.whitened(nodes.points)
        self._directions = _directions(self._z)
        self._slopes = np.zeros((model.contrasts.shape[1], 0, len(self._z)))
        """As ``[label, round and contrast, node]``."""
        self._answers: list[Answer] = []
        self._same_rows = True

    def add(self, parameters: Floats, answer: Answer, *, same_rows: bool) -> None:
        labels = (np.full(len(self._z), label) for label in range(len(self._slopes)))
        slopes = np.array([self._model.slopes(parameters, self._z, y) for y in labels])
        self._slopes = np.concatenate([self._slopes, slopes], axis=1)
        self._answers.append(answer)
        self._same_rows &= same_rows

    def explained(self, parameters: Floats) -> tuple[Floats, bool]:
        """A reference of other people than the rows makes the rounds disagree. It is then trusted
        less, which leaves the last round to decide, as that one hardly depends on it."""
        spare = (len(self._answers) - 1) * self._model.size
        for distrust in (1, 1, 30, 1000):
            covariance = self._covariance(parameters, distrust / self._reference_rows)
            start, (parameters, misfit, converged) = parameters, self._solve(parameters, covariance)
            moved = np.linalg.norm(parameters - start) > np.linalg.norm(start) / 2
            if not moved and (not spare or chdtrc(spare, misfit) > _POOR_FIT):
                break
        return parameters, converged

    def _mean(self, labels: Floats) -> Floats:
        """Of the answers, for these chances of each label at each node."""
        slopes = np.einsum("yjn,yn->jn", self._slopes, labels * self._weights)
        return np.ravel(slopes @ self._directions)

    def _labels(self, parameters: Floats) -> Floats:
        return self._model.transition(parameters).T @ self._model.chances(parameters, self._z)

    def _jacobian(self, parameters: Floats) -> Floats:
        model = self._model
        chances, transition = model.chances(parameters, self._z), model.transition(parameters)
        blocks = []
        for contrast in model.contrasts:
            change = transition.T @ (chances * (contrast[:, None] - contrast @ chances))
            slopes = np.einsum("yjn,yn->jn", self._slopes, change * self._weights)
            blocks.append(np.vstack([(self._directions.T * row) @ self._z for row in slopes]))
        by_rate = [self._mean(pattern.T @ chances) for pattern in model.flips.patterns]
        return np.column_stack([*blocks, *by_rate])

    def _covariance(self, parameters: Floats, reference_variance: float) -> Floats:
        some = slice(_NODES // 4)
        weights, slopes = self._weights[some] / self._weights[some].sum(), self._slopes[..., some]
        labels = self._labels(parameters)[:, some]
        labels += _STRAY_LABELS * (1 / len(labels) - labels)

        def products(factor: Floats, masses: Floats) -> Floats:
            values = np.asarray(Outer(factor.T, self._directions[some])).reshape(len(masses), -1)
            return np.asarray((values.T * masses) @ values)

        given_x = np.einsum("yjn,yn->jn", slopes, labels)
        mean = np.ravel((given_x * weights) @ self._directions[some])
        drawn = sum(map(products, slopes, labels * weights)) - np.outer(mean, mean)
        rounds = np.repeat(np.arange(len(self._answers)), self._model.size)
        within = rounds[:, None] == rounds
        rows, added, rest = np.transpose(list(map(_declared, self._answers)))[:, rounds]
        return np.asarray(
            drawn * (within | self._same_rows) / np.sqrt(np.outer(rows, rows))
            + (products(given_x, weights) - np.outer(mean, mean)) * reference_variance
            + np.outer(mean, mean) * within * rest  # The number of rows is noisy too.
            + np.diag(added + 1e-12)
        )

    def _solve(self, start: Floats, covariance: Floats) -> tuple[Floats, float, bool]:
        from scipy.optimize import least_squares  # Slow to import, and most fits are not private.

        seen = np.concatenate([np.ravel(answer.value) for answer in self._answers])
        root, size = np.linalg.cholesky(covariance), self._model.size
        is_rate = np.arange(len(start)) >= size
        # A step toward a heavy-tailed prior: the sharper the rule has become, the weaker the ridge.
        ridge = 2 / (8 + start[:size] @ start[:size]) + _SHARPEST**-2
        prior = np.where(is_rate, 1 / _USUAL_RATE, math.sqrt(ridge))

        def residuals(parameters: Floats) -> Floats:
            gaps = self._mean(self._labels(parameters)) - seen
            return np.append(
                scipy.linalg.solve_triangular(root, gaps, lower=True), prior * parameters
            )

        def jacobian(parameters: Floats) -> Floats:
            scaled = scipy.linalg.solve_triangular(root, self._jacobian(parameters), lower=True)
            return np.vstack([scaled, np.diag(prior)])

        highest = np.append(
            np.full(size, np.inf), np.minimum(self._model.flips.highest, _HIGHEST_RATE)
        )
        ends = np.where(is_rate, 0, -np.inf), highest
        options = {"method": "dogbox", "x_scale": "jac", "ftol": 1e-3, "max_nfev": 60}
        found = least_squares(residuals, start, jacobian, ends, **options)
        return found.x, float(np.square(found.fun[: len(seen)]).sum()), bool(found.success)


def _declared(answer: Answer) -> Sequence[float]:
    added = answer.added_variance or 0.0
    return answer.effective_size, added, float(answer.variance.max()) - added


def _public_points(inputs: Distribution, rng: np.random.Generator) -> tuple[Nodes, float]:
    """In an order whose start is a fair sample, and the independent rows that they are worth."""
    if (support := inputs.support) is None:
        return inputs.nodes(_NODES, rng=rng), 4 * _NODES
    if len(support.weights) > 4 * _NODES:
        drawn = Nodes.equal(inputs.sample(4 * _NODES, rng=rng))
        return drawn, 1 / (1 / inputs.effective_size + 1 / (4 * _NODES))
    order = rng.permutation(len(support.weights))
    return Nodes(support.points[order], support.weights[order]), min(inputs.effective_size, 1e6)


def fit_frugally(oracle: Oracle, flips: FlipRates, rng: Seed = None) -> FrugalFit:
    """Spends all the privacy that is left, on the rows that show every feature."""
    model = _Model.on(oracle.inputs, oracle.classes, flips)
    if model.size > MOST_WEIGHTS or oracle.classes > MOST_CLASSES:
        raise ValueError(
            f"A private fit may have {MOST_CLASSES} classes and {MOST_WEIGHTS} weights, and this "
            f"has {oracle.classes} and {model.size:,}. Each weight takes its share of the privacy, "
            "so merge some classes or leave some features out."
        )
    moments = _Moments(model, *_public_points(oracle.inputs, np.random.default_rng(rng)))
    ratio = oracle.privacy_noise * math.sqrt(oracle.all_examples * model.size)
    parameters, converged = np.zeros(model.size + len(flips.patterns)), False
    for share in next(shares for least, shares in _SCHEDULES if ratio >= least):
        sharper = np.append(_SHARPER * parameters[: model.size], parameters[model.size :])
        answers = oracle.ask([model.gradient(sharper)], share=share)
        if answers[0].effective_size < answers[0].samples / 20:
            raise UnanswerableQuery(
                "Hardly any rows show every feature, and this fit needs those. Declare visible= "
                "to the private oracle, and use LikelihoodLearner."
            )
        moments.add(sharper, answers[0], same_rows=answers[0].samples > answers.samples)
        parameters, converged = moments.explained(parameters)
        if not oracle.remaining:
            break
    return FrugalFit(model.classifier(parameters), model.transition(parameters), converged)
