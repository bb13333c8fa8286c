"""Running a learner for named features, and wording its refusals with those names."""

from collections.abc import Sequence

import attrs

from oracles.concepts import Concept
from oracles.interface import Oracle
from sqlearn.data.features import Feature
from sqlearn.data.names import listed
from sqlearn.fitting.options import Options, coordinates
from sqlearn.learners.fit import Fit, Learner
from sqlearn.learners.likelihood import (
    FeatureMismatch,
    ImpossibleCounts,
    LikelihoodLearner,
    OversampledCases,
)


def learn(
    oracle: Oracle, features: Sequence[Feature], options: Options, advice: str
) -> Fit[Concept]:
    try:
        return _learner(features, options).learn(oracle)
    except FeatureMismatch as error:
        message = f"{features[error.coordinate].name!r} {error.problem} {advice}"
        raise _NamedMismatch(error.coordinate, message.rstrip()) from None
    except OversampledCases as error:
        raise _AdvisedOversampling(error.sample_rate, error.implied_rate) from None
    except ImpossibleCounts as error:
        names = listed([features[coordinate].name for coordinate in error.coordinates])
        raise ImpossibleCounts(error.coordinates, names) from None


class _AdvisedOversampling(OversampledCases):
    def __str__(self) -> str:
        return (
            f"{super().__str__()} A case-control study needs --case-control --prevalence P "
            "(case_control=True, prevalence=P in the estimator)."
        )


class _NamedMismatch(FeatureMismatch):
    """Its ``problem`` is the whole message, with the feature's name."""

    def __str__(self) -> str:
        return self.problem


def _learner(features: Sequence[Feature], options: Options) -> Learner:
    learner = LikelihoodLearner(rng=options.seed) if options.learner is None else options.learner
    kinds = options.kinds(features)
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
        matched=coordinates(options.matched, features),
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
