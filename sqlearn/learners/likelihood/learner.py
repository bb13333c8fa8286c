"""A linear rule, and any flip rate declared, by maximum likelihood on rows and on cell counts."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import attrs
import numpy as np

from oracles.arrays import Floats, Seed, probability, sorted_coordinates
from oracles.interface import ClassFlipsUpTo, Oracle
from oracles.interface.declarations import flip_rate_pair
from sqlearn.cells.flips import highest_rate
from sqlearn.cells.layout import MAX_WEIGHTS, cell_edges, standard_queries
from sqlearn.cells.score import Kind
from sqlearn.cells.splines import spline_knots
from sqlearn.learners.likelihood.cell_fit import Specification, fit_cells
from sqlearn.learners.likelihood.checks import (
    check_labels,
)
from sqlearn.learners.likelihood.disagreement import disagreements
from sqlearn.learners.likelihood.parameters import (
    FlipModel,
    FreeClassRates,
    FreeFlipRate,
    KnownFlips,
)
from sqlearn.learners.likelihood.private import has_whole_rows, private_fit
from sqlearn.learners.likelihood.result import LikelihoodFit
from sqlearn.learners.likelihood.rows.family import RowQueries
from sqlearn.learners.likelihood.rows.fit import fit_rows
from sqlearn.learners.likelihood.tables import (
    CellTables,
    ask_tables,
)

DEFAULT_EPSILON = 0.02


def _optional(check: Callable[[float, str], float], name: str) -> Any:
    def checked(value: float | None) -> float | None:
        return None if value is None else check(value, name)

    return attrs.field(default=None, converter=checked)


def _noise(value: str | None) -> str | None:
    if value not in (None, "uniform", "class-conditional"):
        raise ValueError(
            f"noise={value!r} is not a kind of noise that can be fitted. Give 'uniform' to fit "
            "one flip rate, 'class-conditional' to fit one for each class, or leave it out to "
            "take the labels as they are."
        )
    return value


def _noise_rate(value: float | tuple[float, float] | None) -> float | tuple[float, float] | None:
    if value is None:
        return None
    pair = flip_rate_pair(value, "noise_rate")
    return pair if np.ndim(value) else pair[0]


@attrs.frozen(kw_only=True)
class LikelihoodLearner:
    """Fit P(label 1 | x) = a + (1 - a - b) sigmoid(score(x)) to rows and to cells' label rates.

    True negatives are flipped at the rate a, and true positives at b.

    The model's rate for a cell is its mean over the inputs in that cell, and for a row with gaps
    its mean given the values shown. The known inputs thus supply what fragments lack: how the
    features vary together. On complete rows without flips, this is logistic regression.

    Guarantee
        None in the PAC sense. If the model holds and fragments identify it, the estimate is
        consistent and loses only what cells lose, and its intervals are valid in large samples.

    Cost
        One round of cell queries, one for each feature or pair shown. With N reference rows and
        d features, a step of the fit takes O(N d^2), and a handful of steps use all the rows.
        On a budget, rows that show several features take about six rounds of one query family.

    Method
        A binomial fit starts generalised least squares on the cells' label rates. Their covariance
        has three parts: what the oracle declares, the rows that tables share, and the sampling
        error of a reference table. Intervals profile a sandwich covariance, under a weaker ridge
        than the fit's. A rate that only ``noise`` asks for stays 0 unless it passes a chi-squared
        test at 5%, or at 0.2% if a label has under 15% of the rows.

    Source
        Two-step estimation by the generalised method of moments (Hansen, 1982), with the ridge
        chosen by the evidence (MacKay, 1992).
    """

    visibility: ClassVar[int | None] = 1

    epsilon: float | None = _optional(probability, "epsilon")
    """The error to aim for on an open-ended oracle. A budget or a table is used whole."""
    noise: str | None = attrs.field(default=None, converter=_noise)
    """"uniform" fits one flip rate, and "class-conditional" one for each class. None takes the
    labels as they are, unless the oracle declares noise: a curved effect looks like flips, and a
    rate fitted to it inflates weights. Flips that are declared by class always get two rates."""
    noise_rate: float | tuple[float, float] | None = attrs.field(
        default=None, converter=_noise_rate
    )
    """Fixes the flip rate, unless the oracle discloses one. A pair fixes those of true negatives
    and of true positives: 1 - specificity and 1 - sensitivity. Positive-unlabelled data has
    ``(0, r)``, where r is the share of positives left unlabelled, and may exceed 0.5."""
    categorical: tuple[int, ...] = attrs.field(default=(), converter=sorted_coordinates)
    """Coordinates that hold level codes 0, 1, 2 and so on. Level 0 is the baseline."""
    banded: tuple[int, ...] = attrs.field(default=(), converter=sorted_coordinates)
    """Coordinates that get one weight for each published band, or else each quintile."""
    smooth: tuple[int, ...] = attrs.field(default=(), converter=sorted_coordinates)
    """Coordinates whose effect is a penalised spline. The data choose how far it bends."""
    prevalence: float | None = _optional(probability, "prevalence")
    """The population's share of positives. Giving it declares a case-control study."""
    matched: tuple[int, ...] = attrs.field(default=(), converter=sorted_coordinates)
    """Coordinates on which controls were matched to cases. They get no weight."""
    balance: bool = True
    """Whether to adjust a reference table to the rows' margins, where they differ beyond chance."""
    rng: Seed = None
    """Places the points that stand for a formula. A fit on a reference table does not use it."""

    def __attrs_post_init__(self) -> None:
        if both := set(self.categorical) & set(self.banded):
            raise ValueError(f"Feature {min(both)} is both categorical and banded; choose one.")
        if both := set(self.smooth) & {*self.categorical, *self.banded, *self.matched}:
            raise ValueError(
                f"Feature {min(both)} is smooth, and also categorical, banded or matched; "
                "choose one."
            )
        if self.matched and self.prevalence is None:
            raise ValueError("matched describes a case-control study, so give prevalence too.")
        if self.noise and self.noise_rate is None and self.prevalence is not None:
            raise ValueError(
                "A case-control study cannot reveal a flip rate. If you know it, give it as "
                "noise_rate; otherwise leave noise out."
            )
        a, b = flip_rate_pair(self.noise_rate or 0, "noise_rate")
        if self.prevalence is not None and not a < self.prevalence < 1 - b:
            raise ValueError(
                f"With noise_rate={self.noise_rate}, between {a:g} and {1 - b:g} of labels are "
                f"positive, so prevalence={self.prevalence} is impossible. Give the share of "
                "observed positives."
            )

    def learn(self, oracle: Oracle) -> LikelihoodFit:
        oracle.require_two_classes("LikelihoodLearner")
        kinds = self._kinds(oracle.dimension)
        plain = not (self.categorical or self.banded or self.smooth or self.prevalence)
        if oracle.privacy_noise and plain and has_whole_rows(oracle):
            return private_fit(oracle, self._flip_model(oracle, None), self.rng)
        most_weights = MAX_WEIGHTS if self.matched or set(kinds) != {"linear"} else len(kinds)
        # Matching changes how the hidden features are spread, which only cells allow for.
        rows = RowQueries.bind(oracle, most_weights, gaps=not self.matched)
        # Errors in d tables add up, and noise and correlation magnify them.
        tolerance = (self.epsilon or DEFAULT_EPSILON) / (25 * math.sqrt(oracle.dimension))
        aim = tolerance if oracle.can_refine else None
        tables = ask_tables(oracle, kinds, standard_queries(oracle, kinds, aim, pairs=not rows))
        check_labels(tables, case_control=self.prevalence is not None)
        steps, noise = self._steps(oracle, kinds), self._flip_model(oracle, tables)
        model = Specification(
            oracle.inputs,
            kinds,
            steps,
            self.matched,
            self.prevalence,
            noise,
            self.rng,
            self.balance,
        )
        fit = fit_rows(model, rows, tables) if rows else fit_cells(model, tables)
        if not tables.several_sources or tables.exact:
            return fit
        inputs = fit.balance.inputs if fit.balance else oracle.inputs
        return attrs.evolve(fit, disagreements=tuple(disagreements(fit, inputs, tables)))

    def _kinds(self, dimension: int) -> list[Kind]:
        named: dict[int, Kind] = dict.fromkeys(self.categorical, "categorical")
        named |= dict.fromkeys(self.banded, "banded")
        named |= dict.fromkeys(self.smooth, "smooth")
        if (last := max((*named, *self.matched), default=0)) >= dimension:
            raise ValueError(f"There is no feature {last}: coordinates are 0 to {dimension - 1}.")
        return [named.get(c, "linear") for c in range(dimension)]

    def _steps(self, oracle: Oracle, kinds: list[Kind]) -> dict[int, Floats]:
        steps = {c: spline_knots(oracle.inputs.nodes(), c) for c in self.smooth}
        for c in {*self.categorical, *self.banded, *self.matched}:
            published = None if kinds[c] == "categorical" else oracle.edges(c)
            steps[c] = cell_edges(oracle.inputs, c, kinds[c]) if published is None else published
        return steps

    def _flip_model(self, oracle: Oracle, tables: CellTables | None) -> FlipModel:
        if tables and tables.disclosed_flips is not None:
            return KnownFlips(known=tables.disclosed_flips)
        if self.noise_rate is not None:
            return KnownFlips(known=flip_rate_pair(self.noise_rate, "noise_rate"))
        if self.prevalence is not None:
            return KnownFlips()
        if isinstance(oracle.noise, ClassFlipsUpTo):
            bounds = oracle.noise.bounds
            return FreeClassRates(bounds=bounds, declared=True) if any(bounds) else KnownFlips()
        bound, declared = highest_rate(oracle.noise), bool(oracle.noise.bound)
        if bound and self.noise == "class-conditional":
            return FreeClassRates(bounds=(bound, bound), declared=declared)
        if bound and (declared or self.noise):
            return FreeFlipRate(bounds=(bound,), declared=declared)
        return KnownFlips()
