"""The inputs, laid out against the tables that were counted."""

import functools
import math
from collections.abc import Sequence

import attrs
import numpy as np

from oracles.arrays import Floats, Seed
from oracles.distributions import Distribution, Gaussian, Nodes
from oracles.interface import Partition
from sqlearn.cells.score import Kind
from sqlearn.cells.thinning import SAMPLE_ROWS, thinned
from sqlearn.learners.likelihood.counts import Counts
from sqlearn.learners.likelihood.design import Design, build_design
from sqlearn.learners.likelihood.gaussian import GaussianAverages
from sqlearn.learners.likelihood.population import Averages, Population, locate
from sqlearn.learners.likelihood.sampling import as_matched, with_matched_table

NODES = 2**16
"""Points that stand for a formula with no closed form."""
SOFTEST_LIMIT, SHARPEST_LIMIT, EXACT_LIMIT = 5.0, 30.0, 300.0
_SHARPNESS_PER_DETAIL = 0.45
_REPEATS = 20
_COLLINEAR = 0.05  # Of a principal component's variance; two features reach it at correlation 0.95.


@attrs.frozen(slots=False, eq=False)
class Study:
    counts: Counts
    design: Design
    nodes: Nodes
    """The population itself."""
    population: Population
    """The same rows, weighted as the study drew them."""
    sample: Population
    """A thinned copy."""
    averages: Averages
    column_covariance: Floats
    reference_rows: float
    """What the averages are worth as a sample; infinite if they are exact."""
    sampled: bool
    """Whether the rows are a random sample, not the whole population or evenly spread points."""

    @property
    def closed_form(self) -> bool:
        return self.averages is not self.population

    @functools.cached_property
    def _detail(self) -> float:
        """How finely the rows resolve a rule: the root of the rows for each weight.

        Distinct rows are counted, so that integer weights and repeated rows agree, unless they
        repeat so often that the features must be discrete.
        """
        if math.isinf(self.reference_rows):
            return math.inf
        design = self.population.design
        fingerprints = np.sort(design @ np.sin(np.arange(1, design.shape[1] + 1)))
        distinct = 1 + np.count_nonzero(np.diff(fingerprints) > 1e-12)
        return math.sqrt(max(distinct, self.reference_rows / _REPEATS) / design.shape[1])

    @property
    def sharpest(self) -> float:
        """The limit on the log odds' SD. Beyond it, too few rows lie near the boundary."""
        if math.isinf(self._detail):
            return EXACT_LIMIT
        return min(max(_SHARPNESS_PER_DETAIL * self._detail, SOFTEST_LIMIT), SHARPEST_LIMIT)

    @property
    def collinear(self) -> bool:
        """Whether some of the numeric features nearly determine another."""
        parts = zip(self.design.features, self.design.slices, strict=True)
        slopes = [part.start for feature, part in parts if feature.width and feature.is_slope]
        variances = np.linalg.eigvalsh(self.column_covariance[np.ix_(slopes, slopes)])
        return bool((variances < _COLLINEAR).any())

    @property
    def least_noise(self) -> float:
        """One over the reference's rows, if a row of the least weight is one row."""
        return float(self.nodes.weights.min()) * self.sampled

    def resolution(self, partition: Partition) -> list[int]:
        """How many smooth functions of each axis of this table to fit."""
        smooth = max(1 + 0.8 * math.sqrt(self._detail), 2)
        return [
            round(min(smooth, cells)) if self.design.features[c].is_slope else cells
            for c, cells in zip(partition.focus, partition.shape, strict=True)
        ]


def build_study(
    inputs: Distribution,
    counts: Counts,
    kinds: Sequence[Kind],
    steps: dict[int, Floats],
    matched: tuple[int, ...],
    rng: Seed,
) -> Study:
    """``steps`` holds the edges of each feature that has a weight for each level or band."""
    gaussian = None if steps else _plain_gaussian(inputs, counts)
    nodes = inputs.nodes(SAMPLE_ROWS if gaussian else NODES, rng=rng)
    chosen, weights = thinned(nodes.weights, SAMPLE_ROWS)
    few = Nodes(nodes.points[chosen], weights)
    observed = {c for partition in counts.partitions for c in partition.focus}
    design = build_design(nodes, few, kinds, steps, observed, matched)
    for c in sorted(set(matched) - observed):
        counts = with_matched_table(counts, Partition((c,), [steps[c]]), design.features[c].centres)

    cells = locate(nodes.points, counts.partitions)
    population = Population(design.matrix(nodes.points), nodes.weights, cells, len(counts.totals))
    if matched:
        population = as_matched(population, counts, matched)
        chosen, weights = thinned(population.weights, SAMPLE_ROWS)
    return Study(
        counts=counts,
        design=design,
        nodes=nodes,
        population=population,
        sample=population.rows(chosen, weights),
        averages=GaussianAverages(gaussian, design, counts.partitions) if gaussian else population,
        column_covariance=design.covariance(few),
        reference_rows=math.inf if gaussian else _worth(inputs, nodes, population),
        sampled=math.isfinite(inputs.effective_size),
    )


def _plain_gaussian(inputs: Distribution, counts: Counts) -> Gaussian | None:
    one_way = all(len(partition.focus) == 1 for partition in counts.partitions)
    one_way &= not counts.several_sources
    if one_way and isinstance(inputs, Gaussian) and np.diag(inputs.covariance).all():
        return inputs
    return None


def _worth(inputs: Distribution, nodes: Nodes, population: Population) -> float:
    """Sobol points count as no more than random ones. Matching makes the weights less even."""
    rows = inputs.effective_size if inputs.support else len(nodes.points)
    return float(rows / (population.weights @ (population.weights / nodes.weights)))
