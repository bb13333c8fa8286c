"""Running a learner for named features, and wording its refusals with those names."""

from collections.abc import Sequence

import attrs

from oracles.concepts import Concept
from oracles.interface import Oracle
from sqlearn.cells.score import Kind
from sqlearn.data.features import Feature
from sqlearn.data.names import listed, match_columns
from sqlearn.fitting.options import Options
from sqlearn.learners.fit import Fit, Learner
from sqlearn.learners.likelihood import FeatureMismatch, ImpossibleCounts, LikelihoodLearner


def feature_kinds(features: Sequence[Feature], options: Options) -> list[Kind]:
    banded = _coordinates(options.banded, features)
    return [
        "categorical" if feature.levels else "banded" if coordinate in banded else "linear"
        for coordinate, feature in enumerate(features)
    ]


def learn(oracle: Oracle, features: Sequence[Feature], options: Options) -> Fit[Concept]:
    try:
        return _learner(features, options).learn(oracle)
    except FeatureMismatch as error:
        message = f"{features[error.coordinate].name!r} {error.problem}"
        raise NamedMismatch(error.coordinate, message) from None
    except ImpossibleCounts as error:
        names = listed([features[coordinate].name for coordinate in error.coordinates])
        raise ImpossibleCounts(error.coordinates, names) from None


class NamedMismatch(FeatureMismatch):
    """Its ``problem`` is the whole message, with the feature's name."""

    def __str__(self) -> str:
        return self.problem


def _coordinates(names: Sequence[str], features: Sequence[Feature]) -> tuple[int, ...]:
    return tuple(match_columns(names, [feature.name for feature in features], "the features"))


def _learner(features: Sequence[Feature], options: Options) -> Learner:
    learner = LikelihoodLearner(rng=options.seed) if options.learner is None else options.learner
    kinds = feature_kinds(features, options)
    if not isinstance(learner, LikelihoodLearner):
        _require_plain(learner, features, options)
        return learner
    if learner.categorical or learner.banded or learner.matched or learner.prevalence:
        raise ValueError(
            "Give categorical, banded, matched and prevalence to the estimator and not to its "
            "learner, so that they are matched to the features' names and levels."
        )
    return attrs.evolve(
        learner,
        categorical=tuple(i for i, kind in enumerate(kinds) if kind == "categorical"),
        banded=tuple(i for i, kind in enumerate(kinds) if kind == "banded"),
        matched=_coordinates(options.matched, features),
        prevalence=options.prevalence,
        noise=options.noise or learner.noise,
        noise_rate=learner.noise_rate if options.noise_rate is None else options.noise_rate,
    )


def _require_plain(learner: Learner, features: Sequence[Feature], options: Options) -> None:
    name = type(learner).__name__
    if options.banded or options.case_control:
        raise ValueError(
            f"{name} cannot fit banded features or a case-control study. Use the default learner."
        )
    if wide := [feature.name for feature in features if len(feature.levels) > 2]:
        raise ValueError(
            f"{name} would read the levels of {listed(wide)} as numbers. Use the default "
            "learner, or give each level a 0/1 column of its own."
        )
