"""An input distribution with the concept that labels it."""

import attrs
import numpy as np

from oracles.arrays import Floats, Ints, Seed, one_hot
from oracles.concepts import UNLABELLED, Concept, Halfspace, LinearClassifier
from oracles.distributions import Distribution
from oracles.interface import Answer, Term
from oracles.interface.concept import classes_of, predicted


def random_halfspace(inputs: Distribution, *, rng: Seed = None) -> Halfspace:
    """A uniform direction in standardised coordinates, with about 25% to 75% labelled 1."""
    rng = np.random.default_rng(rng)
    points = inputs.sample(256, rng=rng)
    spread = np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1)
    weights = rng.standard_normal(inputs.dimension) / spread
    scores = np.sort(points @ weights)
    # Midway between two distinct scores, so that no common atom lies on the boundary.
    gaps = np.flatnonzero(np.diff(scores) > 1e-9)
    if not len(gaps):
        return Halfspace(weights, scores[0] - 1)
    gap = gaps[np.abs(gaps - rng.integers(64, 192)).argmin()]
    return Halfspace(weights, scores[gap : gap + 2].mean())


@attrs.frozen
class World:
    """The truth behind a simulated oracle. Experiments may look at it; learners never do."""

    inputs: Distribution
    target: Concept = UNLABELLED

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.inputs, Distribution):
            raise ValueError(
                f"inputs={self.inputs!r} must be a distribution; wrap a table in Empirical."
            )
        if not isinstance(self.target, Concept):
            raise ValueError(f"target={self.target!r} must have a predict method.")
        target, dimension = self.target, self.inputs.dimension
        if isinstance(target, Halfspace | LinearClassifier) and target.dimension != dimension:
            raise ValueError(
                f"The target has {target.dimension} weights, but the inputs have "
                f"{dimension} coordinates; give one weight for each."
            )

    @property
    def classes(self) -> int:
        return classes_of(self.target)

    def labels(self, x: Floats) -> Ints:
        return predicted(self.target, x)

    def sample(self, size: int, *, rng: Seed = None) -> tuple[Floats, Ints]:
        x = self.inputs.sample(size, rng=rng)
        return x, self.labels(x)

    def error(self, hypothesis: Concept, *, tolerance: float | None = None) -> float:
        """The probability that the hypothesis disagrees with the target."""
        population = self.inputs.population
        return float(population.disagreement(self.target, hypothesis, tolerance=tolerance).value)

    def expect(self, term: Term, *, tolerance: float | None, delta: float) -> Answer:
        """The mean of a function of the focus and the true label."""
        world, columns = self.reduced(term.focus)
        return world.inputs.expect(
            lambda x: term(x[:, columns], world.labels(x)),
            bounds=term.bounds,
            tolerance=tolerance,
            delta=delta,
        )

    def reduced(self, focus: tuple[int, ...]) -> tuple["World", list[int]]:
        """Only the focus and the margin matter, and few dimensions integrate far better."""
        if isinstance(self.target, Halfspace) and len(focus) + 1 < self.inputs.dimension:
            axes = one_hot(np.array(focus), self.inputs.dimension)
            kept = np.vstack([axes, self.target.weights])
            if (image := self.inputs.image(kept)) is not None:
                margin = Halfspace(np.eye(len(kept))[-1], self.target.threshold)
                return World(image, margin), list(range(len(focus)))
        return self, list(focus)
