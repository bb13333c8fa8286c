"""Running a learner for named features, and wording its refusals with those names."""

from collections.abc import Sequence

from oracles.concepts import Concept
from oracles.interface import Oracle
from sqlearn.data.features import Feature
from sqlearn.data.names import listed
from sqlearn.learners.fit import Fit, Learner
from sqlearn.learners.likelihood import (
    FeatureMismatch,
    ImpossibleCounts,
    OversampledCases,
)


def learn(
    oracle: Oracle, features: Sequence[Feature], learner: Learner, advice: str
) -> Fit[Concept]:
    try:
        return learner.learn(oracle)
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
