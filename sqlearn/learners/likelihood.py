"""A linear rule and its flip rate, by maximum likelihood on one round of cell counts."""

import math
from collections.abc import Iterable
from typing import ClassVar

import attrs
import numpy as np
from scipy.special import logit

from oracles.arrays import Floats, Seed, flip_rate, probability, whole_number
from oracles.distributions import Distribution, Nodes
from oracles.interface import CellAnswer, Clean, Oracle, Partition, UniformUpTo
from sqlearn.learners.cell_model import checks, sampling, summary
from sqlearn.learners.cell_model.auc import implied_auc
from sqlearn.learners.cell_model.counts import Counts, as_counts, cell_queries
from sqlearn.learners.cell_model.design import Design, build_design
from sqlearn.learners.cell_model.fitting import Estimation, Problem
from sqlearn.learners.cell_model.layout import cell_edges
from sqlearn.learners.cell_model.model import CellModel, Space
from sqlearn.learners.cell_model.population import Population, locate, sigmoid, thinned
from sqlearn.learners.cell_model.result import LikelihoodFit
from sqlearn.learners.cell_model.score import Kind

DEFAULT_EPSILON = 0.02
HIGHEST_RATE = 0.49
SAMPLE_ROWS = 4096
SHARPEST = 30


def _coordinates(values: Iterable[int]) -> tuple[int, ...]:
    return tuple(sorted({whole_number(value, "a coordinate", least=0) for value in values}))


def _epsilon(value: float | None) -> float | None:
    return None if value is None else probability(value, "epsilon")


def _noise_rate(value: float | None) -> float | None:
    return None if value is None else flip_rate(value, "noise_rate")


def _prevalence(value: float | None) -> float | None:
    return None if value is None else probability(value, "prevalence")


@attrs.frozen(kw_only=True)
class LikelihoodLearner:
    """Fit P(label 1 | x) = rate + (1 - 2 rate) sigmoid(score(x)) to the label rates of cells."""

    visibility: ClassVar[int | None] = 1

    epsilon: float | None = attrs.field(default=None, converter=_epsilon)
    noise_rate: float | None = attrs.field(default=None, converter=_noise_rate)
    categorical: tuple[int, ...] = attrs.field(default=(), converter=_coordinates)
    banded: tuple[int, ...] = attrs.field(default=(), converter=_coordinates)
    prevalence: float | None = attrs.field(default=None, converter=_prevalence)
    matched: tuple[int, ...] = attrs.field(default=(), converter=_coordinates)
    rng: Seed = None

    def __attrs_post_init__(self) -> None:
        if both := set(self.categorical) & set(self.banded):
            raise ValueError(f"Feature {min(both)} is both categorical and banded; choose one.")
        if self.matched and self.prevalence is None:
            raise ValueError("matched describes a case-control study, so give prevalence too.")

    def learn(self, oracle: Oracle) -> LikelihoodFit:
        inputs, kinds = oracle.inputs, self._kinds(oracle.inputs.dimension)
        queries = cell_queries(oracle, kinds, self.epsilon or DEFAULT_EPSILON)
        answers = oracle.ask(queries, strict=False)
        counts = as_counts(queries, answers)
        checks.check_both_labels(counts)

        nodes = inputs.nodes(2**16, rng=self.rng)
        chosen, weights = thinned(nodes.weights, SAMPLE_ROWS)
        sample_nodes = Nodes(nodes.points[chosen], weights)
        steps = self._steps(oracle, kinds)
        observed = {c for partition in counts.partitions for c in partition.focus}
        design = build_design(nodes, sample_nodes, kinds, steps, observed, self.matched)
        published = len(counts.partitions)
        for c in self.matched:
            if c not in observed:
                partition = Partition((c,), [steps[c]])
                counts = sampling.with_matched_table(counts, partition, design.features[c].centres)
        whole = Population(
            design.matrix(nodes.points),
            nodes.weights,
            locate(nodes.points, counts.partitions),
            len(counts.totals),
        )
        population, sample = whole, whole.rows(chosen, weights)
        if self.matched:
            population = sampling.as_matched(whole, counts, self.matched)
            sample = population.rows(*thinned(population.weights, SAMPLE_ROWS))
        rows = inputs.effective_size if inputs.support else len(nodes.points)
        rate = self.prevalence or counts.pooled_rate
        if self.prevalence is None:
            checks.check_cohort(counts, population.masses, sample, rows)
        checks.check_features(counts, population.masses, rows, rate)

        offsets = sampling.source_offsets(counts)
        odds = np.exp(offsets + logit(counts.pooled_rate) - logit(rate))[counts.table_of_cell]
        lowest, highest, skew = self._flips(oracle, answers[0])
        space = Space(design.covariance(sample_nodes), SHARPEST, lowest, highest)
        model = CellModel(population, space, odds, skew)
        estimation = Problem(counts, model, population, sample, rows, rate).estimate()
        score, noise = summary.score_and_noise(design, estimation)
        log_odds = score.log_odds(nodes.points)
        if self.prevalence is not None:
            risk = (self.prevalence - noise.value - skew) / (1 - 2 * noise.value)
            shift = summary.calibration_shift(log_odds, nodes.weights, risk)
            score, log_odds = summary.shifted(score, shift), log_odds + shift
        risks = sigmoid(log_odds)
        solution = estimation.solution
        return LikelihoodFit(
            hypothesis=score.simplest(),
            noise_rate=noise.value,
            status="converged" if solution.converged else "iteration limit",
            note="A likelihood fit has intervals, but no error guarantee.",
            score=score,
            noise=noise,
            tables=summary.table_fits(
                counts, population.masses, solution.prediction.rates, offsets
            )[:published],
            goodness=estimation.goodness,
            auc=implied_auc(risks, nodes.weights),
            prevalence=float(risks @ nodes.weights),
        )

    def _kinds(self, dimension: int) -> list[Kind]:
        if (last := max((*self.categorical, *self.banded, *self.matched), default=0)) >= dimension:
            raise ValueError(f"There is no feature {last}: coordinates are 0 to {dimension - 1}.")
        return [
            "categorical" if c in self.categorical else "banded" if c in self.banded else "linear"
            for c in range(dimension)
        ]

    def _steps(self, oracle: Oracle, kinds: list[Kind]) -> dict[int, Floats]:
        """The edges of each feature that has a weight for each level or band."""
        steps = {}
        for c in {*self.categorical, *self.banded, *self.matched}:
            published = None if kinds[c] == "categorical" else oracle.edges(c)
            steps[c] = cell_edges(oracle.inputs, c, kinds[c]) if published is None else published
        return steps

    def _flips(self, oracle: Oracle, answer: CellAnswer) -> tuple[float, float, float]:
        """The lowest and highest flip rate, and how far that of negatives is above the mean."""
        if answer.correction is not None and answer.undone_rate:
            rate = answer.undone_rate
            return rate, rate, float(answer.correction[0, 1]) - rate
        if self.noise_rate is not None:
            return self.noise_rate, self.noise_rate, 0.0
        if self.prevalence is not None or isinstance(oracle.noise, Clean):
            return 0.0, 0.0, 0.0
        return (
            0.0,
            oracle.noise.bound if isinstance(oracle.noise, UniformUpTo) else HIGHEST_RATE,
            0.0,
        )
