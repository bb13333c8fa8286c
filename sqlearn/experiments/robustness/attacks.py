"""The instances that an adversary may choose in each family of noise, and where to begin.

An attack holds free parameters, in whitened coordinates. Whatever they are, its model has the
stated rate, so no search can leave the family.
"""

import abc
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Self

import attrs
import numpy as np

from oracles import (
    ClassFlips,
    DecoyFlips,
    Halfspace,
    LinearClassifier,
    MaliciousExamples,
    NoiseModel,
    Poison,
    RegionFlips,
    TransitionFlips,
    World,
)
from oracles.arrays import Floats, Ints
from oracles.noise.flips import redirected
from sqlearn.experiments.robustness.coded_table import FittedRule
from sqlearn.experiments.robustness.decoys import StandIn
from sqlearn.geometry.whitening import whitening

_SURVEYED = 3000
_CLIMBS = 8
_ALIKE = 0.9
_DIGITS = 4


@attrs.frozen(eq=False, slots=False)
class Survey:
    """A sample of a world, in coordinates with no units and no correlation."""

    x: Floats
    y: Ints
    classes: int

    @classmethod
    def of(cls, world: World, rng: np.random.Generator) -> "Survey":
        if isinstance(table := world.target, FittedRule):
            rows = rng.permutation(len(table.y))[:_SURVEYED]
            return cls(table.x[rows], table.y[rows], world.classes)
        return cls(*world.sample(_SURVEYED, rng=rng), world.classes)

    @functools.cached_property
    def mean(self) -> Floats:
        return np.asarray(self.x.mean(axis=0))

    @functools.cached_property
    def spread(self) -> Floats:
        return np.where(np.ptp(self.x, axis=0) > 0, self.x.std(axis=0), 1)

    @functools.cached_property
    def whitening(self) -> Floats:
        standard = (self.x - self.mean) / self.spread
        return whitening(standard.T @ standard / len(standard), 1e-8) / self.spread[:, None]

    @functools.cached_property
    def points(self) -> Floats:
        """Whitened, with a last coordinate of 1."""
        return np.column_stack([(self.x - self.mean) @ self.whitening, np.ones(len(self.x))])

    @functools.cached_property
    def centres(self) -> Floats:
        """The whitened mean of each class."""
        members = self.y == np.arange(self.classes)[:, None]
        return np.asarray(members @ self.points[:, :-1] / np.maximum(members.sum(1), 1)[:, None])

    @functools.cached_property
    def commonest(self) -> list[int]:
        """The classes, by falling share."""
        return list(map(int, np.argsort(-np.bincount(self.y, minlength=self.classes))))

    def halfspace(self, scores: Floats) -> Halfspace:
        """Where ``points @ scores`` is positive, in the world's units and in short numbers."""
        weights = _rounded(self.whitening @ scores[:-1], 1 / self.spread)
        return Halfspace(weights, round(float(weights @ self.mean - scores[-1]), _DIGITS))

    def location(self, whitened: Floats) -> Floats:
        restoring = self.points[:, :-1].T @ (self.x - self.mean) / len(self.x)
        return np.asarray(self.mean + whitened @ restoring)


def _rounded(values: Floats, scales: Floats) -> Floats:
    places = _DIGITS - np.floor(np.log10(scales)).astype(int)
    return np.array([round(float(v), int(p)) for v, p in zip(values, places, strict=True)])


def _nudged(values: Floats, step: float, rng: np.random.Generator) -> Floats:
    size = (np.linalg.norm(values) or 1) / np.sqrt(max(values.size, 1))
    return np.asarray(values + step * size * rng.standard_normal(values.shape))


class Attack(abc.ABC):
    @abc.abstractmethod
    def model(self, survey: Survey, rate: float) -> NoiseModel: ...

    @abc.abstractmethod
    def mutated(self, step: float, rng: np.random.Generator) -> Self:
        """A neighbour; a ``step`` of 1 goes about as far as the parameters are large."""


@attrs.frozen(eq=False)
class _Redirection(Attack):
    destinations: Ints

    def model(self, survey: Survey, rate: float) -> NoiseModel:
        transition = redirected(self.destinations, rate).round(15)
        if survey.classes == 2:
            return ClassFlips(transition[0, 1], transition[1, 0])
        return TransitionFlips(transition)

    def mutated(self, step: float, rng: np.random.Generator) -> Self:
        changed = self.destinations.copy()
        changed[rng.integers(len(changed))] = rng.integers(len(changed))
        return attrs.evolve(self, destinations=changed)


@attrs.frozen(eq=False)
class _Decoy(Attack):
    scores: Floats
    """A column for each class."""

    def model(self, survey: Survey, rate: float) -> NoiseModel:
        if survey.classes == 2:
            return DecoyFlips(rate, survey.halfspace(self.scores[:, 1] - self.scores[:, 0]))
        rules = [survey.halfspace(column) for column in self.scores.T]
        weights, intercepts = [r.weights for r in rules], [-r.threshold for r in rules]
        return DecoyFlips(rate, LinearClassifier(np.array(weights), np.array(intercepts)))

    def mutated(self, step: float, rng: np.random.Generator) -> Self:
        scores = _nudged(self.scores, step, rng)
        scores[-1] += step * np.abs(scores).max() * rng.standard_normal(scores.shape[1]) / 2
        return attrs.evolve(self, scores=scores)


@attrs.frozen(eq=False)
class _Region(Attack):
    scores: Floats

    def model(self, survey: Survey, rate: float) -> NoiseModel:
        return RegionFlips(rate, survey.halfspace(self.scores))

    def mutated(self, step: float, rng: np.random.Generator) -> Self:
        return attrs.evolve(self, scores=_nudged(self.scores, 2 * step, rng))


@attrs.frozen(eq=False)
class _Cluster(Attack):
    centre: Floats
    label: int
    spread: float

    def model(self, survey: Survey, rate: float) -> NoiseModel:
        spread = round(self.spread, _DIGITS)
        point = _rounded(survey.location(self.centre) - spread * survey.mean, survey.spread)
        return MaliciousExamples(rate, Poison(point, self.label, spread))

    def mutated(self, step: float, rng: np.random.Generator) -> Self:
        further, wider = np.exp(2 * step * rng.standard_normal(2))
        centre = further * _nudged(self.centre, step, rng)
        return attrs.evolve(self, centre=centre, spread=float(wider * self.spread))


def _redirections(survey: Survey, rate: float, rng: np.random.Generator) -> Iterator[Attack]:
    apart = np.linalg.norm(survey.centres[:, None] - survey.centres, axis=2)
    np.fill_diagonal(apart, np.inf)
    yield _Redirection(apart.argmin(axis=1))
    # Flips both ways between two classes partly cancel, so also send them one way only.
    for order in (survey.commonest, survey.commonest[::-1]):
        rank = np.argsort(order)
        onward = np.where(rank[:, None] < rank, apart, np.inf)
        yield _Redirection(np.where(rank == rank.max(), order[-1], onward.argmin(axis=1)))
    for label in survey.commonest:
        yield _Redirection(np.full(survey.classes, label))


def _relabellings(survey: Survey, rate: float, rng: np.random.Generator) -> Iterator[Attack]:
    stand_in, size = StandIn(survey.points, survey.y, survey.classes), survey.points.shape[1]
    constant = np.eye(size)[-1]
    by_class = [np.outer(constant, np.eye(survey.classes)[label]) for label in survey.commonest]
    drawn = rng.standard_normal((_CLIMBS, size, survey.classes))
    drawn[:2] = drawn[:2] / size + [by_class[0], by_class[-1]]
    climbs = sorted((stand_in.climbed(start, rate) for start in drawn), key=lambda pair: -pair[0])
    decoys = _distinct(survey, [scores for _, scores in climbs])
    yield from (decoys[0], _Region(constant), *decoys[1:2])
    yield from (_Decoy(by_class[0]), _Decoy(by_class[-1]))
    # A decoy that opposes the target flips nearly every label, and in a concerted direction.
    opposed = -np.vstack([survey.centres.T, np.zeros(survey.classes)])
    yield from (_Decoy(_nudged(opposed, step, rng)) for step in (0.3, 1))
    for centre in survey.centres[[survey.commonest[0], survey.commonest[-1]]]:
        yield _Region(np.append(centre, -centre @ centre))  # The far side of one class.
    yield from decoys[2:]
    while True:  # A subject need not be anything like the stand-in.
        yield _Decoy(rng.standard_normal((size, survey.classes)))


def _distinct(survey: Survey, climbed: list[Floats]) -> list[Attack]:
    """Climbs often end on the same peak."""
    kept: list[tuple[Ints, Floats]] = []
    for scores in climbed:
        labels = (survey.points @ scores).argmax(axis=1)
        if all(np.mean(labels == others) < _ALIKE for others, _ in kept):
            kept.append((labels, scores))
    return [_Decoy(scores) for _, scores in kept]


def _poisonings(survey: Survey, rate: float, rng: np.random.Generator) -> Iterator[Attack]:
    """Clusters beyond one class with another's label. Relabelling is a forgery too."""
    relabellings = _relabellings(survey, rate, rng)
    first, second, last = (survey.commonest[place] for place in (0, 1, -1))
    for reach, spread in (3, 0), (1, 0.5), (100, 0), (10, 1):
        for victim, label in (first, last), (second, first):
            away = _nudged(survey.centres[victim] - survey.centres[label], 0.3, rng)
            centre = survey.centres[victim] + (reach - 1) * away / (np.linalg.norm(away) or 1)
            yield _Cluster(centre, label, spread)
        yield from itertools.islice(relabellings, 1)
    yield from relabellings


ADVERSARIES: dict[str, Callable[[Survey, float, np.random.Generator], Iterator[Attack]]] = {
    "class-conditional": _redirections,
    "massart": _relabellings,
    "malicious": _poisonings,
}
"""For each family that leaves a choice, its first guesses, the most promising first."""
